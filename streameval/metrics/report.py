"""`Report`, which holds the metrics of one window of one model, and ways to flatten it."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from streameval.caveat import Caveat
from streameval.metrics import notebook
from streameval.metrics.fairness import Fairness
from streameval.metrics.families import METRICS, metrics_of
from streameval.metrics.families.confusion import AVERAGES, Average, ClassReport
from streameval.metrics.families.operating_points import POINTS, OperatingPoint
from streameval.metrics.families.values import OF_VALUES

if TYPE_CHECKING:
    import pandas

_Class = TypeVar("_Class", bound=type)
#: Classes are turned into Python objects this many at a time, which bounds the memory.
_ROWS = 1000


def _add_metric_fields(report: _Class) -> _Class:
    """Add a field for each declared metric, after the field that precedes it in the JSON report."""
    after = {
        "confusion": metrics_of("labels"),
        "per_class": metrics_of("weights", "scores"),
        "warnings": metrics_of("tags"),
        "samples": metrics_of("costs", "values"),
    }
    types: dict[str, object] = {}
    for name, annotation in report.__annotations__.items():
        types |= {name: annotation} | {metric.name: float for metric in after.get(name, ())}
    report.__annotations__ = types
    for metric in metrics_of("scores", "tags", "costs", "values"):
        setattr(report, metric.name, math.nan)
    return report


@dataclass(frozen=True, eq=False)
@_add_metric_fields
class Report:
    """The metrics of one window. An undefined value is NaN.

    Each metric of docs/metrics.md, such as `accuracy`, is a field too.
    """

    events: int
    #: The share of the window that was observed.
    coverage: float
    classes: list[str]
    #: Rows are true classes, in the order of `classes`. None where cells aren't kept.
    confusion: NDArray[Any] | None = field(repr=False)
    macro: Average
    micro: Average
    weighted: Average
    per_class: Mapping[str, ClassReport] = field(repr=False)
    top_k_accuracy: Mapping[str, float] | None = None
    threshold_curve: Mapping[str, list[float]] | None = field(default=None, repr=False)
    reliability_curve: Mapping[str, list[float]] | None = field(default=None, repr=False)
    #: The table `calibration`, which lets this report calibrate another model's estimate.
    confidence_bins: list[list[float]] | None = field(default=None, repr=False)
    #: `Evaluator.report` tells here why these numbers may be wrong.
    warnings: Sequence[Caveat] = ()
    #: Only a multi-label model has this average, which is over the events.
    samples: Average | None = None
    #: The keys are the limits that the user asked for, as typed, such as "0.01".
    recall_at_fpr: Mapping[str, OperatingPoint] | None = None
    recall_at_precision: Mapping[str, OperatingPoint] | None = None
    #: By segment. It is empty for a model without a positive class.
    fairness: Mapping[str, Fairness] = field(default_factory=dict, repr=False)

    if TYPE_CHECKING:

        def __getattr__(self, metric: str) -> float: ...

    def to_dict(self) -> dict[str, Any]:
        """Return one window of the JSON report: plain values, with None for NaN."""
        values = {name: plain(getattr(self, name)) for name in WINDOW_KEYS}
        if self.fairness:
            values["fairness"] = plain(self.fairness)
        if self.warnings:
            values["warnings"] = [warning.to_dict() for warning in self.warnings]
        return values

    def to_frame(self) -> "pandas.DataFrame":
        """Return a row for each class, with the columns of `per_class`. It needs pandas."""
        return notebook.frame(self.to_dict())

    def _repr_html_(self) -> str:
        return notebook.html(self.to_dict())


#: The keys that every window of the JSON report has, in their order.
WINDOW_KEYS = tuple(key.name for key in fields(Report) if key.name not in ("warnings", "fairness"))
_AVERAGED = {
    f"{average}_{rate.name}": (average, rate.name)
    for average in AVERAGES
    for rate in fields(Average)
}
_SINGLE = ("events", "coverage", *METRICS)
#: The flat names of a report's single numbers, such as `macro_f1`.
OVERALL = (*_SINGLE, *_AVERAGED)
CLASS_FIELDS = tuple(column.name for column in fields(ClassReport))


def class_rows(
    classes: Sequence[str], columns: Mapping[str, NDArray[Any]]
) -> Iterator[tuple[str, dict[str, float]]]:
    """Give each class with the fields of its `ClassReport`, less any `OF_VALUES` that it lacks."""
    keys = [
        key
        for key in CLASS_FIELDS
        if key in columns and not (key in OF_VALUES and np.isnan(columns[key]).all())
    ]
    for start in range(0, len(classes), _ROWS):
        rows = zip(*(columns[key][start : start + _ROWS].tolist() for key in keys), strict=True)
        for name, row in zip(classes[start : start + _ROWS], rows, strict=True):
            yield name, dict(zip(keys, row, strict=True))


def overall(report: Report) -> dict[str, float]:
    """Return a report's single numbers, by the names in `OVERALL`."""
    return {name: getattr(report, name) for name in _SINGLE} | {
        name: getattr(getattr(report, average), rate, math.nan)
        for name, (average, rate) in _AVERAGED.items()
    }


def operating_points(report: Report) -> Iterator[tuple[str, str, OperatingPoint]]:
    """Yield the field that holds each operating point, the user's limit for it, and the point."""
    for name in POINTS:
        yield from ((name, limit, point) for limit, point in (getattr(report, name) or {}).items())


def qualified(report: Report) -> dict[str, float]:
    """Return the operating points and fairness, by flat names such as `recall_at_fpr:0.01`."""
    numbers: dict[str, float] = {}
    for name, limit, point in operating_points(report):
        numbers |= {f"{name}:{limit}": point.recall, f"{name}_threshold:{limit}": point.threshold}
    for segment, fairness in report.fairness.items():
        numbers |= {f"{name}:{segment}": figure for name, figure in fairness.figures.items()}
    return numbers


def plain(value: Any) -> Any:
    """Turn a part of a report into what JSON can hold, with None for NaN."""
    if isinstance(value, float):
        return None if math.isnan(value) else value
    if isinstance(value, np.ndarray):
        return value.tolist()
    if isinstance(value, Average | ClassReport | OperatingPoint):
        items = vars(value).items()  # Only NaN differs from itself.
        return {k: v if v == v else None for k, v in items if v == v or k not in OF_VALUES}
    if isinstance(value, Fairness):
        return value.to_dict()
    if isinstance(value, dict):
        return {name: plain(item) for name, item in value.items()}
    return list(value) if isinstance(value, list) else value
