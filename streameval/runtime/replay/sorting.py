"""Putting the lots of some files in the order of time, in bounded memory.

Sorted runs go to a temporary file, in blocks. Merging them holds one block of each.
"""

import math
import pickle
import tempfile
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import IO

import numpy as np

from streameval.arrays import Ints, distinct
from streameval.errors import StartError
from streameval.events.events import MISSING, Events, Kind, coalesce
from streameval.events.order import merged
from streameval.events.samples import Samples
from streameval.events.vocabulary import Vocabulary
from streameval.runtime.replay.lot import Lot

RUN_EVENTS, _BLOCK_EVENTS = 500_000, 4096
#: A sample is kept as an attribute of its pair, under a name that no segment can have.
_EXAMPLE = "\0"
_SAMPLES_OF_A_LOT = 1024


class Sorting(Enum):
    """What is done about rows that aren't in the order of time."""

    #: They count as they come, and only each file's first batch is read. This is to try settings.
    SAMPLE = auto()
    #: They raise `UnsortedError`.
    CHECK = auto()
    SORT = auto()


class UnsortedError(Exception):
    """Time has run backward. Read the files again, with `Sorting.SORT`."""


def if_sorted(lots: Iterable[Lot], slack: float) -> Iterator[Lot]:
    """An event may be `slack` seconds older than the newest before it."""
    newest = -math.inf
    for lot in lots:
        if len(times := lot.events.time):
            is_sorted = times[0] >= newest and not (times[1:] < times[:-1]).any()
            running = times if is_sorted else np.maximum(np.maximum.accumulate(times), newest)
            if not is_sorted and (running - times).max() > slack:
                raise UnsortedError
            newest = running[-1]
        yield lot


@dataclass
class _Run:
    head: Events
    #: Where its further blocks begin.
    rest: deque[int]


@dataclass
class _Spool:
    file: IO[bytes]
    runs: list[_Run] = field(default_factory=list)
    #: All runs share these, so that their events can be put together.
    labels: Vocabulary = field(default_factory=lambda: Vocabulary(str))
    models: Vocabulary = field(default_factory=lambda: Vocabulary(str))

    def recoded(self, events: Events) -> Events:
        def labels(codes: Ints) -> Ints:
            return _recoded(codes, events.labels, self.labels)

        return replace(
            self._named(events),
            model=_recoded(events.model, events.models, self.models),
            truth=labels(events.truth),
            prediction=labels(events.prediction),
            challenger=None if events.challenger is None else labels(events.challenger),
        )

    def add_run(self, batches: list[Events]) -> None:
        places: deque[int] = deque()
        for events in merged(batches, [own.time for own in batches]):
            for block in events.in_parts(_BLOCK_EVENTS):
                places.append(self.file.seek(0, 2))
                pickle.dump(replace(block, labels=(), models=()), self.file)
        self.runs.append(_Run(self._block(places.popleft()), places))

    def next_events(self) -> list[Events]:
        """Of each run, all that no other can still come before. Equal times keep their order."""
        until, last = min((run.head.time[-1], place) for place, run in enumerate(self.runs))
        due = []
        for place, run in enumerate(self.runs):
            if end := int(run.head.time.searchsorted(until, "right" if place <= last else "left")):
                due.append(run.head.take(slice(end)))
                run.head = run.head.take(slice(end, None))
            if not len(run.head) and run.rest:
                run.head = self._block(run.rest.popleft())
        self.runs = [run for run in self.runs if len(run.head)]
        return due

    def _block(self, place: int) -> Events:
        self.file.seek(place)
        return self._named(pickle.load(self.file))

    def _named(self, events: Events) -> Events:
        return replace(events, labels=self.labels.names, models=self.models.names)


def in_order(lots: Iterable[Lot]) -> Iterator[Lot]:
    try:
        with tempfile.TemporaryFile() as file:
            spool = _Spool(file)
            nothing = _write(lots, spool)
            while spool.runs:
                due: list[Events] = []
                while spool.runs and sum(map(len, due)) < 8 * _BLOCK_EVENTS:
                    due += spool.next_events()
                yield _lot(due, nothing)
    except OSError as error:
        raise StartError(
            f"can't sort by time ({error.strerror}); free some temporary space"
        ) from None


def _write(lots: Iterable[Lot], spool: _Spool) -> Events:
    """This gives no events of the lots' main kind."""
    waiting: dict[Kind, list[Events]] = {}
    for lot in lots:
        nothing = lot.events.take(np.zeros(0, np.intp))
        for events in filter(len, (lot.events, *lot.others)):
            events = _with_examples(events, lot) if events.kind is Kind.PAIRS else events
            waiting.setdefault(events.kind, []).append(spool.recoded(events))
            if sum(map(len, waiting[events.kind])) >= RUN_EVENTS:
                spool.add_run(waiting.pop(events.kind))
    for batches in waiting.values():
        spool.add_run(batches)
    return nothing


def _with_examples(pairs: Events, lot: Lot) -> Events:
    """They are read at once, since their rows aren't kept."""
    if not lot.samples:
        return pairs
    rows, tellers = lot.sampled_rows, lot.samples[0].tellers
    column = np.full(len(pairs), MISSING, object)
    for place in range(0, len(rows), -(-len(rows) // _SAMPLES_OF_A_LOT)):
        column[rows[place]] = tellers[place]()
    attributes = {**pairs.extras.attributes, _EXAMPLE: column}
    return replace(pairs, extras=replace(pairs.extras, attributes=attributes))


def _lot(due: list[Events], nothing: Events) -> Lot:
    by_kind, samples = {}, []
    for kind in dict.fromkeys(events.kind for events in due):
        own = [events for events in due if events.kind is kind]
        (events,) = coalesce(merged(own, [each.time for each in own]), sum(map(len, own)))
        attributes = dict(events.extras.attributes)
        examples = attributes.pop(_EXAMPLE, np.zeros(0, object))
        by_kind[kind] = replace(events, extras=replace(events.extras, attributes=attributes))
        if len(rows := np.flatnonzero(examples != MISSING)):
            samples.append(Samples(by_kind[kind].take(rows), [own.copy for own in examples[rows]]))
    return Lot(by_kind.pop(nothing.kind, nothing), list(by_kind.values()), samples)


def _recoded(codes: Ints, names: Sequence[str], vocabulary: Vocabulary) -> Ints:
    """A negative code stays -1."""
    table = np.full(len(names) + 1, -1, np.int32)
    used = distinct(codes[codes >= 0])
    table[used] = [vocabulary.code(names[code]) for code in used.tolist()]
    return table.take(codes)
