"""The most recall that a binary model has at a false positive rate, or at a precision.

No point is interpolated: applying its threshold to the scores gives exactly its rates.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from streameval.arrays import Bools, ratio
from streameval.counts.indexed import Addition, IndexedEvents
from streameval.counts.tables import TableSpec
from streameval.counts.view import CountsView
from streameval.metrics.bins import FINE_BINS, RANKING_BINS
from streameval.metrics.families.ranking import RANKING, Ranking, threshold_of
from streameval.metrics.family import Context, Family, known
from streameval.metrics.spec import MetricSpec

#: Negatives and positives by score, in finer bins than `RANKING`'s, which can hold 1% of a class.
FINE_RANKING = TableSpec("fine_ranking", (2, len(FINE_BINS)), of_scores=True)
#: This allows for the rounding in a sum of weights.
_SLACK = 1e-12


@dataclass(frozen=True)
class OperatingPoint:
    """The rates if scores from `threshold` up are positive. That is NaN if none meets the limit."""

    recall: float
    threshold: float
    precision: float
    false_positive_rate: float


_UNDEFINED = OperatingPoint(math.nan, math.nan, math.nan, math.nan)


def count(events: IndexedEvents) -> Iterator[Addition]:
    if events.scores and not np.isnan(events.scores.score).all():
        score, weights = known(events.scores.score, events.weights)
        is_positive = events.scores.positive.view(np.int8)
        yield Addition(FINE_RANKING, (is_positive, FINE_BINS.of(score)), weights)


class Curve(NamedTuple):
    """The ROC curve on which the operating points in `spec` are looked for."""

    spec: MetricSpec
    ranking: Ranking
    #: Maps the number of a bin of scores from 0 to 1 to that bin's lower edge.
    edge: Callable[[int], float]

    def best(self, is_allowed: Bools) -> OperatingPoint:
        """Find the highest of the allowed thresholds that has the most recall.

        Index 0 of `tp` and `fp` is for a threshold above all scores, which finds nothing.
        """
        fp, tp, bins = self.ranking
        if not tp[-1]:
            return _UNDEFINED
        index = int(np.append(0, tp[1:] * is_allowed).argmax())
        return OperatingPoint(
            recall=float(tp[index] / tp[-1]),
            threshold=threshold_of(bins.item(index - 1), self.edge) if index else math.nan,
            precision=float(ratio(tp[index], tp[index] + fp[index])),
            false_positive_rate=float(ratio(fp[index], fp[-1])),
        )


def read(counts: CountsView, context: Context) -> Curve:
    """Use the fine bins, unless they lack events from before operating points were configured."""
    table = counts.get_or_zeros(RANKING)
    if fine := counts.used_bins(FINE_RANKING):
        used, fine_table = fine
        if np.allclose(fine_table.sum(axis=1), table.sum(axis=1), 1e-9, 0):
            return Curve(context.spec, Ranking.whole(counts, fine_table, used), FINE_BINS.edge)
    return Curve(context.spec, Ranking.whole(counts, table), RANKING_BINS.edges.item)


def recall_at_fpr(curve: Curve) -> dict[str, OperatingPoint] | None:
    fp = curve.ranking.fp
    return {
        limit: curve.best(fp[1:] <= (float(limit) + _SLACK) * fp[-1]) if fp[-1] else _UNDEFINED
        for limit in curve.spec.at_fpr
    } or None


def recall_at_precision(curve: Curve) -> dict[str, OperatingPoint] | None:
    precisions = curve.ranking.precisions()
    return {
        limit: curve.best(precisions >= float(limit) - _SLACK) for limit in curve.spec.at_precision
    } or None


#: The fields of a report that hold operating points, and how each is computed.
POINTS = {"recall_at_fpr": recall_at_fpr, "recall_at_precision": recall_at_precision}
FAMILY = Family(
    [FINE_RANKING],
    count,
    read,
    is_wanted=lambda spec: bool(spec.at_fpr or spec.at_precision),
    needs="scores",
    parts=POINTS,
)
