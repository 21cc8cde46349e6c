"""Live topics as the service's source of batches.

A topic that is deleted and made again raises no error: a client goes on at its old offset, in the
new topic. So what was read is held back, for some milliseconds, until metadata that was fetched
later shows the same topic ids. Only then is it counted, and do the offsets in `Progress` move.
"""

import logging
import math
import time
from collections.abc import Iterable, Mapping, Sequence

from streameval.arrays import groups
from streameval.engine.watermark import BEHIND_SECONDS, WatermarkTracker
from streameval.kafka.protocol import Partition
from streameval.runtime.pipeline import Batch
from streameval.runtime.reading.metadata import ClusterMetadata, MetadataWatcher, partitions_of
from streameval.runtime.reading.ordering import OrderedReader, ReorderBuffer
from streameval.runtime.service.mirrors import MirrorGuard
from streameval.runtime.service.progress import Progress

log = logging.getLogger(__name__)
_LOG_SECONDS = 3600.0
_SHOWN = 12


class LiveTopics:
    """A `Source` that never ends. It follows new partitions, replaced topics and mirrors."""

    def __init__(
        self,
        reader: OrderedReader,
        watcher: MetadataWatcher,
        progress: Progress,
        mirrors: MirrorGuard,
    ) -> None:
        self.reader, self.watcher = reader, watcher
        #: The metadata that `progress` has been brought in line with.
        self.metadata = ClusterMetadata()
        self._progress, self._mirrors, self._log = progress, mirrors, WatermarkLog()
        #: The cluster's id and the topics that the positions are known to belong to.
        self._verified: object = None

    def batches(self) -> list[Batch]:
        """Read for a moment. The caller must count what is returned: `progress` includes it."""
        batches = []
        with self.reader.retrying():
            if self.watcher.metadata is not self.metadata:
                self.metadata = self.watcher.metadata
                self._follow(self.metadata)
                if self.reader.buffer:
                    batches.append(self._release(self.reader.buffer, self.metadata))
            if self.reader.read(may_poll=self._verified is not None):
                self.watcher.hurry()
        return batches

    def _follow(self, metadata: ClusterMetadata) -> None:
        """Bring the positions and the reader in line with new metadata."""
        progress, verified, self._verified = self._progress, self._verified, None
        if metadata.problem:
            self.reader.drop()
            return
        identity = metadata.cluster_id, metadata.topics
        if identity != verified and self._mirrors.follow(metadata):
            self.reader.drop()
        self._verified = identity
        for topic in progress.replaced(metadata):
            progress.restart(topic, metadata)
            self.reader.drop()
        progress.follow(metadata)
        topics = metadata.readable_topics
        partitions = [each for each in progress.readable(metadata) if each.topic in topics]
        self.reader.assign(partitions, metadata.ranges)

    def _release(self, buffer: ReorderBuffer, metadata: ClusterMetadata) -> Batch:
        batch = self.reader.release(before=metadata.asked)
        leaderless = partitions_of(metadata.topics) - metadata.ranges.keys()
        batch.held_topics |= self.reader.decoding.decoders.keys() - metadata.readable_topics
        batch.held_topics |= {partition.topic for partition in leaderless}
        for poll, messages in buffer.released:
            timestamps = poll.timestamps[messages]
            for number, rows in groups(poll.partitions[messages]):
                self._progress.move_bookmark(Partition(poll.topic, number), timestamps[rows])
            if poll.work:
                self._progress.last_read[poll.topic] = self.reader.read_at
        self._log.note(buffer.clock, {each: pace.lateness for each, pace in buffer.paces.items()})
        return batch


class WatermarkLog:
    """Logs, at most hourly, each partition that event time (the watermark) goes on without."""

    def __init__(self) -> None:
        self._next: dict[tuple[str, Partition], float] = {}

    def note(self, clock: WatermarkTracker, lateness: Mapping[Partition, float]) -> None:
        """Log what is new. `lateness` is how far out of order each partition's events are."""
        if idle := self._due("idle", clock.idle(), math.inf):
            log.info("%s: idle; event time goes on with the other partitions", _listed(idle))
        if stalled := self._due("stalled", clock.stalled()):
            log.warning(
                "%s: its messages don't arrive; the other partitions are counted without waiting",
                _listed(stalled),
            )
        behind = {name: late for name, late in lateness.items() if late > BEHIND_SECONDS}
        behind |= clock.behind()
        if late := self._due("behind", behind):
            log.warning(
                "%s: events are up to %.0f s behind the newest; event time goes on without them. "
                "Unless they are late or the partition is idle, check the producer's clock",
                *(_listed(late), max(behind[name] for name in late)),
            )

    def _due(
        self, what: str, partitions: Iterable[Partition], interval: float = _LOG_SECONDS
    ) -> list[Partition]:
        """Pick the partitions for which a `what` line is due, and put off their next one."""
        now = time.monotonic()
        due = sorted(each for each in partitions if now >= self._next.get((what, each), now))
        self._next |= {(what, each): now + interval for each in due}
        return due


def _listed(partitions: Sequence[Partition]) -> str:
    shown = [f"topic {topic} partition {number}" for topic, number in partitions[:_SHOWN]]
    more = len(partitions) - len(shown)
    return ", ".join(shown) + (f" and {more} more" if more else "")
