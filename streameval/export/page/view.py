"""The data of one window of one model, as the JSON that the page's script draws.

An *alarm* is a rise in mistakes, a *shift* a change in predictions or scores, and a *refusal* a
reason to withhold numbers. A *segment* is an attribute of events, such as their region.
Names from the input are values in lists, never keys: JavaScript puts keys that look like numbers
first, and gives `__proto__` a meaning. NaN is encoded as null.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from streameval.counts.tables import EVENTS
from streameval.counts.windows.span import ALL
from streameval.drift.snapshot import DriftSnapshot
from streameval.engine.snapshot import Snapshot, WindowSnapshot
from streameval.export import terms
from streameval.export.alarm_text import with_messages
from streameval.export.json_report import join_totals, model_joins
from streameval.export.page.classes import at_fault, details
from streameval.export.page.delays import delays
from streameval.export.page.trend import trend
from streameval.join.activity import JoinActivity
from streameval.metrics.families import confusion, estimate, metrics_of
from streameval.metrics.families.operating_points import POINTS
from streameval.metrics.families.values import OF_VALUES
from streameval.metrics.report import Report, overall

MAX_GRID_CLASSES = 20
WORST_CONFUSIONS = 20
_COMPARISONS = 10
_INTERVAL = ("accuracy", "accuracy_lower_bound", "accuracy_upper_bound")
#: An estimate, or a metric at its best threshold, doesn't tell how a segment has fared.
_BY_SEGMENT = [
    metric.name
    for metric in (*terms.OF_LABELS, *terms.OF_TAGS, *terms.OF_SCORES, *terms.OF_COSTS)
    if not (metric.is_estimate or terms.threshold_of(metric))
]
_RATES = ("recall", "precision", "false_positive_rate")
#: The names of the numbers under the keys `metrics`, `money` and `scores`.
_HEADLINE = [
    *_INTERVAL,
    *(metric.name for metric in terms.HEADLINE),
    *("micro_f1", *(metric.name for metric in terms.OF_TAGS), "samples_f1"),
    *(metric.name for metric in terms.OF_COSTS if not terms.threshold_of(metric)),
]
_MONEY = [metric.name for metric in metrics_of("costs", "values") if metric.name not in _HEADLINE]
_SCORES = [
    *(metric.name for metric in metrics_of("scores")),
    *("top_k_accuracy", "threshold_curve", "reliability_curve"),
]
_CLASS_COLUMNS = (
    *("support", *(term.key for term in (*terms.COUNTS, *terms.RATES))),
    *("precision_lower_bound", "precision_upper_bound", "recall_lower_bound", "recall_upper_bound"),
)


def view(snapshot: Snapshot, name: str, window: str, classes: Sequence[str] = ()) -> dict[str, Any]:
    """Gather the data of a model's page, with details of `classes` and of those with alarms."""
    model = snapshot.models[name]
    counts, drift = model.windows[window], model.drift
    report, alarmed = Report(**counts.values()), at_fault(model)
    numbers, total = overall(report), model.windows[ALL]
    has_scores = estimate.read(total.view, total.context) is not None
    groups = filter(None, ([each["name"] for each in alarmed], classes))
    return {
        "model": name,
        "window": window,
        "windows": list(model.windows),
        "events": report.events,
        "coverage": report.coverage,
        "confidence_level": counts.context.confidence_level,
        "last_event": model.last_event,
        "last_output": model.last_output,
        "late": model.late,
        "refusals": [each.to_dict() for each in snapshot.refusals_of(name, window)],
        "multi_label": report.samples is not None,
        "weighted": counts.is_weighted,
        "metrics": {key: numbers[key] for key in _HEADLINE},
        "averages": _averages(report),
        "money": _money(report),
        "baseline": _baseline(drift) if drift else None,
        "classes": _classes(report, drift),
        "at_fault": alarmed,
        "details": [details(model, window, snapshot, names) for names in groups],
        "matrix": matrix(report, counts.view.detail.matrix_classes),
        "trend": trend(model, window, snapshot),
        "scores": {key: getattr(report, key) for key in _SCORES} if has_scores else None,
        "segments": [_segment(counts, each) for each, values in counts.segments.items() if values],
        "join": _join(snapshot.join, name, counts)
        if snapshot.join and model.has_predictions
        else None,
        "delays": delays(model, window, snapshot),
        "comparisons": _comparisons(snapshot, name),
        "versions": _versions(snapshot, name),
        "alarms": with_messages(drift.alarms if drift else (), snapshot.timed),
        "segment_alarms": _segment_alarms(drift, snapshot.timed) if drift else [],
        "shifts": with_messages(drift.shifts if drift else (), snapshot.timed),
        "shifts_complete": bool(drift and drift.shifts_complete),
        "predictions": made.events if (made := total.predictions()) else 0,
    }


def _comparisons(snapshot: Snapshot, name: str) -> list[dict[str, Any]]:
    """List a model's comparison with its champion, and then those of its challengers."""
    found = [
        {"model": challenger, **model.comparison.to_dict()}
        for challenger, model in snapshot.models.items()
        if model.comparison and name in (challenger, model.comparison.champion)
    ]
    return sorted(found, key=lambda row: row["model"] != name)[:_COMPARISONS]


def _versions(snapshot: Snapshot, name: str) -> list[dict[str, Any]]:
    if not (version := snapshot.models[name].version):
        return []
    return [
        {
            "model": model,
            "serving": other.version.is_serving,
            "events": other.windows[ALL].view.pairs,
            "accuracy": other.windows[ALL].numbers().get("accuracy"),
            "last_event": other.last_event,
            "inherited_from": other.drift.inherited_from if other.drift else None,
        }
        for model, other in snapshot.models.items()
        if other.version and other.version.name == version.name
    ]


def matrix(report: Report, cell_limit: int) -> dict[str, Any]:
    """Give all cells of the confusion matrix, or only the worst if there are many classes."""
    cells = report.confusion
    if cells is None:
        return {"cell_limit": cell_limit}
    if len(cells) <= MAX_GRID_CLASSES:
        return {"cells": cells.tolist()}
    keys = "truth", "prediction", "count"  # classes are given by their place in the report
    worst = confusion.worst_confusions(cells, WORST_CONFUSIONS)
    return {"worst": [dict(zip(keys, cell, strict=True)) for cell in worst]}


def _averages(report: Report) -> list[dict[str, Any]]:
    found = ((name, getattr(report, name)) for name in ("micro", "macro", "weighted", "samples"))
    return [{"name": name, **vars(average)} for name, average in found if average]


def _money(report: Report) -> dict[str, Any]:
    points = [
        {"kind": name.removeprefix("recall_at_"), "at": text, **vars(point)}
        for name in POINTS
        for text, point in (getattr(report, name) or {}).items()
    ]
    return {"points": points, **{name: getattr(report, name) for name in _MONEY}}


def _segment(counts: WindowSnapshot, name: str) -> dict[str, Any]:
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
        for key in ("events", *_INTERVAL, *_BY_SEGMENT, "macro_f1", *_RATES):
            numbers = np.broadcast_to(found.get(key, np.nan), events.shape)
            columns.setdefault(key, []).extend(numbers[used].tolist())
    empty = [key for key in list(columns)[2:] if np.isnan(columns[key]).all()]  # metrics only
    return {
        "name": name,
        "class": None if rarer is None else counts.view.classes[rarer],
        "columns": {key: column for key, column in columns.items() if key not in empty},
    }


def _segment_alarms(drift: DriftSnapshot, timed: bool) -> list[dict[str, Any]]:
    alarms = [alarm for group in drift.segment_alarms.values() for alarm in group]
    shown = zip(alarms, with_messages(alarms, timed), strict=True)
    return [record | {"segment": alarm.segment} for alarm, record in shown]


def _join(join: JoinActivity, name: str, counts: WindowSnapshot) -> dict[str, Any]:
    made = counts.predictions()
    return {
        **join_totals(join),
        **model_joins(join.of(name)),
        "made": made and {**made._asdict(), "per_class": list(made.per_class.values())},
    }


def _baseline(drift: DriftSnapshot) -> dict[str, Any]:
    metrics = dict(drift.baseline[0])  # the baseline's overall metrics
    for name, metric in confusion.FAMILY.metrics.items():
        if metric.words and name not in metrics:
            metrics[name] = drift.of_one_label(metric.function)
    return {
        "complete": drift.complete,
        "events": drift.events,
        "metrics": metrics,
        "inherited_from": drift.inherited_from,
    }


def _classes(report: Report, drift: DriftSnapshot | None) -> dict[str, list[Any]]:
    """Give the classes as columns, so that the keys aren't repeated a thousand times."""
    found: Mapping[str, Any] = report.per_class  # `view` filled it with arrays by field, not rows
    baseline = drift.baseline[1] if drift else {}  # the baseline's rates by class
    columns = [column for column in (*_CLASS_COLUMNS, *OF_VALUES) if column in found]
    return {
        "name": report.classes,
        **{column: found[column].tolist() for column in columns},
        "baseline_recall": [baseline.get(name, {}).get("recall") for name in report.classes],
    }
