"""The window `all`, which never forgets, with what splits it by time.

For a file that is a `Timeline`. A `History` has the hours and days of prediction, and in a join
`Cohorts` has those days by their labels' delays. `Window`, in `window.py`, describes the methods.
"""

import math
from datetime import tzinfo
from typing import NotRequired

import numpy as np

from streameval.arrays import Ints
from streameval.counts.bucket import Bucket, Counts
from streameval.counts.indexed import IndexedEvents
from streameval.counts.remap import Move
from streameval.counts.tables import FULL_DETAIL
from streameval.counts.windows.cohorts import Cohorts, SavedCohorts
from streameval.counts.windows.history import History, SavedHistory
from streameval.counts.windows.timeline import Periods, Timeline
from streameval.counts.windows.window import Contents, EventCounter, SavedWindow
from streameval.events.times import Interval


class SavedAnyWindow(SavedWindow):
    """The stored form of a window, with the keys that only the window `all` has."""

    history: NotRequired[SavedHistory]
    cohorts: NotRequired[SavedCohorts]


class AllTime:
    """A `Window` with a single bucket for all events."""

    detail = FULL_DETAIL
    holds_predictions = True

    def __init__(self, counter: EventCounter, periods: Periods | None, zone: tzinfo | None) -> None:
        """A timeline of `periods` is not saved. With a `zone`, there is a history of its days."""
        self.bucket = Bucket(self.detail)
        self.history = History(counter, zone) if zone else None
        self.cohorts: Cohorts | None = None
        #: The history lacks a join's predictions up to this time, and so leaves out their labels.
        self.kept_since = -math.inf
        self._counter, self._zone = counter, zone
        self._timeline = Timeline(counter, periods) if periods else None
        self._contents = Contents(Counts({}), [])

    @property
    def nbytes(self) -> int:
        return self.bucket.nbytes + self.history_bytes

    @property
    def history_bytes(self) -> int:
        return sum(part.nbytes for part in (self.history, self.cohorts) if part)

    def add(self, events: IndexedEvents, counts: Counts) -> None:
        if self._timeline:
            self._timeline.add(events, self.bucket.counts.pairs + np.arange(len(events)))
        self.bucket.add(counts)
        if self.history and len(kept := self._for_history(events)):
            self.history.add(kept, counts if kept is events else self._counter.count(kept))
            if kept.predicted_at is not None:
                self._cohorts().add(kept)

    def add_slice(self, counts: Counts, time: float) -> None:
        self.bucket.add(counts)
        if self.history:
            self.history.add_slice(counts, time)

    def correct(self, before: IndexedEvents, after: IndexedEvents, ages: Ints) -> None:
        self.bucket.add(self._counter.count(after))
        self.bucket.subtract(self._counter.count(before))
        if self._timeline:
            numbers = self.bucket.counts.pairs - ages
            self._timeline.add(after, numbers)
            self._timeline.subtract(before, numbers)
        before, after = self._for_history(before), self._for_history(after)
        if self.history and len(after):
            self.history.correct(before, after)
            if after.predicted_at is not None:
                self._cohorts().correct(before, after)

    def absorb(self, other: "AllTime", move: Move) -> None:
        is_first = self.bucket.is_empty and not other.bucket.is_empty
        if self._timeline and other._timeline and is_first:
            self._timeline.absorb(other._timeline, move)
        self.bucket.add(move.counts(other.bucket.frozen()))
        self.kept_since = max(self.kept_since, other.kept_since)
        if self.history and other.history:
            self.history.absorb(other.history, move)
            if other.cohorts:
                self._cohorts().absorb(other.cohorts, move)

    def shorten_history(self) -> None:
        if self.history:
            self.history.shorten()
        if self.cohorts:
            self.cohorts.shorten()

    def contents(self, now: float) -> Contents:
        if self._contents.counts is not self.bucket.frozen():
            periods = self._timeline.periods() if self._timeline else []
            self._contents = Contents(self.bucket.frozen(), periods)
        return self._contents

    def coverage(self, now: float, observed: Interval) -> float:
        return 1.0

    def buckets(self) -> list[Bucket]:
        return [self.bucket]

    def dump(self) -> SavedAnyWindow:
        saved = SavedAnyWindow(buckets={0: self.bucket.dump()}, kept_since=self.kept_since)
        if self.history:
            saved["history"] = self.history.dump()
        if self.cohorts:
            saved["cohorts"] = self.cohorts.dump()
        return saved

    def load(self, saved: SavedAnyWindow) -> None:
        self.bucket.load(saved["buckets"][0])
        self.kept_since = saved.get("kept_since", -math.inf)
        if self.history and "history" in saved:
            self.history.load(saved["history"])
        if "cohorts" in saved:
            self._cohorts().load(saved["cohorts"])

    def _cohorts(self) -> Cohorts:
        assert self._zone
        self.cohorts = self.cohorts or Cohorts(self._zone)
        return self.cohorts

    def _for_history(self, events: IndexedEvents) -> IndexedEvents:
        if events.predicted_at is None or events.predicted_at.min() > self.kept_since:
            return events
        return events.take(np.flatnonzero(events.predicted_at > self.kept_since))
