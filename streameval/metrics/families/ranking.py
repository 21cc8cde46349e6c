"""ROC AUC, average precision and the best F1, from histograms of scores. Scores in one bin tie.

A *margin* is a score outside 0 to 1, such as a logit. Margins have a histogram of their own.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from streameval.arrays import Floats, Ints
from streameval.caveat import FEW
from streameval.counts.bucket import Counts
from streameval.counts.classes import RANKED_CLASS_LIMIT
from streameval.counts.indexed import Addition, IndexedEvents
from streameval.counts.tables import Axis, TableSpec
from streameval.counts.view import CountsView
from streameval.metrics.bins import CLASS_RANKING_BINS, FINE_BINS, MARGIN_BINS, RANKING_BINS
from streameval.metrics.families.confusion import unused_classes
from streameval.metrics.families.losses import LOSSES
from streameval.metrics.families.margins import MARGINS, ScoreShares, has_margins
from streameval.metrics.families.top_k import RANKS
from streameval.metrics.family import Context, Family, known

#: The weights of negatives and of positives, by the bin of their score.
RANKING = TableSpec("ranking", (2, len(RANKING_BINS)), of_scores=True)
#: The same for each class against the rest, in wider bins.
CLASS_RANKINGS = TableSpec(
    "class_rankings",
    (Axis.CLASS, 2, len(CLASS_RANKING_BINS)),
    max_classes=RANKED_CLASS_LIMIT,
    of_scores=True,
)
#: A report's curve keeps one point each time that recall plus FPR grows by one over this.
_CURVE_STEPS = 100
#: From this size on, a batch is counted a class at a time.
_MANY_EVENTS = 2048
#: In a ranking, the bins of margins above 1 are numbered from here on, and negative ones below 0.
_ABOVE = len(FINE_BINS)


def count(events: IndexedEvents) -> Iterator[Addition]:
    if not (scores := events.scores):
        return
    has_margin = scores.margin is not None and np.isfinite(scores.margin).any()
    if has_margin or not np.isnan(scores.score).all():  # `has_single_scores` looks for this table
        score, weights = known(scores.score, events.weights)
        yield Addition(RANKING, (scores.positive.view(np.int8), RANKING_BINS.of(score)), weights)
    if scores.class_scores is not None:
        yield from _count_classes(scores.class_scores, events)


def _count_classes(class_scores: Floats, events: IndexedEvents) -> Iterator[Addition]:
    """Many events go a class at a time, so that their scores stay in the processor's cache."""
    if len(events) < _MANY_EVENTS:
        rows, classes = np.nonzero(~np.isnan(class_scores))
        is_true = (classes == events.truth[rows]).view(np.int8)
        bins = CLASS_RANKING_BINS.of(class_scores[rows, classes])
        yield Addition(CLASS_RANKINGS, (classes, is_true, bins), events.weights[rows], rows)
        return
    for index in range(1, class_scores.shape[1]):
        score, weights = known(class_scores[:, index], events.weights)
        is_true = (events.truth == index).view(np.int8)
        yield Addition(CLASS_RANKINGS, (index, is_true, CLASS_RANKING_BINS.of(score)), weights)


class Ranking(NamedTuple):
    """An ROC curve: the weights of negatives and positives at or above each falling threshold.

    >>> ranking = Ranking.of(np.array([[1.0, 0, 1, 0], [0, 1, 0, 1]]))
    >>> ranking.roc_auc(), round(ranking.average_precision(), 4)
    (0.75, 0.8333)
    """

    fp: Floats
    tp: Floats
    #: The bin of each threshold. The first, which is above every score, has none.
    bins: Ints

    @classmethod
    def of(cls, table: Floats, bins: Ints | None = None) -> "Ranking":
        """`bins` are the numbers of the table's columns, if those aren't 0, 1, and so on."""
        used = np.flatnonzero(table.any(axis=0))[::-1]
        fp, tp = np.pad(table[:, used].cumsum(axis=1), ((0, 0), (1, 0)))
        return cls(fp, tp, used if bins is None else bins[used])

    @classmethod
    def whole(cls, counts: CountsView, table: Floats, bins: Ints | None = None) -> "Ranking":
        """Rank a table of the scores from 0 to 1 along with the margins, if the model has such."""
        return cls.of(*with_margins(counts, table, bins))

    def roc_auc(self) -> float:
        return self._share_of_pairs(np.diff(self.fp) @ (self.tp[1:] + self.tp[:-1]) / 2)

    def roc_auc_error_bound(self) -> float:
        """Bound the error from ties: a positive and a negative in one bin count 1/2, not 0 or 1."""
        return self._share_of_pairs(np.diff(self.fp) @ np.diff(self.tp) / 2)

    def average_precision(self) -> float:
        positives = self.tp[-1]
        return float(np.diff(self.tp) @ self.precisions() / positives) if positives else math.nan

    def precisions(self) -> Floats:
        return self.tp[1:] / (self.tp[1:] + self.fp[1:])

    def best_f1(self) -> tuple[float, float]:
        """Return the best F1, and the threshold that gives it."""
        if not self.tp[-1]:
            return math.nan, math.nan
        scores = 2 * self.tp[1:] / (self.tp[1:] + self.fp[1:] + self.tp[-1])
        return float(scores.max()), threshold_of(self.bins.item(scores.argmax()))

    def _share_of_pairs(self, weight: Floats) -> float:
        """Divide by the weight of all pairs of one positive and one negative."""
        pairs = self.fp[-1] * self.tp[-1]
        return float(weight / pairs) if pairs else math.nan


def with_margins(
    counts: CountsView, table: Floats, bins: Ints | None = None, of_margins: TableSpec = MARGINS
) -> tuple[Floats, Ints]:
    """Join a table of the scores from 0 to 1 with that of the margins, if the model has such.

    Return the columns in the order of their scores, and the number of each column's bin.
    """
    shares = ScoreShares.of(counts.all_time())
    inside = np.arange(table.shape[1]) if bins is None else bins
    if not shares.are_margins:
        return table, inside
    if shares.margin_lists > FEW:
        return table[:, :0], inside[:0]
    used, margins = counts.used_bins(of_margins) or (inside[:0], table[:, :0])
    if len(margins) > len(table):  # `MARGINS` has both rows twice, once for each predicted class.
        margins = margins[:2] + margins[2:]
    outside = used - MARGIN_BINS.MIDDLE  # negative for margins below 0
    # The lowest bin also has the scores that are a rounding error below 0.
    numbers = np.r_[outside + _ABOVE * (outside >= 0), np.where(inside, inside, -1)]
    order = numbers.argsort(kind="stable")
    return np.c_[margins, table][:, order], numbers[order]


def threshold_of(number: int, edge: Callable[[int], float] = RANKING_BINS.edges.item) -> float:
    """Return the least score in a ranking's bin. `edge` gives that for the bins from 0 to 1."""
    if 0 <= number < _ABOVE:
        return edge(number)
    return MARGIN_BINS.edge(MARGIN_BINS.MIDDLE + number - _ABOVE * (number >= 0))


class Rankings(NamedTuple):
    """The ROC curves of a window."""

    #: The positive class's curve, if the model is binary.
    binary: Ranking | None
    #: The curves to average: `binary`, or one per true class. Empty if some scores are missing.
    averaged: list[Ranking]

    def mean(self, metric: Callable[[Ranking], float]) -> float:
        return float(np.mean(list(map(metric, self.averaged)))) if self.averaged else math.nan


def read(counts: CountsView, _: Context) -> Rankings | None:
    table, tables = counts.get(RANKING), counts.get(CLASS_RANKINGS)
    if table is not None and (tables is None or table.any()):
        binary = Ranking.whole(counts, table)
        return Rankings(binary, [binary])
    if tables is None or has_margins(counts):
        return None
    positives = tables[:, 1]
    occurring = tables[positives.any(axis=1)]
    # If every event had a score for each true class, all these equal the weight in `LOSSES`.
    totals = [positives.sum(), *occurring.sum(axis=(1, 2))]
    is_whole = np.allclose(totals, counts.get_or_zeros(LOSSES)[0, 0], 1e-9, 0)
    return Rankings(None, list(map(Ranking.of, occurring)) if is_whole else [])


def has_single_scores(total: Counts) -> bool:
    """Whether a model's scores are all one number, which must be the positive class's."""
    return RANKING in total.tables and RANKS not in total.tables


def scored_only(parts: Sequence[Counts], size: int) -> set[int]:
    """Find the classes from 1 to below `size` that occur only in these pairs' scores."""
    has_vectors = any(RANKS in counts.tables for counts in parts)
    return unused_classes(parts, size) if has_vectors else set()


def threshold_curve(rankings: Rankings) -> dict[str, list[float]] | None:
    """Give the rates at up to 200 thresholds, spread along the ROC curve."""
    ranking = rankings.binary
    if not (ranking and ranking.tp[-1] and ranking.fp[-1]):
        return None
    recall, rate = ranking.tp[1:] / ranking.tp[-1], ranking.fp[1:] / ranking.fp[-1]
    steps = np.floor((recall + rate) * (_CURVE_STEPS - 0.5))
    kept = np.append(steps[1:] != steps[:-1], True)
    columns = {"false_positive_rate": rate, "recall": recall, "precision": ranking.precisions()}
    thresholds = list(map(threshold_of, ranking.bins[kept].tolist()))
    return {"threshold": thresholds} | {
        name: column[kept].tolist() for name, column in columns.items()
    }


FAMILY = Family(
    [RANKING, CLASS_RANKINGS],
    count,
    read,
    needs="scores",
    group="scores",
    is_vectorized=False,
    curves={"threshold_curve": threshold_curve},
)


@FAMILY.metric(
    "Chance that a positive has a higher score than a negative.",
    "ROC AUC",
    about="The chance that a positive scores above a negative.",
    position=1,
    is_key=True,
)
def roc_auc(rankings: Rankings) -> float:
    return rankings.mean(Ranking.roc_auc)


@FAMILY.metric("The most that binning can have moved roc_auc.", position=1)
def roc_auc_error_bound(rankings: Rankings) -> float:
    return rankings.mean(Ranking.roc_auc_error_bound)


@FAMILY.metric("Mean precision over all levels of recall.", "average precision", position=1)
def average_precision(rankings: Rankings) -> float:
    return rankings.mean(Ranking.average_precision)


@FAMILY.metric("The positive class's F1 at the best threshold.", "best F1", position=4)
def best_f1(rankings: Rankings) -> float | None:
    return rankings.binary.best_f1()[0] if rankings.binary else None


@FAMILY.metric("The threshold that gives best_f1.", unit="threshold", position=4)
def best_f1_threshold(rankings: Rankings) -> float | None:
    return rankings.binary.best_f1()[1] if rankings.binary else None
