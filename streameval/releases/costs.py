"""Compares what a challenger's and a champion's predictions cost, for an average event."""

from collections.abc import Mapping, Sequence

import numpy as np

from streameval.arrays import Floats, ratio
from streameval.caveat import FEW
from streameval.counts.costs import Price
from streameval.releases.cells import SQUARES, UNKNOWN, VALUE_SQUARES, VALUED, WEIGHT, Cells
from streameval.releases.evidence import Difference, Measure, compare

_WORDS = "cost per event"
#: A sample of heavy-tailed values usually shows too small a root mean square. This allows for it.
_HEAVY_TAIL = 1.5
#: The price of each pair of a true and a predicted class, by their names.
Prices = Mapping[tuple[str, str], Price]


def cost_per_event(tables: Sequence[Cells], prices: Prices, obstacle: str | None) -> Measure:
    """Price one table of paired events, or one for each model. `obstacle` is that of `Recalls`."""
    classes = tables[0].classes

    def price(cells: Cells, model: int) -> Floats:
        pairs = zip(cells.truth.tolist(), cells.predictions[model].tolist(), strict=True)
        found = [prices.get((classes[true], classes[guess]), Price()) for true, guess in pairs]
        return np.array(found).reshape(-1, len(Price._fields)).T

    if not prices:
        obstacle = "the model has no costs; give it some, or choose another --compare-by"
    elif not all(cells.keeps_predictions for cells in tables):
        obstacle = "there are too many kinds of mistakes to price; choose another --compare-by"
    # What an earlier release has counted has no predicted classes.
    tables = [cells.take((cells.predictions != UNKNOWN).all(axis=0)) for cells in tables]
    for cells in tables:
        rates = np.max([price(cells, model)[1] for model in range(len(cells.right))], axis=0)
        valued, weight = cells.sums[[VALUED, WEIGHT]] @ (rates > 0)
        if weight - valued > FEW * weight:
            text = "of the events that are priced by value have no usable one; check --value-field"
            obstacle = obstacle or f"{1 - valued / weight:.0%} {text}"
        if any(each.per_value for each in prices.values()) and not cells.sums[VALUED].any():
            obstacle = obstacle or "the costs go by value, and no event has had one"
    if obstacle or not all(map(len, tables)):
        return Measure(_WORDS, obstacle=obstacle)
    means = compare(tables, price, np.zeros(len(classes), np.int64))
    lead, variance, size = means.difference.take(0)
    unit = max(_largest_cost(cells, prices) for cells in tables) or 1
    difference = Difference(lead / unit, variance / unit**2, size)
    return Measure(_WORDS, difference, means.values[:, 0].tolist(), unit)


def _largest_cost(cells: Cells, prices: Prices) -> float:
    """Return about how far one event may move a sum of costs, as a root mean square.

    A price counts even if no event has had it yet, so that many small savings can't win a verdict
    before the rare large loss has had its chance.
    """
    codes, unseen = {name: code for code, name in enumerate(cells.classes)}, len(cells.classes)
    by_class = np.array([np.bincount(cells.truth, row, unseen + 1) for row in cells.sums])
    own = by_class[:, [codes.get(truth, unseen) for truth, _ in prices]]
    total, (fixed, per_value) = cells.sums.sum(axis=1), np.array([*prices.values()]).T
    # A class's events may weigh more or less than others, and its few values may be small by luck.
    weight = ratio(own[SQUARES], own[WEIGHT]) * total[WEIGHT] / total[SQUARES]
    values = np.fmax(ratio(own[VALUE_SQUARES], own[SQUARES]), total[VALUE_SQUARES] / total[SQUARES])
    largest = fixed + per_value * _HEAVY_TAIL * np.sqrt(abs(values))
    return float((np.nan_to_num(weight, nan=1) * largest).max())
