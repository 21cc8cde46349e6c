"""A rolling window of event time. It has up to 60 buckets, aligned to the epoch.

A *pair* is an event with both a true and a predicted label. `Window`, in `window.py`, describes the
methods that the windows share.
"""

import math
from collections.abc import Iterable

import numpy as np

from streameval.arrays import Floats, Ints
from streameval.counts.bucket import Bucket, Counts, summed
from streameval.counts.indexed import IndexedEvents
from streameval.counts.remap import Move
from streameval.counts.tables import EVENTS, ROLLING_DETAIL
from streameval.counts.windows.window import Contents, EventCounter, Period, SavedWindow
from streameval.events.times import Interval

BUCKETS = 60
#: Once more buckets than this have changed, all but the newest are compacted.
_MAX_UNPACKED = 4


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
