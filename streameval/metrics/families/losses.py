"""Proper scoring rules: how much probability the truth was given. These are exact."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from streameval.arrays import Floats, Numbers, numbers, ratio
from streameval.counts.indexed import IndexedEvents
from streameval.counts.tables import TableSpec
from streameval.counts.tabulate import Addition
from streameval.counts.view import View
from streameval.metrics.families.margins import has_margins
from streameval.metrics.measure import Context, Measure, known

#: The weight of the events that have scores, and the sums of their log losses and squared errors.
LOSSES = TableSpec("losses", (3, 1), of_scores=True)
_EPSILON = np.finfo(np.float64).eps


def count(events: IndexedEvents) -> Iterator[Addition]:
    if events.scores and not np.isnan(events.scores.brier).all():
        squared_error, weights = known(events.scores.brier, events.weights)
        truth_score, _ = known(events.scores.truth_score, weights)
        loss = -np.log(truth_score.clip(_EPSILON, 1 - _EPSILON))
        for row, amounts in enumerate((weights, weights * loss, weights * squared_error)):
            yield Addition(LOSSES, (row, 0), amounts)


class Losses(NamedTuple):
    weight: Floats
    log_loss: Floats
    squared_error: Floats


def read(counts: View, _: Context) -> Losses | None:
    table = counts.get(LOSSES)
    return None if table is None or has_margins(counts) else Losses(*table[:, 0])


MEASURE = Measure([LOSSES], count, read)


@MEASURE.stacking_metric
def log_loss(losses: Losses) -> Numbers:
    return numbers(ratio(losses.log_loss, losses.weight))


@MEASURE.stacking_metric
def brier_score(losses: Losses) -> Numbers:
    return numbers(ratio(losses.squared_error, losses.weight))
