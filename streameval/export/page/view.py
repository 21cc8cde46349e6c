"""What the page shows of one window of one model.

Users' names are values in lists, never keys: JavaScript puts keys that look like numbers first,
and gives `__proto__` a meaning. NaN is encoded as null.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from streameval.counts.windows.span import ALL
from streameval.drift.snapshot import DriftSnapshot
from streameval.engine.snapshot import Snapshot, WindowSnapshot
from streameval.export import terms
from streameval.export.alarm_text import with_messages
from streameval.export.json_report import join_totals, model_joins
from streameval.export.page.classes import at_fault, details
from streameval.export.page.delays import delays
from streameval.export.page.matrix import matrix
from streameval.export.page.segments import segment
from streameval.export.page.trend import trend
from streameval.join.activity import JoinActivity
from streameval.metrics.families.confusion import cohen_kappa
from streameval.metrics.report import OF_VALUES, POINTS, Report, report_of

_COMPARISONS = 10
_OF_SCORES = (
    *("roc_auc", "roc_auc_error_bound", "average_precision", "log_loss", "brier_score"),
    *("calibration_error", "best_f1", "best_f1_threshold", "estimated_accuracy"),
    *("top_k_accuracy", "threshold_curve", "reliability_curve"),
)
_CLASS_COLUMNS = (
    *("support", *(term.key for term in (*terms.COUNTS, *terms.RATES))),
    *("precision_lower_bound", "precision_upper_bound", "recall_lower_bound", "recall_upper_bound"),
)


def view(snapshot: Snapshot, name: str, window: str, classes: Sequence[str] = ()) -> dict[str, Any]:
    """It has the details of these `classes`, and of those at fault."""
    model = snapshot.models[name]
    counts, drift = model.windows[window], model.drift
    report, charged = report_of(counts.values()), at_fault(model)
    groups = filter(None, ([own["name"] for own in charged], classes))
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
        "refusals": [own.to_dict() for own in snapshot.refusals_of(name, window)],
        "multi_label": report.samples is not None,
        "weighted": counts.is_weighted,
        "metrics": _headline(report),
        "averages": _averages(report),
        "money": _money(report),
        "baseline": _baseline(drift) if drift else None,
        "classes": _classes(report, drift),
        "at_fault": charged,
        "details": [details(model, window, snapshot, names) for names in groups],
        "matrix": matrix(report, counts.view.detail.matrix_classes),
        "trend": trend(model, window, snapshot),
        "scores": _scores(report) if "estimated_accuracy" in model.windows[ALL].numbers() else None,
        "segments": [segment(counts, own) for own, values in counts.segments.items() if values],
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
        "predictions": made.events if (made := model.windows[ALL].predictions()) else 0,
    }


def _comparisons(snapshot: Snapshot, name: str) -> list[dict[str, Any]]:
    """Its own, and then those of its challengers."""
    found = [
        {"model": challenger, **own.comparison.to_dict()}
        for challenger, own in snapshot.models.items()
        if own.comparison and name in (challenger, own.comparison.champion)
    ]
    return sorted(found, key=lambda own: own["model"] != name)[:_COMPARISONS]


def _versions(snapshot: Snapshot, name: str) -> list[dict[str, Any]]:
    if not (version := snapshot.models[name].version):
        return []
    return [
        {
            "model": model,
            "serving": own.version.is_serving,
            "events": own.windows[ALL].view.pairs,
            "accuracy": own.windows[ALL].numbers().get("accuracy"),
            "last_event": own.last_event,
            "inherited_from": own.drift.inherited_from if own.drift else None,
        }
        for model, own in snapshot.models.items()
        if own.version and own.version.name == version.name
    ]


def _headline(report: Report) -> dict[str, float]:
    return {
        "accuracy": report.accuracy,
        "accuracy_lower_bound": report.accuracy_lower_bound,
        "accuracy_upper_bound": report.accuracy_upper_bound,
        "balanced_accuracy": report.balanced_accuracy,
        "macro_f1": report.macro.f1,
        "mcc": report.mcc,
        "cohen_kappa": report.cohen_kappa,
        "micro_f1": report.micro.f1,
        "hamming_loss": report.hamming_loss,
        "samples_f1": report.samples.f1 if report.samples else math.nan,
        "cost": report.cost,
        "cost_per_event": report.cost_per_event,
    }


def _averages(report: Report) -> list[dict[str, Any]]:
    found = ((name, getattr(report, name)) for name in ("micro", "macro", "weighted", "samples"))
    return [{"name": name, **vars(own)} for name, own in found if own]


def _money(report: Report) -> dict[str, Any]:
    points = [
        {"kind": name.removeprefix("recall_at_"), "at": text, **vars(point)}
        for name in POINTS
        for text, point in (getattr(report, name) or {}).items()
    ]
    names = "best_cost", "best_cost_threshold", "events_without_value"
    return {"points": points, **{name: getattr(report, name) for name in names}}


def _scores(report: Report) -> dict[str, Any]:
    return {name: getattr(report, name) for name in _OF_SCORES}


def _segment_alarms(drift: DriftSnapshot, timed: bool) -> list[dict[str, Any]]:
    alarms = [alarm for own in drift.segment_alarms.values() for alarm in own]
    shown = zip(alarms, with_messages(alarms, timed), strict=True)
    return [own | {"segment": alarm.segment} for alarm, own in shown]


def _join(join: JoinActivity, name: str, counts: WindowSnapshot) -> dict[str, Any]:
    made = counts.predictions()
    return {
        **join_totals(join),
        **model_joins(join.of(name)),
        "made": made and {**made._asdict(), "per_class": list(made.per_class.values())},
    }


def _baseline(drift: DriftSnapshot) -> dict[str, Any]:
    usual = drift.baseline[0] | {"cohen_kappa": drift.of_one_label(cohen_kappa)}
    return {
        "complete": drift.complete,
        "events": drift.events,
        "metrics": usual,
        "inherited_from": drift.inherited_from,
    }


def _classes(report: Report, drift: DriftSnapshot | None) -> dict[str, list[Any]]:
    """As columns, so that the keys aren't repeated for each of a thousand classes."""
    found: Mapping[str, Any] = report.per_class  # here it has columns
    usual = drift.baseline[1] if drift else {}
    columns = [column for column in (*_CLASS_COLUMNS, *OF_VALUES) if column in found]
    return {
        "name": report.classes,
        **{column: found[column].tolist() for column in columns},
        "baseline_recall": [usual.get(name, {}).get("recall") for name in report.classes],
    }
