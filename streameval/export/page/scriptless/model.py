"""One model's tables."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from streameval.counts.windows.span import format_duration
from streameval.export import terms
from streameval.export.digits import amount, threshold
from streameval.export.page.scriptless.markup import (
    Html,
    count,
    element,
    is_known,
    joined,
    moment,
    named,
    ratio,
    table,
)
from streameval.metrics.report import OF_VALUES

#: A longer table has only its worst rows.
MAX_ROWS = 50
_METRICS = {
    "balanced_accuracy": "Balanced accuracy",
    "macro_f1": "Macro F1",
    "mcc": "MCC",
    "cohen_kappa": "Cohen's kappa",
    "samples_f1": "Samples F1",
    "hamming_loss": "Hamming loss",
    "roc_auc": "ROC AUC",
    "average_precision": "Average precision",
    "log_loss": "Log loss",
    "brier_score": "Brier score",
    "calibration_error": "Calibration error",
    "estimated_accuracy": "Estimated accuracy",
}
_View = Mapping[str, Any]


def model(view: _View, timed: bool) -> Html:
    parts = [element("h2", named(view["model"])), *_incidents(view, timed)]
    if not view["events"]:
        waiting = f"{count(view['predictions'])} predictions, and none has a label."
        return joined([*parts, element("p.nothing", waiting)])
    for section in (_metrics, _classes, _matrix, _money, _comparisons, _segments, _delays):
        parts += section(view)
    return joined(parts)


def _rows(columns: Mapping[str, Sequence[Any]]) -> list[dict[str, Any]]:
    return [dict(zip(columns, own, strict=True)) for own in zip(*columns.values(), strict=True)]


def _titled(title: str, shown: int, total: int) -> Html:
    return element("h3", title, f": the worst {shown} of {total:,}" if shown < total else "")


def _incidents(view: _View, timed: bool) -> Iterator[Html]:
    alarms = [*view["alarms"], *view["segment_alarms"], *view["shifts"]]
    alarms.sort(key=lambda own: (own["cleared"] is not None, -own["detected"]))
    rows = [
        [
            own["message"],
            moment(own["onset"], timed),
            "still going" if own["cleared"] is None else moment(own["cleared"], timed),
        ]
        for own in alarms[:MAX_ROWS]
    ]
    if rows:
        yield _titled("Alarms and shifts", len(rows), len(alarms))
        yield table(["What happened", "Began", "Ended"], rows)


def _metrics(view: _View) -> Iterator[Html]:
    found = view["metrics"] | (view["scores"] or {})
    bounds = " to ".join(ratio(found[f"accuracy_{end}_bound"]) for end in ("lower", "upper"))
    rows = [
        ["Events", count(view["events"])],
        ["Exact match" if view["multi_label"] else "Accuracy", ratio(found["accuracy"])],
        [f"Its {100 * view['confidence_level']:g}% interval", bounds],
        *(
            [title, ratio(found[key])]
            for key, title in _METRICS.items()
            if is_known(found.get(key))
        ),
    ]
    if is_known(found.get("best_f1")):
        rows.append(
            [f"Best F1, at {threshold(found['best_f1_threshold'])}", ratio(found["best_f1"])]
        )
    yield table(["Metric", "Value"], rows)


def _classes(view: _View) -> Iterator[Html]:
    rows = every = _rows(view["classes"])
    if len(every) > MAX_ROWS:
        rows = sorted(every, key=lambda row: -row["fn"] - row["fp"])[:MAX_ROWS]
    yield _titled("Tags" if view["multi_label"] else "Classes", len(rows), len(every))
    if view["weighted"]:
        yield element("p.about", terms.WEIGHTED)
    headings = [
        joined([term.name, element("small", " ", term.meaning)])
        for term in (*terms.COUNTS, *terms.RATES)
    ]
    lines = (
        [
            named(row["name"]),
            *(count(row[term.key]) for term in terms.COUNTS),
            *(ratio(row[term.key]) for term in terms.RATES),
        ]
        for row in rows
    )
    yield table(["Tag" if view["multi_label"] else "Class", *headings], lines)


def _matrix(view: _View) -> Iterator[Html]:
    names, matrix = list(map(named, view["classes"]["name"])), view["matrix"]
    if "cells" in matrix:
        yield element("h3", "Confusion matrix")
        rows = zip(names, matrix["cells"], strict=True)
        yield table(["True \\ predicted", *names], ([name, *map(count, own)] for name, own in rows))
    elif matrix.get("worst"):
        yield element("h3", "Worst confusions")
        pairs = (
            [names[own["truth"]], names[own["prediction"]], count(own["count"])]
            for own in matrix["worst"]
        )
        yield table(
            ["True", "Predicted", "Weight" if view["weighted"] else "Count"], pairs, texts=2
        )


def _money(view: _View) -> Iterator[Html]:
    metrics, money = view["metrics"], view["money"]
    if is_known(metrics["cost"]):
        rows = [
            ["In all", amount(metrics["cost"])],
            ["Per event", amount(metrics["cost_per_event"])],
        ]
        if is_known(money["best_cost"]):
            title = f"Least possible, at {threshold(money['best_cost_threshold'])}"
            rows.append([title, amount(money["best_cost"])])
        yield element("h3", "Cost")
        yield table(["Cost", "Amount"], rows)
    if "total_value" in view["classes"]:
        every = sorted(_rows(view["classes"]), key=lambda row: -row["missed_value"])
        rows = [
            [named(row["name"]), *(amount(row[key]) for key in OF_VALUES)]
            for row in every[:MAX_ROWS]
        ]
        yield _titled("Value", len(rows), len(every))
        yield table(["Class", "Total", "Missed", "Wrongly flagged"], rows)
    if money["points"]:
        limits = {"fpr": "False positive rate up to", "precision": "Precision at least"}
        rows = [
            [
                f"{limits[own['kind']]} {own['at']}",
                ratio(own["recall"]),
                threshold(own["threshold"]),
            ]
            for own in money["points"]
        ]
        yield element("h3", "Operating points")
        yield table(["Limit", "Recall", "Threshold"], rows)


def _comparisons(view: _View) -> Iterator[Html]:
    keys = "accuracy", "champion_accuracy", "accuracy_difference"
    rows = [
        [
            named(own["model"]),
            named(own["champion"]),
            own["verdict"],
            *(ratio(own[k]) for k in keys),
        ]
        for own in view["comparisons"]
    ]
    if rows:
        headings = "Challenger", "Champion", "Verdict", "Accuracy", "Champion's", "Difference"
        yield element("h3", "Comparisons")
        yield table(headings, rows, texts=3)


def _segments(view: _View) -> Iterator[Html]:
    for segment in view["segments"]:
        columns, rarer = segment["columns"], segment["class"]
        titles = {"accuracy": "Accuracy", "recall": f"Recall of {rarer}"} | {
            key: _METRICS[key] for key in ("macro_f1", "mcc", "hamming_loss", "roc_auc")
        }
        keys = [key for key in titles if key in columns]
        every = sorted(_rows(columns), key=lambda row: row.get("accuracy_upper_bound", 1))
        rows = [
            [named(row["value"]), count(row["events"]), *(ratio(row[key]) for key in keys)]
            for row in every[:MAX_ROWS]
        ]
        yield _titled(f"By {segment['name']}", len(rows), len(every))
        yield table(["Value", "Events", *(titles[key] for key in keys)], rows)


def _delays(view: _View) -> Iterator[Html]:
    rows = [
        [format_duration(own["up_to"]) if own["up_to"] else "any time", ratio(own["share"])]
        for own in view["delays"]
    ]
    if rows:
        yield element("h3", "Late labels")
        yield table(["Labelled within", "Share of the predictions"], rows)
