"""Whether probabilities mean what they say: of the positive class, or else of the predicted one."""

from collections.abc import Iterator

import numpy as np

from streameval.arrays import Floats, Numbers, numbers, ratio
from streameval.counts.indexed import Addition, IndexedEvents
from streameval.counts.tables import TableSpec
from streameval.counts.view import CountsView
from streameval.metrics.bins import RELIABILITY_BINS
from streameval.metrics.families.margins import has_margins
from streameval.metrics.family import Context, Family, known

#: By tenths of the probability: the weight, and the sums of the probabilities and the outcomes.
RELIABILITY = TableSpec("reliability", (3, len(RELIABILITY_BINS)), of_scores=True)


def count(events: IndexedEvents) -> Iterator[Addition]:
    if not (scores := events.scores) or np.isnan(scores.confidence).all():
        return
    confidence, weights = known(scores.confidence, events.weights)
    has_score = ~np.isnan(scores.score)
    probability = np.where(has_score, scores.score, confidence)
    outcome = np.where(has_score, scores.positive, events.right)
    bins = RELIABILITY_BINS.of(probability)
    for row, amounts in enumerate((weights, weights * probability, weights * outcome)):
        yield Addition(RELIABILITY, (row, bins), amounts)


def read(counts: CountsView, _: Context) -> Floats | None:
    table = counts.get(RELIABILITY)
    return None if table is None or has_margins(counts) else table


def reliability_curve(reliability: Floats) -> dict[str, list[float]]:
    weight, probability, outcome = reliability[:, reliability[0] > 0]
    return {
        "weight": weight.tolist(),
        "score": (probability / weight).tolist(),
        "observed": (outcome / weight).tolist(),
    }


FAMILY = Family(
    [RELIABILITY],
    count,
    read,
    needs="scores",
    group="scores",
    curves={"reliability_curve": reliability_curve},
)


@FAMILY.metric(
    "Mean gap between probability and observed share, over ten bins.",
    "calibration error",
    about="How far probabilities are from what happens.",
    better="lower",
    position=3,
)
def calibration_error(reliability: Floats) -> Numbers:
    weight, probability, outcome = reliability
    return numbers(ratio(abs(probability - outcome).sum(axis=0), weight.sum(axis=0)))
