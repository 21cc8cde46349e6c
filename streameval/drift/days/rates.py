"""Reads a model's cohorts as rates of mistakes, by day or by the age of the labels.

A *cohort* is the predictions of one day, and an *age* is a range of labels' delays. A *signal* is a
rate: the errors, and then each class's misses and false positives, or each segment value's errors.
"""

import math
from typing import NamedTuple

import numpy as np

from streameval.arrays import Floats, Ints, padded
from streameval.counts.bucket import dense, sparse
from streameval.counts.windows.cohorts import (
    ADDED,
    AGES,
    DROPPED,
    FIRST,
    PAIRS,
    PREDICTIONS,
    SEGMENT_ERRORS,
    SQUARES,
    FrozenCohorts,
)
from streameval.counts.windows.label_delay import LabelDelay
from streameval.drift.mistakes.classes import by_signal
from streameval.metrics.families.confusion import Confusion, accuracy
from streameval.metrics.families.predictions import has_lost_too_many

#: How much the first labels, the added corrections and the removed labels count in two views.
AS_CORRECTED, AS_FIRST_LABELLED = np.array([1, 1, -1]), np.array([1, 0, 0])


class Rates(NamedTuple):
    """The bad events and all events. The last axis is for the signals."""

    bad: Floats
    n: Floats

    def take(self, rows: Ints | slice) -> "Rates":
        return Rates(self.bad[rows], self.n[rows])


def rates_of(pairs: Floats, wrong: Floats, by_class: Floats) -> Rates:
    """Make signals of some totals, and of the rows of truths, misses and false positives."""
    (true, missed, spurious), pairs = by_class.clip(0), pairs[..., None]
    bad = by_signal(wrong[..., None].clip(0), missed, spurious, *true.shape)
    return Rates(bad, by_signal(pairs, true, (pairs - true).clip(0), *true.shape))


def given_rates(test_set: Confusion) -> Rates:
    pairs = (test_set.tp + test_set.fp + test_set.fn + test_set.tn).max(initial=0)
    by_class = np.array([test_set.support, test_set.fn, test_set.fp])
    return rates_of(pairs, pairs * (1 - accuracy(test_set)), by_class)


class Days:
    """The days that can be judged, oldest first, with an entry for each in every array."""

    def __init__(self, cohorts: FrozenCohorts, delay: LabelDelay, classes: int) -> None:
        slots, self._tables = cohorts.days.slots(), cohorts.days.counts.tables
        sizes = cohorts.sizes[slots]
        is_whole = ~has_lost_too_many(sizes[:, PREDICTIONS], sizes[:, DROPPED])
        is_judged = is_whole & (sizes[:, PAIRS] > 0) & (cohorts.days.starts[slots] >= cohorts.since)
        self._slots, sizes = slots[is_judged], sizes[is_judged]
        self.now = delay.now
        self.starts, self.ends = cohorts.days.starts[self._slots], cohorts.days.ends[self._slots]
        self.pairs, self.predictions = sizes[:, PAIRS], sizes[:, [PREDICTIONS, PAIRS]].max(axis=1)
        labelled_at, self.corrected_at = cohorts.changed_at[:, self._slots]
        is_complete = delay.is_complete(self.predictions, self.pairs)
        completed_at = np.where(is_complete, np.maximum(labelled_at, self.ends), math.inf)
        #: When each day was settled, or is expected to be.
        self.settled_at = np.minimum(completed_at, delay.settles_at(self.ends))
        self.is_settled = self.settled_at <= self.now

        self._errors = cohorts.errors
        # Weights are scaled to the number of plain events that would be as precise (Kish 1965).
        squares = cohorts.sizes[:, SQUARES].sum()
        self._scale = self._errors[:, :, FIRST, 0].sum() / squares if squares else 1.0
        shape, places, self._weights = sparse(cohorts.mistakes)
        self._slot, self._age, self._change, self._row, at = np.unravel_index(places, shape)
        self._class, self._classes = at * (at < classes), classes

    def __len__(self) -> int:
        return len(self._slots)

    @property
    def has_corrections(self) -> bool:
        return bool(self._errors[:, :, ADDED].any())

    def by_day(self, view: Ints) -> Rates:
        errors = self._errors.sum(axis=1)
        return self._rates(errors, self._slot, slice(None), view).take(self._slots)

    def by_age(self, days: Ints, view: Ints) -> Rates:
        """Return for each age what some days together have had up to it."""
        is_wanted = np.isin(np.arange(len(self._errors)), self._slots[days])
        rows = np.flatnonzero(is_wanted[self._slot])
        bad, n = self._rates(self._errors[is_wanted].sum(axis=0), self._age, rows, view)
        return Rates(bad.cumsum(axis=0), n.cumsum(axis=0))

    def of_segment(self, name: str, values: int, view: Ints) -> Rates:
        """Return by day the errors of each value of a segment."""
        table = self._tables.get(SEGMENT_ERRORS.by(name))
        shape = values, len(self._errors), len(view), 2
        by_change = padded(None if table is None else dense(table), shape)[:, self._slots]
        pairs, wrong = np.einsum("vdck,c->kdv", by_change, view * self._scale).clip(0)
        return Rates(wrong, pairs)

    def ages(self, waited: Floats) -> Ints:
        """Return the highest age that labels can have after so many seconds."""
        return AGES[:-1].searchsorted(waited)

    def _rates(self, errors: Floats, keys: Ints, rows: Ints | slice, view: Ints) -> Rates:
        """Add some `rows` of the classes' entries up by `keys`, as the `errors` already are."""
        shape, factors = (3, len(errors), self._classes), view * self._scale
        places = np.ravel_multi_index((self._row[rows], keys[rows], self._class[rows]), shape)
        weights = self._weights[rows] * factors[self._change[rows]]
        by_class = np.bincount(places, weights, math.prod(shape)).reshape(shape).astype(np.float64)
        pairs, wrong = np.einsum("ack,c->ka", errors, factors)
        return rates_of(pairs, wrong, by_class)
