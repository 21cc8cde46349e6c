"""Derives the watermark of a stream from how far each of its partitions has been read.

It gives two event times. Events may be counted *until* the time that no unread message should come
before. The *watermark* is the time that no message should come before, even one not yet written:
drift steps close, joins expire and idle models are evicted by it. It may go back, as when someone
writes old events.

`now` is on any steady clock, and `present` on the wall clock.
"""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from streameval.arrays import Floats
from streameval.events.times import OUTLIER_SECONDS, running_watermark

#: A partition's events count as old, or as behind the others', from this many seconds on.
_OLD_SECONDS, BEHIND_SECONDS = 60, 600
#: Whether a topic's time outruns the clock, as in a backfill, is measured over this many seconds.
_GAIN_SECONDS = 5


class Partition(NamedTuple):
    """One partition of a Kafka topic."""

    topic: str
    number: int


class PartitionClock:
    """Tracks one partition's event time: that of its newest event, outliers aside."""

    def __init__(self) -> None:
        #: A leap in time at the end of a batch counts only once a later message confirms it.
        self.watermark = -math.inf
        #: The last sort key that was given, and the most that an event was older than its key.
        self.last, self.lateness = -math.inf, 0.0

    def turns(self, times: Floats) -> Floats:
        """Return a *turn*, a sort key that never falls, for each message. NaN means no event."""
        known = times if not math.isnan(times.min()) else times[~np.isnan(times)]
        if not len(known):
            return np.full(len(times), self.last)
        turns = running_watermark(known, self.watermark)
        self.lateness = 0.0 if turns is known else float((turns - known).max())
        before = float(turns[-2]) if len(turns) > 1 else min(self.last, float(turns[0]))
        self.last = float(turns[-1])
        self.watermark = before if 0 <= before < self.last - OUTLIER_SECONDS else self.last
        if known is not times:
            turns = turns.take(np.cumsum(~np.isnan(times)) - 1, mode="clip")
        return turns


class ReadPosition(NamedTuple):
    """How far a partition has been read, where it ends, and its watermark."""

    offset: int
    end: int
    watermark: float


class Watermarks(NamedTuple):
    """The event time up to which events may be counted, and the stream's watermark."""

    until: float
    watermark: float


@dataclass
class _PartitionState:
    position: ReadPosition
    #: When its offset last moved, and when it last moved or had a reason not to.
    moved_at: float
    excused_at: float
    #: While it has unread messages: an end offset that it had, and the stream's newest time then.
    mark: tuple[int, float] | None = None
    #: The time of the last `mark` that it was read past. Other partitions may count up to that
    #: time, so a producer with a slow clock can't hold them up for long.
    passed: float = -math.inf

    @property
    def bound(self) -> float:
        """The time up to which the events of other partitions needn't wait for this one."""
        return math.inf if self.mark is None else max(self.position.watermark, self.passed)

    def follow(self, position: ReadPosition, newest: float, now: float) -> None:
        if position.offset != self.position.offset:
            self.moved_at = self.excused_at = now
        self.position = position
        if position.offset >= position.end:
            self.mark, self.passed, self.excused_at = None, -math.inf, now
        elif self.mark is None:
            self.mark = position.end, newest
        elif position.offset >= self.mark[0]:
            self.mark, self.passed = (position.end, newest), self.mark[1]


@dataclass
class _TopicState:
    #: The newest time among its partitions, and when that last changed.
    time: float = -math.inf
    changed_at: float = -math.inf
    written_at: float = -math.inf
    is_gaining: bool = True
    #: (`now`, event time) when `is_gaining`, whether it outruns the clock, was last measured.
    measured: tuple[float, float] | None = None

    def follow(self, time: float, now: float, is_active: bool) -> None:
        if time != self.time:
            self.time, self.changed_at = time, now
        if not is_active or self.measured is None:
            self.is_gaining, self.measured = True, (now, time)
        elif (elapsed := now - self.measured[0]) >= _GAIN_SECONDS:
            self.is_gaining, self.measured = time > self.measured[1] + 2 * elapsed, (now, time)


class WatermarkTracker:
    """Combines the partitions' watermarks, and lets no idle or stalled one hold the rest back."""

    def __init__(self, idle: float, patience: float, max_hold: float, linger: float = 0) -> None:
        """All arguments are in seconds.

        idle      after so long without a write, a topic holds nothing back
        patience  after so long without a move, nothing waits for a partition's unread messages
        max_hold  the furthest that a topic with a wrong clock holds time back
        linger    how long old events that have just been written wait for those of others
        """
        self._idle, self._patience, self._max_hold, self._linger = idle, patience, max_hold, linger
        self._partitions: dict[Partition, _PartitionState] = {}
        self._topics: dict[str, _TopicState] = {}
        self._now = self._lingered = -math.inf
        #: While waiting for a backfill: when the wait ends, and the newest time read at its start.
        self._lingering: tuple[float, float] | None = None

    def update(
        self,
        positions: Mapping[Partition, ReadPosition],
        now: float,
        present: float,
        excused: Collection[Partition] = (),
        may_linger: bool = True,
    ) -> Watermarks:
        """Take the positions of all partitions. The `excused` ones have a reason not to move."""
        self._now = now
        self._partitions = {
            name: state for name, state in self._partitions.items() if name in positions
        }
        newest = max((position.watermark for position in positions.values()), default=-math.inf)
        for partition, position in positions.items():
            state = self._partitions.setdefault(partition, _PartitionState(position, now, now))
            topic = self._topics.setdefault(partition.topic, _TopicState())
            if position.end > state.position.end:
                topic.written_at = now
            state.follow(position, newest, now)
            if partition in excused:
                state.excused_at = now
        waited_for = (state for state in self._partitions.values() if not self._is_stalled(state))
        until = min((state.bound for state in waited_for), default=math.inf)
        until = min(until, self._linger_bound(newest, present, may_linger))
        return Watermarks(until, min(until, self._written_bound(newest, present)))

    def stalled(self) -> list[Partition]:
        """Return the partitions that nothing waits for any more."""
        return [name for name, state in self._partitions.items() if self._is_stalled(state)]

    def idle(self) -> list[Partition]:
        """Return the partitions that have been silent for a while, though others have not."""
        since = max((state.moved_at for state in self._partitions.values()), default=0) - self._idle
        states = self._partitions.items()
        return [name for name, state in states if state.mark is None and state.moved_at < since]

    def behind(self) -> dict[Partition, float]:
        """Return by how many seconds partitions lag in event time, though they are being read."""
        newest = max((topic.time for topic in self._topics.values()), default=-math.inf)
        return {
            partition: newest - state.position.watermark
            for partition, state in self._partitions.items()
            if (state.mark is None or state.passed > -math.inf)
            and state.moved_at > self._now - self._idle
            and 0 <= state.position.watermark < newest - BEHIND_SECONDS
        }

    def _is_stalled(self, state: _PartitionState) -> bool:
        return self._now - state.excused_at > self._patience

    def _linger_bound(self, newest: float, present: float, may_linger: bool) -> float:
        """Wait for a backfill, which may write to one partition well before the next."""
        if not (self._linger and may_linger):
            self._lingering = None
            return math.inf
        if self._lingering is None or self._now >= self._lingering[0]:
            since = self._lingering[0] - self._linger if self._lingering else self._now - 1e-9
            self._lingered = self._lingering[1] if self._lingering else -math.inf
            self._lingering = None
            if self._is_backfilled(since, present):
                self._lingering = self._now + self._linger, newest
        if self._lingering is None:
            return math.inf
        times = (state.position.watermark for state in self._partitions.values())
        return max(self._lingered, min(times, default=-math.inf))

    def _is_backfilled(self, since: float, present: float) -> bool:
        moved = [
            state.position.watermark
            for state in self._partitions.values()
            if state.moved_at > since
        ]
        is_written = any(self._is_active(topic) for topic in self._topics.values())
        return is_written and 0 <= max(moved, default=-1) < present - _OLD_SECONDS

    def _is_active(self, topic: _TopicState) -> bool:
        return self._now - topic.written_at < self._idle

    def _written_bound(self, newest: float, present: float) -> float:
        """Return how far the producers have got. Within a topic, the furthest one counts."""
        times = dict.fromkeys(self._topics, -math.inf)
        for (name, _), state in self._partitions.items():
            if not self._is_stalled(state):
                times[name] = max(times[name], state.position.watermark)
        for name, topic in self._topics.items():
            topic.follow(times[name], self._now, self._is_active(topic))
        topics = [topic for topic in self._topics.values() if topic.time > -math.inf]
        if not (active := list(filter(self._is_active, topics))):
            moved_at = max(
                (state.moved_at for state in self._partitions.values()), default=self._now
            )
            return present if self._now - moved_at >= self._idle else newest
        leading = min(present, max(topic.time + self._now - topic.changed_at for topic in topics))
        return min(
            topic.time if topic.is_gaining else max(topic.time, leading - self._max_hold)
            for topic in active
        )
