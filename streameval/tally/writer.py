"""From the events that a worker has read, to tallies."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import msgspec
import numpy as np

from streameval.arrays import Floats, Ints, distinct, groups
from streameval.counts.bucket import Counts
from streameval.counts.index import Index
from streameval.counts.indexed import IndexedEvents
from streameval.counts.storage import Pile, Table
from streameval.counts.windows.time_window import BUCKETS
from streameval.decode.receipt import Receipt, all_rejected
from streameval.drift.outputs import Outputs
from streameval.engine import respelling
from streameval.engine.contest import paired
from streameval.engine.spec import EngineSpec, ModelSpec
from streameval.events.challengers import Rivals, rivals_in
from streameval.events.events import MISSING, Events, Kind, coalesce
from streameval.events.samples import Samples, by_model
from streameval.metrics.measures import measures_for
from streameval.tally import fit
from streameval.tally.format import (
    MAX_NAME,
    MAX_WRONG,
    VERSION,
    ClassSums,
    CouplesTally,
    Example,
    ModelTally,
    PartitionStand,
    Source,
    Tally,
    TallyFindings,
    TallySlice,
    TallySpelling,
    TallyTable,
    WrongEvent,
)

#: Half of what a broker takes by default.
MAX_BYTES = 500_000
_MAX_SLICES = 200
_EXAMPLES = 5


class TallyWriter:
    def __init__(self, spec: EngineSpec, worker: str) -> None:
        self.max_bytes = MAX_BYTES
        self._spec, self._worker = spec, worker

    def tallies(
        self,
        batches: Sequence[Events],
        receipts: Sequence[Receipt],
        stands: Mapping[str, list[PartitionStand]],
        samples: Sequence[Samples] = (),
    ) -> Iterator[bytes]:
        """`stands` tells how far each topic is counted with these. That is written last."""
        wrong = {name: _wrong_events(own) for name, own in by_model(samples)}
        models: dict[str, list[Events]] = {}
        couples: list[CouplesTally] = []
        for kind in (Kind.PREDICTIONS, Kind.PAIRS, Kind.ABSTENTIONS):
            for events in coalesce((own for own in batches if own.kind is kind), size=1 << 30):
                rivals = rivals_in(events)
                for each in (events, rivals.challengers) if rivals else (events,):
                    for name, own, _ in each.by_model():
                        models.setdefault(name, []).append(own)
                couples += self._couples(rivals) if rivals and kind is Kind.PAIRS else ()
        for name, parts in models.items():
            yield from self._of_model(name, parts, wrong.get(name, []))
        for tally in couples:
            yield msgspec.json.encode(Tally(VERSION, self._worker, couples=[tally]))
        sources = [
            _source(topic, [own for own in receipts if own.topic == topic], stands.get(topic, []))
            for topic in dict.fromkeys([*stands, *(receipt.topic for receipt in receipts)])
        ]
        yield msgspec.json.encode(Tally(VERSION, self._worker, sources=sources))

    def slices(self, batches: Sequence[Events]) -> set[int]:
        """A number for each slice that these events take. Writing costs by the slice."""
        found: set[int] = set()
        for events in batches:
            numbers = _slice_numbers(events.time, self._spec.default)
            found.update(distinct(numbers << 24 | events.model).tolist())
        return found

    def _couples(self, rivals: Rivals) -> Iterator[CouplesTally]:
        indices = {}
        for name, own, _ in (each for events in rivals for each in events.by_model()):
            indices[name] = Index(self._spec.of(name).index.with_headroom())
            _numbered(indices[name], [own])
        for names, found in paired(rivals, lambda name: indices[name].classes):
            sides = ClassSums.of(found.champion), ClassSums.of(found.challenger)
            yield CouplesTally(*names, found.sums.tolist(), *sides)

    def _of_model(self, name: str, parts: list[Events], wrong: list[WrongEvent]) -> Iterator[bytes]:
        """One tally, or if that would be too large, those of each half of the events."""
        spec = self._spec.of(name)
        numbers = np.concatenate([_slice_numbers(events.time, spec) for events in parts])
        if np.ptp(numbers) < _MAX_SLICES or len(distinct(numbers)) <= _MAX_SLICES:
            tally = self._model_tally(name, spec, parts, wrong)
            data = msgspec.json.encode(Tally(VERSION, self._worker, [tally]))
            if len(data) <= self.max_bytes or (len(numbers) == 1 and not wrong):
                yield data
                return
        first, second = np.array_split(numbers.argsort(kind="stable"), 2)
        for half, own in ((first, []), (second, wrong)):
            if len(half):
                yield from self._of_model(name, _taken(parts, half), own)

    def _model_tally(
        self, name: str, spec: ModelSpec, parts: list[Events], wrong: list[WrongEvent]
    ) -> ModelTally:
        index, measures = Index(spec.index.with_headroom()), measures_for(spec.measuring)
        numbered = _numbered(index, parts)
        missing = index.classes.find(MISSING)
        slices: dict[int, list[tuple[Counts, Floats]]] = {}
        for events, indexed in zip(parts, numbered, strict=True):
            of_outputs = Kind.PREDICTIONS if events.route.allows_unlabelled else Kind.PAIRS
            numbers = 2 * _slice_numbers(events.time, spec)
            if indexed and missing:
                numbers += Outputs.of(indexed, missing).prediction < 0
            for number, rows in groups(numbers):
                found, times = slices.setdefault(number, []), events.time[rows]
                if indexed is None:
                    outputs = Outputs.none(len(index.classes)).with_abstentions(times)
                else:
                    own = replace(indexed.take(rows), sizes=index.sizes)
                    found.append((measures.count(own), times))
                    outputs = Outputs.of(own, missing)
                if spec.drift and events.kind in (of_outputs, Kind.ABSTENTIONS):
                    found.append((outputs.count(), times))
        return ModelTally(
            name,
            **index.names(),
            settings=fit.checksums(spec),
            grain=fit.grain(spec),
            slices=[_slice(slices[number]) for number in sorted(slices) if slices[number]],
            wrong=wrong,
            multi_label=spec.labels.multi_label,
            counts_abstentions=all(events.route.counts_abstentions for events in parts),
            spellings=[list(map(TallySpelling.of, own)) for own in index.classes.spellings.dump()],
        )


def _numbered(index: Index, parts: Sequence[Events]) -> list[IndexedEvents | None]:
    """Number the events with a new index, which first sees how all of them are spelled."""
    classes = index.classes
    aliased = [None if own.kind is Kind.ABSTENTIONS else classes.aliased(own) for own in parts]
    for events in filter(None, aliased):
        respelling.observe(classes, events, Counts({}))
    classes.decide()
    return [None if own is None else index.number(own) for own in aliased]


def _slice(parts: Sequence[tuple[Counts, Floats]]) -> TallySlice:
    tables: dict[str, Table] = {}
    for spec, table in (each for counts, _ in parts for each in counts.tables.items()):
        name = spec.stored_name
        tables[name] = Pile.of(tables[name], table) if name in tables else table
    times = np.concatenate([own for _, own in parts])
    written = {name: TallyTable.of(table) for name, table in tables.items()}
    return TallySlice(float(times.min()), float(times.max()), written)


def _taken(parts: Sequence[Events], rows: Ints) -> list[Events]:
    """`rows` count through all the parts."""
    taken, start = [], 0
    for events in parts:
        if len(own := rows[(rows >= start) & (rows < start + len(events))]):
            taken.append(events.take(own - start))
        start += len(events)
    return taken


def _wrong_events(samples: Samples) -> list[WrongEvent]:
    """A set of tags may be too long for one."""
    size, attributes = len(samples.pairs), samples.pairs.extras.attributes
    found = [
        WrongEvent(**samples.example(row), segments={n: own[row] for n, own in attributes.items()})  # type: ignore[misc]
        for row in range(size - 1, -1, -max(1, -(-size // MAX_WRONG)))
    ]
    return [
        own for own in found[::-1] if max(len(own.true_class), len(own.predicted_class)) <= MAX_NAME
    ]


def _slice_numbers(times: Floats, spec: ModelSpec) -> Ints:
    return np.floor(times * BUCKETS / fit.grain(spec)).astype(np.int64)


def _source(topic: str, receipts: list[Receipt], stands: list[PartitionStand]) -> Source:
    rejects = [reject for receipt in receipts for reject in receipt.examples][-_EXAMPLES:]
    found = next((own.findings for own in reversed(receipts) if own.findings), None)
    return Source(
        topic=topic,
        messages=sum(receipt.messages for receipt in receipts),
        ignored=sum(receipt.ignored for receipt in receipts),
        rejected=dict(all_rejected(receipts)),
        examples=[Example(x.partition, x.offset, x.reason, x.detail[:2000]) for x in rejects],
        partitions=stands,
        events=sum(receipt.events for receipt in receipts),
        findings=found and TallyFindings.of(found),
    )
