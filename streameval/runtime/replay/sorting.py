"""An external merge sort, which puts the events of files in order of time in bounded memory.

Up to `RUN_EVENTS` at a time are sorted into a *run*, and written to a temporary file in *blocks* of
a few thousand. Merging the runs needs only one block of each in memory. A *sample* is a wrong
prediction that an alarm may show as an example.
"""

import math
import os
import pickle
import tempfile
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import IO

import numpy as np

from streameval.arrays import Ints, distinct
from streameval.errors import StartError
from streameval.events.events import Events, Kind, coalesce, merged
from streameval.events.labels import MISSING
from streameval.events.raw import Vocabulary
from streameval.events.samples import Example, Samples
from streameval.runtime.pipeline import Batch

RUN_EVENTS, _BLOCK_EVENTS = 500_000, 4096
#: While it is sorted, an example is kept as an attribute, under a name that no segment can have.
_EXAMPLE = "\0"
#: Describing a sample is slow, so no more than this many of a batch are kept.
_SAMPLES_PER_BATCH = 1024


class Sorting(Enum):
    """What is done about rows that aren't in the order of time."""

    #: They count as they come, and only each file's first batch is read. This is to try settings.
    SAMPLE = auto()
    #: They raise `UnsortedError`.
    CHECK = auto()
    SORT = auto()


class UnsortedError(Exception):
    """Time has run backward. Read the files again, with `Sorting.SORT`."""


def if_sorted(batches: Iterable[Batch], slack: float) -> Iterator[Batch]:
    """Pass batches on, but raise if an event is over `slack` seconds older than an earlier one."""
    newest = -math.inf
    for batch in batches:
        if len(times := batch.events[0].time):
            is_sorted = times[0] >= newest and not (times[1:] < times[:-1]).any()
            running = times if is_sorted else np.maximum(np.maximum.accumulate(times), newest)
            if not is_sorted and (running - times).max() > slack:
                raise UnsortedError
            newest = running[-1]
        yield batch


@dataclass
class _Run:
    #: The rest of the block that is in memory, and where the further blocks begin in the file.
    head: Events
    rest: deque[int]


@dataclass
class _Spool:
    """A temporary file of sorted runs."""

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
        file_offsets: deque[int] = deque()
        for events in merged(batches, [events.time for events in batches]):
            for block in events.in_parts(_BLOCK_EVENTS):
                file_offsets.append(self.file.seek(0, os.SEEK_END))
                pickle.dump(replace(block, labels=(), models=()), self.file)
        self.runs.append(_Run(self._block(file_offsets.popleft()), file_offsets))

    def next_events(self) -> list[Events]:
        """Take from each run all that no other can come before. Equal times keep their order."""
        until, last = min((run.head.time[-1], index) for index, run in enumerate(self.runs))
        due = []
        for index, run in enumerate(self.runs):
            if end := int(run.head.time.searchsorted(until, "right" if index <= last else "left")):
                due.append(run.head.take(slice(end)))
                run.head = run.head.take(slice(end, None))
            if not len(run.head) and run.rest:
                run.head = self._block(run.rest.popleft())
        self.runs = [run for run in self.runs if len(run.head)]
        return due

    def _block(self, file_offset: int) -> Events:
        self.file.seek(file_offset)
        return self._named(pickle.load(self.file))

    def _named(self, events: Events) -> Events:
        return replace(events, labels=self.labels.names, models=self.models.names)


def in_order(batches: Iterable[Batch]) -> Iterator[Batch]:
    """Sort by time. Each batch still begins with the input's first kind of `Events`."""
    try:
        with tempfile.TemporaryFile() as file:
            spool = _Spool(file)
            nothing = _write_runs(batches, spool)
            while spool.runs:
                due: list[Events] = []
                while spool.runs and sum(map(len, due)) < 8 * _BLOCK_EVENTS:
                    due += spool.next_events()
                yield _merged_batch(due, nothing)
    except OSError as error:
        raise StartError(
            f"can't sort by time ({error.strerror}); free some temporary space"
        ) from None


def _write_runs(batches: Iterable[Batch], spool: _Spool) -> Events:
    """Write all events as sorted runs, and return an empty `Events` of the batches' first kind."""
    waiting: dict[Kind, list[Events]] = {}
    for batch in batches:
        nothing = batch.events[0].take(np.zeros(0, np.intp))
        for events in filter(len, batch.events):
            waiting.setdefault(events.kind, []).append(spool.recoded(events))
            if sum(map(len, waiting[events.kind])) >= RUN_EVENTS:
                spool.add_run(waiting.pop(events.kind))
    for parts in waiting.values():
        spool.add_run(parts)
    return nothing


def with_examples(pairs: Events, rows: Ints, describers: Sequence[Callable[[], Example]]) -> Events:
    """Attach examples to some rows of events that will be sorted, and so lose their places."""
    # Given plain text, `np.full` would make a copy of it for each row.
    column = np.full(len(pairs), np.array(MISSING, object))
    for index in range(0, len(rows), math.ceil(len(rows) / _SAMPLES_PER_BATCH)):
        column[rows[index]] = describers[index]()
    attributes = {**pairs.extras.attributes, _EXAMPLE: column}
    return replace(pairs, extras=replace(pairs.extras, attributes=attributes))


def _merged_batch(due: list[Events], nothing: Events) -> Batch:
    """Merge parts of several runs by time, and turn their examples back into samples."""
    by_kind, samples = {}, []
    for kind in dict.fromkeys(events.kind for events in due):
        parts = [events for events in due if events.kind is kind]
        (events,) = coalesce(merged(parts, [each.time for each in parts]), sum(map(len, parts)))
        attributes = dict(events.extras.attributes)
        examples = attributes.pop(_EXAMPLE, np.zeros(0, object))
        by_kind[kind] = replace(events, extras=replace(events.extras, attributes=attributes))
        if len(rows := np.flatnonzero(examples != MISSING)):
            describers = [example.copy for example in examples[rows]]
            samples.append(Samples(by_kind[kind].take(rows), describers))
    return Batch([by_kind.pop(nothing.kind, nothing), *by_kind.values()], samples)


def _recoded(codes: Ints, names: Sequence[str], vocabulary: Vocabulary) -> Ints:
    """Translate codes to those of a shared vocabulary. A negative code becomes -1."""
    table = np.full(len(names) + 1, -1, np.int32)
    used = distinct(codes[codes >= 0])
    table[used] = [vocabulary.code(names[code]) for code in used.tolist()]
    return table.take(codes)
