"""What a model's predictions have cost, and the threshold that would have cost least.

A price may go by the event's *value*, such as a payment's amount. An event that lacks a usable
value then costs only the fixed part, so a cost is unknown if more than a few of them do.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from streameval.arrays import Floats, Ints, Numbers, distinct, numbers, ratio
from streameval.caveat import FEW
from streameval.counts.costs import Costs
from streameval.counts.indexed import Addition, IndexedEvents
from streameval.counts.tables import EVENTS, TableSpec
from streameval.counts.view import CountsView
from streameval.events.labels import MISSING
from streameval.metrics.bins import RANKING_BINS
from streameval.metrics.families.confusion import CELLS, class_sum
from streameval.metrics.families.ranking import RANKING, threshold_of, with_margins
from streameval.metrics.families.values import (
    VALUE_CELLS,
    VALUE_MARGINS,
    VALUE_RANKING,
    VALUED,
    VALUES,
    is_itemized,
)
from streameval.metrics.family import Context, Family, known

#: Rows: the number of events that were priced by the current cost matrix, their weight, their cost.
COSTS = TableSpec("costs", (3, 1), of_costs=True)
#: `Bill.exposure` and `Bill.valued` of the same events.
EXPOSURE = TableSpec("exposure", (2,), of_costs=True)


def count(events: IndexedEvents) -> Iterator[Addition]:
    if events.cost is not None:
        cost, is_priced = known(events.cost, events.ones)
        weights = is_priced if events.weight is None else is_priced * events.weight
        for row, amounts in enumerate((is_priced, weights, weights * cost)):
            yield Addition(COSTS, (row, 0), amounts)
    if events.per_value is not None:
        exposure = np.fmax(events.per_value, 0) * events.weights
        yield Addition(EXPOSURE, (0,), exposure)
        if events.value is not None:
            yield Addition(EXPOSURE, (1,), exposure * (events.value >= 0))


class Bill(NamedTuple):
    """What some events cost if a missing value counts as 0, and how much that leaves out."""

    total: Floats
    #: The sum of weight times `Price.per_value`: over all events, and those with a usable value.
    exposure: Floats
    valued: Floats

    @classmethod
    def of(cls, prices: Floats, weights: Floats, values: Floats) -> "Bill":
        """Price some cells, each with a row in `prices`. `values` has the rows of `VALUE_CELLS`."""
        fixed, per_value = prices.T
        valued, sums = values
        return cls(fixed @ weights + per_value @ sums, per_value @ weights, per_value @ valued)

    @property
    def lacking(self) -> Floats:
        """The share without a usable value among the events whose price goes by it, or else NaN."""
        return ratio(self.exposure - self.valued, self.exposure)

    @property
    def cost(self) -> Floats:
        return np.where(self.lacking > FEW, np.nan, self.total)


@dataclass(frozen=True)
class Spending:
    """Prices the events of a window."""

    counts: CountsView
    costs: Costs

    @cached_property
    def actual(self) -> tuple[Floats, Bill]:
        """The events' weight, and the bill for the predictions that were made.

        If some events were counted at other costs or none, the confusion matrix is priced instead.
        """
        events, weight, total = self.counts.get_or_zeros(COSTS)[:, 0]
        sums = np.array([weight, total, *self.counts.get_or_zeros(EXPOSURE)])
        is_whole = events == self.counts.get_or_zeros(EVENTS)[0]
        if not is_whole.all():
            sums = np.where(is_whole, sums, self._by_the_matrix())
        return sums[0], Bill(*sums[1:])

    @cached_property
    def cheapest(self) -> tuple[float, Bill] | None:
        """The highest of the thresholds that cost least, and its bill for the scored events."""
        counts, costs = self.counts, self.costs
        is_binary = len(set(counts.classes) - {costs.positive, MISSING}) <= 1
        if costs.negative is None or costs.why_no_threshold or not is_binary:
            return None
        if (table := counts.get(RANKING)) is None:
            return None
        table, bins = with_margins(counts, table)
        if not len(used := distinct(bins[table.any(axis=0)])):
            return None
        # The first threshold lies just above the highest score's bin, and so flags nothing.
        thresholds = np.append(used, used[-1] + 1)[::-1]
        weights = _cells_at(thresholds, table, bins)
        bills = Bill.of(costs.binary.reshape(4, 2), weights, self._values_at(thresholds))
        # Values that are missing could only add to a total. So if the least total lacks hardly any,
        # no other threshold can be cheaper.
        best = bills.total.argmin()
        edges = np.append(RANKING_BINS.edges, math.nextafter(1, 2))
        return threshold_of(thresholds.item(best), edges.item), Bill(*np.array(bills)[:, best])

    def _values_at(self, thresholds: Ints) -> Floats:
        """Give a binary model's `VALUE_CELLS` at each threshold, or NaN if they are unknown."""
        counts, shape = self.counts, (2, 4, len(thresholds))
        if not self.costs.needs_values:
            return np.zeros(shape)
        if not (counts.keeps(VALUE_RANKING) and is_itemized(counts)):
            return np.full(shape, np.nan)
        table, bins = with_margins(counts, counts.get_or_zeros(VALUE_RANKING), None, VALUE_MARGINS)
        return _cells_at(thresholds, table, bins).reshape(shape)

    def _by_the_matrix(self) -> Floats:
        """Return the events' weight, and then the fields of their `Bill`."""
        counts = self.counts
        if (cells := counts.get(CELLS)) is None:
            return np.full((4, *counts.depth), np.nan)
        index_of = {name: index for index, name in enumerate(counts.classes)}
        priced = [cell for cell in self.costs.cells if index_of.keys() >= set(cell)]
        truth, prediction = ([index_of[cell[side]] for cell in priced] for side in (0, 1))
        prices = np.array([self.costs.cells[cell] for cell in priced]).reshape(-1, 2)
        weights = cells[truth, prediction]
        if self.costs.needs_values:
            values = _value_cells(counts, cells)[:, truth, prediction]
            # A cell without events, or with a fixed price, doesn't need its values to be known.
            values[:, weights == 0] = values[:, prices[:, 1] == 0] = 0
        else:
            values = np.zeros((2, *weights.shape))
        weight = class_sum(cells.reshape(-1, *counts.depth))
        return np.array([weight, *Bill.of(prices, weights, values)])


def _cells_at(thresholds: Ints, table: Floats, bins: Ints) -> Floats:
    """Split each row of a table by score in two: its sum below each threshold, and from it on."""
    below, above = np.zeros((2, len(table), len(bins) + 1))
    below[:, 1:], above[:, :-1] = table.cumsum(axis=1), table[:, ::-1].cumsum(axis=1)[:, ::-1]
    at = bins.searchsorted(thresholds)
    return np.stack([below[:, at], above[:, at]], axis=1).reshape(-1, len(at))


def _value_cells(counts: CountsView, cells: Floats) -> Floats:
    """Return `VALUE_CELLS`, or NaN where they are unknown. `cells` is the confusion matrix."""
    is_known = is_itemized(counts) & counts.keeps(VALUE_CELLS)
    values = np.where(is_known, counts.get_or_zeros(VALUE_CELLS), np.nan)
    if is_known.all() or len(cells) != 2 or (by_class := counts.get(VALUES)) is None:
        return values
    # Older counts have only sums by class. With two classes, those tell each cell's values.
    total, missed, spurious = by_class
    right = np.fmax(total - missed, 0)
    # They don't tell which events lack a value, so each cell is taken to have all such events.
    lacking = 1 - ratio(counts.get_or_zeros(VALUED)[0], counts.get_or_zeros(EVENTS)[0])
    valued = np.fmax(cells - lacking * cells.sum(axis=(0, 1)), 0)
    derived = np.array([valued, [[right[0], missed[0]], [missed[1], right[1]]]])
    # After two classes were merged, the pairs that confused them still count as missed here.
    is_sound = np.isclose(missed, spurious[::-1], 1e-9, 0).all(axis=0)
    return np.where(~is_known & is_sound, derived, values)


def read(counts: CountsView, context: Context) -> Spending | None:
    return Spending(counts, context.spec.costs) if context.spec.costs else None


FAMILY = Family(
    [COSTS, EXPOSURE],
    count,
    read,
    is_wanted=lambda spec: spec.costs is not None,
    needs="cost",
    group="costs",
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
    _, bill = spending.actual
    return numbers(bill.cost)


@FAMILY.metric(
    "The cost, divided by the events or their weight.",
    "cost per event",
    about="The same, for an average event.",
    better="lower",
    unit="amount",
)
def cost_per_event(spending: Spending) -> Numbers:
    weight, bill = spending.actual
    return numbers(ratio(bill.cost, weight))


@FAMILY.metric(
    "What the events with a score would have cost at the cheapest threshold.",
    "least possible cost",
    better="lower",
    unit="amount",
    is_vectorized=False,
)
def best_cost(spending: Spending) -> float | None:
    return float(spending.cheapest[1].cost) if spending.cheapest else None


@FAMILY.metric("The threshold that gives best_cost.", unit="threshold", is_vectorized=False)
def best_cost_threshold(spending: Spending) -> float | None:
    if not spending.cheapest:
        return None
    threshold, bill = spending.cheapest
    return math.nan if np.isnan(bill.cost) else threshold
