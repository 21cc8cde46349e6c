"""Counts the events that a worker has read, and encodes the counts as Kafka messages (*tallies*).

A *slice* is the counts of events that are close enough in time to share every window's bucket. An
*abstention* is an event without a prediction. *Outputs* are the counts of predicted classes, scores
and abstentions, in which drift is found without labels.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import msgspec
import numpy as np

from streameval.arrays import Floats, Ints, distinct, groups
from streameval.counts.bucket import Counts, FrozenTable, Table
from streameval.counts.index import Index
from streameval.counts.indexed import IndexedEvents
from streameval.counts.spellings import Spelling
from streameval.counts.windows.time_window import BUCKETS
from streameval.decode.receipt import Receipt, all_rejected
from streameval.drift.outputs import count_outputs, only_abstentions, with_abstentions
from streameval.engine import respelling
from streameval.engine.comparisons import paired
from streameval.engine.spec import EngineSpec, ModelSpec
from streameval.events.events import Events, Kind, PairedPredictions, coalesce, split_challengers
from streameval.events.labels import MISSING
from streameval.events.samples import Samples, by_model
from streameval.metrics.metric_set import metrics_for
from streameval.releases.unpaired import count_moments
from streameval.tally.format import (
    MAX_NAME,
    MAX_WRONG,
    VERSION,
    ComparisonTally,
    ModelTally,
    PartitionProgress,
    Tally,
    TallyCells,
    TallyFindings,
    TallyReject,
    TallySlice,
    TallySpelling,
    TallyTable,
    TopicTally,
    WrongEvent,
    checksums,
    grain,
)

#: The largest tally, which is half of what a broker takes by default.
MAX_BYTES = 500_000
#: A tally has at most so many slices of a model, and so many examples of a topic's rejects.
_MAX_SLICES, _EXAMPLES = 200, 5
#: A comparison with more cells is split among tallies, of which the first has its totals.
_MAX_CELLS = 2000


class TallyWriter:
    """Turns batches of events into tallies. It keeps no counts from one call to the next."""

    def __init__(self, spec: EngineSpec, worker: str) -> None:
        self.max_bytes = MAX_BYTES
        self._spec, self._worker = spec, worker

    def tallies(
        self,
        batches: Sequence[Events],
        receipts: Sequence[Receipt],
        progress: Mapping[str, list[PartitionProgress]],
        samples: Sequence[Samples] = (),
    ) -> Iterator[bytes]:
        """Yield the tallies of some batches. The last has each topic's `progress` after them."""
        wrong = {name: _wrong_events(each) for name, each in by_model(samples)}
        models: dict[str, list[Events]] = {}
        comparisons: list[ComparisonTally] = []
        for kind in (Kind.PREDICTIONS, Kind.PAIRS, Kind.ABSTENTIONS):
            for events in coalesce((one for one in batches if one.kind is kind), size=1 << 30):
                compared = split_challengers(events)
                for each in (events, compared.challengers) if compared else (events,):
                    for name, of_model, _ in each.by_model():
                        models.setdefault(name, []).append(of_model)
                if compared and kind is Kind.PAIRS:
                    comparisons += self._comparisons(compared)
        for name, parts in models.items():
            yield from self._encode(name, parts, wrong.get(name, []))
        for tally in comparisons:
            yield msgspec.json.encode(Tally(VERSION, self._worker, comparisons=[tally]))
        topics = dict.fromkeys([*progress, *(receipt.topic for receipt in receipts)])
        sources = [_topic_tally(topic, receipts, progress.get(topic, [])) for topic in topics]
        yield msgspec.json.encode(Tally(VERSION, self._worker, sources=sources))

    def slices(self, batches: Sequence[Events]) -> set[int]:
        """Return an id for each (slice, model) of these events. Writing takes time for each."""
        ids: set[int] = set()
        for events in batches:  # The model's code takes the lowest 24 bits.
            numbers = _slice_numbers(events.time, self._spec.default)
            ids.update(distinct(numbers << 24 | events.model).tolist())
        return ids

    def _comparisons(self, compared: PairedPredictions) -> Iterator[ComparisonTally]:
        indices = {}
        for events in compared:
            for name, of_model, _ in events.by_model():
                indices[name] = Index(self._spec.of(name).index.with_headroom())
                _numbered(indices[name], [of_model])
        for names, found in paired(compared, lambda name: indices[name].classes):
            for first in range(0, len(found.cells) or 1, _MAX_CELLS):
                cells = TallyCells.of(found.cells.take(slice(first, first + _MAX_CELLS)))
                yield ComparisonTally(*names, (found.sums * (first == 0)).tolist(), cells)

    def _encode(self, name: str, parts: list[Events], wrong: list[WrongEvent]) -> Iterator[bytes]:
        """Yield one tally, or if that would be too large, those of each half of the events.

        A single event that is still too large is sent without its examples of `wrong` predictions.
        """
        spec = self._spec.of(name)
        numbers = np.concatenate([_slice_numbers(events.time, spec) for events in parts])
        if np.ptp(numbers) < _MAX_SLICES or len(distinct(numbers)) <= _MAX_SLICES:
            tally = self._model_tally(name, spec, parts, wrong)
            data = msgspec.json.encode(Tally(VERSION, self._worker, [tally]))
            if len(data) <= self.max_bytes or (len(numbers) == 1 and not wrong):
                yield data
                return
        first, second = np.array_split(numbers.argsort(kind="stable"), 2)
        for half, examples in ((first, []), (second, wrong)):
            if len(half):
                yield from self._encode(name, _taken(parts, half), examples)

    def _model_tally(
        self, name: str, spec: ModelSpec, parts: list[Events], wrong: list[WrongEvent]
    ) -> ModelTally:
        index, metric_set = Index(spec.index.with_headroom()), metrics_for(spec.measuring)
        numbered = _numbered(index, parts)
        missing = index.classes.find(MISSING)
        # By slice number: the counts of some events, with those events' times.
        slices: dict[int, list[tuple[Counts, Floats]]] = {}
        for events, indexed in zip(parts, numbered, strict=True):
            # Drift counts each prediction once: when it is made, or else with its label.
            kind_with_outputs = Kind.PREDICTIONS if events.route.allows_unlabelled else Kind.PAIRS
            # Abstentions that count as wrong get slices of their own, with odd numbers.
            numbers = 2 * _slice_numbers(events.time, spec)
            if indexed and missing:
                is_abstention = with_abstentions(indexed, missing).prediction < 0
                numbers[is_abstention] += 1
            for number, rows in groups(numbers):
                in_slice, times = slices.setdefault(number, []), events.time[rows]
                if indexed is None:
                    outputs = only_abstentions(times, len(index.classes))
                else:
                    part = replace(indexed.take(rows), sizes=index.sizes)
                    in_slice.append((metric_set.count(part), times))
                    in_slice.append((count_moments(part), times))
                    outputs = with_abstentions(part, missing)
                if spec.drift and events.kind in (kind_with_outputs, Kind.ABSTENTIONS):
                    in_slice.append((count_outputs(outputs), times))
        return ModelTally(
            name,
            **index.names(),
            settings=checksums(spec),
            grain=grain(spec),
            slices=[_slice(slices[number]) for number in sorted(slices) if slices[number]],
            wrong=wrong,
            multi_label=spec.labels.multi_label,
            counts_abstentions=all(events.route.counts_abstentions for events in parts),
            spellings=[list(map(_spelling, group)) for group in index.classes.spellings.dump()],
        )


def _numbered(index: Index, parts: Sequence[Events]) -> list[IndexedEvents | None]:
    """Turn labels into class indices, once the new `index` has seen all their spellings."""
    classes = index.classes
    aliased = [None if part.kind is Kind.ABSTENTIONS else classes.aliased(part) for part in parts]
    for events in filter(None, aliased):
        respelling.observe(classes, events, Counts({}))  # The new index has no counts yet.
    classes.decide()
    return [None if part is None else index.number(part) for part in aliased]


def _spelling(s: Spelling) -> TallySpelling:
    return TallySpelling(s.name, s.agreed, s.only_true, s.only_predicted, s.is_apart)


def _slice(parts: Sequence[tuple[Counts, Floats]]) -> TallySlice:
    tables: dict[str, Table] = {}
    for spec, table in (each for counts, _ in parts for each in counts.tables.items()):
        name = spec.stored_name
        tables[name] = FrozenTable.of(tables[name], table) if name in tables else table
    times = np.concatenate([each for _, each in parts])
    written = {name: TallyTable.of(table) for name, table in tables.items()}
    return TallySlice(float(times.min()), float(times.max()), written)


def _taken(parts: Sequence[Events], rows: Ints) -> list[Events]:
    """Take rows that are numbered as if all the parts were one batch."""
    taken, start = [], 0
    for events in parts:
        if len(inside := rows[(rows >= start) & (rows < start + len(events))]):
            taken.append(events.take(inside - start))
        start += len(events)
    return taken


def _wrong_events(samples: Samples) -> list[WrongEvent]:
    """Pick a few examples, evenly spread, without those whose set of tags is too long to write."""
    size, attributes = len(samples.pairs), samples.pairs.extras.attributes
    stride, found = max(1, math.ceil(size / MAX_WRONG)), []
    for row in range((size - 1) % stride, size, stride):  # The last row is among them.
        segments = {name: values[row] for name, values in attributes.items()}
        event = WrongEvent(**samples.example(row), segments=segments)  # type: ignore[misc]
        if max(len(event.true_class), len(event.predicted_class)) <= MAX_NAME:
            found.append(event)
    return found


def _slice_numbers(times: Floats, spec: ModelSpec) -> Ints:
    """Number the slices since 1970. One lasts `grain / BUCKETS` seconds, which is at most 1."""
    return np.floor(times * BUCKETS / grain(spec)).astype(np.int64)


def _topic_tally(
    topic: str, read: Sequence[Receipt], progress: list[PartitionProgress]
) -> TopicTally:
    receipts = [receipt for receipt in read if receipt.topic == topic]
    rejects = [reject for receipt in receipts for reject in receipt.examples][-_EXAMPLES:]
    found = next((each.findings for each in reversed(receipts) if each.findings), None)
    return TopicTally(
        topic=topic,
        messages=sum(receipt.messages for receipt in receipts),
        ignored=sum(receipt.ignored for receipt in receipts),
        rejected=dict(all_rejected(receipts)),
        examples=[TallyReject(x.partition, x.offset, x.reason, x.detail[:2000]) for x in rejects],
        partitions=progress,
        events=sum(receipt.events for receipt in receipts),
        findings=found and TallyFindings.of(found),
    )
