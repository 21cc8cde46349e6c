"""The interface of time windows, count windows and the all-time window.

A *pair* is an event with both a true and a predicted label. A `Bucket` is a running sum of counts.
"""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Protocol, TypedDict

from streameval.arrays import Array, Ints
from streameval.counts.bucket import Bucket, Counts, SavedCounts
from streameval.counts.indexed import IndexedEvents
from streameval.counts.remap import Move
from streameval.counts.tables import Detail
from streameval.events.times import Interval
from streameval.parts import Part


class EventCounter(Protocol):
    """Turns a batch of events into the tables that a model's metrics need."""

    def count(self, events: IndexedEvents) -> Counts: ...

    def count_by(self, events: IndexedEvents, keys: Ints) -> dict[int, Counts]:
        """Count the events of each key, such as a bucket's number. The keys come in order."""


class Period(NamedTuple):
    """The counts between two times, or for a count window between two event numbers."""

    start: float
    end: float
    counts: Counts


class Contents(NamedTuple):
    """What a window holds at one moment, frozen."""

    counts: Counts
    #: The periods that have (true, predicted) pairs, oldest first.
    periods: Sequence[Period]
    #: For a time window, all periods, including those that have only predictions.
    all_periods: Sequence[Period] = ()


class SavedWindow(TypedDict, total=False):
    """The stored form of a window. Each kind of window uses some of the keys."""

    #: A time window's buckets by number. The window `all` has one, with the number 0.
    buckets: dict[int, Part[SavedCounts]]
    #: When a time window began to count, if that was later than its model did.
    kept_since: float
    #: For a count window: the pairs ever added, and the `columns` of those that it holds.
    added: int
    pairs: Part[dict[str, Array]]


class Window(Protocol):
    """Keeps the counts of some of one model's events."""

    detail: Detail
    #: Whether it counts predictions as they are made, besides pairs.
    holds_predictions: bool

    @property
    def nbytes(self) -> int: ...

    def add(self, events: IndexedEvents, counts: Counts) -> None:
        """Add a batch. `counts` are its tables, made once for all windows."""

    def add_slice(self, counts: Counts, time: float) -> None:
        """Add a worker's counts, whose events all belong in the bucket of this time."""

    def correct(self, before: IndexedEvents, after: IndexedEvents, ages: Ints) -> None:
        """Replace pairs that were added before. The newest pair has the age 1, the previous 2."""

    def absorb(self, other: Any, move: Move) -> None:
        """Add all that another window of this size holds. Its pairs count as the later ones."""

    def contents(self, now: float) -> Contents:
        """Return the frozen contents: the same object for as long as nothing in it changes."""

    def coverage(self, now: float, observed: Interval) -> float:
        """Return the share of the window during which the stream was being observed."""

    def buckets(self) -> Iterable[Bucket]:
        """Return all of its buckets, so that the model can shrink them."""

    def dump(self) -> Any: ...

    def load(self, saved: Any) -> None:
        """Restore saved contents into a new window."""
