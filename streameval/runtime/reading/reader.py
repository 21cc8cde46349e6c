"""Reading and decoding several topics, of which any may have to wait while the others go on."""

import math
from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np

from streameval.decode.messages.lookups import PendingError
from streameval.errors import NotYetError
from streameval.kafka.protocol import (
    POLL_BYTES,
    KafkaFaultError,
    Partition,
    Position,
    Reader,
)
from streameval.kafka.records import Records
from streameval.runtime.clock import Clock
from streameval.runtime.reading.decoder import Decoder
from streameval.runtime.reading.notices import Trouble
from streameval.runtime.service.ordering import Poll

POLL_SECONDS, RETRY_SECONDS = 0.05, 2.0
#: Each fault of Kafka's costs all topics their client, so one that recurs is tried less often.
_FAULT_SECONDS = 20.0
_POLL_MESSAGES = 4000


class _Wait(NamedTuple):
    cause: Exception
    since: float
    retry_at: float


class DecodingReader:
    """A topic that can't be decoded yet is paused, so at most one poll of it waits in memory."""

    def __init__(self, decoders: Mapping[str, Decoder], clock: Clock, limit: int = 16) -> None:
        self.decoders, self._clock = decoders, clock
        #: How many messages to ask for, and whether the last poll had to leave some behind.
        self.limit, self.is_busy = limit, False
        self.reader: Reader | None = None
        self._undecoded: list[Records] = []
        self._waits: dict[str, _Wait] = {}
        #: By topic, since when every poll of it has had to wait.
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
        """Leave a topic alone for a moment. A failure stays its cause while it is tried again."""
        now, seconds = self._clock.monotonic(), RETRY_SECONDS
        before = self._waits.get(topic, _Wait(cause, now, now))
        if isinstance(cause, PendingError):
            cause, seconds = before.cause, 0.001
        elif isinstance(cause, KafkaFaultError):
            is_repeat = now < self._faulted_at.get(topic, -math.inf) + 2 * _FAULT_SECONDS
            seconds, self._faulted_at[topic] = _FAULT_SECONDS if is_repeat else seconds, now
        self._waits[topic] = _Wait(cause, before.since, now + seconds)
        self._slow_since.setdefault(topic, now)

    def held_topics(self, patience: float) -> set[str]:
        """Return the topics that wait, and have done little else for so many seconds."""
        long_ago = self._clock.monotonic() - patience
        return {topic for topic in self._waits if self._slow_since[topic] < long_ago}

    def trouble(self) -> Trouble | None:
        """Name the topics that wait, and the first one's cause. A quick look-up is no trouble."""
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

    def poll(self, paused: Collection[Partition] = ()) -> list[Poll]:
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
        polled = self.reader.poll(self.limit, POLL_SECONDS)
        self.is_busy = sum(len(records.messages) for records in polled) >= self.limit
        if polled:
            fitting = POLL_BYTES // (1 + max(each.size // len(each.values) for each in polled))
            self.limit = max(1, min(fitting, 4 * self.limit, _POLL_MESSAGES))
        waiting, self._undecoded, polls = [*self._undecoded, *polled], [], []
        for records in waiting:
            if records.topic not in resting and (poll := self._decode(records)):
                polls.append(poll)
            else:
                resting.add(records.topic)
                self._undecoded.append(records)
        for topic in {poll.delivery.topic for poll in polls} - undecoded - resting:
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
            delivery = self.decoders[records.topic].decode(records, self._clock.time())
        except NotYetError as error:
            self.postpone(records.topic, error.with_traceback(None))
            return None
        self._waits.pop(records.topic, None)
        return Poll(delivery, records.partitions, records.offsets(), records.timestamps)
