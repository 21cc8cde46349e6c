"""Drift in the mistakes of a model that predicts one class for each event.

A *signal* is a rate that is tested against its *baseline*, its normal value, in each *step*, a
short tumbling window. Signal 0 is the error rate. Then come each class's misses and false
positives. A step's expected rates follow its mix of true classes, so a harder mix raises no alarm.
A baseline is learned in *blocks* of steps, from those that were *calm*: without an alarm.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Self, TypedDict

import numpy as np
from numpy.typing import ArrayLike

from streameval.arrays import Bools, Floats, Ints, padded
from streameval.counts.bucket import Counts, FrozenTable, dense
from streameval.counts.classes import ClassIndex
from streameval.counts.indexed import IndexedEvents
from streameval.counts.remap import IndexMap
from streameval.counts.tables import EVENTS
from streameval.drift.alarm import Signal
from streameval.drift.cusum import BlockNoise, Observed, Tolerance, effective_size
from streameval.drift.learning import EndedBlock, Hours, LearningPeriod, SavedHours
from streameval.drift.mistakes.baseline import (
    MIN_CLASS_EVENTS,
    NEW_CLASS_EVENTS,
    Baseline,
    ClassTotals,
    ConfusionSteps,
    MatrixCells,
    index_test_set,
)
from streameval.drift.pooling import FEW_CLASSES, Pooling
from streameval.drift.signals import SignalSet, SignalSums
from streameval.drift.spec import MONITORED_CLASSES, DriftSpec
from streameval.events.labels import OTHER
from streameval.events.times import Interval
from streameval.metrics.families import confusion
from streameval.metrics.families.confusion import CELLS, SQUARES, SUMS
from streameval.metrics.held_out import TestSet
from streameval.metrics.metric_set import MetricSet

ERROR, MISS, FALSE_POSITIVE = slice(0, 1), slice(1, None, 2), slice(2, None, 2)
_PRECISION_POINTS = 0.02
#: Up to so many classes, the expected mistakes are kept as a dense matrix.
_DENSE_CLASSES = 256
#: This is added to a divisor that may be 0, where the result then doesn't matter.
_TINY = 1e-150
#: After its first day, a baseline with more non-empty wrong cells than this adds no more counts.
_MAX_CELLS = 10_000
#: A cause is sought in at most this many steps, and this many cells of each.
_RECENT_STEPS, _RECENT_CELLS = 60, 256
#: With many classes fewer steps are kept, since each takes much memory and has many events.
_RECENT_LARGE_STEPS = 15
_TABLES = (EVENTS, SUMS, CELLS, SQUARES)
_METRIC_SET = MetricSet([confusion.FAMILY])


def by_signal(error: ArrayLike, miss: ArrayLike, false_positive: ArrayLike, *shape: int) -> Floats:
    """Interleave values in the order of the signals. `shape` ends with the number of classes."""
    values = np.empty((*shape[:-1], 1 + 2 * shape[-1]))
    values[..., ERROR], values[..., MISS], values[..., FALSE_POSITIVE] = error, miss, false_positive
    return values


def signal_at(number: int, names: Sequence[str]) -> Signal:
    if not number:
        return Signal("error", None)
    index, is_false_positive = divmod(number - 1, 2)
    return Signal("false_positive" if is_false_positive else "miss", names[index])


def least_rises(
    right: Floats, spurious: Floats, negatives: Floats, min_change: float | None
) -> tuple[Floats, Floats]:
    """Return by signal the `floor` and `relative` of a `Tolerance`, from counts by class.

    The error rate matters from half a point and a tenth of itself, misses from two points and a
    fifth, and false positives once they would cost a class two points of its precision.
    """
    size, precision = len(right), right / np.where(right > 0, right + spurious, 1)
    lower = np.maximum(precision - _PRECISION_POINTS, precision / 2)
    more = right / np.where(right > 0, lower, 1) - right - spurious
    costly = more / np.where(negatives > 0, negatives, 1)
    floor = by_signal(0.005, 0.02, np.where(right > 0, costly, 0.005), size)
    floor = floor if min_change is None else np.full_like(floor, min_change)
    return floor, by_signal(0.1, 0.2, 0.2, size)


class Expectation:
    """The rates that a baseline of `size` classes expects, for any mix of true classes.

    A class is *known* if the baseline has enough of its events for rates of its own. `sizes` and
    `total` are effective numbers of events, which equal the plain counts if there are no weights.
    """

    def __init__(self, baseline: Baseline, size: int, min_change: float | None) -> None:
        weights, squares = padded(baseline.totals.support, (2, size))
        sizes, wrong = effective_size(weights, squares), MatrixCells.of(baseline.totals.wrong)
        self.known = known = sizes >= MIN_CLASS_EVENTS
        self.unknown = np.flatnonzero(~known)
        # Only the classes that were there from the start have a baseline of false positives.
        self._originals = known.copy()
        self._originals[baseline.latecomers] = False
        self.monitored = by_signal(1, known, self._originals, size)
        missed = np.bincount(wrong.truth, wrong.weight, size)
        total = weights.sum() ** 2 / squares.sum() if squares.any() else 0.0
        scale = sizes / np.where(weights > 0, weights, 1)

        # Each class has half an error more than it had, so that no rate is 0.
        self.overall = (missed.sum() / (weights.sum() or 1) * total + 0.5) / (total + 1)
        # Classes with few events may well be the hard ones, as fraud is, so they share a rate.
        rare = sizes[~known].sum()
        rare_rate = ((missed * scale)[~known].sum() + self.overall) / (rare + 1)
        is_hard = ~known & (sizes > 0) & (rare_rate > 2 * self.overall)
        unknown = np.where(is_hard, rare_rate, self.overall)
        self._miss = np.where(known, (missed * scale + 0.5) / (sizes + 1), unknown)
        self._inverse_sizes = 1 / (np.where(known, sizes, np.where(is_hard, rare, total)) + 1)
        self._other_classes = max(1, size - len(self.unknown) - 1)
        per_event = known * self._inverse_sizes

        # The share of a true class that is taken for another class is what the baseline has seen,
        # plus a floor. With many classes most cells have only the floor, so no matrix is kept.
        seen = wrong._replace(weight=wrong.weight * (scale * per_event)[wrong.truth]).table(size)
        self._seen_cells, self._shares = seen.places.astype(np.int32), seen.values
        self._floor, self._matrix = per_event * 0.5 / self._other_classes, None
        if size <= _DENSE_CLASSES or len(self._seen_cells) > size * size // 4:
            self._matrix = dense(seen) + self._floor[:, None]
            np.fill_diagonal(self._matrix, 0)

        negatives = np.maximum((sizes * known).sum() - sizes, 1)
        self._sizes = by_signal(total + 1, sizes + 1, negatives, size)
        # This keeps a baseline that happened to show no error from seeming exact.
        self._least_variance = 2 / self._sizes**2

        right, taken = weights - missed, np.bincount(wrong.prediction, wrong.weight, size)
        classes = max(1, size - len(self.unknown))
        rises = least_rises(right, taken.astype(np.float64), weights.sum() - weights, min_change)
        # The baseline's rates may be off by this many standard errors.
        z_score = by_signal(1.8, 2.4, 2, size)
        # The shares of the false alarms sum to over 1, since the thresholds take a healthy rate to
        # sit at the worst normal one, and it sits lower. They were set by simulation.
        share = by_signal(3, 1.5 / classes, 0.25 / classes, size)
        noise = baseline.noise.estimate(1 + 2 * size, baseline.learned, not baseline.complete)
        self.tolerance = Tolerance(*rises, z_score, share, *noise)
        self.regularity = baseline.noise.regularity(1 + 2 * size)
        self.event_share = self._sizes / (total + 1)

    def error_rate(self, support: Floats) -> float:
        """Return the error rate that is expected of so many events of each true class."""
        return float((padded(support, self._miss.shape) * self._miss).sum() / (support.sum() or 1))

    def cells(self, truth: Ints, prediction: Ints) -> Floats:
        """Return the share of each true class's events that is expected to get that prediction."""
        wanted = truth * len(self._floor) + prediction
        position = self._seen_cells.searchsorted(wanted)
        is_seen = np.append(self._seen_cells, -1)[position] == wanted
        shares: Floats = self._floor[truth] + np.append(self._shares, 0)[position] * is_seen
        return np.where(self.known[truth], shares, self.overall / self._other_classes)

    def rates(self, steps: ConfusionSteps) -> tuple[SignalSums, Floats, Floats]:
        """Return by step and signal the counts, the expected rate, and its standard error."""
        count, size = steps.support.shape
        rows = steps.step * size
        missed = np.bincount(rows + steps.truth, steps.wrong, count * size).reshape(count, size)
        expectable = steps.wrong * (self.known[steps.truth] & (steps.truth != steps.prediction))
        taken = np.bincount(rows + steps.prediction, expectable, count * size).reshape(count, size)
        bad = by_signal(missed.sum(axis=1, keepdims=True), missed, taken, count, size)
        bad *= self.monitored
        n = squares = self._signal_events(steps.support)
        if not (steps.squares is steps.support or (steps.squares == steps.support).all()):
            squares = self._signal_events(steps.squares)
        rate = self._expected_bad(steps.support) / (n + _TINY)
        rate = np.minimum(np.maximum(rate, 1e-12), 1 - 1e-12)
        # If one class dominates a step, the error is that of this class's smaller baseline sample.
        # A class's part in the variance goes by its share of the ways to pick two of the events.
        picks = (steps.support * steps.support - steps.squares) * self._inverse_sizes
        all_picks = n * n - squares
        has_two = all_picks > 1e-9 * squares
        by_mix = self._expected_bad(picks) * has_two / (np.abs(all_picks) + _TINY)
        variance = np.maximum(by_mix, rate / self._sizes) * (1 - rate) + self._least_variance
        return (bad, n, squares), rate, np.sqrt(variance * self.tolerance.inflation)

    def _signal_events(self, by_class: Floats) -> Floats:
        """Turn events by step and true class into the events of each signal."""
        known = by_class * self.known
        others = (known.sum(axis=1, keepdims=True) - known) * self._originals
        return by_signal(by_class.sum(axis=1, keepdims=True), known, others, *known.shape)

    def _expected_bad(self, by_class: Floats) -> Floats:
        """Turn events by step and true class into the bad events expected of each signal."""
        missed = by_class * self._miss
        error = missed.sum(axis=1, keepdims=True)
        if self._matrix is not None:
            return by_signal(error, missed, by_class @ self._matrix, *by_class.shape)
        truth, prediction = np.divmod(self._seen_cells.astype(np.intp), len(self._floor))
        shares = self._shares * (truth != prediction)
        seen = [np.bincount(prediction, row.take(truth) * shares, len(row)) for row in by_class]
        floors = by_class * self._floor
        false_positives = floors.sum(axis=1, keepdims=True) - floors + seen
        return by_signal(error, missed, false_positives, *by_class.shape)


class SavedLearner(TypedDict):
    """The stored form of what waits to join the baseline of `Mistakes`."""

    blocks: LearningPeriod
    block: BlockNoise
    totals: ClassTotals


class SavedMistakes(TypedDict):
    """The stored form of `Mistakes`. The baseline is stored apart, since it seldom changes."""

    learner: SavedLearner
    hours: SavedHours | None
    seen: Floats
    recent: list[ConfusionSteps]
    is_calm: bool


class Mistakes(SignalSet[ConfusionSteps]):
    """The error rate, and each class's misses and false positives, with their baseline."""

    FOLLOWS_MIX = True

    def __init__(self, spec: DriftSpec, baseline: Baseline, names: Sequence[str]) -> None:
        super().__init__(spec, names, is_given=not baseline.learned)
        self.set_baseline(baseline)
        #: These counts wait to join the baseline.
        self._waiting = ClassTotals()
        #: The latest steps, in which an alarm's cause is sought, and whether the last had no alarm.
        self._recent: list[ConfusionSteps] = []
        self._is_calm = True
        #: A cache, and the baseline's version, the classes and the setting that it is for.
        self._fitted: Expectation | None = None
        self._fitted_for: object = None

    @classmethod
    def first(
        cls, spec: DriftSpec, origin: str, test_set: TestSet | None, like: ClassIndex
    ) -> "Mistakes":
        """Start with a test set as the baseline, or else with an empty one."""
        if test_set is None:
            return cls(spec, Baseline(origin, learned=True, complete=False), [OTHER])
        moves, names = index_test_set(test_set, like)
        support = np.array([test_set.support, test_set.squares])
        totals = ClassTotals(support, FrozenTable.of(test_set.wrong)).remapped(moves)
        events = float(test_set.events)
        baseline = Baseline(origin, learned=False, complete=True, events=events, totals=totals)
        return cls(spec, baseline, names)

    def baseline(self) -> Baseline:
        """Return a copy of the baseline, which shares its arrays."""
        learned, complete = not self._is_given, not self.is_provisional
        copies = replace(self._totals), replace(self._noise), list(self._latecomers)
        return Baseline(self.origin, learned, complete, self.events, *copies)

    def set_baseline(self, baseline: Baseline) -> None:
        self.origin, self.events = baseline.origin, baseline.events
        self._is_given, self.is_provisional = not baseline.learned, not baseline.complete
        self._totals, self._noise = baseline.totals, baseline.noise
        self._latecomers = baseline.latecomers
        self._baseline_changed()

    def baseline_tables(self) -> tuple[Floats, None]:
        """Return the baseline's table `SUMS`. Only a multi-label model also has `SETS`."""
        right, true, predicted = sums = padded(self._sums, (3, self.width))
        if not self.level:
            return sums, None
        bad = by_signal(0, true - right, predicted - right, self.width)
        bad = self._accepted(bad, by_signal(0, true, true.sum() - true, self.width))
        right, taken = true - bad[MISS], bad[FALSE_POSITIVE]
        taken *= bad[MISS].sum() / (taken.sum() or 1)  # Each miss is one false positive.
        return np.array([right, true, right + taken]), None

    @property
    def occurs(self) -> Bools:
        """By class, whether the baseline has it."""
        return np.asarray(padded(self._sums, (3, self.width)).sum(axis=0) > 0)

    def blank(self) -> Self:
        baseline = Baseline(self.origin, learned=True, complete=False)
        return type(self)(self.spec, baseline, self.names)

    def note_new_version(self) -> None:
        super().note_new_version()
        self._recent, self._is_calm = [], True

    def count(self, events: IndexedEvents) -> Counts:
        return self.select(_METRIC_SET.count(events.plain(self.width)))

    def select(self, counts: Counts) -> Counts:
        return counts.only(_TABLES if EVENTS in counts.tables else ())

    def cut(self, events: IndexedEvents, times: Floats, cuts: Ints) -> ConfusionSteps:
        return ConfusionSteps.of_pairs(events, times, cuts, self.width)

    def as_step(self, counts: Counts, times: Interval) -> ConfusionSteps:
        return ConfusionSteps.of_counts(counts, times, self.width)

    def pooling(self) -> Pooling | None:
        if self._classes <= FEW_CLASSES or not self._is_calm:
            return None
        return Pooling(self._classes, self._expectation().overall)

    def learn(
        self, steps: ConfusionSteps, observed: Observed | None, calm: Bools, paged: Bools
    ) -> None:
        super().learn(steps, observed, calm, paged)
        self._recent, self._is_calm = self._latest(steps, _RECENT_STEPS), bool(calm[-1])

    def signal(self, number: int) -> Signal:
        return signal_at(number, self.names)

    def cause(self, number: int, steps: ConfusionSteps, length: int) -> tuple[str, str] | None:
        """Return the signal's cell with the largest Poisson deviance above the baseline."""
        recent, size = self._latest(steps, length), len(self.names)
        support = np.sum([padded(part.support.sum(axis=0), (size,)) for part in recent], axis=0)
        keys = np.concatenate([part.truth * size + part.prediction for part in recent])
        wrong = np.concatenate([part.wrong for part in recent])
        wanted = wrong > 0
        if number:
            index, is_false_positive = divmod(number - 1, 2)
            wanted &= (keys % size if is_false_positive else keys // size) == index
        cells, which = np.unique(keys[wanted], return_inverse=True)
        truth, prediction = np.divmod(cells, size)
        seen = np.bincount(which, wrong[wanted], len(cells))
        expected = support[truth] * self._expectation().cells(truth, prediction)
        deviance = (seen * np.log(seen / expected) - seen + expected) * (seen > expected)
        if not deviance.any():
            return None
        best = np.flatnonzero(deviance >= deviance.max() * (1 - 1e-9)).tolist()
        return min((self.names[truth[cell]], self.names[prediction[cell]]) for cell in best)

    def remap(self, indices: IndexMap) -> IndexMap:
        # A latecomer that merges with a class that was there from the start is late no more.
        is_original, targets = self._totals.known(len(indices.targets)), indices.targets
        is_original[self._latecomers] = False
        self._latecomers = np.setdiff1d(targets[self._latecomers], targets[is_original]).tolist()
        self._totals, self._waiting = (
            self._totals.remapped(indices),
            self._waiting.remapped(indices),
        )
        self._recent = [steps.remapped(indices) for steps in self._recent]
        return super().remap(indices)

    def dump(self) -> SavedMistakes:
        period, block, totals = replace(self._period), replace(self._block), replace(self._waiting)
        return {
            "learner": {"blocks": period, "block": block, "totals": totals},
            "hours": self._hours.dump() if self._hours else None,
            "seen": self._seen,
            "recent": list(self._recent),
            "is_calm": self._is_calm,
        }

    def load(self, saved: SavedMistakes) -> None:
        learner, self._seen = saved["learner"], saved["seen"]
        self._period, self._block = learner["blocks"], learner["block"]
        self._waiting, self._recent = learner["totals"], saved["recent"]
        self._hours = Hours.load(saved["hours"], self.HOURLY_SIGNALS) if saved["hours"] else None
        self._is_calm = saved["is_calm"]

    def _compare(self, steps: ConfusionSteps) -> Observed | None:
        if not self.events:
            return None
        expected = self._expectation()
        sums, rate, error = expected.rates(steps)
        bad, n, mean_n = self._unweight(sums, expected.monitored)
        if self.width >= MONITORED_CLASSES:  # What `__other__` holds then depends on chance.
            bad[:, FALSE_POSITIVE.start] = n[:, FALSE_POSITIVE.start] = 0
        presence = np.minimum(n[:, ERROR] * expected.event_share, expected.regularity)
        tolerance = self._period.for_step_size(expected.tolerance)
        return Observed(bad, n, rate, error, mean_n, presence, tolerance)

    def _error_rates(self, successor: Self) -> tuple[float, float]:
        right, true, _ = successor._sums
        rate = self._accepted(np.array([self._expectation().error_rate(true)]), np.ones(1))
        return rate.item(), float(1 - right.sum() / (true.sum() or 1))

    def _collect(self, steps: ConfusionSteps, calm: Bools) -> None:
        if self.is_provisional:
            self._waiting.add(steps, np.ones(steps.support.shape, np.bool_))
        elif len(new := self._new_classes(steps)):
            wanted = np.zeros(steps.support.shape, np.bool_)
            wanted[:, new] = calm[:, None]
            self._waiting.add(steps, wanted)
            sizes = self._waiting.sizes()
            if (is_enough := sizes >= NEW_CLASS_EVENTS).any():
                self.events += float(sizes[is_enough].sum().round())
                self._waiting.move_to(self._totals, is_enough)
                self._latecomers += np.flatnonzero(is_enough).tolist()
                self._baseline_changed()

    def _end_block(self, block: EndedBlock | None) -> None:
        if block and not self.is_provisional:  # What waits are new classes, and not the block.
            return
        if block and block.is_calm and not self._is_full:
            self._waiting.move_to(self._totals, np.ones(self._waiting.support.shape[1], np.bool_))
            self.events += block.events
        self._waiting = ClassTotals()

    def _baseline_changed(self) -> None:
        self.baseline_version = object()
        vars(self).pop("_sums", None)

    def _latecomer_ends(self, steps: ConfusionSteps) -> Bools | bool:
        if self.is_provisional or not len(new := self._new_classes(steps)):
            return False
        weights, squares = padded(self._waiting.support, (2, steps.support.shape[1]))[:, new]
        weights = weights + np.cumsum(steps.support[:, new], axis=0)
        squares = squares + np.cumsum(steps.squares[:, new], axis=0)
        return np.asarray((weights**2 > (NEW_CLASS_EVENTS - 1e-6) * squares).any(axis=1))

    def _expectation(self) -> Expectation:
        wanted = self.baseline_version, self.width, self.spec.min_change
        if not self._fitted or self._fitted_for != wanted:
            self._fitted = Expectation(self.baseline(), self.width, self.spec.min_change)
            self._fitted_for = wanted
        return self._fitted

    def _new_classes(self, steps: ConfusionSteps) -> Ints:
        """Return the true classes in these steps that the baseline lacks."""
        unknown = self._expectation().unknown
        return unknown[steps.support[:, unknown].any(axis=0)]

    def _latest(self, steps: ConfusionSteps, count: int) -> list[ConfusionSteps]:
        """Return the last `count` steps, as far as they are kept. `steps` are the newest."""
        count = min(count, _RECENT_STEPS if self._classes <= FEW_CLASSES else _RECENT_LARGE_STEPS)
        latest = steps.part(len(steps) - count, len(steps)).sample(_RECENT_CELLS)
        parts = [*self._recent, latest]
        extra = sum([len(part.starts) for part in parts]) - count
        while extra >= len(parts[0]):
            extra -= len(parts.pop(0))
        oldest, *rest = parts
        return [oldest.part(extra, len(oldest)), *rest]

    @cached_property
    def _sums(self) -> Floats:
        return self._totals.sums()

    @property
    def _is_full(self) -> bool:
        wrong = self._totals.wrong
        return self._period.is_past_first_day and len(MatrixCells.of(wrong).weight) > _MAX_CELLS

    @property
    def _classes(self) -> int:
        """The number of classes in the baseline, which doesn't depend on how events are batched."""
        return int(np.count_nonzero(self._totals.support[0]))
