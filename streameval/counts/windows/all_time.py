"""The window `all`: one bucket that never forgets."""

import numpy as np

from streameval.arrays import Ints
from streameval.counts.bucket import Bucket, Counts
from streameval.counts.indexed import IndexedEvents
from streameval.counts.remap import Move
from streameval.counts.tables import FULL_DETAIL
from streameval.counts.windows.timeline import Periods, Timeline
from streameval.counts.windows.window import Contents, SavedWindow
from streameval.events.events import Kind
from streameval.events.times import Interval
from streameval.metrics.measures import Measures


class AllTime:
    detail = FULL_DETAIL
    holds_predictions = True

    def __init__(self, measures: Measures, periods: Periods | None) -> None:
        """`periods` is for files. They are not saved, and only a new window absorbs them."""
        self.bucket = Bucket(self.detail)
        self._measures = measures
        self._timeline = Timeline(measures, periods) if periods else None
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
        self.bucket.add(self._measures.count(after))
        self.bucket.subtract(self._measures.count(before))
        if self._timeline:
            numbers = self.bucket.counts.pairs - ages
            self._timeline.add(after, numbers)
            self._timeline.subtract(before, numbers)

    def absorb(self, other: "AllTime", move: Move) -> None:
        if (
            self._timeline
            and other._timeline
            and self.bucket.is_empty
            and not other.bucket.is_empty
        ):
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
