"""The confusion matrix, and every metric that follows from it, by scikit-learn's conventions.

A *pair* is an event with a truth and a prediction. Classes past the cardinality limit are *folded*
into class 0, `__other__`. Arrays may have an extra last axis, for the values of an attribute.
"""

import math
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from streameval.arrays import Array, Floats, Numbers, distinct, numbers, ratio
from streameval.counts.bucket import Counts, Sparse, Table, sparse
from streameval.counts.indexed import Addition, IndexedEvents
from streameval.counts.tables import EVENTS, ROLLING_DETAIL, Axis, TableSpec
from streameval.counts.view import CountsView
from streameval.events.labels import MISSING as NO_ANSWER
from streameval.events.labels import OTHER
from streameval.metrics.family import Context, Family
from streameval.metrics.intervals import (
    DEFAULT_CONFIDENCE_LEVEL,
    effective,
    size_by_variance,
    wilson,
)

#: By class, the weights of right, true and predicted events. These three rows give every metric.
SUMS = TableSpec("sums", (3, Axis.CLASS))
RIGHT, TRUE, PREDICTED = range(3)
#: The confusion matrix, by true and predicted class.
CELLS = TableSpec("cells", (Axis.CLASS, Axis.CLASS))
#: The same sums as in `SUMS`, of the squares of the weights.
SQUARES = TableSpec("squares", (3, Axis.CLASS), stand_in=SUMS)
#: True and predicted events of weight 0. Their classes still count in a macro average.
WEIGHTLESS = TableSpec("weightless", (2, Axis.CLASS))
#: Sums over all events. They give the accuracy if `SUMS` isn't kept.
TOTALS = TableSpec("totals", (3, 1), is_fallback=True)
RIGHT_WEIGHT, ALL_WEIGHT, SQUARED_WEIGHT = range(3)
#: Of the batches that had weights: their events and squared weights, and the weights and squared
#: weights of the right events. Earlier releases didn't count this.
WEIGHTED = TableSpec("weighted", (4, 1))
#: The fields of a report that are an `Average`. Only a multi-label model has the last.
AVERAGES = ("macro", "micro", "weighted", "samples")


@dataclass(frozen=True)
class Average:
    """Precision, recall and F1, averaged over the classes in one of scikit-learn's ways."""

    precision: float
    recall: float
    f1: float


@dataclass(frozen=True)
class ClassReport:
    """The counts and rates of one class against the rest."""

    support: float
    tp: float
    fp: float
    fn: float
    tn: float
    precision: float
    recall: float
    f1: float
    specificity: float
    false_positive_rate: float
    false_negative_rate: float
    negative_predictive_value: float
    precision_lower_bound: float
    precision_upper_bound: float
    recall_lower_bound: float
    recall_upper_bound: float
    #: The number of equally weighted events that would be as certain as the weighted support.
    effective_support: float
    #: These sum the values of its events, of those that were missed, and of others taken for it.
    total_value: float = math.nan
    missed_value: float = math.nan
    false_positive_value: float = math.nan


def count(events: IndexedEvents) -> Iterator[Addition]:
    truth, prediction, weights = events.truth, events.prediction, events.weights
    right, squares = weights * events.right, weights * weights
    yield Addition(EVENTS, (0,), events.ones)
    yield Addition(CELLS, (truth, prediction), weights)
    yield Addition(SUMS, (RIGHT, truth), right)
    yield Addition(SUMS, (TRUE, truth), weights)
    yield Addition(SUMS, (PREDICTED, prediction), weights)
    for row, amounts in enumerate((right, weights, squares)):
        yield Addition(TOTALS, (row, 0), amounts)
    if events.weight is None:
        return
    yield from count_weighted(events)
    yield Addition(SQUARES, (RIGHT, truth), squares * events.right)
    yield Addition(SQUARES, (TRUE, truth), squares)
    yield Addition(SQUARES, (PREDICTED, prediction), squares)
    if not weights.all():
        weightless = events.ones * (weights == 0)
        yield Addition(WEIGHTLESS, (0, truth), weightless)
        yield Addition(WEIGHTLESS, (1, prediction), weightless)


def count_weighted(events: IndexedEvents) -> Iterator[Addition]:
    if (weights := events.weight) is not None:
        right = weights * events.right
        for row, amounts in enumerate((events.ones, weights * weights, right, right * weights)):
            yield Addition(WEIGHTED, (row, 0), amounts)


def count_whole(events: IndexedEvents) -> dict[TableSpec, Table] | None:
    """Without weights, one pass over the events gives every table."""
    if events.weight is not None:
        return None
    truth, prediction, size = events.truth, events.prediction, events.sizes.classes
    sums = np.empty((3, size))
    cells: Table
    if CELLS.is_kept(ROLLING_DETAIL, size - 1):
        # A cell's position counts through the matrix row by row.
        positions = truth.astype(np.int64, copy=False) * size
        positions += prediction
        cells = np.bincount(positions, minlength=size * size).reshape(size, size).astype(np.float64)
        sums[:] = cells.diagonal(), cells.sum(axis=1), cells.sum(axis=0)
        if cells[0, 0]:  # a pair inside `__other__` may be wrong
            sums[RIGHT, 0] = np.count_nonzero(events.right[truth == 0])
    else:
        # Most events are right, and all of those make one entry for each class.
        wrong = np.flatnonzero(~events.right)
        missed, mistaken = truth.take(wrong).astype(np.int64), prediction.take(wrong)
        sums[TRUE] = np.bincount(truth, minlength=size)
        sums[RIGHT] = sums[TRUE] - np.bincount(missed, minlength=size)
        sums[PREDICTED] = sums[RIGHT] + np.bincount(mistaken, minlength=size)
        positions = np.append(np.arange(size) * (size + 1), missed * size + mistaken)
        values = np.ones(len(positions), np.min_scalar_type(len(events)))
        values[:size] = sums[RIGHT]
        cells = Sparse((size, size), positions.astype(np.min_scalar_type(size * size)), values)
    return {EVENTS: np.array([float(len(events))]), SUMS: sums, CELLS: cells}


def unused_classes(parts: Iterable[Counts], size: int) -> set[int]:
    """Find the class indices from 1 to below `size` that none of these pairs has."""
    used = [
        sparse(counts.tables[spec]).places % counts.tables[spec].shape[-1]
        for counts in parts
        for spec in (SUMS, WEIGHTLESS)
        if spec in counts.tables
    ]
    return set(range(1, size)).difference(distinct(np.concatenate(used)).tolist() if used else ())


def worst_confusions(cells: Array, most: int) -> list[tuple[int, int, float]]:
    """List the row, column and value of the largest cells off the diagonal."""
    positions = np.flatnonzero(cells.ravel() != 0)
    positions = positions[positions % (len(cells) + 1) != 0]  # off the diagonal
    counts = cells.ravel()[positions]
    if len(counts) > most:
        large = counts >= np.partition(counts, -most)[-most]
        positions, counts = positions[large], counts[large]
    # A stable sort, so that equal cells don't trade places between updates.
    top = positions[np.argsort(-counts, kind="stable")[:most]].tolist()
    return [(*divmod(position, len(cells)), cells.ravel()[position].item()) for position in top]


def class_sum(array: Floats) -> Floats:
    """Sum over the first axis, and round alike whether or not there is a further one.

    numpy adds in pairs only along an axis that is contiguous in memory, and else one by one.
    """
    total: Floats = np.add.reduce(np.asfortranarray(array))
    return total


class Confusion:
    """Each class against the rest. `tp`, `fp`, `fn`, `tn` and `support` are arrays by class.

    >>> textbook = Confusion(["no", "yes"], np.array([[5.0, 2], [6, 4], [7, 3]]))
    >>> accuracy(textbook), textbook.rates["recall"].round(2).tolist()
    (0.7, [0.83, 0.5])
    """

    def __init__(
        self,
        classes: Sequence[str],
        sums: Floats,
        squares: Floats | None = None,
        weightless: Floats | None = None,
        cells: Floats | None = None,
        totals: Floats | None = None,
        confidence_level: float = DEFAULT_CONFIDENCE_LEVEL,
    ) -> None:
        """Each array is a table such as `SUMS`. Give `totals` if `sums` can't tell the accuracy."""
        self.classes, self.cells, self.confidence_level = classes, cells, confidence_level
        right, true, predicted = sums
        wrongly_predicted = predicted - right
        total = class_sum(true) if totals is None else totals[ALL_WEIGHT]
        rest = np.array([wrongly_predicted, true - right, total - true - wrongly_predicted])
        # Sums of weights leave a trace of rounding where there should be nothing.
        if (is_fraction := rest != rest.round()).any():
            scale = np.array([predicted, true, np.broadcast_to(total, true.shape)])
            rest[is_fraction & (rest < 1e-12 * scale)] = 0
        self.tp: Floats = right
        self.fp, self.fn, tn = rest
        self.tn: Floats = np.maximum(tn, 0)  # tags that were merged may count twice in an event
        self.support = self.tp + self.fn
        #: 1 for each class among the truths or the predictions.
        self.occurs = (self.support + self.fp > 0).astype(np.float64)
        if weightless is not None:
            self.occurs = np.maximum(self.occurs, weightless.any(axis=0))
        #: 1 for each class that is in the averages, as in scikit-learn's `labels=`.
        self.is_averaged = np.ones(self.support.shape)
        self.leave_out({OTHER, NO_ANSWER})
        #: False if so many classes are folded that no metric over all classes can be given.
        self.is_whole = True
        #: As `SUMS`: how many events of equal weight would be as certain.
        self.sizes = effective(sums, squares)
        self._sums, self._squares, self._totals = sums, squares, totals
        #: Without weights, counts are shown as whole numbers.
        self.count_type = np.int64 if squares is None else np.float64
        if totals is None:
            self.accuracy = numbers(ratio(class_sum(self.tp), class_sum(self.support)))
            total_squares = None if squares is None else class_sum(squares[TRUE])
            self.size = numbers(effective(total, total_squares))
        else:
            self.accuracy = numbers(ratio(totals[RIGHT_WEIGHT], totals[ALL_WEIGHT]))
            self.size = numbers(effective(totals[ALL_WEIGHT], totals[SQUARED_WEIGHT]))
            self.count_type = self.count_type if len(classes) else np.float64
        #: The sizes of the Wilson intervals: of the accuracy, and of the precisions and recalls.
        self._accuracy_size, self._rate_sizes = self.size, self.sizes[PREDICTED:RIGHT:-1]

    def use_variances(self, counts: CountsView) -> None:
        """Size weighted intervals by each share's variance, which shows what a chosen sample gains.

        Kish's sizes stay wherever `WEIGHTED` lacks some events that had weights.
        """
        if (table := counts.get(WEIGHTED)) is None:
            return
        events, known_squares, known_right, right_squares = table[:, 0]
        unweighted = counts.get_or_zeros(EVENTS)[0] - events
        sums, squares = self._sums, self._squares
        if self._totals is not None:
            right, weight, all_squares = self._totals
        elif squares is not None:
            right, weight, all_squares = map(class_sum, (sums[RIGHT], sums[TRUE], squares[TRUE]))
        else:
            return
        is_known = np.isclose(known_squares + unweighted, all_squares, rtol=1e-9, atol=0)
        right_squares = right_squares + np.clip(right - known_right, 0, unweighted)
        size = size_by_variance(right, weight, right_squares, all_squares)
        self._accuracy_size = numbers(np.where(is_known, size, self.size))
        if squares is not None:
            parts, wholes = [RIGHT, RIGHT], [PREDICTED, TRUE]
            sizes = size_by_variance(sums[parts], sums[wholes], squares[parts], squares[wholes])
            self._rate_sizes = np.where(is_known, sizes, self._rate_sizes)

    def leave_out(self, names: Collection[str]) -> None:
        """Take these classes out of the averages."""
        for name in set(names).intersection(self.classes):
            self.is_averaged[self.classes.index(name)] = 0

    @cached_property
    def rates(self) -> dict[str, Floats]:
        tp, fp, fn, tn = self.tp, self.fp, self.fn, self.tn
        positives, negatives = tp + fn, tn + fp
        fractions = {
            "precision": (tp, tp + fp),
            "recall": (tp, positives),
            "f1": (2 * tp, 2 * tp + fp + fn),
            "specificity": (tn, negatives),
            "false_positive_rate": (fp, negatives),
            "false_negative_rate": (fn, positives),
            "negative_predictive_value": (tn, tn + fn),
        }
        # With few classes, a call of numpy costs far more than its arithmetic, so one divides all.
        parts, wholes = np.array(list(fractions.values())).swapaxes(0, 1)
        return dict(zip(fractions, ratio(parts, wholes), strict=True))

    @cached_property
    def columns(self) -> dict[str, Array]:
        """An array by class for each field that every `ClassReport` has."""
        rates, sizes, level = self.rates, self.sizes, self.confidence_level
        counts = {"support": self.support, "effective_support": sizes[TRUE]}
        counts |= {"tp": self.tp, "fp": self.fp, "fn": self.fn, "tn": self.tn}
        columns = {name: array.astype(self.count_type) for name, array in counts.items()} | rates
        shares = np.array([rates["precision"], rates["recall"]])
        bounds = wilson(shares, self._rate_sizes, level)
        for rate, lower, upper in zip(("precision", "recall"), *bounds, strict=True):
            columns |= {f"{rate}_lower_bound": lower, f"{rate}_upper_bound": upper}
        return columns

    @cached_property
    def accuracy_interval(self) -> tuple[Numbers, Numbers]:
        lower, upper = wilson(self.accuracy, self._accuracy_size, self.confidence_level)
        return numbers(lower), numbers(upper)

    @property
    def matrix(self) -> Array | None:
        return None if self.cells is None else self.cells.astype(self.count_type, copy=False)

    @property
    def covariance(self) -> Floats:
        # Equal to the textbook's n * right - sum(true * predicted), whose two terms cancel
        # to noise once a single cell holds billions.
        covariance = class_sum(self.tp * self.tn - self.fp * self.fn)
        return np.asarray(covariance if self.is_whole else covariance * np.nan)

    def average(self, rate: str, weights: Floats) -> Numbers:
        """Average a rate. NaN counts as 0, or a model would gain by never predicting a class."""
        rates = np.fmax(self.rates[rate], 0)
        weights = weights * self.is_averaged
        return numbers(ratio(class_sum(rates * weights), class_sum(weights)))

    def pooled(self) -> Average:
        """Give the micro average: a mistake is one false positive and one false negative.

        Each rate is then the accuracy. They differ once some classes are left out.
        """
        if self.is_averaged.all():
            return Average(self.accuracy, self.accuracy, self.accuracy)
        tp, fp, fn = self.summed_outcomes()
        rates = (ratio(tp, whole) for whole in denominators(tp, fp, fn))
        return Average(*(numbers(np.where(np.isnan(r) & (fp + fn > 0), 0, r)) for r in rates))

    def summed_outcomes(self) -> list[Floats]:
        """Sum TP, FP and FN over the classes that are in the averages."""
        return [class_sum(array * self.is_averaged) for array in (self.tp, self.fp, self.fn)]

    def averages(self, weights: Floats) -> Average:
        return Average(*(self.average(rate, weights) for rate in ("precision", "recall", "f1")))


def denominators(tp: Floats, fp: Floats, fn: Floats) -> tuple[Floats, Floats, Floats]:
    """Return what `tp` is divided by to give the precision, the recall and the F1."""
    return tp + fp, tp + fn, tp + (fp + fn) / 2


def leave_out_non_classes(confusion: Confusion, counts: CountsView) -> None:
    """Take placeholders such as `NA` out of the averages, or all classes if those are withheld."""
    if "averages" in counts.withheld:
        confusion.is_averaged[:], confusion.is_whole = 0, False
    confusion.leave_out(placeholder_labels(counts))


def placeholder_labels(counts: CountsView) -> list[str]:
    """List the labels such as `NA` that a model has had only as truths or only as predictions.

    Such a label means "no value", unless it is one of at most two true classes, as in -1 and 1.
    """
    if not (words := counts.layout.words_for_nothing):
        return []
    _, true, predicted = counts.all_time().get_or_zeros(SUMS) > 0
    is_stand_in = predicted & ~true if true.sum() <= 2 else predicted != true
    return sorted(name for name in words if is_stand_in[counts.classes.index(name)])


def read(counts: CountsView, context: Context) -> Confusion:
    level = context.confidence_level
    if not counts.keeps(SUMS) and counts.pairs:
        totals = counts.get_or_zeros(TOTALS)[:, 0]
        sums = np.zeros((3, 0, *counts.depth))
        summary = Confusion([], sums, totals=totals, confidence_level=level)
        summary.use_variances(counts)
        return summary
    cells = None
    if counts.keeps(CELLS) and (context.brief is None or len(counts.classes) <= context.brief):
        cells = counts.get(CELLS) if counts.pairs else counts.get_or_zeros(CELLS)
    sums, squares = counts.get_or_zeros(SUMS), counts.get(SQUARES)
    summary = Confusion(counts.classes, sums, squares, counts.get(WEIGHTLESS), cells, None, level)
    summary.use_variances(counts)
    leave_out_non_classes(summary, counts)
    return summary


def macro(confusion: Confusion) -> Average:
    return confusion.averages(confusion.occurs)


FAMILY = Family(
    [EVENTS, SUMS, CELLS, SQUARES, WEIGHTLESS, TOTALS, WEIGHTED],
    count,
    read,
    count_whole,
    is_wanted=lambda spec: not spec.multi_label,
    parts={
        "macro": macro,
        "micro": lambda confusion: confusion.pooled(),
        "weighted": lambda confusion: confusion.averages(confusion.support),
        "classes": lambda confusion: list(confusion.classes),
        "per_class": lambda confusion: confusion.columns,
        "confusion": lambda confusion: confusion.matrix,
    },
)


@FAMILY.metric(
    "Share of predictions that were right. A set of tags must match exactly.",
    "accuracy",
    about="The share of predictions that are right.",
    is_key=True,
)
def accuracy(confusion: Confusion) -> Numbers:
    return confusion.accuracy


@FAMILY.metric("Lower end of the Wilson interval of the accuracy.")
def accuracy_lower_bound(confusion: Confusion) -> Numbers:
    return confusion.accuracy_interval[0]


@FAMILY.metric("Upper end of the Wilson interval of the accuracy.")
def accuracy_upper_bound(confusion: Confusion) -> Numbers:
    return confusion.accuracy_interval[1]


@FAMILY.metric(
    "Mean recall of the classes that occur as the truth.",
    "balanced accuracy",
    about="Mean recall: a rare class counts as much as a common one.",
)
def balanced_accuracy(confusion: Confusion) -> Numbers:
    """The mean recall of the classes with support (Brodersen et al. 2010)."""
    return confusion.average("recall", (confusion.support > 0).astype(np.float64))


@FAMILY.metric(
    "Matthews correlation of truth and prediction: 1 is perfect, 0 is chance.",
    "MCC",
    about="Correlation of prediction and truth: 1 is perfect, 0 is guessing.",
    is_key=True,
)
def mcc(confusion: Confusion) -> Numbers:
    """Matthews correlation for many classes (Gorodkin 2004); 0 if either side is constant."""
    tp, fp, fn, tn = confusion.tp, confusion.fp, confusion.fn, confusion.tn
    spread = np.sqrt(class_sum((tp + fn) * (tn + fp)) * class_sum((tp + fp) * (tn + fn)))
    is_constant = confusion.support.any(axis=0) & (spread == 0)
    return numbers(np.where(is_constant, 0, ratio(confusion.covariance, spread)))


@FAMILY.metric(
    "Agreement with the truth beyond chance: 1 is perfect, 0 is chance.",
    "Cohen's kappa",
    about="Agreement beyond chance: 1\N{NO-BREAK SPACE}is perfect, 0 is none.",
)
def cohen_kappa(confusion: Confusion) -> Numbers:
    """Agreement beyond chance (Cohen 1960); NaN if chance alone explains it all."""
    room = class_sum(confusion.support * (confusion.tn + confusion.fn))
    return numbers(ratio(confusion.covariance, room))


@FAMILY.metric(
    "With weights: the number of equal ones that would be as certain.",
    unit="events",
    group="weights",
)
def effective_events(confusion: Confusion) -> Numbers:
    size = np.asarray(confusion.size, confusion.count_type)
    return size if size.ndim else size.item()
