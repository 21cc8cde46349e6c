"""Saving the state every few seconds, off the reading thread.

The order is what makes counting exact:

1. Between two batches, the owner thread copies what has changed, with the positions that match it.
2. A writer thread commits both in one SQLite transaction, which also has all that a join has
   stored since the last one. The join waits meanwhile.
3. Only then are the positions committed to the consumer group, which is never read back.

After a crash at any point, the last transaction is whole, and reading resumes at its positions.
"""

import logging
import sqlite3
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor

from streameval.engine.engine import Engine
from streameval.kafka.protocol import Partition, Position
from streameval.runtime.clock import Clock
from streameval.runtime.reading.notices import Trouble, TroubleLog
from streameval.runtime.service.progress import Progress
from streameval.state.checkpoint import Checkpoint, Written, restore
from streameval.state.format import Head
from streameval.state.store import Store, cause_of

log = logging.getLogger(__name__)
Positions = Mapping[Partition, Position]


class Checkpoints:
    def __init__(
        self,
        store: Store | None,
        engine: Engine,
        progress: Progress,
        saved: Callable[[Positions], None],
        clock: Clock,
    ) -> None:
        """Restores `engine` and `progress`. Without a store, this only calls `saved` in rhythm."""
        self.failures = 0
        #: Whether the last attempt did.
        self.has_failed = False
        #: 0 until this process has saved, unless it restored a state.
        self.last_success = 0.0
        self._store, self._engine, self._progress = store, engine, progress
        #: Writes the rest of a join's changes into the open transaction.
        self.flush_join: Callable[[], None] | None = None
        self._saved, self._clock = saved, clock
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
        """Until no checkpoint is being written."""
        if self._writing:
            self._writing.result()  # an error that nobody expected must stop the service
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
        return self.failures == failures

    def begin(self) -> Future[None]:
        self._begun = self._clock.monotonic()
        positions = dict(self._progress.positions)
        if self.flush_join:
            self.flush_join()
        if self._store and self._store.may_write:
            now = self._clock.time()
            head = Head(time=now, engine=self._engine.dump(), progress=self._progress.dump())
            checkpoint = Checkpoint(head, self._written)
            job = self._writer.submit(self._write, self._store, checkpoint, now, positions)
        else:
            job = self._writer.submit(self._saved, positions)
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
            if self.flush_join:  # its changes were rolled back, so the counts are ahead of it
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
            self._saved(positions)
