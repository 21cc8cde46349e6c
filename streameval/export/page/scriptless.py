"""A saved report as plain HTML tables, for where no script runs, such as the preview of a mail.

An *alarm* says that a model makes more mistakes than in its baseline, and a *shift* that its
predictions or scores have changed. A *segment* is an attribute of events, such as their region.
If the input has no times, `timed` is false, and an event's number stands for its time.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from streameval.counts.windows.span import ALL, format_duration
from streameval.engine.model_state import State
from streameval.export import terms
from streameval.export.digits import amount, threshold
from streameval.export.page.markup import (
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
from streameval.metrics.families.values import OF_VALUES
from streameval.metrics.family import Metric

#: A longer table has only its worst rows.
MAX_ROWS = 50
#: One window of one model, from `view.view`. `classes` is a table, as a dict of columns. `metrics`,
#: `scores` and `money` map metrics' names to values. `refusals` says why any numbers are withheld.
_View = Mapping[str, Any]


def summary(data: dict[str, Any]) -> Html:
    """Write the all-time numbers: a table of all models, a card for each, and the rejected input.

    `data` is from `saved_data`. Its `views` has a `_View` for each model and window. Its `fleets`
    has a row for each model, by window. Its `guesses` says in sentences what was assumed of input.
    """
    views = {view["model"]: view for view in data["views"] if view["window"] == ALL}
    rows = [row for fleet in data["fleets"] if fleet["window"] == ALL for row in fleet["rows"]]
    hidden = {  # a model whose numbers are all withheld has no classes, and gets no card
        name for name, view in views.items() if view["refusals"] and not view["classes"]["name"]
    }
    shown = [row for row in rows if row["name"] not in hidden]
    cards = [
        joined(_opening(data, rows)),
        *(_model(views[row["name"]], data["timed"]) for row in shown),
        joined(_rejects(data)),
    ]
    return joined(element("section.card.full.scriptless", card) for card in cards)


def _opening(data: dict[str, Any], rows: list[dict[str, Any]]) -> Iterator[Html]:
    yield element("h1", "streameval report")
    until = f", up to {moment(data['time'], True)}" if data["timed"] and rows else ""
    yield element(
        "p.about",
        f"Of {', '.join(data['sources'])}{until}. ",
        "Opened in a browser, this file also has charts, other windows and a view of each class.",
    )
    for warning in sorted(data["warnings"], key=lambda warning: not warning["grave"]):
        tone, title = (
            ("bad", "Most events are rejected") if warning["grave"] else ("warn", "Warning")
        )
        tone, title = ("bad", "Numbers withheld") if warning["withholds"] else (tone, title)
        subject = warning["model"] or warning["topic"]
        about = [named(subject), ": "] if subject else []
        yield element(
            f"p.notice.{tone}", element("b", f"{title}. "), *about, warning["message"], "."
        )
    for row in rows:
        if row["reason"] and row["state"] != "misread":  # a warning above has that reason
            words = _badge(row["state"]), " ", named(row["name"]), ": ", row["reason"], "."
            yield element(f"p.notice.{terms.TONES[row['state']]}", *words)
    if not rows:
        yield element("p.nothing", "Nothing was counted.")
        return
    headings = "Model", "State", "Alarms", "Shifts", "Warnings", "Accuracy", "Baseline", "Events"
    yield table(headings, map(_fleet_row, rows), texts=2)


def _badge(state: State) -> Html:
    return element(f"span.badge.{terms.TONES[state]}", state)


def _fleet_row(row: dict[str, Any]) -> list[str]:
    return [
        named(row["name"]),
        _badge(row["state"]),
        *(count(row[key]) for key in ("alarms", "shifts", "warnings")),
        *(ratio(row[key]) for key in ("accuracy", "baseline")),
        count(row["events"]),
    ]


def _rejects(data: dict[str, Any]) -> Iterator[Html]:
    yield element("h2", "Rejects")
    if not data["rejected"]:
        yield element("p.about", "Nothing was rejected.")
    else:
        yield element("p.about", "Input that could not be counted. It is in no metric.")
        reasons = ([row["reason"], count(row["count"])] for row in data["rejected"])
        yield table(["Reason", "Count"], reasons)
    if examples := [[_place(row), row["detail"]] for row in data["latest_rejects"]]:
        yield table(["Example", "What was wrong"], examples, texts=2)
    yield from (element("p.about", text, ".") for text in data["guesses"])


def _place(reject: dict[str, Any]) -> str:
    if "file" in reject:
        return f"{reject['file']}, line {reject['line']}"
    return f"{reject['topic']}, partition {reject['partition']}, offset {reject['offset']}"


def _model(view: _View, timed: bool) -> Html:
    parts = [element("h2", named(view["model"])), *_incidents(view, timed)]
    if not view["events"]:
        waiting = f"{count(view['predictions'])} predictions, and none has a label."
        return joined([*parts, element("p.nothing", waiting)])
    for section in (_metrics, _classes, _matrix, _money, _comparisons, _segments, _delays):
        parts += section(view)
    return joined(parts)


def _rows(columns: Mapping[str, Sequence[Any]]) -> list[dict[str, Any]]:
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _titled(title: str, shown: int, total: int) -> Html:
    return element("h3", title, f": the worst {shown} of {total:,}" if shown < total else "")


def _incidents(view: _View, timed: bool) -> Iterator[Html]:
    alarms = [*view["alarms"], *view["segment_alarms"], *view["shifts"]]
    alarms.sort(key=lambda alarm: (alarm["cleared"] is not None, -alarm["detected"]))
    rows = [
        [
            alarm["message"],
            moment(alarm["onset"], timed),
            "still going" if alarm["cleared"] is None else moment(alarm["cleared"], timed),
        ]
        for alarm in alarms[:MAX_ROWS]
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
    ]
    scores = sorted(terms.titled("scores"), key=lambda metric: bool(terms.threshold_of(metric)))
    rows += _known(terms.HEADLINE[1:], found)  # the first is the accuracy, which has its row
    if is_known(found["samples_f1"]):
        rows.append(["Samples F1", ratio(found["samples_f1"])])
    rows += _known([*terms.OF_TAGS, *scores], found)
    yield table(["Metric", "Value"], rows)


def _known(metrics: Sequence[Metric], values: _View) -> list[list[str]]:
    return [_row(m.title, m, values) for m in metrics if is_known(values.get(m.name))]


def _row(title: str, metric: Metric, values: _View) -> list[str]:
    if name := terms.threshold_of(metric):
        title = f"{title}, at {threshold(values[name])}"
    return [title, (amount if metric.unit == "amount" else ratio)(values[metric.name])]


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
        yield table(["True \\ predicted", *names], ([name, *map(count, row)] for name, row in rows))
    elif matrix.get("worst"):
        yield element("h3", "Worst confusions")
        pairs = (
            [names[row["truth"]], names[row["prediction"]], count(row["count"])]
            for row in matrix["worst"]
        )
        yield table(
            ["True", "Predicted", "Weight" if view["weighted"] else "Count"], pairs, texts=2
        )


def _money(view: _View) -> Iterator[Html]:
    money = view["metrics"] | view["money"]
    if is_known(money["cost"]):
        rows = [
            _row(terms.under_cost(metric).capitalize(), metric, money)
            for metric in terms.OF_COSTS
            if not terms.threshold_of(metric) or is_known(money[metric.name])
        ]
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
            [f"{limits[p['kind']]} {p['at']}", ratio(p["recall"]), threshold(p["threshold"])]
            for p in money["points"]
        ]
        yield element("h3", "Operating points")
        yield table(["Limit", "Recall", "Threshold"], rows)


def _comparisons(view: _View) -> Iterator[Html]:
    keys = "accuracy", "champion_accuracy", "accuracy_difference"
    rows = [
        [named(c["model"]), named(c["champion"]), c["verdict"], *(ratio(c[key]) for key in keys)]
        for c in view["comparisons"]
    ]
    if rows:
        headings = "Challenger", "Champion", "Verdict", "Accuracy", "Champion's", "Difference"
        yield element("h3", "Comparisons")
        yield table(headings, rows, texts=3)


def _segments(view: _View) -> Iterator[Html]:
    metrics = *terms.HEADLINE, *terms.OF_TAGS, *terms.OF_SCORES
    for segment in view["segments"]:
        columns, rarer = segment["columns"], segment["class"]  # the rarer of two classes, or None
        titles = {"accuracy": "Accuracy", "recall": f"Recall of {rarer}"}
        # There is room only for the few main metrics, which are declared with `is_key`.
        titles |= {metric.name: metric.title for metric in metrics if metric.is_key}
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
        [format_duration(row["up_to"]) if row["up_to"] else "any time", ratio(row["share"])]
        for row in view["delays"]
    ]
    if rows:
        yield element("h3", "Late labels")
        yield table(["Labelled within", "Share of the predictions"], rows)
