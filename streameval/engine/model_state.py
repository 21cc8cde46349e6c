"""Sums up a model's health in one word, which the report, gauges, rules and pages all show.

An alarm *pages* if it should wake someone. A *shift* is a change in the predictions alone.
"""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal, NamedTuple, get_args

from streameval.counts.windows.calendar import DAY
from streameval.counts.windows.span import ALL, SETTLED
from streameval.drift.alarm import Alarm
from streameval.drift.snapshot import active
from streameval.engine.label_timing import label_due
from streameval.metrics.families.predictions import predictions_in

if TYPE_CHECKING:
    from streameval.engine.snapshot import ModelSnapshot, Snapshot, WindowSnapshot

State = Literal["degraded", "misread", "shifted", "no_data", "learning", "ok"]
#: From the worst to the best.
STATES: tuple[State, ...] = get_args(State)
#: A model is `no_data` after this silence, as in the alerting rule `StreamevalNoEvents`.
SILENT_SECONDS = 900
#: An alarm that late labels raise for a version that is already replaced pages for this long.
_NEWS_SECONDS = 2 * DAY


class ModelState(NamedTuple):
    """A model's health, with the alarm or the sentence that explains it."""

    state: State
    reason: Alarm | str | None


def state_of(name: str, snapshot: "Snapshot") -> ModelState:
    """Give the first of `STATES` that holds, except that a replaced version is `no_data`.

    Such a version is still `degraded` by a new alarm of its days: where versions are replaced
    sooner than their labels come, nothing else would ever page.
    A final report is about the past, so no model in it is silent or replaced.
    """
    model, is_live = snapshot.models[name], not snapshot.is_final
    alarms = gravest(active(model.drift.findings) if model.drift else [])
    if is_live and model.version and not model.version.is_serving:
        paging = [alarm for alarm in alarms if alarm.until and alarm.pages]
        found = min((alarm.detected for alarm in paging), default=0)
        if (model.last_output or 0) < found and snapshot.time < found + _NEWS_SECONDS:
            return ModelState("degraded", paging[0])
        return ModelState("no_data", "other versions have replaced it")
    if alarms and alarms[0].pages:
        return ModelState("degraded", alarms[0])
    if target := snapshot.missed_target(name, model):
        return ModelState("degraded", target)
    if misreadings := snapshot.misreadings_of(name):
        return ModelState("misread", misreadings[0].message)
    if alarms:
        return ModelState("shifted", alarms[0])
    why = why_no_events(name, snapshot) if is_live else None
    if not model.windows[ALL].view.pairs:
        return ModelState("no_data", why or "it has had no event with a true label")
    rolling = _rolling(model)
    are_empty = rolling and not any(window.view.pairs for window in rolling)
    is_silent = _silence(name, snapshot) > SILENT_SECONDS
    if is_live and (is_silent or (are_empty and not _awaits_label(name, snapshot))):
        return ModelState("no_data", why)
    if not model.drift:
        return ModelState("ok", why or "its alarms are turned off")
    return ModelState("ok" if model.drift.complete else "learning", why)


def why_no_events(name: str, snapshot: "Snapshot") -> str | None:
    """Say why a live model, or one of its windows, lacks labelled events, and what to do.

    Return None if none does, or if its labels are only as late as they always are.
    """
    model, silence = snapshot.models[name], _silence(name, snapshot)
    empty = [window for window in _rolling(model) if not window.view.pairs]
    has_pairs = model.windows[ALL].view.pairs
    if has_pairs and not empty and silence <= SILENT_SECONDS:
        return None
    topics = _topics_of(name, snapshot)
    for topic, obstacle in snapshot.obstacles.items():
        # A model that has had no event may be in any topic, and a topic of tallies has all models.
        if topic in topics or not topics or topic not in snapshot.models_of:
            return obstacle.rstrip(".")
    if silence == math.inf:
        return "it has had no event; check its name, and that its producer is running"
    is_predicting = any(predictions_in(window.view.counts) for window in empty)
    if silence <= SILENT_SECONDS and _awaits_label(name, snapshot) and has_pairs:
        return None
    if silence <= SILENT_SECONDS and (is_predicting or not has_pairs):
        return _why_no_labels(name, snapshot)
    age = snapshot.time - (model.last_event or 0)
    if silence <= SILENT_SECONDS and age > 2 * silence:  # Being old, not absent, empties a window.
        return f"its events come {_minutes(age - silence)} late; check --time-field and the clocks"
    return f"it has had no event for {_minutes(silence)}; check its producer"


def _why_no_labels(name: str, snapshot: "Snapshot") -> str:
    if not (snapshot.join and len(_topics_of(name, snapshot)) > 1):
        fix = "check what adds the labels to its events, and --truth-field"
    elif waiting := snapshot.join.pending["label"]:
        fix = f"labels that match no prediction: {waiting:,}; check --id-field and their producer"
    elif _awaits_label(name, snapshot):
        fix = "if one should have come by now, check the producer of the labels"
    else:
        fix = "check the producer of the labels"
    return f"its predictions come, but no true labels for them; {fix}"


def _minutes(seconds: float) -> str:
    return f"{seconds:.0f} seconds" if seconds < 120 else f"{seconds / 60:,.0f} minutes"


def _topics_of(name: str, snapshot: "Snapshot") -> list[str]:
    return [topic for topic, models in snapshot.models_of.items() if name in models]


def _rolling(model: "ModelSnapshot") -> list["WindowSnapshot"]:
    return [window for name, window in model.windows.items() if name not in (ALL, SETTLED)]


def _silence(name: str, snapshot: "Snapshot") -> float:
    """Return the seconds since a model's last event or prediction, or infinity if it had none."""
    model = snapshot.models[name]
    newest = max(model.last_event or 0, model.last_output or 0, snapshot.arrivals.get(name, 0))
    return snapshot.time - newest if newest else math.inf


def _awaits_label(name: str, snapshot: "Snapshot") -> bool:
    return snapshot.time < (label_due(name, snapshot) or 0)


def gravest(alarms: Sequence[Alarm]) -> list[Alarm]:
    """Sort alarms: active ones first, then those that page, then by distance from the baseline."""

    def key(alarm: Alarm) -> tuple[bool, bool, float]:
        return alarm.cleared is not None, not alarm.pages, -abs(alarm.observed - alarm.expected)

    return sorted(alarms, key=key)
