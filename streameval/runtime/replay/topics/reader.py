"""Reading topics between fixed offsets. Where the service would wait for ever, this fails."""

import math
from collections.abc import Callable, Generator, Mapping
from contextlib import closing

from streameval.engine.watermark import BEHIND_SECONDS
from streameval.errors import NotYetError, StartError
from streameval.kafka.protocol import (
    Client,
    Cluster,
    KafkaClientError,
    MissingAclError,
    Partition,
    Position,
)
from streameval.runtime.clock import Clock
from streameval.runtime.pipeline import Batch
from streameval.runtime.reading.decoding import TopicDecoder
from streameval.runtime.reading.metadata import ClusterMetadata, OffsetRange, Offsets, find_ranges
from streameval.runtime.reading.ordering import OrderedReader
from streameval.runtime.replay.topics.time_filter import ALL_TIMES, TimeFilter, WantedTimes

#: After so many seconds without progress, the cluster is asked what has changed.
_LOOK_SECONDS = 2.0


class TimeRangeReader:
    """A `Source` of the `wanted` events, from the metadata's `starts` to the ends of its `ranges`.

    It fails after `timeout` seconds without progress. `on_step` is told how many offsets are done,
    and how many there are. Topic ids are compared at the end, before there is any report.
    """

    def __init__(
        self,
        client: Client,
        clock: Clock,
        metadata: ClusterMetadata,
        present: float,
        decoders: Mapping[str, TopicDecoder],
        timeout: float,
        wanted: Mapping[str, WantedTimes] | None = None,
        on_step: Callable[[int, int], None] = lambda *_: None,
    ) -> None:
        #: The cluster as it was at the start, and as it was last seen.
        self.first = self.last = metadata
        #: When the ends were taken, on the wall clock.
        self.present = present
        self._client, self._clock, self._timeout, self._on_step = client, clock, timeout, on_step
        self._ends = metadata.ends()
        wanted = wanted or dict.fromkeys(decoders, ALL_TIMES)
        self.filters = {
            topic: TimeFilter(decoder, wanted[topic], self._ends, self.present)
            for topic, decoder in decoders.items()
        }
        self.offsets = Offsets()
        self.offsets.positions = {p: Position(metadata.starts[p].offset) for p in self._ends}
        self.offsets.topic_ids = {name: topic.id for name, topic in metadata.topics.items()}
        self._reader = OrderedReader(
            client, self.offsets, self.filters, clock, BEHIND_SECONDS, patience=math.inf
        )
        #: Whether a chunk or new offset ranges have come since the last release.
        self._has_news = False
        self._assign()

    def batches(self) -> Generator[Batch, None, None]:
        """Read to the ends. Whenever no progress is made, ask the cluster what has changed."""
        clock, furthest, fault = self._clock, -1, None
        moved_at = look_at = clock.monotonic()
        try:
            while True:
                if unread := self._unread():
                    yield from self._step()
                    self._on_step(*self._done_and_total())
                if (done := self._work_done()) > furthest:
                    furthest, moved_at, fault = done, clock.monotonic(), None
                    look_at = moved_at + _LOOK_SECONDS
                elif not unread or clock.monotonic() >= look_at:
                    fault = self._refresh_metadata()
                    if not unread and not fault:
                        return
                    if clock.monotonic() >= moved_at + self._timeout:
                        raise fault or self._stalled(unread[0])
                    clock.sleep(0 if unread else _LOOK_SECONDS)
                    look_at = clock.monotonic() + _LOOK_SECONDS
        finally:
            self._reader.drop()

    def _step(self) -> list[Batch]:
        """Release what has become due, and poll once. The last watermark is the present."""
        if any(self._ranges[each].high != end for each, end in self._ends.items()):
            self._assign()
        reader, batches = self._reader, []
        with reader.retrying():
            if self._has_news and reader.buffer:
                batches.append(reader.release(math.nextafter(self._clock.monotonic(), math.inf)))
            self._has_news = reader.read()
        if (trouble := reader.trouble) and isinstance(trouble.cause, NotYetError):
            raise StartError(str(trouble.cause))
        if self._unread():
            return batches
        return [Batch.joined([*batches, Batch(watermark=self.present)])]

    def _assign(self) -> None:
        """Tell the reader where the range ends, and how far retention has got."""
        self._ranges = {
            each: OffsetRange(self.last.ranges.get(each, first).low, self._ends[each])
            for each, first in self.first.ranges.items()
        }
        topics, self._has_news = self.first.readable_topics, True
        self._reader.assign([each for each in self._ends if each.topic in topics], self._ranges)

    def _unread(self) -> list[Partition]:
        """List the unfinished partitions, beginning with those that don't wait for another."""
        positions, held = self.offsets.positions, self._reader.held
        unread = [each for each, end in self._ends.items() if positions[each].offset < end]
        return sorted(unread, key=held.__contains__)

    def _done_and_total(self) -> tuple[int, int]:
        """Give how many offsets are done, and how many there are."""
        starts, positions = self.first.starts, self.offsets.positions
        first = sum(start.offset for start in starts.values())
        done = sum(min(end, positions[each].offset) for each, end in self._ends.items())
        return done - first, sum(self._ends.values()) - first

    def _work_done(self) -> int:
        """Give a number that grows as messages are decoded, and again as they are released."""
        decoded = (each for seen in self.filters.values() for each in seen.decoded.items())
        return self._done_and_total()[0] + sum(min(at, self._ends[each]) for each, at in decoded)

    def _refresh_metadata(self) -> KafkaClientError | None:
        """Fetch new metadata. Return an error that may pass, and raise if a topic is gone."""
        try:
            with closing(self._client.cluster()) as cluster:
                self.last = fetch_metadata(cluster, list(self.filters))
        except KafkaClientError as fault:
            return fault
        gone = [name for name in self.filters if name not in self.last.topics]
        for topic in (*gone, *self.offsets.replaced(self.last)):
            raise StartError(f"topic {topic} was deleted while it was read")
        self._assign()
        return None

    def _stalled(self, partition: Partition) -> StartError:
        require_readable(self.last, list(self.filters))
        offset, trouble = self.offsets.positions[partition].offset, self._reader.trouble
        cause = f" ({trouble.cause})" if trouble else ""
        return StartError(
            f"topic {partition.topic} partition {partition.number} has given nothing for "
            f"{self._timeout:g} s, at offset {offset} of {self._ends[partition]}{cause}; "
            "check the brokers, or raise --stall-timeout"
        )


def fetch_metadata(cluster: Cluster, names: list[str]) -> ClusterMetadata:
    topics = cluster.describe(names)
    return ClusterMetadata(
        topics=topics, ranges=find_ranges(cluster, topics), cluster_id=cluster.id()
    )


def require_readable(metadata: ClusterMetadata, names: list[str]) -> None:
    for name in names:
        if name not in metadata.topics:
            raise StartError(f"topic {name} does not exist; check its name")
        if "Read" in metadata.topics[name].denied:
            raise MissingAclError("Read", f"topic {name}")
    for name in metadata.topics:
        for _, number in metadata.leaderless(name):
            raise StartError(f"topic {name} partition {number} has no leader; check the brokers")
