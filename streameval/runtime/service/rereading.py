"""Reads topics again, once settings that misread them, such as a wrong --truth-field, are changed.

A topic of which nothing was counted is simply rewound. Any other is counted anew on a thread of its
own, in *rounds*: each reads up to where the service stood when it began. For the last round the
service stands still, so that both end at the same offsets, and then it takes the new counts. A
crash before that loses nothing, since the saved state still lists the topics to be read again.

A *join* pairs a topic of predictions with one of labels, and keeps what waits in a *store*.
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
from streameval.runtime.reading.metadata import ClusterMetadata, OffsetRange, StartOffset
from streameval.runtime.replay.topics.reader import TimeRangeReader
from streameval.runtime.service.checkpoints import Checkpoints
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
        #: The offsets at which the latest round ends, and how many messages it has.
        self.ends: Mapping[Partition, int] = {}
        self.messages: int | None = None
        self.pipeline = Pipeline(config.engine_spec)
        self.quality = TopicQuality(clock.monotonic, logs=False)
        self.quality.configure(config)
        self._config, self._clock, self._is_first_round = config, clock, True
        joins = {config.inputs[topic].join for topic in topics}
        specs = {
            join: replace(spec, saves_memory=True)
            for join, spec in config.join_specs().items()
            if join in joins
        }
        self.stores = start_temporary_joins(self.pipeline.engine, specs, store_names)

    def read(self, client: Client, metadata: ClusterMetadata, keep_names: Collection[str]) -> None:
        """Count the messages from the metadata's `starts` to the ends of its `ranges`."""
        decoders = make_decoders(self._config, self.pipeline, keep_names=keep_names)
        decoders = {topic: decoders[topic] for topic in self.topics}
        timeout, now = self._config.service.stall_seconds(), self._clock.time()
        source = TimeRangeReader(
            client, self._clock, metadata, now, decoders, timeout, on_step=self._stop_if_cancelled
        )
        for batch in source.batches():
            # The service may be behind, so the last message doesn't stand for the present.
            newest = max(seen.times.end for seen in source.filters.values())
            batch.watermark = min(batch.watermark, newest)
            self.pipeline.count(batch, now := self._clock.time())
            self.pipeline.engine.advance(batch.watermark, now)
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
        self,
        client: Client,
        engine: Engine,
        progress: Progress,
        checkpoints: Checkpoints,
        clock: Clock,
    ) -> None:
        self._client, self._engine, self._clock = client, engine, clock
        self._progress, self._quality, self._checkpoints = progress, progress.quality, checkpoints
        #: Whether the service must count nothing for now.
        self.holds_up = False
        #: The round that is under way.
        self.round: Future[None] | None = None
        self._thread, self._retry_at = ThreadPoolExecutor(1, "rereading"), 0.0
        self._recount: Recount | None = None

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

        All that the service has read must be counted.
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
        topics, ends = self._recount.topics, self._recount.ends
        partitions = self._progress.beginnings(topics, metadata).keys()
        if partitions != ends.keys() or not self._are_ready(topics, metadata):
            self.cancel()
        elif self._progress.offsets_of(partitions) != ends:
            self._start_round(self._recount, metadata, starts=ends)
        else:
            self._take_counts(self._recount)
            return True
        return False

    def _begin(self, metadata: ClusterMetadata, snapshot: Snapshot) -> bool:
        """Rewind the topics that allow it, and tell if any did. Otherwise, begin a recount."""
        #: The topics' ids as the recount begins, and the models that have had each topic's events.
        self._topic_ids, self._models = dict(self._progress.topic_ids), self._quality.models()
        ready = [topic for topic in sorted(self.topics) if self._are_ready([topic], metadata)]
        to_rewind = []
        for topic in ready:
            if self._progress.has_counted.get(topic):
                continue
            if self._has_starved_its_join(topic, metadata):
                self._quality.misread_models |= self._models_of(self._topics_of_join(topic))
            else:
                to_rewind.append(topic)
        if to_rewind:
            self._rewind(to_rewind, metadata)
            return True
        for topics in (self._connected({topic}) for topic in ready):
            if self._are_ready(topics, metadata):
                self._begin_recount(topics, metadata, snapshot)
                break
        return False

    def _has_starved_its_join(self, topic: str, metadata: ClusterMetadata) -> bool:
        """Tell whether only the other side of a topic's join was counted, and Kafka still has it.

        That side has expired unpaired, so a rewind of this one would not be enough.
        """
        inputs, joined = self._config.inputs, self._topics_of_join(topic)
        sides = {inputs[name].has_labels for name in joined if self._progress.has_counted.get(name)}
        is_other_side = sides == {not inputs[topic].has_labels}
        return is_other_side and self._progress.is_retained(joined, metadata)

    def _rewind(self, topics: Collection[str], metadata: ClusterMetadata) -> None:
        self._checkpoints.wait()
        self._progress.rewind(self._progress.beginnings(topics, metadata))
        for topic in topics:
            if self._progress.has_counted.pop(topic, None) is False:
                log.info("the settings have changed, so topic %s is read again", topic)
            self._replace_rejects(topic, Counter())
        self._quality.note_read_again(topics, TopicQuality(self._clock.monotonic))

    def _begin_recount(
        self, topics: set[str], metadata: ClusterMetadata, snapshot: Snapshot
    ) -> None:
        models = self._models_of(topics) & snapshot.counted.keys()
        #: The models whose numbers are withheld as the recount begins, and those that have events.
        self._withheld = {name for name in models if snapshot.refusals_of(name)}
        self._known = set(filter(self._engine.has_events, models))
        has_good_counts = any(not snapshot.models[name].is_withheld for name in self._known)
        is_joined = any(map(self._topics_of_join, topics))
        if is_joined and has_good_counts and not self._progress.is_retained(topics, metadata):
            log.error(
                "%s can't be read again: Kafka has deleted events that its join still needs. "
                "To count all anew from what Kafka has, take a new --state-dir",
                _listed(topics),
            )
            self._quality.to_read_again -= topics
            return
        log.info("the settings have changed, so %s is read again", _listed(topics))
        stores = {join: joiner.store.name for join, joiner in self._engine.joins.joiners.items()}
        self._recount = Recount(self._config, topics, stores, self._clock)
        self._start_round(self._recount, metadata, self._progress.beginnings(topics, metadata))

    def _start_round(
        self, recount: Recount, metadata: ClusterMetadata, starts: Mapping[Partition, int]
    ) -> None:
        """Have the other thread read from `starts` up to the service's present offsets."""
        recount.ends = ends = self._progress.offsets_of(starts)
        messages = sum(max(0, ends[p] - starts[p]) for p in starts)
        # The service never waits for the first round, whose troubles would hold up other topics.
        # If a later round isn't half as long as the last, the traffic can't be caught up with.
        if recount.messages is not None:
            self.holds_up = messages <= LAST_MESSAGES or recount.messages < 2 * messages
        recount.messages = messages
        bounded = replace(
            metadata,
            topics={topic: metadata.topics[topic] for topic in recount.topics},
            ranges={p: OffsetRange(metadata.ranges[p].low, ends[p]) for p in starts},
            starts={p: StartOffset(offset, 0) for p, offset in starts.items()},
        )
        keep_names = list(self._progress.keep_names)
        self.round = self._thread.submit(recount.read, self._client, bounded, keep_names)

    def _take_counts(self, recount: Recount) -> None:
        """Replace the models that have only these topics' events.

        Kafka may have deleted some events since. So a model without a join that was read well
        keeps its counts if those have more events.
        """
        self._checkpoints.wait()
        self._models = self._quality.models()
        ours, theirs, topics = self._engine, recount.pipeline.engine, recount.topics
        replaced = self._models_of(topics) - self._models_of(self._config.inputs.keys() - topics)
        if not any(map(self._topics_of_join, topics)):
            for name in (replaced - self._withheld) & ours.models.keys():
                recounted = theirs.models[name].pairs if name in theirs.models else 0
                if ours.models[name].pairs > recounted:
                    replaced.remove(name)
        replaced |= {name for name, model in ours.models.items() if model.is_empty}
        with_good_baselines = self._known - self._quality.misread_models
        self._checkpoints.joins.take_entries(recount.stores)
        ours.replace_models(theirs, replaced, ours.models.keys() - replaced, with_good_baselines)
        for topic in topics:
            self._replace_rejects(topic, recount.pipeline.ledger.rejected_in(topic))
            if recount.pipeline.ledger.valid[topic]:
                self._progress.has_counted[topic] = True
        self._quality.note_read_again(topics, recount.quality)
        log.info("%s has been read again, and its counts are replaced", _listed(topics))
        self.cancel()

    def _replace_rejects(self, topic: str, rejected: Counter[Reason]) -> None:
        self._engine.rejected.subtract(self._progress.rejected.get(topic, {}))
        self._engine.rejected += rejected  # This also drops the counts that are not positive.
        self._progress.rejected[topic] = rejected

    def _connected(self, topics: set[str]) -> set[str]:
        """Add the topics that share a model or a join with these, however indirectly."""
        models = self._models_of(topics)
        sharing = (topic for topic in self._config.inputs if models & self._models_of([topic]))
        more = topics.union(sharing, *map(self._topics_of_join, topics))
        return topics if more == topics else self._connected(more)

    def _models_of(self, topics: Collection[str]) -> set[str]:
        return {name for topic in topics for name in self._models.get(topic, ())}

    def _topics_of_join(self, topic: str) -> list[str]:
        """List the topics of both sides of a topic's join, or none if it is in no join."""
        inputs, join = self._config.inputs, self._config.inputs[topic].join
        return [] if join is None else [name for name in inputs if inputs[name].join == join]

    def _are_ready(self, topics: Collection[str], metadata: ClusterMetadata) -> bool:
        """Tell whether the topics are there in whole, and are those that the service has read."""
        return all(
            metadata.has_whole(topic)
            and metadata.topics[topic].id == self._topic_ids.get(topic)
            and self._progress.positions.keys() >= set(metadata.partitions(topic))
            for topic in topics
        )


def _listed(topics: Collection[str]) -> str:
    return f"topic {' with '.join(sorted(topics))}"
