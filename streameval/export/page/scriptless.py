"""A saved report as plain HTML tables, for where no script runs, such as the preview of a mail.

An *alarm* says that a model makes more mistakes than in its baseline, and a *shift* that its
predictions or scores have changed. A *segment* is an attribute of events, such as their region.
If the input has no times, `timed` is false, and an event's number stands for its time.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from streameval.counts.windows.span import ALL, format_duration
from streameval.export import terms
from streameval.export.digits import amount, threshold
from streameval.export.page.markup import (
    UNDEFINED,
    Html,
    count,
    element,
    joined,
    moment,
    named,
    ratio,
    table,
)
from streameval.metrics.families.values import OF_VALUES
from streameval.metrics.family import Metric

#: A longer table is cut to this many rows, and its title says which.
MAX_ROWS = 50
#: A JSON object of the page's data, which the script reads too.
_Record = Mapping[str, Any]
_Row = Sequence[str]


def summary(data: _Record) -> Html:
    """Write the all-time numbers: a table of all models, a card for each, and the rejected input.

    `data` is from `saved_data`. Its `views` has the numbers of each model and window, and its
    `fleets` a table of the models for each window.
    """
    views = {view["model"]: view for view in data["views"] if view["window"] == ALL}
    fleet: _Record = next((fleet for fleet in data["fleets"] if fleet["window"] == ALL), {})
    models = fleet.get("rows", [])
    histories = {history["model"]: history for history in data["histories"]}
    cards = [_opening(data, models, fleet.get("verdicts", []))]
    for view in (views[model["name"]] for model in models):
        is_all_withheld = view["refusals"] and not view["classes"]["name"]
        if not is_all_withheld:
            cards.append(_model(view, histories[view["model"]], data["timed"]))
    cards.append(_rejects(data))
    return joined(element("section.card.full.scriptless", *card) for card in cards)


def _opening(data: _Record, models: list[_Record], verdicts: list[_Record]) -> Iterator[Html]:
    yield element("h1", "streameval report")
    until = f", up to {moment(data['time'], True)}" if data["timed"] and models else ""
    more = "Opened in a browser, this file also has charts, other windows and a view of each class."
    yield element("p.about", f"Of {', '.join(data['sources'])}{until}. {more}")
    for row in verdicts:
        word = element("b", f"{row['verdict'].capitalize()}: ")
        names = named(row["model"]), " against ", named(row["champion"])
        notice = f"div.notice.{terms.VERDICT_TONES[row['verdict']]}"
        yield element(notice, element("h2", word, *names), element("p", row["reason"]))
    for warning in sorted(data["warnings"], key=lambda warning: not warning["grave"]):
        title = "Most events are rejected" if warning["grave"] else "Warning"
        title = "Numbers withheld" if warning["withholds"] else title
        title = "Error: no verdict" if warning["code"] == "unknown_champion" else title
        subject = warning["model"] or warning["topic"]
        about = [named(subject), ": "] if subject else []
        notice = "p.notice.warn" if title == "Warning" else "p.notice.bad"
        yield element(notice, element("b", f"{title}. "), *about, warning["message"], ".")
    rows = []
    for model in models:
        name, tone = named(model["name"]), terms.TONES[model["state"]]
        badge = element(f"span.badge.{tone}", model["state"])
        if model["reason"] and model["state"] != "misread":  # a warning above has that reason
            yield element(f"p.notice.{tone}", badge, " ", name, ": ", model["reason"], ".")
        incidents = (count(model[key]) for key in ("alarms", "shifts", "warnings"))
        accuracies = ratio(model["accuracy"]), ratio(model["baseline"])
        rows.append([name, badge, *incidents, *accuracies, count(model["events"])])
    headings = "Model", "State", "Alarms", "Shifts", "Warnings", "Accuracy", "Baseline", "Events"
    yield table(headings, rows, texts=2) if rows else element("p.nothing", "Nothing was counted.")


def _rejects(data: _Record) -> Iterator[Html]:
    yield element("h2", "Rejects")
    if reasons := [[row["reason"], count(row["count"])] for row in data["rejected"]]:
        yield element("p.about", "Input that could not be counted. It is in no metric.")
        yield table(["Reason", "Count"], reasons)
    else:
        yield element("p.about", "Nothing was rejected.")
    if examples := [[_origin(row), row["detail"]] for row in data["latest_rejects"]]:
        yield table(["Example", "What was wrong"], examples, texts=2)
    yield from (element("p.about", text, ".") for text in data["guesses"])


def _origin(reject: _Record) -> str:
    if "file" in reject:
        return f"{reject['file']}, line {reject['line']}"
    return f"{reject['topic']}, partition {reject['partition']}, offset {reject['offset']}"


def _model(view: _Record, history: _Record, timed: bool) -> Iterator[Html]:
    yield element("h2", named(view["model"]))
    yield from _history(history)
    yield from _incidents(view, timed)
    if not view["events"]:
        waiting = f"{count(view['predictions'])} predictions, and none has a label."
        yield element("p.nothing", waiting)
        yield from _fairness(view)
        return
    for section in (
        _comparison,
        _metrics,
        _classes,
        _matrix,
        _money,
        _segments,
        _fairness,
        _delays,
    ):
        yield from section(view)


def _records(columns: Mapping[str, Sequence[Any]]) -> list[_Record]:
    """Turn a table that is a dict of columns into a dict for each row."""
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _cut_title(title: str, total: int, which: str = "worst") -> Html:
    cut = f": the {which} {MAX_ROWS} of {total:,}" if total > MAX_ROWS else ""
    return element("h3", title, cut)


def _titled(title: str, headings: _Row, rows: Sequence[_Row], texts: int = 1) -> list[Html]:
    """Write a table under its title, or nothing if it has no rows."""
    return [element("h3", title), table(headings, rows, texts)] if rows else []


def _history(history: _Record) -> Iterator[Html]:
    if not (points := history["points"]):
        return
    unit, rare = history["unit"], history["rare_class"]
    titles = {"accuracy": "Accuracy"}
    if rare is not None:
        titles |= {"recall": f"Recall of {rare}", "precision": f"Precision of {rare}"}
    rows = []
    for point in points[::-1][:MAX_ROWS]:
        state = point["state"] + (", alarm" if point["has_alarm"] else "")
        made = UNDEFINED if point["predictions"] is None else count(point["predictions"])
        numbers = (ratio(point.get(key)) for key in titles)
        rows.append([point["name"], state, *numbers, made, ratio(point["labelled_ratio"])])
    yield _cut_title(f"Quality by {unit} of prediction", len(points), "most recent")
    caution = "What is not settled has more labels to come, so its numbers may be far off."
    yield element("p.about", f"{history['progress']} {caution}".strip())
    headings = f"{unit.capitalize()} ({history['zone']})", "State", *titles.values()
    yield table([*headings, "Predictions", "Share labelled"], rows, texts=2)


def _incidents(view: _Record, timed: bool) -> Iterator[Html]:
    if incidents := view["incidents"][::-1]:
        yield _cut_title("Incidents", len(incidents), "most recent")
        firsts = [
            [each["message"], moment(each["start"], timed), _end(each["end"], timed)]
            for each in incidents[:MAX_ROWS]
        ]
        yield table(["First finding", "Began", "Ended"], firsts)
    alarms = [*view["alarms"], *view["segment_alarms"], *view["shifts"]]
    alarms.sort(key=lambda alarm: (alarm["cleared"] is not None, -alarm["detected"]))
    rows = []
    for alarm in alarms[:MAX_ROWS]:
        began = alarm.get("first_day") or moment(alarm["onset"], timed)
        rows.append([alarm["message"], began, alarm.get("last_day") or _end(alarm["end"], timed)])
    if rows:
        yield _cut_title("Alarms and shifts", len(alarms), "most recent")
        yield table(["What happened", "Began", "Ended"], rows)


def _end(time: float | None, timed: bool) -> str:
    return "still going" if time is None else moment(time, timed)


def _metrics(view: _Record) -> Iterator[Html]:
    numbers = view["metrics"]
    bounds = " to ".join(ratio(numbers[f"accuracy_{end}_bound"]) for end in ("lower", "upper"))
    rows = [
        ["Events", count(view["events"])],
        ["Exact match" if view["multi_label"] else "Accuracy", ratio(numbers["accuracy"])],
        [f"Its {100 * view['confidence_level']:g}% interval", bounds],
    ]
    scores = sorted(terms.titled("scores"), key=lambda metric: bool(terms.threshold_of(metric)))
    others = *terms.HEADLINE[1:], terms.SAMPLES_F1, *terms.OF_TAGS, *scores  # all but the accuracy
    for metric in terms.defined(others, numbers):
        rows.append(_metric_row(metric.title, metric, numbers))
    yield table(["Metric", "Value"], rows)


def _metric_row(title: str, metric: Metric, numbers: Mapping[str, float]) -> list[str]:
    if name := terms.threshold_of(metric):
        title = f"{title}, at {threshold(numbers[name])}"
    return [title, (amount if metric.unit == "amount" else ratio)(numbers[metric.name])]


def _classes(view: _Record) -> Iterator[Html]:
    classes = _records(view["classes"])
    if len(classes) > MAX_ROWS:
        classes.sort(key=lambda row: -row["fn"] - row["fp"])
    yield _cut_title("Tags" if view["multi_label"] else "Classes", len(classes))
    if view["weighted"]:
        yield element("p.about", terms.WEIGHTED)
    headings = ["Tag" if view["multi_label"] else "Class"]
    for term in (*terms.COUNTS, *terms.RATES):
        headings.append(joined([term.name, element("small", " ", term.meaning)]))
    rows = []
    for row in classes[:MAX_ROWS]:
        counts = (count(row[term.key]) for term in terms.COUNTS)
        rows.append([named(row["name"]), *counts, *(ratio(row[term.key]) for term in terms.RATES)])
    yield table(headings, rows)


def _matrix(view: _Record) -> list[Html]:
    names, matrix = list(map(named, view["classes"]["name"])), view["matrix"]
    if "cells" in matrix:
        rows = [[names[row], *map(count, cells)] for row, cells in enumerate(matrix["cells"])]
        return _titled("Confusion matrix", ["True \\ predicted", *names], rows)
    worst = matrix.get("worst", ())
    rows = [[names[row["truth"]], names[row["prediction"]], count(row["count"])] for row in worst]
    headings = "True", "Predicted", "Weight" if view["weighted"] else "Count"
    return _titled("Worst confusions", headings, rows, texts=2)


def _money(view: _Record) -> Iterator[Html]:
    """Write the costs, the events' values by class, and the recall at each of the user's limits."""
    numbers = view["metrics"]
    if not math.isnan(numbers["cost"]):
        costs = terms.cost_rows(numbers).items()
        rows = [_metric_row(title.capitalize(), metric, numbers) for title, metric in costs]
        yield from _titled("Cost", ["Cost", "Amount"], rows)
        if view["why_no_threshold"]:
            yield element("p.about", view["why_no_threshold"])
    if "total_value" in view["classes"]:
        classes = sorted(_records(view["classes"]), key=lambda row: -row["missed_value"])
        worst = classes[:MAX_ROWS]
        rows = [[named(row["name"]), *(amount(row[key]) for key in OF_VALUES)] for row in worst]
        yield _cut_title("Value", len(classes))
        yield table(["Class", "Total", "Missed", "Wrongly flagged"], rows)
    points = view["points"]
    rows = [[row["limit"], ratio(row["recall"]), threshold(row["threshold"])] for row in points]
    yield from _titled("Operating points", ["Limit", "Recall", "Threshold"], rows)


def _comparison(view: _Record) -> Iterator[Html]:
    """Write a challenger's numbers. Its champion's card doesn't repeat them."""
    for result in (each for each in view["comparisons"] if each["model"] == view["model"]):
        rows = []
        for row in result["measures"]:
            lost = [" ", element("span.badge.bad", "lost")] if row["is_lost"] else []
            title = joined([row["title"][0].upper(), row["title"][1:], *lost])
            change = joined([row["difference"], element("small", " ", row["interval"])])
            rows.append([title, row["champion"], row["challenger"], change])
        interval = element("small", f" {100 * view['confidence_level']:g}% interval")
        headings = "Measure", "Champion", "Challenger", joined(["Difference", interval])
        yield from _titled(f"Against {result['champion']}", headings, rows)


def _fairness(view: _Record) -> Iterator[Html]:
    for each in view["fairness"]:
        yield element("h3", f"Fairness by {each['segment']}")
        rows = [
            [
                joined([row["title"], element("small", " ", row["about"])]),
                row["set_by"],
                ratio(row["value"]),
            ]
            for row in each["figures"]
        ]
        if rows:
            yield table(["Figure", "Set by", "Value"], rows, texts=2)
        yield from (element("p.about", note) for note in each["notes"])


def _segments(view: _Record) -> Iterator[Html]:
    metrics = *terms.HEADLINE, *terms.OF_TAGS, *terms.OF_SCORES
    for segment in view["segments"]:
        columns, rarer = segment["columns"], segment["class"]  # the rarer of two classes, or None
        titles = {"accuracy": "Accuracy", "recall": f"Recall of {rarer}"}
        # There is room only for the few main metrics, which are declared with `is_key`.
        titles |= {metric.name: metric.title for metric in metrics if metric.is_key}
        keys = [key for key in titles if key in columns]
        values = sorted(_records(columns), key=lambda row: row.get("accuracy_upper_bound", 1))
        rows = [
            [named(row["value"]), count(row["events"]), *(ratio(row[key]) for key in keys)]
            for row in values[:MAX_ROWS]
        ]
        yield _cut_title(f"By {segment['name']}", len(values))
        yield table(["Value", "Events", *(titles[key] for key in keys)], rows)


def _delays(view: _Record) -> list[Html]:
    rows = [
        [format_duration(row["up_to"]) if row["up_to"] else "any time", ratio(row["share"])]
        for row in view["delays"]
    ]
    return _titled("Late labels", ["Labelled within", "Share of the predictions"], rows)
