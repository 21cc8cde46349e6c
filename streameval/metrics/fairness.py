"""Fairness between the values of a segment, by Fairlearn's names and definitions.

A *segment* is an attribute of events, such as sex: Fairlearn's sensitive feature. Each figure
compares the two values that are furthest apart in one rate of the positive class.
"""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from streameval.arrays import Bools, Floats, ratio
from streameval.caveat import FEW
from streameval.counts.bucket import Counts, dense
from streameval.counts.classes import ClassIndex
from streameval.counts.tables import EVENTS, TableSpec
from streameval.counts.view import CountsView
from streameval.events.labels import MISSING
from streameval.metrics.families.confusion import SQUARES, SUMS, TRUE
from streameval.metrics.families.predictions import PREDICTIONS
from streameval.metrics.families.ranking import has_single_scores
from streameval.metrics.family import Metric

#: A value with fewer events than this, whatever their weights, is left out.
MIN_EVENTS = 30
_RATES = ("selection_rate", "true_positive_rate", "false_positive_rate")


@dataclass(frozen=True)
class Gap:
    """The two values of a segment that have the lowest and the highest of one rate."""

    rate: str
    lowest: str
    lowest_rate: float
    highest: str
    highest_rate: float

    @property
    def difference(self) -> float:
        return self.highest_rate - self.lowest_rate

    @property
    def ratio(self) -> float:
        return self.lowest_rate / self.highest_rate if self.highest_rate else math.nan


class _Figure(NamedTuple):
    """A metric whose function takes the widest `Gap` among some rates."""

    rates: tuple[str, ...]
    metric: Metric


_FIGURES = (
    _Figure(
        ("selection_rate",),
        Metric(
            "demographic_parity_ratio",
            lambda gap: gap.ratio,
            "Among a segment's values, the lowest share of positive predictions over the highest.",
            "demographic parity ratio",
            about="The lowest share of positive predictions, divided by the highest: 1 is even.",
        ),
    ),
    _Figure(
        ("selection_rate",),
        Metric(
            "demographic_parity_difference",
            lambda gap: gap.difference,
            "The widest gap between a segment's values in the share of positive predictions.",
            "demographic parity difference",
            about="The widest gap in the share of positive predictions: 0 is even.",
            better="lower",
        ),
    ),
    _Figure(
        ("true_positive_rate",),
        Metric(
            "equal_opportunity_difference",
            lambda gap: gap.difference,
            "The widest gap between a segment's values in the true positive rate.",
            "equal opportunity difference",
            about="The widest gap in the share of actual positives that are found: 0 is even.",
            better="lower",
        ),
    ),
    _Figure(
        ("true_positive_rate", "false_positive_rate"),
        Metric(
            "equalized_odds_difference",
            lambda gap: gap.difference,
            "The widest gap between a segment's values in the true or the false positive rate.",
            "equalized odds difference",
            about="The widest gap in the true or the false positive rate: 0 is even.",
            better="lower",
        ),
    ),
)
#: The metrics of fairness by their names. Every output walks these.
FAIRNESS_METRICS = {figure.metric.name: figure.metric for figure in _FIGURES}


@dataclass(frozen=True)
class Fairness:
    """How evenly a model treats the values of one segment. Each figure is an attribute too."""

    #: The class whose rates are compared.
    positive: str
    #: By the names in `FAIRNESS_METRICS`. A figure is NaN unless two values have its rates.
    figures: Mapping[str, float]
    #: By the same names, the two values that set each figure, or None if it is NaN.
    set_by: Mapping[str, Gap | None]
    #: The values that are in no figure: those with too few events, and `__missing__`.
    left_out: list[str]
    #: The values that lack some of the rates, for too few labels or for having only one true class.
    partly_left_out: list[str]

    def __getattr__(self, metric: str) -> float:
        if metric not in FAIRNESS_METRICS:
            raise AttributeError(f"Fairness has no attribute {metric!r}")
        return self.figures[metric]

    def to_dict(self) -> dict[str, Any]:
        """Return this as the JSON report has it, with None for NaN."""
        return {
            **{name: None if math.isnan(value) else value for name, value in self.figures.items()},
            "positive": self.positive,
            "set_by": {name: gap and asdict(gap) for name, gap in self.set_by.items()},
            "left_out": list(self.left_out),
            "partly_left_out": list(self.partly_left_out),
        }


def positive_class(classes: ClassIndex, total: Counts) -> str | None:
    """Name a model's positive class, if it has one. `total` is all that the model has counted.

    Unless a setting names it, it is the class 1 of a binary model. A few events of further classes
    are allowed for, so that one stray label doesn't end a model's gauges.
    """
    index = classes.find(classes.positive)
    if not index or classes.spec.multi_label:
        return None
    if classes.spec.positive is None and not has_single_scores(total):
        if SUMS in total.tables:
            sizes = dense(total.tables[SUMS])[TRUE]
        else:
            sizes = dense(total.tables.get(PREDICTIONS, np.zeros(1)))
        is_negative = ~np.isin(np.arange(len(sizes)), [index, classes.find(MISSING) or index])
        negatives = sizes[is_negative]
        if negatives.sum() - negatives.max(initial=0) > FEW * sizes.sum():
            return None
    return classes.name(index)


def fairness_of(counts: CountsView, segment: str, positive: str, has_predictions: bool) -> Fairness:
    """Compare a segment's values. `has_predictions` if the counts have unlabelled ones too."""
    values, stack = list(counts.layout.segments[segment]), counts.stack(segment)
    rates, events = np.full((len(_RATES), len(values)), np.nan), np.zeros(len(values))
    if values and stack.keeps(SUMS):  # which it doesn't if they are withheld, or too large
        is_named = np.array([value != MISSING for value in values])
        events = stack.get_or_zeros(EVENTS)[0]
        (hits, _), (positives, negatives), predicted = _one_against_rest(stack, SUMS, positive)
        parts = np.array([predicted[0], hits, predicted[0] - hits])
        rates = ratio(parts, np.array([predicted.sum(axis=0), positives, negatives])).clip(0, 1)
        rates[:, events < MIN_EVENTS] = np.nan
        if has_predictions:
            selected, others = _one_against_rest(stack, PREDICTIONS, positive)
            made = selected + others
            # In a join, the segment may come only with the labels.
            lacks_values = made.any() and not made[is_named].any()
            # Weights make labelled events stand for all predictions, so those need none. But where
            # all have labels, the weights must stand for events that were never logged.
            is_sample = stack.has(SQUARES) and abs(made.sum() - events.sum()) <= FEW * made.sum()
            if not (lacks_values or is_sample):
                rates[0] = np.where(made < MIN_EVENTS, np.nan, ratio(selected, made))
                events = events + made
        rates[:, ~is_named] = np.nan
    return _compared(positive, values, rates, events > 0)


def _one_against_rest(stack: CountsView, spec: TableSpec, positive: str) -> Floats:
    """Read a table by class and value, with two classes: the positive one, and all the others."""
    index, parts = stack.classes.index(positive), []
    for batch in stack.batches():
        table = batch.get_or_zeros(spec)
        others = np.delete(table, index, axis=-2).sum(axis=-2)
        parts.append(np.stack([table[..., index, :], others], axis=-2))
    return np.concatenate(parts, axis=-1)


def _compared(positive: str, values: list[str], rates: Floats, has_events: Bools) -> Fairness:
    """Work out the figures from a row for each of `_RATES`, with NaN where a value lacks it."""
    is_known, gaps = ~np.isnan(rates), {}
    for name, row, known in zip(_RATES, rates, is_known, strict=True):
        if known.sum() >= 2:
            # Of equal rates, the first is the lowest and the last the highest, so the two differ.
            low, high = int(np.nanargmin(row)), -1 - int(np.nanargmax(row[::-1]))
            gaps[name] = Gap(name, values[low], row.item(low), values[high], row.item(high))
    figures = dict.fromkeys(FAIRNESS_METRICS, math.nan)
    set_by: dict[str, Gap | None] = dict.fromkeys(FAIRNESS_METRICS)
    for names, metric in _FIGURES:
        if all(name in gaps for name in names):
            widest = max((gaps[name] for name in names), key=lambda gap: gap.difference)
            if not math.isnan(figure := metric.function(widest)):
                figures[metric.name], set_by[metric.name] = figure, widest
    known_rates = is_known.sum(axis=0)
    left_out = list(compress(values, has_events & (known_rates == 0)))
    partly_left_out = list(compress(values, (known_rates > 0) & (known_rates < len(_RATES))))
    return Fairness(positive, figures, set_by, left_out, partly_left_out)
