"""What a baseline expects of a step, given the step's own mix of true classes."""

from typing import NamedTuple

import numpy as np

from streameval.arrays import Floats, Ints, padded
from streameval.counts.storage import dense
from streameval.drift.mistakes.baseline import Baseline, Cells
from streameval.drift.mistakes.numbering import by_signal
from streameval.drift.mistakes.steps import Steps
from streameval.drift.signals import Tolerance

_PRECISION_POINTS = 0.02
_FEW_CLASSES = 256
#: Added to a divisor that may be 0, where the result then doesn't matter.
_TINY = 1e-150


class Rates(NamedTuple):
    """By step and signal. A signal that isn't watched has no events."""

    bad: Floats
    n: Floats
    #: Of the weights; the same array as `n` if there are none.
    squares: Floats
    rate: Floats
    #: Of `rate`, from the baseline's finite size.
    standard_error: Floats


def tolerated(
    right: Floats, spurious: Floats, negatives: Floats, min_change: float | None
) -> tuple[Floats, Floats, Floats]:
    """By signal: the `floor`, `relative` and `doubt` of a `Tolerance`. The rest are by class.

    False positives matter once they would cost a class two points of its precision.
    """
    size, precision = len(right), right / np.where(right > 0, right + spurious, 1)
    lower = np.maximum(precision - _PRECISION_POINTS, precision / 2)
    more = right / np.where(right > 0, lower, 1) - right - spurious
    costly = more / np.where(negatives > 0, negatives, 1)
    floor = by_signal(0.005, 0.02, np.where(right > 0, costly, 0.005), size)
    floor = floor if min_change is None else np.full_like(floor, min_change)
    return floor, by_signal(0.1, 0.2, 0.2, size), by_signal(1.8, 2.4, 2, size)


class _Mixups:
    """By true and predicted class, the share of the true class's events that is wrong in that way.

    It is what the baseline has `seen`, plus the true class's `floor`. With many classes most cells
    have only that, so no matrix is kept.
    """

    def __init__(self, seen: Cells, floor: Floats) -> None:
        self._floor, size = floor, len(floor)
        self._places, self._shares = seen.table(size).places.astype(np.int32), seen.weight
        self._matrix = None
        if size <= _FEW_CLASSES or len(self._places) > size * size // 4:
            self._matrix = dense(seen.table(size)) + floor[:, None]
            np.fill_diagonal(self._matrix, 0)

    @property
    def nbytes(self) -> int:
        arrays = self._places, self._shares, self._matrix
        return sum(array.nbytes for array in arrays if array is not None)

    def at(self, truth: Ints, prediction: Ints) -> Floats:
        wanted = truth * len(self._floor) + prediction
        found = self._places.searchsorted(wanted)
        is_seen = np.append(self._places, -1)[found] == wanted
        shares: Floats = self._floor[truth] + np.append(self._shares, 0)[found] * is_seen
        return shares

    def taken(self, by_class: Floats) -> Floats:
        """From events by step and true class, those taken for each other class."""
        if self._matrix is not None:
            return by_class @ self._matrix
        truth, prediction = np.divmod(self._places.astype(np.intp), len(self._floor))
        shares = self._shares * (truth != prediction)
        seen = [np.bincount(prediction, own.take(truth) * shares, len(own)) for own in by_class]
        floors = by_class * self._floor
        taken: Floats = floors.sum(axis=1, keepdims=True) - floors + seen
        return taken


class Expectation:
    def __init__(self, baseline: Baseline, size: int, min_change: float | None) -> None:
        self.made_for = baseline.version, size, min_change
        self.known = known = baseline.known(size)
        self.unknown = np.flatnonzero(~known)
        self._founders = known.copy()
        self._founders[baseline.latecomers] = False
        self.watched = by_signal(1, known, self._founders, size)
        weights, squares = padded(baseline.totals.support, (2, size))
        wrong, sizes = Cells.of(baseline.totals.wrong), padded(baseline.totals.sizes(), (size,))
        missed = np.bincount(wrong.truth, wrong.weight, size)
        total = weights.sum() ** 2 / squares.sum() if squares.any() else 0.0
        scale = sizes / np.where(weights > 0, weights, 1)

        # Each class has half an error more than it had, so that no rate is 0.
        self.overall = (missed.sum() / (weights.sum() or 1) * total + 0.5) / (total + 1)
        # Classes with few events may well be the hard ones, as fraud is, so they share a rate.
        few = sizes[~known].sum()
        of_few = ((missed * scale)[~known].sum() + self.overall) / (few + 1)
        is_hard = ~known & (sizes > 0) & (of_few > 2 * self.overall)
        unknown = np.where(is_hard, of_few, self.overall)
        self._miss = np.where(known, (missed * scale + 0.5) / (sizes + 1), unknown)
        self._inverse_sizes = 1 / (np.where(known, sizes, np.where(is_hard, few, total)) + 1)
        self._others = max(1, int(known.sum()) - 1)
        per_event = known * self._inverse_sizes
        seen = wrong._replace(weight=wrong.weight * (scale * per_event)[wrong.truth])
        self._mixups = _Mixups(seen, per_event * 0.5 / self._others)

        negatives = np.maximum((sizes * known).sum() - sizes, 1)
        self._sizes = by_signal(total + 1, sizes + 1, negatives, size)
        # Keeps a baseline that happened to show no error from seeming exact.
        self._least_variance = 2 / self._sizes**2
        correlation, step_size, wander = baseline.noise.estimate(1 + 2 * size, baseline.learned)
        # An unfinished baseline has seen only part of the day. If a slow rise raised an alarm, it
        # would never be learned, and would page every night from then on.
        creep = baseline.noise.lately(1 + 2 * size) * (not baseline.complete)
        self.inflation = 1 + baseline.learned * (step_size - 1).clip(0) * correlation

        right, taken = weights - missed, np.bincount(wrong.prediction, wrong.weight, size)
        classes = max(1, known.sum())
        self.tolerance = Tolerance(
            *tolerated(right, taken.astype(np.float64), weights.sum() - weights, min_change),
            wander=wander,
            creep=creep,
            correlation=correlation,
            # The sum is over 1, since the thresholds take a healthy rate to sit at the worst
            # normal one, and it sits lower. Set by simulation.
            share=by_signal(3, 1.5 / classes, 0.25 / classes, size),
        )
        self._regularity = baseline.noise.regularity(1 + 2 * size)
        self._of_all_events = self._sizes / (total + 1)

    def presence(self, events: Floats) -> Floats:
        """By step and signal, the chance that a step of so many events has any of the signal's."""
        return np.minimum(events * self._of_all_events, self._regularity)

    def error_rate(self, support: Floats) -> float:
        """For so many events of each true class."""
        return float((padded(support, self._miss.shape) * self._miss).sum() / (support.sum() or 1))

    def cells(self, truth: Ints, prediction: Ints) -> Floats:
        """Of the events of a true class, the share expected in a cell of wrong predictions."""
        own = self._mixups.at(truth, prediction)
        return np.where(self.known[truth], own, self.overall / self._others)

    def rates(self, steps: Steps) -> Rates:
        count, size = steps.support.shape
        rows = steps.step * size
        missed = np.bincount(rows + steps.truth, steps.wrong, count * size).reshape(count, size)
        expectable = steps.wrong * (self.known[steps.truth] & (steps.truth != steps.prediction))
        taken = np.bincount(rows + steps.prediction, expectable, count * size).reshape(count, size)
        bad = by_signal(missed.sum(axis=1, keepdims=True), missed, taken, count, size)
        bad *= self.watched
        n = squares = self._spread(steps.support)
        if not (steps.squares is steps.support or (steps.squares == steps.support).all()):
            squares = self._spread(steps.squares)
        rate = self._weigh(steps.support) / (n + _TINY)
        rate = np.minimum(np.maximum(rate, 1e-12), 1 - 1e-12)
        # A mix that leans on one class leans on that class's part of the baseline alone.
        pairs = (steps.support * steps.support - steps.squares) * self._inverse_sizes
        room = n * n - squares
        leaning = self._weigh(pairs) * (room > 1e-9 * squares) / (np.abs(room) + _TINY)
        variance = np.maximum(leaning, rate / self._sizes) * (1 - rate) + self._least_variance
        return Rates(bad, n, squares, rate, np.sqrt(variance * self.inflation))

    def _spread(self, by_class: Floats) -> Floats:
        own = by_class * self.known
        others = (own.sum(axis=1, keepdims=True) - own) * self._founders
        return by_signal(by_class.sum(axis=1, keepdims=True), own, others, *own.shape)

    def _weigh(self, by_class: Floats) -> Floats:
        missed = by_class * self._miss
        error = missed.sum(axis=1, keepdims=True)
        return by_signal(error, missed, self._mixups.taken(by_class), *by_class.shape)
