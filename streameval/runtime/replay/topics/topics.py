"""Evaluates a time range of topics, which messages call a "stretch", and warns of gaps in it.

It joins no consumer group, and stores nothing.
"""

import math
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import Any

from streameval.arrays import Ints
from streameval.caveat import FEW, Caveat, Code
from streameval.config.config import Config
from streameval.config.fields import fields_of
from streameval.config.inputs import FILES
from streameval.config.time_range import TimeRange, in_words, shown
from streameval.decode.fields import Fields
from streameval.errors import UsageError
from streameval.events.raw import Column, RawColumns
from streameval.events.times import DELAY_BOUNDS, MAX_SECONDS_AHEAD, NEVER, Interval
from streameval.join.activity import SIDES, JoinActivity
from streameval.join.joiner import Joins
from streameval.join.spec import DEFAULT_MAX_EVENTS
from streameval.kafka.protocol import LATEST, Client, Cluster, Partition
from streameval.kafka.records import Records
from streameval.runtime.clock import Clock
from streameval.runtime.pipeline import Batch, Pipeline
from streameval.runtime.reading.decoding import TopicDecoder
from streameval.runtime.reading.metadata import ClusterMetadata, Rewind, StartOffset, find_starts
from streameval.runtime.replay.source import Rejects, Replay, join_notes, line_of
from streameval.runtime.replay.topics.label_files import LabelFiles
from streameval.runtime.replay.topics.reader import (
    TimeRangeReader,
    fetch_metadata,
    require_readable,
)
from streameval.runtime.replay.topics.time_filter import WantedTimes
from streameval.runtime.replay.whole_rows import Found, RowPicker
from streameval.runtime.wiring import (
    explaining_kafka_errors,
    make_client,
    make_decoders,
    start_temporary_joins,
)

_INCOMPLETE: Code = "incomplete_stretch"
_PARTITIONS_SHOWN = 12
#: Without --join-horizon, a join is at first read from this many seconds before the range.
_LOOK_BACK = 7 * 86_400


class ReadTooLittleError(Exception):
    """Events from before those that were read may change the pairs. Read again, `in_full`."""


class TopicReplay(Replay):
    """The events of some topics between --since and --until, and what may be missing of them.

    `show` is told how many offsets are done, and how many there are. With `in_full`, a join is
    read from a whole horizon before the range.
    """

    def __init__(
        self,
        config: Config,
        show: Callable[[int, int], None],
        labels: LabelFiles | None = None,
        in_full: bool = False,
        connect: Callable[[Config], Client] = make_client,
        clock: Clock = time,
    ) -> None:
        self._config, self._show, self._connect, self._clock = config, show, connect, clock
        self._given_range = TimeRange.of(config, clock.time())
        self._labels, self._zone = labels, config.reading.zone()
        look_back = math.inf if in_full else _LOOK_BACK
        self._wanted = {
            topic: WantedTimes.of(self._given_range, config.inputs[topic], look_back)
            for topic in config.topic_list()
        }
        # As with files, only the temporary space limits a store, unless the user has set a cap.
        self._joins = {
            name: replace(spec, max_events=math.inf)
            if spec.max_events == DEFAULT_MAX_EVENTS
            else spec
            for name, spec in config.join_specs().items()
        }
        self.names, self.rejects = list(self._wanted), Rejects()

    def start(self, pipeline: Pipeline) -> bool:
        self._pipeline = pipeline
        seen = set[Column]()
        decoders = make_decoders(self._config, pipeline, forgets=False, seen=seen)
        if self._labels:
            spec = self._joins[FILES]
            self._joins[FILES] = self._labels.open(
                pipeline, self.rejects, seen, self._given_range, spec
            )
        client = self._client = self._connect(self._config)
        with explaining_kafka_errors(self._config), closing(client.cluster()) as cluster:
            metadata = fetch_metadata(cluster, self.names)
            require_readable(metadata, self.names)
            self._now = now = self._clock.time()
            metadata = replace(metadata, starts=self._find_starts(cluster, metadata, now))
            self._shortened = self._find_shortened(cluster, metadata, now)
        if pipeline.places:  # A sample goes by places, which must not depend on the polls.
            for partition in sorted(metadata.ranges):
                pipeline.places.number(partition)
        self._reader = self._reader_of(metadata, decoders)
        self._times = self._given_range.up_to(now)
        return True  # a record has a time, if its event has none

    def batches(self) -> Iterator[Batch]:
        engine = self._pipeline.engine
        engine.joins = Joins(self._given_range.times)
        batches = self._pipeline.gathered(self._reader)
        start_temporary_joins(engine, self._joins)
        with explaining_kafka_errors(self._config):
            for batch in self._labels.among(batches) if self._labels else batches:
                yield batch
                # Only joins follow the watermark here, or alarms would depend on the batch sizes.
                engine.finish_join(batch.watermark)

    def finish(self) -> None:
        activity = self._pipeline.engine.joins.activity()
        if activity and self._may_have_read_too_little(activity):
            raise ReadTooLittleError
        with explaining_kafka_errors(self._config):
            self.gaps = list(self._find_gaps(activity))
        if all(model.is_empty for model in self._pipeline.engine.models.values()):
            raise UsageError("\n".join(self._why_empty()))
        self.notes = [f"read {', '.join(self.names)} {self._in_words}"]
        if activity:
            self.notes += join_notes(activity)
        if ignored := self.rejects.ignored.total():
            self.notes.append(f"ignored by --where, or for having no event: {ignored:,}")
        silent = filter(self._is_silent, self.names)
        self.objections = [f"topic {topic} has no event in the stretch" for topic in silent]
        self.notes += self.objections
        since, until = self.time_range = self._times
        self.end = self._given_range.last_moment(self._now)
        self.guessed = {topic: found.guessed for topic, found in self.rejects.findings.items()}
        self.observed = Interval(min(until, max([since, *self._shortened.values()])), until)
        if self._labels:
            self._labels.finish(self)

    def _read_again(self, picker: RowPicker) -> Iterator[Found]:
        """Read the topics that have wanted events, between the same offsets as before."""
        yield from self._labels.read_again(picker) if self._labels else ()
        config, places, first = self._config, self._pipeline.places, self._reader.first
        assert places
        found: list[Found] = []

        def pick(fields: Fields, records: Records, raw: RawColumns, at: Ints) -> None:
            def source(origin: int) -> dict[str, Any]:
                partition, offset = records.place(origin)
                return {"topic": records.topic, "partition": partition, "offset": offset}

            found.extend(picker.pick(raw, at, fields, source))

        for topic, decoder in make_decoders(config, self._pipeline, forgets=False).items():
            if picker.is_done or not any(
                picker.wants(places.number(p)) for p in first.partitions(topic)
            ):
                continue
            decoder.on_read = partial(pick, fields_of(config, config.inputs[topic], topic))
            of_topic = replace(
                first,
                topics={topic: first.topics[topic]},
                ranges={each: first.ranges[each] for each in first.partitions(topic)},
                starts={each: first.starts[each] for each in first.partitions(topic)},
            )
            reader = self._reader_of(of_topic, {topic: decoder})
            with explaining_kafka_errors(config), closing(reader.batches()) as batches:
                for _ in batches:
                    yield from found
                    found.clear()
                    if picker.is_done:
                        break

    def _reader_of(
        self, metadata: ClusterMetadata, decoders: Mapping[str, TopicDecoder]
    ) -> TimeRangeReader:
        timeout, shared = self._config.service.stall_seconds(), (self._wanted, self._show)
        return TimeRangeReader(
            self._client, self._clock, metadata, self._now, decoders, timeout, *shared
        )

    def _may_have_read_too_little(self, activity: JoinActivity) -> bool:
        """Tell whether labels seem to come before their predictions, and older records are unread.

        An unread prediction's label may go to the next one of its id, and be corrected later.
        """
        since, inputs = self._times.start, self._config.inputs
        has_more = any(
            wanted.whole.start > since - inputs[topic].horizon() and self._skips_records(topic)
            for topic, wanted in self._wanted.items()
        )
        pairs = sum(model.matches for model in activity.models.values())
        doubtful = sum(model.corrections + model.delays[0] for model in activity.models.values())
        return has_more and doubtful >= FEW * pairs

    def _find_starts(
        self, cluster: Cluster, metadata: ClusterMetadata, now: float
    ) -> dict[Partition, StartOffset]:
        """Start a little early: Kafka goes by a record's time, and its event's may be ahead."""
        starts: dict[Partition, StartOffset] = {}
        for topic, wanted in self._wanted.items():
            rewind = Rewind(max(0, wanted.whole.start - MAX_SECONDS_AHEAD))
            starts |= find_starts(cluster, metadata.ranges, metadata.partitions(topic), rewind, now)
        return starts

    def _find_shortened(
        self, cluster: Cluster, metadata: ClusterMetadata, now: float
    ) -> dict[Partition, float]:
        """Find the partitions that retention may have cut too short, and their oldest times."""
        cut = [partition for partition, bounds in metadata.ranges.items() if bounds.low > 0]
        firsts = cluster.offsets(cut, 0)
        oldest = {each: firsts[each].time / 1000 if each in firsts else now for each in cut}
        return {p: at for p, at in oldest.items() if at >= self._wanted[p.topic].needed_from}

    def _find_hidden(self) -> Iterator[Partition]:
        """Find the partitions where one transaction was open all along, and hid wanted records."""
        service, first, last = self._config.service, self._reader.first, self._reader.last
        seeing = replace(service, kafka=service.kafka | {"isolation.level": "read_uncommitted"})
        unmoved = first.ends().items() & last.ends().items()
        with closing(self._connect(replace(self._config, service=seeing)).cluster()) as cluster:
            for topic, wanted in self._wanted.items():
                ends = {each: end for each, end in unmoved if each.topic == topic}
                written = cluster.offsets(ends, LATEST)
                if wanted.whole.end < self._reader.present:
                    written |= cluster.offsets(ends, math.ceil(1000 * wanted.whole.end))
                yield from (each for each, at in written.items() if at.offset > ends[each])

    @property
    def _in_words(self) -> str:
        return in_words(self._times, self._zone)

    def _is_silent(self, topic: str) -> bool:
        """Tell whether a topic gave no event. Labels count even if they lie around the range."""
        if self._config.inputs[topic].has_predictions:
            return not self._reader.filters[topic].has_events
        return not self.rejects.valid[topic]

    def _find_gaps(self, activity: JoinActivity | None) -> Iterator[Caveat]:
        """Give each reason to think that the time range had more events than were counted."""
        skipped, hidden = self._reader.offsets.skipped, list(self._find_hidden())
        for topic, seen in self._reader.filters.items():
            texts = []
            needed_from = self._needed_from(topic, activity)
            cut = self._shortened.items()
            if affected := [p for p, at in cut if p.topic == topic and at >= needed_from]:
                oldest = max(self._shortened[each] for each in affected)
                what = "the stretch" if oldest >= self._times.start else "the join's horizon"
                text = (
                    f"retention has deleted the older records of {_listed(affected)}, so part of "
                    f"{what} may be gone; the topic is whole only from "
                    f"{shown(oldest, self._zone)} on"
                )
                if oldest >= self._times.start and self._has_default_label(topic):
                    text += ". Deleted labels would count as --default-label; give a later --since"
                    yield Caveat(_INCOMPLETE, text, topic=topic, withholds="all")
                else:
                    texts.append(text)
            if affected := [each for each in +skipped if each.topic == topic]:
                texts.append(f"retention has overtaken the reading of {_listed(affected)}")
            if affected := [each for each in hidden if each.topic == topic]:
                texts.append(
                    f"an open transaction hides the later records of {_listed(affected)}; "
                    "try again once it has ended"
                )
            if seen.ahead > MAX_SECONDS_AHEAD and self._skips_records(topic):
                texts.append(
                    f"some events are {seen.ahead:,.0f} s ahead of their records, so the first "
                    "ones may be missed; check the producer's clock and time zone"
                )
            yield from (Caveat(_INCOMPLETE, text, topic=topic) for text in texts)
        if activity and (lost := sum(activity.dropped[side, "capacity"] for side in SIDES)):
            text = f"the join's store was full, and lost {lost:,} events; raise --join-max-events"
            # A label often has no prediction, but labels without times are all read before theirs.
            is_timed = all(spec.is_timed for spec in self._joins.values())
            lost = activity.dropped["prediction", "capacity"] if is_timed else lost
            made = sum(model.predictions for model in activity.models.values())
            yield Caveat(_INCOMPLETE, text, withholds="all" if lost > FEW * made else None)

    def _needed_from(self, topic: str, activity: JoinActivity | None) -> float:
        """Give how far a topic must go back. A default horizon counts as far as labels took."""
        needed_from = self._wanted[topic].needed_from
        if not activity or self._config.inputs[topic].reading.join_horizon:
            return needed_from
        delays = (
            bound
            for model in activity.models.values()
            for bound, pairs in zip((*DELAY_BOUNDS, math.inf), model.delays, strict=True)
            if pairs
        )
        return max(needed_from, self._times.start - max(delays, default=math.inf))

    def _has_default_label(self, topic: str) -> bool:
        """Tell whether a prediction counts even if its label in this topic is gone."""
        source = self._config.inputs[topic]
        join = self._joins.get(source.join or "")
        return source.has_labels and join is not None and join.default_label is not None

    def _skips_records(self, topic: str) -> bool:
        """Tell whether the reading began after a partition's oldest record."""
        metadata = self._reader.first
        partitions = metadata.partitions(topic)
        return any(metadata.starts[p].offset > metadata.ranges[p].low for p in partitions)

    def _why_empty(self) -> Iterator[str]:
        names = ", ".join(self._wanted)
        if self.rejects.counts:
            yield f"{names}: no event {self._in_words} is usable"
            yield from self.rejects.summary()
        elif ignored := self.rejects.ignored.total():
            yield (
                f"{names}: all {ignored:,} messages {self._in_words} are left out by "
                "--where, or have no event"
            )
        else:
            yield f"{names}: there is no event {self._in_words}"
            yield from self._what_was_read()
        for findings in self.rejects.findings.values():
            yield from map(str, findings.caveats)
        yield from map(str, self.gaps)

    def _what_was_read(self) -> Iterator[str]:
        """Describe what the topics have around an empty time range."""
        for topic, seen in self._reader.filters.items():
            if seen.times != NEVER:
                times = in_words(seen.times, self._zone)
                yield f"  those read of {topic} have their own times {times}"
            elif seen.reject:
                yield f"  nothing later in {topic} is usable, such as\n{line_of(seen.reject)}"
            elif self._skips_records(topic):
                yield f"  all records of {topic} are older"


def _listed(partitions: list[Partition]) -> str:
    numbers = sorted(partition.number for partition in partitions)
    more = len(numbers) - _PARTITIONS_SHOWN
    text = ", ".join(map(str, numbers[:_PARTITIONS_SHOWN])) + f" and {more} more" * (more > 0)
    return f"partition{'s' * (len(numbers) > 1)} {text}"
