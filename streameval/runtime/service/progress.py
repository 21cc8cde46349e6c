"""How far each partition has been counted. It changes only together with the counts."""

import logging
import math
from collections import Counter
from collections.abc import Collection, Iterable, Mapping

from streameval.arrays import Ints
from streameval.decode.receipt import Receipt
from streameval.errors import Reason
from streameval.kafka.protocol import Partition, Position
from streameval.runtime.reading.quality import TopicQuality
from streameval.runtime.reading.survey import Extent, Start, Survey, partitions_of
from streameval.runtime.service.bookmark import Bookmark
from streameval.state.format import SavedProgress

log = logging.getLogger(__name__)


class Progress:
    def __init__(self, quality: TopicQuality) -> None:
        self.quality = quality
        #: As in `SavedProgress`.
        self.keep_names: list[str] = []
        self.positions: dict[Partition, Position] = {}
        #: Where counting began, as far as that is known.
        self.first_offsets: dict[Partition, int] = {}
        self.bookmarks: dict[Partition, Bookmark] = {}
        #: By topic.
        self.rejected: dict[str, Counter[Reason]] = {}
        self.topic_ids: dict[str, str | None] = {}
        self.cluster_id: str | None = None
        #: The topics that were last read, and whether they held tallies.
        self.topics: list[str] = []
        self.of_tallies = False
        #: By topic that has given events, when the last of them was read.
        self.last_read: dict[str, float] = {}
        #: By topic that has given events or rejects: whether any event of it was counted.
        self.has_counted: dict[str, bool] = {}
        #: From this time on, no record was missed.
        self.complete_since = 0.0
        #: By topic of labels, the name of its join's store.
        self.joins: dict[str, str] = {}
        self.skipped: Counter[Partition] = Counter()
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
        """Which topics keep their models' names, with any that take the place of such a one."""
        if any(topic in self.keep_names and topic not in topics for topic in self.topics):
            self.keep_names += (
                own for own in topics if own not in {*self.topics, *self.keep_names}
            )
        return self.keep_names

    def note(self, receipt: Receipt) -> None:
        """Of one of its own topics."""
        self.rejected.setdefault(receipt.topic, Counter()).update(receipt.rejected)
        if receipt.events:
            self.has_counted[receipt.topic] = True
        elif receipt.rejected.keys() - {"tombstone"}:
            self.has_counted.setdefault(receipt.topic, False)

    def replaced(self, survey: Survey) -> list[str]:
        """Topics that were deleted and made again under the same name."""
        return [
            name
            for name, topic in survey.topics.items()
            if topic.id and self.topic_ids.get(name) not in (None, topic.id)
        ]

    def restart(self, topic: str, survey: Survey) -> None:
        """Forget the positions in a replaced topic: its offsets mean something else now."""
        log.warning("topic %s was deleted and made again; reading it from its beginning", topic)
        for partition in [p for p in self.positions if p.topic == topic]:
            offset = self.positions.pop(partition).offset
            self.bookmarks.pop(partition, None)
            self.skipped[partition] += max(0, self._highs.pop(partition, 0) - offset)
        self.topic_ids[topic] = survey.topics[topic].id
        self._go_on_elsewhere({p: 0 for p in survey.extents if p.topic == topic})

    def move(
        self, forgotten: Collection[str], offsets: Mapping[Partition, int], survey: Survey
    ) -> None:
        """Give up the positions in some topics, for offsets in the topics of a survey."""
        self.positions = {p: at for p, at in self.positions.items() if p.topic not in forgotten}
        self.bookmarks = {p: at for p, at in self.bookmarks.items() if p.topic not in forgotten}
        for topic in forgotten:
            self.topic_ids.pop(topic, None)
            self.last_read.pop(topic, None)
        self._go_on_elsewhere(offsets)
        self.topic_ids |= {topic: survey.topics[topic].id for topic, _ in offsets}

    def _go_on_elsewhere(self, offsets: Mapping[Partition, int]) -> None:
        for partition, offset in offsets.items():
            self.positions[partition], self.first_offsets[partition] = Position(offset), -1
            self.bookmarks[partition] = Bookmark()

    def move_bookmarks(self, counted: Iterable[tuple[Partition, Ints]]) -> None:
        """Move each partition's bookmark past messages that have these timestamps."""
        for partition, timestamps in counted:
            self.bookmarks[partition] = self.bookmarks.get(partition, Bookmark()).after(timestamps)

    def bookmarks_of(self, topic: str) -> dict[int, Bookmark]:
        return {p.number: bookmark for p, bookmark in self.bookmarks.items() if p.topic == topic}

    def counted_until(self, topic: str) -> float:
        """Give the time before which a topic's messages are counted, as far as one time can."""
        latest = max(self.bookmarks_of(topic).values(), default=Bookmark())
        # Half a millisecond more keeps the result from being rounded down to the one before.
        following = (latest.milliseconds + bool(latest.messages) + 0.5) / 1000
        return min(following, self.last_read.get(topic, math.inf))

    def beginnings(self, topics: Collection[str], survey: Survey) -> dict[Partition, int]:
        """Find where counting began in some topics, or where --start begins if that is earlier."""
        beginnings = {}
        for partition, position in self.readable(survey).items():
            if partition.topic in topics and partition in survey.extents:
                offset = self.first_offsets.get(partition, position.offset)
                if start := survey.starts.get(partition):
                    offset = min(offset, start.offset)
                beginnings[partition] = max(offset, survey.extents[partition].low)
        return beginnings

    def is_retained(self, topics: Collection[str], survey: Survey) -> bool:
        """Tell whether Kafka still has all that was counted from some topics."""
        extents = (each for each in survey.extents.items() if each[0].topic in topics)
        return all(self.first_offsets.get(p, 0) >= extent.low for p, extent in extents)

    def rewind(self, offsets: Mapping[Partition, int]) -> None:
        """Go back in partitions of which no event was counted."""
        for partition, offset in offsets.items():
            self.positions[partition], self.first_offsets[partition] = Position(offset), offset
            self.bookmarks[partition] = Bookmark()

    def follow(self, survey: Survey) -> None:
        """Take on new partitions. One that appears later than its topic starts at its beginning."""
        for partition, extent in survey.extents.items():
            if partition not in self.positions:
                start = survey.starts.get(partition)
                if not start or partition.topic in self.topic_ids:
                    start = Start(0, 0)
                self.positions[partition] = Position(start.offset)
                self.first_offsets[partition] = max(start.offset, extent.low)
                self.bookmarks[partition] = Bookmark(round(1000 * start.complete_since))
                self.complete_since = max(self.complete_since, start.complete_since)
            self._highs[partition] = extent.high
        for name, topic in survey.topics.items():
            if all(Partition(name, number) in self.positions for number in topic.partitions):
                self.topic_ids[name] = topic.id

    def rescue(self, partition: Partition, fork: int | None, extent: Extent) -> None:
        """Move a position that the log doesn't hold to the nearest one that it does."""
        offset = self.positions[partition].offset
        where = f"topic {partition.topic} partition {partition.number}"
        if offset < extent.low:
            resume = extent.low
            self.skipped[partition] += resume - offset
            log.warning(
                "%s: %d messages expired before they were read; going on at offset %d",
                *(where, resume - offset, resume),
            )
        elif fork is not None or offset > extent.high:
            # Without ids, a log that has shrunk is most likely a new topic of the same name.
            end = extent.high if self.topic_ids.get(partition.topic) else extent.low
            resume = end if fork is None else min(offset, max(extent.low, fork))
            log.warning(
                "%s: the broker lost messages that were counted, up to offset %d; going on at %d",
                *(where, offset, resume),
            )
        else:
            resume = offset
        self.positions[partition] = Position(resume)

    def readable(self, survey: Survey) -> dict[Partition, Position]:
        return {p: self.positions[p] for p in partitions_of(survey.topics) if p in self.positions}

    def lags(self, survey: Survey) -> dict[Partition, int]:
        """Only where the survey tells: an old figure would look like health."""
        return {
            partition: max(0, extent.high - self.positions[partition].offset)
            for partition, extent in survey.extents.items()
            if partition in self.positions
        }
