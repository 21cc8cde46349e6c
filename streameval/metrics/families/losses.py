"""Log loss and the Brier score. They are summed event by event, without bins, so they are exact."""

from collections.abc import Iterator

import numpy as np

from streameval.arrays import Floats, Numbers, numbers, ratio
from streameval.counts.indexed import Addition, IndexedEvents
from streameval.counts.tables import TableSpec
from streameval.counts.view import CountsView
from streameval.metrics.families.margins import has_margins
from streameval.metrics.family import Context, Family, known

#: The weight of the events that have scores, and the sums of their log losses and squared errors.
LOSSES = TableSpec("losses", (3, 1), of_scores=True)
_WEIGHT, _LOG_LOSS, _SQUARED_ERROR = range(3)
_EPSILON = np.finfo(np.float64).eps


def count(events: IndexedEvents) -> Iterator[Addition]:
    if events.scores and not np.isnan(events.scores.brier).all():
        squared_error, weights = known(events.scores.brier, events.weights)
        truth_score, _ = known(events.scores.truth_score, weights)
        loss = -np.log(truth_score.clip(_EPSILON, 1 - _EPSILON))
        for row, amounts in enumerate((weights, weights * loss, weights * squared_error)):
            yield Addition(LOSSES, (row, 0), amounts)


def read(counts: CountsView, _: Context) -> Floats | None:
    table = counts.get(LOSSES)
    return None if table is None or has_margins(counts) else table[:, 0]


FAMILY = Family([LOSSES], count, read, needs="scores", group="scores")


@FAMILY.metric(
    "Mean negative logarithm of the probability given to the truth.",
    "log loss",
    about="Punishes confident mistakes. Lower is better.",
    better="lower",
    position=2,
)
def log_loss(sums: Floats) -> Numbers:
    return numbers(ratio(sums[_LOG_LOSS], sums[_WEIGHT]))


@FAMILY.metric(
    "Mean squared error of the probabilities.",
    "Brier score",
    about="Squared error of the probabilities. Lower is better.",
    better="lower",
    position=2,
)
def brier_score(sums: Floats) -> Numbers:
    return numbers(ratio(sums[_SQUARED_ERROR], sums[_WEIGHT]))
