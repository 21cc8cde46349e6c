"""Reading a JSON report of held-out data back, as the baseline for drift and calibration."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from streameval.arrays import Floats
from streameval.counts.tables import FULL_DETAIL
from streameval.errors import UsageError
from streameval.metrics.bins import CALIBRATION_BINS


@dataclass(frozen=True, eq=False)
class TestSet:
    """The counts that a model had on held-out data."""

    classes: list[str]
    events: float
    support: Floats
    #: By true class, the sum of the squared weights.
    squares: Floats
    #: The confusion matrix without the right predictions. If multi-label: rows of FN and FP by tag.
    wrong: Floats
    #: With scores: rows of weight, summed confidence and right weight, by bin of confidence.
    calibration: Floats | None = None
    #: If multi-label: the weight of wrong events, that of all events, and the sum of their squares.
    sets: Floats | None = None

    @classmethod
    def of(cls, window: Any) -> "TestSet":
        """Read one window of the JSON report."""
        try:
            classes, cells = list(window["classes"]), window["confusion"]
            has_tags = window.get("samples") is not None
            if cells is None and not has_tags:
                raise UsageError(
                    "the baseline has no confusion matrix; use the window `all`, and for a model "
                    f"with more classes make it with --max-classes {FULL_DETAIL.matrix_classes}"
                )
            if not window["events"]:
                raise UsageError("the baseline holds no events; evaluate a test set that has some")
            rows = [window["per_class"][name] for name in classes]
            if has_tags:
                support = _column(rows, "support")
                wrong = np.array([_column(rows, "fn"), _column(rows, "fp")])
            else:
                matrix = np.array(cells, np.float64).reshape(len(rows), len(rows))
                support, wrong = matrix.sum(axis=1), matrix - np.diag(_column(rows, "tp"))
            sizes = np.array([row.get("effective_support") or 0 for row in rows], np.float64)
            squares = np.divide(support**2, sizes, out=support.copy(), where=sizes > 0)
            if not (np.isfinite(wrong).all() and wrong.min() > -1e-9 * support.sum() < 0):
                raise ValueError("not counts")
            if (bins := window.get("confidence_bins")) is not None:
                bins = np.nan_to_num(np.array(bins, np.float64).reshape(3, CALIBRATION_BINS))
            sets = _sets(window, rows[0]) if has_tags else None
            events = float(window["events"])
            return cls(classes, events, support, squares, wrong.clip(0), bins, sets)
        except UsageError:
            raise
        except (LookupError, TypeError, ValueError, AttributeError):
            raise UsageError(
                "the baseline is not a streameval report; "
                "make one with: streameval evaluate TEST_SET --format json"
            ) from None


def _column(rows: list[Any], key: str) -> Floats:
    return np.array([float(row[key]) for row in rows])


def _sets(window: Any, row: Any) -> Floats:
    """Work out `TestSet.sets` from one tag's row, whose four counts cover every event."""
    weight = sum(float(row[key]) for key in ("tp", "fp", "fn", "tn"))
    size, accuracy = float(window["effective_events"]), float(window["accuracy"])
    if not (0 < weight < math.inf and 0 < size < math.inf and 0 <= accuracy <= 1):
        raise ValueError("not counts")
    return np.array([weight * (1 - accuracy), weight, weight * weight / size])
