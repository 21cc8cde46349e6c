"""The data of one window of one model, as the JSON that the page's script draws.

An *alarm* is a rise in mistakes, a *shift* a change in predictions or scores, and a *refusal* a
reason to withhold numbers. A *segment* is an attribute of events, such as their region.
Names from the input are values in lists, never keys: JavaScript puts keys that look like numbers
first, and gives `__proto__` a meaning. NaN is encoded as null.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from streameval.counts.windows.span import ALL
from streameval.drift.alarm import MISTAKE_KINDS, SHIFT_KINDS, Alarm
from streameval.drift.incident import Incident
from streameval.drift.snapshot import DriftSnapshot
from streameval.engine.snapshot import ModelSnapshot, Snapshot, WindowSnapshot
from streameval.export import terms
from streameval.export.alarm_text import describe, incident_record, with_messages
from streameval.export.fairness_text import fairness_notes, fairness_rows
from streameval.export.json_report import join_totals, model_joins
from streameval.export.next_steps import accepting_lines, explain_command, silence_link, toml_string
from streameval.export.page.classes import at_fault, details, worst_classes
from streameval.export.page.delays import delays
from streameval.export.page.fleet import label_of, warning_record
from streameval.export.page.history import History
from streameval.export.page.releases import comparisons, versions
from streameval.export.page.trend import trend
from streameval.join.activity import JoinActivity
from streameval.metrics.families import confusion
from streameval.metrics.families.ranking import has_single_scores
from streameval.metrics.report import Report, operating_points, overall

MAX_GRID_CLASSES = 20
WORST_CONFUSIONS = 20
#: A segment of a binary model has these rates of the rarer class.
_RATES = ("recall", "precision", "false_positive_rate")
#: An estimate, or a metric at its best threshold, doesn't tell how a segment has fared.
_BY_SEGMENT = [
    metric.name
    for metric in (*terms.HEADLINE, *terms.OF_TAGS, *terms.OF_SCORES, *terms.OF_COSTS)
    if not (metric.is_estimate or terms.threshold_of(metric))
] + ["accuracy_lower_bound", "accuracy_upper_bound", *_RATES]
_CURVES = ("top_k_accuracy", "threshold_curve", "reliability_curve")
#: The estimated accuracy is fitted to labels, so it tells something only while many are missing.
_MOST_LABELLED = 0.9
_UNSHOWN_COLUMNS = ("negative_predictive_value", "effective_support")


def view(
    snapshot: Snapshot, name: str, window: str, history: History, classes: Sequence[str]
) -> dict[str, Any]:
    """Gather the data of a model's page, with details of `classes` and of those with alarms."""
    model = snapshot.models[name]
    counts, drift = model.windows[window], model.drift
    report, alarmed = Report(**counts.values()), at_fault(model)
    groups = filter(None, ([entry["name"] for entry in alarmed], classes))
    predictions, join = model.windows[ALL].predictions(), snapshot.join
    findings = drift.findings if drift else []
    alarms = _alarms(
        [alarm for alarm in findings if alarm.signal in MISTAKE_KINDS], history, snapshot
    )
    shifts = _alarms(
        [alarm for alarm in findings if alarm.signal in SHIFT_KINDS], history, snapshot
    )
    alertmanager = snapshot.alertmanager_url
    metrics, made = overall(report), counts.predictions()
    if report.events and not (made and report.events < _MOST_LABELLED * made.events):
        metrics["estimated_accuracy"] = math.nan
    columns = _classes(report, drift)
    usual = drift.baseline[0]["accuracy"] if drift and drift.is_worth_comparing else math.nan
    return {
        "model": name,
        "label": label_of(name, snapshot),
        "positive": _positive(model),
        "worst_classes": worst_classes(columns, bool(drift and drift.is_worth_comparing)),
        "accuracy_change": report.accuracy - usual,
        "warnings": _warnings(name, snapshot),
        "window": window,
        "windows": list(model.windows),
        "events": report.events,
        "coverage": report.coverage,
        "confidence_level": counts.context.confidence_level,
        "last_event": model.last_event,
        "last_output": model.last_output,
        "late": model.late,
        "refusals": [refusal.to_dict() for refusal in snapshot.refusals_of(name, window)],
        "multi_label": report.samples is not None,
        "weighted": counts.is_weighted,
        "metrics": metrics | {key: getattr(report, key) for key in _CURVES},
        "why_no_threshold": terms.why_no_threshold(counts.context.spec.costs, report),
        "points": [
            {"limit": f"{terms.LIMITS[kind].capitalize()} {limit}", **vars(point)}
            for kind, limit, point in operating_points(report)
        ],
        "baseline": _baseline(drift) if drift else None,
        "classes": columns,
        "at_fault": alarmed,
        "details": [details(model, window, snapshot, history, names) for names in groups],
        "matrix": matrix(report, counts.view.detail.matrix_classes),
        "trend": trend(model, window, snapshot),
        "segments": [_segment(counts, key) for key, values in counts.segments.items() if values],
        "fairness": list(_fairness(counts)),
        "has_segments": any(model.windows[ALL].segments.values()),
        "join": _join(join, name, counts) if join and model.has_predictions else None,
        "delays": delays(model, window, snapshot),
        "comparisons": comparisons(snapshot, name),
        "versions": versions(snapshot, name),
        "incidents": [
            _incident(each, name, snapshot) for each in (drift.incidents if drift else ())
        ],
        "accepting": drift and _accepting(name, drift, snapshot.time),
        "silence": alertmanager and silence_link(alertmanager, name),
        "alarms": [alarm for alarm in alarms if not alarm["segment"]],
        "segment_alarms": [alarm for alarm in alarms if alarm["segment"]],
        "shifts": shifts,
        "window_predictions": made.events if made else 0,
        "predictions": predictions.events if predictions else 0,
    }


def _warnings(name: str, snapshot: Snapshot) -> list[dict[str, Any]]:
    """List the diagnostics of one model, and those of the topics or files that have its events."""
    return [
        warning_record(caveat)
        for caveat in snapshot.caveats
        if caveat.model in (None, name)
        and name in snapshot.models_of.get(caveat.topic or "", [name])
    ]


def _positive(model: ModelSnapshot) -> str | None:
    """Name the positive class, if a setting does or if the scores are those of one class."""
    whole, labels = model.windows[ALL], model.diagnosis.spec.labels
    has_one = labels.positive is not None or has_single_scores(whole.view.layout.total)
    if has_one and labels.positive_key in whole.view.classes:
        return labels.positive_key
    return whole.positive


def _fairness(counts: WindowSnapshot) -> Iterator[dict[str, Any]]:
    for segment, fairness in counts.fairness().items():
        figures = [
            {"title": metric.title, "about": metric.about, "value": value, "set_by": sentence}
            | {"is_difference": metric.name.endswith("difference")}
            for metric, value, sentence in fairness_rows(fairness)
        ]
        if (notes := list(fairness_notes(fairness))) or figures:
            yield {"segment": segment, "figures": figures, "notes": notes}


def matrix(report: Report, cell_limit: int) -> dict[str, Any]:
    """Give all cells of the confusion matrix, or only the worst if there are many classes."""
    cells = report.confusion
    if cells is None:
        return {"cell_limit": cell_limit}
    if len(cells) <= MAX_GRID_CLASSES:
        return {"cells": cells.tolist()}
    keys = "truth", "prediction", "count"  # classes are given by their index in the report
    worst = confusion.worst_confusions(cells, WORST_CONFUSIONS)
    return {"worst": [dict(zip(keys, cell, strict=True)) for cell in worst]}


def _segment(counts: WindowSnapshot, name: str) -> dict[str, Any]:
    """Give a column for each metric that is defined, with a row for each value that has events."""
    # Accuracy says little of the rarer of two classes, which is most often the one that matters.
    whole = counts.confusion(brief=0)
    rarer = int(whole.support.argmin()) if len(whole.classes) == 2 else None
    shown: dict[str, list[Any]] = {"value": [], "events": []}
    metrics: dict[str, list[float]] = {key: [] for key in _BY_SEGMENT}
    for values, stack in counts.stacks(name):  # Each number of a stack is an array by value.
        numbers = stack.values(brief=0)
        events, numbers["macro_f1"] = numbers["events"].astype(np.float64), numbers["macro"].f1
        if rarer is not None and numbers["classes"]:
            numbers |= {rate: numbers["per_class"][rate][rarer] for rate in _RATES}
        used = np.flatnonzero(events)
        shown["value"] += [values[index] for index in used.tolist()]
        shown["events"] += events[used].tolist()
        for key, column in metrics.items():
            column += np.broadcast_to(numbers.get(key, np.nan), events.shape)[used].tolist()
    shown |= {key: column for key, column in metrics.items() if not np.isnan(column).all()}
    rarer_name = None if rarer is None else counts.view.classes[rarer]
    return {"name": name, "class": rarer_name, "columns": shown}


def _alarms(alarms: Sequence[Alarm], history: History, snapshot: Snapshot) -> list[dict[str, Any]]:
    shown = zip(alarms, with_messages(alarms, snapshot.timed), strict=True)
    return [
        record | {"segment": alarm.segment, "end": alarm.end} | history.days_of(alarm)
        for alarm, record in shown
    ]


def _incident(incident: Incident, name: str, snapshot: Snapshot) -> dict[str, Any]:
    record = incident_record(incident, snapshot.timed)
    del record["findings"]
    return record | {
        "reason": describe(incident.findings[0], snapshot.timed, with_counts=False),
        "command": explain_command(snapshot, name, incident),
    }


def _accepting(name: str, drift: DriftSnapshot, now: float) -> dict[str, Any]:
    earlier_tags = list(map(toml_string, drift.earlier_tags))
    return {"lines": accepting_lines(name, drift, now), "earlier_tags": earlier_tags}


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
        "is_worth_comparing": drift.is_worth_comparing,
        "events": drift.events,
        "metrics": metrics,
        "inherited_from": drift.inherited_from,
    }


def _classes(report: Report, drift: DriftSnapshot | None) -> dict[str, list[Any]]:
    """Give the classes as columns, so that the keys aren't repeated a thousand times."""
    arrays: Mapping[str, Any] = report.per_class  # `view` filled it with arrays by field, not rows
    baseline = drift.baseline[1] if drift else {}  # the baseline's rates by class
    return {
        "name": report.classes,
        **{key: array.tolist() for key, array in arrays.items() if key not in _UNSHOWN_COLUMNS},
        "baseline_recall": [baseline.get(name, {}).get("recall") for name in report.classes],
    }
