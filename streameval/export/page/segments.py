"""A window's metrics for each value of a segment. The page sorts them by any."""

from typing import Any

import numpy as np

from streameval.counts.tables import EVENTS
from streameval.engine.snapshot import WindowSnapshot
from streameval.metrics.families.confusion import Confusion, macro

_METRICS = (
    *("accuracy", "accuracy_lower_bound", "accuracy_upper_bound", "balanced_accuracy", "mcc"),
    *("cohen_kappa", "hamming_loss", "roc_auc", "average_precision", "log_loss", "brier_score"),
    *("calibration_error", "cost", "cost_per_event"),
)
_RATES = ("recall", "precision", "false_positive_rate")


def segment(counts: WindowSnapshot, name: str) -> dict[str, Any]:
    """As columns, of the values that have events. A metric that none of them has is left out."""
    rarer = _rarer_class(counts.confusion(brief=0))
    columns: dict[str, list[Any]] = {"value": [], "events": []}
    for values, stack in counts.stacks(name):
        events, summary = stack.view.get_or_zeros(EVENTS)[0], stack.confusion(brief=0)
        found = {"events": events, **stack.numbers(), "macro_f1": macro(summary).f1}
        if rarer is not None and summary.classes:
            found |= {rate: summary.rates[rate][rarer] for rate in _RATES}
        used = np.flatnonzero(events)
        columns["value"] += [values[place] for place in used.tolist()]
        for key in ("events", *_METRICS, "macro_f1", *_RATES):
            numbers = np.broadcast_to(found.get(key, np.nan), events.shape)
            columns.setdefault(key, []).extend(numbers[used].tolist())
    empty = [key for key in list(columns)[2:] if np.isnan(columns[key]).all()]
    return {
        "name": name,
        "class": None if rarer is None else counts.view.classes[rarer],
        "columns": {key: column for key, column in columns.items() if key not in empty},
    }


def _rarer_class(summary: Confusion) -> int | None:
    """Of two. Accuracy says little of it, and it is most often the one that matters."""
    return int(summary.support.argmin()) if len(summary.classes) == 2 else None
