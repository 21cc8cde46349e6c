"""The JSON report. It may take gigabytes, so it is worked out piece by piece as it is written.

A *segment* is an attribute of events, such as their region, and a *period* a part of a file's time.
An *alarm* is a rise in a model's mistakes, and a *shift* a change in its predictions or scores.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import repeat
from typing import Any, NamedTuple

import msgspec
import numpy as np

from streameval.counts.windows.history import Every
from streameval.counts.windows.span import ALL
from streameval.drift.alarm import Alarm
from streameval.drift.snapshot import DriftSnapshot
from streameval.engine.snapshot import (
    ModelSnapshot,
    ModelVersion,
    PeriodSnapshot,
    Snapshot,
    WindowSnapshot,
)
from streameval.events.times import DELAY_BOUNDS
from streameval.export.alarm_text import incident_record, with_messages
from streameval.export.guesses import guessed_labels, guessed_margins, guessed_positives
from streameval.join.activity import DROP_REASONS, SIDES, JoinActivity, ModelActivity
from streameval.metrics.families.predictions import Predictions
from streameval.metrics.report import WINDOW_KEYS, class_rows, plain

#: A report can be read back as a baseline. Raise this only if an earlier release would misread it.
REPORT_VERSION = 1
#: A segment's values have a confusion matrix only up to this many classes.
_SEGMENT_CELL_CLASSES = 100
#: A window of up to this many classes is small enough to be written in one piece.
_FEW_CLASSES = 100
#: The keys of a window in their order, with the value of those that a model may lack.
_WINDOW = dict.fromkeys(WINDOW_KEYS)


class _Lazy(NamedTuple):
    """A JSON object or array, whose members are computed only as they are written."""

    #: For an object, these are pairs of a key and a value.
    members: Iterable[Any]
    brackets: bytes = b"{}"


def render(snapshot: Snapshot, model: str | None = None, **more: object) -> Iterator[bytes]:
    """Write the report of all models or of one, with `more` keys at its end."""
    names = snapshot.counted if model is None else [model]
    models = _Lazy((name, _Lazy(_model(name, snapshot).items())) for name in names)
    report = {
        "version": REPORT_VERSION,
        "time": snapshot.time,
        "models": models,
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
        **({"join": join_totals(snapshot.join)} if snapshot.join else {}),
    }
    yield from _pieces(_Lazy((report | more).items()))


def render_history(snapshot: Snapshot, name: str, every: Every, since: float) -> Iterator[bytes]:
    """Write a model's hours or days of prediction that end after `since`."""
    periods = map(_period, snapshot.models[name].history_of(every, since))
    history = {"version": REPORT_VERSION, "time": snapshot.time, "model": name, "every": every}
    yield from _pieces(_Lazy((history | {"periods": _Lazy(periods, b"[]")}).items()))


def document(snapshot: Snapshot) -> dict[str, Any]:
    return msgspec.json.decode(b"".join(render(snapshot)), type=dict)


def _pieces(lazy: _Lazy) -> Iterator[bytes]:
    yield lazy.brackets[:1]
    for index, member in enumerate(lazy.members):
        head, value = b"," if index else b"", member
        if lazy.brackets == b"{}":
            head, value = head + msgspec.json.encode(member[0]) + b":", member[1]
        if isinstance(value, _Lazy):
            yield head
            yield from _pieces(value)
        else:
            yield head + msgspec.json.encode(value)
    yield lazy.brackets[1:]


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
    total = model.windows[ALL]
    no_threshold = (costs := total.context.spec.costs) and costs.why_no_threshold
    periods = map(_period, model.periods())
    windows = ((span, _whole_window(model, window)) for span, window in model.windows.items())
    segments = ((segment, _Lazy(_segment(model, segment, timed))) for segment in total.segments)
    return {
        "state": snapshot.states[name].state,
        "windows": _Lazy(windows),
        "incidents": [incident_record(each, timed) for each in (drift.incidents if drift else ())],
        "alarms": _alarms(drift.alarms if drift else (), timed),
        "shifts": _alarms(drift.shifts if drift else (), timed),
        "baseline": model.drift and _baseline(model.drift),
        "segments": _Lazy(segments),
        **({"periods": _Lazy(periods, b"[]")} if total.periods else {}),
        **({"join": model_joins(join.of(name))} if join and model.has_predictions else {}),
        **({"why_no_threshold": no_threshold} if no_threshold else {}),
        **(_version(model.version) if model.version else {}),
        **({"comparison": model.comparison.to_dict()} if model.comparison else {}),
    }


def _alarms(alarms: Iterable[Alarm], timed: bool) -> list[dict[str, Any]]:
    """Give alarms with messages that agree with their `cleared`. Incidents have the true ends."""
    return with_messages((replace(alarm, recovered=None) for alarm in alarms), timed)


def _version(version: ModelVersion) -> dict[str, Any]:
    return {"name": version.name, "version": version.version, "serving": version.is_serving}


def _period(period: PeriodSnapshot) -> object:
    labels = period.labels._asdict() if period.labels else {}
    known = {key: value for key, value in labels.items() if value is not None}
    return _window(period.window.values(), None, start=period.start, end=period.end, **known)


def _whole_window(model: ModelSnapshot, window: WindowSnapshot) -> object:
    values = window.values()
    if fairness := window.fairness():
        values["fairness"] = plain(fairness)
    return _window(values, window.predictions() if model.has_predictions else None)


def _window(values: dict[str, Any], made: Predictions | None, **first: object) -> object:
    """Give what `Report.to_dict` does for these `values`, after the keys in `first`.

    msgspec writes NaN as null, and a dataclass as an object, so those need no conversion.
    """
    window = first | _WINDOW | values
    if made:
        window["predictions"] = made._asdict()
    rows, cells = class_rows(values["classes"], values["per_class"]), values["confusion"]
    if len(values["classes"]) <= _FEW_CLASSES:
        window["per_class"] = dict(rows)
        window["confusion"] = None if cells is None else cells.tolist()
        return window
    window["per_class"] = _Lazy(rows)
    window["confusion"] = None if cells is None else _Lazy(map(np.ndarray.tolist, cells), b"[]")
    return _Lazy(window.items())


def _segment(model: ModelSnapshot, name: str, timed: bool) -> Iterator[tuple[str, _Lazy]]:
    def by_value(window: WindowSnapshot) -> Iterator[object]:
        made = (layer.predictions() for layer in window.layers(name))
        values = window.segment_values(name, _SEGMENT_CELL_CLASSES)
        return map(_window, values, made if model.has_predictions else repeat(None))

    alarms = model.drift.by_value(name) if model.drift else {}
    split = {span: window for span, window in model.windows.items() if name in window.segments}
    by_window = map(by_value, split.values())
    for value, *parts in zip(model.windows[ALL].segments[name], *by_window, strict=True):
        windows = _Lazy(zip(split, parts, strict=True))
        messages = _alarms(alarms.get(value, ()), timed)
        yield value, _Lazy([("windows", windows), ("alarms", messages)])


def _baseline(drift: DriftSnapshot) -> _Lazy:
    overall, by_class = drift.baseline
    members = {"complete": drift.complete, "events": drift.events, **plain(overall)}
    members["per_class"] = _Lazy(by_class.items())
    if drift.inherited_from:
        members["inherited_from"] = drift.inherited_from
    return _Lazy(members.items())
