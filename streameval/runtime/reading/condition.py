"""Whether the numbers can be trusted right now, and if not, what to do. Workers have one too.

Ready means caught up. Alive means that it makes progress, or waits for something that it can name.
"""

import logging
import math
from collections.abc import Collection, Mapping, Sequence

from streameval.errors import NotYetError
from streameval.kafka.deadline import threads_left_behind
from streameval.kafka.protocol import KafkaFaultError, MissingRightError, Partition
from streameval.runtime.clock import Clock
from streameval.runtime.reading.headway import Headway
from streameval.runtime.reading.notices import Trouble, TroubleLog
from streameval.runtime.reading.survey import Survey
from streameval.tally.workers import Workers

log = logging.getLogger(__name__)
#: A survey older than this means that the cluster has stopped answering.
STALE_SECONDS = 15.0
#: Being this far behind still counts as having seen everything up to now.
_GRACE_SECONDS = 3.0
#: Being further behind than this is not being ready.
BEHIND_SECONDS = 30.0
MAX_LEFT_BEHIND = 32
#: A longer gap between updates means that the process did not run, and so could not move.
_LONGEST_TICK = 2.0


class Condition:
    def __init__(
        self, brokers: str, topics: Sequence[str], stall_timeout: float, clock: Clock
    ) -> None:
        self._clock = clock
        self.kafka_up = False
        self.not_ready: str | None = "starting"
        self.not_alive: str | None = None
        self.is_behind = False
        self.lags: dict[Partition, int] = {}
        #: Up to this time, all that was written has been counted.
        self.complete_until = 0.0
        #: Seconds without progress, while Kafka answered and there was work.
        self.stalled = 0.0
        self._brokers, self._topics, self._stall_timeout = brokers, topics, stall_timeout
        self._headway, self._workers_headway = Headway(), Headway()
        self._workers_lag = 0
        self._troubles = TroubleLog()
        self._started = self._updated = self._clock.monotonic()
        self._was_ready = False
        #: Seconds for which a worker has been outside its group.
        self._absent = 0.0
        #: By topic, the seconds since its last trouble whose cause lay outside.
        self._unexcused = dict.fromkeys(topics, 0.0)

    @property
    def is_stuck(self) -> bool:
        """Whether a new client is worth a try."""
        return self._unexcused_stall() >= self._stall_timeout

    def update(
        self,
        survey: Survey,
        positions: Mapping[Partition, int] | None,
        read_trouble: Trouble | None,
        held: Collection[Partition] = (),
        workers: Workers | None = None,
    ) -> None:
        """`positions` tells how far each partition is counted; None outside a worker's group.

        A reader of tallies is as far behind as its `workers`.
        """
        now, before, self._updated = self._clock.time(), self._updated, self._clock.monotonic()
        elapsed = min(self._updated - before, _LONGEST_TICK)
        troubles = self._find_troubles(survey, read_trouble)
        self.lags, self.is_behind = {}, False
        if self.kafka_up:
            self._follow(survey, positions, held, now, elapsed)
            self._unexcused = {name: time + elapsed for name, time in self._unexcused.items()}
        if workers:
            offsets = dict.fromkeys(workers.ends, 0) | workers.offsets
            self._workers_headway.note(offsets, workers.ends, (), now, elapsed)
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

    def _find_troubles(self, survey: Survey, read_trouble: Trouble | None) -> list[Trouble]:
        stale = self._updated - max(survey.asked, self._started) > STALE_SECONDS
        fault = survey.problem or (KafkaFaultError("no answer") if stale else None)
        self.kafka_up = not fault and survey.asked >= self._started
        troubles: dict[str, Trouble | None] = {"Kafka": None}
        if fault:
            advice = f"{fault.advice(self._brokers)}. Retrying."
            troubles["Kafka"] = Trouble(advice, isinstance(fault, NotYetError))
        if self.kafka_up:
            troubles |= {f"topic {name}": _topic_trouble(name, survey) for name in self._topics}
            troubles["reading"] = read_trouble
        for subject, trouble in troubles.items():
            self._troubles.note(subject, trouble)
        return [trouble for trouble in troubles.values() if trouble]

    def _follow(
        self,
        survey: Survey,
        positions: Mapping[Partition, int] | None,
        held: Collection[Partition],
        now: float,
        elapsed: float,
    ) -> None:
        if positions is None:
            self._absent += elapsed
        else:
            self._absent = 0
            ends = {p: survey.extents[p].high for p in positions.keys() & survey.extents.keys()}
            self.lags = {p: max(0, end - positions[p]) for p, end in ends.items()}
            self._headway.note(positions, ends, held, now, elapsed)
        self.stalled = max([self._absent, *map(self._headway.stalled, self._topics)])

    def _unexcused_stall(self) -> float:
        """One topic's trouble excuses no stall of another."""
        return max(
            min(seconds, max(self._absent, self._headway.stalled(topic)))
            for topic, seconds in self._unexcused.items()
        )

    def _judge_backlog(self, now: float) -> None:
        reached = min(self._headway.complete_until(now), self._workers_headway.complete_until(now))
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


def readable_topics(survey: Survey) -> set[str]:
    return {name for name, topic in survey.topics.items() if "Read" not in topic.denied}


def _topic_trouble(name: str, survey: Survey) -> Trouble | None:
    if name in survey.faults:
        text = f"{survey.faults[name]}. Retrying."
    elif name not in survey.topics:
        text = f"topic {name} does not exist; check its name, or create it. Waiting for it."
    elif "Read" in survey.topics[name].denied:
        text = f"{MissingRightError('Read', f'topic {name}')}. Retrying."
    elif not all(survey.topics[name].partitions.values()):
        text = f"topic {name} has a partition without a leader; check the brokers. Waiting."
    else:
        return None
    return Trouble(text, outside=True, topics=[name])
