"""Detects a test set that is sorted, whose changes from top to bottom are not drift.

A file that is sorted by class or by score looks like a model that changes abruptly. Where events
have no times, only the order of the rows can tell such a file from a log of real traffic. A
*segment* is a field that metrics are split by, such as `region`.
"""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from streameval.arrays import Ints, padded
from streameval.counts.indexed import IndexedEvents
from streameval.events.tags.sets import Marks

#: A segment whose values begin with a year is ignored, since a real log is sorted by date too.
_DATE = re.compile(r"(19|20)\d\d")
#: A multi-label event's set of tags is hashed to a number below this, which stands for its class.
_SETS = 4093


class _ColumnRuns:
    """Counts how often each index occurs in a column, and how often it changes between rows."""

    def __init__(self) -> None:
        self._counts, self._changes, self._last = np.zeros(0), -1, -1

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
        by_chance = self._counts.sum() - (self._counts**2).sum() / self._counts.sum()
        return bool(self._changes < min(4 * np.count_nonzero(self._counts), by_chance / 3))


class Sortedness:
    """Tells whether a model's events so far are sorted by a class, a score or a segment's value."""

    def __init__(self) -> None:
        self._runs = defaultdict[str, _ColumnRuns](_ColumnRuns)
        #: By score column: (latest score, rises, falls). A sorted one moves only one way.
        self._scores: dict[str, tuple[float, int, int]] = {}

    def add_pairs(self, pairs: IndexedEvents) -> None:
        """Follow the true classes of pairs, which are predictions that have their true label."""
        self._runs["truth"].add(_labels(pairs.true, len(pairs)))

    def add_outputs(self, events: IndexedEvents, values: Mapping[str, Sequence[str]]) -> None:
        """Follow the columns that need no label. `values` lists each segment's values by index."""
        self._runs["prediction"].add(_labels(events.predicted, len(events)))
        for name, column in events.segments.items():
            if not _DATE.match(values[name][-1]):
                self._runs[f"segment {name}"].add(column)
        for name in ("score", "confidence", "truth_score") if events.scores else ():
            last, rises, falls = self._scores.get(name, (np.nan, 0, 0))
            scores = getattr(events.scores, name)
            steps = np.diff(scores, prepend=last)
            self._scores[name] = scores[-1], rises + (steps > 0).sum(), falls + (steps < 0).sum()

    @property
    def is_sorted(self) -> bool:
        return any(runs.is_sorted for runs in self._runs.values()) or any(
            rises + falls > 1 and not (rises and falls) for _, rises, falls in self._scores.values()
        )


def _labels(marks: Marks, events: int) -> Ints:
    """Return each event's class, or a hash of its tags.

    `marks` lists (row, class) in two columns. Its `rows` is a slice if each event has one class.
    """
    if isinstance(marks.rows, slice):
        return marks.classes
    sums = np.bincount(marks.rows, np.sqrt(marks.classes + 0.5), events)
    return (sums * _SETS).astype(np.int64) % _SETS
