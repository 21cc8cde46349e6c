"""One look at the cluster: which topics exist, and what their partitions hold."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from streameval.kafka.protocol import (
    EARLIEST,
    LATEST,
    Cluster,
    KafkaFaultError,
    Partition,
    Topic,
)


class Extent(NamedTuple):
    """The first offset that a partition holds, and the one after its last committed record."""

    low: int
    high: int


class Start(NamedTuple):
    offset: int
    #: From this time on, no record of the partition is missed.
    complete_since: float


@dataclass(frozen=True)
class Rewind:
    """How far back a first start reads: to a time, and at least this many messages a partition."""

    time: float
    messages: int = 0


@dataclass(frozen=True)
class Survey:
    #: On the monotonic clock, just before the first request.
    asked: float = -math.inf
    problem: KafkaFaultError | None = None
    topics: Mapping[str, Topic] = field(default_factory=dict)
    #: Partitions without a leader are left out.
    extents: Mapping[Partition, Extent] = field(default_factory=dict)
    #: Where a first start begins, for the partitions that existed then.
    starts: Mapping[Partition, Start] = field(default_factory=dict)
    cluster_id: str | None = None
    #: By topic that the cluster refuses to describe: why.
    faults: Mapping[str, KafkaFaultError] = field(default_factory=dict)

    @property
    def has_answer(self) -> bool:
        return self.asked > -math.inf and not self.problem


def partitions_of(topics: Mapping[str, Topic]) -> list[Partition]:
    return [Partition(name, n) for name, topic in topics.items() for n in topic.partitions]


def find_extents(cluster: Cluster, topics: Mapping[str, Topic]) -> dict[Partition, Extent]:
    led = [p for p in partitions_of(topics) if topics[p.topic].partitions[p.number]]
    lows, highs = cluster.offsets(led, EARLIEST), cluster.offsets(led, LATEST)
    return {p: Extent(lows[p].offset, highs[p].offset) for p in led if p in lows and p in highs}


def find_starts(
    cluster: Cluster,
    extents: Mapping[Partition, Extent],
    partitions: Collection[Partition],
    rewind: Rewind | None,
    now: float,
) -> dict[Partition, Start]:
    """Without a rewind, and where no record is new enough, reading starts at the end."""
    if rewind is None:
        return {p: Start(extents[p].high, now) for p in partitions}
    found = cluster.offsets(partitions, int(rewind.time * 1000))
    starts = {}
    for partition in partitions:
        low, high = extents[partition]
        offset, milliseconds = found.get(partition, (high, -1))
        # If the log's own start is reached, retention may have taken records that were wanted.
        since = max(rewind.time, milliseconds / 1000) if 0 < offset == low else rewind.time
        back = max(low, high - rewind.messages) if rewind.time else low
        starts[partition] = Start(min(offset, back), since)
    return starts
