"""The whole report: what needs attention, the fleet, each model, and the rejects."""

from collections.abc import Iterator
from typing import Any

from streameval.counts.windows.span import ALL
from streameval.engine.model_state import State
from streameval.export.page.scriptless.markup import (
    Html,
    count,
    element,
    joined,
    moment,
    named,
    ratio,
    table,
)
from streameval.export.page.scriptless.model import model
from streameval.export.terms import TONES


def summary(data: dict[str, Any]) -> Html:
    """`data` is what the script gets. This has the window `all` of it, and no charts."""
    views = {own["model"]: own for own in data["views"] if own["window"] == ALL}
    rows = [row for own in data["fleets"] if own["window"] == ALL for row in own["rows"]]
    hidden = {name for name, own in views.items() if own["refusals"] and not own["classes"]["name"]}
    shown = [row for row in rows if row["name"] not in hidden]
    cards = [
        joined(_opening(data, rows)),
        *(model(views[row["name"]], data["timed"]) for row in shown),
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
    for own in sorted(data["warnings"], key=lambda own: not own["grave"]):
        tone, title = ("bad", "Most events are rejected") if own["grave"] else ("warn", "Warning")
        tone, title = ("bad", "Numbers withheld") if own["withholds"] else (tone, title)
        subject = own["model"] or own["topic"]
        about = [named(subject), ": "] if subject else []
        yield element(f"p.notice.{tone}", element("b", f"{title}. "), *about, own["message"], ".")
    for row in rows:
        if row["reason"] and row["state"] != "misread":
            words = _badge(row["state"]), " ", named(row["name"]), ": ", row["reason"], "."
            yield element(f"p.notice.{TONES[row['state']]}", *words)
    if not rows:
        yield element("p.nothing", "Nothing was counted.")
        return
    headings = "Model", "State", "Alarms", "Shifts", "Warnings", "Accuracy", "Baseline", "Events"
    yield table(headings, map(_fleet_row, rows), texts=2)


def _badge(state: State) -> Html:
    return element(f"span.badge.{TONES[state]}", state)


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
        reasons = ([own["reason"], count(own["count"])] for own in data["rejected"])
        yield table(["Reason", "Count"], reasons)
    if examples := [[_place(own), own["detail"]] for own in data["latest_rejects"]]:
        yield table(["Example", "What was wrong"], examples, texts=2)
    yield from (element("p.about", text, ".") for text in data["guesses"])


def _place(reject: dict[str, Any]) -> str:
    if "file" in reject:
        return f"{reject['file']}, line {reject['line']}"
    return f"{reject['topic']}, partition {reject['partition']}, offset {reject['offset']}"
