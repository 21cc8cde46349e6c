"""How metrics are declared. Every output walks these declarations.

A *table* is an array of counts that adds up over events. A *family* says what events add to some
tables, and computes metrics from them. Windows, checkpoints and *segments* (splits by an attribute
such as region) work for any table, so a family knows nothing of them.
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, TypeVar

import numpy as np

from streameval.arrays import Floats
from streameval.counts.bucket import Table
from streameval.counts.indexed import Addition, IndexedEvents
from streameval.counts.tables import TableSpec
from streameval.counts.view import CountsView
from streameval.metrics.held_out import TestSet
from streameval.metrics.spec import MetricSpec

Function = TypeVar("Function", bound=Callable[[Any], Any])
#: What a metric is about. Outputs show the metrics of a group together, and reports in this order.
Group = Literal["labels", "weights", "scores", "tags", "costs", "values"]


@dataclass(frozen=True)
class Metric:
    """One number that is computed for each window and segment, and how it is shown."""

    name: str
    #: Computes the value from the result of `Family.read`, or None if the model lacks the metric.
    function: Callable[[Any], Any]
    #: The meaning, for the help text of its gauge and for the docs.
    help: str
    #: Its name within a sentence. A bound or a threshold has none, and gets no row or tile.
    words: str = ""
    #: The meaning on the page, if that is not the `help`.
    about: str = ""
    better: Literal["higher", "lower"] = "higher"
    unit: Literal["ratio", "amount", "threshold", "events"] = "ratio"
    group: Group = "labels"
    #: Metrics of one group are sorted by this, and then by the order of their declarations.
    position: float = math.inf
    #: Whether it has a column in tables that have room for only a few metrics.
    is_key: bool = False
    #: Whether it is known before any label has come.
    is_estimate: bool = False
    #: Whether `function` takes arrays with a last axis of segment values, which is far quicker.
    is_vectorized: bool = True

    @property
    def title(self) -> str:
        return self.words[:1].upper() + self.words[1:]


class Context(NamedTuple):
    """What a family may need to know besides the counts."""

    confidence_level: float
    test_set: TestSet | None
    #: Whether the window counts predictions as they are made, and not only once they have labels.
    holds_predictions: bool = True
    #: A brief report has no curves, and has a confusion matrix only up to this many classes.
    brief: int | None = None
    spec: MetricSpec = MetricSpec()


@dataclass
class Family:
    """Metrics that are computed from the same tables of counts. Each file in `families` has one."""

    tables: Sequence[TableSpec]
    #: Yields what a batch of events adds to the tables.
    count: Callable[[IndexedEvents], Iterable[Addition]]
    #: Turns the tables into the argument of the metrics, or into None if there are no metrics.
    read: Callable[[CountsView, Context], Any]
    #: A shortcut for `count` that returns a batch's finished tables, or None if it can't.
    count_whole: Callable[[IndexedEvents], Mapping[TableSpec, Table] | None] | None = None
    #: Tells from a model's settings whether the model has this family.
    is_wanted: Callable[[MetricSpec], bool] = lambda _: True
    #: The family skips a batch that lacks this attribute of `IndexedEvents`.
    needs: Literal["scores", "cost", "value"] | None = None
    #: These two are the defaults for its metrics.
    group: Group = "labels"
    is_vectorized: bool = True
    #: The fields of `Report` that are not single numbers. A brief report leaves the curves out.
    parts: Mapping[str, Callable[[Any], object]] = field(default_factory=dict)
    curves: Mapping[str, Callable[[Any], object]] = field(default_factory=dict)
    metrics: dict[str, Metric] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.kinds = {table.kind for table in self.tables}
        #: Each model has one such family, which gives its classes and their confusions.
        self.is_of_labels = "per_class" in self.parts

    def metric(self, help: str, words: str = "", **more: Any) -> Callable[[Function], Function]:
        """Declare a function as the `Metric` of the same name."""
        more = {"group": self.group, "is_vectorized": self.is_vectorized} | more

        def declare(function: Function) -> Function:
            name = function.__name__
            self.metrics[name] = Metric(name, function, help, words, **more)
            return function

        return declare


def known(column: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Return a column with 0 for each NaN, and the weights with 0 for those events."""
    is_known = ~np.isnan(column)
    if is_known.all():
        return column, weights
    return np.where(is_known, column, 0), weights * is_known
