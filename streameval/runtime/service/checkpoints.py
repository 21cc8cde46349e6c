"""Saving the state every few seconds, off the reading thread.

The order is what makes counting exact:

1. Between two batches, the owner thread copies what has changed, with the positions that match it.
2. A writer thread commits both in one SQLite transaction, which also has all that a join has
   stored since the last one. The join waits meanwhile.
3. Only then are the positions committed to the consumer group, which is never read back.

After a crash at any point, the last transaction is whole, and reading resumes at its positions.
"""

import logging
import queue
import sqlite3
import threading
from collections.abc import Collection, Mapping
from concurrent.futures import Future, ThreadPoolExecutor

from streameval.engine.engine import Engine
from streameval.kafka.protocol import (
    Client,
    Cluster,
    KafkaClientError,
    MissingAclError,
    Partition,
    Position,
)
from streameval.runtime.clock import Clock
from streameval.runtime.reading.troubles import Trouble, TroubleLog
from streameval.runtime.service.join_stores import JoinStores
from streameval.runtime.service.progress import Progress
from streameval.state.checkpoint import Checkpoint, Written, restore
from streameval.state.format import Head
from streameval.state.store import Store, cause_of

log = logging.getLogger(__name__)
Positions = Mapping[Partition, Position]


class Checkpoints:
    """Restores the engine and its progress at the start, and saves them together from then on."""

    def __init__(
        self,
        store: Store | None,
        engine: Engine,
        progress: Progress,
        joins: JoinStores,
        group: "GroupOffsets",
        clock: Clock,
    ) -> None:
        """Load any saved state. `group` gets each checkpoint's positions, even with no store."""
        self.failures = 0
        #: Whether the last attempt failed.
        self.has_failed = False
        #: The time of the last checkpoint that was saved or restored, or else 0.
        self.last_success = 0.0
        self._store, self._engine, self._progress = store, engine, progress
        self._joins, self._group, self._clock = joins, group, clock
        self._written: Mapping[str, Written] = {}
        self._writer = ThreadPoolExecutor(1, "checkpoint")
        self._writing: Future[None] | None = None
        self._troubles = TroubleLog()
        self._begun = self._clock.monotonic()
        if store and (head := restore(store, engine)):
            progress.load(head["progress"])
            self.last_success = head["time"]
            log.info("resuming from the state in %s", store.directory)

    def wait(self) -> None:
        """Wait until no checkpoint is being written."""
        if self._writing:
            self._writing.result()  # This raises the writer's error, to stop the service.
            self._writing = None

    def save_every(self, seconds: float) -> None:
        if self._writing and self._writing.done():
            self.wait()
        if not self._writing and self._clock.monotonic() >= self._begun + seconds:
            self.begin()

    def close(self) -> bool:
        """Save for the last time, and tell whether that worked."""
        self.wait()
        failures = self.failures
        self.begin().result()
        if self._store:
            self._store.close()
        self._group.close()
        return self.failures == failures

    def begin(self) -> Future[None]:
        self._begun = self._clock.monotonic()
        positions = dict(self._progress.positions)
        self._joins.flush()  # The joins' changes go into the open SQLite transaction.
        if self._store and self._store.may_write:
            now = self._clock.time()
            head = Head(time=now, engine=self._engine.dump(), progress=self._progress.dump())
            checkpoint = Checkpoint(head, self._written)
            job = self._writer.submit(self._write, self._store, checkpoint, now, positions)
        else:
            job = self._writer.submit(self._group.offer, positions)
        self._writing = job
        return job

    def _write(
        self, store: Store, checkpoint: Checkpoint, time: float, positions: Positions
    ) -> None:
        try:
            checkpoint.write(store)
        except (sqlite3.Error, OSError) as error:
            self.failures += 1
            self.has_failed = True
            if self._joins.opened:  # The joins were rolled back, and no longer match the counts.
                raise
            trouble = (
                f"can't save the state in {store.directory} ({cause_of(error, store.directory)}); "
                "check the disk's free space. Counting goes on, and the last good state is kept."
            )
            self._troubles.note("saving the state", Trouble(trouble))
        else:
            self._written, self.last_success = checkpoint.parts, time
            self.has_failed = False
            self._troubles.note("saving the state", None)
            self._group.offer(positions)


class GroupOffsets:
    """Commits the positions to a consumer group, so that the usual lag tools can show them.

    It has a thread of its own: nothing waits for it, and a failure loses nothing.
    """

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
        except KafkaClientError as error:
            refused = isinstance(error, MissingAclError)
            cause = error if refused else f"{error}; no other consumer may be in that group"
            text = f"can't commit offsets to group {group}: {cause}. The counts are not affected."
            trouble = Trouble(text, outside=refused)
            if self._cluster:
                self._cluster.close()
            self._cluster = None
        self._troubles.note(f"group {group}", trouble)
