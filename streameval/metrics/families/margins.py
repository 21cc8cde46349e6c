"""Scores that are no probabilities: margins, such as logits or percentages, and invalid ones.

One score can't tell which it is, since 0.6 may be a logit and 7 a stray value. So scores outside
0 to 1 are counted apart, and their share decides when the counts are read. That gives the same
result in any order of events. A model with nothing but probabilities never has these tables.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from streameval.caveat import FEW
from streameval.counts.indexed import Addition, IndexedEvents
from streameval.counts.scores import INVALID, MARGIN_LIST
from streameval.counts.tables import TableSpec
from streameval.counts.view import CountsView
from streameval.events.events import Kind
from streameval.metrics.bins import CALIBRATION_BINS, MARGIN_BINS
from streameval.metrics.family import Family

#: Rows: labelled events' weight, summed confidence (the predicted class's probability) and right
#: weight, by bin of confidence. The bins come twice: the second time for positive predictions.
CALIBRATION = TableSpec("calibration", (3, CALIBRATION_BINS), of_scores=True)
#: The first two rows of `CALIBRATION`, unweighted, for predictions with or without a label.
CONFIDENCES = TableSpec("confidences", (2, CALIBRATION_BINS), Kind.PREDICTIONS, of_scores=True)
#: The weights of the events with a margin, with a list of margins, and with an invalid score.
OUTSIDE = TableSpec("outside", (3,), of_scores=True)
OUTSIDE_PREDICTIONS = TableSpec("outside_predictions", (3,), Kind.PREDICTIONS, of_scores=True)
#: The weights of negatives and of positives by the bin of their margin. The rows come twice: the
#: second time for predictions of the positive class.
MARGINS = TableSpec("margins", (4, len(MARGIN_BINS)), of_scores=True)
#: A window with this many labelled events can tell by itself that its scores are probabilities.
_ENOUGH = 100


def count(events: IndexedEvents) -> Iterator[Addition]:
    if not (scores := events.scores) or scores.margin is None:
        return
    is_paired, is_margin = events.kind is Kind.PAIRS, np.isfinite(scores.margin)
    table, weights = (OUTSIDE, events.weights) if is_paired else (OUTSIDE_PREDICTIONS, events.ones)
    masks = is_margin, scores.margin == MARGIN_LIST, scores.margin == INVALID
    for index, mask in enumerate(masks):
        yield Addition(table, (index,), weights * mask)
    if is_paired and len(rows := np.flatnonzero(is_margin)):
        # `alert` is true for a prediction of the positive class, and `positive` for such a truth.
        at = (2 * scores.alert + scores.positive)[rows], MARGIN_BINS.of(scores.margin[rows])
        yield Addition(MARGINS, at, weights[rows], rows)


class ScoreShares(NamedTuple):
    """What shares of some events' scores are no probabilities."""

    margins: float = 0
    margin_lists: float = 0
    invalid: float = 0

    @classmethod
    def of(cls, counts: CountsView) -> "ScoreShares":
        """Count the whole window, even if the view is of a segment."""
        whole = CountsView(counts.counts, counts.layout, counts.detail)
        if not (whole.has(OUTSIDE) or whole.has(OUTSIDE_PREDICTIONS)):
            return cls()
        outside = whole.get_or_zeros(OUTSIDE) + whole.get_or_zeros(OUTSIDE_PREDICTIONS)
        inside = sum(whole.get_or_zeros(table)[0].sum() for table in (CALIBRATION, CONFIDENCES))
        return cls(*(outside / (inside + outside.sum() or 1)).tolist())

    @property
    def are_margins(self) -> bool:
        return self.margins + self.margin_lists > FEW


def has_margins(counts: CountsView) -> bool:
    """Whether these scores only rank their events, and so have no metrics of probabilities.

    All of a model's events decide, unless a window has enough probabilities to tell for itself.
    """
    return ScoreShares.of(counts.all_time()).are_margins and (
        counts.counts.pairs < _ENOUGH or ScoreShares.of(counts).are_margins
    )


FAMILY = Family([OUTSIDE, OUTSIDE_PREDICTIONS, MARGINS], count, lambda *_: None, needs="scores")
