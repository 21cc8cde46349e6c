"""Reading in the order of time: what may be counted, which partitions wait, and what to tell."""

from collections.abc import Collection, Iterable, Mapping

from streameval.engine.watermark import EventClock, Stand
from streameval.kafka.protocol import Partition, Position
from streameval.runtime.reading.notices import ClockLog
from streameval.runtime.reading.survey import Survey
from streameval.runtime.service.ordering import Ordering, Poll, Release

#: A topic is idle, and a partition with unread messages is stalled, after so many seconds.
IDLE_SECONDS = 10.0
#: With more messages waiting, partitions that run ahead are paused.
PAUSE_MESSAGES = 250_000
_LINGER_MESSAGES = 90_000
#: With more events waiting, the oldest are counted out of turn.
MAX_WAITING = 2_000_000


class Pacing:
    """For one reader. It begins at `positions`."""

    def __init__(
        self,
        positions: Mapping[Partition, Position],
        max_hold: float,
        linger: float,
        told: ClockLog,
        patience: float = IDLE_SECONDS,
    ) -> None:
        #: The partitions that have messages waiting, and those among them that shouldn't be read.
        self.held: Collection[Partition] = ()
        self.paused: frozenset[Partition] = frozenset()
        #: Whether the partitions have lately come at about the same pace.
        self.is_even = True
        #: How far all has been let through, and how far it has been read.
        self.positions, self._read = dict(positions), dict(positions)
        self._ends: dict[Partition, int] = {}
        self._ordering, self._told = Ordering(), told
        linger = linger if len(positions) > 1 else 0
        self._clock = EventClock(min(IDLE_SECONDS, max_hold), patience, max_hold, linger)

    def add(self, polls: Iterable[Poll], positions: Mapping[Partition, Position]) -> None:
        """`positions` are the reader's after these polls."""
        for poll in polls:
            self._ordering.add(poll)
        self._read = dict(positions)

    def release(
        self, survey: Survey, present: float, is_busy: bool, held_topics: Collection[str] = ()
    ) -> Release:
        """The survey must have begun after all was read. A busy reader may pass some over.

        Nothing waits for the messages of `held_topics`.
        """
        ordering, size = self._ordering, self._ordering.size
        self._ends |= {partition: extent.high for partition, extent in survey.extents.items()}
        stands = {
            partition: Stand(
                at.offset, self._ends.get(partition, 0), ordering.paces[partition].reached
            )
            for partition, at in self._read.items()
            if partition.topic not in held_topics
        }
        excused = stands if is_busy else self.paused
        until, reached = self._clock.update(
            stands, survey.asked, present, excused, may_linger=size < _LINGER_MESSAGES
        )
        if size > MAX_WAITING:
            until = max(until, ordering.turn_that_leaves(MAX_WAITING // 2))
            self._told.out_of_turn(MAX_WAITING)
        release = ordering.release(until)
        release.reached = reached
        release.held_topics = {*held_topics, *(each.topic for each in self._clock.stalled())}
        self._hold(until)
        lateness = {partition: pace.lateness for partition, pace in ordering.paces.items()}
        self._told.note(self._clock, lateness)
        return release

    def _hold(self, until: float) -> None:
        firsts, counts = self._ordering.waiting()
        for partition, read in self._read.items():
            if partition not in firsts:
                self.positions[partition] = read
            elif firsts[partition] != self.positions[partition].offset:
                # The epoch is known only if it has been the same all along.
                is_known = read.epoch == self.positions[partition].epoch
                self.positions[partition] = Position(
                    firsts[partition], read.epoch if is_known else -1
                )
        share = PAUSE_MESSAGES / len(self._read)
        is_full = counts.total() > PAUSE_MESSAGES
        self.held, self.is_even = counts.keys(), not is_full
        self.paused = frozenset(
            partition
            for partition, count in counts.items()
            if self._ordering.paces[partition].reached > until
            and (count > share / 2 if partition in self.paused else is_full and count > share)
        )
