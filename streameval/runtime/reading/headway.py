"""Whether counting keeps up with the ends of the partitions, and whether it moves at all."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from streameval.kafka.protocol import Partition

_MAX_MARKS = 64
#: A partition is being worked off if it moved within this many seconds, and is behind by more.
_BUSY_SECONDS = 5.0


@dataclass
class _Track:
    position: int
    #: All that was written before this time is counted.
    complete_until: float = -math.inf
    #: Past times, and where the partition ended then. The position has reached none of them.
    marks: list[tuple[float, int]] = field(default_factory=list)
    moved_at: float = -math.inf
    #: For how long messages have waited without a move.
    stalled: float = 0

    def follow(self, position: int, end: int, now: float) -> None:
        if position != self.position:
            self.position, self.moved_at, self.stalled = position, now, 0
        if position >= end:
            self.complete_until, self.marks, self.stalled = now, [], 0
            return
        while self.marks and position >= self.marks[0][1]:
            self.complete_until = self.marks.pop(0)[0]
        if len(self.marks) >= _MAX_MARKS:
            del self.marks[1::2]
        self.marks.append((now, end))

    def is_worked_off(self, now: float) -> bool:
        return self.complete_until < now - _BUSY_SECONDS < self.moved_at


class Headway:
    def __init__(self) -> None:
        self._tracks: dict[Partition, _Track] = {}
        #: Also those that a worker has lost: one that comes back unmoved has stalled all along.
        self._known: dict[Partition, _Track] = {}

    def note(
        self,
        positions: Mapping[Partition, int],
        ends: Mapping[Partition, int],
        held: Collection[Partition],
        now: float,
        elapsed: float,
    ) -> None:
        """`positions` has the partitions to count, of which those in `held` wait on purpose."""
        self._tracks = {p: self._known.get(p) or _Track(at) for p, at in positions.items()}
        self._known |= self._tracks
        for partition in positions.keys() & ends.keys():
            self._tracks[partition].follow(positions[partition], ends[partition], now)
        # On a backlog a client may serve one partition for long, while the others wait their turn.
        if any(track.is_worked_off(now) for track in self._tracks.values()):
            return
        for partition, track in self._tracks.items():
            if partition not in ends or partition in held:
                track.stalled = 0
            elif track.marks:
                track.stalled += elapsed

    def complete_until(self, now: float) -> float:
        """All that was written before this time is counted. -inf during the first backlog."""
        return min((track.complete_until for track in self._tracks.values()), default=now)

    def stalled(self, topic: str) -> float:
        """The most seconds for which a partition has had messages to count, and has not moved."""
        return max((own.stalled for p, own in self._tracks.items() if p.topic == topic), default=0)
