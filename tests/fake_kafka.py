"""A Kafka client and a clock, both in memory, for the quick tests of the service."""

import sys
import threading
from operator import attrgetter
from typing import NamedTuple

from streameval.kafka.protocol import EARLIEST, LATEST, OffsetAndTime, Partition, Position, Topic
from streameval.kafka.records import Getters, Records
from tests.services.topics import encode

NOW = 1_767_225_600.0
#: An offset without a message, as of a transaction's marker or a compacted record.
GAP = object()


class FakeClock:
    """The wall clock stands wherever a test puts it. The monotonic one moves by sleeping."""

    def __init__(self):
        self.now, self.elapsed = NOW, 0.0

    def time(self):
        return self.now

    def monotonic(self):
        return self.elapsed

    def sleep(self, seconds):
        self.elapsed += seconds


class Message(NamedTuple):
    value: object
    offset: int = 0
    time: int = int(NOW * 1000)
    key: bytes | None = None
    headers: tuple = ()
    partition: int = 0


_GETTERS = Getters(
    value=lambda message: encode(message.value),
    key=attrgetter("key"),
    headers=attrgetter("headers"),
    partition=attrgetter("partition"),
    offset=attrgetter("offset"),
    times=lambda messages: [message.time for message in messages],
)


def records(topic, values, first=0, partition=0):
    """`values` are events, raw values or `Message`s."""
    messages = (value if isinstance(value, Message) else Message(value) for value in values)
    placed = [
        message._replace(offset=at, partition=partition)
        for at, message in enumerate(messages, first)
        if message.value is not GAP
    ]
    return Records(topic, placed, _GETTERS)


class FakeKafka:
    """A client, and its cluster. Every topic exists, with the same number of partitions."""

    name = "librdkafka"

    def __init__(self, partitions=1, clock=None):
        """With a clock, a poll takes time."""
        self.partitions, self.clock = partitions, clock
        #: By partition: its values, and the offset of the first.
        self.values, self.first = {}, {}
        #: Given the partitions that have messages, it tells how many a poll takes of which.
        self.serve = lambda waiting: dict.fromkeys(waiting, sys.maxsize)
        #: Those that a reader has ever paused.
        self.paused = set()

    def write(self, topic, values, partition=0):
        self.values.setdefault(Partition(topic, partition), []).extend(values)

    def end(self, partition):
        return self.first.get(partition, 0) + len(self.values.get(partition, ()))

    def expire(self, partition, below):
        """Delete the first records, as retention would."""
        del self.values[partition][: below - self.first.get(partition, 0)]
        self.first[partition] = below

    def cluster(self):
        return self

    def id(self):
        return None

    def describe(self, topics):
        return {name: Topic(None, dict.fromkeys(range(self.partitions), True)) for name in topics}

    def offsets(self, partitions, at):
        return {each: found for each in partitions if (found := self._find(each, at))}

    def _find(self, partition, at):
        first = self.first.get(partition, 0)
        if at in (EARLIEST, LATEST):
            return OffsetAndTime(self.end(partition) if at == LATEST else first, -1)
        for offset, value in enumerate(self.values.get(partition, ()), first):
            time = (value if isinstance(value, Message) else Message(value)).time
            if value is not GAP and time >= at:
                return OffsetAndTime(offset, time)
        return None

    def reader(self, positions):
        return _Reader(self, positions)

    def close(self):
        pass


class _Reader:
    def __init__(self, kafka, positions):
        self._kafka, self._positions, self._paused = kafka, dict(positions), ()

    def poll(self, limit, timeout):
        """It heeds no limit, so that the test decides where batches are cut."""
        kafka, polled = self._kafka, []
        unread = [each for each, at in self._positions.items() if at.offset < kafka.end(each)]
        stopped = {*self._paused, *self.out_of_range()}
        waiting = [each for each in unread if each not in stopped]
        for partition, most in (kafka.serve(waiting) if waiting else {}).items():
            offset = self._positions[partition].offset
            start = offset - kafka.first.get(partition, 0)
            values = kafka.values[partition][start : start + most]
            polled.append(records(partition.topic, values, offset, partition.number))
            self._positions[partition] = Position(offset + len(values))
        if not polled:  # a real poll would wait, while the registry answers
            for thread in [each for each in threading.enumerate() if each.name == "registry"][:1]:
                thread.join(0.01)
        if kafka.clock:
            kafka.clock.sleep(timeout)
        return [each for each in polled if each.messages]

    def pause(self, partitions):
        self._paused = partitions
        self._kafka.paused.update(partitions)

    def positions(self):
        return dict(self._positions)

    def out_of_range(self):
        first = self._kafka.first
        return {
            each: None for each, at in self._positions.items() if at.offset < first.get(each, 0)
        }

    def close(self):
        pass
