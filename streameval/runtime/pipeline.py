"""The pipeline that stands between the source and the output of every command and the Python API.

    Source --Batch--> Pipeline.count --> Pipeline.snapshot --> an output of metrics
                  '-> Pipeline.record, and an output of the events themselves

A source decodes its input, and has `Pipeline.check` validate it. That counts nothing, so the source
may still sort the events, or drop them and read them again, before it gives them as batches.
"""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Protocol

from streameval.caveat import Caveat
from streameval.decode.receipt import Receipt, all_rejected
from streameval.engine.engine import Engine
from streameval.engine.snapshot import Snapshot
from streameval.engine.spec import EngineSpec
from streameval.errors import Reason
from streameval.events.events import Events, Kind, Route, coalesce
from streameval.events.places import Places
from streameval.events.raw import RawColumns
from streameval.events.samples import Samples
from streameval.events.times import Interval
from streameval.events.validation import SourceSettings, Validated

if TYPE_CHECKING:
    from streameval.tally.format import CheckedTally

#: Each model costs time per batch, so batches are joined up to so many events a model, and in all.
_EVENTS_PER_MODEL, _MAX_GATHERED_EVENTS = 20_000, 500_000
#: An event may have a score for each of many classes, so these have a limit of their own.
_MAX_GATHERED_SCORES = 4_000_000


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
    """Where events come from, such as live topics, a time range of topics, or files."""

    def batches(self) -> Iterable[Batch]:
        """Give batches in the order of time. A live source gives what is ready, and returns."""


class Ledger:
    """The sums of some receipts: what became of the messages of each topic or file."""

    def __init__(self) -> None:
        self.consumed: Counter[str] = Counter()
        self.ignored: Counter[str] = Counter()
        #: A message may hold several events. These two count events.
        self.valid: Counter[str] = Counter()
        self.rejected: Counter[tuple[str, Reason]] = Counter()

    def add(self, receipt: Receipt) -> None:
        self.consumed[receipt.topic] += receipt.messages
        self.ignored[receipt.topic] += receipt.ignored
        self.valid[receipt.topic] += receipt.events
        for reason, count in receipt.rejected.items():
            self.rejected[receipt.topic, reason] += count

    def rejected_in(self, topic: str) -> Counter[Reason]:
        return Counter({why: n for (name, why), n in self.rejected.items() if name == topic})


class Pipeline:
    """Validates and counts events, and makes the snapshots that all outputs are rendered from."""

    def __init__(self, spec: EngineSpec, ledger: Ledger | None = None) -> None:
        self.engine, self.ledger = Engine(spec), ledger or Ledger()
        #: If this is set, each source marks its events with where they are in the input.
        self.places: Places | None = None

    def check(self, raw: RawColumns, settings: SourceSettings, now: float) -> Validated:
        """Tell valid events from invalid ones. Every source calls this, and it counts nothing."""
        return self.engine.check(raw, settings, now)

    def record(self, batch: Batch) -> None:
        """Add a batch's receipts to the ledger. `count` does this too."""
        for receipt in batch.receipts:
            self.ledger.add(receipt)

    def count(self, batch: Batch, now: float | None = None) -> None:
        """Count a batch. `now` tells which events are late; by default, the newest event does."""
        events = _coalesced(batch) if self._model_count([batch]) > 1 else batch.events
        self.engine.feed(events, all_rejected(batch.receipts), now, batch.watermark)
        if batch.samples:
            self.engine.add_samples(batch.samples)
        self.record(batch)

    def wants_more(self, batches: Sequence[Batch]) -> bool:
        """Tell whether counting would be quicker if these batches were joined with more."""
        models, size = self._model_count(batches), sum(batch.size for batch in batches)
        if models < 2 or not 0 < size < min(_MAX_GATHERED_EVENTS, _EVENTS_PER_MODEL * models):
            return False
        vectors = (events.extras.vector for batch in batches for events in batch.events)
        return sum(len(vector.scores) for vector in vectors if vector) < _MAX_GATHERED_SCORES

    def _model_count(self, batches: Sequence[Batch]) -> int:
        """Count the engine's models or, until it has any, those that these batches name."""
        named = (len(events.models) for batch in batches for events in batch.events)
        return len(self.engine.models) or max(named, default=0)

    def gathered(self, source: Source, max_batches: float = math.inf) -> Iterator[Batch]:
        """Give a source's batches, joined into larger ones while there are several models."""
        waiting: list[Batch] = []
        for batch in source.batches():
            waiting.append(batch)
            if len(waiting) >= max_batches or not self.wants_more(waiting):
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
        caveats = [*warnings, *snapshot.source_caveats]
        return replace(snapshot, source_caveats=caveats, guessed=guessed)


def _coalesced(batch: Batch) -> list[Events]:
    """Concatenate a batch's events into as few arrays as their kinds and routes allow."""
    alike: dict[tuple[Kind, Route], list[Events]] = {}
    for events in batch.events:
        alike.setdefault((events.kind, events.route), []).append(events)
    return [events for parts in alike.values() for events in coalesce(parts, batch.size)]
