"""What a model's predictions have cost, and the threshold that would have cost least."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from streameval.arrays import Floats, Numbers, numbers, ratio
from streameval.counts.costs import Costs
from streameval.counts.indexed import Addition, IndexedEvents
from streameval.counts.tables import EVENTS, TableSpec
from streameval.counts.view import CountsView
from streameval.events.labels import MISSING
from streameval.metrics.bins import RANKING_BINS
from streameval.metrics.families.confusion import CELLS, class_sum
from streameval.metrics.families.ranking import RANKING, Ranking, threshold_of
from streameval.metrics.family import Context, Family, known

#: Rows: the number of events that were priced by the current cost matrix, their weight, their cost.
COSTS = TableSpec("costs", (3, 1), of_costs=True)


def count(events: IndexedEvents) -> Iterator[Addition]:
    if events.cost is not None:
        cost, is_priced = known(events.cost, events.ones)
        weights = is_priced if events.weight is None else is_priced * events.weight
        for row, amounts in enumerate((is_priced, weights, weights * cost)):
            yield Addition(COSTS, (row, 0), amounts)


class Spending(NamedTuple):
    """The total weight and cost of a window's events, with the cost matrix and the counts."""

    weight: Floats
    cost: Floats
    costs: Costs
    counts: CountsView

    def cheapest(self) -> tuple[float, float] | None:
        """Find the least cost of the events with a score, and the highest threshold with that."""
        positive, negative = self.costs.positive, self.costs.negative
        cells = {cell: price.fixed for cell, price in self.costs.cells.items()}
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
        best = totals.argmin()
        edges = np.append(RANKING_BINS.edges, math.nextafter(1, 2))
        # The first total is for a threshold just above the highest score's bin.
        threshold_bin = np.append(bins[0] + 1, bins).item(best)
        return float(totals[best]), threshold_of(threshold_bin, edges.item)


def read(counts: CountsView, context: Context) -> Spending | None:
    """If some events were counted at other costs or none, price the confusion matrix instead."""
    if not (costs := context.spec.costs):
        return None
    events, weight, cost = counts.get_or_zeros(COSTS)[:, 0]
    is_whole = events == counts.get_or_zeros(EVENTS)[0]
    if not is_whole.all():
        all_weight, all_cost = _by_the_matrix(counts, costs)
        weight, cost = np.where(is_whole, weight, all_weight), np.where(is_whole, cost, all_cost)
    return Spending(weight, cost, costs, counts)


def _by_the_matrix(counts: CountsView, costs: Costs) -> tuple[Numbers, Numbers]:
    if (cells := counts.get(CELLS)) is None:
        return math.nan, math.nan
    index_of = {name: index for index, name in enumerate(counts.classes)}
    return class_sum(cells.reshape(-1, *counts.depth)), sum(
        cost.fixed * cells[index_of[truth], index_of[prediction]]
        for (truth, prediction), cost in costs.cells.items()
        if truth in index_of and prediction in index_of
    )


FAMILY = Family(
    [COSTS], count, read, is_wanted=lambda spec: spec.costs is not None, needs="cost", group="costs"
)


@FAMILY.metric(
    "With costs: what the window's predictions have cost.",
    "cost",
    about="What this window's predictions have cost.",
    better="lower",
    unit="amount",
    is_key=True,
)
def cost(spending: Spending) -> Numbers:
    return numbers(spending.cost)


@FAMILY.metric(
    "The cost, divided by the events or their weight.",
    "cost per event",
    about="The same, for an average event.",
    better="lower",
    unit="amount",
)
def cost_per_event(spending: Spending) -> Numbers:
    return numbers(ratio(spending.cost, spending.weight))


@FAMILY.metric(
    "What the events with a score would have cost at the cheapest threshold.",
    "least possible cost",
    better="lower",
    unit="amount",
    is_vectorized=False,
)
def best_cost(spending: Spending) -> float | None:
    return cheapest[0] if (cheapest := spending.cheapest()) else None


@FAMILY.metric("The threshold that gives best_cost.", unit="threshold", is_vectorized=False)
def best_cost_threshold(spending: Spending) -> float | None:
    return cheapest[1] if (cheapest := spending.cheapest()) else None
