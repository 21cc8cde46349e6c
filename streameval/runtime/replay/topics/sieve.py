"""Keeping, of what a topic's messages give, only what belongs to the stretch."""

import math
from collections.abc import Iterable, MutableMapping
from dataclasses import replace

import numpy as np

from streameval.arrays import Bools, Floats, Ints, groups
from streameval.config.inputs import not_events
from streameval.decode.receipt import Reject
from streameval.errors import UsageError
from streameval.events.events import Events, Kind
from streameval.events.times import NEVER, Interval
from streameval.kafka.protocol import Partition
from streameval.kafka.records import Records
from streameval.runtime.reading.decoder import Decoder, TallyDecoder
from streameval.runtime.reading.delivery import Delivery
from streameval.runtime.replay.topics.bounds import Wanted

#: So many overdue records in a row end a partition. A few may have a wrong clock's time.
OVERDUE_RECORDS = 1000


class Sieve:
    """A `Decoder`. The times of all messages stay, since they tell how far a partition has got."""

    def __init__(
        self,
        decoder: Decoder,
        wanted: Wanted,
        max_delay: float,
        ends: MutableMapping[Partition, int],
        now: float,
    ) -> None:
        """It brings a partition's end forward once its records are past `max_delay`."""
        #: By partition, the offset after the last message that was decoded.
        self.decoded: dict[Partition, int] = {}
        #: The times of all events that were read, and one of the messages that were rejected.
        self.times = NEVER
        self.reject: Reject | None = None
        #: Whether any is of the stretch itself, and the most that one was ahead of its record.
        self.has_events = False
        self.ahead = 0.0
        self._decoder, self._wanted, self._ends, self._now = decoder, wanted, ends, now
        self._overdue_from = wanted.whole.end + max_delay
        #: By partition: its last overdue records in a row, and whether its last event was late.
        self._overdue: dict[Partition, int] = {}
        self._was_late: dict[Partition, bool] = {}

    def decode(self, records: Records, now: float) -> Delivery:
        """The clock stands at the start, so that no event comes after the windows' end."""
        delivery = self._decoder.decode(records, self._now)
        if not self.decoded and delivery.rejected:
            _refuse_tallies(records, now)
        self.reject = self.reject or next((own for _, own in delivery.examples), None)
        times = delivery.times
        self.times = self.times.including(Interval(_least(times), -_least(-times)))
        self._note_lead(records, times)
        is_wanted, is_there = np.empty((2, len(times)), np.bool_)
        for number, where in groups(records.partitions):
            partition, rows = Partition(records.topic, number), np.arange(len(times))[where]
            is_there[rows] = self._is_before_end(partition, records, rows)
            is_wanted[rows] = self._with_timeless(partition, records, rows, times[rows])
        kept = self._kept(delivery, is_there & is_wanted, is_there)
        self.has_events = self.has_events or any(
            _within(events.time, self._wanted.stretch).any()
            for events in kept.events
            if events.kind is not Kind.ABSTENTIONS
        )
        return kept

    def _is_before_end(self, partition: Partition, records: Records, rows: Ints) -> Bools | bool:
        """Asking every message for its offset or time takes long, so the last one goes first."""
        _, last = records.place(rows[-1])
        self.decoded[partition] = max(self.decoded.get(partition, 0), last + 1)
        if self._overdue_from < math.inf:
            self._end_if_overdue(partition, _some(records, rows))
        end = self._ends[partition]
        return last < end or _some(records, rows).offsets() < end

    def _end_if_overdue(self, partition: Partition, records: Records) -> None:
        places, before = np.arange(len(records.messages)), -1 - self._overdue.get(partition, 0)
        is_overdue = records.times() >= self._overdue_from
        in_a_row = places - np.maximum.accumulate(np.where(is_overdue, before, places))
        self._overdue[partition] = int(in_a_row[-1])
        if len(past := np.flatnonzero(in_a_row >= OVERDUE_RECORDS)):
            self._ends[partition] = min(self._ends[partition], records.place(past[0])[1])

    def _with_timeless(
        self, partition: Partition, records: Records, rows: Ints, times: Floats
    ) -> Bools:
        """Which of these messages are wanted. One without an event goes by its record's time.

        Where wanted events were written after the end, it goes with the event before it.
        """
        whole, is_timeless = self._wanted.whole, np.isnan(times)
        is_wanted = _within(times, whole)
        if not is_timeless.any():
            is_late = is_wanted[-1] and _written(records, rows[-1]) >= whole.end
            self._was_late[partition] = bool(is_late)
            return is_wanted
        written = _some(records, rows).times()
        are_late = (is_wanted & (written >= whole.end))[~is_timeless]
        are_late = np.append(self._was_late.get(partition, False), are_late)
        self._was_late[partition] = bool(are_late[-1])
        follows_late = are_late[np.cumsum(~is_timeless)]
        is_on_time = _within(written, whole) | np.isnan(written)
        return np.where(is_timeless, is_on_time | follows_late, is_wanted)

    def _note_lead(self, records: Records, times: Floats) -> None:
        """One event of each poll is enough to show a producer's wrong clock or zone."""
        first = int(np.isnan(times).argmin())
        self.ahead = float(np.fmax(self.ahead, times[first] - _written(records, first)))

    def _kept(self, delivery: Delivery, is_wanted: Bools, is_there: Bools) -> Delivery:
        """Each event goes by its own time, since a message may have several."""
        kept = [
            self._is_wanted(events) & is_there.take(origins)
            for events, origins in zip(delivery.events, delivery.origins, strict=True)
        ]
        if is_wanted.all() and all(own.all() for own in kept):
            return delivery
        batches = zip(delivery.events, delivery.origins, kept, strict=True)
        parts = [(events.take(own), origins[own]) for events, origins, own in batches]
        return replace(
            replace(delivery, events=(), origins=(), samples=()).part(is_wanted),
            events=[events for events, _ in parts],
            origins=[origins for _, origins in parts],
            samples=[
                (origins[rows], own.take(rows))
                for origins, own in delivery.samples
                if len(rows := np.flatnonzero(self._is_wanted(own.pairs) & is_there[origins]))
            ],
        )

    def _is_wanted(self, events: Events) -> Bools:
        wanted = self._wanted
        if events.kind is Kind.ABSTENTIONS:
            return _within(events.time, wanted.stretch)
        return _within(
            events.time, wanted.labels if events.kind is Kind.LABELS else wanted.predictions
        )


def _within(times: Floats, interval: Interval) -> Bools:
    return (times >= interval.start) & (times < interval.end)


def _least(times: Floats) -> float:
    return float(np.fmin.reduce(times, initial=math.inf))


def _some(records: Records, rows: Iterable[int]) -> Records:
    return replace(records, messages=[records.messages[row] for row in rows])


def _written(records: Records, row: int) -> float:
    return float(_some(records, [row]).times()[0])


def _refuse_tallies(records: Records, now: float) -> None:
    if TallyDecoder().decode(_some(records, [0]), now).tallies:
        raise UsageError(not_events(records.topic))
