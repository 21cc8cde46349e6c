"""How far the service has counted each partition. This changes only together with the counts.

A *mirror* is a copy of a topic, often in another cluster, in which the offsets differ.
"""

import logging
import math
from collections import Counter
from collections.abc import Collection, Mapping
from typing import NamedTuple

from streameval.arrays import Ints
from streameval.decode.receipt import Receipt
from streameval.errors import Reason
from streameval.kafka.protocol import Partition, Position
from streameval.runtime.reading.ledger import TopicQuality
from streameval.runtime.reading.metadata import ClusterMetadata, OffsetRange, Offsets
from streameval.state.format import SavedProgress

log = logging.getLogger(__name__)


class Bookmark(NamedTuple):
    """A place in a partition that can be found again in a mirror of it, where offsets differ.

    It is the latest timestamp among the counted messages, and how many were counted from it on.
    Kafka finds the first message that has a given timestamp or a later one. So in a mirror, the
    first unread message comes `messages` after the one that is found for `milliseconds`. Before
    any is counted, it is the time from which the partition is read.
    """

    milliseconds: int = 0
    messages: int = 0

    def after(self, timestamps: Ints) -> "Bookmark":
        """Move past the next messages, which have these timestamps.

        >>> import numpy as np
        >>> Bookmark().after(np.array([1, 3, 2])).after(np.array([3]))
        Bookmark(milliseconds=3, messages=3)
        """
        first = int(timestamps.argmax())
        if (latest := timestamps.item(first)) > self.milliseconds:
            return Bookmark(latest, len(timestamps) - first)
        return Bookmark(self.milliseconds, self.messages + len(timestamps))


class Progress(Offsets):
    """The service's offsets, and all else about its topics that a checkpoint saves."""

    def __init__(self, quality: TopicQuality) -> None:
        super().__init__()
        self.quality = quality
        #: The topics in which keys called `model_name` or `model_version` must not be guessed to
        #: name the model. A release without that guess began to count them, under other names.
        self.keep_names: list[str] = []
        #: The offset at which counting began. It is -1 after a move to another topic or cluster.
        self.first_offsets: dict[Partition, int] = {}
        self.bookmarks: dict[Partition, Bookmark] = {}
        #: How many messages of each topic were rejected as invalid, by reason.
        self.rejected: dict[str, Counter[Reason]] = {}
        self.cluster_id: str | None = None
        #: The topics that were last read, and whether they held tallies (workers' counts).
        self.topics: list[str] = []
        self.of_tallies = False
        #: When the last event of each topic was read.
        self.last_read: dict[str, float] = {}
        #: Whether any event of a topic was counted. It is False if there were only rejects.
        self.has_counted: dict[str, bool] = {}
        #: From this time on, no record was missed.
        self.complete_since = 0.0
        #: The name of the join store of each topic of labels.
        self.joins: dict[str, str] = {}
        #: Each partition's offsets as last seen, which tell what a deleted topic has lost.
        self.last_ranges: dict[Partition, OffsetRange] = {}

    def dump(self) -> SavedProgress:
        return {
            "cluster_id": self.cluster_id,
            "topics": list(self.topics),
            "of_tallies": self.of_tallies,
            "topic_ids": dict(self.topic_ids),
            "positions": [(*partition, *at) for partition, at in self.positions.items()],
            "first_offsets": [(*partition, at) for partition, at in self.first_offsets.items()],
            "bookmarks": [(*partition, *mark) for partition, mark in self.bookmarks.items()],
            "rejected": {topic: dict(counts) for topic, counts in self.rejected.items()},
            "last_read": dict(self.last_read),
            "has_counted": dict(self.has_counted),
            "complete_since": self.complete_since,
            "joins": dict(self.joins),
            "quality": self.quality.dump(),
            "keep_names": list(self.keep_names),
        }

    def load(self, saved: SavedProgress) -> None:
        self.cluster_id, self.topic_ids = saved["cluster_id"], saved["topic_ids"]
        self.topics, self.of_tallies = saved["topics"], saved["of_tallies"]
        for topic, number, offset, epoch in saved["positions"]:
            self.positions[Partition(topic, number)] = Position(offset, epoch)
        for topic, number, offset in saved["first_offsets"]:
            self.first_offsets[Partition(topic, number)] = offset
        for topic, number, milliseconds, messages in saved["bookmarks"]:
            self.bookmarks[Partition(topic, number)] = Bookmark(milliseconds, messages)
        self.rejected = {topic: Counter(counts) for topic, counts in saved["rejected"].items()}
        self.last_read, self.complete_since = saved["last_read"], saved["complete_since"]
        self.joins, self.has_counted = saved["joins"], saved["has_counted"]
        self.keep_names = saved["keep_names"]
        self.quality.load(saved["quality"])

    def pass_on_keep_names(self, topics: Collection[str]) -> None:
        """If a topic of `keep_names` is no longer read, add the new `topics`, which replace it."""
        if any(topic in self.keep_names and topic not in topics for topic in self.topics):
            self.keep_names += [t for t in topics if t not in {*self.topics, *self.keep_names}]

    def note(self, receipt: Receipt) -> None:
        """Add what the decoder accepted and rejected in one batch of a topic."""
        self.rejected.setdefault(receipt.topic, Counter()).update(receipt.rejected)
        if receipt.events:
            self.has_counted[receipt.topic] = True
        elif receipt.rejected.keys() - {"tombstone"}:
            self.has_counted.setdefault(receipt.topic, False)

    def restart(self, topic: str, metadata: ClusterMetadata) -> None:
        """Forget the positions in a replaced topic: its offsets mean something else now."""
        log.warning("topic %s was deleted and made again; reading it from its beginning", topic)
        for partition in [p for p in self.positions if p.topic == topic]:
            offset = self.positions.pop(partition).offset
            self.bookmarks.pop(partition, None)
            end = self.last_ranges.pop(partition, OffsetRange(0, 0)).high
            self.skipped[partition] += max(0, end - offset)
        self.topic_ids[topic] = metadata.topics[topic].id
        for partition in (p for p in metadata.ranges if p.topic == topic):
            self._start_at(partition, 0, first_offset=-1)

    def move(
        self,
        forgotten: Collection[str],
        offsets: Mapping[Partition, int],
        metadata: ClusterMetadata,
    ) -> None:
        """Drop the positions in the `forgotten` topics, and go on at `offsets`."""
        self.positions = {p: at for p, at in self.positions.items() if p.topic not in forgotten}
        self.bookmarks = {p: at for p, at in self.bookmarks.items() if p.topic not in forgotten}
        for topic in forgotten:
            self.topic_ids.pop(topic, None)
            self.last_read.pop(topic, None)
        for partition, offset in offsets.items():
            self._start_at(partition, offset, first_offset=-1)
            self.topic_ids[partition.topic] = metadata.topics[partition.topic].id

    def _start_at(
        self, partition: Partition, offset: int, first_offset: int, since: float = 0
    ) -> None:
        self.positions[partition] = Position(offset)
        self.first_offsets[partition] = first_offset
        self.bookmarks[partition] = Bookmark(round(1000 * since))

    def move_bookmark(self, partition: Partition, timestamps: Ints) -> None:
        """Move a partition's bookmark past messages that have these timestamps."""
        self.bookmarks[partition] = self.bookmarks.get(partition, Bookmark()).after(timestamps)

    def bookmarks_of(self, topic: str) -> dict[int, Bookmark]:
        return {p.number: bookmark for p, bookmark in self.bookmarks.items() if p.topic == topic}

    def counted_until(self, topic: str) -> float:
        """Estimate the time before which a topic's messages are counted, over all partitions."""
        latest = max(self.bookmarks_of(topic).values(), default=Bookmark())
        # Half a millisecond more keeps the result from being rounded down to the one before.
        following = latest.milliseconds + (1.5 if latest.messages else 0.5)
        return min(following / 1000, self.last_read.get(topic, math.inf))

    def beginnings(
        self, topics: Collection[str], metadata: ClusterMetadata
    ) -> dict[Partition, int]:
        """Find where counting began in some topics, or where --start begins if that is earlier."""
        beginnings = {}
        for partition, bounds in metadata.ranges.items():
            if partition.topic in topics and partition in self.positions:
                offset = self.first_offsets.get(partition, self.positions[partition].offset)
                if start := metadata.starts.get(partition):
                    offset = min(offset, start.offset)
                beginnings[partition] = max(offset, bounds.low)
        return beginnings

    def is_retained(self, topics: Collection[str], metadata: ClusterMetadata) -> bool:
        """Tell whether Kafka still has all that was counted from some topics."""
        lows = {p: bounds.low for p, bounds in metadata.ranges.items() if p.topic in topics}
        return all(self.first_offsets.get(p, 0) >= low for p, low in lows.items())

    def rewind(self, offsets: Mapping[Partition, int]) -> None:
        """Go back in partitions of which no event was counted."""
        for partition, offset in offsets.items():
            self._start_at(partition, offset, first_offset=offset)

    def add_partitions(self, metadata: ClusterMetadata) -> None:
        """Take on new partitions. One that appears later than its topic starts at its beginning."""
        for partition, bounds in metadata.ranges.items():
            if partition not in self.positions:
                is_late = partition.topic in self.topic_ids or partition not in metadata.starts
                offset, since = (0, 0.0) if is_late else metadata.starts[partition]
                self._start_at(partition, offset, max(offset, bounds.low), since)
                self.complete_since = max(self.complete_since, since)
        for name, topic in metadata.topics.items():
            if all(partition in self.positions for partition in metadata.partitions(name)):
                self.topic_ids[name] = topic.id
