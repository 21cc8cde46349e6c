"""Counts events and computes metrics for a model's *families*: metrics that share their counts.

A *stack* is a view of the counts for many values of an attribute, such as regions, at once. Its
arrays have one more axis, of the shape `depth`, and it can be split into a *layer* for each value.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import repeat
from typing import Any

import numpy as np

from streameval.arrays import Floats, Ints, groups, numbered
from streameval.counts.bucket import Counts, Table
from streameval.counts.indexed import IndexedEvents, tabulate, tabulate_by
from streameval.counts.tables import EVENTS, TableSpec
from streameval.counts.view import CountsView
from streameval.metrics.families import FAMILIES, METRICS
from streameval.metrics.families.confusion import SUMS, Average, ClassReport
from streameval.metrics.families.values import by_class as values_by_class
from streameval.metrics.family import Context, Family, Metric
from streameval.metrics.report import Report, class_rows
from streameval.metrics.spec import MetricSpec


class MetricSet:
    """Some families of metrics, usually those that one model's settings ask for."""

    def __init__(self, families: Sequence[Family], spec: MetricSpec | None = None) -> None:
        self.families, self._spec = families, spec
        self.tables = {table.name: table for family in families for table in family.tables}

    def count(self, events: IndexedEvents) -> Counts:
        tables: dict[TableSpec, Table] = {}
        for family in self._counting(events):
            whole = family.count_whole(events) if family.count_whole else None
            tables |= tabulate(family.count(events), events, whole)
        return Counts(tables)

    def count_by(self, events: IndexedEvents, keys: Ints) -> dict[int, Counts]:
        """Count the events of each key, such as a time bucket's number, in order of the keys."""
        first = int(keys.min())
        used, group_of = numbered(keys - first, int(keys.max()) - first + 1)
        if len(used) == 1:
            return {first: self.count(events)}
        counted: dict[TableSpec, dict[int, Table]] = {}
        for family in self._counting(events):
            counted |= tabulate_by(group_of, family.count(events), events)
        by_key = {}
        for group, rows in groups(group_of):
            tables = {spec: of[group] for spec, of in counted.items() if group in of}
            # Only a family knows whether a table of zeros means something, or must be absent.
            is_complete = len(tables) == len(counted)
            counts = Counts(tables) if is_complete else self.count(events.take(rows))
            by_key[first + used.item(group)] = counts
        return by_key

    def _counting(self, events: IndexedEvents) -> Iterator[Family]:
        """Yield the families that have something to count in these events."""
        for family in self.families:
            has_input = not family.needs or getattr(events, family.needs) is not None
            if has_input and events.kind in family.kinds:
                yield family

    def report(self, counts: CountsView, context: Context, coverage: float) -> Report:
        values = self.values(counts, context, coverage)
        rows = class_rows(values["classes"], values["per_class"])
        values["per_class"] = {name: ClassReport(**row) for name, row in rows}
        return Report(**values)

    def values(self, counts: CountsView, context: Context, coverage: float) -> dict[str, Any]:
        """Compute a report's fields. `per_class` has columns, which are far smaller than rows.

        For a stack, each number is an array, and only the family of labels gives its `parts`.
        """
        values: dict[str, Any] = dict.fromkeys(METRICS, math.nan)
        events = counts.get_or_zeros(EVENTS)[0].astype(np.int64) if counts.depth else counts.pairs
        values |= {"events": events, "coverage": coverage, "confusion": None}
        for family in self.families:
            values |= _fields(family, counts, context)
        values["per_class"] = values["per_class"] | values_by_class(counts, context)
        return values

    def values_by_layer(
        self, stack: CountsView, context: Context, coverage: float
    ) -> Iterator[dict[str, Any]]:
        """Yield the `values` of each layer's brief report. Most are computed for all at once."""
        if not stack.keeps(SUMS):
            # Only the layers without events then have classes, so one array can't hold them all.
            yield from (self.values(layer, context, coverage) for layer in stack.layers())
            return
        others = [family for family in self.families if family.parts and not family.is_of_labels]
        by_layer = _unstacked(self.values(stack, context, coverage))
        for layer, values in zip(stack.layers(), by_layer, strict=True):
            for family in others:
                values |= _fields(family, layer, context)
            yield values

    def field_names(self, counts: CountsView, context: Context) -> Iterator[str]:
        """Name the metrics that these counts have, if only as NaN, and some other fields."""
        for family in self.families:
            yield from family.metrics if family.is_of_labels else _fields(family, counts, context)

    def __reduce__(self) -> tuple[object, tuple[MetricSpec | None]]:
        return metrics_for, (self._spec,)  # so that a pickled model doesn't hold the functions


def metrics_for(spec: MetricSpec) -> MetricSet:
    """Pick the families that a model with these settings has."""
    return MetricSet([family for family in FAMILIES if family.is_wanted(spec)], spec)


def _fields(family: Family, counts: CountsView, context: Context) -> dict[str, Any]:
    """Compute those of a family's fields of a report that these counts have."""
    metrics = family.metrics.values()
    functions = {m.name: m.function for m in metrics if m.is_vectorized or not counts.depth}
    rest = [metric for metric in metrics if metric.name not in functions]
    fields: dict[str, Any] = _value_by_value(family, rest, counts, context) if rest else {}
    if family.is_of_labels or not counts.depth:
        functions |= {**family.parts, **(family.curves if context.brief is None else {})}
    if functions and (summary := family.read(counts, context)) is not None:
        fields |= {name: function(summary) for name, function in functions.items()}
    return {name: value for name, value in fields.items() if value is not None}


def _unstacked(value: Any) -> Iterable[Any]:
    """Split a result of a stack into that of each layer. What has no array is the same for all."""
    if isinstance(value, np.ndarray):
        layers: Iterable[Any] = value.tolist() if value.ndim == 1 else np.moveaxis(value, -1, 0)
        return layers
    if isinstance(value, Average):
        return map(Average, *map(_unstacked, vars(value).values()))
    if isinstance(value, dict):
        rows = zip(*map(_unstacked, value.values()), strict=False)
        return (dict(zip(value, row, strict=True)) for row in rows)
    return repeat(value)


def _value_by_value(
    family: Family, metrics: Sequence[Metric], stack: CountsView, context: Context
) -> dict[str, Floats]:
    """Compute metrics that are not vectorized, for one value of a segment at a time."""
    if family.tables and not family.is_vectorized and not any(map(stack.has, family.tables)):
        return {}
    numbers = {metric.name: np.full(stack.depth, np.nan) for metric in metrics}
    for index, layer in enumerate(stack.layers()):
        if (summary := family.read(layer, context)) is not None:
            for metric in metrics:
                numbers[metric.name][index] = metric.function(summary)
    return numbers


#: Every family, whichever models have it.
ALL_METRICS = MetricSet(FAMILIES)
