"""Reading topics again, once the settings that misread them have been changed.

A topic of which nothing was counted is simply rewound. Any other is counted anew on a thread of
its own, while the service goes on. For the last messages the service stands still, so that both
end at the same offsets, and then it takes the new counts in one step. A crash before that step
loses nothing, since the saved state still says that the topics are to be read again.
"""

import logging
from collections import Counter
from collections.abc import Collection, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace

from streameval.config.config import Config
from streameval.engine.engine import Engine
from streameval.engine.snapshot import Snapshot
from streameval.errors import NotYetError, Reason, StartError, UsageError
from streameval.kafka.protocol import Client, KafkaFaultError, Partition
from streameval.runtime.clock import Clock
from streameval.runtime.reading.survey import Extent, Start, Survey, partitions_of
from streameval.runtime.service.progress import Progress
from streameval.runtime.service.recount import Recount
from streameval.runtime.service.stores import Stores

log = logging.getLogger(__name__)
#: The service stands still while about so many messages, at most, are read again.
LAST_MESSAGES = 200_000
_RETRY_SECONDS = 30


class Rereading:
    """Decides which topics are read again, and moves their new counts into the service."""

    def __init__(
        self, client: Client, engine: Engine, progress: Progress, stores: Stores, clock: Clock
    ) -> None:
        #: Whether the service must count nothing for now.
        self.holds_up = False
        #: The messages that are being counted anew, up to the offsets in `_ends`.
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

    def step(self, survey: Survey, snapshot: Snapshot) -> bool:
        """Do what has become due, and tell whether the service's offsets or counts have changed.

        All that the service has read must be counted, and no checkpoint may be under way.
        """
        if not (self._recount and self.round):
            return self._clock.monotonic() >= self._retry_at and self._begin(survey, snapshot)
        if not self.round.done():
            return False
        try:
            self.round.result()
        except (KafkaFaultError, NotYetError, StartError, UsageError) as error:
            log.error("reading again has failed, and will start anew: %s", error)
            self._retry_at = self._clock.monotonic() + _RETRY_SECONDS
            self.cancel()
            return False
        topics = self._recount.topics
        is_readable = self._is_readable(topics, survey, self._topic_ids)
        if not is_readable or self._progress.beginnings(topics, survey).keys() != self._ends.keys():
            self.cancel()
        elif self._offsets(self._ends) != self._ends:
            self._read(self._recount, survey, self._ends)
        else:
            self._finish(self._recount)
            return True
        return False

    def _begin(self, survey: Survey, snapshot: Snapshot) -> bool:
        topic_ids = dict(self._progress.topic_ids)
        if rewound := [t for t in self.topics if self._may_rewind(t, survey, topic_ids)]:
            self._rewind(rewound, survey)
            return True
        counted = [t for t in self.topics if self._is_readable([t], survey, topic_ids)]
        topics = self._connected(counted[:1])
        if not topics or not self._is_readable(topics, survey, topic_ids):
            return False
        models = self._models_of(topics) & snapshot.counted.keys()
        self._withheld = {name for name in models if snapshot.refusals_of(name)}
        self._known = set(filter(self._engine.has_events, models))
        sound = {name for name in self._known if not snapshot.models[name].is_withheld}
        if self._is_joined(topics) and sound and not self._progress.is_retained(topics, survey):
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
        self._read(self._recount, survey, self._progress.beginnings(topics, survey))
        return False

    def _may_rewind(self, topic: str, survey: Survey, topic_ids: Mapping[str, str | None]) -> bool:
        """Tell whether it is enough to go back in a topic, and leave the counts as they are.

        A join that had nothing of one side has let the other expire, so it needs all read again.
        """
        progress, inputs = self._progress, self._config.inputs
        if progress.has_counted.get(topic) or not self._is_readable([topic], survey, topic_ids):
            return False
        join, has_labels = inputs[topic].join, inputs[topic].has_labels
        joined = [name for name in inputs if join is not None and inputs[name].join == join]
        sides = {inputs[name].has_labels for name in joined if progress.has_counted.get(name)}
        if sides != {not has_labels} or not progress.is_retained(joined, survey):
            return True
        self._quality.misread_models |= self._models_of(joined)
        return False

    def _rewind(self, topics: Collection[str], survey: Survey) -> None:
        self._progress.rewind(self._progress.beginnings(topics, survey))
        for topic in topics:
            if self._progress.has_counted.pop(topic, None) is False:
                log.info("the settings have changed, so topic %s is read again", topic)
            self._replace_rejects(topic, Counter())
        self._quality.note_read_again(topics)

    def _read(self, recount: Recount, survey: Survey, starts: Mapping[Partition, int]) -> None:
        """Begin a round, which ends at the service's present offsets."""
        self._ends = ends = self._offsets(starts)
        messages = sum(max(0, ends[each] - starts[each]) for each in starts)
        # The first round may meet any trouble, which must not become that of other topics. If
        # later ones don't get much shorter, the traffic is too heavy to be caught up with.
        if self._messages is not None:
            self.holds_up = messages <= LAST_MESSAGES or self._messages < 2 * messages
        self._messages = messages
        bounded = replace(
            survey,
            topics={topic: survey.topics[topic] for topic in recount.topics},
            extents={each: Extent(survey.extents[each].low, ends[each]) for each in starts},
            starts={each: Start(offset, 0) for each, offset in starts.items()},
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
        self._stores.take_entries(recount.stores.values())
        engine.replace_models(recount.engine, replaced, engine.models.keys() - replaced, clean)
        for topic in topics:
            self._replace_rejects(topic, recount.rejected[topic])
        self._progress.has_counted |= dict.fromkeys(recount.counted, True)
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
        self, topics: Collection[str], survey: Survey, topic_ids: Mapping[str, str | None]
    ) -> bool:
        """Tell whether the topics are there in whole, and are the ones that have these ids."""
        found = {topic: survey.topics[topic] for topic in topics if topic in survey.topics}
        known = survey.extents.keys() & self._progress.positions.keys()
        return (
            len(found) == len(topics)
            and known.issuperset(partitions_of(found))
            and all(topic.id == topic_ids.get(name) for name, topic in found.items())
        )


def _listed(topics: Collection[str]) -> str:
    return f"topic {' with '.join(sorted(topics))}"
