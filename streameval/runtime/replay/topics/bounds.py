"""From a stretch of time to the events and offsets that each topic has of it."""

import math
from collections.abc import Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, replace
from typing import NamedTuple

from streameval.config.inputs import Input
from streameval.config.stretch import Stretch
from streameval.errors import StartError
from streameval.events.intake import MAX_SECONDS_AHEAD
from streameval.events.times import Interval
from streameval.kafka.protocol import (
    LATEST,
    Client,
    Cluster,
    MissingRightError,
    Partition,
)
from streameval.runtime.reading.survey import (
    Rewind,
    Start,
    Survey,
    find_extents,
    find_starts,
    partitions_of,
)


class Wanted(NamedTuple):
    """The times of a topic's events that are read. A join needs some from around the stretch."""

    stretch: Interval
    predictions: Interval
    labels: Interval
    #: Of all that is read.
    whole: Interval
    #: Pairs are missed unless the topic goes back this far.
    needed_from: float

    @classmethod
    def of(cls, stretch: Stretch, source: Input) -> "Wanted":
        since, until, horizon = stretch.since, stretch.until, source.horizon()
        # With those before the stretch, a repeat is told from a first prediction.
        predictions = Interval(since - horizon, until)
        if source.reading.join_time == "prediction":
            labels, needed_from = Interval(since - horizon, until + horizon), since
        else:  # a label may have come a horizon before the first of those predictions
            labels, needed_from = Interval(since - 2 * horizon, until), since - horizon
        whole = labels if source.has_labels else predictions
        return cls(Interval(since, until), predictions, labels, whole, needed_from)


@dataclass(frozen=True)
class Bounds:
    #: Its `starts` and the ends of its `extents` are what is read.
    survey: Survey
    #: On the wall clock, just after the ends were taken.
    time: float
    #: Partitions that have lost records and don't go back far enough, with the time that they do.
    shortened: Mapping[Partition, float]


def look(cluster: Cluster, names: list[str]) -> Survey:
    topics = cluster.describe(names)
    return Survey(topics=topics, extents=find_extents(cluster, topics), cluster_id=cluster.id())


def require_readable(survey: Survey, names: list[str]) -> None:
    for name in names:
        if name not in survey.topics:
            raise StartError(f"topic {name} does not exist; check its name")
        if "Read" in survey.topics[name].denied:
            raise MissingRightError("Read", f"topic {name}")
    for topic, number in partitions_of(survey.topics):
        if Partition(topic, number) not in survey.extents:
            raise StartError(f"topic {topic} partition {number} has no leader; check the brokers")


def find_bounds(
    cluster: Cluster, survey: Survey, wanted: Mapping[str, Wanted], now: float
) -> Bounds:
    """Kafka finds offsets by the records' times, and an event's own may be a little ahead."""
    starts: dict[Partition, Start] = {}
    for topic, own in wanted.items():
        partitions = partitions_of({topic: survey.topics[topic]})
        rewind = Rewind(max(0, own.whole.start - MAX_SECONDS_AHEAD))
        starts |= find_starts(cluster, survey.extents, partitions, rewind, now)
    cut = [partition for partition, extent in survey.extents.items() if extent.low > 0]
    firsts = cluster.offsets(cut, 0)
    oldest = {each: firsts[each].time / 1000 if each in firsts else now for each in cut}
    shortened = {each: at for each, at in oldest.items() if at >= wanted[each.topic].needed_from}
    return Bounds(replace(survey, starts=starts), now, shortened)


def held_back(
    uncommitted: Client, bounds: Bounds, last: Survey, wanted: Mapping[str, Wanted]
) -> Iterator[Partition]:
    """Partitions in which one transaction was open all along, and hid records of the stretch.

    `uncommitted` sees past open transactions, and `last` is from the end of the reading.
    """
    unmoved = _ends(bounds.survey).items() & _ends(last).items()
    with closing(uncommitted.cluster()) as cluster:
        for topic, own in wanted.items():
            ends = {each: end for each, end in unmoved if each.topic == topic}
            written = cluster.offsets(ends, LATEST)
            if own.whole.end < bounds.time:
                written |= cluster.offsets(ends, math.ceil(1000 * own.whole.end))
            yield from (each for each, at in written.items() if at.offset > ends[each])


def _ends(survey: Survey) -> dict[Partition, int]:
    return {partition: extent.high for partition, extent in survey.extents.items()}
