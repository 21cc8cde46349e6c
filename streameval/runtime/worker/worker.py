"""The tally worker. All its state is in Kafka.

Its shifts do the work. This thread makes no call to Kafka, so it can always tell how they are
doing, and replace one that has failed or is stuck.
"""

import logging
import socket
import threading
import time
import uuid
from dataclasses import replace

from streameval.config.config import Config
from streameval.engine.engine import Engine
from streameval.engine.snapshot import Snapshot
from streameval.errors import NotYetError
from streameval.export.status import Status
from streameval.kafka.protocol import KafkaFaultError
from streameval.kafka.worker_properties import worker_properties
from streameval.runtime.reading.condition import Condition, readable_topics
from streameval.runtime.reading.ledger import Ledger
from streameval.runtime.reading.notices import Trouble
from streameval.runtime.reading.pipeline import pipeline_of
from streameval.runtime.reading.quality import CaveatLog
from streameval.runtime.reading.rewind import first_rewind
from streameval.runtime.reading.watcher import Watcher
from streameval.runtime.wiring import make_decoders, make_librdkafka
from streameval.runtime.worker.shift import Job, Shift
from streameval.runtime.worker.starts import Starts
from streameval.tally.writer import TallyWriter

log = logging.getLogger(__name__)

_TICK_SECONDS = 0.25
_PAUSE_SECONDS = 1.0
_LAST_COMMIT_SECONDS = 3.5


class Worker:
    def __init__(self, config: Config, group: str, tallies_topic: str) -> None:
        self.name = f"{socket.gethostname()[:100]}-{uuid.uuid4().hex[:8]}"
        self._topics, self._stall_timeout = (
            config.topic_list(),
            config.service.stall_seconds(),
        )
        client, properties = make_librdkafka(config, "tally")
        self._watcher = Watcher(client, self._topics, first_rewind(config, time.time()), time)
        self._job = Job(
            client=client,
            properties=worker_properties(properties, group, self.name, self._stall_timeout),
            group=group,
            output=tallies_topic,
            make_decoders=lambda: make_decoders(config, Engine(config.engine_spec), blocks=False),
            writer=TallyWriter(config.engine_spec, self.name),
            watcher=self._watcher,
            starts=Starts(self._watcher),
            ledger=Ledger(self._topics),
        )
        self._job.make_decoders()  # wrong settings are refused at once, even without a broker
        self._condition = Condition(
            config.service.broker_list(), self._topics, self._stall_timeout, time
        )
        self._shift: Shift | None = None
        #: Why the last shift ended, and when the next may begin.
        self._trouble: Trouble | None = None
        self._resume_at = 0.0
        self._recoveries, self._caveat_log = 0, CaveatLog()
        #: Replaced whole, so any thread may read it.
        self.status = self._status()

    def run(self, stop: threading.Event) -> None:
        self._watcher.start()
        while not stop.wait(_TICK_SECONDS):
            self.status = self._status()
            if self._shift:
                self._supervise(self._shift)
            elif readable_topics(self._watcher.survey) and time.monotonic() >= self._resume_at:
                self._shift = Shift(self._job, stop, self._trouble)
        if self._shift:
            self._shift.wait(_LAST_COMMIT_SECONDS)
        self._watcher.stop()

    def _supervise(self, shift: Shift) -> None:
        long_ago = time.monotonic() - self._stall_timeout
        if failure := shift.failure:
            if not isinstance(failure, KafkaFaultError):
                raise failure
            self._end(shift, str(failure), outside=isinstance(failure, NotYetError))
        elif shift.pulse < long_ago or (shift.begun < long_ago and self._condition.is_stuck):
            self._recoveries += 1
            self._end(shift, f"no progress for {self._stall_timeout} s", outside=False)

    def _end(self, shift: Shift, cause: str, outside: bool) -> None:
        shift.abandon()
        self._trouble = Trouble(f"{cause}; starting again from the committed offsets", outside)
        self._shift, self._resume_at = None, time.monotonic() + _PAUSE_SECONDS

    def _status(self) -> Status:
        job, shift, condition = self._job, self._shift, self._condition
        positions = shift.positions() if shift else None
        condition.update(self._watcher.survey, positions, shift.trouble if shift else self._trouble)
        owned = positions or {}
        pipeline = replace(
            pipeline_of(job.client, condition, job.ledger, owned, dict(job.starts.skipped)),
            recoveries=self._recoveries,
            more=[
                ("tally_assigned_partitions", (), len(owned)),
                ("tally_written_messages_total", (), job.written),
                ("tally_failed_transactions_total", (), job.failed),
            ],
        )
        snapshot = Snapshot(time.time(), {}, source_caveats=list(job.ledger.quality.caveats()))
        self._caveat_log.note(snapshot.caveats, time.monotonic())
        return Status(snapshot, pipeline, time.monotonic())
