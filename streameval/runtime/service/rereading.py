"""Reading topics again, once the settings that misread them have been changed.

A topic of which nothing was counted is simply rewound. Any other is counted anew on a thread of
its own, while the service goes on. For the last messages the service stands still, so that both
end at the same offsets, and then it takes the new counts in one step. A crash before that step
loses nothing, since the saved state still says that the topics are to be read again.
"""

import logging
from collections import Counter
from collections.abc import Collection, Mapping
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from dataclasses import replace

from streameval.config.config import Config
from streameval.engine.engine import Engine
from streameval.engine.snapshot import Snapshot
from streameval.errors import NotYetError, Reason, StartError, UsageError
from streameval.kafka.protocol import Client, KafkaClientError, Partition
from streameval.runtime.clock import Clock
from streameval.runtime.pipeline import Pipeline
from streameval.runtime.reading.ledger import TopicQuality
from streameval.runtime.reading.metadata import (
    ClusterMetadata,
    OffsetRange,
    StartOffset,
    partitions_of,
)
from streameval.runtime.replay.rejects import Rejects
from streameval.runtime.replay.topics.reader import TimeRangeReader
from streameval.runtime.service.join_stores import JoinStores
from streameval.runtime.service.progress import Progress
from streameval.runtime.wiring import make_decoders, start_temporary_joins

log = logging.getLogger(__name__)
#: The service stands still while about so many messages, at most, are read again.
LAST_MESSAGES = 200_000
_RETRY_SECONDS = 30


class Recount:
    """A second count of some topics, in a pipeline of its own. One thread at a time may use it."""

    def __init__(
        self, config: Config, topics: Collection[str], store_names: Mapping[str, str], clock: Clock
    ) -> None:
        self.topics, self.is_cancelled = topics, False
        self.quality, self.rejects = TopicQuality(clock.monotonic, logs=False), Rejects()
        self.quality.configure(config)
        self._config, self._clock, self._is_first_round = config, clock, True
        self._pipeline = Pipeline(config.engine_spec, self.rejects.add)
        self.engine = self._pipeline.engine
        joins = {config.inputs[topic].join for topic in topics}
        specs = {
            join: replace(spec, saves_memory=True)
            for join, spec in config.join_specs().items()
            if join in joins
        }
        self.stores = start_temporary_joins(self.engine, specs, store_names)

    def read(self, client: Client, metadata: ClusterMetadata, keep_names: Collection[str]) -> None:
        """Count the messages from the metadata's `starts` to the ends of its `ranges`."""
        decoders = make_decoders(self._config, self.engine, keep_names=keep_names)
        decoders = {topic: decoders[topic] for topic in self.topics}
        timeout, now = self._config.service.stall_seconds(), self._clock.time()
        source = TimeRangeReader(
            client, self._clock, metadata, now, decoders, timeout, on_step=self._stop_if_cancelled
        )
        for batch in source.batches():
            # The service may be behind, so the last message doesn't stand for the present.
            newest = max(seen.times.end for seen in source.filters.values())
            batch.watermark, now = min(batch.watermark, newest), self._clock.time()
            self._pipeline.count(batch, now)
            self.engine.advance(batch.watermark, now)
            if self._is_first_round:  # the service itself has judged the later messages
                for receipt in batch.receipts:
                    self.quality.note(receipt)
        self._is_first_round = False

    def _stop_if_cancelled(self, done: int, total: int) -> None:
        if self.is_cancelled:
            raise CancelledError


class Rereading:
    """Decides which topics are read again, and moves their new counts into the service."""

    def __init__(
        self, client: Client, engine: Engine, progress: Progress, stores: JoinStores, clock: Clock
    ) -> None:
        #: Whether the service must count nothing for now.
        self.holds_up = False
        #: The job that is counting messages anew, up to the offsets in `_ends`.
        self.round: Future[None] | None = None
        self._client, self._engine, self._stores, self._clock = client, engine, stores, clock
        self._progress, self._quality = progress, progress.quality
        self._thread = ThreadPoolExecutor(1, "rereading")
        self._recount: Recount | None = None
        self._ends: Mapping[Partition, int] = {}
        self._topic_ids: Mapping[str, str | None] = {}
        #: How many messages the latest round had.
        self._messages: int | None = None
        self._retry_at = 0.0
        #: The models whose counts are replaced even if Kafka has lost some of their events.
        self._withheld: set[str] = set()
        #: The models that had events before the topics were read again.
        self._known: set[str] = set()

    @property
    def topics(self) -> set[str]:
        """The topics that are still to be read again."""
        return self._quality.to_read_again

    def configure(self, config: Config) -> None:
        """Take the settings of a start or a reload."""
        self.cancel()
        self._config, progress = config, self._progress
        uncounted = [topic for topic in progress.topic_ids if not progress.has_counted.get(topic)]
        self._quality.configure(config, uncounted)

    def cancel(self) -> None:
        if self._recount:
            self._recount.is_cancelled = True
        self._recount, self.round, self.holds_up = None, None, False

    def step(self, metadata: ClusterMetadata, snapshot: Snapshot) -> bool:
        """Do what has become due, and tell whether the service's offsets or counts have changed.

        All that the service has read must be counted, and no checkpoint may be under way.
        """
        if not (self._recount and self.round):
            return self._clock.monotonic() >= self._retry_at and self._begin(metadata, snapshot)
        if not self.round.done():
            return False
        try:
            self.round.result()
        except (KafkaClientError, NotYetError, StartError, UsageError) as error:
            log.error("reading again has failed, and will start anew: %s", error)
            self._retry_at = self._clock.monotonic() + _RETRY_SECONDS
            self.cancel()
            return False
        topics = self._recount.topics
        is_readable = self._is_readable(topics, metadata, self._topic_ids)
        if (
            not is_readable
            or self._progress.beginnings(topics, metadata).keys() != self._ends.keys()
        ):
            self.cancel()
        elif self._offsets(self._ends) != self._ends:
            self._read(self._recount, metadata, self._ends)
        else:
            self._finish(self._recount)
            return True
        return False

    def _begin(self, metadata: ClusterMetadata, snapshot: Snapshot) -> bool:
        topic_ids = dict(self._progress.topic_ids)
        if rewound := [t for t in self.topics if self._may_rewind(t, metadata, topic_ids)]:
            self._rewind(rewound, metadata)
            return True
        counted = [t for t in self.topics if self._is_readable([t], metadata, topic_ids)]
        topics = self._connected(counted[:1])
        if not topics or not self._is_readable(topics, metadata, topic_ids):
            return False
        models = self._models_of(topics) & snapshot.counted.keys()
        self._withheld = {name for name in models if snapshot.refusals_of(name)}
        self._known = set(filter(self._engine.has_events, models))
        sound = {name for name in self._known if not snapshot.models[name].is_withheld}
        if self._is_joined(topics) and sound and not self._progress.is_retained(topics, metadata):
            log.error(
                "%s can't be read again: Kafka has deleted events that its join still needs. "
                "To count all anew from what Kafka has, take a new --state-dir",
                _listed(topics),
            )
            self._quality.to_read_again -= topics
            return False
        log.info("the settings have changed, so %s is read again", _listed(topics))
        self._topic_ids, self._messages = topic_ids, None
        stores = {join: joiner.store.name for join, joiner in self._engine.joins.joiners.items()}
        self._recount = Recount(self._config, topics, stores, self._clock)
        self._read(self._recount, metadata, self._progress.beginnings(topics, metadata))
        return False

    def _may_rewind(
        self, topic: str, metadata: ClusterMetadata, topic_ids: Mapping[str, str | None]
    ) -> bool:
        """Tell whether it is enough to go back in a topic, and leave the counts as they are.

        A join that had nothing of one side has let the other expire, so it needs all read again.
        """
        progress, inputs = self._progress, self._config.inputs
        if progress.has_counted.get(topic) or not self._is_readable([topic], metadata, topic_ids):
            return False
        join, has_labels = inputs[topic].join, inputs[topic].has_labels
        joined = [name for name in inputs if join is not None and inputs[name].join == join]
        sides = {inputs[name].has_labels for name in joined if progress.has_counted.get(name)}
        if sides != {not has_labels} or not progress.is_retained(joined, metadata):
            return True
        self._quality.misread_models |= self._models_of(joined)
        return False

    def _rewind(self, topics: Collection[str], metadata: ClusterMetadata) -> None:
        self._progress.rewind(self._progress.beginnings(topics, metadata))
        for topic in topics:
            if self._progress.has_counted.pop(topic, None) is False:
                log.info("the settings have changed, so topic %s is read again", topic)
            self._replace_rejects(topic, Counter())
        self._quality.note_read_again(topics)

    def _read(
        self, recount: Recount, metadata: ClusterMetadata, starts: Mapping[Partition, int]
    ) -> None:
        """Begin a round of reading on the other thread, up to the service's present offsets."""
        self._ends = ends = self._offsets(starts)
        messages = sum(max(0, ends[each] - starts[each]) for each in starts)
        # The first round may meet any trouble, which must not become that of other topics. If
        # later ones don't get much shorter, the traffic is too heavy to be caught up with.
        if self._messages is not None:
            self.holds_up = messages <= LAST_MESSAGES or self._messages < 2 * messages
        self._messages = messages
        bounded = replace(
            metadata,
            topics={topic: metadata.topics[topic] for topic in recount.topics},
            ranges={each: OffsetRange(metadata.ranges[each].low, ends[each]) for each in starts},
            starts={each: StartOffset(offset, 0) for each, offset in starts.items()},
        )
        keep_names = list(self._progress.keep_names)
        self.round = self._thread.submit(recount.read, self._client, bounded, keep_names)

    def _offsets(self, partitions: Collection[Partition]) -> dict[Partition, int]:
        return {partition: self._progress.positions[partition].offset for partition in partitions}

    def _finish(self, recount: Recount) -> None:
        """Take the new counts. A model that was read well keeps its own if those have more."""
        engine, topics = self._engine, recount.topics
        replaced = self._models_of(topics) - self._models_of(self._config.inputs.keys() - topics)
        if not self._is_joined(topics):
            pairs = {name: model.pairs for name, model in recount.engine.models.items()}
            sound = (replaced - self._withheld) & engine.models.keys()
            replaced -= {name for name in sound if engine.models[name].pairs > pairs.get(name, 0)}
        replaced |= {name for name, model in engine.models.items() if model.is_empty}
        clean = self._known - self._quality.misread_models
        self._stores.take_entries(recount.stores)
        engine.replace_models(recount.engine, replaced, engine.models.keys() - replaced, clean)
        for topic in topics:
            self._replace_rejects(topic, recount.rejects.by_topic[topic])
        self._progress.has_counted |= dict.fromkeys(+recount.rejects.valid, True)
        self._quality.note_read_again(topics, recount.quality)
        log.info("%s has been read again, and its counts are replaced", _listed(topics))
        self.cancel()

    def _replace_rejects(self, topic: str, rejected: Counter[Reason]) -> None:
        self._engine.rejected.subtract(self._progress.rejected.get(topic, {}))
        self._engine.rejected.update(rejected)
        self._engine.rejected = +self._engine.rejected
        self._progress.rejected[topic] = rejected

    def _connected(self, topics: Collection[str]) -> set[str]:
        """Add the topics that share a model or a join with these, however indirectly."""
        inputs, models = self._config.inputs, self._models_of(topics)
        joins = {inputs[topic].join for topic in topics} - {None}
        more = {t for t in inputs if inputs[t].join in joins or models & self._models_of([t])}
        return set(topics) if more.issubset(topics) else self._connected(more.union(topics))

    def _models_of(self, topics: Collection[str]) -> set[str]:
        models = self._quality.models()
        return {name for topic in topics for name in models.get(topic, ())}

    def _is_joined(self, topics: Collection[str]) -> bool:
        return any(self._config.inputs[topic].join is not None for topic in topics)

    def _is_readable(
        self,
        topics: Collection[str],
        metadata: ClusterMetadata,
        topic_ids: Mapping[str, str | None],
    ) -> bool:
        """Tell whether the topics are there in whole, and are the ones that have these ids."""
        found = {topic: metadata.topics[topic] for topic in topics if topic in metadata.topics}
        known = metadata.ranges.keys() & self._progress.positions.keys()
        return (
            len(found) == len(topics)
            and known.issuperset(partitions_of(found))
            and all(topic.id == topic_ids.get(name) for name, topic in found.items())
        )


def _listed(topics: Collection[str]) -> str:
    return f"topic {' with '.join(sorted(topics))}"
