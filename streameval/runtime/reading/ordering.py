"""Reads many partitions in the order of event time.

Each message gets a *turn*, which is its sort key: its event time, raised so that turns never fall
within a partition. It waits until no unread message should have an earlier turn, and is then
*released* to be counted. So a partition is always released up to some offset, and what waits can be
dropped and read again. The *watermark* is the event time up to which reading is taken as complete.
"""

import logging
import math
import time
from collections import Counter, defaultdict, deque
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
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
#: With more events waiting, the oldest are released before their turn.
MAX_WAITING = 2_000_000
#: Partitions are paused only between batches, so batches are smaller while some run far ahead.
_BATCH_EVENTS, _SMALL_BATCH_EVENTS = 60_000, 20_000
_MAX_CHUNKS, _LINGER_BATCHES = 2, 4
_WARNING_SECONDS = 3600.0


class ReorderBuffer:
    """Holds polls until the turns of their messages come, and tells which partitions to pause."""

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
        #: Each partition's watermark, from which its messages get their turns.
        self.paces: defaultdict[Partition, PartitionClock] = defaultdict(PartitionClock)
        linger = linger if len(positions) > 1 else 0
        self.clock = WatermarkTracker(min(IDLE_SECONDS, max_hold), patience, max_hold, linger)
        self._ends: dict[Partition, int] = {}
        #: The turn of each message of the waiting polls. It is NaN once the message is released.
        self._turns: dict[Poll, Floats] = {}
        self._cached_rests: dict[Poll, dict[Partition, tuple[int, int]]] = {}

    def add(self, polls: Iterable[Poll], positions: Mapping[Partition, Position]) -> None:
        """Take in some polls, after which the reader stands at `positions`."""
        for poll in polls:
            turns = np.empty(len(poll.offsets))
            for number, rows in groups(poll.partitions):
                partition = Partition(poll.topic, number)
                last = self.paces[partition].last
                turns[rows] = of_partition = self.paces[partition].turns(poll.times[rows])
                if of_partition[0] < last:
                    self._bring_forward(partition, float(of_partition[0]))
            self._turns[poll] = turns
        self._read = dict(positions)

    def release(
        self,
        ranges: Mapping[Partition, OffsetRange],
        now: float,
        present: float,
        is_busy: bool,
        held_topics: Collection[str] = (),
    ) -> Batch:
        """Release the messages whose turn has come, without waiting for the `held_topics`.

        `ranges` must have been fetched after the last poll: at `now` on the monotonic clock, which
        is `present` on the wall clock. While the reader `is_busy`, no partition counts as stalled.
        """
        size = sum(map(_size, self._turns))
        self._ends |= {partition: span.high for partition, span in ranges.items()}
        stands = {
            partition: ReadPosition(
                at.offset, self._ends.get(partition, 0), self.paces[partition].watermark
            )
            for partition, at in self._read.items()
            if partition.topic not in held_topics
        }
        excused = stands if is_busy else self.paused
        until, watermark = self.clock.update(
            stands, now, present, excused, may_linger=size < _LINGER_MESSAGES
        )
        self.is_overfull = size > MAX_WAITING
        if self.is_overfull:
            until = max(until, self._turn_that_leaves(MAX_WAITING // 2))
        batch = _merged_batch(self._take(until))
        batch.watermark = watermark
        batch.held_topics = {*held_topics, *(each.topic for each in self.clock.stalled())}
        self._hold(until)
        return batch

    def _take(self, until: float) -> list[tuple[Poll, Floats]]:
        """Remove the messages up to a turn, and give them by poll with that poll's turns."""
        taken, self.released = [], []
        for poll, turns in list(self._turns.items()):
            if (is_due := turns <= until).any():
                part, rows = (poll, slice(None)) if is_due.all() else (poll.part(is_due), is_due)
                taken.append((part, turns))
                self.released.append((part, rows))
                self._cached_rests.pop(poll, None)
                if (turns > until).any():
                    self._turns[poll] = np.where(is_due, np.nan, turns)
                else:
                    del self._turns[poll]
        return taken

    def _hold(self, until: float) -> None:
        """Move the positions up to what still waits, and pause partitions that are far ahead."""
        firsts: dict[Partition, int] = {}
        counts: Counter[Partition] = Counter()
        for poll in self._turns:
            for partition, (first, count) in self._rest(poll).items():
                firsts.setdefault(partition, first)
                counts[partition] += count
        for partition, read in self._read.items():
            if partition not in firsts:
                self.positions[partition] = read
            elif firsts[partition] != self.positions[partition].offset:
                # The leader epoch here is known only if it is the same before and after.
                is_known = read.epoch == self.positions[partition].epoch
                self.positions[partition] = Position(
                    firsts[partition], read.epoch if is_known else -1
                )
        share = PAUSE_MESSAGES / len(self._read)
        self.is_full = is_full = counts.total() > PAUSE_MESSAGES
        self.held = counts.keys()
        self.paused = frozenset(
            partition
            for partition, count in counts.items()
            if self.paces[partition].watermark > until
            and (count > share / 2 if partition in self.paused else is_full and count > share)
        )

    def _rest(self, poll: Poll) -> dict[Partition, tuple[int, int]]:
        """Give for each partition a poll's first waiting offset, and the size of what waits."""
        if poll not in self._cached_rests:
            waits = ~np.isnan(self._turns[poll])
            offsets, rest = poll.offsets[waits], {}
            for number, rows in groups(poll.partitions[waits]):
                size = len(offsets[rows]) * _size(poll) // len(waits)
                rest[Partition(poll.topic, number)] = int(offsets[rows][0]), size
            self._cached_rests[poll] = rest
        return self._cached_rests[poll]

    def _turn_that_leaves(self, size: int) -> float:
        """Find the turn up to which to release, so that about `size` events still wait."""
        left = 0
        lasts = ((np.nanmax(turns), _size(poll)) for poll, turns in self._turns.items())
        for last, events in sorted(lasts, reverse=True):
            if (left := left + events) > size:
                return float(last)
        return math.inf

    def _bring_forward(self, partition: Partition, turn: float) -> None:
        """Lower a partition's waiting turns, since its last event time has proved an outlier."""
        for poll, turns in self._turns.items():
            if poll.topic == partition.topic:
                np.minimum(turns, turn, out=turns, where=poll.partitions == partition.number)


def _size(poll: Poll) -> int:
    """Give the number of events or messages that a poll keeps in memory."""
    return max(len(poll.offsets), poll.work)


def _merged_batch(due: list[tuple[Poll, Floats]]) -> Batch:
    """Merge the events and tallies of some polls by their turns."""
    by_kind: dict[tuple[Kind, Route], tuple[list[Events], list[Floats]]] = {}
    for poll, turns in due:
        for events, origins in zip(poll.events, poll.origins, strict=True):
            if len(events):
                parts, their_turns = by_kind.setdefault((events.kind, events.route), ([], []))
                parts.append(events)
                their_turns.append(turns.take(origins))
    tallies = [(turns[origin], tally) for poll, turns in due for origin, tally in poll.tallies]
    batch = Batch.joined(poll.batch() for poll, _ in due)
    batch.events = [events for alike in by_kind.values() for events in merged(*alike)]
    batch.tallies = [tally for _, tally in sorted(tallies, key=itemgetter(0))]
    return batch


@dataclass
class _Chunk:
    """The polls of about `BATCH_SECONDS`, before they go into the buffer."""

    #: The monotonic time at which the chunk was begun or, once it is sealed (ended), was sealed.
    time: float
    polls: list[Poll] = field(default_factory=list)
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

    def read(self, may_poll: bool = True) -> bool:
        """Poll once, or else sleep a moment. Tell whether there is a new chunk for `release`."""
        may_poll = may_poll and self._clock.monotonic() >= self._retry_at
        if may_poll and not self.buffer and self._partitions:
            positions = {each: self._offsets.positions[each] for each in self._partitions}
            self.decoding.open(self._client.reader(positions))
            linger, self._sealed_positions = _LINGER_BATCHES * self._batch_seconds, positions
            self.buffer = ReorderBuffer(positions, self.max_hold, linger, self._patience)
        if not (may_poll and self.buffer) or len(self._sealed) >= _MAX_CHUNKS:
            self._clock.sleep(0.005 if self._sealed else POLL_SECONDS)
            return False
        chunk = self._open
        for poll in self.decoding.poll(self.buffer.paused):
            chunk.polls.append(poll)
            chunk.work += max(poll.messages, poll.work)
        chunk.is_busy = self.decoding.is_busy
        if self._failure and (chunk.polls or not any(self._offsets.lags(self._ranges).values())):
            self._failure = None
        is_full = chunk.work >= (_SMALL_BATCH_EVENTS if self.buffer.is_full else _BATCH_EVENTS)
        is_due = self._clock.monotonic() >= chunk.time + self._batch_seconds
        return (is_full or is_due) and self._seal()

    def release(self, before: float) -> Batch:
        """Give what is due of the chunks that were sealed `before` a time on the monotonic clock.

        The caller must count the batch, since `offsets` has moved past it.
        """
        assert self.buffer
        is_busy, out_of_range = self._failure is not None, dict[Partition, int | None]()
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
        chunk.positions, chunk.out_of_range = (
            self.decoding.positions(),
            self.decoding.reader.out_of_range(),
        )
        if chunk.positions == self._sealed_positions and not (chunk.out_of_range or chunk.polls):
            return False
        self._sealed_positions = chunk.positions
        chunk.time, chunk.read_at = self._clock.monotonic(), self._clock.time()
        self._sealed.append(chunk)
        return True
