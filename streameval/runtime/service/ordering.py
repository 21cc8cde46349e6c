"""Messages that have been read, and wait for their turn in the order of time.

Within a partition, turns never fall. So what has been let through is always all up to some offset,
and what waits can be dropped and read again.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from streameval.arrays import Bools, Floats, Ints, groups
from streameval.decode.receipt import Receipt
from streameval.engine.watermark import Pace
from streameval.events.events import Events, Kind, Route, coalesce
from streameval.events.order import merged
from streameval.events.samples import Samples
from streameval.kafka.protocol import Partition
from streameval.runtime.reading.delivery import Delivery
from streameval.tally.decoder import CheckedTally


class Poll(NamedTuple):
    delivery: Delivery
    #: By message.
    partitions: Ints
    offsets: Ints
    timestamps: Ints


@dataclass
class Release:
    """What is to be counted now, in order."""

    receipts: list[Receipt] = field(default_factory=list)
    events: list[Events] = field(default_factory=list)
    samples: list[Samples] = field(default_factory=list)
    tallies: list[CheckedTally] = field(default_factory=list)
    #: The topics that these events and tallies came from.
    topics: set[str] = field(default_factory=set)
    #: The timestamps of these messages, in the order of each partition.
    timestamps: list[tuple[Partition, Ints]] = field(default_factory=list)
    #: The event clock afterwards. None if it has not been looked at.
    reached: float | None = None
    #: The topics that `reached` says nothing about, since they can't be read in full for now.
    held_topics: set[str] = field(default_factory=set)

    @property
    def size(self) -> int:
        return sum(map(len, self.events))

    def add(self, later: "Release") -> None:
        self.receipts += later.receipts
        self.events += later.events
        self.samples += later.samples
        self.tallies += later.tallies
        self.held_topics |= later.held_topics
        self.reached = self.reached if later.reached is None else later.reached

    def batches(self) -> list[Events]:
        """Its events, in as few batches as can be."""
        alike: dict[tuple[Kind, Route], list[Events]] = {}
        for events in self.events:
            alike.setdefault((events.kind, events.route), []).append(events)
        return [events for own in alike.values() for events in coalesce(own, self.size)]


class _Waiting:
    def __init__(self, poll: Poll, turns: Floats) -> None:
        self.poll, self.turns = poll, turns
        self.waits = np.ones(len(turns), np.bool_)
        self.next_turn = float(turns.min())
        #: The events or messages that it keeps in memory.
        self.size = max(len(turns), poll.delivery.work)
        #: By partition: the first offset that waits, and the share of `size` from there on.
        self.rest: dict[Partition, tuple[int, int]] | None = None

    def let_through(self, until: float, timestamps: list[tuple[Partition, Ints]]) -> Delivery:
        """Take out the messages whose turn has come, and append their `timestamps`."""
        due: Bools = self.waits & (self.turns <= until)
        self.waits &= ~due
        self.next_turn = float(self.turns.min(where=self.waits, initial=math.inf))
        self.rest = None
        delivery, partitions, _, stamps = self.poll
        if not due.all():
            delivery, partitions, stamps = delivery.part(due), partitions[due], stamps[due]
        for number, rows in groups(partitions):
            timestamps.append((Partition(delivery.topic, number), stamps[rows]))
        return delivery

    def by_partition(self) -> dict[Partition, tuple[int, int]]:
        if self.rest is None:
            delivery, partitions, offsets, _ = self.poll
            waiting = offsets[self.waits]
            self.rest = {
                Partition(delivery.topic, number): (
                    int(waiting[rows][0]),
                    len(waiting[rows]) * self.size // len(offsets),
                )
                for number, rows in groups(partitions[self.waits])
            }
        return self.rest


class Ordering:
    def __init__(self) -> None:
        self.paces: defaultdict[Partition, Pace] = defaultdict(Pace)
        self._waiting: list[_Waiting] = []

    @property
    def size(self) -> int:
        """The events or messages that it keeps in memory."""
        return sum(each.size for each in self._waiting)

    def add(self, poll: Poll) -> None:
        turns = np.empty(len(poll.offsets))
        for number, rows in groups(poll.partitions):
            partition = Partition(poll.delivery.topic, number)
            last = self.paces[partition].last
            turns[rows] = own = self.paces[partition].turns(poll.delivery.times[rows])
            if own[0] < last:
                self._bring_forward(partition, float(own[0]))
        self._waiting.append(_Waiting(poll, turns))

    def turn_that_leaves(self, size: int) -> float:
        """Once all up to this turn is let through, about so much is left."""
        left = 0
        for last, own in sorted(((w.turns.max(), w.size) for w in self._waiting), reverse=True):
            if (left := left + own) > size:
                return float(last)
        return math.inf

    def release(self, until: float) -> Release:
        timestamps: list[tuple[Partition, Ints]] = []
        due = [(each.let_through(until, timestamps), each.turns) for each in self._due(until)]
        self._waiting = [each for each in self._waiting if each.next_turn < math.inf]
        tallies = [(turns[at], tally) for own, turns in due for at, tally in own.tallies]
        return Release(
            receipts=[delivery.receipt for delivery, _ in due],
            events=_in_order(due),
            samples=[samples for delivery, _ in due for _, samples in delivery.samples],
            tallies=[tally for _, tally in sorted(tallies, key=itemgetter(0))],
            topics={delivery.topic for delivery, _ in due if delivery.work},
            timestamps=timestamps,
        )

    def waiting(self) -> tuple[dict[Partition, int], Counter[Partition]]:
        """By partition: the first offset that waits, and how many events or messages do."""
        firsts: dict[Partition, int] = {}
        counts: Counter[Partition] = Counter()
        for each in self._waiting:
            for partition, (first, count) in each.by_partition().items():
                firsts.setdefault(partition, first)
                counts[partition] += count
        return firsts, counts

    def _due(self, until: float) -> list[_Waiting]:
        return [each for each in self._waiting if each.next_turn <= until]

    def _bring_forward(self, partition: Partition, turn: float) -> None:
        """The partition's last message has turned out to be a stray."""
        for each in self._waiting:
            if partition in each.by_partition():
                own = each.poll.partitions == partition.number
                np.minimum(each.turns, turn, out=each.turns, where=own)
                each.next_turn = min(each.next_turn, turn)


def _in_order(due: Iterable[tuple[Delivery, Floats]]) -> list[Events]:
    by_kind: dict[tuple[Kind, Route], tuple[list[Events], list[Floats]]] = {}
    for delivery, turns in due:
        for events, origins in zip(delivery.events, delivery.origins, strict=True):
            if len(events):
                batches, own_turns = by_kind.setdefault((events.kind, events.route), ([], []))
                batches.append(events)
                own_turns.append(turns.take(origins))
    return [events for own in by_kind.values() for events in merged(*own)]
