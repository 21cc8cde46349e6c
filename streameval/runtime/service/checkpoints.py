"""Saves the counts and their Kafka positions every few seconds, without holding up the reading.

The order is what makes counting exact:

1. Between two batches, the reading thread copies what has changed, and the matching positions.
2. A writer thread commits both in one SQLite transaction, which also has the predictions and labels
   that a join has stored since the last one. The join waits meanwhile.
3. Only then are the positions committed to the consumer group, which is never read back.

After a crash at any point, the last transaction is whole, and reading resumes at its positions.
"""

import logging
import sqlite3
import threading
from collections import deque
from collections.abc import Collection, Mapping
from concurrent.futures import Future, ThreadPoolExecutor

from streameval.engine.engine import Engine
from streameval.kafka.protocol import Client, Cluster, KafkaClientError, MissingAclError, Partition
from streameval.runtime.clock import Clock
from streameval.runtime.memory import return_free_memory
from streameval.runtime.reading.troubles import Trouble, TroubleLog
from streameval.runtime.service.default_state import DefaultState
from streameval.runtime.service.join_stores import JoinStores
from streameval.runtime.service.progress import Progress
from streameval.state.checkpoint import Checkpoint, Written, restore
from streameval.state.format import Head
from streameval.state.store import Store, cause_of

log = logging.getLogger(__name__)
Positions = Mapping[Partition, int]
#: On a backlog, the reading thread packs for at most so many seconds, and this share of its time.
_PACKING_SECONDS, _BACKLOG_SHARE = 10.0, 0.2
#: On a backlog, free memory goes back to the system this often.
_TRIM_SECONDS = 1.0


class Checkpoints:
    """Restores the engine and its progress at the start, and saves them together from then on."""

    def __init__(
        self,
        store: Store | None,
        default: DefaultState | None,
        engine: Engine,
        progress: Progress,
        group: "GroupOffsets",
        clock: Clock,
    ) -> None:
        """Load any saved state. `default` is given if it was found without a --state-dir."""
        self.joins = JoinStores(store, engine, progress, clock)
        #: How many attempts have failed, and whether the last one has.
        self.failures, self.has_failed = 0, False
        #: The time of the last checkpoint that was saved or restored, or else 0.
        self.last_success = 0.0
        self._store, self._default, self._group, self._clock = store, default, group, clock
        self._engine, self._progress = engine, progress
        self._written: Mapping[str, Written] = {}
        self._writer, self._troubles = ThreadPoolExecutor(1, "checkpoint"), TroubleLog()
        self._writing: Future[None] | None = None
        #: When the last checkpoint began, and for how many seconds it held up the reading.
        self._begun, self._took = clock.monotonic(), 0.0
        self._trimmed = self._begun
        if store and (head := restore(store, engine)):
            progress.load(head["progress"])
            self.last_success = head["time"]
            log.info("resuming from the state in %s", store.directory)

    def wait(self) -> None:
        """Wait until no checkpoint is being written."""
        if self._writing:
            self._writing.result()  # This raises the writer's error, to stop the service.
            self._writing = None

    def save_every(self, seconds: float, has_backlog: bool) -> None:
        """Begin a checkpoint if one is due.

        A backlog changes most tables within a moment, and a checkpoint that waits for the writer
        would keep the old ones in memory too. So it is then packed at once, and less often.
        """
        if self._writing and self._writing.done():
            self.wait()
        if has_backlog:
            seconds = max(seconds, self._took / _BACKLOG_SHARE)
        if not self._writing and self._clock.monotonic() >= self._begun + seconds:
            self.begin(_PACKING_SECONDS if has_backlog else 0)
            self._took = self._clock.monotonic() - self._begun
        if has_backlog and self._clock.monotonic() >= self._trimmed + _TRIM_SECONDS:
            return_free_memory()
            self._trimmed = self._clock.monotonic()

    def close(self) -> bool:
        """Save for the last time, and tell whether that worked."""
        self.wait()
        self.begin().result()
        if self._store:
            self._store.close()
        self._group.close()
        return not self.has_failed

    def begin(self, packing_seconds: float = 0) -> Future[None]:
        self._begun = self._clock.monotonic()
        positions = self._progress.offsets_of(self._progress.positions)
        self.joins.flush()  # The joins' changes go into the open SQLite transaction.
        if self._store and (not self._default or self._default.is_claimed):
            now = self._clock.time()
            head = Head(time=now, engine=self._engine.dump(), progress=self._progress.dump())
            checkpoint = Checkpoint(head, self._written)
            checkpoint.pack_while(lambda: self._clock.monotonic() < self._begun + packing_seconds)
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
            if self._default:
                self._default.write_owner()
        except (sqlite3.Error, OSError) as error:
            self.failures += 1
            self.has_failed = True
            if self.joins.opened:  # The joins were rolled back, and no longer match the counts.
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
        self._client, self.topics = client, topics
        self._cluster: Cluster | None = None
        #: The offsets to commit next. Newer ones take the place of any that still wait.
        self._next: deque[dict[Partition, int]] = deque(maxlen=1)
        self._has_work, self._is_closed = threading.Event(), False
        self._troubles = TroubleLog()
        self._thread = threading.Thread(target=self._run, args=[group], name="group", daemon=True)
        self._thread.start()

    def offer(self, positions: Positions) -> None:
        if offsets := {p: offset for p, offset in positions.items() if p.topic in self.topics}:
            self._next.append(offsets)
            self._has_work.set()

    def close(self) -> None:
        self._is_closed = True
        self._has_work.set()
        self._thread.join(1.5)

    def _run(self, group: str | None) -> None:
        while group and (not self._is_closed or self._next):
            self._has_work.wait()
            self._has_work.clear()
            if self._next:
                self._commit(group, self._next.pop())

    def _commit(self, group: str, offsets: Positions) -> None:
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
