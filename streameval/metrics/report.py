"""The metrics of one window of one model."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields
from operator import attrgetter
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from streameval.caveat import Caveat
from streameval.metrics import notebook

if TYPE_CHECKING:
    import pandas


@dataclass(frozen=True)
class Average:
    precision: float
    recall: float
    f1: float


@dataclass(frozen=True)
class ClassReport:
    """One class against the rest."""

    support: float
    tp: float
    fp: float
    fn: float
    tn: float
    precision: float
    recall: float
    f1: float
    specificity: float
    false_positive_rate: float
    false_negative_rate: float
    negative_predictive_value: float
    precision_lower_bound: float
    precision_upper_bound: float
    recall_lower_bound: float
    recall_upper_bound: float
    #: As many events of equal weight would give the same certainty.
    effective_support: float
    #: With values: of its events, of those that were missed, and of others taken for it.
    total_value: float = math.nan
    missed_value: float = math.nan
    false_positive_value: float = math.nan


@dataclass(frozen=True)
class OperatingPoint:
    """What comes of flagging the scores from a threshold on. That is NaN if none will do."""

    recall: float
    threshold: float
    precision: float
    false_positive_rate: float


@dataclass(frozen=True, eq=False)
class Report:
    """The metrics of one window. An undefined value is NaN."""

    events: int
    #: The share of the window that was observed.
    coverage: float
    classes: list[str]
    #: Rows are true classes, in the order of `classes`. None where cells aren't kept.
    confusion: NDArray[Any] | None = field(repr=False)
    accuracy: float
    accuracy_lower_bound: float
    accuracy_upper_bound: float
    balanced_accuracy: float
    mcc: float
    cohen_kappa: float
    macro: Average
    micro: Average
    weighted: Average
    per_class: Mapping[str, ClassReport] = field(repr=False)
    effective_events: float
    roc_auc: float = math.nan
    roc_auc_error_bound: float = math.nan
    average_precision: float = math.nan
    log_loss: float = math.nan
    brier_score: float = math.nan
    calibration_error: float = math.nan
    best_f1: float = math.nan
    best_f1_threshold: float = math.nan
    estimated_accuracy: float = math.nan
    top_k_accuracy: Mapping[str, float] | None = None
    threshold_curve: Mapping[str, list[float]] | None = field(default=None, repr=False)
    reliability_curve: Mapping[str, list[float]] | None = field(default=None, repr=False)
    #: The table `calibration`, which lets this report calibrate another model's estimate.
    confidence_bins: list[list[float]] | None = field(default=None, repr=False)
    #: From `Evaluator.report`: why these numbers may be wrong.
    warnings: Sequence[Caveat] = ()
    #: For a multi-label model.
    hamming_loss: float = math.nan
    samples: Average | None = None
    cost: float = math.nan
    cost_per_event: float = math.nan
    best_cost: float = math.nan
    best_cost_threshold: float = math.nan
    events_without_value: float = math.nan
    #: By the rate, as it was typed.
    recall_at_fpr: Mapping[str, OperatingPoint] | None = None
    recall_at_precision: Mapping[str, OperatingPoint] | None = None

    def to_dict(self) -> dict[str, Any]:
        """One window of the JSON report: plain values, with None for NaN."""
        values = {name: plain(value) for name, value in vars(self).items() if name != "warnings"}
        return values | (
            {"warnings": [own.to_dict() for own in self.warnings]} if self.warnings else {}
        )

    def to_frame(self) -> "pandas.DataFrame":
        """A row for each class, with the columns of `per_class`. It needs pandas."""
        return notebook.frame(self.to_dict())

    def _repr_html_(self) -> str:
        """Jupyter shows this."""
        return notebook.html(self.to_dict())


def _averaged(average: str, rate: str) -> Callable[[Report], float]:
    return lambda report: getattr(getattr(report, average), rate, math.nan)


_AVERAGED = {
    f"{average}_{rate}": _averaged(average, rate)
    for average in ("macro", "micro", "weighted", "samples")
    for rate in ("precision", "recall", "f1")
}
#: A report's declared single numbers, by flat names such as `macro_f1`.
OVERALL: dict[str, Callable[[Report], float]] = {
    f.name: attrgetter(f.name) for f in fields(Report) if f.type in (int, float)
} | _AVERAGED


#: The JSON report has these only for a model with values.
OF_VALUES = ("total_value", "missed_value", "false_positive_value")
POINTS = ("recall_at_fpr", "recall_at_precision")
_ROWS = 1000
_DECLARED = {each.name for each in fields(Report)}


def report_of(values: Mapping[str, Any]) -> Report:
    """A value for which no field is declared becomes an attribute all the same."""
    report = Report(**{name: value for name, value in values.items() if name in _DECLARED})
    vars(report).update(values)
    return report


def class_rows(
    classes: Sequence[str], columns: Mapping[str, NDArray[Any]]
) -> Iterator[tuple[str, dict[str, float]]]:
    """Give each class with the fields of its `ClassReport`, making `_ROWS` at a time."""
    known = {key for key in columns if key not in OF_VALUES or not np.isnan(columns[key]).all()}
    keys = [each.name for each in fields(ClassReport) if each.name in known]
    for start in range(0, len(classes), _ROWS):
        rows = zip(*(columns[key][start : start + _ROWS].tolist() for key in keys), strict=True)
        for name, row in zip(classes[start : start + _ROWS], rows, strict=True):
            yield name, dict(zip(keys, row, strict=True))


def overall(report: Report) -> dict[str, float]:
    further = {n: v for n, v in vars(report).items() if n not in _DECLARED and isinstance(v, float)}
    return {name: read(report) for name, read in OVERALL.items()} | further


def at_points(report: Report) -> dict[str, float]:
    """The operating points, by flat names such as `recall_at_fpr:0.01`."""
    found: dict[str, float] = {}
    for name in POINTS:
        for text, point in (getattr(report, name) or {}).items():
            found |= {f"{name}:{text}": point.recall, f"{name}_threshold:{text}": point.threshold}
    return found


def plain(value: Any) -> Any:
    if isinstance(value, float):
        return None if math.isnan(value) else value
    if isinstance(value, np.ndarray):
        return value.tolist()
    if isinstance(value, Average | ClassReport | OperatingPoint):
        items = vars(value).items()
        return {k: v if v == v else None for k, v in items if v == v or k not in OF_VALUES}
    if isinstance(value, dict):
        return {name: plain(item) for name, item in value.items()}
    return list(value) if isinstance(value, list) else value
