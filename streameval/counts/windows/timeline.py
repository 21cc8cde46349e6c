"""Splits all the events of a file into periods, to show its metrics over time (`--every`).

A *pair* is an event with both a true and a predicted label.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from streameval.arrays import Ints, groups
from streameval.counts.bucket import Bucket, Counts
from streameval.counts.indexed import IndexedEvents
from streameval.counts.remap import Move
from streameval.counts.tables import PERIOD_DETAIL
from streameval.counts.windows.calendar import DAY, Calendar
from streameval.counts.windows.window import EventCounter, Period
from streameval.errors import UsageError
from streameval.events.events import Kind
from streameval.events.times import NEVER, Interval

#: The limits on the periods of `--every`, and on those times the classes.
MAX_PERIODS, MAX_CLASS_PERIODS = 50_000, 1_000_000
#: Without `--every`, the periods are *fitted*: widened until there are fewer than this.
_FITTED_PERIODS = 120
# The widths of fitted periods. Each divides the next, so that periods can be merged.
_SECONDS = (1, 5, 15, 60, 300, 900, 3600, 21_600, *(DAY * n for n in (1, 7, 28, 364, 3640)))
_EVENTS = tuple(factor * 10**power for power in range(1, 15) for factor in (1, 5))


class Periods(NamedTuple):
    """The setting for how a whole stream is split into periods."""

    calendar: Calendar
    #: Whether the calendar's seconds stand for a number of pairs.
    by_events: bool = False
    #: Whether the periods widen as the stream grows, to stay few enough to draw.
    fitted: bool = False


class Timeline:
    """The counts of a whole stream by period.

    Its methods take the pairs' `numbers`, which tell how many pairs were counted before each.
    """

    def __init__(self, counter: EventCounter, periods: Periods) -> None:
        self._counter = counter
        self._calendar, self._by_events, self._fitted = periods
        self._buckets: dict[int, Bucket] = {}
        #: For periods of some pairs, the times of the oldest and the newest.
        self._times: dict[int, Interval] = {}
        #: In a join, a period is shown even before its first label.
        self._is_joined = False

    def add(self, events: IndexedEvents, numbers: Ints) -> None:
        if events.kind is not Kind.PAIRS and (self._by_events or self._fitted):
            return
        self._is_joined |= events.kind is Kind.PREDICTIONS or events.predicted_at is not None
        places = numbers if self._by_events else events.time
        if self._fitted:
            self._fit(float(places.min()), float(places.max()))
        periods = self._calendar.numbers(places)
        most = min(MAX_PERIODS, MAX_CLASS_PERIODS // events.sizes.classes)
        if not self._fitted and len(self._buckets.keys() | np.unique(periods).tolist()) > most:
            raise UsageError(f"--every gives over {most} periods; use longer ones")
        for number, counts in self._counter.count_by(events, periods).items():
            self._add(number, counts)
        for number, rows in groups(periods) if self._by_events else ():
            self._add(number, Counts({}), events.take(rows).interval)

    def subtract(self, pairs: IndexedEvents, numbers: Ints) -> None:
        periods = self._calendar.numbers(numbers if self._by_events else pairs.time)
        for number, counts in self._counter.count_by(pairs, periods).items():
            self._buckets[number].subtract(counts)

    def absorb(self, other: "Timeline", move: Move) -> None:
        """Copy another timeline into this one, which must be new."""
        self._calendar, self._is_joined = other._calendar, other._is_joined
        for number, bucket in other._buckets.items():
            self._add(number, move.counts(bucket.frozen()), other._times[number])

    def periods(self) -> list[Period]:
        edges = self._times.__getitem__ if self._by_events else self._calendar.period
        return [
            Period(*edges(number), bucket.frozen())
            for number, bucket in sorted(self._buckets.items())
            if bucket.counts.pairs or self._is_joined
        ]

    def _add(self, number: int, counts: Counts, times: Interval = NEVER) -> None:
        if number not in self._buckets:
            self._buckets[number], self._times[number] = Bucket(PERIOD_DETAIL), NEVER
        self._buckets[number].add(counts)
        self._times[number] = self._times[number].including(times)

    def _fit(self, low: float, high: float) -> None:
        narrow = self._calendar
        starts = np.array([narrow.period(number).start for number in self._buckets])
        ends = np.array([starts.min(initial=low), starts.max(initial=high)])
        widths = (w for w in (_EVENTS if self._by_events else _SECONDS) if w >= narrow.seconds)
        calendars = (replace(narrow, seconds=width) for width in widths)
        self._calendar = next(c for c in calendars if np.ptp(c.numbers(ends)) < _FITTED_PERIODS)
        if self._calendar != narrow:
            buckets, times, self._buckets, self._times = self._buckets, self._times, {}, {}
            for old, new in zip(buckets, self._calendar.numbers(starts).tolist(), strict=True):
                self._add(new, buckets[old].counts, times[old])
