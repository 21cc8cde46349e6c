"""Adds the counts that workers write to Kafka (their *tallies*) to the service's models.

A *slice* is one model's counts for a short time range. A `Receipt` says how many of a topic's
messages were counted, ignored or rejected, and a `Caveat` is a warning that reports show.
"""

import logging
import math
from collections import Counter
from collections.abc import Sequence
from functools import partial

import numpy as np
from msgspec.structs import asdict

from streameval.arrays import constant
from streameval.caveat import Caveat
from streameval.decode.receipt import Receipt, Reject
from streameval.engine.engine import Engine
from streameval.engine.spec import ModelSpec
from streameval.engine.watermark import BEHIND_SECONDS, Partition, ReadPosition, WatermarkTracker
from streameval.errors import quote
from streameval.events.events import Events, Extras, Kind
from streameval.events.labels import MISSING
from streameval.events.samples import Example, Samples
from streameval.tally.format import (
    COMPARED,
    MAX_PARTITIONS,
    CheckedTally,
    ModelTally,
    TopicTally,
    WrongEvent,
    checksums,
)

#: A worker writes a tally at least this often, even without events.
HEARTBEAT_SECONDS = 5.0
#: How long the watermark waits for a partition that has no worker, as after one is killed.
_PATIENCE_SECONDS = 120.0
log = logging.getLogger(__name__)
#: This bounds the memory for the models' checksums, and for what has been logged.
_MAX_REMEMBERED = 10_000


class Workers:
    """Tracks the workers' offsets and watermarks, from what their tallies say.

    Its clock is the time at which the tallies were written, so a replay gives the same result.
    """

    def __init__(self) -> None:
        self.clock = WatermarkTracker(2 * HEARTBEAT_SECONDS, _PATIENCE_SECONDS, BEHIND_SECONDS)
        #: Each input partition's end offset, and its counted offset once its worker has written.
        self.ends: dict[Partition, int] = {}
        self.offsets: dict[Partition, int] = {}
        self._watermarks: dict[Partition, float] = {}
        self._held: dict[Partition, bool] = {}
        #: When a worker last told how far it has got.
        self.heard_at = -math.inf

    def note(self, source: TopicTally, written: float) -> None:
        for progress in source.partitions:
            partition = Partition(source.topic, progress.number)
            if partition not in self.ends and len(self.ends) >= MAX_PARTITIONS:
                continue
            self.ends[partition], self.heard_at = progress.end, max(self.heard_at, written)
            if progress.offset is not None:
                self.offsets[partition], self._held[partition] = progress.offset, progress.is_held
            if progress.reached is not None:
                self._watermarks[partition] = min(progress.reached, written)

    def watermark(self) -> float:
        """Return the watermark of all the workers' topics together."""
        partitions = {
            partition: ReadPosition(
                self.offsets.get(partition, 0), end, self._watermarks.get(partition, -math.inf)
            )
            for partition, end in self.ends.items()
            if not self._held.get(partition)
        }
        return self.clock.update(partitions, self.heard_at, self.heard_at).watermark

    def lags(self) -> dict[Partition, int | None]:
        """Return each partition's consumer lag, or None if no worker has reported it yet."""
        return {
            partition: max(0, end - self.offsets[partition]) if partition in self.offsets else None
            for partition, end in self.ends.items()
        }


class TallyAdder:
    """Adds valid tallies to an engine, and warns of workers whose settings differ."""

    def __init__(self, engine: Engine) -> None:
        #: For each setting, how many tallies came from a worker that has it set differently.
        self.mismatches = dict.fromkeys(COMPARED, 0)
        #: A warning for each model whose latest tally was counted under different settings.
        self.caveats: dict[str, Caveat] = {}
        self.workers = Workers()
        self._engine = engine
        #: The newest event's time, which is the watermark if the workers report no progress.
        self._newest = engine.newest
        self._checksums: dict[str, tuple[ModelSpec, dict[str, str]]] = {}
        self._logged: set[tuple[str, str]] = set()

    def add(self, tallies: Sequence[CheckedTally], now: float) -> list[Receipt]:
        """Add some tallies, and tell what became of the workers' messages."""
        receipts = [receipt for each in tallies for receipt in self._add(each, now)]
        if any(each.tally.streameval_tally < 2 for each in tallies):  # format 1 has no offsets
            self._engine.advance(self._newest, now)
        elif any(each.tally.sources for each in tallies):
            watermark = self.workers.watermark() if self.workers.ends else self._newest
            self._engine.advance(watermark, now)
        return receipts

    def _add(self, checked: CheckedTally, now: float) -> list[Receipt]:
        tally, receipts = checked.tally, []
        for model, slices in zip(tally.models, checked.slices, strict=True):
            self._newest = max([self._newest, *(each.times.end for each in slices)])
            model.name = self._engine.names.of_model(model.name)
            spec = self._engine.spec.of(model.name)
            if model.multi_label != spec.labels.multi_label:  # such counts can't be converted
                self._compare(tally.worker, model, spec, "left out")
            elif self._engine.add_slices(model.name, model.names(), model.groups(), slices, now):
                self._compare(tally.worker, model, spec, "added as they are, and may mislead")
                self._engine.add_samples([_samples(model)] if model.wrong else [])
        for names, sums in zip(tally.comparisons, checked.comparisons, strict=True):
            known_as = self._engine.names.of_model
            self._engine.add_paired(known_as(names.champion), known_as(names.challenger), sums)
        for source in tally.sources:
            self.workers.note(source, checked.written)
            receipts.append(_receipt(source))
        return receipts

    def _compare(self, worker: str, tally: ModelTally, spec: ModelSpec, fate: str) -> None:
        """Warn of each setting in which a worker differs. `fate` is what became of its counts."""
        if self._checksums.get(tally.name, (None,))[0] is not spec:
            if len(self._checksums) >= _MAX_REMEMBERED:
                self._checksums.clear()
            self._checksums[tally.name] = spec, checksums(spec)
        self.caveats.pop(tally.name, None)
        ours = self._checksums[tally.name][1]
        differ = [key for key in COMPARED if tally.settings.get(key) not in (None, ours.get(key))]
        if tally.multi_label != spec.labels.multi_label:
            differ.append("multi-label")
        if any(window.seconds % tally.grain for window in spec.windows):  # slices straddle buckets
            differ.append("window")
        for setting in differ:
            text = f"worker {quote(worker)} has another `{setting}`, so its counts are {fate}"
            text += "; give both one config file"
            self.caveats[tally.name] = Caveat("worker_mismatch", text, tally.name)
            self.mismatches[setting] += 1
            if (worker, setting) not in self._logged and len(self._logged) < _MAX_REMEMBERED:
                self._logged.add((worker, setting))
                log.error(
                    "worker %s counts model %s with a setting `%s` that doesn't fit this "
                    "service's. Its counts are %s; give both one config file.",
                    *(quote(worker), quote(tally.name), setting, fate),
                )


def _samples(tally: ModelTally) -> Samples:
    """Turn a tally's examples of wrong predictions back into events. Each has its two labels."""
    wrong, rows = tally.wrong, np.arange(len(tally.wrong))
    attributes = {
        name: np.array([one.segments.get(name, MISSING) for one in wrong], object)
        for name in tally.segments
    }
    pairs = Events(
        kind=Kind.PAIRS,
        labels=[label for one in wrong for label in (one.true_class, one.predicted_class)],
        models=[tally.name],
        time=np.array([one.time for one in wrong]),
        model=constant(0, len(wrong)),
        truth=2 * rows,
        prediction=2 * rows + 1,
        extras=Extras(attributes=attributes),
    )
    return Samples(pairs, [partial(_example, one) for one in wrong])


def _example(event: WrongEvent) -> Example:
    example = Example(topic=event.topic, partition=event.partition, offset=event.offset)
    if event.id is not None:
        example["id"] = event.id
    if event.fields:
        example["fields"] = event.fields
    return example


def _receipt(source: TopicTally) -> Receipt:
    examples = [Reject(source.topic, **asdict(example)) for example in source.examples]
    rejected = Counter(source.rejected)
    # A tally of an earlier format doesn't say how many events were valid.
    events = max(0, source.messages - source.ignored - rejected.total())
    return Receipt(
        *(source.topic, source.messages, source.ignored, rejected, examples),
        events=events if source.events is None else source.events,
        findings=source.findings.read() if source.findings else None,
    )
