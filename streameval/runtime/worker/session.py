"""A session: one stay of a worker in its consumer group, with its own clients and thread.

About once a second, one transaction writes *tallies*, the counts of what was read, and commits the
offsets past it. If that can't be done, or the group has moved on without this worker, the session
ends. What it had read is forgotten, and whoever has the partitions next reads it again.

A session can be abandoned at any moment, even inside a call. Should that call return later, it
can't commit: the next session's producer has the same transactional id, and has fenced it.
"""

import logging
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Mapping
from contextlib import ExitStack, closing

from streameval.arrays import groups
from streameval.config.config import Config
from streameval.engine.watermark import PartitionClock
from streameval.kafka.creation import ensure_writable
from streameval.kafka.deadline import leave_behind
from streameval.kafka.member import GroupMember
from streameval.kafka.protocol import KafkaClientError, Partition, Position
from streameval.kafka.transactions import AbortedError, TransactionalProducer
from streameval.kafka.worker_properties import worker_properties
from streameval.runtime.pipeline import Batch, Pipeline
from streameval.runtime.reading.decoding import POLL_SECONDS, RETRY_SECONDS, DecodingReader
from streameval.runtime.reading.ledger import LiveLedger
from streameval.runtime.reading.metadata import MetadataWatcher
from streameval.runtime.reading.troubles import Trouble
from streameval.runtime.wiring import make_decoders, make_librdkafka
from streameval.tally.adder import HEARTBEAT_SECONDS
from streameval.tally.format import PartitionProgress
from streameval.tally.writer import TallyWriter

log = logging.getLogger(__name__)

#: A transaction ends at the first of these limits. A slice is a model's counts for a short time,
#: and writing those is what takes the time on a sparse backlog.
_COMMIT_SECONDS, _COMMIT_EVENTS, _COMMIT_SLICES = 1.0, 500_000, 2000
_MAX_ABORTS = 10


class WorkerContext:
    """What all sessions of a worker share, and where they begin to read a partition."""

    def __init__(self, config: Config, name: str, group: str, output: str) -> None:
        self.config, self.group, self.output = config, group, output
        topics, timeout = config.topic_list(), config.service.stall_seconds()
        self.client, properties = make_librdkafka(config, "tally")
        self.watcher = MetadataWatcher(self.client, topics, config, time)
        self.properties = worker_properties(properties, group, name, timeout)
        self.writer, self.ledger = TallyWriter(config.engine_spec, name), LiveLedger(topics)
        AssignedPartitions(self)  # This refuses wrong settings at once, even without a broker.
        self.ledger.quality.configure(config)
        #: How many tallies were committed, and how many transactions failed.
        self.written = self.failed = 0
        #: How many messages of each partition expired unread.
        self.skipped: Counter[Partition] = Counter()
        self._topic_ids: dict[str, str | None] = {}
        self._replaced: set[str] = set()

    def start_offset(self, partition: Partition, committed: int | None) -> int:
        metadata = self.watcher.metadata
        if metadata.problem:
            raise KafkaClientError(str(metadata.problem))
        low = bounds.low if (bounds := metadata.ranges.get(partition)) else 0
        if committed is None:
            first = None if partition.topic in self._replaced else metadata.starts.get(partition)
            return max(low, first.offset if first else 0)
        if committed < low:
            lost = low - committed
            self.skipped[partition] += lost
            log.warning("topic %s partition %d: %d messages expired unread", *partition, lost)
        return max(committed, low)

    def check_topics(self) -> None:
        """Raise if a topic was made again, since the positions mean nothing in the new one."""
        for name, topic in self.watcher.metadata.topics.items():
            known = self._topic_ids.get(name, topic.id)
            self._topic_ids[name] = topic.id
            if known != topic.id:
                self._replaced.add(name)
                raise KafkaClientError(f"topic {name} was deleted and made again")


class AssignedPartitions:
    """A `Source` of the partitions in `positions`, which it moves on as it reads.

    Each session has its own, with its own pipeline, since an abandoned one may still be reading.
    """

    def __init__(self, context: WorkerContext) -> None:
        self.pipeline = Pipeline(context.config.engine_spec, context.ledger)
        decoders = make_decoders(context.config, self.pipeline, blocks=False)
        self.decoding = DecodingReader(decoders, time, limit=1)
        self.positions: dict[Partition, int] = {}
        #: How far each partition's event time has got.
        self.clocks: defaultdict[Partition, PartitionClock] = defaultdict(PartitionClock)
        #: The events and the slices that have been read since the last commit.
        self.events, self.slices = 0, set[int]()
        self._context = context

    @property
    def is_full(self) -> bool:
        """Whether as much has been read as one transaction should take."""
        return self.events >= _COMMIT_EVENTS or len(self.slices) >= _COMMIT_SLICES

    def batches(self) -> list[Batch]:
        decoding, batches, messages, slices = self.decoding, [], 0, 0
        if not decoding.reader:
            positions = {partition: Position(at) for partition, at in self.positions.items()}
            decoding.open(self._context.client.reader(positions))
        for poll in decoding.poll():
            for number, rows in groups(poll.partitions):
                self.clocks[Partition(poll.topic, number)].turns(poll.times[rows])
            batches.append(poll.batch())
            slice_ids = self._context.writer.slices(poll.events)
            self.events += max(poll.messages, poll.work)
            self.slices |= slice_ids
            messages += poll.messages
            slices += len(slice_ids)
        self.positions |= {partition: at.offset for partition, at in decoding.positions().items()}
        if decoding.reader and decoding.reader.out_of_range():
            raise KafkaClientError("a partition no longer holds the offset to read")
        if slices:  # One poll must fit in a transaction, even if each message has many slices.
            decoding.limit = max(1, min(decoding.limit, _COMMIT_SLICES * messages // slices))
        return batches


class GroupSession:
    """Reads, counts and commits on a thread that starts at once, until it stops or fails."""

    def __init__(
        self, context: WorkerContext, stop: threading.Event, trouble: Trouble | None
    ) -> None:
        #: What has ended it, if anything.
        self.failure: Exception | None = None
        #: Why some topics or all aren't counted. It is the last session's until the first commit.
        self.trouble = trouble
        #: When it started, and when it was last seen to run, on the monotonic clock.
        self.begun = self.last_heartbeat = time.monotonic()
        self._context, self._stop, self._abandoned = context, stop, False
        self._member: GroupMember | None = None
        self._uncommitted: list[Batch] = []
        #: The offsets up to which all is counted, and those of the last commit.
        self._counted: dict[Partition, int] = {}
        self._committed: dict[Partition, int] = {}
        self._written_at = self.begun
        self._topics = context.watcher.metadata.readable_topics
        self._thread = threading.Thread(target=self._run, name="session", daemon=True)
        self._thread.start()

    def positions(self) -> dict[Partition, int] | None:
        """Tell how far its partitions are counted, or give None while it isn't in the group."""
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

    def _connect(self, clients: ExitStack) -> GroupMember:
        context = self._context
        self._source = AssignedPartitions(context)
        clients.callback(self._source.decoding.close)
        ensure_writable(context.client, context.properties.admin, context.output, partitions=1)
        self._heartbeat()
        transactions = TransactionalProducer(
            context.properties.producer, context.output, context.group, self._while_waiting
        )
        self._transactions = clients.enter_context(closing(transactions))
        self._heartbeat()
        self._member = GroupMember(
            context.properties.consumer,
            self._topics,
            self._start,
            self._hand_over,
            self._while_waiting,
        )
        return clients.enter_context(closing(self._member))

    def _work(self, member: GroupMember) -> None:
        aborts = 0
        while not self._stop.is_set():
            due = time.monotonic() + _COMMIT_SECONDS
            while time.monotonic() < due and not self._source.is_full and not self._stop.is_set():
                self._read(member)
            aborts = 0 if self._commit(member) else aborts + 1
            if aborts >= _MAX_ABORTS:
                raise KafkaClientError(f"can't write to topic {self._context.output}")
            metadata = self._context.watcher.metadata
            if not metadata.problem and metadata.readable_topics != self._topics:
                raise KafkaClientError("other topics can be read now")

    def _read(self, member: GroupMember) -> None:
        if member.poll():  # There was a rebalance, which has committed all that was read.
            self._source.decoding.close()
        self._heartbeat()
        if member.positions:
            self._source.positions = member.positions  # The source moves these on, in place.
            self._uncommitted += self._source.batches()
        else:
            self._stop.wait(POLL_SECONDS)

    def _commit(self, member: GroupMember) -> bool:
        """Commit what was read, and tell if that worked. If not, it is kept for the next try."""
        self._heartbeat()
        self._context.check_topics()
        positions = dict(member.positions)
        is_silent = self.last_heartbeat + _COMMIT_SECONDS > self._written_at + HEARTBEAT_SECONDS
        is_due = positions != self._committed or is_silent
        batch = Batch.joined(self._uncommitted)
        if positions and is_due and not self._write(member, positions, batch):
            return False
        self._source.pipeline.record(batch)
        self._source.events, self._source.slices = 0, set()
        self._uncommitted, self._committed = [], positions
        self._counted |= positions
        if member.joined:
            self.trouble = self._source.decoding.trouble()
        return True

    def _write(self, member: GroupMember, positions: Mapping[Partition, int], batch: Batch) -> bool:
        context, tallies, progress = self._context, [], self._progress(positions)
        for tally in context.writer.tallies(batch.events, batch.receipts, progress, batch.samples):
            tallies.append(tally)
            self._heartbeat()
        try:
            self._transactions.commit(tallies, positions, member.metadata())
        except KafkaClientError as error:
            context.failed += 1
            if not isinstance(error, AbortedError):
                raise
            log.warning("a transaction was aborted, and is tried again: %s", error)
            if error.too_large:
                context.writer.max_bytes = max(map(len, tallies)) // 4
            return False
        context.written += len(tallies)
        self._written_at = time.monotonic()
        return True

    def _progress(self, positions: Mapping[Partition, int]) -> dict[str, list[PartitionProgress]]:
        """Describe all partitions, even other workers', so the service knows what to wait for."""
        ranges = self._context.watcher.metadata.ranges
        by_topic = defaultdict[str, list[PartitionProgress]](list)
        held_topics = self._source.decoding.held_topics(RETRY_SECONDS)
        for partition in sorted({*ranges, *positions}):
            topic, number = partition
            low, high = ranges.get(partition, (0, 0))
            if partition in positions:
                offset, watermark = positions[partition], self._source.clocks[partition].watermark
                reached = watermark if watermark >= 0 else None
                end, is_held = max(high, offset), topic in held_topics
                by_topic[topic].append(PartitionProgress(number, end, offset, reached, is_held))
            elif low < high and topic in self._topics:
                by_topic[topic].append(PartitionProgress(number, high))
        return by_topic

    def _start(self, partition: Partition, committed: int | None) -> int:
        self._source.clocks.pop(partition, None)
        self._counted[partition] = self._context.start_offset(partition, committed)
        return self._counted[partition]

    def _hand_over(self) -> None:
        assert self._member
        if not any(self._commit(self._member) for _ in range(3)):
            raise KafkaClientError("can't commit before a rebalance")

    def _while_waiting(self) -> None:
        if self._stop.is_set():
            raise KafkaClientError("stopping")
        self._heartbeat()

    def _heartbeat(self) -> None:
        """Show the worker that this thread still runs, or end it if the worker has given it up."""
        if self._abandoned:
            raise KafkaClientError("abandoned")
        self.last_heartbeat = time.monotonic()
