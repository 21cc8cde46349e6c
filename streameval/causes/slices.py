"""Lists the *slices* that one field offers: the events with a value, with none, or in a range."""

import math
from typing import Any, NamedTuple

import numpy as np

from streameval.arrays import Bools, Floats, Ints
from streameval.causes.table import ABSENT, Column

MAX_VALUES = 50
_QUANTILES = np.array([0.002, 0.01, *np.linspace(0.025, 0.975, 39), 0.99, 0.998])


class Condition(NamedTuple):
    """A test of one field. `op` is `=`, `>`, `<=`, or `missing`, which has no value."""

    field: str
    op: str
    value: Any = None


class Slices(NamedTuple):
    """A field's events in numbered bins. Each slice is a run of bins, from `first` up to `end`."""

    field: str
    bins: Ints
    first: Ints
    end: Ints
    #: The value of each bin, with None for a missing one; or for ranges, each bin's upper edge.
    values: list[Any]
    are_ranges: bool = False

    def sums(self, rows: Ints, groups: Ints, weights: Floats) -> Floats:
        """Give each slice's sums, as `evidence` has them, over some rows and their weights."""
        cells, size = 4 * self.bins[rows].astype(np.intp) + groups, 4 * len(self.values) + 4
        sums = np.stack([np.bincount(cells, each, size).reshape(-1, 4) for each in weights], 1)
        below = np.concatenate([np.zeros((1, 2, 4)), sums.cumsum(0)])
        within: Floats = np.maximum(below[self.end] - below[self.first], 0)
        return within

    def holds(self, index: int, loosely: bool = False) -> Bools:
        """Mark a slice's events. `loosely` adds a bin at each end of a range."""
        more = loosely and self.are_ranges
        end = min(self.end.item(index) + more, len(self.values))
        return (self.bins >= self.first.item(index) - more) & (self.bins < end)

    def conditions(self, index: int) -> list[Condition]:
        first, last = self.first.item(index), self.end.item(index) - 1
        if not self.are_ranges:
            value = self.values[first]
            return [Condition(self.field, "missing" if value is None else "=", value)]
        above = [Condition(self.field, ">", self.values[first - 1])] if first else []
        is_open = last == len(self.values) - 1
        return above + ([] if is_open else [Condition(self.field, "<=", self.values[last])])


def by_value(column: Column, is_suspect: Bools) -> Slices:
    """Offer `missing`, and the values that are most common among the incident's mistakes."""
    hashes, counts = np.unique(column.hashes[is_suspect], return_counts=True)
    common = hashes[counts >= 3][np.argsort(-counts[counts >= 3], kind="stable")].tolist()
    chosen = sorted([ABSENT, *[each for each in common if each in column.values][:MAX_VALUES]])
    at = np.searchsorted(chosen, column.hashes).clip(max=len(chosen) - 1)
    bins = np.where(np.take(chosen, at) == column.hashes, at, len(chosen)).astype(np.int8)
    first = np.arange(len(chosen))
    return Slices(column.name, bins, first, first + 1, [column.values.get(h) for h in chosen])


def by_range(column: Column) -> Slices | None:
    """Offer all ranges between a field's quantiles, if it is mostly numbers."""
    is_number = ~np.isnan(column.numbers)
    numbers = column.numbers[is_number]
    if len(numbers) <= np.count_nonzero(column.hashes != ABSENT) / 2:
        return None
    edges = np.unique(np.quantile(numbers, _QUANTILES, method="lower"))
    if len(edges) < 3:
        return None
    gaps = np.minimum(np.diff(edges, prepend=-np.inf), np.diff(edges, append=np.inf))
    if len(np.unique(numbers)) > MAX_VALUES:
        digits = [-math.floor(math.log10(gap)) for gap in gaps.tolist()]
        edges = np.unique(list(map(round, edges.tolist(), digits)))
    values = [int(edge) if edge % 1 == 0 and abs(edge) < 1e15 else edge for edge in edges.tolist()]
    bins = np.where(is_number, edges.searchsorted(column.numbers), len(edges) + 1).astype(np.int8)
    first, end = np.triu_indices(len(edges) + 2, 1)
    is_part = end - first <= len(edges)
    return Slices(column.name, bins, first[is_part], end[is_part], [*values, math.inf], True)
