"""Drift in the mistakes of a multi-label model, which predicts a set of tags for each event.

A *signal* is a rate that is tested against its *baseline*, its normal value, in each *step*, a
short tumbling window. Signal 0 is the share of sets that aren't exactly right. Then come each tag's
misses and false positives. Each tag is a separate binary problem, independent of the other tags.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, Self, TypedDict

import numpy as np

from streameval.arrays import Bools, Floats, Ints, padded
from streameval.counts.bucket import Counts, dense
from streameval.counts.classes import ClassIndex
from streameval.counts.indexed import IndexedEvents
from streameval.counts.remap import IndexMap
from streameval.counts.tables import EVENTS
from streameval.drift.alarm import Signal
from streameval.drift.cusum import Observed, effective_size
from streameval.drift.mistakes.baseline import MIN_CLASS_EVENTS, NEW_CLASS_EVENTS, index_test_set
from streameval.drift.mistakes.classes import (
    ERROR,
    FALSE_POSITIVE,
    MISS,
    by_signal,
    least_rises,
    signal_at,
)
from streameval.drift.pooling import FEW_CLASSES, Pooling
from streameval.drift.signals import SavedTableSignals, SignalSums, Tables, TableSignals, TableSteps
from streameval.drift.spec import DriftSpec
from streameval.events.labels import OTHER
from streameval.events.tags.sets import FOUND, MISSED, OUTCOME_BITS, SPURIOUS
from streameval.metrics.families import tags
from streameval.metrics.families.confusion import SQUARES, SUMS, TRUE
from streameval.metrics.families.tags import MATCHES, RATES, SETS
from streameval.metrics.held_out import TestSet
from streameval.metrics.metric_set import MetricSet

#: This table has three rows: the weight of wrong events, that of all, and all squared weights.
_EVENTS = "events"
#: This table has the rows of `_TagRows`.
_TAGS = "tags"
_METRIC_SET = MetricSet([tags.FAMILY])


class _TagRows(NamedTuple):
    """Sums of weights, each by step and tag. A spurious tag is predicted and not true."""

    missed: Floats
    spurious: Floats
    true: Floats
    true_squares: Floats
    #: All events since the tag first appeared. Earlier events don't count as its negatives.
    exposure: Floats
    exposure_squares: Floats


class SavedTagMistakes(TypedDict):
    """The stored form of `TagMistakes`."""

    counted: SavedTableSignals
    origin: str
    has_come: Floats


class TagMistakes(TableSignals):
    """The share of inexact sets, and each tag's misses and false positives, with their baseline."""

    MIN_SIZE, LATE_EVENTS = MIN_CLASS_EVENTS, NEW_CLASS_EVENTS
    NAMED_TABLE = LATE_TABLE = _TAGS
    ERRORS = ERROR

    def __init__(self, spec: DriftSpec, origin: str, names: Sequence[str], is_given: bool) -> None:
        super().__init__(spec, names, is_given)
        #: This identifies the settings that the baseline is made under.
        self.origin = origin
        #: By tag, this is above 0 once the tag has been true or predicted.
        self._appeared = np.zeros(0)

    @classmethod
    def first(
        cls, spec: DriftSpec, origin: str, test_set: TestSet | None, like: ClassIndex
    ) -> "TagMistakes":
        """Start with a test set as the baseline, or else with an empty one."""
        if test_set is None or test_set.sets is None:
            return cls(spec, origin, [OTHER], is_given=False)
        moves, names = index_test_set(test_set, like)
        signals = cls(spec, origin, names, is_given=True)
        table = moves.summed(np.array([*test_set.wrong, test_set.support, test_set.squares]), 1)
        signals._appeared = table.sum(axis=0)
        exposure = test_set.sets[1:, None] * table.any(axis=0)
        by_tag = np.concatenate([table, exposure])
        signals._totals = {_EVENTS: test_set.sets[None, :, None], _TAGS: by_tag[None]}
        signals.events = test_set.events
        return signals

    @property
    def occurs(self) -> Bools:
        """By tag, whether the baseline has it."""
        return np.asarray(np.any(self._by_tag(self._totals), axis=(0, 1)))

    def baseline_tables(self) -> tuple[Floats, Floats]:
        """Return the baseline's tables `SUMS` and `SETS`."""
        missed, spurious, true, *_ = np.concatenate(self._by_tag(self._totals))
        wrong, weight, squares = self._totals.get(_EVENTS, np.zeros(3)).ravel()
        if self.level:
            bad = self._accepted(*(sums[0] for sums in self._sums(self._totals)[:2]))
            wrong, missed, spurious = bad[0], bad[MISS], bad[FALSE_POSITIVE]
        found = (true - missed).clip(0)
        sets = padded(np.array([weight - wrong, weight, squares]), (RATES.stop,))
        return np.array([found, true, found + spurious]), sets

    def blank(self) -> Self:
        return type(self)(self.spec, self.origin, self.names, is_given=False)

    def count(self, events: IndexedEvents) -> Counts:
        return self.select(_METRIC_SET.count(events.plain(self.width)))

    def select(self, counts: Counts) -> Counts:
        return counts.only([EVENTS, SETS, SUMS, SQUARES] if SETS in counts.tables else [])

    def pooling(self) -> Pooling | None:
        count = int(np.count_nonzero(self.occurs)) if self.width > FEW_CLASSES else 0
        return Pooling(count, None) if count > FEW_CLASSES else None

    def adapted(self, steps: TableSteps) -> TableSteps:
        """Fill in each tag's exposure."""
        rows = self._by_tag(steps.tables)
        has_appeared = np.logical_or.accumulate(np.any(rows, axis=0))
        has_appeared |= padded(self._appeared, (self.width,)) > 0
        _, weight, squares = steps.tables[_EVENTS].transpose(1, 0, 2) * has_appeared
        table = np.array(rows._replace(exposure=weight, exposure_squares=squares))
        return replace(steps, tables=steps.tables | {_TAGS: table.transpose(1, 0, 2)})

    def learn(
        self, steps: TableSteps, observed: Observed | None, calm: Bools, paged: Bools
    ) -> None:
        super().learn(steps, observed, calm, paged)
        *counts, _, _ = self._by_tag(steps.tables)
        seen = np.any(counts, axis=(0, 1))
        self._appeared = np.maximum(padded(self._appeared, seen.shape), seen)

    def signal(self, number: int) -> Signal:
        return signal_at(number, self.names)

    def remap(self, indices: IndexMap) -> IndexMap:
        self._appeared = indices.summed(self._appeared, 0)
        return super().remap(indices)

    def dump(self) -> SavedTagMistakes:
        return {"counted": self._dump(), "origin": self.origin, "has_come": self._appeared}

    def load(self, saved: SavedTagMistakes) -> None:
        self._load(saved["counted"])
        self.origin, self._appeared = saved["origin"], saved["has_come"]

    def _tabulate(self, events: IndexedEvents, lengths: Ints) -> Tables:
        assert events.tags
        weights, sets = events.weights, events.tags.sets
        steps, size = np.arange(len(lengths)).repeat(lengths), self.width << OUTCOME_BITS
        cells = steps.take(sets.rows) * size + sets.items

        def by_outcome(amounts: Floats) -> Floats:
            sums = np.bincount(cells, amounts.take(sets.rows), len(lengths) * size)
            return sums.reshape(len(lengths), self.width, -1).transpose(2, 0, 1).astype(np.float64)

        sums = by_outcome(weights)
        squares = sums if events.weight is None else by_outcome(weights * weights)
        true = (row[MISSED] + row[FOUND] for row in (sums, squares))
        totals = [np.bincount(steps, row) for row in (weights * ~events.right, weights, weights**2)]
        return {
            _TAGS: np.stack([sums[MISSED], sums[SPURIOUS], *true], axis=1),
            _EVENTS: np.stack(totals, axis=1)[..., None].astype(np.float64),
        }

    def _tables_of(self, counts: Counts) -> Tables:
        shape, tables = (3, self.width), counts.tables
        found, true, predicted = padded(dense(tables[SUMS]), shape)
        squares = padded(dense(tables.get(SQUARES, tables[SUMS])), shape)[TRUE]
        by_tag = np.array([true - found, predicted - found, true, squares]).clip(0)
        right, weight, all_squares = dense(tables[SETS])[MATCHES]
        totals = np.array([weight - right, weight, all_squares]).clip(0)
        return {_TAGS: by_tag[None], _EVENTS: totals[None]}

    def _by_tag(self, tables: Tables) -> _TagRows:
        table = padded(tables.get(_TAGS), (1, len(_TagRows._fields), self.width))
        return _TagRows(*table.transpose(1, 0, 2))

    def _sums(self, tables: Tables) -> SignalSums:
        missed, spurious, true, true_squares, exposure, squares = self._by_tag(tables)
        wrong, weight, all_squares = tables[_EVENTS].transpose(1, 0, 2)
        negatives = np.where(exposure - true > 1e-9 * exposure, exposure - true, 0)
        return (
            by_signal(wrong, missed, np.minimum(spurious, negatives), *true.shape),
            by_signal(weight, true, negatives, *true.shape),
            by_signal(all_squares, true_squares, (squares - true_squares).clip(0), *true.shape),
        )

    def _late_sizes(self, table: Floats) -> Floats:
        rows = _TagRows(*table.transpose(1, 0, 2))
        return effective_size(rows.true, rows.true_squares)

    def _sensitivity(self, is_monitored: Bools) -> tuple[Floats, Floats, Floats]:
        missed, spurious, true, _, exposure, _ = np.concatenate(self._by_tag(self._totals))
        found, count = (true - missed).clip(0), max(1, int(np.count_nonzero(self.occurs)))
        floor, relative = least_rises(found, spurious, exposure - true, self.spec.min_change)
        return floor, relative, by_signal(1, 1 / count, 0.25 / count, self.width)
