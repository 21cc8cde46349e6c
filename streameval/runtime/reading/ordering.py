"""Reads many partitions in the order of event time.

Each message gets a sort *key*: its event time, raised so that keys never fall within a partition.
Times of 3, 5, 4, 6 give keys of 3, 5, 5, 6. A message waits until no unread one should have a lower
key, and is then *released* to be counted. So a partition is always released up to some offset, and
what waits can be dropped and read again. The *watermark* is the event time up to which reading is
taken as complete. A *held* topic can't be read for now, and the others don't wait for it.
"""

import logging
import math
import time
from collections import Counter, defaultdict, deque
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from operator import itemgetter

import numpy as np

from streameval.arrays import Floats, Rows, groups
from streameval.engine.watermark import PartitionClock, ReadPosition, WatermarkTracker
from streameval.errors import NotYetError
from streameval.events.events import Events, Kind, Route, merged
from streameval.kafka.protocol import Client, KafkaClientError, Partition, Position
from streameval.runtime.clock import Clock
from streameval.runtime.pipeline import Batch
from streameval.runtime.reading.decoding import (
    POLL_SECONDS,
    RETRY_SECONDS,
    DecodingReader,
    Poll,
    TopicDecoder,
)
from streameval.runtime.reading.metadata import OffsetRange, Offsets
from streameval.runtime.reading.troubles import Trouble

log = logging.getLogger(__name__)
#: Polls are gathered into a chunk for this many seconds before they are put in order.
BATCH_SECONDS = 0.25
#: A topic is idle, and a partition with unread messages is stalled, after so many seconds.
IDLE_SECONDS = 10.0
#: With more messages waiting, partitions that run ahead are paused.
PAUSE_MESSAGES = 250_000
#: With fewer waiting, old events that were just written may wait for those of other partitions.
_LINGER_MESSAGES = 90_000
#: With more events waiting, the oldest are released too early.
MAX_WAITING = 2_000_000
#: Partitions are paused only between batches, so batches are smaller while some run far ahead.
_BATCH_EVENTS, _SMALL_BATCH_EVENTS = 60_000, 20_000
#: Polling stops while so many chunks wait for `release`.
_MAX_CHUNKS = 2
#: Old events that were just written wait for the time of so many batches.
_LINGER_BATCHES = 4
#: No poll is longer, so that a signal to stop or to reload is soon acted on.
_LONGEST_POLL_SECONDS = 0.5
_WARNING_SECONDS = 3600.0


@dataclass
class _WaitingPoll:
    """A poll of which some messages have not been released."""

    poll: Poll
    #: The key of each message. It is NaN once the message is released.
    keys: Floats

    @property
    def size(self) -> int:
        """The number of events or messages that the poll keeps in memory."""
        return max(len(self.keys), self.poll.work)

    @cached_property
    def remaining(self) -> list[tuple[Partition, int, int]]:
        """Each partition that has messages waiting, their first offset and their size."""
        waits = ~np.isnan(self.keys)
        waiting_offsets, remaining = self.poll.offsets[waits], []
        for number, rows in groups(self.poll.partitions[waits]):
            offsets = waiting_offsets[rows]
            size = len(offsets) * self.size // len(waits)
            remaining.append((Partition(self.poll.topic, number), int(offsets[0]), size))
        return remaining


class ReorderBuffer:
    """Holds polls until their messages are due, and tells which partitions to pause."""

    def __init__(
        self,
        positions: Mapping[Partition, Position],
        max_hold: float,
        linger: float,
        patience: float = IDLE_SECONDS,
    ) -> None:
        """Begin at `positions`. The other arguments are those of `WatermarkTracker`."""
        #: The partitions that have messages waiting, and those among them that shouldn't be read.
        self.held: Collection[Partition] = ()
        self.paused: frozenset[Partition] = frozenset()
        #: Whether more than `PAUSE_MESSAGES` wait, and whether more than `MAX_WAITING` did.
        self.is_full = self.is_overfull = False
        #: How far each partition has been released, and how far it has been read.
        self.positions, self._read = dict(positions), dict(positions)
        #: For each poll in the last release: the part that was taken, and its rows in the poll.
        self.released: list[tuple[Poll, Rows]] = []
        #: Each partition's event time, from which its messages get their keys.
        self.clocks: defaultdict[Partition, PartitionClock] = defaultdict(PartitionClock)
        linger = linger if len(positions) > 1 else 0
        self.tracker = WatermarkTracker(min(IDLE_SECONDS, max_hold), patience, max_hold, linger)
        self._ends: dict[Partition, int] = {}
        self._waiting: list[_WaitingPoll] = []

    def add(self, polls: Iterable[Poll], positions: Mapping[Partition, Position]) -> None:
        """Take in some polls, after which the reader stands at `positions`."""
        for poll in polls:
            keys = np.empty(len(poll.offsets))
            for number, rows in groups(poll.partitions):
                clock = self.clocks[Partition(poll.topic, number)]
                last_key = clock.last
                keys[rows] = new_keys = clock.turns(poll.times[rows])
                if new_keys[0] < last_key:  # The last event's time has proved to be an outlier.
                    self._lower_keys(poll.topic, number, float(new_keys[0]))
            # Very many messages may wait, so they keep only what is still needed.
            origins = [each.astype(np.int32) for each in poll.origins]
            self._waiting.append(_WaitingPoll(replace(poll, times=keys, origins=origins), keys))
        self._read = dict(positions)

    def release(
        self,
        ranges: Mapping[Partition, OffsetRange],
        now: float,
        present: float,
        is_busy: bool,
        held_topics: Collection[str] = (),
    ) -> Batch:
        """Release the messages that are due, without waiting for the `held_topics`.

        `ranges` must have been fetched after the last poll: at `now` on the monotonic clock, which
        is `present` on the wall clock. While the reader `is_busy`, no partition counts as stalled.
        """
        size = sum(waiting.size for waiting in self._waiting)
        self._ends |= {partition: bounds.high for partition, bounds in ranges.items()}
        read = {
            p: ReadPosition(position.offset, self._ends.get(p, 0), self.clocks[p].watermark)
            for p, position in self._read.items()
            if p.topic not in held_topics
        }
        excused = read if is_busy else self.paused
        may_linger = size < _LINGER_MESSAGES
        until, watermark = self.tracker.update(read, now, present, excused, may_linger=may_linger)
        self.is_overfull = size > MAX_WAITING
        if self.is_overfull:
            until = max(until, self._key_that_leaves(MAX_WAITING // 2))
        batch = _merged_batch(self._take(until))
        batch.watermark = watermark
        batch.held_topics = {*held_topics, *(p.topic for p in self.tracker.stalled())}
        self._hold(until)
        return batch

    def _take(self, until: float) -> list[tuple[Poll, Floats]]:
        """Remove the messages up to a key, and give them by poll, with that poll's keys."""
        taken, still_waiting, self.released = [], [], []
        for waiting in self._waiting:
            poll, keys = waiting.poll, waiting.keys
            if not (is_due := keys <= until).any():
                still_waiting.append(waiting)
                continue
            part, rows = (poll, slice(None)) if is_due.all() else (poll.part(is_due), is_due)
            taken.append((part, keys))
            self.released.append((part, rows))
            if (keys > until).any():
                still_waiting.append(_WaitingPoll(poll, np.where(is_due, np.nan, keys)))
        self._waiting = still_waiting
        return taken

    def _hold(self, until: float) -> None:
        """Move the positions up to what still waits, and pause partitions that are far ahead."""
        firsts: dict[Partition, int] = {}
        sizes: Counter[Partition] = Counter()
        for waiting in self._waiting:
            for partition, offset, size in waiting.remaining:
                firsts.setdefault(partition, offset)
                sizes[partition] += size
        for partition, read in self._read.items():
            if partition not in firsts:
                self.positions[partition] = read
            elif firsts[partition] != self.positions[partition].offset:
                # The leader epoch here is known only if it is the same before and after.
                epoch = read.epoch if read.epoch == self.positions[partition].epoch else -1
                self.positions[partition] = Position(firsts[partition], epoch)
        self.held, self.is_full = sizes.keys(), sizes.total() > PAUSE_MESSAGES
        # A partition is paused once it has more than an even share, and resumed at half of that.
        share = PAUSE_MESSAGES / len(self._read)
        self.paused = frozenset(
            partition
            for partition, size in sizes.items()
            if self.clocks[partition].watermark > until
            and (size > share / 2 if partition in self.paused else self.is_full and size > share)
        )

    def _key_that_leaves(self, size: int) -> float:
        """Find the key up to which to release, so that about `size` events still wait."""
        polls = ((np.nanmax(waiting.keys), waiting.size) for waiting in self._waiting)
        for last_key, events in sorted(polls, reverse=True):
            size -= events
            if size < 0:
                return float(last_key)
        return math.inf

    def _lower_keys(self, topic: str, number: int, highest: float) -> None:
        for waiting in self._waiting:
            if waiting.poll.topic == topic:
                in_partition = waiting.poll.partitions == number
                np.minimum(waiting.keys, highest, out=waiting.keys, where=in_partition)


def _merged_batch(due: list[tuple[Poll, Floats]]) -> Batch:
    """Merge the events of some polls by their messages' keys, and so too any workers' tallies."""
    parts: defaultdict[tuple[Kind, Route], list[Events]] = defaultdict(list)
    keys_of_parts: defaultdict[tuple[Kind, Route], list[Floats]] = defaultdict(list)
    for poll, keys in due:
        for events, origins in zip(poll.events, poll.origins, strict=True):
            if len(events):
                parts[events.kind, events.route].append(events)
                keys_of_parts[events.kind, events.route].append(keys.take(origins))
    tallies = [(keys[origin], tally) for poll, keys in due for origin, tally in poll.tallies]
    batch = Batch.joined(poll.batch() for poll, _ in due)
    batch.events = [events for kind in parts for events in merged(parts[kind], keys_of_parts[kind])]
    batch.tallies = [tally for _, tally in sorted(tallies, key=itemgetter(0))]
    return batch


@dataclass
class _Chunk:
    """The polls of about `BATCH_SECONDS`, before they go into the buffer."""

    #: The monotonic time at which the chunk was begun or, once it is sealed (ended), was sealed.
    time: float
    polls: list[Poll] = field(default_factory=list)
    #: The cost of counting the polls, in events.
    work: int = 0
    #: Whether the last poll was cut short, with more messages to read.
    is_busy: bool = False
    #: When it was sealed, on the wall clock.
    read_at: float = 0
    positions: dict[Partition, Position] = field(default_factory=dict)
    #: The partitions whose position is out of range, with the offset where their log has forked.
    out_of_range: dict[Partition, int | None] = field(default_factory=dict)


class OrderedReader:
    """Reads partitions from `offsets` on, and moves those as it releases events in order.

    A topic with a wrong clock holds the watermark back by `max_hold` seconds at most. The other
    partitions wait `patience` seconds for one whose messages don't arrive, and a quarter of that
    for a topic that can't be decoded yet.
    """

    def __init__(
        self,
        client: Client,
        offsets: Offsets,
        decoders: Mapping[str, TopicDecoder],
        clock: Clock,
        max_hold: float,
        batch_seconds: float = BATCH_SECONDS,
        patience: float = IDLE_SECONDS,
    ) -> None:
        self.decoding, self.max_hold = DecodingReader(decoders, clock), max_hold
        #: The buffer exists only while a Kafka consumer is open.
        self.buffer: ReorderBuffer | None = None
        #: When the last chunk in the buffer was read, on the wall clock.
        self.read_at = 0.0
        self._client, self._offsets, self._clock = client, offsets, clock
        self._batch_seconds, self._patience = batch_seconds, patience
        self._partitions: Collection[Partition] = ()
        self._ranges: Mapping[Partition, OffsetRange] = {}
        self._sealed_positions: dict[Partition, Position] = {}
        self._open, self._sealed = _Chunk(clock.monotonic()), deque[_Chunk]()
        #: Why all reading fails, while it does.
        self._failure: Trouble | None = None
        self._retry_at, self._warn_at = 0.0, -math.inf

    @property
    def trouble(self) -> Trouble | None:
        """Why some topics or all can't be read, while that lasts."""
        return self._failure or self.decoding.trouble()

    @property
    def held(self) -> Collection[Partition]:
        """The partitions that wait for slower ones."""
        return self.buffer.held if self.buffer else ()

    def assign(
        self, partitions: Collection[Partition], ranges: Mapping[Partition, OffsetRange]
    ) -> None:
        """Say which partitions to read, and which offsets they now hold."""
        if self.buffer and set(partitions) != set(self._partitions):
            self.drop()
        self._partitions, self._ranges = partitions, ranges

    def drop(self) -> None:
        """Forget all that has been read and not released. The next `read` reads it again."""
        self.decoding.close()
        self.buffer, self._open = None, _Chunk(self._clock.monotonic())
        self._sealed.clear()

    @contextmanager
    def retrying(self) -> Iterator[None]:
        """Catch a temporary error, keep it as `trouble`, and hold off reading for a moment."""
        try:
            yield
        except KafkaClientError as error:
            if error.topic:
                self.decoding.postpone(error.topic, error)
            else:
                self._back_off(f"reading fails, and is retried: {error}", error)
            self.drop()
        except NotYetError as error:
            self._back_off(str(error), error)

    def read(self, may_poll: bool = True, deadline: float | None = None) -> bool:
        """Poll once, or else sleep a moment. Tell whether there is a new chunk for `release`.

        With a `deadline` on the monotonic clock, the chunk ends only then, and the poll may last
        until then. Each poll and each chunk has a fixed cost, which is most of a slow stream's.
        """
        may_poll = may_poll and self._clock.monotonic() >= self._retry_at
        if may_poll and not self.buffer and self._partitions:
            positions = {each: self._offsets.positions[each] for each in self._partitions}
            self.decoding.open(self._client.reader(positions))
            self._sealed_positions = positions
            linger = _LINGER_BATCHES * self._batch_seconds
            self.buffer = ReorderBuffer(positions, self.max_hold, linger, self._patience)
        if not (may_poll and self.buffer) or len(self._sealed) >= _MAX_CHUNKS:
            self._clock.sleep(0.005 if self._sealed else POLL_SECONDS)
            return False
        chunk, seconds = self._open, POLL_SECONDS
        if deadline is None:
            deadline = chunk.time + self._batch_seconds
        elif not self._sealed:
            seconds = min(max(0.0, deadline - self._clock.monotonic()), _LONGEST_POLL_SECONDS)
        for poll in self.decoding.poll(self.buffer.paused, seconds):
            chunk.polls.append(poll)
            chunk.work += max(poll.messages, poll.work)
        chunk.is_busy = self.decoding.is_busy
        if self._failure and (chunk.polls or not any(self._offsets.lags(self._ranges).values())):
            self._failure = None
        is_full = chunk.work >= (_SMALL_BATCH_EVENTS if self.buffer.is_full else _BATCH_EVENTS)
        return (is_full or self._clock.monotonic() >= deadline) and self._seal()

    def release(self, before: float) -> Batch:
        """Give what is due of the chunks that were sealed `before` a time on the monotonic clock.

        The caller must count the batch, since `offsets` has moved past it.
        """
        assert self.buffer
        is_busy = self._failure is not None
        out_of_range: dict[Partition, int | None] = {}
        while self._sealed and self._sealed[0].time < before:
            chunk = self._sealed.popleft()
            self.buffer.add(chunk.polls, chunk.positions)
            is_busy |= chunk.is_busy
            out_of_range |= chunk.out_of_range
            self.read_at = chunk.read_at
        present = self._clock.time() - (self._clock.monotonic() - before)
        held = self.decoding.held_topics(self._patience / 4)
        batch = self.buffer.release(self._ranges, before, present, is_busy, held)
        if self.buffer.is_overfull and time.monotonic() >= self._warn_at:
            self._warn_at = time.monotonic() + _WARNING_SECONDS
            log.warning(
                "over %d events wait for slower partitions, so the oldest are counted out of turn. "
                "Windows are exact, and alarms of that time may differ from a replay's",
                MAX_WAITING,
            )
        self._offsets.positions |= self.buffer.positions
        for partition in out_of_range.keys() & self._ranges.keys():
            self._offsets.rescue(partition, out_of_range[partition], self._ranges[partition])
            self.drop()
        return batch

    def _back_off(self, text: str, cause: Exception) -> None:
        self._failure = Trouble(text, isinstance(cause, NotYetError), cause=cause)
        self._retry_at = self._clock.monotonic() + RETRY_SECONDS

    def _seal(self) -> bool:
        """End the open chunk, and tell whether it has anything new."""
        assert self.decoding.reader
        chunk, self._open = self._open, _Chunk(self._clock.monotonic())
        chunk.positions = self.decoding.positions()
        chunk.out_of_range = self.decoding.reader.out_of_range()
        if chunk.positions == self._sealed_positions and not (chunk.out_of_range or chunk.polls):
            return False
        self._sealed_positions = chunk.positions
        chunk.time, chunk.read_at = self._clock.monotonic(), self._clock.time()
        self._sealed.append(chunk)
        return True
