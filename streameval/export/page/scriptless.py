"""A saved report as plain HTML tables, for where no script runs, such as the preview of a mail.

An *alarm* says that a model makes more mistakes than in its baseline, and a *shift* that its
predictions or scores have changed. A *segment* is an attribute of events, such as their region.
If the input has no times, `timed` is false, and an event's number stands for its time.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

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
    points,
    rate,
    ratio,
    table,
)
from streameval.metrics.families.values import OF_VALUES
from streameval.metrics.family import Metric

#: A longer table is cut to this many rows, and its title says which. So it is in `print.css`.
MAX_ROWS = 50
#: With more classes than this, the page's script too lists the most missed first.
_FEW_CLASSES = 25
#: Where one class has more of the events than this, segments are ranked by balanced accuracy.
_DOMINANT_SHARE = 0.9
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
    shown = [views[model["name"]] for model in models]
    shown = [view for view in shown if view["classes"]["name"] or not view["refusals"]]
    cards = [_opening(data, models, fleet.get("verdicts", []))]
    cards += [_model(view, histories[view["model"]], data["timed"]) for view in shown]
    if data["rejected"] or data["guesses"]:
        cards.append(_input(data))
    return joined(element("section.card.full.scriptless", *card) for card in cards)


def _opening(data: _Record, models: list[_Record], verdicts: list[_Record]) -> Iterator[Html]:
    yield element("h1", "streameval report")
    until = f", up to {moment(data['time'], True)}" if data["timed"] and models else ""
    more = "Opened in a browser, this file also has charts, other windows and a view of each class."
    origin = f"Of {', '.join(data['sources'])}{until}, written on {data['written']}."
    yield element("p.about", f"{origin} {more}")
    labels = {model["name"]: named(model["label"]) for model in models}
    troubles = list(_troubles(data["warnings"], models, labels))
    judged = list(_verdicts(verdicts, labels))
    is_sick = any(terms.TONES[model["state"]] == "bad" or model["incidents"] for model in models)
    yield from [*troubles, *judged] if is_sick else [*judged, *troubles]
    yield _models(models) if models else element("p.nothing", "Nothing was counted.")


def _verdicts(verdicts: list[_Record], labels: Mapping[str, Html]) -> Iterator[Html]:
    for row in verdicts:
        word = element("b", f"{row['verdict'].capitalize()}: ")
        names = labels[row["model"]], " against ", labels.get(row["champion"], row["champion"])
        notice = f"div.notice.{terms.VERDICT_TONES[row['verdict']]}"
        yield element(notice, element("h2", word, *names), element("p", row["reason"]))


def _troubles(
    warnings: list[_Record], models: list[_Record], labels: Mapping[str, Html]
) -> Iterator[Html]:
    for warning in sorted(warnings, key=lambda warning: not warning["grave"]):
        title = "Most events are rejected" if warning["grave"] else "Warning"
        title = "Numbers withheld" if warning["withholds"] else title
        title = "Error: no verdict" if warning["code"] == "unknown_champion" else title
        subject = warning["model"] or warning["topic"]
        about = [labels.get(subject) or named(subject), ": "] if subject else []
        notice = "p.notice.warn" if title == "Warning" else "p.notice.bad"
        yield element(notice, element("b", f"{title}. "), *about, warning["message"], ".")
    for model in models:
        if model["reason"] and model["state"] != "misread":  # a warning above has that reason
            notice = f"p.notice.{terms.TONES[model['state']]}"
            yield element(
                notice, _badge(model), " ", labels[model["name"]], ": ", model["reason"], "."
            )


def _badge(model: _Record) -> Html:
    return element(f"span.badge.{terms.TONES[model['state']]}", model["state"])


def _models(models: list[_Record]) -> Html:
    rows = []
    for model in models:
        accuracy = joined([rate(model["accuracy"]), _change(model["accuracy"] - model["baseline"])])
        numbers = count(model["incidents"]), accuracy, count(model["events"])
        rows.append([named(model["label"]), _badge(model), *numbers])
    headings = "Model", "State", "Open incidents", "Accuracy", "Events"
    return table(headings, rows, texts=2, minor=["Open incidents", "Events"])


def _change(change: float) -> str:
    if math.isnan(change):
        return ""
    sign = "+" if change > 0 else "\N{MINUS SIGN}"
    words = "same as" if abs(change) < 0.0005 else f"{sign}{points(change)} vs"
    return element("small", f" {words} baseline")


def _input(data: _Record) -> Iterator[Html]:
    yield element("h2", "Input")
    if reasons := [[row["reason"], count(row["count"])] for row in data["rejected"]]:
        yield element("p.about", "Input that could not be counted. It is in no metric.")
        yield table(["Reason", "Count"], reasons)
    if examples := [[_origin(row), row["detail"]] for row in data["latest_rejects"]]:
        yield table(["Example", "What was wrong"], examples, texts=2)
    yield from (element("p.about", text, ".") for text in data["guesses"])


def _origin(reject: _Record) -> str:
    if "file" in reject:
        return f"{reject['file']}, line {reject['line']}"
    return f"{reject['topic']}, partition {reject['partition']}, offset {reject['offset']}"


def _model(view: _Record, history: _Record, timed: bool) -> Iterator[Html]:
    yield element("h2", named(view["label"]))
    if view["positive"] is not None:
        yield element("p.about", "The positive class is ", named(view["positive"]), ".")
    yield from _incidents(view, timed)
    if view["events"]:
        yield from (*_worst(view), *_metrics(view))
    yield from _history(history)
    if not view["events"]:
        waiting = f"{count(view['predictions'])} predictions, and none has a label."
        yield from (element("p.nothing", waiting), *_findings(view, timed), *_fairness(view))
        return
    yield from (*_matrix(view), *_findings(view, timed))
    for section in (_comparison, _money, _classes, _segments, _fairness, _delays):
        yield from section(view)


def _worst(view: _Record) -> Iterator[Html]:
    rows = [
        [
            named(row["name"]),
            joined([rate(row["recall"]), _change(row["recall"] - row["baseline"])]),
        ]
        for row in view["worst_classes"]
    ]
    if rows:
        yield table(["Worst tags" if view["multi_label"] else "Worst classes", "Recall"], rows)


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
    if not (periods := history["points"]):
        return
    unit, rare = history["unit"], history["rare_class"]
    titles = {"accuracy": "Accuracy"}
    if rare is not None:
        titles |= {"recall": f"Recall of {rare}", "precision": f"Precision of {rare}"}
    rows = []
    for point in periods[::-1][:MAX_ROWS]:
        state = point["state"] + (", alarm" if point["has_alarm"] else "")
        made = UNDEFINED if point["predictions"] is None else count(point["predictions"])
        numbers = (rate(point.get(key)) for key in titles)
        rows.append([point["name"], state, *numbers, made, rate(point["labelled_ratio"])])
    yield _cut_title(f"Quality by {unit} of prediction", len(periods), "most recent")
    caution = "What is not settled has more labels to come, so its numbers may be far off."
    yield element("p.about", f"{history['progress']} {caution}".strip())
    headings = f"{unit.capitalize()} ({history['zone']})", "State", *titles.values()
    yield table(
        [*headings, "Predictions", "Share labelled"], rows, 2, ["Predictions", "Share labelled"]
    )


def _incidents(view: _Record, timed: bool) -> Iterator[Html]:
    if incidents := view["incidents"][::-1]:
        yield _cut_title("Incidents", len(incidents), "most recent")
        firsts = [
            [each["reason"], moment(each["start"], timed), _end(each["end"], timed)]
            for each in incidents[:MAX_ROWS]
        ]
        yield table(["First finding", "Began", "Ended"], firsts, texts=3)
        if command := incidents[0]["command"]:
            yield element("p.about", "To find the cause, run: ", element("code", command))


def _findings(view: _Record, timed: bool) -> Iterator[Html]:
    """List the active findings first, and then by incident. A frozen output or a segment leads."""

    def rank(alarm: _Record) -> tuple[bool, int, bool]:
        later_incidents = sum(each["start"] > alarm["onset"] for each in view["incidents"])
        return alarm["cleared"] is not None, later_incidents, not alarm.get("frozen")

    kinds = "miss", "false_positive", "error"
    rises = sorted(view["alarms"], key=lambda alarm: kinds.index(alarm["signal"]))
    alarms = sorted([*view["segment_alarms"], *rises, *view["shifts"]], key=rank)
    rows = []
    for alarm in alarms[:MAX_ROWS]:
        began = alarm.get("first_day") or moment(alarm["onset"], timed)
        rows.append([alarm["message"], began, alarm.get("last_day") or _end(alarm["end"], timed)])
    if rows:
        yield _cut_title("Findings", len(alarms), "first")
        yield table(["What happened", "Began", "Ended"], rows, texts=3)


def _end(time: float | None, timed: bool) -> str:
    return "still going" if time is None else moment(time, timed)


def _metrics(view: _Record) -> Iterator[Html]:
    numbers = view["metrics"]
    accuracy, *others = terms.TAG_HEADLINE if view["multi_label"] else terms.HEADLINE
    bounds = "\N{EN DASH}".join(
        rate(numbers[f"accuracy_{end}_bound"]) for end in ("lower", "upper")
    )
    rows = [
        [accuracy.title, joined([rate(numbers["accuracy"]), _change(view["accuracy_change"])])],
        [f"Its {100 * view['confidence_level']:g}% interval", bounds],
    ]
    scores = sorted(terms.titled("scores"), key=lambda metric: bool(terms.threshold_of(metric)))
    for metric in terms.defined([*others, *scores], numbers):
        rows.append(_metric_row(metric.title, metric, numbers))
    rows.append(["Events", count(view["events"])])
    yield table(["Metric", "Value"], rows)


def _metric_row(title: str, metric: Metric, numbers: Mapping[str, float]) -> list[str]:
    value = numbers[metric.name]
    if name := terms.threshold_of(metric):
        title = f"{title}, at {threshold(numbers[name])}"
    return [title, amount(value) if metric.unit == "amount" else _number(metric.name, value)]


def _number(key: str, value: float) -> str:
    return rate(value) if key == "recall" or terms.is_rate(key) else ratio(value)


def _classes(view: _Record) -> Iterator[Html]:
    classes = _records(view["classes"])
    if len(classes) > _FEW_CLASSES:
        classes.sort(key=lambda row: -row["fn"])
    yield _cut_title("Tags" if view["multi_label"] else "Classes", len(classes), "most missed")
    if view["weighted"]:
        yield element("p.about", terms.WEIGHTED)
    counts = {"support": "Support"} | {term.key: term.short for term in terms.COUNTS}
    rates = {"recall": "Recall"}
    if view["baseline"] and view["baseline"]["events"]:
        rates["baseline_recall"] = "Baseline"
    rates |= {term.key: term.short for term in terms.RATES}
    rows = [
        [
            named(row["name"]),
            *(count(row[key]) for key in counts),
            *(rate(row[key]) for key in rates),
        ]
        for row in classes[:MAX_ROWS]
    ]
    headings = ["Tag" if view["multi_label"] else "Class", *counts.values(), *rates.values()]
    yield table(headings, rows, minor=set(headings[1:]) - {"Support", "Recall", "Precision"})
    meanings = (
        element("li", element("b", term.short), " ", term.meaning)
        for term in (*terms.COUNTS, *terms.RATES)
    )
    yield element("ul.meanings.minor", *meanings)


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
    limits = view["points"]
    rows = [[row["limit"], rate(row["recall"]), threshold(row["threshold"])] for row in limits]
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
        yield element("h3", "Against the champion")
        yield table(headings, rows, minor=["Champion"])


def _fairness(view: _Record) -> Iterator[Html]:
    for each in view["fairness"]:
        yield element("h3", f"Fairness by {each['segment']}")
        rows = [
            [
                joined([row["title"], element("small", " ", row["about"])]),
                row["set_by"],
                (points if row["is_difference"] else ratio)(row["value"]),
            ]
            for row in each["figures"]
        ]
        if rows:
            yield table(["Figure", "Set by", "Value"], rows, texts=2)
        yield from (element("p.about", note) for note in each["notes"])


def _segments(view: _Record) -> Iterator[Html]:
    metrics = *terms.HEADLINE, *terms.OF_TAGS, *terms.OF_SCORES
    support = view["classes"]["support"]
    is_skewed = not view["multi_label"] and max(support) > _DOMINANT_SHARE * sum(support)
    for segment in view["segments"]:
        columns, rarer = segment["columns"], segment["class"]  # the rarer of two classes, or None
        titles = {"accuracy": "Accuracy", "recall": f"Recall of {rarer}"}
        # There is room only for the few main metrics, which are declared with `is_key`.
        titles |= {metric.name: metric.title for metric in metrics if metric.is_key}
        by = "accuracy_upper_bound"
        if is_skewed and "balanced_accuracy" in columns:
            by = "balanced_accuracy"
            titles[by] = "Balanced accuracy"
        keys = [key for key in titles if key in columns]
        values = sorted(_records(columns), key=lambda row: np.nan_to_num(row.get(by, 1), nan=2))
        rows = [
            [named(row["value"]), count(row["events"]), *(_number(key, row[key]) for key in keys)]
            for row in values[:MAX_ROWS]
        ]
        yield _cut_title(f"By {segment['name']}", len(values))
        headings = ["Value", "Events", *(titles[key] for key in keys)]
        yield table(headings, rows, minor=headings[3:])


def _delays(view: _Record) -> list[Html]:
    rows = [
        [format_duration(row["up_to"]) if row["up_to"] else "any time", rate(row["share"])]
        for row in view["delays"]
    ]
    return _titled("Late labels", ["Labelled within", "Share of the predictions"], rows)
