"""A window's metrics for each value of a segment. The page sorts them by any."""

from typing import Any

import numpy as np

from streameval.counts.tables import EVENTS
from streameval.engine.snapshot import WindowSnapshot
from streameval.export import terms

INTERVAL = ("accuracy", "accuracy_lower_bound", "accuracy_upper_bound")
#: An estimate, or a metric at its best threshold, doesn't tell how a segment has fared.
_METRICS = [
    metric.name
    for metric in (*terms.OF_LABELS, *terms.OF_TAGS, *terms.OF_SCORES, *terms.OF_COSTS)
    if not (metric.is_estimate or terms.threshold_of(metric))
]
_RATES = ("recall", "precision", "false_positive_rate")


def segment(counts: WindowSnapshot, name: str) -> dict[str, Any]:
    """Give a column for each metric that is defined, with a row for each value that has events."""
    # Accuracy says little of the rarer of two classes, which is most often the one that matters.
    whole = counts.confusion(brief=0)
    rarer = int(whole.support.argmin()) if len(whole.classes) == 2 else None
    columns: dict[str, list[Any]] = {"value": [], "events": []}
    for values, stack in counts.stacks(name):
        events, summary = stack.view.get_or_zeros(EVENTS)[0], stack.confusion(brief=0)
        found = {"events": events, **stack.numbers(), "macro_f1": terms.MACRO_F1.function(summary)}
        if rarer is not None and summary.classes:
            found |= {rate: summary.rates[rate][rarer] for rate in _RATES}
        used = np.flatnonzero(events)
        columns["value"] += [values[place] for place in used.tolist()]
        for key in ("events", *INTERVAL, *_METRICS, "macro_f1", *_RATES):
            numbers = np.broadcast_to(found.get(key, np.nan), events.shape)
            columns.setdefault(key, []).extend(numbers[used].tolist())
    empty = [key for key in list(columns)[2:] if np.isnan(columns[key]).all()]
    return {
        "name": name,
        "class": None if rarer is None else counts.view.classes[rarer],
        "columns": {key: column for key, column in columns.items() if key not in empty},
    }
