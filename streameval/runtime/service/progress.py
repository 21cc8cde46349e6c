"""How far each partition has been counted. It changes only together with the counts."""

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
from streameval.runtime.reading.metadata import ClusterMetadata, Offsets, StartOffset, partitions_of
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
        #: The topics whose state was saved before `model_name` and `model_version` were guessed.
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
        self._highs: dict[Partition, int] = {}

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
        self.positions = {Partition(*row[:2]): Position(*row[2:]) for row in saved["positions"]}
        self.first_offsets = {Partition(*row[:2]): row[2] for row in saved["first_offsets"]}
        self.bookmarks = {Partition(*row[:2]): Bookmark(*row[2:]) for row in saved["bookmarks"]}
        self.rejected = {topic: Counter(counts) for topic, counts in saved["rejected"].items()}
        self.last_read, self.complete_since = saved["last_read"], saved["complete_since"]
        self.joins, self.has_counted = saved["joins"], saved["has_counted"]
        self.keep_names = saved["keep_names"]
        self.quality.load(saved["quality"])

    def pass_on_names(self, topics: Collection[str]) -> list[str]:
        """Return `keep_names`. If one of them is no longer read, first add all new `topics`."""
        if any(topic in self.keep_names and topic not in topics for topic in self.topics):
            self.keep_names += (
                topic for topic in topics if topic not in {*self.topics, *self.keep_names}
            )
        return self.keep_names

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
            self.skipped[partition] += max(0, self._highs.pop(partition, 0) - offset)
        self.topic_ids[topic] = metadata.topics[topic].id
        self._go_on_elsewhere({p: 0 for p in metadata.ranges if p.topic == topic})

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
        self._go_on_elsewhere(offsets)
        self.topic_ids |= {topic: metadata.topics[topic].id for topic, _ in offsets}

    def _go_on_elsewhere(self, offsets: Mapping[Partition, int]) -> None:
        for partition, offset in offsets.items():
            self.positions[partition], self.first_offsets[partition] = Position(offset), -1
            self.bookmarks[partition] = Bookmark()

    def move_bookmark(self, partition: Partition, timestamps: Ints) -> None:
        """Move a partition's bookmark past messages that have these timestamps."""
        self.bookmarks[partition] = self.bookmarks.get(partition, Bookmark()).after(timestamps)

    def bookmarks_of(self, topic: str) -> dict[int, Bookmark]:
        return {p.number: bookmark for p, bookmark in self.bookmarks.items() if p.topic == topic}

    def counted_until(self, topic: str) -> float:
        """Estimate the time before which a topic's messages are counted, over all partitions."""
        latest = max(self.bookmarks_of(topic).values(), default=Bookmark())
        # Half a millisecond more keeps the result from being rounded down to the one before.
        following = (latest.milliseconds + bool(latest.messages) + 0.5) / 1000
        return min(following, self.last_read.get(topic, math.inf))

    def beginnings(
        self, topics: Collection[str], metadata: ClusterMetadata
    ) -> dict[Partition, int]:
        """Find where counting began in some topics, or where --start begins if that is earlier."""
        beginnings = {}
        for partition, position in self.readable(metadata).items():
            if partition.topic in topics and partition in metadata.ranges:
                offset = self.first_offsets.get(partition, position.offset)
                if start := metadata.starts.get(partition):
                    offset = min(offset, start.offset)
                beginnings[partition] = max(offset, metadata.ranges[partition].low)
        return beginnings

    def is_retained(self, topics: Collection[str], metadata: ClusterMetadata) -> bool:
        """Tell whether Kafka still has all that was counted from some topics."""
        ranges = (each for each in metadata.ranges.items() if each[0].topic in topics)
        return all(self.first_offsets.get(p, 0) >= bounds.low for p, bounds in ranges)

    def rewind(self, offsets: Mapping[Partition, int]) -> None:
        """Go back in partitions of which no event was counted."""
        for partition, offset in offsets.items():
            self.positions[partition], self.first_offsets[partition] = Position(offset), offset
            self.bookmarks[partition] = Bookmark()

    def follow(self, metadata: ClusterMetadata) -> None:
        """Take on new partitions. One that appears later than its topic starts at its beginning."""
        for partition, bounds in metadata.ranges.items():
            if partition not in self.positions:
                start = metadata.starts.get(partition)
                if not start or partition.topic in self.topic_ids:
                    start = StartOffset(0, 0)
                self.positions[partition] = Position(start.offset)
                self.first_offsets[partition] = max(start.offset, bounds.low)
                self.bookmarks[partition] = Bookmark(round(1000 * start.complete_since))
                self.complete_since = max(self.complete_since, start.complete_since)
            self._highs[partition] = bounds.high
        for name, topic in metadata.topics.items():
            if all(Partition(name, number) in self.positions for number in topic.partitions):
                self.topic_ids[name] = topic.id

    def readable(self, metadata: ClusterMetadata) -> dict[Partition, Position]:
        return {p: self.positions[p] for p in partitions_of(metadata.topics) if p in self.positions}
