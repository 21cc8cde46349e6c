"""Polls Kafka topics, and decodes each poll's records into valid events, or into workers' counts.

A *tally* is a message of such counts. A *sample* is a wrong prediction that an alarm may show as an
example. *Findings* are the warnings about a topic, and the keys that were guessed for its fields.
"""

import logging
import math
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple, Protocol

import numpy as np

from streameval.arrays import Bools, Floats, Ints, distinct
from streameval.caveat import Findings
from streameval.decode.diagnostics import InputDiagnostics
from streameval.decode.fields import SAMPLED_ID
from streameval.decode.messages.extractor import ExampleReader, Extractor
from streameval.decode.messages.lookups import PendingError
from streameval.decode.receipt import Receipt, Reject
from streameval.decode.same_ids import SameIds
from streameval.engine.spec import MODEL_LIMIT
from streameval.errors import NotYetError, Reason, RejectError
from streameval.events.events import Events, Kind, counted
from streameval.events.models import challenger_of
from streameval.events.places import Places, mark, places_of
from streameval.events.raw import Field, InvalidEvent, RawColumns
from streameval.events.samples import Example, Samples, sampled_rows
from streameval.events.validation import SourceSettings
from streameval.kafka.protocol import POLL_BYTES, KafkaClientError, Partition, Position, Reader
from streameval.kafka.records import Records
from streameval.runtime.clock import Clock
from streameval.runtime.pipeline import Batch, Pipeline
from streameval.runtime.reading.troubles import Trouble
from streameval.tally.format import CheckedTally, read_tally

log = logging.getLogger(__name__)
POLL_SECONDS, RETRY_SECONDS = 0.05, 2.0
#: A Kafka error closes the client that all topics share, so one that recurs is retried less often.
_FAULT_SECONDS = 20.0
#: A poll asks for so many messages at most. One that gets half of that has met a backlog.
_POLL_MESSAGES = 8000
_EXAMPLES_PER_REASON = 20
_EVENTS_BEFORE_A_WARNING = 1000
_FIRST_EVENTS = 10
#: Fewer samples are taken from a poll this large, since each keeps or decodes its message again.
_BUSY_MESSAGES, _BUSY_BYTES = 3000, 1 << 20
#: Adding a slice (a tally's counts of one model and second) costs as much as this many events.
_EVENTS_PER_SLICE = 200
#: So many scores take the memory and the time of one event.
_SCORES_PER_EVENT = 8


@dataclass(frozen=True, eq=False)
class Poll:
    """The decoded content of one poll of one topic.

    Each thing in it comes with its origin, which is the index of its message in the poll.
    """

    topic: str
    messages: int
    #: These four have an entry for each origin. The event time is NaN if a message has no event.
    partitions: Ints
    offsets: Ints
    timestamps: Ints
    times: Floats
    events: Sequence[Events] = ()
    #: The origins of each item of `events`.
    origins: Sequence[Ints] = ()
    tallies: Sequence[tuple[int, CheckedTally]] = ()
    ignored: Sequence[int] = ()
    rejected: Sequence[tuple[int, Reason]] = ()
    examples: Sequence[tuple[int, Reject]] = ()
    samples: Sequence[tuple[Ints, Samples]] = ()
    findings: Findings | None = None
    #: The first events of a topic as they were written, from which advice is worked out.
    first_events: Sequence[Mapping[str, Any]] = ()

    @classmethod
    def of(cls, records: Records, times: Floats, **content: Any) -> "Poll":
        columns = records.partitions, records.offsets(), records.timestamps, times
        return cls(records.topic, len(times), *columns, **content)

    @property
    def receipt(self) -> Receipt:
        rejected = Counter(reason for _, reason in self.rejected)
        examples = [reject for _, reject in self.examples]
        ignored, valid = len(self.ignored), counted(self.events)
        return Receipt(self.topic, self.messages, ignored, rejected, examples, valid, self.findings)

    def batch(self) -> Batch:
        """Give the events in the order in which they were read."""
        return Batch(list(self.events), [samples for _, samples in self.samples], [self.receipt])

    @cached_property
    def work(self) -> int:
        """The cost of counting this poll, in events."""
        slices = sum(len(slices) for _, tally in self.tallies for slices in tally.slices)
        vectors = (events.extras.vector for events in self.events)
        scores = sum(len(vector.scores) for vector in vectors if vector is not None)
        return sum(map(len, self.events)) + _EVENTS_PER_SLICE * slices + scores // _SCORES_PER_EVENT

    def part(self, messages: Bools, keeps: Callable[[Events, Ints], Bools] | None = None) -> "Poll":
        """Keep only the content of some messages. Origins keep their meaning.

        If `keeps` is given, it picks the events and samples instead, from them and their origins.
        """

        def rows_of(events: Events, origins: Ints) -> Ints:
            return np.flatnonzero(keeps(events, origins) if keeps else messages.take(origins))

        kept = list(map(rows_of, self.events, self.origins))
        return replace(
            self,
            messages=int(messages.sum()),
            events=[events.take(rows) for events, rows in zip(self.events, kept, strict=True)],
            origins=[origins[rows] for origins, rows in zip(self.origins, kept, strict=True)],
            tallies=[(origin, tally) for origin, tally in self.tallies if messages[origin]],
            ignored=[origin for origin in self.ignored if messages[origin]],
            rejected=[(origin, reason) for origin, reason in self.rejected if messages[origin]],
            examples=[(origin, reject) for origin, reject in self.examples if messages[origin]],
            samples=[
                (origins[rows], samples.take(rows))
                for origins, samples in self.samples
                if len(rows := rows_of(samples.pairs, origins))
            ],
        )


class TopicDecoder(Protocol):
    """Turns the records of one topic into a `Poll`."""

    def decode(self, records: Records, now: float) -> Poll:
        """Decode the records. After a `NotYetError` nothing has changed, so call it again."""


@dataclass
class EventDecoder:
    """Decodes and validates a topic's events, and keeps examples of its rejects and mistakes."""

    extractor: Extractor
    _pipeline: Pipeline
    _settings: SourceSettings
    _diagnostics: InputDiagnostics
    #: This is None if no model has alarms, so that no samples are needed.
    _examples: ExampleReader | None
    _same_ids: SameIds | None
    #: How many events --where has left out. It is None once an event has passed.
    _only_ignored: int | None = 0
    _models: frozenset[str] = frozenset()
    #: A second reading of a topic is shown each batch here, with its rows' places.
    on_read: Callable[[Records, RawColumns, Ints], None] | None = None

    def decode(self, records: Records, now: float) -> Poll:
        if self._examples and records.messages:
            self._examples.meet_keys(records)
        raw = self.extractor.extract(records)
        if self._pipeline.places:
            self._mark(records, raw, self._pipeline.places)
        message_of_row, ids = raw.origins, raw.columns.pop(SAMPLED_ID, None)
        raw.default_times = lambda: records.times()[message_of_row]
        if self._diagnostics.wants_first_events:
            firsts = raw.origins[:_FIRST_EVENTS].tolist()
            raw.first_events = self.extractor.first_events(records, firsts)
        self._diagnostics.note(raw)
        if self._diagnostics.has_ruled_out_scores:
            self.extractor.stop_guessing_scores()
        check = partial(self._pipeline.check, settings=self._settings, now=now)
        events, origins, invalid, ignored = check(raw)
        caveats = list(self.extractor.caveats())
        if self._same_ids:
            self._same_ids.note(raw, ids, check, records.offsets()[raw.origins])
            caveats += self._same_ids.recent_caveats()
        self._watch_filter(records.topic, len(raw), len(ignored.origins))
        times = np.full(len(records.messages), np.nan)
        times[ignored.origins] = ignored.times  # the watermark follows these too
        for of_kind, messages in zip(events, origins, strict=True):
            times[messages] = of_kind.time
        findings = self._diagnostics.findings(caveats)
        return Poll.of(
            records,
            times,
            events=events,
            origins=origins,
            ignored=[*raw.ignored, *ignored.origins.tolist()],
            rejected=[(origin, problem.reason) for origin, problem in invalid],
            examples=self._explain(records, invalid),
            samples=list(self._samples(records, events, origins)),
            findings=findings._replace(models=self._models_so_far(events)),
            first_events=raw.first_events,
        )

    def _mark(self, records: Records, raw: RawColumns, sources: Places) -> None:
        partitions, which = np.unique(records.partitions[raw.origins], return_inverse=True)
        numbers = [sources.number((records.topic, number)) for number in partitions.tolist()]
        places = places_of(np.array(numbers, np.int64)[which], records.offsets()[raw.origins])
        if self.on_read:
            raw.whole_rows = partial(self.extractor.whole_rows, records, raw.origins)
            self.on_read(records, raw, places)
        mark(raw, places, Field.PREDICTION in raw.columns)

    def _models_so_far(self, batches: Sequence[Events]) -> frozenset[str] | None:
        """Give the models that have had this topic's events, or None for a poll of labels."""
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
        """Warn once if --where has left out all of the topic's first events."""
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
        for events, messages in zip(batches, origins, strict=True):
            if self._examples and len(rows := sampled_rows(events, sparing=is_busy)):
                describers = []
                for index in messages[rows].tolist():
                    partition, offset = records.place(index)
                    place = Example(topic=records.topic, partition=partition, offset=offset)
                    describers.append(self._examples.describer(records, index, place))
                yield messages[rows], Samples(events.take(rows), describers)

    def _explain(
        self, records: Records, invalid: Sequence[tuple[int, InvalidEvent]]
    ) -> list[tuple[int, Reject]]:
        """Describe the last few rejects of each reason for the user."""
        examples = []
        shown: Counter[Reason] = Counter()
        for index, problem in sorted(set(invalid), reverse=True):
            if shown[problem.reason] < _EXAMPLES_PER_REASON:
                shown[problem.reason] += 1
                detail = f"the {problem.subject} {problem.detail}"
                if problem.misplaced and isinstance(problem.subject, Field):
                    detail += ": " + self.extractor.advice(records, index, problem.subject)
                reject = Reject(records.topic, *records.place(index), problem.reason, detail)
                examples.append((index, reject))
        return examples[::-1]


class TallyDecoder:
    """Decodes workers' tallies. They are ordered by when they were written, not by event time."""

    def decode(self, records: Records, now: float) -> Poll:
        tallies, rejects = [], []
        times = np.fmin(records.times(), now)
        for index, value in enumerate(records.values):
            try:
                tallies.append((index, read_tally(value or b"", now, times.item(index))))
            except RejectError as error:
                detail = f"the message {error.detail}"
                reject = Reject(records.topic, *records.place(index), error.reason, detail)
                rejects.append((index, reject))
        rejected = [(index, reject.reason) for index, reject in rejects]
        examples = rejects[-_EXAMPLES_PER_REASON:]
        return Poll.of(records, times, tallies=tallies, rejected=rejected, examples=examples)


class _Retry(NamedTuple):
    cause: Exception
    since: float
    retry_at: float


class DecodingReader:
    """Polls and decodes several topics, of which any may have to wait while the others go on.

    A topic that can't be decoded yet, as when its schema is being fetched, is paused. So at most
    one poll of it waits in memory.
    """

    def __init__(self, decoders: Mapping[str, TopicDecoder], clock: Clock, limit: int = 16) -> None:
        self.decoders, self._clock = decoders, clock
        #: How many messages to ask for, and whether the last poll had to leave some behind.
        self.limit, self.is_busy = limit, False
        self.reader: Reader | None = None
        self._undecoded: list[Records] = []
        self._waits: dict[str, _Retry] = {}
        #: By topic: since when every poll has had to wait, and when Kafka last gave an error.
        self._slow_since: dict[str, float] = {}
        self._faulted_at: dict[str, float] = {}

    def open(self, reader: Reader) -> None:
        self.close()
        self.reader, self._positions, self._paused = reader, reader.positions(), set[Partition]()

    def close(self) -> None:
        if self.reader:
            self.reader.close()
        self.reader, self._undecoded = None, []

    def postpone(self, topic: str, cause: Exception) -> None:
        """Pause a topic for a moment. During a retry, the last failure stays the cause."""
        now, seconds = self._clock.monotonic(), RETRY_SECONDS
        before = self._waits.get(topic, _Retry(cause, now, now))
        if isinstance(cause, PendingError):  # The schema registry is being asked right now.
            cause, seconds = before.cause, 0.001
        elif isinstance(cause, KafkaClientError):
            if now < self._faulted_at.get(topic, -math.inf) + 2 * _FAULT_SECONDS:
                seconds = _FAULT_SECONDS
            self._faulted_at[topic] = now
        self._waits[topic] = _Retry(cause, before.since, now + seconds)
        self._slow_since.setdefault(topic, now)

    def held_topics(self, patience: float) -> set[str]:
        """Return the topics that wait, and have done little else for so many seconds."""
        long_ago = self._clock.monotonic() - patience
        return {topic for topic in self._waits if self._slow_since[topic] < long_ago}

    def trouble(self) -> Trouble | None:
        """Name the paused topics and the first one's cause, leaving out quick look-ups."""
        long_ago = self._clock.monotonic() - RETRY_SECONDS
        causes = {
            topic: wait.cause
            for topic, wait in self._waits.items()
            if wait.since < long_ago or not isinstance(wait.cause, PendingError)
        }
        if not causes:
            return None
        cause = causes[min(causes)]
        text = f"topic {', '.join(sorted(causes))} waits, and nothing is rejected: {cause}"
        return Trouble(text, outside=True, topics=causes.keys(), cause=cause)

    def poll(self, paused: Collection[Partition] = (), seconds: float = POLL_SECONDS) -> list[Poll]:
        """Read all but the `paused` partitions and waiting topics, and decode what can be.

        The poll may take so many `seconds`, unless messages or a topic's retry are waiting.
        """
        assert self.reader
        now, undecoded = self._clock.monotonic(), {records.topic for records in self._undecoded}
        for topic in self._waits.keys() - undecoded:
            if self._waits[topic].retry_at + RETRY_SECONDS < now:
                del self._waits[topic]
        resting = {topic for topic, wait in self._waits.items() if now < wait.retry_at}
        paused = {*paused, *(p for p in self._positions if p.topic in undecoded | resting)}
        if paused != self._paused:
            self.reader.pause(paused)
        self._paused = paused
        if self.is_busy or self._waits:
            seconds = min(seconds, POLL_SECONDS)
        polled = self.reader.poll(self.limit, seconds)
        messages = sum(len(records.messages) for records in polled)
        self.is_busy = messages >= min(self.limit, _POLL_MESSAGES // 2)
        if polled:  # Ask for more next time, as far as messages of this size fit in a poll.
            fitting = POLL_BYTES // (1 + max(each.size // len(each.values) for each in polled))
            self.limit = max(1, min(fitting, 4 * self.limit, _POLL_MESSAGES))
        waiting, self._undecoded = [*self._undecoded, *polled], []
        polls = []
        for records in waiting:
            if records.topic not in resting and (poll := self._decode(records)):
                polls.append(poll)
            else:
                resting.add(records.topic)
                self._undecoded.append(records)
        for topic in {poll.topic for poll in polls} - undecoded - resting:
            self._slow_since.pop(topic, None)
        return polls

    def positions(self) -> dict[Partition, Position]:
        """Return the positions just past all that has been decoded."""
        assert self.reader
        before, self._positions = self._positions, self.reader.positions()
        for records in reversed(self._undecoded):
            for number, row in zip(*np.unique(records.partitions, return_index=True), strict=True):
                partition, offset = Partition(records.topic, int(number)), records.place(row)[1]
                is_unmoved = offset == before[partition].offset
                self._positions[partition] = before[partition] if is_unmoved else Position(offset)
        return self._positions

    def _decode(self, records: Records) -> Poll | None:
        try:
            poll = self.decoders[records.topic].decode(records, self._clock.time())
        except NotYetError as error:
            self.postpone(records.topic, error.with_traceback(None))
            return None
        self._waits.pop(records.topic, None)
        return poll
