"""One stay of a worker in its group, with Kafka clients of its own, on a thread of its own.

About once a second, one transaction writes the counts of what was read and commits the offsets
past it. If that can't be done, or the group has moved on without this worker, the shift ends. What
it had read is forgotten, and whoever has the partitions next reads it again.

A shift can be abandoned at any moment, even inside a call. Should that call return later, the shift
can't commit: the next one's producer has the same transactional id, and has shut its own out.
"""

import logging
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass, field

from streameval.arrays import groups
from streameval.decode.receipt import Receipt
from streameval.engine.watermark import Pace
from streameval.events.events import Events
from streameval.events.samples import Samples
from streameval.kafka.creation import ensure_writable
from streameval.kafka.deadline import leave_behind
from streameval.kafka.member import Member
from streameval.kafka.protocol import Client, KafkaFaultError, Partition, Position
from streameval.kafka.transactions import AbortedError, Transactions
from streameval.kafka.worker_properties import WorkerProperties
from streameval.runtime.reading.condition import readable_topics
from streameval.runtime.reading.decoder import Decoder
from streameval.runtime.reading.ledger import Ledger
from streameval.runtime.reading.notices import Trouble
from streameval.runtime.reading.reader import POLL_SECONDS, RETRY_SECONDS, DecodingReader
from streameval.runtime.reading.watcher import Watcher
from streameval.runtime.worker.starts import Starts
from streameval.tally.format import PartitionStand
from streameval.tally.workers import HEARTBEAT_SECONDS
from streameval.tally.writer import TallyWriter

log = logging.getLogger(__name__)

#: A transaction ends at the first of these. Slices are what takes the time on a thin backlog.
_COMMIT_SECONDS, _COMMIT_EVENTS, _COMMIT_SLICES = 1.0, 500_000, 2000
_MAX_ABORTS = 10


@dataclass
class Job:
    """What all shifts of a worker share."""

    client: Client
    properties: WorkerProperties
    group: str
    output: str
    #: Each shift gets its own, since an abandoned one may still be using them.
    make_decoders: Callable[[], Mapping[str, Decoder]]
    writer: TallyWriter
    watcher: Watcher
    starts: Starts
    ledger: Ledger
    #: Tallies that were committed, and transactions that failed.
    written: int = 0
    failed: int = 0


@dataclass
class _Uncommitted:
    events: list[Events] = field(default_factory=list)
    samples: list[Samples] = field(default_factory=list)
    receipts: list[Receipt] = field(default_factory=list)
    work: int = 0
    slices: set[int] = field(default_factory=set)


class Shift:
    def __init__(self, job: Job, stop: threading.Event, trouble: Trouble | None) -> None:
        #: What has ended it, if anything.
        self.failure: Exception | None = None
        #: Why some topics or all aren't counted. It is the last shift's until the first commit.
        self.trouble = trouble
        #: On the monotonic clock: its start, and the last time that it was seen to run.
        self.begun = self.pulse = time.monotonic()
        self._job, self._stop, self._abandoned = job, stop, False
        self._member: Member | None = None
        self._uncommitted = _Uncommitted()
        #: By partition, the offset up to which all is counted; and the last offsets committed.
        self._counted: dict[Partition, int] = {}
        self._committed: dict[Partition, int] = {}
        self._paces: defaultdict[Partition, Pace] = defaultdict(Pace)
        self._written_at = self.begun
        self._topics = readable_topics(job.watcher.survey)
        self._thread = threading.Thread(target=self._run, name="shift", daemon=True)
        self._thread.start()

    def positions(self) -> dict[Partition, int] | None:
        """How far its partitions are counted. None while it isn't in the group."""
        if not (self._member and self._member.joined):
            return None
        return {partition: self._counted[partition] for partition in list(self._member.positions)}

    def wait(self, seconds: float) -> None:
        self._thread.join(seconds)

    def abandon(self) -> None:
        self._abandoned = True
        leave_behind(self._thread)

    def _run(self) -> None:
        with ExitStack() as clients:  # closing may block, so a failure is told before it
            try:
                self._work(self._connect(clients))
            except Exception as error:
                self.failure = error

    def _connect(self, clients: ExitStack) -> Member:
        job = self._job
        decoding = DecodingReader(job.make_decoders(), time, limit=1)
        self._decoding = clients.enter_context(closing(decoding))
        ensure_writable(job.client, job.properties.admin, job.output, partitions=1)
        self._beat()
        transactions = Transactions(job.properties.producer, job.output, job.group, self._waiting)
        self._transactions = clients.enter_context(closing(transactions))
        self._beat()
        self._member = Member(
            job.properties.consumer, self._topics, self._start, self._hand_over, self._waiting
        )
        return clients.enter_context(closing(self._member))

    def _work(self, member: Member) -> None:
        aborts = 0
        while not self._stop.is_set():
            due = time.monotonic() + _COMMIT_SECONDS
            while time.monotonic() < due and not self._is_full() and not self._stop.is_set():
                self._read(member)
            aborts = 0 if self._commit(member) else aborts + 1
            if aborts >= _MAX_ABORTS:
                raise KafkaFaultError(f"can't write to topic {self._job.output}")
            survey = self._job.watcher.survey
            if not survey.problem and readable_topics(survey) != self._topics:
                raise KafkaFaultError("other topics can be read now")

    def _is_full(self) -> bool:
        held = self._uncommitted
        return held.work >= _COMMIT_EVENTS or len(held.slices) >= _COMMIT_SLICES

    def _read(self, member: Member) -> None:
        decoding = self._decoding
        if member.poll():  # a rebalance commits all that was read
            decoding.close()
        self._beat()
        if not member.positions:
            self._stop.wait(POLL_SECONDS)
            return
        if not decoding.reader:
            positions = {partition: Position(at) for partition, at in member.positions.items()}
            decoding.open(self._job.client.reader(positions))
        held, messages, slices = self._uncommitted, 0, 0
        for delivery, partitions, *_ in decoding.poll():
            for number, rows in groups(partitions):
                self._paces[Partition(delivery.topic, number)].turns(delivery.times[rows])
            own = self._job.writer.slices(delivery.events)
            held.events += delivery.events
            held.samples += [samples for _, samples in delivery.samples]
            held.receipts.append(delivery.receipt)
            held.work += max(delivery.messages, delivery.work)
            held.slices.update(own)
            messages, slices = messages + delivery.messages, slices + len(own)
        member.positions |= {partition: at.offset for partition, at in decoding.positions().items()}
        if decoding.reader and decoding.reader.stranded():
            raise KafkaFaultError("a partition no longer holds the offset to read")
        if slices:  # a message may hold many events, each of another second
            decoding.limit = max(1, min(decoding.limit, _COMMIT_SLICES * messages // slices))

    def _commit(self, member: Member) -> bool:
        """After an abort, what was read is kept for the next try: its partitions are still ours."""
        job = self._job
        self._beat()
        job.starts.check_topics()
        positions = dict(member.positions)
        is_silent = self.pulse + _COMMIT_SECONDS > self._written_at + HEARTBEAT_SECONDS
        is_due = positions != self._committed or is_silent
        if positions and is_due and not self._write(member, positions):
            return False
        for receipt in self._uncommitted.receipts:
            job.ledger.note(receipt)
        self._uncommitted, self._committed = _Uncommitted(), positions
        self._counted |= positions
        if member.joined:
            self.trouble = self._decoding.trouble()
        return True

    def _write(self, member: Member, positions: Mapping[Partition, int]) -> bool:
        job, held, tallies = self._job, self._uncommitted, []
        for tally in job.writer.tallies(
            held.events, held.receipts, self._stands(positions), held.samples
        ):
            tallies.append(tally)
            self._beat()
        try:
            self._transactions.commit(tallies, positions, member.metadata())
        except KafkaFaultError as error:
            job.failed += 1
            if not isinstance(error, AbortedError):
                raise
            log.warning("a transaction was aborted, and is tried again: %s", error)
            if error.too_large:
                job.writer.max_bytes = max(map(len, tallies)) // 4
            return False
        job.written += len(tallies)
        self._written_at = time.monotonic()
        return True

    def _stands(self, positions: Mapping[Partition, int]) -> dict[str, list[PartitionStand]]:
        """With the ends of all partitions, the reader knows whom to wait for."""
        extents = self._job.watcher.survey.extents
        stands: dict[str, list[PartitionStand]] = {}
        held_topics = self._decoding.held_topics(RETRY_SECONDS)
        for partition in sorted({*extents, *positions}):
            low, high = extents.get(partition, (0, 0))
            if partition in positions:
                offset, reached = positions[partition], self._paces[partition].reached
                stand = PartitionStand(
                    partition.number, max(high, offset), offset, reached if reached >= 0 else None
                )
                stand.is_held = partition.topic in held_topics
            elif low < high and partition.topic in self._topics:
                stand = PartitionStand(partition.number, high)
            else:
                continue
            stands.setdefault(partition.topic, []).append(stand)
        return stands

    def _start(self, partition: Partition, committed: int | None) -> int:
        self._paces.pop(partition, None)
        self._counted[partition] = self._job.starts.offset(partition, committed)
        return self._counted[partition]

    def _hand_over(self) -> None:
        assert self._member
        if not any(self._commit(self._member) for _ in range(3)):
            raise KafkaFaultError("can't commit before a rebalance")

    def _waiting(self) -> None:
        if self._stop.is_set():
            raise KafkaFaultError("stopping")
        self._beat()

    def _beat(self) -> None:
        if self._abandoned:
            raise KafkaFaultError("abandoned")
        self.pulse = time.monotonic()
