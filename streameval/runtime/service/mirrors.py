"""Notices that the saved counts came from another cluster or topic than the one that is read now.

The saved offsets mean nothing there. If the new topic is a mirror (a copy) of the old one, reading
it from its start would count every event twice. So the service either refuses, or resumes by time
from each partition's `Bookmark`: the latest timestamp counted, and the number of messages from it.
"""

import logging
from collections.abc import Mapping, Sequence
from contextlib import closing
from datetime import UTC, datetime

from streameval.config.config import Config
from streameval.errors import NotYetError, UsageError
from streameval.kafka.protocol import Client, Cluster, Partition
from streameval.runtime.clock import Clock
from streameval.runtime.reading.metadata import ClusterMetadata, Rewind, find_starts
from streameval.runtime.service.progress import Bookmark, Progress

log = logging.getLogger(__name__)
_WAS_NOT_OF_TALLIES = (
    "this state has counted %s itself. Unless it was saved with the workers' --group, they may "
    "count the same events again; if so, use a new --state-dir"
)


class MirrorGuard:
    """Refuses a move to another cluster or topic, or else finds where to go on there by time."""

    def __init__(
        self,
        client: Client,
        progress: Progress,
        topics: Sequence[str],
        config: Config,
        clock: Clock,
    ) -> None:
        """A move that is not allowed raises `UsageError`, here or in `follow`."""
        service = config.service
        self._client, self._progress, self._topics, self._clock = client, progress, topics, clock
        self._of_tallies = service.tallies_topic is not None
        # Refusing advises a new --state-dir, so a service without one resumes by time instead.
        self._may_resume = service.resume_by_time or not (service.state and service.state_dir)
        #: The topics that are new in the settings, and the counted topics that they replace.
        self._new: list[str] = []
        self._left: list[str] = []
        #: Topics that may have been replaced by a copy while the service was down.
        self._unchecked = set(progress.last_read) if progress.cluster_id else set()
        left = [t for t in progress.topics if t not in topics and t in progress.last_read]
        new = [t for t in topics if t not in progress.topics and t not in progress.topic_ids]
        # If a model is named after its topic, no new topic can count its events a second time.
        models = progress.quality.models()
        is_unrelated = self._may_resume and all(models.get(t) == frozenset([t]) for t in left)
        if left and new and self._of_tallies and not progress.of_tallies:
            # The switch to workers is allowed, since they can go on from this state's offsets.
            log.warning(_WAS_NOT_OF_TALLIES, ", ".join(left))
        elif left and new and not is_unrelated:
            difference = f"has counted topic {', '.join(left)}, and not {', '.join(new)}"
            self._allow(difference, "; or, if they are unrelated, add and remove in two steps")
            self._new, self._left = new, left
        elif progress.topics:
            for topic in left:
                log.warning("topic %s is no longer read; its counts and offsets are kept", topic)
            for topic in new:
                log.warning("topic %s is new to this state; it starts where --start says", topic)

    def follow(self, metadata: ClusterMetadata) -> bool:
        """Bring the positions to the cluster and topics that exist now, and tell if they changed.

        If it raises, `progress` is as it was, and nothing may be read.
        """
        progress = self._progress
        elsewhere = progress.cluster_id and metadata.cluster_id not in (None, progress.cluster_id)
        if elsewhere and progress.last_read:
            self._allow(f"is from cluster {progress.cluster_id}, and this is {metadata.cluster_id}")
            counted = list(progress.last_read)
            moved = {t: [t] if progress.bookmarks_of(t) else counted for t in self._topics}
            forgotten = list(progress.topic_ids)
        else:
            moved = {topic: [topic] for topic in self._copies(metadata)}
            moved |= dict.fromkeys(self._new, self._left)
            forgotten = self._left
        if moved:
            self._resume(moved, forgotten, metadata)
        self._new, self._left = [], []
        self._unchecked -= metadata.topics.keys()
        progress.cluster_id = metadata.cluster_id or progress.cluster_id
        progress.topics, progress.of_tallies = list(self._topics), self._of_tallies
        return bool(moved)

    def _copies(self, metadata: ClusterMetadata) -> list[str]:
        """List the topics that were made again and filled with old events, as from a backup."""
        copies = []
        for topic in self._unchecked.intersection(self._progress.replaced(metadata)):
            with closing(self._client.cluster()) as cluster:
                firsts = cluster.offsets(_all_partitions(topic, metadata), 0).values()
            last_read = self._progress.last_read[topic]
            if any(0 <= first.time < 1000 * last_read for first in firsts):
                self._allow(f"has counted an earlier topic {topic}, and this one has as old events")
                copies.append(topic)
        return copies

    def _resume(
        self, moved: Mapping[str, list[str]], forgotten: list[str], metadata: ClusterMetadata
    ) -> None:
        """Set the positions in each `moved` topic to just after what was counted of its original.

        `moved` maps a topic to those that it may be a copy of.
        """
        progress, offsets = self._progress, dict[Partition, int]()
        since = {topic: max(map(progress.counted_until, olds)) for topic, olds in moved.items()}
        last_read = dict.fromkeys(moved, max(progress.last_read.values()))
        bookmarks: dict[Partition, Bookmark] = {}
        with closing(self._client.cluster()) as cluster:
            for topic, originals in moved.items():
                ends = {p: metadata.ranges[p].high for p in _all_partitions(topic, metadata)}
                for of_original in map(progress.bookmarks_of, originals):
                    if unread := _find_in_mirror(cluster, ends, of_original):
                        offsets |= unread
                        bookmarks |= {Partition(topic, n): at for n, at in of_original.items()}
                        break
                else:  # It mirrors none of them partition by partition, so go by time alone.
                    rewind, now = Rewind(since[topic]), self._clock.time()
                    starts = find_starts(cluster, metadata.ranges, ends, rewind, now)
                    offsets |= {partition: start.offset for partition, start in starts.items()}
                    bookmarks |= dict.fromkeys(ends, Bookmark(int(1000 * since[topic])))
        progress.move([*forgotten, *moved], offsets, metadata)
        progress.last_read |= last_read
        progress.bookmarks |= bookmarks
        for topic, time in since.items():
            log.warning(
                "topic %s is not the one that was counted so far. It is read from about %s on",
                *(topic, datetime.fromtimestamp(time, UTC).isoformat(timespec="seconds")),
            )

    def _allow(self, difference: str, more: str = "") -> None:
        """Raise an error that tells the `difference`, unless resuming by time is allowed."""
        if not self._may_resume:
            raise UsageError(
                f"the saved state {difference}. A mirror's events would count twice, so nothing "
                "is read. Go back to the earlier --brokers and topics; or take a new --state-dir "
                "to start anew; or add --resume-by-time to keep the counts and the baseline, and "
                f"read on after the last event that was counted{more}"
            )


def _find_in_mirror(
    cluster: Cluster, ends: Mapping[Partition, int], bookmarks: Mapping[int, Bookmark]
) -> dict[Partition, int] | None:
    """Find the first unread offsets of a topic, from the original's bookmarks by partition.

    This gives None for a topic that isn't a mirror, partition by partition.
    """
    if bookmarks.keys() != {partition.number for partition in ends}:
        return None
    offsets, is_mirror = {}, False
    for partition, end in ends.items():
        bookmark = bookmarks[partition.number]
        found = cluster.offsets([partition], bookmark.milliseconds).get(partition)
        if found and found.time == bookmark.milliseconds and bookmark.messages:
            offsets[partition], is_mirror = min(end, found.offset + bookmark.messages), True
        else:
            offsets[partition] = found.offset if found else end
    return offsets if is_mirror else None


def _all_partitions(topic: str, metadata: ClusterMetadata) -> list[Partition]:
    """List a topic's partitions, or raise if any is missing: it would later be read from 0."""
    if not metadata.has_whole(topic):
        raise NotYetError(f"reading waits until all of topic {topic} is there")
    return metadata.partitions(topic)
