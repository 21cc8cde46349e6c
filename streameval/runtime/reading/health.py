"""The health of a service or a worker, as `/readyz`, `/healthz` and its own gauges show it.

Ready means caught up with the topics. A stall is time in which messages wait and none is counted. A
`Trouble` with an outside cause, such as a missing ACL, excuses a stall. An unexcused stall calls
for a new Kafka client after `stall_timeout`, and after twice that the process is not alive.
"""

import logging
import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import NamedTuple

from streameval.errors import REASONS, NotYetError
from streameval.export.status import PipelineHealth
from streameval.kafka.deadline import threads_left_behind
from streameval.kafka.protocol import Client, KafkaClientError, MissingAclError, Partition
from streameval.runtime.clock import Clock
from streameval.runtime.pipeline import Ledger
from streameval.runtime.reading.metadata import ClusterMetadata
from streameval.runtime.reading.troubles import Trouble, TroubleLog
from streameval.tally.adder import Workers

log = logging.getLogger(__name__)
#: Metadata older than this means that the cluster has stopped answering.
STALE_SECONDS = 15.0
#: Being this far behind still counts as having seen everything up to now.
_GRACE_SECONDS = 3.0
#: A process that is more seconds behind than this is not ready.
BEHIND_SECONDS = 30.0
#: A process with more threads than this stuck in Kafka calls is not alive.
MAX_LEFT_BEHIND = 32
#: A longer gap between updates means that the process was suspended, so only this much is counted.
_LONGEST_TICK = 2.0
#: This bounds the memory for one partition's past end offsets.
_MAX_PAST_ENDS = 64
#: A partition is catching up if it moved within this many seconds, and is behind by more.
_BUSY_SECONDS = 5.0


class _PastEnd(NamedTuple):
    time: float
    offset: int


@dataclass
class _PartitionLag:
    """How far one partition is behind in time, going by where it has ended in the past."""

    position: int
    #: All that was written before this time is counted.
    complete_until: float = -math.inf
    #: Where the partition ended at earlier times, oldest first, as far as `position` is behind.
    past_ends: list[_PastEnd] = field(default_factory=list)
    moved_at: float = -math.inf
    #: The seconds for which messages have waited while `position` has not moved.
    stalled: float = 0

    def follow(self, position: int, end: int, now: float) -> None:
        if position != self.position:
            self.position, self.moved_at, self.stalled = position, now, 0
        if position >= end:
            self.complete_until, self.past_ends, self.stalled = now, [], 0
            return
        while self.past_ends and position >= self.past_ends[0].offset:
            self.complete_until = self.past_ends.pop(0).time
        if len(self.past_ends) >= _MAX_PAST_ENDS:
            del self.past_ends[1::2]  # Thin them out, by dropping every second one.
        self.past_ends.append(_PastEnd(now, end))

    def is_catching_up(self, now: float) -> bool:
        return self.complete_until < now - _BUSY_SECONDS < self.moved_at


class LagTracker:
    """Tells how far in time counting is behind the partitions' ends, and if it moves at all."""

    def __init__(self) -> None:
        self._lags: dict[Partition, _PartitionLag] = {}
        #: Unlike `_lags`, this keeps partitions lost in a rebalance, so that their stalls add up.
        self._known: dict[Partition, _PartitionLag] = {}

    def note(
        self,
        positions: Mapping[Partition, int],
        ends: Mapping[Partition, int],
        held: Collection[Partition],
        now: float,
        elapsed: float,
    ) -> None:
        """Compare the positions with the ends. The `held` partitions wait on purpose."""
        self._lags = {p: self._known.get(p) or _PartitionLag(at) for p, at in positions.items()}
        self._known |= self._lags
        for partition in positions.keys() & ends.keys():
            self._lags[partition].follow(positions[partition], ends[partition], now)
        # On a backlog a client may serve one partition for long, which is no stall of the others.
        if any(lag.is_catching_up(now) for lag in self._lags.values()):
            return
        for partition, lag in self._lags.items():
            if partition not in ends or partition in held:
                lag.stalled = 0
            elif lag.past_ends:
                lag.stalled += elapsed

    def complete_until(self, now: float) -> float:
        """Give the time before which all is counted. It is -inf during the first backlog."""
        return min((lag.complete_until for lag in self._lags.values()), default=now)

    def stalled(self, topic: str) -> float:
        """Give the most seconds for which a partition has had messages, and has not moved."""
        return max((lag.stalled for p, lag in self._lags.items() if p.topic == topic), default=0)


class Health:
    """Judges whether the process is ready and alive, and says why not."""

    def __init__(
        self, brokers: str, topics: Sequence[str], stall_timeout: float, clock: Clock
    ) -> None:
        self._clock = clock
        self.kafka_up = False
        self.not_ready: str | None = "starting"
        #: By topic, what keeps its newest events from being counted, if anything does.
        self.obstacles: dict[str, str] = {}
        self.not_alive: str | None = None
        self.is_behind = False
        self.lags: dict[Partition, int] = {}
        #: Up to this time, all that was written has been counted.
        self.complete_until = 0.0
        #: Seconds without progress, while Kafka answered and there was work.
        self.stalled = 0.0
        self._brokers, self._topics, self._stall_timeout = brokers, topics, stall_timeout
        self._tracker, self._workers_tracker = LagTracker(), LagTracker()
        self._workers_lag = 0
        self._troubles = TroubleLog()
        self._started = self._updated = self._clock.monotonic()
        self._was_ready = False
        #: Seconds for which a worker has been outside its group.
        self._absent = 0.0
        #: The seconds since each topic last had a trouble with an external cause.
        self._unexcused = dict.fromkeys(topics, 0.0)

    @property
    def is_stuck(self) -> bool:
        """Whether reading has stalled for so long that a new client is worth a try."""
        return self._unexcused_stall() >= self._stall_timeout

    def update(
        self,
        metadata: ClusterMetadata,
        positions: Mapping[Partition, int] | None,
        read_trouble: Trouble | None,
        held: Collection[Partition] = (),
        workers: Workers | None = None,
    ) -> None:
        """Update readiness and liveness. `positions` is None while a worker is outside its group.

        A service that adds up the counts of `workers` is at least as far behind as they are.
        """
        now = self._clock.time()
        before, self._updated = self._updated, self._clock.monotonic()
        elapsed = min(self._updated - before, _LONGEST_TICK)
        troubles = self._find_troubles(metadata, read_trouble)
        self.lags, self.is_behind = {}, False
        if self.kafka_up:
            self._follow(metadata, positions, held, now, elapsed)
            self._unexcused = {name: time + elapsed for name, time in self._unexcused.items()}
        if workers:
            offsets = dict.fromkeys(workers.ends, 0) | workers.offsets
            self._workers_tracker.note(offsets, workers.ends, (), now, elapsed)
            self._workers_lag = sum(max(0, workers.ends[p] - at) for p, at in offsets.items())
        for trouble in troubles:
            if trouble.outside:
                self._unexcused |= dict.fromkeys(trouble.topics or self._topics, 0)
        self.not_alive = self._why_not_alive()
        if troubles:
            self.not_ready = " ".join(trouble.text for trouble in troubles)
        elif not self.kafka_up:
            self.not_ready = "connecting to Kafka"
        elif positions is None:
            self.not_ready = "joining the group"
        else:
            self._judge_backlog(now)
        self.obstacles = {
            topic: trouble.text
            for trouble in reversed(troubles)
            for topic in trouble.topics or self._topics
        }
        if self.not_ready and not troubles:
            self.obstacles = dict.fromkeys(self._topics, f"the service is {self.not_ready}")

    def report(
        self,
        client: Client,
        ledger: Ledger,
        partitions: Collection[Partition],
        skipped: Mapping[Partition, int],
    ) -> PipelineHealth:
        """Give the health to publish. `partitions` are those that this process counts."""
        consumed = dict(ledger.consumed)  # In a worker, another thread adds to the ledger.
        return PipelineHealth(
            client=client.name,
            kafka_up=self.kafka_up,
            not_ready=self.not_ready,
            is_behind=self.is_behind,
            not_alive=self.not_alive,
            stalled=self.stalled,
            consumed=consumed,
            ignored={topic: ledger.ignored[topic] for topic in consumed},
            rejected={key: ledger.rejected[key] for key in product(consumed, REASONS)},
            lag={partition: self.lags.get(partition) for partition in partitions},
            skipped={partition: skipped.get(partition, 0) for partition in (*partitions, *skipped)},
        )

    def _find_troubles(
        self, metadata: ClusterMetadata, read_trouble: Trouble | None
    ) -> list[Trouble]:
        stale = self._updated - max(metadata.asked, self._started) > STALE_SECONDS
        problem = metadata.problem or (KafkaClientError("no answer") if stale else None)
        self.kafka_up = not problem and metadata.asked >= self._started
        troubles: dict[str, Trouble | None] = {"Kafka": None}
        if problem:
            advice = f"{problem.advice(self._brokers)}. Retrying."
            troubles["Kafka"] = Trouble(advice, isinstance(problem, NotYetError))
        if self.kafka_up:
            troubles |= {f"topic {name}": _topic_trouble(name, metadata) for name in self._topics}
            troubles["reading"] = read_trouble
        for subject, trouble in troubles.items():
            self._troubles.note(subject, trouble)
        return [trouble for trouble in troubles.values() if trouble]

    def _follow(
        self,
        metadata: ClusterMetadata,
        positions: Mapping[Partition, int] | None,
        held: Collection[Partition],
        now: float,
        elapsed: float,
    ) -> None:
        if positions is None:
            self._absent += elapsed
        else:
            self._absent = 0
            ends = metadata.ends()
            self.lags = {p: max(0, ends[p] - at) for p, at in positions.items() if p in ends}
            self._tracker.note(positions, ends, held, now, elapsed)
        self.stalled = max([self._absent, *map(self._tracker.stalled, self._topics)])

    def _unexcused_stall(self) -> float:
        """Give the longest stall of any topic, since that topic's last outside trouble."""
        return max(
            min(seconds, max(self._absent, self._tracker.stalled(topic)))
            for topic, seconds in self._unexcused.items()
        )

    def _judge_backlog(self, now: float) -> None:
        reached = min(self._tracker.complete_until(now), self._workers_tracker.complete_until(now))
        behind = now - reached
        self.complete_until = now if behind < _GRACE_SECONDS else max(self.complete_until, reached)
        self.is_behind = behind > BEHIND_SECONDS
        if self.is_behind:
            self.not_ready = f"catching up: {sum(self.lags.values())} messages to go"
            if self._workers_lag:
                self.not_ready += f", and {self._workers_lag} for the workers"
            if behind < math.inf:
                self.not_ready += f", {behind:.0f} s behind"
            return
        self.not_ready = None
        if not self._was_ready:
            self._was_ready, self.complete_until = True, now
            log.info("ready: all that the topics held at start-up is counted")

    def _why_not_alive(self) -> str | None:
        if self._unexcused_stall() >= 2 * self._stall_timeout:
            return f"no progress for {self.stalled:.0f} s, even with a new Kafka client; restart it"
        if (stuck := threads_left_behind()) > MAX_LEFT_BEHIND:
            return f"{stuck} calls have never returned, and each keeps memory; restart it"
        return None


def _topic_trouble(name: str, metadata: ClusterMetadata) -> Trouble | None:
    if name in metadata.topic_errors:
        text = f"{metadata.topic_errors[name]}. Retrying."
    elif name not in metadata.topics:
        text = f"topic {name} does not exist; check its name, or create it. Waiting for it."
    elif "Read" in metadata.topics[name].denied:
        text = f"{MissingAclError('Read', f'topic {name}')}. Retrying."
    elif metadata.leaderless(name):
        text = f"topic {name} has a partition without a leader; check the brokers. Waiting."
    else:
        return None
    return Trouble(text, outside=True, topics=[name])
