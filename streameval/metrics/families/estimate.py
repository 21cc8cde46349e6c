"""Estimating the accuracy before labels come, as the mean of the calibrated confidences.

A *confidence* is the probability of the predicted class. *Pairs* (labelled events) calibrate it.
The tables' rows are weight, summed confidence and, for pairs, right weight, by bin of confidence.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from streameval.arrays import Floats, Numbers, numbers, ratio
from streameval.counts.indexed import Addition, IndexedEvents
from streameval.counts.view import CountsView
from streameval.events.events import Kind
from streameval.metrics.bins import CONFIDENCE_BINS
from streameval.metrics.families.confusion import SUMS, TRUE
from streameval.metrics.families.margins import CALIBRATION, CONFIDENCES, has_margins
from streameval.metrics.family import Context, Family, known
from streameval.metrics.held_out import TestSet

#: A bin's correction is pulled toward none by this many imagined events.
_PRIOR_EVENTS = 2


def count(events: IndexedEvents) -> Iterator[Addition]:
    if not (scores := events.scores) or np.isnan(scores.confidence).all():
        return
    is_paired = events.kind is Kind.PAIRS
    table = CALIBRATION if is_paired else CONFIDENCES
    confidence, weights = known(scores.confidence, events.weights if is_paired else events.ones)
    # `alert` marks predictions of the positive class, which use the second half of the bins.
    bins = CONFIDENCE_BINS.of(confidence) + len(CONFIDENCE_BINS) * scores.alert
    yield Addition(table, (0, bins), weights)
    yield Addition(table, (1, bins), weights * confidence)
    if is_paired:
        yield Addition(table, (2, bins), weights * events.right)


class Estimate(NamedTuple):
    """A window's confidences, and what calibrates them."""

    #: The window's predictions if the model counts those, or else its pairs.
    confidences: Floats | None
    #: By bin, how much more often predictions were right than their confidence said.
    corrections: Floats
    #: The window's table `CALIBRATION`, with which its report can calibrate another model.
    bins: list[list[float]] | None


def read(counts: CountsView, context: Context) -> Estimate | None:
    all_time = counts.all_time()
    counts_predictions = all_time.get(CONFIDENCES) is not None
    if has_margins(counts) or (not counts_predictions and all_time.get(CALIBRATION) is None):
        return None
    source = CONFIDENCES if counts_predictions and context.holds_predictions else CALIBRATION
    corrections = _corrections(all_time, context.test_set)
    table = counts.get(CALIBRATION) if context.brief is None else None
    return Estimate(counts.get(source), corrections, None if table is None else table.tolist())


def _corrections(all_time: CountsView, test_set: TestSet | None) -> Floats:
    """Calibrate by the baseline's test set if that had scores, or else by all pairs so far."""
    if test_set and test_set.calibration is not None:
        weight, confidence, right = test_set.calibration
        mean_weight = test_set.support.sum() / test_set.events
    else:
        weight, confidence, right = all_time.get_or_zeros(CALIBRATION)
        mean_weight = all_time.get_or_zeros(SUMS)[TRUE].sum() / max(1, all_time.pairs)
    return np.nan_to_num(ratio(right - confidence, weight + _PRIOR_EVENTS * mean_weight))


FAMILY = Family(
    [CALIBRATION, CONFIDENCES],
    count,
    read,
    needs="scores",
    group="scores",
    curves={"confidence_bins": lambda estimate: estimate.bins},
)


@FAMILY.metric(
    "An estimate, not a measurement: the mean calibrated confidence.",
    "estimated accuracy",
    about="From confidences, before any label. Blind to a change in what is right.",
    position=5,
    is_estimate=True,
)
def estimated_accuracy(estimate: Estimate) -> Numbers:
    if estimate.confidences is None:
        return math.nan
    weight, confidence, *_ = estimate.confidences
    # The transposes let corrections by bin apply to arrays that have a further axis.
    expected = (confidence + (weight.T * estimate.corrections).T).clip(0, weight)
    return numbers(ratio(expected.sum(axis=0), weight.sum(axis=0)))
