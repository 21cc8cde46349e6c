"""Where a worker begins to read a partition that it is given."""

import logging

from streameval.kafka.protocol import KafkaFaultError, Partition
from streameval.runtime.reading.watcher import Watcher

log = logging.getLogger(__name__)


class Starts:
    def __init__(self, watcher: Watcher) -> None:
        #: By partition, the messages that expired unread.
        self.skipped: dict[Partition, int] = {}
        self._watcher = watcher
        self._topic_ids: dict[str, str | None] = {}
        self._replaced: set[str] = set()

    def offset(self, partition: Partition, committed: int | None) -> int:
        survey = self._watcher.survey
        if survey.problem:
            raise KafkaFaultError(str(survey.problem))
        low = extent.low if (extent := survey.extents.get(partition)) else 0
        if committed is None:
            first = None if partition.topic in self._replaced else survey.starts.get(partition)
            return max(low, first.offset if first else 0)
        if committed < low:
            self.skipped[partition] = self.skipped.get(partition, 0) + (lost := low - committed)
            log.warning("topic %s partition %d: %d messages expired unread", *partition, lost)
        return max(committed, low)

    def check_topics(self) -> None:
        """Positions in a topic that was deleted mean nothing in a new one of its name."""
        for name, topic in self._watcher.survey.topics.items():
            known, self._topic_ids[name] = self._topic_ids.get(name, topic.id), topic.id
            if known != topic.id:
                self._replaced.add(name)
                raise KafkaFaultError(f"topic {name} was deleted and made again")
