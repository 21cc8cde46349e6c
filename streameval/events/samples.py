"""Sampling a batch's misclassified events, so that an alarm can show examples and their source."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypedDict

import numpy as np

from streameval.arrays import Bools, Ints, groups, numbered
from streameval.errors import encodable
from streameval.events.events import Events, Kind, coalesce
from streameval.events.labels import plain_form
from streameval.events.tags.sets import SetLabels

#: A batch gives at most this many samples for each minute that it spans.
_PER_MINUTE = 16
#: With `sparing`, a batch earns one more sample for each time that it has this many events.
_EVENTS_PER_SAMPLE = 2000
#: The longest text that is kept of the id, and of each field that the user has asked for.
MAX_TEXT = 256
MAX_FIELDS = 8


class Example(TypedDict, total=False):
    """A misclassified event as an alarm shows it. It has only the keys that are known."""

    time: float
    true_class: str
    predicted_class: str
    topic: str
    partition: int
    offset: int
    file: str
    row: int
    id: str
    fields: dict[str, str]


class Samples(NamedTuple):
    """Some misclassified events, each with a lazy way to look up where it came from."""

    #: The events, each a pair of a truth and a prediction.
    pairs: Events
    #: For each pair, a function that reads its offset, id and fields. It is slow and seldom called.
    describers: Sequence[Callable[[], Example]]

    def take(self, rows: Ints) -> "Samples":
        return Samples(self.pairs.take(rows), [self.describers[row] for row in rows.tolist()])

    def last(self, count: int) -> "Samples":
        size = len(self.pairs)
        return self if size <= count else self.take(np.arange(size - count, size))

    def example(self, row: int) -> Example:
        """Describe one sample, with its labels as the event spells them."""
        pairs = self.pairs
        truth, prediction = pairs.labels[pairs.truth[row]], pairs.labels[pairs.prediction[row]]
        example = Example(time=pairs.time.item(row), true_class=truth, predicted_class=prediction)
        return example | self.describers[row]()


def by_model(batches: Sequence[Samples]) -> Iterator[tuple[str, Samples]]:
    """Yield each model's samples in the order of time. A model may come more than once."""
    describers = [describer for batch in batches for describer in batch.describers]
    start = 0
    for pairs in coalesce((batch.pairs for batch in batches), len(describers)):
        samples = Samples(pairs, describers[start : start + len(pairs)])
        start += len(pairs)
        by_time = pairs.time.argsort(kind="stable")
        for code, rows in groups(pairs.model.take(by_time)):
            yield pairs.models[code], samples.take(by_time[rows])


def sampled_rows(events: Events, minute: float = 60, sparing: bool = False) -> Ints:
    """Pick misclassified rows, evenly spread. `minute` is a minute in the unit of their times.

    With `sparing`, a batch that spans part of a minute gets only its share of the samples.
    """
    if events.kind is not Kind.PAIRS or not len(events):
        return np.zeros(0, np.int64)
    if isinstance(events.labels, SetLabels):
        checksums = events.labels.checksums()
        wrong = np.flatnonzero(checksums.take(events.truth) != checksums.take(events.prediction))
    else:
        wrong = np.flatnonzero(events.truth != events.prediction)
        if 2 * len(wrong) > len(events):  # perhaps the two sides only spell the classes differently
            wrong = wrong[_differ_in_plain_form(events.take(wrong))]
    minutes = abs(events.time.item(-1) - events.time.item(0)) / minute
    most = _PER_MINUTE * (1 + int(minutes))
    if sparing:
        most = min(most, 1 + int(_PER_MINUTE * minutes) + len(events) // _EVENTS_PER_SAMPLE)
    return wrong[:: max(1, math.ceil(len(wrong) / most))]


def _differ_in_plain_form(pairs: Events) -> Bools:
    """Compare labels by their plain forms, since two spellings of a class have different codes."""
    used, indices = numbered(np.append(pairs.truth, pairs.prediction), len(pairs.labels))
    forms = np.array([hash(plain_form(pairs.labels[code])) for code in used.tolist()])[indices]
    differs: Bools = forms[: len(pairs)] != forms[len(pairs) :]
    return differs


def bounded(text: str) -> str:
    """Cut text to `MAX_TEXT` characters, and replace lone surrogates, which JSON can't carry."""
    text = text if len(text) <= MAX_TEXT else text[: MAX_TEXT - 1] + "…"
    return encodable(text)
