"""A worker, which counts its share of some topics for a service to add up. Its state is in Kafka.

A session on another thread does the work. This thread makes no call to Kafka, so it can always
tell how the session is doing, and replace one that has failed or is stuck.
"""

import socket
import threading
import time
import uuid
from dataclasses import replace

from streameval.config.config import Config
from streameval.engine.snapshot import Snapshot
from streameval.errors import NotYetError
from streameval.export.status import Status
from streameval.kafka.protocol import KafkaClientError
from streameval.runtime.reading.health import Health
from streameval.runtime.reading.ledger import WarningLog
from streameval.runtime.reading.troubles import Trouble
from streameval.runtime.worker.session import GroupSession, WorkerContext

_TICK_SECONDS = 0.25
#: The pause between two sessions, and how long a worker that stops waits for its last commit.
_PAUSE_SECONDS = 1.0
_LAST_COMMIT_SECONDS = 3.5


class Worker:
    """`streameval tally`: keeps one `GroupSession` running, and publishes its own health."""

    def __init__(self, config: Config, group: str, tallies_topic: str) -> None:
        self.name = f"{socket.gethostname()[:100]}-{uuid.uuid4().hex[:8]}"
        self._context = WorkerContext(config, self.name, group, tallies_topic)
        self._watcher, self._stall_timeout = self._context.watcher, config.service.stall_seconds()
        self._health = Health(
            config.service.broker_list(), config.topic_list(), self._stall_timeout, time
        )
        self._session: GroupSession | None = None
        #: Why the last session ended, and when the next may begin.
        self._trouble: Trouble | None = None
        self._resume_at = 0.0
        self._recoveries, self._warning_log = 0, WarningLog()
        #: It is replaced whole, so any thread may read it.
        self.status = self._status()

    def run(self, stop: threading.Event) -> None:
        self._watcher.start()
        while not stop.wait(_TICK_SECONDS):
            self.status = self._status()
            if self._session:
                self._supervise(self._session)
            elif self._watcher.metadata.readable_topics and time.monotonic() >= self._resume_at:
                self._session = GroupSession(self._context, stop, self._trouble)
        if self._session:
            self._session.wait(_LAST_COMMIT_SECONDS)
        self._watcher.stop()

    def _supervise(self, session: GroupSession) -> None:
        long_ago = time.monotonic() - self._stall_timeout
        is_stuck = session.begun < long_ago and self._health.is_stuck
        if failure := session.failure:
            if not isinstance(failure, KafkaClientError):
                raise failure
            self._end(session, str(failure), outside=isinstance(failure, NotYetError))
        elif session.last_heartbeat < long_ago or is_stuck:
            self._recoveries += 1
            self._end(session, f"no progress for {self._stall_timeout} s", outside=False)

    def _end(self, session: GroupSession, cause: str, outside: bool) -> None:
        session.abandon()
        self._trouble = Trouble(f"{cause}; starting again from the committed offsets", outside)
        self._session, self._resume_at = None, time.monotonic() + _PAUSE_SECONDS

    def _status(self) -> Status:
        context, session = self._context, self._session
        positions = session.positions() if session else None
        trouble = session.trouble if session else self._trouble
        self._health.update(self._watcher.metadata, positions, trouble)
        owned = positions or {}
        health = replace(
            self._health.report(context.client, context.ledger, owned, dict(context.skipped)),
            recoveries=self._recoveries,
            more=[
                ("tally_assigned_partitions", (), len(owned)),
                ("tally_written_messages_total", (), context.written),
                ("tally_failed_transactions_total", (), context.failed),
            ],
        )
        snapshot = Snapshot(time.time(), {}, source_caveats=list(context.ledger.quality.caveats()))
        self._warning_log.note(snapshot.caveats, time.monotonic())
        return Status(snapshot, health, time.monotonic())
