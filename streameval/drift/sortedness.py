"""Detects a test set that is sorted, whose changes from top to bottom are not drift.

Where events have no times, only the order of the rows can tell such a file from a log.
"""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from streameval.arrays import Ints, padded
from streameval.counts.indexed import IndexedEvents
from streameval.events.tags.sets import Marks

#: A segment with such values is a year or a date, so a log is sorted by it too.
_DATE = re.compile(r"(19|20)\d\d")
#: Sets of tags are told apart by a checksum below this.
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
        """Whether each value has only a few runs, and chance would give far more changes.

        A column that varies and then freezes has over half of the changes that chance gives.
        """
        by_chance = self._counts.sum() - (self._counts**2).sum() / self._counts.sum()
        return bool(self._changes < min(4 * np.count_nonzero(self._counts), by_chance / 3))


class Sortedness:
    """Tells whether a model's events so far are sorted by a class, a score or a segment's value."""

    def __init__(self) -> None:
        self._runs = defaultdict[str, _ColumnRuns](_ColumnRuns)
        #: By kind of score: the last one, and how often the next was higher and lower.
        self._scores: dict[str, tuple[float, int, int]] = {}

    def add_pairs(self, pairs: IndexedEvents) -> None:
        self._runs["truth"].add(_labels(pairs.true, len(pairs)))

    def add_outputs(self, events: IndexedEvents, values: Mapping[str, Sequence[str]]) -> None:
        """Follow the predictions, segments and scores. `values` names each segment's indices."""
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
    """Return each event's class, or a checksum of its tags."""
    if isinstance(marks.rows, slice):
        return marks.classes
    sums = np.bincount(marks.rows, np.sqrt(marks.classes + 0.5), events)
    return (sums * _SETS).astype(np.int64) % _SETS
