"""What a measure is: some tables, how events add to them, and the metrics that are read from them.

A measure knows nothing of windows, splits, tallies or saved state. Those work for any table.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from streameval.arrays import Floats
from streameval.counts.indexed import IndexedEvents
from streameval.counts.storage import Table
from streameval.counts.tables import TableSpec
from streameval.counts.tabulate import Addition
from streameval.counts.view import View
from streameval.metrics.held_out import TestSet
from streameval.metrics.spec import MeasureSpec

Summary = TypeVar("Summary")
Function = TypeVar("Function", bound=Callable[[Any], Any])


class Context(NamedTuple):
    """What a measure may need to know besides the counts."""

    confidence_level: float
    test_set: TestSet | None
    #: Whether the window counts predictions as they are made, besides pairs.
    holds_predictions: bool = True
    #: For a brief report, the most classes for which it has a matrix. It has no curves.
    brief: int | None = None
    spec: MeasureSpec = MeasureSpec()


class Measure(Generic[Summary]):
    """A file in `families` makes one, calls it `MEASURE`, and decorates its metrics with it.

    `count` tells what some events add to the `tables`. `read` sums up the tables for the metrics,
    or gives None if they have nothing to say. `count_whole` may give the tables in a quicker way.
    A model has it only if it `is_wanted`.
    """

    def __init__(
        self,
        tables: Sequence[TableSpec],
        count: Callable[[IndexedEvents], Iterable[Addition]],
        read: Callable[[View, Context], Summary | None],
        count_whole: Callable[[IndexedEvents], Mapping[TableSpec, Table] | None] | None = None,
        is_wanted: Callable[[MeasureSpec], bool] = lambda _: True,
    ) -> None:
        self.is_wanted = is_wanted
        self.tables, self.count, self.read, self.count_whole = tables, count, read, count_whole
        self.kinds = {table.kind for table in tables}
        #: Functions of the summary, by their names in a report.
        self.metrics: dict[str, Callable[[Summary], float | None]] = {}
        #: Those among them that take a stack.
        self.stacking: set[str] = set()
        self.class_metrics: dict[str, Callable[[Summary], Floats]] = {}
        self.parts: dict[str, Callable[[Summary], object]] = {}
        self.curves: dict[str, Callable[[Summary], object]] = {}

    def metric(self, function: Function) -> Function:
        """A single number, which goes to every report and gate. None if the model lacks it."""
        self.metrics[function.__name__] = function
        return function

    def stacking_metric(self, function: Function) -> Function:
        """A metric that, like the measure's `read`, also takes a stack. That is far quicker."""
        self.stacking.add(function.__name__)
        return self.metric(function)

    def class_metric(self, function: Function) -> Function:
        """An array with a number for each class, for a field of `ClassReport`. It takes a stack."""
        self.class_metrics[function.__name__] = function
        return function

    def part(self, function: Function) -> Function:
        """Anything else that a report has, such as a row for each class."""
        self.parts[function.__name__] = function
        return function

    def share(self, other: "Measure[Any]", *names: str) -> None:
        """Have some metrics and parts of a measure whose summary is of the same kind."""
        self.metrics |= {name: other.metrics[name] for name in names if name in other.metrics}
        self.parts |= {name: other.parts[name] for name in names if name not in other.metrics}
        self.stacking |= other.stacking.intersection(names)

    def curve(self, function: Function) -> Function:
        """A part that a brief report leaves out."""
        self.curves[function.__name__] = function
        return function


def known(column: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """A column with 0 for each NaN, and the weights with 0 for those events."""
    has = ~np.isnan(column)
    return (column, weights) if has.all() else (np.where(has, column, 0), weights * has)
