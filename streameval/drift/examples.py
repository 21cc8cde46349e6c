"""Picks a few recent wrong events to show with an alarm."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from streameval.counts.classes import ClassIndex
from streameval.drift.alarm import Alarm
from streameval.events.samples import Example, Samples, bounded
from streameval.events.tags.text import tags_in, text_of

PER_ALARM = 5


def with_examples(alarm: Alarm, recent: Sequence[Samples], classes: ClassIndex) -> Alarm:
    """Return the alarm with the newest of a model's sampled wrong events that illustrate it."""
    since = alarm.examples[-1]["time"] if alarm.examples else -np.inf
    found: list[Example] = []
    for samples, row in _matches(alarm, recent, since, classes):
        example = samples.example(row)
        example["true_class"] = _shown(example["true_class"], classes)
        example["predicted_class"] = _shown(example["predicted_class"], classes)
        found.append(example)
        if len(found) == PER_ALARM:
            break
    if not found:
        return alarm
    found.sort(key=lambda example: example["time"])
    return replace(alarm, examples=(*alarm.examples, *found)[-PER_ALARM:])


def _matches(
    alarm: Alarm, recent: Sequence[Samples], since: float, classes: ClassIndex
) -> Iterator[tuple[Samples, int]]:
    """Yield, newest first, the sampled rows after `since` that fit an alarm's time and signal."""
    end = np.inf if alarm.cleared is None else alarm.cleared
    for samples in reversed(recent):
        pairs = samples.pairs
        wanted = (pairs.time > since) & (pairs.time >= alarm.onset) & (pairs.time <= end)
        if alarm.segment:
            values = pairs.extras.attributes.get(alarm.segment[0])
            wanted &= values == alarm.segment[1]
        for row in np.flatnonzero(wanted)[::-1].tolist():
            sides = pairs.truth[row], pairs.prediction[row]
            truth, prediction = (_names(pairs.labels[code], classes) for code in sides)
            wrong = prediction - truth if alarm.signal == "false_positive" else truth - prediction
            if truth != prediction and alarm.class_name in (None, *wrong):
                yield samples, row


def _names(label: str, classes: ClassIndex) -> set[str]:
    """Return the name of the class that a label stands for, or the names of its tags."""
    parts = tags_in(label) if classes.spec.multi_label else [label]
    return {classes.name(classes.find(part) or 0) for part in parts}


def _shown(label: str, classes: ClassIndex) -> str:
    names = _names(label, classes)
    return bounded(text_of(names)) if classes.spec.multi_label else names.pop()
