"""Diagnostics for scores that are invalid, or contradict the model's own predictions.

No check depends on how good the model is. A *margin* is a score outside 0 to 1, such as a logit.
A `CountsView` has one model's counts in a window, and its `pairs` is the number of labelled events.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from streameval.arrays import Floats
from streameval.caveat import FEW, Caveat
from streameval.counts.view import CountsView
from streameval.errors import quote
from streameval.events.labels import MISSING
from streameval.metrics.bins import MARGIN_BINS
from streameval.metrics.families.confusion import RIGHT, SUMS, TRUE
from streameval.metrics.families.margins import CALIBRATION, CONFIDENCES, MARGINS, ScoreShares
from streameval.metrics.families.ranking import RANKING, Ranking
from streameval.metrics.families.top_k import RANKS

#: The fewest events that are judged: in all, and of the rarer prediction (positive or not).
_ENOUGH, _ENOUGH_OF_EACH = 20, 5


def score_disagrees(counts: CountsView, positive: str) -> Iterator[Caveat]:
    """Yield the score problems of one window's `counts`.

    A problem that the all-time counts show too means misread input, and withholds the metrics of
    scores. One that only this window shows is taken for a real incident, and is only a warning.
    """
    if counts.layout.trusts_scores and not any(spec.of_scores for spec in counts.counts.tables):
        return
    for caveat in _problems(counts, positive):
        is_misread = caveat.code in (ever.code for ever in _problems(counts.all_time(), positive))
        yield replace(caveat, withholds="scores") if is_misread else caveat


def _problems(counts: CountsView, positive: str) -> Iterator[Caveat]:
    yield from _invalid_scores(counts)
    if not counts.layout.trusts_scores:
        yield Caveat(
            "no_positive_class",
            f"it has scores, but no class {quote(positive)}; say with --positive which class they "
            "are the probability of, or give them as --confidence-field",
        )
    elif (auc := _suspicious_auc(counts)) is not None:
        yield Caveat(
            "score_disagrees",
            f"the scores don't fit the predictions: one of {quote(positive)} has a higher score "
            f"than another in only {auc:.0%} of the cases. If they are the predicted class's "
            "probability, use --confidence-field; if another class's, name that with --positive",
        )
    else:
        yield from _misplaced_scores(counts)


def _invalid_scores(counts: CountsView) -> Iterator[Caveat]:
    shares, margins = ScoreShares.of(counts), counts.used_bins(MARGINS)
    # If all margins fall in one bin beside many probabilities, they may mean "no score", like -1.
    in_one_bin = margins and len(margins[0]) == 1
    is_placeholder = in_one_bin and counts.get_or_zeros(RANKING).any(axis=0).sum() > 2
    is_ranked = ScoreShares.of(counts.all_time()).are_margins and not is_placeholder
    if (lost := shares.invalid if is_ranked else sum(shares)) > FEW:
        yield Caveat(
            "invalid_scores",
            f"{lost:.1%} of the scores are no good. --score-field takes a number, a map, or a list "
            "in the order of --classes, and --confidence-field a number from 0 to 1. Leave a "
            "missing score empty, and not -1; if the scores are logits, add --config logits=true",
        )


def _suspicious_auc(counts: CountsView) -> float | None:
    """Return the ROC AUC of the scores against the predictions, if it is suspiciously low.

    The positive class's score gives 1 at any threshold, and the other class's gives 0. Scores of
    one half or more even for predicted negatives suggest that they are the predicted class's.
    """
    if (histogram := _by_prediction(counts)) is None:
        return None
    weights, scores, half = histogram
    events = counts.pairs or weights.sum()
    if events < _ENOUGH or not weights.any(axis=1).all():
        return None
    levels, indices = np.unique(scores.round(9), return_inverse=True)
    rows = zip(indices.reshape(2, -1), weights, strict=True)
    auc = Ranking.of(np.array([np.bincount(*row, len(levels)) for row in rows])).roc_auc()
    negatives, their_scores = weights[0], scores[0]
    if negatives @ ((half <= their_scores) & (their_scores <= 2 * half)) > 0.99 * negatives.sum():
        return auc if auc < 0.98 else None
    rarer = events * weights.sum(axis=1).min() / weights.sum()  # events of the rarer prediction
    if len(set(counts.classes) - {MISSING}) > 2:
        return auc if auc < 0.8 and round(rarer) >= _ENOUGH_OF_EACH else None
    return auc if auc < 0.4 - 0.7 / rarer**0.5 else None  # under 0.5 by far more than chance


def _by_prediction(counts: CountsView) -> tuple[Floats, Floats, float] | None:
    """Return a histogram of scores: each bin's weight, each bin's score, and the score for 50%.

    In both arrays, row 0 is for predicted negatives and row 1 for predicted positives.
    """
    if ScoreShares.of(counts.all_time()).are_margins:
        if not (margins := counts.used_bins(MARGINS)):
            return None
        bins, table = margins  # the table's axes are (prediction, truth, bin), the first two as one
        scores = list(map(MARGIN_BINS.edge, bins.tolist()))
        return table.reshape(2, 2, -1).sum(axis=1), np.array([scores, scores]), 50  # percentages
    confidences = counts.get(CALIBRATION)
    if confidences is None and (confidences := counts.get(CONFIDENCES)) is None:
        return None
    # Both tables begin with the weights and the summed confidences, by prediction and then by bin.
    weights, sums = confidences[:2].reshape(2, 2, -1)
    others, positives = sums / np.where(weights > 0, weights, 1)
    return weights, np.array([1 - others, positives]), 0.5


def _misplaced_scores(counts: CountsView) -> Iterator[Caveat]:
    """Warn if the class with the highest score is right far less often than the prediction."""
    if counts.pairs < _ENOUGH or (ranks := counts.get(RANKS)) is None:
        return
    right, true = counts.get_or_zeros(SUMS)[[RIGHT, TRUE]].sum(axis=1)
    if ranks.sum() >= _ENOUGH * true / counts.pairs > 0:  # `true` is the weight of all events
        accuracy, top = right / true, ranks[0] / ranks.sum()
        noise = (true / counts.pairs / ranks.sum()) ** 0.5  # 1 / sqrt(events that have scores)
        if accuracy - top > 0.2 + noise:
            yield Caveat(
                "score_disagrees",
                f"the predictions are {accuracy:.0%} right, and the highest scores only {top:.0%}; "
                "give the order of a list with --classes, or a map's names with aliases",
            )
