"""The service's feed, between fixed offsets. Where the service would wait, this fails."""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from dataclasses import replace

from streameval.engine.watermark import BEHIND_SECONDS, EventClock
from streameval.errors import NotYetError, StartError
from streameval.kafka.protocol import Client, KafkaFaultError, Partition
from streameval.runtime.clock import Clock
from streameval.runtime.reading.decoder import Decoder
from streameval.runtime.reading.notices import ClockLog
from streameval.runtime.reading.quality import TopicQuality
from streameval.runtime.reading.survey import Extent
from streameval.runtime.reading.watcher import Watcher
from streameval.runtime.replay.topics.bounds import Bounds, Wanted, look, require_readable
from streameval.runtime.replay.topics.sieve import Sieve
from streameval.runtime.service.feed import LOT_SECONDS, Feed
from streameval.runtime.service.moves import Moves
from streameval.runtime.service.ordering import Release
from streameval.runtime.service.progress import Progress

#: After so many seconds without progress, the cluster is asked what has changed.
_LOOK_SECONDS = 2.0


class _Still(Watcher):
    """It repeats one survey, and asks nothing.

    No lot needs a survey of its own: there is no report unless the topics are the same at the end.
    """

    def hurry(self) -> None:
        self.survey = replace(self.survey, asked=math.nextafter(self._clock.monotonic(), math.inf))


class _Quiet(ClockLog):
    def note(self, clock: EventClock, lateness: Mapping[Partition, float]) -> None:
        """A partition that is idle or behind has just come to its end."""


class Reading:
    def __init__(
        self,
        client: Client,
        clock: Clock,
        bounds: Bounds,
        decoders: Mapping[str, Decoder],
        wanted: Mapping[str, Wanted],
        max_delay: float,
    ) -> None:
        self._client, self._clock, self._first = client, clock, bounds.survey
        self._topics, self._present = list(decoders), bounds.time
        self._ends = {partition: own.high for partition, own in self._first.extents.items()}
        self.sieves = {
            topic: Sieve(decoder, wanted[topic], max_delay, self._ends, bounds.time)
            for topic, decoder in decoders.items()
        }
        #: The cluster as it was last seen.
        self.last = self._first
        self.progress = Progress(TopicQuality(clock.monotonic))
        self.progress.follow(self._first)
        self._watcher = _Still(client, self._topics, None, clock)
        self._watcher.survey = self._first
        moves = Moves(client, self.progress, self._topics, False, False, clock)
        self._feed = Feed(
            *(client, self._watcher, self.progress, moves, self.sieves),
            *(clock, LOT_SECONDS, BEHIND_SECONDS),
            patience=math.inf,
            clock_log=_Quiet(),
        )

    def releases(self, timeout: float, show: Callable[[int, int], None]) -> Iterator[Release]:
        """All events, in the order of time. `show` is told the offsets done, and those in all."""
        try:
            yield from self._read(timeout, show)
        finally:
            self._feed.drop()

    def _read(self, timeout: float, show: Callable[[int, int], None]) -> Iterator[Release]:
        clock, furthest, fault = self._clock, -1, None
        moved_at = look_at = clock.monotonic()
        while True:
            if unread := self._unread():
                yield self._step()
                show(*self._share())
            if (headway := self._headway()) > furthest:
                furthest, moved_at, fault = headway, clock.monotonic(), None
                look_at = moved_at + _LOOK_SECONDS
            elif not unread or clock.monotonic() >= look_at:
                fault = self._look()
                if not unread and not fault:
                    return
                if clock.monotonic() >= moved_at + timeout:
                    raise fault or self._stalled(unread[0], timeout)
                clock.sleep(0 if unread else _LOOK_SECONDS)
                look_at = clock.monotonic() + _LOOK_SECONDS

    def _step(self) -> Release:
        if any(self._watcher.survey.extents[each].high != end for each, end in self._ends.items()):
            self._publish()
        release, trouble = self._feed.step(), self._feed.trouble
        if trouble and isinstance(trouble.cause, NotYetError):
            raise StartError(str(trouble.cause))
        if not self._unread():
            release.reached = self._present
        return release

    def _unread(self) -> list[Partition]:
        """First those that don't wait for another."""
        positions, held = self.progress.positions, self._feed.held
        unread = [each for each, end in self._ends.items() if positions[each].offset < end]
        return sorted(unread, key=held.__contains__)

    def _share(self) -> tuple[int, int]:
        starts, positions = self._first.starts, self.progress.positions
        first = sum(start.offset for start in starts.values())
        done = sum(min(end, positions[each].offset) for each, end in self._ends.items())
        return done - first, sum(self._ends.values()) - first

    def _headway(self) -> int:
        """It grows as messages before the ends are decoded, and again as they are counted."""
        decoded = (each for sieve in self.sieves.values() for each in sieve.decoded.items())
        return self._share()[0] + sum(min(at, self._ends[each]) for each, at in decoded)

    def _look(self) -> KafkaFaultError | None:
        """A fault may pass. That the topics are others now can't."""
        try:
            with closing(self._client.cluster()) as cluster:
                self.last = look(cluster, self._topics)
        except KafkaFaultError as fault:
            return fault
        gone = [name for name in self._topics if name not in self.last.topics]
        for topic in (*gone, *self.progress.replaced(self.last)):
            raise StartError(f"topic {topic} was deleted while it was read")
        self._publish()
        return None

    def _publish(self) -> None:
        """The feed gets the ends of the stretch, and how far retention has got."""
        extents = {
            each: Extent(self.last.extents.get(each, first).low, self._ends[each])
            for each, first in self._first.extents.items()
        }
        self._watcher.survey = replace(self._first, extents=extents)
        self._watcher.hurry()

    def _stalled(self, partition: Partition, timeout: float) -> StartError:
        require_readable(self.last, self._topics)
        offset, trouble = self.progress.positions[partition].offset, self._feed.trouble
        cause = f" ({trouble.cause})" if trouble else ""
        return StartError(
            f"topic {partition.topic} partition {partition.number} has given nothing for "
            f"{timeout:g} s, at offset {offset} of {self._ends[partition]}{cause}; "
            "check the brokers, or raise --stall-timeout"
        )
