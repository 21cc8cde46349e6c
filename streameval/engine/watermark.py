"""How far event time has got, from how far each partition of a stream has been read.

It gives two times. Events may be counted *until* the time that no unread message should come
before. And the stream has *reached* the time that no message to come should, read or not yet
written: steps close, the join lets go and places come free by that. It may go back, as when
someone writes old events.

`now` is on any steady clock, and `present` on the wall clock.
"""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from streameval.arrays import Floats
from streameval.events.order import STRAY_SECONDS, running_time

#: A partition's events count as old, or as behind the others', from this many seconds on.
_OLD_SECONDS, BEHIND_SECONDS = 60, 600
#: Over this many seconds, a backfill gains on the wall clock. A wrong clock doesn't.
_GAIN_SECONDS = 5


class Partition(NamedTuple):
    topic: str
    number: int


class Pace:
    """One partition's time: that of its newest event, unless that is a stray."""

    def __init__(self) -> None:
        #: A leap at the very end counts only once another message confirms it.
        self.reached = -math.inf
        #: The last turn that was given, and the most that an event then was older than its turn.
        self.last, self.lateness = -math.inf, 0.0

    def turns(self, times: Floats) -> Floats:
        """For the next messages: times that never fall. NaN stands for a message without events."""
        known = times if not math.isnan(times.min()) else times[~np.isnan(times)]
        if not len(known):
            return np.full(len(times), self.last)
        turns = running_time(known, self.reached)
        self.lateness = 0.0 if turns is known else float((turns - known).max())
        before = float(turns[-2]) if len(turns) > 1 else min(self.last, float(turns[0]))
        self.last = float(turns[-1])
        self.reached = before if 0 <= before < self.last - STRAY_SECONDS else self.last
        if known is not times:
            turns = turns.take(np.cumsum(~np.isnan(times)) - 1, mode="clip")
        return turns


class Stand(NamedTuple):
    """How far a partition has been read, where it ends, and the time that it has reached."""

    offset: int
    end: int
    reached: float


class Times(NamedTuple):
    until: float
    reached: float


@dataclass
class _Track:
    stand: Stand
    #: When it last moved, and when it last moved or had no reason to.
    moved_at: float
    excused_at: float
    #: An end that it once had, and the newest time that had been read of the stream then.
    mark: tuple[int, float] | None = None
    #: The time of the last mark that it has passed. So a wrong clock holds up nothing for long.
    passed: float = -math.inf

    @property
    def bound(self) -> float:
        """What is read of the other partitions needn't wait for this one, up to this time."""
        return math.inf if self.mark is None else max(self.stand.reached, self.passed)

    def follow(self, stand: Stand, newest: float, now: float) -> None:
        if stand.offset != self.stand.offset:
            self.moved_at = self.excused_at = now
        self.stand = stand
        if stand.offset >= stand.end:
            self.mark, self.passed, self.excused_at = None, -math.inf, now
        elif self.mark is None:
            self.mark = stand.end, newest
        elif stand.offset >= self.mark[0]:
            self.mark, self.passed = (stand.end, newest), self.mark[1]


@dataclass
class _Topic:
    #: The newest time among its partitions, and when that last changed.
    time: float = -math.inf
    changed_at: float = -math.inf
    written_at: float = -math.inf
    is_gaining: bool = True
    #: When its gain was last measured, and its time then.
    measured: tuple[float, float] | None = None

    def follow(self, time: float, now: float, is_active: bool) -> None:
        if time != self.time:
            self.time, self.changed_at = time, now
        if not is_active or self.measured is None:
            self.is_gaining, self.measured = True, (now, time)
        elif (elapsed := now - self.measured[0]) >= _GAIN_SECONDS:
            self.is_gaining, self.measured = time > self.measured[1] + 2 * elapsed, (now, time)


class EventClock:
    def __init__(self, idle: float, patience: float, max_hold: float, linger: float = 0) -> None:
        """All are in seconds.

        idle      after so long without a write, a topic holds nothing back
        patience  after so long without a move, nothing waits for a partition's unread messages
        max_hold  the furthest that a topic with a wrong clock holds time back
        linger    how long old events that have just been written wait for those of others
        """
        self._idle, self._patience, self._max_hold, self._linger = idle, patience, max_hold, linger
        self._tracks: dict[Partition, _Track] = {}
        self._topics: dict[str, _Topic] = {}
        self._now = self._lingered = -math.inf
        #: When the lingering ends, and the newest time that had been read at its start.
        self._lingering: tuple[float, float] | None = None

    def update(
        self,
        stands: Mapping[Partition, Stand],
        now: float,
        present: float,
        excused: Collection[Partition] = (),
        may_linger: bool = True,
    ) -> Times:
        """`stands` has all partitions to follow. Those in `excused` have a reason not to move."""
        self._now = now
        self._tracks = {name: track for name, track in self._tracks.items() if name in stands}
        newest = max((stand.reached for stand in stands.values()), default=-math.inf)
        for partition, stand in stands.items():
            track = self._tracks.setdefault(partition, _Track(stand, now, now))
            topic = self._topics.setdefault(partition.topic, _Topic())
            if stand.end > track.stand.end:
                topic.written_at = now
            track.follow(stand, newest, now)
            if partition in excused:
                track.excused_at = now
        waited_for = (track for track in self._tracks.values() if not self._is_stalled(track))
        until = min((track.bound for track in waited_for), default=math.inf)
        until = min(until, self._linger_bound(newest, present, may_linger))
        return Times(until, min(until, self._written_bound(newest, present)))

    def stalled(self) -> list[Partition]:
        """The partitions that nothing waits for any more."""
        return [name for name, track in self._tracks.items() if self._is_stalled(track)]

    def idle(self) -> list[Partition]:
        """The partitions that have been silent for a while, though others have not."""
        since = max((track.moved_at for track in self._tracks.values()), default=0) - self._idle
        tracks = self._tracks.items()
        return [name for name, track in tracks if track.mark is None and track.moved_at < since]

    def behind(self) -> dict[Partition, float]:
        """The partitions that keep up and have just moved, and yet have far older events."""
        newest = max((topic.time for topic in self._topics.values()), default=-math.inf)
        return {
            partition: newest - track.stand.reached
            for partition, track in self._tracks.items()
            if (track.mark is None or track.passed > -math.inf)
            and track.moved_at > self._now - self._idle
            and 0 <= track.stand.reached < newest - BEHIND_SECONDS
        }

    def _is_stalled(self, track: _Track) -> bool:
        return self._now - track.excused_at > self._patience

    def _linger_bound(self, newest: float, present: float, may_linger: bool) -> float:
        """A backfill reaches one partition after the other, so an empty one proves nothing yet."""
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
        reached = (track.stand.reached for track in self._tracks.values())
        return max(self._lingered, min(reached, default=-math.inf))

    def _is_backfilled(self, since: float, present: float) -> bool:
        moved = [track.stand.reached for track in self._tracks.values() if track.moved_at > since]
        is_written = any(self._is_active(topic) for topic in self._topics.values())
        return is_written and 0 <= max(moved, default=-1) < present - _OLD_SECONDS

    def _is_active(self, topic: _Topic) -> bool:
        return self._now - topic.written_at < self._idle

    def _written_bound(self, newest: float, present: float) -> float:
        """How far the producers have got. Within a topic, the clock that is furthest counts."""
        times = dict.fromkeys(self._topics, -math.inf)
        for (name, _), track in self._tracks.items():
            if not self._is_stalled(track):
                times[name] = max(times[name], track.stand.reached)
        for name, topic in self._topics.items():
            topic.follow(times[name], self._now, self._is_active(topic))
        topics = [topic for topic in self._topics.values() if topic.time > -math.inf]
        if not (active := list(filter(self._is_active, topics))):
            moved_at = max((track.moved_at for track in self._tracks.values()), default=self._now)
            return present if self._now - moved_at >= self._idle else newest
        leading = min(present, max(topic.time + self._now - topic.changed_at for topic in topics))
        return min(
            topic.time if topic.is_gaining else max(topic.time, leading - self._max_hold)
            for topic in active
        )
