"""All the measures together: every file in `families` is one."""

import importlib
import math
import pkgutil
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import numpy as np

from streameval.arrays import Floats, Numbers
from streameval.counts.bucket import Counts
from streameval.counts.indexed import IndexedEvents
from streameval.counts.storage import Table
from streameval.counts.tables import TableSpec
from streameval.counts.tabulate import tabulate
from streameval.counts.view import View
from streameval.metrics import families
from streameval.metrics.measure import Context, Measure
from streameval.metrics.report import OVERALL, ClassReport, Report, class_rows, report_of
from streameval.metrics.spec import MeasureSpec


class Measures:
    def __init__(self, measures: Sequence[Measure[Any]], spec: MeasureSpec | None = None) -> None:
        self.all, self._spec = measures, spec
        #: By name.
        self.tables = {table.name: table for measure in measures for table in measure.tables}
        metrics = [name for measure in measures for name in measure.metrics]
        #: The metrics that `Report` doesn't declare. It has them as attributes all the same.
        self.further_metrics = [name for name in dict.fromkeys(metrics) if name not in OVERALL]

    def count(self, events: IndexedEvents) -> Counts:
        tables: dict[TableSpec, Table] = {}
        for measure in self.all:
            if events.kind in measure.kinds:
                whole = measure.count_whole(events) if measure.count_whole else None
                tables |= tabulate(measure.count(events), events, whole)
        return Counts(tables)

    def report(self, counts: View, context: Context, coverage: float) -> Report:
        values = self.values(counts, context, coverage)
        rows = class_rows(values["classes"], values["per_class"])
        return report_of(values | {"per_class": {name: ClassReport(**row) for name, row in rows}})

    def values(self, counts: View, context: Context, coverage: float) -> dict[str, Any]:
        """The fields of a report. `per_class` has columns, which take far less memory than rows."""
        values: dict[str, Any] = dict.fromkeys(_EVERY_METRIC, math.nan)
        for measure, summary in self._summaries(counts, context):
            curves = measure.curves if context.brief is None else {}
            for name, function in (measure.metrics | measure.parts | curves).items():
                if (value := function(summary)) is not None or name not in measure.metrics:
                    values[name] = value
        values["per_class"] = values["per_class"] | self.class_numbers(counts, context)
        return {"events": counts.pairs, "coverage": coverage, **values}

    def numbers(self, counts: View, context: Context) -> dict[str, Numbers]:
        """The metrics that these counts give, if only as NaN. They may be a stack."""
        found: dict[str, Numbers] = {}
        for measure in self.all:
            at_once = measure.stacking if counts.depth else measure.metrics.keys()
            if at_once and (summary := measure.read(counts, context)) is not None:
                found |= {name: measure.metrics[name](summary) for name in at_once}
            if one_by_one := measure.metrics.keys() - at_once:
                found |= _by_layer(measure, one_by_one, counts, context)
        return {name: value for name, value in found.items() if value is not None}

    def class_numbers(self, counts: View, context: Context) -> dict[str, Floats]:
        """The class metrics that these counts give. They may be a stack."""
        found: dict[str, Floats] = {}
        for measure in self.all:
            if measure.class_metrics and (summary := measure.read(counts, context)) is not None:
                found |= {name: own(summary) for name, own in measure.class_metrics.items()}
        return found

    def _summaries(self, counts: View, context: Context) -> Iterator[tuple[Measure[Any], Any]]:
        for measure in self.all:
            if measure.metrics or measure.parts:
                summary = measure.read(counts, context)
                if summary is not None:
                    yield measure, summary

    def __reduce__(self) -> tuple[object, tuple[MeasureSpec | None]]:
        return measures_for, (self._spec,)  # so that a pickled model doesn't hold their functions


def measures_for(spec: MeasureSpec) -> Measures:
    """Those of one model."""
    return Measures([measure for measure in MEASURES.all if measure.is_wanted(spec)], spec)


def _by_layer(
    measure: Measure[Any], names: Collection[str], stack: View, context: Context
) -> dict[str, Floats]:
    if measure.tables and not measure.stacking and not any(map(stack.has, measure.tables)):
        return {}
    found = {name: np.full(stack.depth, np.nan) for name in names}
    for place, layer in enumerate(stack.layers()):
        if (summary := measure.read(layer, context)) is not None:
            for name in names:
                found[name][place] = measure.metrics[name](summary)
    return found


def _find_measures() -> list[Measure[Any]]:
    names = sorted(module.name for module in pkgutil.iter_modules(families.__path__))
    return [importlib.import_module(f"{families.__name__}.{name}").MEASURE for name in names]


#: Those of all models. `measures_for` picks one's own.
MEASURES = Measures(_find_measures())
_EVERY_METRIC = [name for measure in MEASURES.all for name in measure.metrics]
