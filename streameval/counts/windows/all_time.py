"""The window `all`, which never forgets, and its optional split into periods (`--every`)."""

from typing import NamedTuple

import numpy as np

from streameval.arrays import Ints, groups
from streameval.counts.bucket import Bucket, Counts
from streameval.counts.indexed import IndexedEvents
from streameval.counts.remap import Move
from streameval.counts.tables import FULL_DETAIL, PERIOD_DETAIL
from streameval.counts.windows.span import Span
from streameval.counts.windows.window import Contents, EventCounter, Period, SavedWindow
from streameval.errors import UsageError
from streameval.events.events import Kind
from streameval.events.times import NEVER, Interval

MAX_PERIODS = 50_000
MAX_CLASS_PERIODS = 1_000_000
_FITTED_PERIODS = 120
# Each width divides the next, so periods can be merged.
_SECONDS = (1, 5, 15, 60, 300, 900, 3600, 21_600, *(86_400 * n for n in (1, 7, 28, 364, 3640)))
_EVENTS = tuple(factor * 10**power for power in range(1, 15) for factor in (1, 5))


class Periods(NamedTuple):
    """The setting for how a whole stream is split into periods."""

    width: Span
    #: Whether they widen with the stream, to stay few enough to draw.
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
        most = min(MAX_PERIODS, MAX_CLASS_PERIODS // pairs.sizes.classes)
        for number, rows in groups((places // self._width).astype(np.int64)):
            part = pairs.take(rows)
            self._add(number, self._counter.count(part), part.interval)
            if not self._fitted and len(self._periods) > most:
                raise UsageError(
                    f"--every gives over {len(self._periods) - 1} periods; use longer ones"
                )

    def subtract(self, pairs: IndexedEvents, numbers: Ints) -> None:
        places = pairs.time if self._by_time else numbers
        for number, rows in groups((places // self._width).astype(np.int64)):
            bucket, _ = self._periods[number]
            bucket.subtract(self._counter.count(pairs.take(rows)))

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
