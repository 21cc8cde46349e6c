"""A thread that asks the cluster questions, so that the reading never waits for an answer."""

import logging
import threading
from collections.abc import Collection
from contextlib import closing

from streameval.kafka.protocol import Client, Cluster, HangError, KafkaFaultError, Partition
from streameval.runtime.clock import Clock
from streameval.runtime.reading.survey import (
    Rewind,
    Start,
    Survey,
    find_extents,
    find_starts,
    partitions_of,
)

log = logging.getLogger(__name__)
_INTERVAL = 1.0


class Watcher:
    def __init__(
        self, client: Client, topics: Collection[str], rewind: Rewind | None, clock: Clock
    ) -> None:
        #: Replaced whole, so any thread may read it.
        self.survey = Survey()
        self._client = client
        self._topics = topics
        self._rewind = rewind
        self._clock = clock
        #: The partitions that each topic had when the cluster first told of it.
        self._first_partitions: list[Partition] = []
        self._untold = set(topics)
        self._starts: dict[Partition, Start] = {}
        self._wanted = threading.Event()
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name="watcher", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def hurry(self) -> None:
        """Ask for a survey that begins after this call."""
        self._wanted.set()

    def stop(self) -> None:
        self._stopping.set()
        self._wanted.set()
        if self._thread.is_alive():
            self._thread.join(0.5)

    def _run(self) -> None:
        while not self._stopping.is_set():
            last = None
            try:
                # A new connection after each failure: it has no back-off and no stale addresses.
                with closing(self._client.cluster()) as cluster:
                    while not self._stopping.is_set():
                        self._wanted.clear()
                        last = self.look(cluster, last)
                        self._wanted.wait(_INTERVAL)
            except Exception as error:
                self._note(error, first=last is not None)

    def _note(self, error: Exception, first: bool) -> None:
        fault = error if isinstance(error, KafkaFaultError) else KafkaFaultError(repr(error))
        log.debug("a survey failed: %s", error, exc_info=fault is not error)
        # One survey fails whenever a leader changes, as in each restart of a broker.
        if not first or isinstance(fault, HangError):
            self.survey = Survey(self._clock.monotonic(), fault)
        self._stopping.wait(_INTERVAL / 2 if first else _INTERVAL)

    def look(self, cluster: Cluster, last: Survey | None = None) -> Survey:
        """Make and publish a survey. `last` is the survey before, on the same connection."""
        asked, now = self._clock.monotonic(), self._clock.time()
        faults: dict[str, KafkaFaultError] = {}
        while True:
            try:
                topics = cluster.describe([name for name in self._topics if name not in faults])
                break
            except KafkaFaultError as fault:
                if not fault.topic or len(faults) + 1 == len(self._topics):
                    raise
                faults[fault.topic] = fault
        # Another cluster has other topic ids, so its own id needn't be asked for each time.
        cluster_id = last.cluster_id if last and last.topics == topics else cluster.id()
        extents = find_extents(cluster, topics)
        self._first_partitions += (p for p in partitions_of(topics) if p.topic in self._untold)
        self._untold &= faults.keys()
        if new := [p for p in self._first_partitions if p in extents and p not in self._starts]:
            self._starts = self._starts | find_starts(cluster, extents, new, self._rewind, now)
        self.survey = Survey(asked, None, topics, extents, self._starts, cluster_id, faults)
        return self.survey
