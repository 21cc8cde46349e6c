"""Derives the watermark of a stream from how far each of its partitions has been read.

It gives two event times. Events may be counted *until* the time that no unread message should come
before. The *watermark* is the time that no message should come before, even one not yet written:
drift steps close, joins expire and idle models are evicted by it. It may go back, as when someone
writes old events.

A *backfill* writes old events, faster than the clock and perhaps to one partition after another.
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
        """Return a sort key that never falls for each message. A time of NaN means no event."""
        known = times[~np.isnan(times)] if math.isnan(times.min()) else times
        if not len(known):
            return np.full(len(times), self.last)
        keys = running_watermark(known, self.watermark)
        self.lateness = 0.0 if keys is known else float((keys - known).max())
        before_last = float(keys[-2]) if len(keys) > 1 else min(self.last, float(keys[0]))
        self.last = float(keys[-1])
        is_leap = 0 <= before_last < self.last - OUTLIER_SECONDS
        self.watermark = before_last if is_leap else self.last
        if known is not times:  # a message without an event gets the key of the one before it
            keys = keys.take(np.cumsum(~np.isnan(times)) - 1, mode="clip")
        return keys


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
    goal_offset: int | None = None
    goal_time: float = -math.inf
    #: The `goal_time` of the last goal that it was read up to. Other partitions may count up to
    #: that time, so a producer with a slow clock can't hold them up for long.
    passed: float = -math.inf

    @property
    def bound(self) -> float:
        """The time up to which the events of other partitions needn't wait for this one."""
        return math.inf if self.goal_offset is None else max(self.position.watermark, self.passed)

    def follow(self, position: ReadPosition, newest: float, now: float) -> None:
        if position.offset != self.position.offset:
            self.moved_at = self.excused_at = now
        self.position = position
        if position.offset >= position.end:
            self.goal_offset, self.excused_at = None, now
            self.goal_time = self.passed = -math.inf
        elif self.goal_offset is None or position.offset >= self.goal_offset:
            self.passed = self.goal_time
            self.goal_offset, self.goal_time = position.end, newest


@dataclass
class _TopicState:
    #: The newest time among its partitions, and when that last changed.
    time: float = -math.inf
    changed_at: float = -math.inf
    written_at: float = -math.inf
    #: Whether its time runs over twice as fast as the clock, and the last measurement of that.
    is_gaining: bool = True
    measured_at: float | None = None
    measured_time: float = -math.inf

    def follow(self, time: float, now: float, is_active: bool) -> None:
        if time != self.time:
            self.time, self.changed_at = time, now
        if not is_active or self.measured_at is None:
            self.is_gaining = True
        elif (elapsed := now - self.measured_at) >= _GAIN_SECONDS:
            self.is_gaining = time > self.measured_time + 2 * elapsed
        else:
            return
        self.measured_at, self.measured_time = now, time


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
        self._now = -math.inf
        #: While waiting for a backfill: when the wait ends, and the newest time read at its start.
        self._wait_ends: float | None = None
        self._newest_at_wait = -math.inf
        #: The events up to this time have already waited once.
        self._waited_until = -math.inf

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
        silent = [name for name, state in self._partitions.items() if state.moved_at < since]
        return [name for name in silent if self._partitions[name].goal_offset is None]

    def behind(self) -> dict[Partition, float]:
        """Return by how many seconds partitions lag in event time, though they are being read."""
        newest = max((topic.time for topic in self._topics.values()), default=-math.inf)
        return {
            partition: newest - state.position.watermark
            for partition, state in self._partitions.items()
            if (state.goal_offset is None or state.passed > -math.inf)
            and state.moved_at > self._now - self._idle
            and 0 <= state.position.watermark < newest - BEHIND_SECONDS
        }

    def _is_stalled(self, state: _PartitionState) -> bool:
        return self._now - state.excused_at > self._patience

    def _linger_bound(self, newest: float, present: float, may_linger: bool) -> float:
        """Wait for a backfill, which may write to one partition well before the next."""
        if not (self._linger and may_linger):
            self._wait_ends = None
            return math.inf
        if self._wait_ends is None:
            self._waited_until = -math.inf
            self._wait_if_backfilled(self._now - 1e-9, newest, present)
        elif self._now >= self._wait_ends:
            self._waited_until = self._newest_at_wait
            self._wait_if_backfilled(self._wait_ends - self._linger, newest, present)
        if self._wait_ends is None:
            return math.inf
        times = (state.position.watermark for state in self._partitions.values())
        return max(self._waited_until, min(times, default=-math.inf))

    def _wait_if_backfilled(self, since: float, newest: float, present: float) -> None:
        """Start a wait if producers are writing, and only old events were read after `since`."""
        moved = (state for state in self._partitions.values() if state.moved_at > since)
        latest = max((state.position.watermark for state in moved), default=-1)
        is_written = any(map(self._is_active, self._topics.values()))
        is_backfill = is_written and 0 <= latest < present - _OLD_SECONDS
        self._wait_ends = self._now + self._linger if is_backfill else None
        self._newest_at_wait = newest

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
            moves = [state.moved_at for state in self._partitions.values()]
            return present if self._now - max(moves, default=self._now) >= self._idle else newest
        # The furthest topic's time, carried on by the clock since it last changed.
        leading = min(present, max(topic.time + self._now - topic.changed_at for topic in topics))
        return min(
            topic.time if topic.is_gaining else max(topic.time, leading - self._max_hold)
            for topic in active
        )
