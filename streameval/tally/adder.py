"""Adding checked tallies to an engine's models."""

import logging
from collections import Counter
from collections.abc import Sequence
from functools import partial

import numpy as np

from streameval.arrays import constant
from streameval.caveat import Caveat
from streameval.decode.receipt import Receipt, Reject
from streameval.engine.engine import Engine
from streameval.engine.spec import ModelSpec
from streameval.errors import quote
from streameval.events.events import MISSING, Events, Extras, Kind
from streameval.events.samples import Example, Samples
from streameval.tally import fit
from streameval.tally.decoder import CheckedTally
from streameval.tally.format import ModelTally, Source, WrongEvent
from streameval.tally.workers import Workers

log = logging.getLogger(__name__)
_MAX_REMEMBERED = 10_000


class TallyAdder:
    def __init__(self, engine: Engine) -> None:
        #: Tallies whose worker's settings don't fit, by setting.
        self.misfits = dict.fromkeys(fit.COMPARED, 0)
        #: By model, while its latest tally doesn't fit.
        self.caveats: dict[str, Caveat] = {}
        self.workers = Workers()
        self._engine = engine
        #: The clock, where workers tell no progress.
        self._newest = engine.newest
        self._checksums: dict[str, tuple[ModelSpec, dict[str, str]]] = {}
        self._told: set[tuple[str, str]] = set()

    def add(self, tallies: Sequence[CheckedTally], now: float) -> list[Receipt]:
        """Add some tallies, and tell what became of the workers' messages."""
        receipts = [receipt for each in tallies for receipt in self._add(each, now)]
        if any(each.tally.streameval_tally < 2 for each in tallies):  # those tell no progress
            self._engine.advance(self._newest, now)
        elif any(each.tally.sources for each in tallies):
            reached = self.workers.reached() if self.workers.ends else self._newest
            self._engine.advance(reached, now)
        return receipts

    def _add(self, checked: CheckedTally, now: float) -> list[Receipt]:
        tally, receipts = checked.tally, []
        for own, slices in zip(tally.models, checked.slices, strict=True):
            self._newest = max([self._newest, *(each.times.end for each in slices)])
            own.name = self._engine.names.of_model(own.name)
            spec = self._engine.spec.of(own.name)
            if not fit.can_be_added(own, spec):
                self._compare(tally.worker, own, spec)
            elif self._engine.add_slices(own.name, own.names(), own.groups(), slices, now):
                self._compare(tally.worker, own, spec)
                self._engine.add_samples([_samples(own)] if own.wrong else [])
        for names, couples in zip(tally.couples, checked.couples, strict=True):
            sides = map(self._engine.names.of_model, (names.champion, names.challenger))
            self._engine.add_couples(next(sides), next(sides), couples)
        for source in tally.sources:
            self.workers.note(source, checked.written)
            receipts.append(_receipt(source))
        return receipts

    def _compare(self, worker: str, tally: ModelTally, spec: ModelSpec) -> None:
        if self._checksums.get(tally.name, (None,))[0] is not spec:
            if len(self._checksums) >= _MAX_REMEMBERED:
                self._checksums.clear()
            self._checksums[tally.name] = spec, fit.checksums(spec)
        self.caveats.pop(tally.name, None)
        fate = "added as they are, and may mislead" if fit.can_be_added(tally, spec) else "left out"
        for setting in fit.misfits(tally, spec, self._checksums[tally.name][1]):
            text = f"worker {quote(worker)} has another `{setting}`, so its counts are {fate}"
            text += "; give both one config file"
            self.caveats[tally.name] = Caveat("worker_mismatch", text, tally.name)
            self.misfits[setting] += 1
            if (worker, setting) not in self._told and len(self._told) < _MAX_REMEMBERED:
                self._told.add((worker, setting))
                log.error(
                    "worker %s counts model %s with a setting `%s` that doesn't fit this "
                    "service's. Its counts are %s; give both one config file.",
                    *(quote(worker), quote(tally.name), setting, fate),
                )


def _samples(tally: ModelTally) -> Samples:
    wrong, places = tally.wrong, np.arange(len(tally.wrong))
    attributes = {
        name: np.array([own.segments.get(name, MISSING) for own in wrong], object)
        for name in tally.segments
    }
    pairs = Events(
        kind=Kind.PAIRS,
        labels=[label for own in wrong for label in (own.true_class, own.predicted_class)],
        models=[tally.name],
        time=np.array([own.time for own in wrong]),
        model=constant(0, len(wrong)),
        truth=2 * places,
        prediction=2 * places + 1,
        extras=Extras(attributes=attributes),
    )
    return Samples(pairs, [partial(_told, own) for own in wrong])


def _told(event: WrongEvent) -> Example:
    example = Example(topic=event.topic, partition=event.partition, offset=event.offset)
    if event.id is not None:
        example["id"] = event.id
    if event.fields:
        example["fields"] = event.fields
    return example


def _receipt(source: Source) -> Receipt:
    examples = [
        Reject(source.topic, each.partition, each.offset, each.reason, each.detail)
        for each in source.examples
    ]
    rejected = Counter(source.rejected)
    events = max(0, source.messages - source.ignored - rejected.total())
    return Receipt(
        *(source.topic, source.messages, source.ignored, rejected, examples),
        events=events if source.events is None else source.events,
        findings=source.findings.read() if source.findings else None,
    )
