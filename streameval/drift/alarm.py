"""A drift alarm as users see it, with the few wrong events that it shows as examples.

An alarm says that a *signal*, a rate such as the error rate, has left its *baseline*, its normal
value. A *shift* is an alarm about the model's outputs alone, which needs no labels.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Literal, NamedTuple, get_args

import numpy as np

from streameval.counts.classes import ClassIndex
from streameval.events.samples import Example, Samples, bounded
from streameval.events.tags.parsing import tags_in, text_of

MistakeKind = Literal["error", "miss", "false_positive"]
ShiftKind = Literal["prediction_share", "score", "abstention"]
SignalKind = Literal[MistakeKind, ShiftKind]
MISTAKE_KINDS: tuple[SignalKind, ...] = get_args(MistakeKind)
SHIFT_KINDS: tuple[SignalKind, ...] = get_args(ShiftKind)
Ending = Literal["recovered", "stopped", "merged", "relearned", "corrected"]
_MAX_EXAMPLES = 5


class Signal(NamedTuple):
    """A rate that is tested for drift, described by the fields that its `Alarm` would have."""

    kind: SignalKind
    class_name: str | None = None
    segment: tuple[str, str] | None = None
    below: float | None = None
    #: A fall is tested as a rise of the other events, and is shown as the fall.
    is_fall: bool = False


@dataclass(frozen=True)
class Alarm:
    """A model is worse than its baseline, or its output has shifted.

    Times are epoch seconds. The names of the fields are also the keys of a saved state.
    """

    signal: SignalKind
    #: This is None for the signals that aren't about one class.
    class_name: str | None
    onset: float
    detected: float
    cleared: float | None
    #: Whether it only warns: the baseline is incomplete, so a night or a weekend may explain it.
    provisional: bool
    #: The signal's rate since the onset: as the baseline expects it, and as it was.
    expected: float
    observed: float
    #: The true and the predicted class of the mistake that stood out most when it was raised.
    cause: tuple[str, str] | None
    #: Why it cleared: the rate is normal again, the events that it is about have stopped coming,
    #: its class was merged into one that has the same alarm, a new baseline was taken, or the
    #: labels that raised it were corrected.
    ending: Ending | None = None
    #: `observed` is `count` of `events`. Both are None in a cleared alarm of state format 4.
    count: float | None = None
    events: float | None = None
    #: A few of the last wrong events from while the rate looked bad, oldest first.
    examples: tuple[Example, ...] = ()
    #: For a segment's alarm: the segment, and its value.
    segment: tuple[str, str] | None = None
    #: For the signal `score`: the shares are of the scores below this.
    below: float | None = None
    #: For a shift: the output has had one class or one score, where the baseline had many.
    frozen: bool = False
    #: When the alarm ceased to be provisional, because its rate was too high even for a weekend.
    escalated: float | None = None
    #: For an alarm of whole days, as late labels give: the end of its last day of predictions.
    until: float | None = None
    #: Once it has cleared: when the rate became normal again. It took until `cleared` to be sure.
    recovered: float | None = None
    #: For each time that it ended and soon returned: that earlier end, and when it returned.
    pauses: tuple[tuple[float, float], ...] = ()

    @property
    def end(self) -> float | None:
        """When the bad events ended, as far as that is known."""
        return self.until or self.recovered or self.cleared

    @property
    def pages(self) -> bool:
        """A shift pages only if the output is stuck; other alarms, unless they are provisional."""
        return self.frozen if self.signal in SHIFT_KINDS else not self.provisional

    def earlier_by(self, seconds: float) -> "Alarm":
        """Move the times of its events, but not those at which it was raised and cleared."""
        return replace(
            self,
            onset=self.onset - seconds,
            recovered=self.recovered and self.recovered - seconds,
            pauses=tuple((end - seconds, start - seconds) for end, start in self.pauses),
        )

    def is_about(self, other: "Alarm") -> bool:
        """Tell whether both alarms are about the same rate."""
        return all(
            getattr(self, n) == getattr(other, n) for n in ("signal", "class_name", "segment")
        )

    def __hash__(self) -> int:
        return hash((self.signal, self.class_name, self.onset, self.detected, self.cleared))

    def to_dict(self) -> dict[str, Any]:
        """Return the alarm as it appears in the JSON report."""
        # Not `vars`: an alarm from an older state has its newer fields only as class defaults.
        names = (field.name for field in fields(self))
        values = {name.removesuffix("_name"): getattr(self, name) for name in names}
        sides = "true_class", "predicted_class"
        values["cause"] = self.cause and dict(zip(sides, self.cause, strict=True))
        values["examples"] = list(self.examples)
        for name in ("count", "events"):  # Only weights make fractions.
            if values[name] is not None and values[name] % 1 == 0:
                values[name] = int(values[name])
        del values["segment"]  # The report lists the alarm under its segment.
        del values["recovered"], values["pauses"]  # Its incident has these.
        for name in ("escalated", "until"):
            if values[name] is None:
                del values[name]
        if self.signal not in SHIFT_KINDS:
            del values["below"], values["frozen"]
        return values


def in_order(alarms: Iterable[Alarm]) -> list[Alarm]:
    """Sort alarms oldest first, but if A is taken for B, A's misses before B's false positives."""
    alarms, kinds = list(alarms), get_args(SignalKind)
    misses: dict[str | None, list[Alarm]] = {}
    for alarm in alarms:
        if alarm.signal == "miss":
            misses.setdefault(alarm.class_name, []).append(alarm)

    def key(alarm: Alarm) -> tuple[float, int, str]:
        time = alarm.detected
        if alarm.signal == "false_positive" and alarm.cause:
            detections = (miss.detected for miss in misses.get(alarm.cause[0], ()))
            miss = min((later for later in detections if later > time), default=time)
            time = miss if alarm.cleared is None or miss <= alarm.cleared else time
        return time, kinds.index(alarm.signal), alarm.class_name or ""

    return sorted(alarms, key=key)


def with_examples(
    alarm: Alarm, end: float, recent: Sequence[Samples], classes: ClassIndex
) -> Alarm:
    """Return the alarm with the newest sampled wrong events up to `end` that illustrate it."""
    since = alarm.examples[-1]["time"] if alarm.examples else -np.inf
    examples: list[Example] = []
    for samples, row in _matches(alarm, recent, since, end, classes):
        example = samples.example(row)
        for side in ("true_class", "predicted_class"):
            names = _names(example[side], classes)
            example[side] = bounded(text_of(names)) if classes.spec.multi_label else names.pop()
        examples.append(example)
        if len(examples) == _MAX_EXAMPLES:
            break
    if not examples:
        return alarm
    examples.sort(key=lambda example: example["time"])
    return replace(alarm, examples=(*alarm.examples, *examples)[-_MAX_EXAMPLES:])


def _matches(
    alarm: Alarm, recent: Sequence[Samples], since: float, end: float, classes: ClassIndex
) -> Iterator[tuple[Samples, int]]:
    """Yield, newest first, the sampled rows after `since` that fit an alarm's time and signal."""
    for samples in reversed(recent):
        pairs = samples.pairs
        wanted = (pairs.time > since) & (pairs.time >= alarm.onset) & (pairs.time <= end)
        for paused, returned in alarm.pauses:
            wanted &= (pairs.time < paused) | (pairs.time >= returned)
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
