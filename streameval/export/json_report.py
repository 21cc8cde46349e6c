"""The JSON report."""

from typing import Any

import msgspec

from streameval.drift.snapshot import DriftSnapshot
from streameval.engine.snapshot import ModelSnapshot, Snapshot, Version, WindowSnapshot
from streameval.events.delays import DELAY_BOUNDS
from streameval.export.alarm_text import with_messages
from streameval.export.body import Body
from streameval.export.guesses import guessed_labels, guessed_margins, guessed_positives
from streameval.export.status import Status
from streameval.join.activity import DROP_REASONS, SIDES, JoinActivity, ModelActivity
from streameval.measures.report import plain
from streameval.windows.span import ALL

#: Rises only if a baseline of this form would be misread by an earlier release.
REPORT_VERSION = 1
_SEGMENT_CELL_CLASSES = 100


def document(snapshot: Snapshot) -> dict[str, Any]:
    models = {name: _model(name, snapshot) for name in snapshot.models}
    return {"version": REPORT_VERSION, "time": snapshot.time, "models": models, **_rest(snapshot)}


def _rest(snapshot: Snapshot) -> dict[str, Any]:
    join = {"join": join_totals(snapshot.join)} if snapshot.join else {}
    return {
        "rejected": dict(snapshot.rejected),
        "ignored": snapshot.ignored,
        "warnings": [caveat.to_dict() for caveat in snapshot.caveats],
        "guessed": {
            "fields": dict(snapshot.guessed),
            "positive": guessed_positives(snapshot),
            "margins": guessed_margins(snapshot),
            "labels": guessed_labels(snapshot),
            "models": dict(snapshot.respelled_models),
        },
        **join,
    }


def join_totals(join: JoinActivity) -> dict[str, Any]:
    dropped = {side: {why: join.dropped[side, why] for why in DROP_REASONS} for side in SIDES}
    return {"pending": join.pending, "stored": join.stored, "dropped": dropped}


def model_joins(joins: ModelActivity) -> dict[str, Any]:
    bins = zip((*DELAY_BOUNDS, None), joins.delays, strict=True)
    counts = {name: value for name, value in vars(joins).items() if not name.startswith("delay")}
    return counts | {"delays": [{"up_to": bound, "matches": count} for bound, count in bins]}


def _model(name: str, snapshot: Snapshot) -> dict[str, Any]:
    model = snapshot.models[name]
    drift, timed, join = model.drift, snapshot.timed, snapshot.join
    periods = [
        {"start": period.start, "end": period.end, **report.to_dict()}
        for period, report in model.windows[ALL].trend()
    ]
    return {
        "state": snapshot.states[name].state,
        "windows": {name: _window(counts, model) for name, counts in model.windows.items()},
        "alarms": with_messages(drift.alarms if drift else (), timed),
        "shifts": with_messages(drift.shifts if drift else (), timed),
        "baseline": model.drift and _baseline(model.drift),
        "segments": {name: _segment(model, name, snapshot) for name in model.windows[ALL].segments},
        **({"periods": periods} if periods else {}),
        **({"join": model_joins(join.of(name))} if join and model.has_predictions else {}),
        **(_version(model.version) if model.version else {}),
        **({"comparison": model.comparison.to_dict()} if model.comparison else {}),
    }


def _version(version: Version) -> dict[str, Any]:
    return {"name": version.name, "version": version.version, "serving": version.is_serving}


def _window(
    window: WindowSnapshot, model: ModelSnapshot, brief: int | None = None
) -> dict[str, Any]:
    report = window.report(brief).to_dict()
    if model.has_predictions and (made := window.predictions()):
        report["predictions"] = plain(made._asdict())
    return report


def _segment(model: ModelSnapshot, name: str, snapshot: Snapshot) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for window, counts in model.windows.items():
        for value, part in counts.segment(name).items():
            report = _window(part, model, _SEGMENT_CELL_CLASSES)
            values.setdefault(value, {"windows": {}})["windows"][window] = report
    alarms = model.drift.by_value(name) if model.drift else {}
    for value, own in values.items():
        own["alarms"] = with_messages(alarms.get(value, ()), snapshot.timed)
    return values


def _baseline(drift: DriftSnapshot) -> Any:
    overall, by_class = drift.baseline
    found = {"complete": drift.complete, "events": drift.events, **overall, "per_class": by_class}
    return plain(found | ({"inherited_from": drift.inherited_from} if drift.inherited_from else {}))


def render(status: Status, model: str | None = None) -> Body:
    """As `document`, of all models or of one. Only one at a time is held as Python's objects."""
    snapshot, encode = status.snapshot, msgspec.json.encode
    body = [encode({"version": REPORT_VERSION, "time": snapshot.time})[:-1], b',"models":{']
    for place, name in enumerate(snapshot.models if model is None else [model]):
        body += [b"," if place else b"", encode(name), b":", encode(_model(name, snapshot))]
    rest = _rest(snapshot) | {"latest_rejects": status.pipeline.latest_rejects}
    return [*body, b"},", encode(rest)[1:]]
