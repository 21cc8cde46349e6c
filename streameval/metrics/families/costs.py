"""What a model's predictions have cost, and the threshold that would have cost least."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from streameval.arrays import Floats, Numbers, numbers, ratio
from streameval.counts.costs import Costs
from streameval.counts.indexed import IndexedEvents
from streameval.counts.tables import EVENTS, TableSpec
from streameval.counts.tabulate import Addition
from streameval.counts.view import View
from streameval.events.events import MISSING
from streameval.metrics.bins import RANKING_BINS
from streameval.metrics.families.confusion import CELLS
from streameval.metrics.families.ranking import RANKING, Ranking, threshold_of
from streameval.metrics.measure import Context, Measure, known

#: The events that were counted at today's costs, their weight, and their cost.
COSTS = TableSpec("costs", (3, 1), of_costs=True)


def count(events: IndexedEvents) -> Iterator[Addition]:
    if events.cost is not None:
        cost, is_priced = known(events.cost, events.ones)
        weights = is_priced if events.weight is None else is_priced * events.weight
        for row, amounts in enumerate((is_priced, weights, weights * cost)):
            yield Addition(COSTS, (row, 0), amounts)


class Bill(NamedTuple):
    weight: Floats
    cost: Floats
    costs: Costs
    counts: View

    def cheapest(self) -> tuple[float, float] | None:
        """The least cost of the events that have a score, and the highest threshold with that."""
        cells, positive, negative = self.costs.cells, self.costs.positive, self.costs.negative
        is_binary = len(set(self.counts.classes) - {positive, MISSING}) <= 1
        if negative is None or not is_binary or (table := self.counts.get(RANKING)) is None:
            return None
        fp, tp, bins = Ranking.whole(self.counts, table)
        if not len(bins):
            return None
        totals = (
            tp * cells.get((positive, positive), 0)
            + (tp[-1] - tp) * cells.get((positive, negative), 0)
            + fp * cells.get((negative, positive), 0)
            + (fp[-1] - fp) * cells.get((negative, negative), 0)
        )
        edges, place = np.append(RANKING_BINS.edges, math.nextafter(1, 2)), totals.argmin()
        number = np.append(bins[0] + 1, bins).item(place)  # the first flags nothing
        return float(totals[place]), threshold_of(number, edges.item)


def read(counts: View, context: Context) -> Bill | None:
    """Where some events were counted at other costs or none, the matrix tells. Or else nothing."""
    if not (costs := context.spec.costs):
        return None
    events, weight, cost = counts.get_or_zeros(COSTS)[:, 0]
    is_whole = events == counts.get_or_zeros(EVENTS)[0]
    if not is_whole.all():
        all_weight, all_cost = _by_the_matrix(counts, costs)
        weight, cost = np.where(is_whole, weight, all_weight), np.where(is_whole, cost, all_cost)
    return Bill(weight, cost, costs, counts)


def _by_the_matrix(counts: View, costs: Costs) -> tuple[Numbers, Numbers]:
    if (cells := counts.get(CELLS)) is None:
        return math.nan, math.nan
    places = {name: place for place, name in enumerate(counts.classes)}
    return cells.sum(axis=(0, 1)), sum(
        cost * cells[places[truth], places[prediction]]
        for (truth, prediction), cost in costs.cells.items()
        if truth in places and prediction in places
    )


MEASURE = Measure([COSTS], count, read, is_wanted=lambda spec: spec.costs is not None)


@MEASURE.stacking_metric
def cost(bill: Bill) -> Numbers:
    return numbers(bill.cost)


@MEASURE.stacking_metric
def cost_per_event(bill: Bill) -> Numbers:
    return numbers(ratio(bill.cost, bill.weight))


@MEASURE.metric
def best_cost(bill: Bill) -> float | None:
    return found[0] if (found := bill.cheapest()) else None


@MEASURE.metric
def best_cost_threshold(bill: Bill) -> float | None:
    return found[1] if (found := bill.cheapest()) else None
