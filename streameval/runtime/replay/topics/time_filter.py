"""Keeps only those events of a topic that are needed to evaluate a time range.

A message has two times: its event's, and its Kafka record's, which is when it was *written*. A
join's *horizon* is the longest time for which a prediction and its label wait for each other.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from streameval.arrays import Bools, Floats, Ints, groups
from streameval.config.inputs import Input, explain_no_time_range
from streameval.config.time_range import TimeRange
from streameval.decode.receipt import Reject
from streameval.errors import UsageError
from streameval.events.events import Events, Kind
from streameval.events.times import ALWAYS, NEVER, Interval
from streameval.kafka.protocol import Partition
from streameval.kafka.records import Records
from streameval.runtime.reading.decoding import Poll, TallyDecoder, TopicDecoder

#: A record is overdue if it was written over --max-delay after the range. So many in a row end
#: the reading of a partition. A few may just have a wrong clock's time.
OVERDUE_RECORDS = 1000


class WantedTimes(NamedTuple):
    """The event times to read of a topic. A join needs some events from around the time range."""

    time_range: Interval
    predictions: Interval
    labels: Interval
    #: This covers all that is read.
    whole: Interval
    #: Pairs are missed unless the topic goes back this far.
    needed_from: float
    #: A record that was written from this time on is overdue.
    overdue_from: float

    @classmethod
    def of(cls, given: TimeRange, source: Input, look_back: float = math.inf) -> "WantedTimes":
        """By the prediction's time, a default horizon is read only so far before the range."""
        since, until, horizon = given.since, given.until, source.horizon()
        if source.reading.join_time == "prediction":
            # An id may be scored again, so a label may be for a prediction outside the range.
            start = since - (horizon if source.reading.join_horizon else min(horizon, look_back))
            predictions = labels = Interval(start, until + horizon)
            needed_from = since
        else:  # a label may have come a horizon before the first of the predictions
            predictions = Interval(since - horizon, until)
            labels, needed_from = Interval(since - 2 * horizon, until), since - horizon
        whole = labels if source.has_labels else predictions
        overdue_from = whole.end + given.max_delay
        return cls(given.times, predictions, labels, whole, needed_from, overdue_from)


ALL_TIMES = WantedTimes(
    ALWAYS, ALWAYS, ALWAYS, ALWAYS, needed_from=-math.inf, overdue_from=math.inf
)


class TimeFilter:
    """Wraps a topic's decoder, and drops what is outside the wanted times or past the end offsets.

    The times of all messages stay in a poll, since they tell how far a partition has got.
    """

    def __init__(
        self, decoder: TopicDecoder, wanted: WantedTimes, ends: dict[Partition, int], now: float
    ) -> None:
        """A partition's entry in `ends` is lowered once its records are overdue."""
        #: The offset after the last decoded message of each partition.
        self.decoded: dict[Partition, int] = {}
        #: The times of all events that were read, and one of the messages that were rejected.
        self.times = NEVER
        self.reject: Reject | None = None
        #: Whether any event is in the range itself, and the most that one was ahead of its record.
        self.has_events = False
        self.ahead = 0.0
        self._decoder, self._wanted, self._ends, self._now = decoder, wanted, ends, now
        #: How many overdue records each partition ends in, and whether its last event was late.
        self._overdue: dict[Partition, int] = {}
        self._was_late: dict[Partition, bool] = {}

    def decode(self, records: Records, now: float) -> Poll:
        """Decode as at the start of the reading, so that no event is after the windows' end."""
        poll = self._decoder.decode(records, self._now)
        if not self.decoded and poll.rejected:
            _refuse_tallies(records, now)
        self.reject = self.reject or next((reject for _, reject in poll.examples), None)
        times, written = poll.times, records.times()
        self.times = self.times.including(Interval(_least(times), -_least(-times)))
        # One event of each poll is enough to show a producer's wrong clock or zone.
        first = int(np.isnan(times).argmin())
        self.ahead = float(np.fmax(self.ahead, times[first] - written[first]))
        is_wanted, is_before_end = np.empty((2, len(times)), np.bool_)
        for number, rows in groups(poll.partitions):
            partition = Partition(poll.topic, number)
            is_before_end[rows] = self._cut_at_end(partition, poll.offsets[rows], written[rows])
            is_wanted[rows] = self._wanted_messages(partition, times[rows], written[rows])

        def keeps(events: Events, origins: Ints) -> Bools:
            """Judge each event by its own time, since a message may have several."""
            return self._is_wanted(events) & is_before_end.take(origins)

        is_wanted &= is_before_end
        is_whole = is_wanted.all() and all(map(np.all, map(keeps, poll.events, poll.origins)))
        kept = poll if is_whole else poll.part(is_wanted, keeps)
        self.has_events = self.has_events or any(
            self._wanted.time_range.holds(events.time).any()
            for events in kept.events
            if events.kind is not Kind.ABSTENTIONS
        )
        return kept

    def _cut_at_end(self, partition: Partition, offsets: Ints, written: Floats) -> Bools:
        """Lower a partition's end if its records are overdue, and mark those before the end."""
        self.decoded[partition] = max(self.decoded.get(partition, 0), offsets.item(-1) + 1)
        if self._wanted.overdue_from < math.inf:
            rows, is_overdue = np.arange(len(offsets)), written >= self._wanted.overdue_from
            # Each row's distance from the last that wasn't overdue, which may be an earlier poll's.
            earlier_row = -1 - self._overdue.get(partition, 0)
            in_a_row = rows - np.maximum.accumulate(np.where(is_overdue, earlier_row, rows))
            self._overdue[partition] = int(in_a_row[-1])
            if len(past := np.flatnonzero(in_a_row >= OVERDUE_RECORDS)):
                self._ends[partition] = min(self._ends[partition], offsets.item(past[0]))
        return offsets < self._ends[partition]

    def _wanted_messages(self, partition: Partition, times: Floats, written: Floats) -> Bools:
        """Tell which messages are wanted. One without an event goes by its record's time.

        It is also wanted if the event before it was *late*: wanted, but written after the range.
        """
        whole, is_timeless = self._wanted.whole, np.isnan(times)
        is_wanted = whole.holds(times)
        if not is_timeless.any():
            self._was_late[partition] = bool(is_wanted[-1] and written[-1] >= whole.end)
            return is_wanted
        are_late = (is_wanted & (written >= whole.end))[~is_timeless]
        are_late = np.append(self._was_late.get(partition, False), are_late)
        self._was_late[partition] = bool(are_late[-1])
        follows_late = are_late[np.cumsum(~is_timeless)]
        is_on_time = whole.holds(written) | np.isnan(written)
        return np.where(is_timeless, is_on_time | follows_late, is_wanted)

    def _is_wanted(self, events: Events) -> Bools:
        wanted = self._wanted
        if events.kind is Kind.ABSTENTIONS:
            return wanted.time_range.holds(events.time)
        is_label = events.kind is Kind.LABELS
        return (wanted.labels if is_label else wanted.predictions).holds(events.time)


def _least(times: Floats) -> float:
    return float(np.fmin.reduce(times, initial=math.inf))


def _refuse_tallies(records: Records, now: float) -> None:
    """Raise an error if the topic holds workers' tallies instead of events."""
    if TallyDecoder().decode(replace(records, messages=records.messages[:1]), now).tallies:
        raise UsageError(explain_no_time_range(records.topic))
