"""The windows that keep counts by event time: a rolling one, and the window `all`.

A rolling window has up to 60 buckets, aligned to the epoch. The window `all` never forgets, and for
a file it can also be split into periods (`--every`). A *pair* is an event with both a true and a
predicted label. `Window`, in `window.py`, describes the methods that the windows share.
"""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from streameval.arrays import Floats, Ints, groups
from streameval.counts.bucket import Bucket, Counts, summed
from streameval.counts.indexed import IndexedEvents
from streameval.counts.remap import Move
from streameval.counts.tables import EVENTS, FULL_DETAIL, PERIOD_DETAIL, ROLLING_DETAIL
from streameval.counts.windows.span import Span
from streameval.counts.windows.window import Contents, EventCounter, Period, SavedWindow
from streameval.errors import UsageError
from streameval.events.events import Kind
from streameval.events.times import NEVER, Interval

BUCKETS = 60
#: Once more buckets than this have changed, all but the newest are compacted.
_MAX_UNPACKED = 4
#: The limits on the periods of `--every`, and on those times the classes.
MAX_PERIODS, MAX_CLASS_PERIODS = 50_000, 1_000_000
#: Without `--every`, the periods are *fitted*: widened until there are fewer than this.
_FITTED_PERIODS = 120
# The widths of fitted periods. Each divides the next, so that periods can be merged.
_SECONDS = (1, 5, 15, 60, 300, 900, 3600, 21_600, *(86_400 * n for n in (1, 7, 28, 364, 3640)))
_EVENTS = tuple(factor * 10**power for power in range(1, 15) for factor in (1, 5))


class TimeWindow:
    """A `Window` of the newest event's bucket and the 59 before it. Event order doesn't matter."""

    detail = ROLLING_DETAIL
    holds_predictions = True

    def __init__(self, counter: EventCounter, seconds: int) -> None:
        self.seconds = seconds
        #: When this window began to count, if it was added to a model that already had counts.
        self.kept_since = 0.0
        self._counter = counter
        #: By bucket number, which counts bucket widths since the epoch.
        self._buckets: dict[int, Bucket] = {}
        self._newest = -BUCKETS
        #: The numbers of the buckets that have changed since `Bucket.pack` last compacted them.
        self._unpacked: set[int] = set()
        self._contents: Contents | None = None
        self._nbytes: int | None = None
        #: The numbers of the buckets in `_contents`, and of the bucket of `now` at the last call.
        self._shown: list[int] = []
        self._shown_at: int | None = None

    @property
    def nbytes(self) -> int:
        if self._nbytes is None:
            self._nbytes = sum(bucket.nbytes for bucket in self._buckets.values())
        return self._nbytes

    def add(self, events: IndexedEvents, counts: Counts) -> None:
        first, last = map(self._number, events.interval)
        self._advance(last)
        expired = self._newest - BUCKETS
        if first == last or last <= expired:
            self._add(last, counts)
            return
        numbers = self._numbers(events.time)
        if first <= expired:
            rows = np.flatnonzero(numbers > expired)
            events, numbers = events.take(rows), numbers[rows]
        for number, of_bucket in self._counter.count_by(events, numbers).items():
            self._add(number, of_bucket)

    def add_slice(self, counts: Counts, time: float) -> None:
        self._add(self._number(time), counts)

    def correct(self, before: IndexedEvents, after: IndexedEvents, ages: Ints) -> None:
        self.add(after, self._counter.count(after))
        for number, counts in self._counter.count_by(before, self._numbers(before.time)).items():
            if number in self._buckets:
                self._buckets[number].subtract(counts)
                self._changed(number)

    def absorb(self, other: "TimeWindow", move: Move) -> None:
        self.kept_since = max(self.kept_since, other.kept_since)
        for number, bucket in other._buckets.items():
            self._add(number, move.counts(bucket.frozen()))

    def contents(self, now: float) -> Contents:
        current, width = self._number(now), self.seconds / BUCKETS
        if self._contents and current == self._shown_at:
            return self._contents
        shown = sorted(number for number in self._buckets if 0 <= current - number < BUCKETS)
        self._pack(before=current)
        if not self._contents or shown != self._shown:
            periods = [Period(n * width, (n + 1) * width, self._buckets[n].frozen()) for n in shown]
            total = summed([period.counts for period in periods])
            with_pairs = [period for period in periods if EVENTS in period.counts.tables]
            self._contents = Contents(total, with_pairs, periods)
        self._shown, self._shown_at = shown, current
        return self._contents

    def coverage(self, now: float, observed: Interval) -> float:
        start = (self._number(now) - BUCKETS + 1) * self.seconds / BUCKETS
        seen = min(observed.end, now) - max(observed.start, start, self.kept_since)
        return max(0.0, seen) / (now - start)

    def buckets(self) -> Iterable[Bucket]:
        self._contents = self._nbytes = None  # the caller may change them
        return self._buckets.values()

    def count_late(self, times: Floats, interval: Interval, clock: float) -> int:
        """Count the events that were a whole window older than `clock` or any event before them."""
        if self._number(max(clock, interval.end)) - self._number(interval.start) < BUCKETS:
            return 0
        clocks = np.maximum.accumulate(np.maximum(times, clock))
        return int(np.count_nonzero(self._numbers(clocks) - self._numbers(times) >= BUCKETS))

    def dump(self) -> SavedWindow:
        buckets = {number: bucket.dump() for number, bucket in self._buckets.items()}
        return {"buckets": buckets, "kept_since": float(self.kept_since)}

    def load(self, saved: SavedWindow) -> None:
        self.kept_since = saved["kept_since"]
        for number, part in saved["buckets"].items():
            self._advance(number)
            self._buckets[number] = Bucket(self.detail)
            self._buckets[number].load(part)

    def _number(self, time: float) -> int:
        return math.floor(time * BUCKETS / self.seconds)

    def _numbers(self, times: Floats) -> Ints:
        return np.floor(times * BUCKETS / self.seconds).astype(np.int64)

    def _add(self, number: int, counts: Counts) -> None:
        self._advance(number)
        if number <= self._newest - BUCKETS:
            return
        if number not in self._buckets:
            self._buckets[number] = Bucket(self.detail)
        self._buckets[number].add(counts)
        self._changed(number)

    def _changed(self, number: int) -> None:
        self._contents = self._nbytes = None
        self._unpacked.add(number)
        if len(self._unpacked) > _MAX_UNPACKED:
            self._pack(before=self._newest)

    def _pack(self, before: int) -> None:
        for number in [each for each in self._unpacked if each < before]:
            self._unpacked.remove(number)
            if number in self._buckets:
                self._buckets[number].pack()
                self._nbytes = None

    def _advance(self, number: int) -> None:
        if number > self._newest:
            self._newest, self._contents, self._nbytes = number, None, None
            for expired in [old for old in self._buckets if old <= number - BUCKETS]:
                del self._buckets[expired]


class Periods(NamedTuple):
    """The setting for how a whole stream is split into periods."""

    width: Span
    #: Whether the periods widen as the stream grows, to stay few enough to draw.
    fitted: bool


class Timeline:
    """The counts of a whole stream by period, for showing metrics over time.

    Its methods take the pairs' `numbers`, which tell how many pairs were counted before each.
    """

    def __init__(self, counter: EventCounter, periods: Periods) -> None:
        self._counter, self._fitted = counter, periods.fitted
        self._by_time = bool(periods.width.seconds)
        self._width = periods.width.seconds or periods.width.events
        #: By the period's number: its counts, and the times of its oldest and newest pair.
        self._periods: dict[int, tuple[Bucket, Interval]] = {}

    def add(self, pairs: IndexedEvents, numbers: Ints) -> None:
        places = pairs.time if self._by_time else numbers
        if self._fitted:
            self._fit(float(places.min()), float(places.max()))
        periods = (places // self._width).astype(np.int64)
        rows_of = dict(groups(periods))
        most = min(MAX_PERIODS, MAX_CLASS_PERIODS // pairs.sizes.classes)
        if not self._fitted and len(self._periods) + len(rows_of.keys() - self._periods) > most:
            raise UsageError(f"--every gives over {most} periods; use longer ones")
        for number, counts in self._counter.count_by(pairs, periods).items():
            times = pairs.time[rows_of[number]]
            self._add(number, counts, Interval(float(times.min()), float(times.max())))

    def subtract(self, pairs: IndexedEvents, numbers: Ints) -> None:
        places = pairs.time if self._by_time else numbers
        periods = (places // self._width).astype(np.int64)
        for number, counts in self._counter.count_by(pairs, periods).items():
            bucket, _ = self._periods[number]
            bucket.subtract(counts)

    def absorb(self, other: "Timeline", move: Move) -> None:
        """Copy another timeline into this one, which must be new."""
        self._width = other._width
        for number, (bucket, times) in other._periods.items():
            self._add(number, move.counts(bucket.frozen()), times)

    def periods(self) -> list[Period]:
        periods = []
        for number, (bucket, times) in sorted(self._periods.items()):
            edges = Interval(number * self._width, (number + 1) * self._width)
            start, end = edges if self._by_time else times
            if bucket.counts.pairs:
                periods.append(Period(start, end, bucket.frozen()))
        return periods

    def _add(self, number: int, counts: Counts, times: Interval) -> None:
        bucket, before = self._periods.get(number) or (Bucket(PERIOD_DETAIL), NEVER)
        bucket.add(counts)
        self._periods[number] = bucket, before.including(times)

    def _fit(self, low: float, high: float) -> None:
        ends = [low, high, *(number * self._width for number in self._periods)]
        low, high, ladder = min(ends), max(ends), _SECONDS if self._by_time else _EVENTS
        width = next(
            w for w in ladder if w >= self._width and high // w - low // w < _FITTED_PERIODS
        )
        if width != self._width:
            narrow, self._periods = self._periods, {}
            for number, (bucket, times) in narrow.items():
                self._add(number * self._width // width, bucket.counts, times)
            self._width = width


class AllTime:
    """A `Window` with a single bucket for all events."""

    detail = FULL_DETAIL
    holds_predictions = True

    def __init__(self, counter: EventCounter, periods: Periods | None) -> None:
        """`periods` is for files: a timeline is not saved, and only a new window absorbs one."""
        self.bucket = Bucket(self.detail)
        self._counter = counter
        self._timeline = Timeline(counter, periods) if periods else None
        self._contents = Contents(Counts({}), [])

    @property
    def nbytes(self) -> int:
        return self.bucket.nbytes

    def add(self, events: IndexedEvents, counts: Counts) -> None:
        if self._timeline and events.kind is Kind.PAIRS:
            self._timeline.add(events, self.bucket.counts.pairs + np.arange(len(events)))
        self.bucket.add(counts)

    def add_slice(self, counts: Counts, time: float) -> None:
        self.bucket.add(counts)

    def correct(self, before: IndexedEvents, after: IndexedEvents, ages: Ints) -> None:
        self.bucket.add(self._counter.count(after))
        self.bucket.subtract(self._counter.count(before))
        if self._timeline:
            numbers = self.bucket.counts.pairs - ages
            self._timeline.add(after, numbers)
            self._timeline.subtract(before, numbers)

    def absorb(self, other: "AllTime", move: Move) -> None:
        is_first = self.bucket.is_empty and not other.bucket.is_empty
        if self._timeline and other._timeline and is_first:
            self._timeline.absorb(other._timeline, move)
        self.bucket.add(move.counts(other.bucket.frozen()))

    def contents(self, now: float) -> Contents:
        if self._contents.counts is not self.bucket.frozen():
            periods = self._timeline.periods() if self._timeline else []
            self._contents = Contents(self.bucket.frozen(), periods)
        return self._contents

    def coverage(self, now: float, observed: Interval) -> float:
        return 1.0

    def buckets(self) -> list[Bucket]:
        return [self.bucket]

    def dump(self) -> SavedWindow:
        return {"buckets": {0: self.bucket.dump()}}

    def load(self, saved: SavedWindow) -> None:
        self.bucket.load(saved["buckets"][0])
