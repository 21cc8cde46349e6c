"""Showing the progress to the usual lag tools, as a consumer group's offsets."""

import queue
import threading
from collections.abc import Collection, Mapping

from streameval.kafka.protocol import (
    Client,
    Cluster,
    KafkaFaultError,
    MissingRightError,
    Partition,
    Position,
)
from streameval.runtime.reading.notices import Trouble, TroubleLog


class GroupOffsets:
    """Commits in a thread of its own: nothing waits for it, and a failure loses nothing."""

    def __init__(self, client: Client, group: str | None, topics: Collection[str]) -> None:
        self._client, self._group, self.topics = client, group, topics
        self._cluster: Cluster | None = None
        self._offers: queue.SimpleQueue[dict[Partition, int] | None] = queue.SimpleQueue()
        self._troubles = TroubleLog()
        self._thread = threading.Thread(target=self._run, name="group", daemon=True)
        if group:
            self._thread.start()

    def offer(self, positions: Mapping[Partition, Position]) -> None:
        if self._group:
            self._offers.put(
                {p: at.offset for p, at in positions.items() if p.topic in self.topics}
            )

    def close(self) -> None:
        if self._group:
            self._offers.put(None)
            self._thread.join(1.5)

    def _run(self) -> None:
        while True:
            offers = [self._offers.get()]
            while not self._offers.empty():
                offers.append(self._offers.get())
            if self._group and (newest := next(filter(None, reversed(offers)), None)):
                self._commit(self._group, newest)
            if None in offers:
                return

    def _commit(self, group: str, offsets: Mapping[Partition, int]) -> None:
        trouble = None
        try:
            self._cluster = self._cluster or self._client.cluster()
            self._cluster.commit(group, offsets)
        except KafkaFaultError as error:
            refused = isinstance(error, MissingRightError)
            cause = error if refused else f"{error}; no other consumer may be in that group"
            text = f"can't commit offsets to group {group}: {cause}. The counts are not affected."
            trouble = Trouble(text, outside=refused)
            if self._cluster:
                self._cluster.close()
            self._cluster = None
        self._troubles.note(f"group {group}", trouble)
