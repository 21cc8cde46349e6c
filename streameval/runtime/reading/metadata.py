"""Cluster metadata: which topics exist, which offsets their partitions hold, and where to start."""

import logging
import math
import threading
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from contextlib import closing
from dataclasses import dataclass, field
from typing import NamedTuple

from streameval.config.config import Config
from streameval.kafka.protocol import (
    EARLIEST,
    LATEST,
    Client,
    Cluster,
    HangError,
    KafkaClientError,
    Partition,
    Position,
    Topic,
)
from streameval.runtime.clock import Clock

log = logging.getLogger(__name__)
_REFRESH_SECONDS = 1.0


class OffsetRange(NamedTuple):
    """The first offset that a partition holds, and the one after its last committed record."""

    low: int
    high: int


class StartOffset(NamedTuple):
    """The offset at which reading begins in a partition that has no saved position."""

    offset: int
    #: From this time on, no record of the partition is missed.
    complete_since: float


class Rewind(NamedTuple):
    """How far back a first start reads: to a time, and at least this many messages a partition."""

    time: float
    messages: int = 0


@dataclass(frozen=True)
class ClusterMetadata:
    """What the cluster has said about some topics at one moment, or why it could not be asked."""

    #: The time on the monotonic clock, just before the first request.
    asked: float = -math.inf
    problem: KafkaClientError | None = None
    topics: Mapping[str, Topic] = field(default_factory=dict)
    #: Partitions without a leader are left out.
    ranges: Mapping[Partition, OffsetRange] = field(default_factory=dict)
    #: Where a first start begins, for the partitions that existed then.
    starts: Mapping[Partition, StartOffset] = field(default_factory=dict)
    cluster_id: str | None = None
    #: The error for each topic that the cluster refuses to describe.
    topic_errors: Mapping[str, KafkaClientError] = field(default_factory=dict)

    @property
    def has_answer(self) -> bool:
        return self.asked > -math.inf and not self.problem

    @property
    def readable_topics(self) -> set[str]:
        """The topics that exist, and that the ACLs let this user read."""
        return {name for name, topic in self.topics.items() if "Read" not in topic.denied}

    def partitions(self, topic: str) -> list[Partition]:
        numbers = self.topics[topic].partitions if topic in self.topics else ()
        return [Partition(topic, number) for number in numbers]

    def leaderless(self, topic: str) -> list[Partition]:
        """List a topic's partitions that no broker has given the offsets of."""
        return [partition for partition in self.partitions(topic) if partition not in self.ranges]

    def has_whole(self, topic: str) -> bool:
        """Tell whether a topic exists, and the offsets of all its partitions are known."""
        return bool(self.partitions(topic)) and not self.leaderless(topic)

    def ends(self) -> dict[Partition, int]:
        return {partition: bounds.high for partition, bounds in self.ranges.items()}

    def first_offsets(self) -> dict[Partition, int]:
        """Give the offset at which each partition is read if it has no saved position."""
        return {
            partition: self.starts[partition].offset if partition in self.starts else bounds.low
            for partition, bounds in self.ranges.items()
        }


def partitions_of(topics: Mapping[str, Topic]) -> list[Partition]:
    return [Partition(name, n) for name, topic in topics.items() for n in topic.partitions]


def find_ranges(cluster: Cluster, topics: Mapping[str, Topic]) -> dict[Partition, OffsetRange]:
    led = [p for p in partitions_of(topics) if topics[p.topic].partitions[p.number]]
    lows, highs = cluster.offsets(led, EARLIEST), cluster.offsets(led, LATEST)
    return {
        p: OffsetRange(lows[p].offset, highs[p].offset) for p in led if p in lows and p in highs
    }


def find_starts(
    cluster: Cluster,
    ranges: Mapping[Partition, OffsetRange],
    partitions: Collection[Partition],
    rewind: Rewind | None,
    now: float,
) -> dict[Partition, StartOffset]:
    """Find where to start. Without a rewind, and where no record is new enough, it is the end."""
    if rewind is None:
        return {p: StartOffset(ranges[p].high, now) for p in partitions}
    found = cluster.offsets(partitions, int(rewind.time * 1000))
    starts = {}
    for partition in partitions:
        low, high = ranges[partition]
        offset, milliseconds = found.get(partition, (high, -1))
        # If the log's own start is reached, retention may have taken records that were wanted.
        since = max(rewind.time, milliseconds / 1000) if 0 < offset == low else rewind.time
        back = max(low, high - rewind.messages) if rewind.time else low
        starts[partition] = StartOffset(min(offset, back), since)
    return starts


def _first_rewind(config: Config, now: float) -> Rewind | None:
    """Tell how far back --start goes in partitions that have no saved position."""
    windows = config.windows()
    if config.service.start == "latest":
        return None
    if config.service.start == "earliest" or not windows:  # the longest window is then `all`
        return Rewind(0)
    # In a join, a label at the window's start may be for a prediction from one horizon before.
    return Rewind(
        max(0.0, now - max(window.seconds for window in windows) - config.horizon()),
        max(window.events for window in windows),
    )


class Offsets:
    """How far each partition has been counted, and how that compares with the cluster's offsets."""

    def __init__(self) -> None:
        self.positions: dict[Partition, Position] = {}
        #: The ids of the topics that the positions belong to.
        self.topic_ids: dict[str, str | None] = {}
        #: How many messages were deleted before they were read.
        self.skipped: Counter[Partition] = Counter()

    def offsets_of(self, partitions: Iterable[Partition]) -> dict[Partition, int]:
        return {partition: self.positions[partition].offset for partition in partitions}

    def lags(self, ranges: Mapping[Partition, OffsetRange]) -> dict[Partition, int]:
        """Give the lag of the partitions in `ranges` only, since a stale lag could look healthy."""
        return {
            partition: max(0, bounds.high - self.positions[partition].offset)
            for partition, bounds in ranges.items()
            if partition in self.positions
        }

    def replaced(self, metadata: ClusterMetadata) -> list[str]:
        """List the topics that were deleted and made again under the same name."""
        return [
            name
            for name, topic in metadata.topics.items()
            if topic.id and self.topic_ids.get(name) not in (None, topic.id)
        ]

    def rescue(self, partition: Partition, fork: int | None, bounds: OffsetRange) -> None:
        """Move a position that is out of range to the nearest one that the log holds.

        `fork` is the offset at which a truncated log diverges from what was read, if known.
        """
        offset = self.positions[partition].offset
        where = f"topic {partition.topic} partition {partition.number}"
        if offset < bounds.low:
            resume = bounds.low
            self.skipped[partition] += resume - offset
            log.warning(
                "%s: %d messages expired before they were read; going on at offset %d",
                *(where, resume - offset, resume),
            )
        elif fork is not None or offset > bounds.high:
            # Without ids, a log that has shrunk is most likely a new topic of the same name.
            end = bounds.high if self.topic_ids.get(partition.topic) else bounds.low
            resume = end if fork is None else min(offset, max(bounds.low, fork))
            log.warning(
                "%s: the broker lost messages that were counted, up to offset %d; going on at %d",
                *(where, offset, resume),
            )
        else:
            resume = offset
        self.positions[partition] = Position(resume)


class MetadataWatcher:
    """Fetches metadata every second on a thread, so that reading never waits for an answer."""

    def __init__(
        self, client: Client, topics: Collection[str], config: Config, clock: Clock
    ) -> None:
        #: The latest metadata. It is replaced and never changed, so any thread may read it.
        self.metadata = ClusterMetadata()
        self._client, self._topics, self._clock = client, topics, clock
        self._rewind = _first_rewind(config, clock.time())
        #: The partitions that each topic had when the cluster first described it.
        self._first_partitions: list[Partition] = []
        self._undescribed = set(topics)
        self._starts: dict[Partition, StartOffset] = {}
        #: Setting this asks for a fetch that begins afterward.
        self.is_wanted = threading.Event()
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name="watcher", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._stopping.set()
        self.is_wanted.set()
        if self._thread.is_alive():
            self._thread.join(0.5)

    def refresh(self, timeout: float) -> None:
        """Ask for a fetch that begins now, and wait up to `timeout` seconds for its result."""
        begun = self._clock.monotonic()
        self.is_wanted.set()
        while self.metadata.asked < begun and self._clock.monotonic() < begun + timeout:
            self._clock.sleep(0.005)

    def _run(self) -> None:
        while not self._stopping.is_set():
            last = None
            try:
                # A new connection after each failure: it has no back-off and no stale addresses.
                with closing(self._client.cluster()) as cluster:
                    while not self._stopping.is_set():
                        self.is_wanted.clear()
                        last = self.look(cluster, last)
                        self.is_wanted.wait(_REFRESH_SECONDS)
            except Exception as error:
                self._note_failure(error, is_first=last is not None)

    def _note_failure(self, error: Exception, is_first: bool) -> None:
        problem = error if isinstance(error, KafkaClientError) else KafkaClientError(repr(error))
        log.debug("a survey failed: %s", error, exc_info=problem is not error)
        # A leader change fails one fetch, so the first failure after a success isn't published.
        if not is_first or isinstance(problem, HangError):
            self.metadata = ClusterMetadata(self._clock.monotonic(), problem)
        self._stopping.wait(_REFRESH_SECONDS / 2 if is_first else _REFRESH_SECONDS)

    def look(self, cluster: Cluster, last: ClusterMetadata | None = None) -> ClusterMetadata:
        """Fetch and publish metadata. `last` is what the same connection gave before.

        A topic that the cluster refuses to describe is left out, so that the others can be read.
        """
        asked, now = self._clock.monotonic(), self._clock.time()
        topic_errors: dict[str, KafkaClientError] = {}
        while True:
            try:
                names = [name for name in self._topics if name not in topic_errors]
                topics = cluster.describe(names)
                break
            except KafkaClientError as problem:
                if not problem.topic or len(topic_errors) + 1 == len(self._topics):
                    raise
                topic_errors[problem.topic] = problem
        # Another cluster would have other topic ids, so ask for its id only if the topics change.
        cluster_id = last.cluster_id if last and last.topics == topics else cluster.id()
        ranges = find_ranges(cluster, topics)
        self._first_partitions += (p for p in partitions_of(topics) if p.topic in self._undescribed)
        self._undescribed &= topic_errors.keys()
        if new := [p for p in self._first_partitions if p in ranges and p not in self._starts]:
            self._starts = self._starts | find_starts(cluster, ranges, new, self._rewind, now)
        self.metadata = ClusterMetadata(
            asked, None, topics, ranges, self._starts, cluster_id, topic_errors
        )
        return self.metadata
