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
#: More unread messages than this are a backlog.
_BACKLOG_MESSAGES = 10_000
#: Without a backlog, the reading waits this long for the metadata that releases its events.
_METADATA_SECONDS = 0.25


class LiveTopics:
    """A `Source` that never ends. It follows new partitions, replaced topics and their copies."""

    def __init__(
        self,
        reader: OrderedReader,
        watcher: MetadataWatcher,
        progress: Progress,
        guard: MirrorGuard,
    ) -> None:
        self._reader, self._watcher, self._progress, self._guard = reader, watcher, progress, guard
        #: The metadata that `progress` has been brought in line with.
        self.metadata = ClusterMetadata()
        self.has_backlog = False
        #: The cluster, topics and partitions that the positions belong to. None stops the reading.
        self._layout: object = None
        self._log = WatermarkLog()

    def batches(self, deadline: float | None = None) -> list[Batch]:
        """Read for a moment. The caller must count what is returned: `progress` includes it.

        A `deadline` on the monotonic clock says when the events are needed. Unless there is a
        backlog, they are then gathered until that time, and released at once.
        """
        batches: list[Batch] = []
        with self._reader.retrying():
            batches += self._take_metadata()
            if self.has_backlog:
                deadline = None
            if self._reader.read(self._layout is not None, deadline):
                self._watcher.refresh(0 if deadline is None else _METADATA_SECONDS)
            if deadline is not None:
                batches += self._take_metadata()
        return batches

    def _take_metadata(self) -> list[Batch]:
        """If there is new metadata, follow it, and release what was read before it."""
        if self._watcher.metadata is self.metadata:
            return []
        self.metadata = self._watcher.metadata
        self._follow(self.metadata)
        batches = [self._release(self._reader.buffer)] if self._reader.buffer else []
        lags = self._progress.lags(self.metadata.ranges)
        self.has_backlog = sum(lags.values()) > _BACKLOG_MESSAGES
        return batches

    def _follow(self, metadata: ClusterMetadata) -> None:
        """Bring the positions and the reader in line with new metadata."""
        before, self._layout = self._layout, None
        if metadata.problem:
            self._reader.drop()
            return
        layout = metadata.cluster_id, metadata.topics, metadata.ranges.keys()
        if layout != before:
            self._adapt(metadata)
        self._layout = layout
        self._progress.last_ranges |= metadata.ranges
        self._reader.assign(self._partitions, metadata.ranges)

    def _adapt(self, metadata: ClusterMetadata) -> None:
        """Find what to read, and from where, after a change of cluster, topics or partitions."""
        progress, readable = self._progress, metadata.readable_topics
        if self._guard.follow(metadata):
            self._reader.drop()
        for topic in progress.replaced(metadata):
            progress.restart(topic, metadata)
            self._reader.drop()
        progress.add_partitions(metadata)
        known = (p for p in partitions_of(metadata.topics) if p in progress.positions)
        self._partitions = [partition for partition in known if partition.topic in readable]
        self._held_topics = self._reader.decoding.decoders.keys() - readable
        self._held_topics.update(filter(metadata.leaderless, metadata.topics))

    def _release(self, buffer: ReorderBuffer) -> Batch:
        batch = self._reader.release(before=self.metadata.asked)
        batch.held_topics |= self._held_topics
        for poll, messages in buffer.released:
            timestamps = poll.timestamps[messages]
            for number, rows in groups(poll.partitions[messages]):
                self._progress.move_bookmark(Partition(poll.topic, number), timestamps[rows])
            if poll.work:
                self._progress.last_read[poll.topic] = self._reader.read_at
        self._log.note(buffer.tracker, {p: clock.lateness for p, clock in buffer.clocks.items()})
        return batch


class WatermarkLog:
    """Logs, at most hourly, each partition that event time (the watermark) goes on without."""

    def __init__(self) -> None:
        self._next: dict[tuple[str, Partition], float] = {}

    def note(self, tracker: WatermarkTracker, lateness: Mapping[Partition, float]) -> None:
        """Log what is new. `lateness` is how far out of order each partition's events are."""
        if idle := self._due("idle", tracker.idle(), math.inf):
            log.info("%s: idle; event time goes on with the other partitions", _listed(idle))
        if stalled := self._due("stalled", tracker.stalled()):
            log.warning(
                "%s: its messages don't arrive; the other partitions are counted without waiting",
                _listed(stalled),
            )
        behind = {name: late for name, late in lateness.items() if late > BEHIND_SECONDS}
        behind |= tracker.behind()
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
