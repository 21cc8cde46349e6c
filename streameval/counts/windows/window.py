"""What every kind of window does."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Protocol, TypedDict

from streameval.arrays import Array, Ints
from streameval.counts.bucket import Bucket, Counts, SavedCounts
from streameval.counts.indexed import IndexedEvents
from streameval.counts.remap import Move
from streameval.counts.tables import Detail
from streameval.events.times import Interval
from streameval.parts import Part


class Period(NamedTuple):
    """A part of a window: between two times, or for a count window two event numbers."""

    start: float
    end: float
    counts: Counts


class Contents(NamedTuple):
    """What a window holds at one moment, frozen."""

    counts: Counts
    #: Its parts that have pairs, oldest first.
    periods: Sequence[Period]
    #: Of a time window: all its parts, also those that have only predictions.
    all_periods: Sequence[Period] = ()


class SavedWindow(TypedDict, total=False):
    #: For a time window by their numbers; `all` has one, with the number 0.
    buckets: dict[int, Part[SavedCounts]]
    #: For a time window.
    kept_since: float
    #: For a count window: the pairs ever added, and the `columns` of those that it holds.
    added: int
    pairs: Part[dict[str, Array]]


class Window(Protocol):
    detail: Detail
    #: Whether it counts predictions as they are made, besides pairs.
    holds_predictions: bool

    @property
    def nbytes(self) -> int: ...

    def add(self, events: IndexedEvents, counts: Counts) -> None:
        """`counts` are those of all the events together."""

    def add_slice(self, counts: Counts, time: float) -> None:
        """Add pairs that were counted elsewhere, and that all belong where this time does."""

    def correct(self, before: IndexedEvents, after: IndexedEvents, ages: Ints) -> None:
        """Replace pairs that were added. The newest pair's age is 1."""

    def absorb(self, other: Any, move: Move) -> None:
        """Add all that a window of the same span holds. Its pairs count as the later ones."""

    def contents(self, now: float) -> Contents:
        """The very same object for as long as nothing in it changes."""

    def coverage(self, now: float, observed: Interval) -> float:
        """The share of the window that lies in the time when the stream was being watched."""

    def buckets(self) -> Iterable[Bucket]:
        """All that it keeps, for a model to measure or trim."""

    def dump(self) -> SavedWindow: ...

    def load(self, saved: SavedWindow) -> None:
        """Fill a new window."""
