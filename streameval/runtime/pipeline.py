"""The pipeline that every command and the Python API count with.

    Source --Batch--> Pipeline.count --> Engine --> Pipeline.snapshot --> an output

A source decodes its input, and has the pipeline's engine validate it. That counts nothing, so the
source may still sort the events, or drop them and read them again, before it gives them as batches.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Protocol

from streameval.caveat import Caveat
from streameval.decode.receipt import Receipt, all_rejected
from streameval.engine.engine import Engine
from streameval.engine.snapshot import Snapshot
from streameval.engine.spec import EngineSpec
from streameval.events.events import Events, Kind, Route, coalesce
from streameval.events.samples import Samples
from streameval.events.times import Interval

if TYPE_CHECKING:
    from streameval.tally.format import CheckedTally

_EVENTS_PER_MODEL, _MAX_GATHERED_EVENTS = 20_000, 500_000


@dataclass
class Batch:
    """Valid events that are counted together: from some polls, part of a file, or a Python call."""

    events: list[Events] = field(default_factory=list)
    #: Some of the wrong predictions among the events, which alarms show as examples.
    samples: list[Samples] = field(default_factory=list)
    #: How many of the messages behind this batch were counted, ignored and rejected.
    receipts: list[Receipt] = field(default_factory=list)
    #: Counts that workers have made, which take the place of events in a topic of tallies.
    tallies: list["CheckedTally"] = field(default_factory=list)
    #: The event time up to which the source is complete, once this batch is counted.
    watermark: float = -math.inf
    #: The topics that the watermark doesn't cover, since they can't be read in full for now.
    held_topics: set[str] = field(default_factory=set)

    @classmethod
    def joined(cls, batches: Iterable["Batch"]) -> "Batch":
        """Make one batch of several that follow each other."""
        whole = cls()
        for batch in batches:
            whole.events += batch.events
            whole.samples += batch.samples
            whole.receipts += batch.receipts
            whole.tallies += batch.tallies
            whole.held_topics |= batch.held_topics
            whole.watermark = batch.watermark
        return whole

    @property
    def size(self) -> int:
        return sum(map(len, self.events))


class Source(Protocol):
    """Where events come from: live topics, a time range of topics, or files."""

    def batches(self) -> Iterable[Batch]:
        """Give batches in the order of time. A live source gives what is ready, and returns."""


class Pipeline:
    """Counts batches with an engine, and makes the snapshots that all outputs are rendered from."""

    def __init__(
        self, spec: EngineSpec, on_receipt: Callable[[Receipt], None] = lambda _: None
    ) -> None:
        """`on_receipt` is called for each receipt of a batch, once the batch is counted."""
        self.engine, self._on_receipt = Engine(spec), on_receipt

    def count(self, batch: Batch, now: float | None = None) -> None:
        """Count a batch. `now` tells which events are late; by default, the newest event does."""
        events = _coalesced(batch) if len(self.engine.models) > 1 else batch.events
        self.engine.feed(events, all_rejected(batch.receipts), now, batch.watermark)
        if batch.samples:
            self.engine.add_samples(batch.samples)
        for receipt in batch.receipts:
            self._on_receipt(receipt)

    def wants_more(self, batches: Sequence[Batch]) -> bool:
        """Tell whether to gather more before counting, since each model costs time per batch."""
        models, size = len(self.engine.models), sum(batch.size for batch in batches)
        return models > 1 and 0 < size < min(_MAX_GATHERED_EVENTS, _EVENTS_PER_MODEL * models)

    def gathered(self, source: Source) -> Iterator[Batch]:
        """Give a source's batches, joined into larger ones while there are several models."""
        waiting: list[Batch] = []
        for batch in source.batches():
            waiting.append(batch)
            if not self.wants_more(waiting):
                yield Batch.joined(waiting)
                waiting = []
        if waiting:
            yield Batch.joined(waiting)

    def snapshot(
        self,
        now: float,
        warnings: Iterable[Caveat],
        guessed: Mapping[str, Mapping[str, str]],
        observed: Interval | None = None,
    ) -> Snapshot:
        """Freeze the counts, with the source's warnings and its guesses by topic or file."""
        snapshot = self.engine.snapshot(now, observed)
        return replace(snapshot, source_caveats=list(warnings), guessed=guessed)


def _coalesced(batch: Batch) -> list[Events]:
    """Concatenate a batch's events into as few arrays as their kinds and routes allow."""
    alike: dict[tuple[Kind, Route], list[Events]] = {}
    for events in batch.events:
        alike.setdefault((events.kind, events.route), []).append(events)
    return [events for parts in alike.values() for events in coalesce(parts, batch.size)]
