"""Detects a test set that is sorted, whose changes from top to bottom are not drift.

A file that is sorted by class or by score looks like a model that changes abruptly. Where events
have no times, only the order of the rows can tell such a file from a log of real traffic. The
columns checked are the true class, the predicted class, the scores, and each *segment*: a field
that metrics are split by, such as `region`.
"""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from streameval.arrays import Floats, Ints, padded
from streameval.counts.indexed import IndexedEvents

#: A segment whose values begin with a year is ignored, since a real log is sorted by date too.
_DATE = re.compile(r"(19|20)\d\d")
#: A multi-label event has a set of classes, which is hashed to a number below this.
_SET_HASHES = 4093


class _CategoryColumn:
    """Follows a column of indices. It is sorted if it has long runs, as in 0 0 0 0 2 2 2 1 1 1."""

    def __init__(self) -> None:
        self._counts = np.zeros(0)
        #: The first row differs from the made-up `_last` one, which makes 0 changes.
        self._last = self._changes = -1

    def add(self, column: Ints) -> None:
        counts = np.bincount(column, minlength=len(self._counts))
        self._counts = padded(self._counts, counts.shape) + counts
        self._changes += int(np.count_nonzero(np.diff(column, prepend=self._last)))
        self._last = int(column[-1])

    @property
    def is_sorted(self) -> bool:
        """Whether the changes are under 4 per distinct value, and under a third of a shuffle's.

        The second limit spares a model that varies and then sticks on one value, which is real
        drift: such a column has over half of the changes that it would have if shuffled.
        """
        rows = self._counts.sum()
        if_shuffled = rows - (self._counts**2).sum() / rows
        return bool(self._changes < min(4 * np.count_nonzero(self._counts), if_shuffled / 3))


class _ScoreColumn:
    """Follows a column of scores. It is sorted if it has moved at least twice, and only one way."""

    def __init__(self) -> None:
        self._last = np.nan
        self._rises = self._falls = 0

    def add(self, column: Floats) -> None:
        changes, self._last = np.diff(column, prepend=self._last), column[-1]
        self._rises += int(np.count_nonzero(changes > 0))
        self._falls += int(np.count_nonzero(changes < 0))

    @property
    def is_sorted(self) -> bool:
        return self._rises + self._falls > 1 and not (self._rises and self._falls)


class Sortedness:
    """Tells whether a model's events so far are sorted by any column."""

    def __init__(self) -> None:
        self._categories = defaultdict[str, _CategoryColumn](_CategoryColumn)
        self._scores = defaultdict[str, _ScoreColumn](_ScoreColumn)

    def add_truths(self, events: IndexedEvents) -> None:
        self._categories["truth"].add(_labels(*events.true, len(events)))

    def add_predictions(self, events: IndexedEvents, values: Mapping[str, Sequence[str]]) -> None:
        """Follow all the other columns. `values` lists each segment's values so far."""
        self._categories["prediction"].add(_labels(*events.predicted, len(events)))
        for segment, column in events.segments.items():
            newest_value = values[segment][-1]
            if not _DATE.match(newest_value):
                self._categories[f"segment {segment}"].add(column)
        if events.scores:
            for name in ("score", "confidence", "truth_score"):
                self._scores[name].add(getattr(events.scores, name))

    @property
    def is_sorted(self) -> bool:
        is_by_category = any(column.is_sorted for column in self._categories.values())
        return is_by_category or any(column.is_sorted for column in self._scores.values())


def _labels(rows: Ints | slice, classes: Ints, events: int) -> Ints:
    """Return each event's class. If events have several, `rows` has the event of each class."""
    if isinstance(rows, slice):
        return classes
    # Different sets of classes seldom have the same fraction in their sum of square roots.
    sums = np.bincount(rows, np.sqrt(classes + 0.5), events)
    return (sums * _SET_HASHES).astype(np.int64) % _SET_HASHES
