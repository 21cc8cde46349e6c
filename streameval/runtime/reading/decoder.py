"""From the records of a topic to what an engine is fed: events, or workers' tallies."""

import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Protocol

import numpy as np

from streameval.arrays import Floats, Ints, distinct
from streameval.decode.messages.examples import ExampleReader
from streameval.decode.messages.extractor import Extractor
from streameval.decode.receipt import Reject
from streameval.decode.scrutiny import Scrutiny
from streameval.engine.engine import Engine
from streameval.engine.spec import MODEL_LIMIT
from streameval.errors import Reason, RejectError
from streameval.events.events import Events, Kind
from streameval.events.intake import Channel
from streameval.events.models import challenger_of
from streameval.events.raw import Fault, Field
from streameval.events.samples import Example, Samples, sampled_rows
from streameval.kafka.records import Records
from streameval.runtime.reading.delivery import Delivery
from streameval.tally.decoder import read_tally

log = logging.getLogger(__name__)
_EXAMPLES_PER_REASON = 20
_EVENTS_BEFORE_A_WARNING = 1000
_SPECIMENS = 10
#: A sample keeps its message alive, or reads it again. In polls as large as this, many are slow.
_BUSY_MESSAGES, _BUSY_BYTES = 3000, 1 << 20


class Decoder(Protocol):
    def decode(self, records: Records, now: float) -> Delivery:
        """After a `NotYetError` nothing has changed: call again with these records."""


class EventDecoder:
    def __init__(
        self,
        extractor: Extractor,
        engine: Engine,
        channel: Channel,
        scrutiny: Scrutiny,
        examples: ExampleReader | None,
    ) -> None:
        #: What the filter has left out, for as long as it has let nothing pass.
        self._only_ignored: int | None = 0
        self._models: frozenset[str] = frozenset()
        self._scrutiny, self._examples = scrutiny, examples
        self._extractor, self._engine, self._channel = extractor, engine, channel

    def decode(self, records: Records, now: float) -> Delivery:
        if self._examples and records.messages:
            self._examples.meet_keys(records)
        raw = self._extractor.extract(records)
        raw.default_times = partial(_record_times, records, raw.origins)
        if self._scrutiny.wants_specimens:
            raw.specimens = self._extractor.specimens(records, raw.origins[:_SPECIMENS].tolist())
        self._scrutiny.note(raw)
        events, origins, faults, ignored = self._engine.check(raw, self._channel, now)
        self._watch_filter(records.topic, len(raw), len(ignored.origins))
        times = np.full(len(records.messages), np.nan)
        times[ignored.origins] = ignored.times  # the event clock follows these too
        for batch, own in zip(events, origins, strict=True):
            times[own] = batch.time
        findings = self._scrutiny.findings(self._extractor.caveats())
        return Delivery(
            topic=records.topic,
            messages=len(times),
            times=times,
            events=events,
            origins=origins,
            ignored=[*raw.ignored, *ignored.origins.tolist()],
            rejected=[(origin, fault.reason) for origin, fault in faults],
            examples=self._explain(records, faults),
            samples=list(self._samples(records, events, origins)),
            findings=findings._replace(models=self._models_so_far(events)),
        )

    def format_of(self, records: Records) -> str | None:
        """Of the first message, in words."""
        return self._extractor.format_of(records, 0)

    def _models_so_far(self, batches: Sequence[Events]) -> frozenset[str] | None:
        if all(events.kind is Kind.LABELS for events in batches):
            return None
        for events in batches:
            if events.kind is not Kind.LABELS and not self._models.issuperset(events.models):
                names = [events.models[code] for code in distinct(events.model).tolist()]
                if events.route.challenger is not None:
                    names += [challenger_of(name, events.route) for name in names]
                earlier = self._models if len(self._models) < MODEL_LIMIT else frozenset()
                self._models = earlier.union(names)
        return self._models

    def _watch_filter(self, topic: str, events: int, ignored: int) -> None:
        if self._only_ignored is None or ignored < events:
            self._only_ignored = None
        elif (total := self._only_ignored + ignored) < _EVENTS_BEFORE_A_WARNING:
            self._only_ignored = total
        else:
            self._only_ignored = None
            log.warning(
                "topic %s: --where has left out all %d events so far; check it", topic, total
            )

    def _samples(
        self, records: Records, batches: Sequence[Events], origins: Sequence[Ints]
    ) -> Iterator[tuple[Ints, Samples]]:
        is_busy = len(records.messages) >= _BUSY_MESSAGES or records.size >= _BUSY_BYTES
        for events, own in zip(batches, origins, strict=True):
            if self._examples and len(rows := sampled_rows(events, sparing=is_busy)):
                tellers = []
                for index in own[rows].tolist():
                    partition, offset = records.place(index)
                    place = Example(topic=records.topic, partition=partition, offset=offset)
                    tellers.append(self._examples.teller(records, index, place))
                yield own[rows], Samples(events.take(rows), tellers)

    def _explain(
        self, records: Records, faults: Sequence[tuple[int, Fault]]
    ) -> list[tuple[int, Reject]]:
        examples = []
        shown: Counter[Reason] = Counter()
        for index, fault in sorted(set(faults), reverse=True):
            if shown[fault.reason] < _EXAMPLES_PER_REASON:
                shown[fault.reason] += 1
                detail = f"the {fault.subject} {fault.detail}"
                if fault.misplaced and isinstance(fault.subject, Field):
                    detail += ": " + self._extractor.advice(records, index, fault.subject)
                reject = Reject(records.topic, *records.place(index), fault.reason, detail)
                examples.append((index, reject))
        return examples[::-1]


class TallyDecoder:
    def decode(self, records: Records, now: float) -> Delivery:
        """Tallies take their turns as they were written, whatever the times of their events."""
        tallies, rejects, times = [], [], np.fmin(records.times(), now)
        for index, value in enumerate(records.values):
            try:
                tallies.append((index, read_tally(value or b"", now, times.item(index))))
            except RejectError as error:
                detail = f"the message {error.detail}"
                reject = Reject(records.topic, *records.place(index), error.reason, detail)
                rejects.append((index, reject))
        return Delivery(
            topic=records.topic,
            messages=len(records.values),
            times=times,
            tallies=tallies,
            rejected=[(index, reject.reason) for index, reject in rejects],
            examples=rejects[-_EXAMPLES_PER_REASON:],
        )


def _record_times(records: Records, origins: Ints) -> Floats:
    return records.times()[origins]
