"""Every model in one table, the worst first."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any

from streameval.drift.alarm import SHIFT_KINDS, Alarm
from streameval.drift.snapshot import active
from streameval.engine.snapshot import ModelSnapshot, Snapshot
from streameval.export.alarm_text import describe
from streameval.windows.span import ALL

#: From the worst to the best, each with its tone and its words. A model has the first that holds.
STATES = {
    "alarm": ("bad", "Alarm"),
    "frozen": ("bad", "Frozen"),
    "withheld": ("bad", "Numbers withheld"),
    "silent": ("warn", "Silent"),
    "shift": ("warn", "Shift"),
    "warning": ("warn", "Warning"),
    "unlabelled": ("warn", "No labels"),
    "recovered": ("warn", "Had an incident"),
    "empty": ("plain", "No events yet"),
    "learning": ("plain", "Learning its baseline"),
    "unwatched": ("plain", "Alarms are off"),
    "quiet": ("plain", "No alarm"),
    "stopped": ("plain", "Replaced"),
}


def windows_of(snapshot: Snapshot) -> list[str]:
    """Those that any model has, with `all` last."""
    names = dict.fromkeys(name for model in snapshot.models.values() for name in model.windows)
    return sorted(names, key=lambda name: name == ALL)


def fleet(snapshot: Snapshot, window: str) -> dict[str, Any]:
    warnings = Counter(caveat.model for caveat in snapshot.caveats)
    rows = [_row(name, window, warnings[name], snapshot) for name in snapshot.models]
    return {"window": window, "windows": windows_of(snapshot), "rows": sorted(rows, key=_rank)}


def is_mild(alarm: Alarm) -> bool:
    """A shift pages only if the output is frozen."""
    return alarm.signal in SHIFT_KINDS and not alarm.frozen


def gravest(alarms: Sequence[Alarm]) -> list[Alarm]:
    """Active ones first; of those, the ones that page; of those, the furthest from the baseline."""

    def key(alarm: Alarm) -> tuple[bool, bool, float]:
        return alarm.cleared is not None, is_mild(alarm), -abs(alarm.observed - alarm.expected)

    return sorted(alarms, key=key)


def _row(name: str, window: str, warnings: int, snapshot: Snapshot) -> dict[str, Any]:
    """A model that lacks the window shows its first."""
    model = snapshot.models[name]
    window = window if window in model.windows else next(iter(model.windows))
    counts, drift = model.windows[window], model.drift
    every = gravest(drift.every_alarm if drift else ())
    ongoing = active(every)
    told = every if snapshot.is_final else ongoing  # a report is about the past
    shifts = len(active(drift.shifts)) if drift else 0
    made = counts.predictions() if model.has_predictions else None
    times = [time for time in (model.last_event, model.last_output) if time is not None]
    row = {
        "name": name,
        "window": window,
        "alarms": len(ongoing) - shifts,
        "shifts": shifts,
        "ended": len(every) - len(ongoing),
        "warnings": warnings,
        "trouble": describe(told[0], snapshot.timed, with_counts=False) if told else None,
        "accuracy": counts.confusion(brief=0).accuracy,
        "baseline": drift.baseline[0]["accuracy"] if drift and drift.complete else math.nan,
        "events": counts.view.pairs,
        "predictions": made.events if made else None,
        "newest": max(times, default=None),
    }
    if refusals := snapshot.refusals_of(name):
        row["trouble"] = refusals[0].message
    return row | {"state": _state(row, model, snapshot.is_final)}


def _state(row: dict[str, Any], model: ModelSnapshot, is_final: bool) -> str:
    drift, has_traffic = model.drift, bool(row["events"] or row["predictions"])
    is_stopped = model.version is not None and not model.version.is_serving
    holds = {
        "withheld": any(window.view.withheld for window in model.windows.values()),
        "alarm": row["alarms"],
        "frozen": drift and any(shift.frozen for shift in active(drift.shifts)),
        "silent": not has_traffic and row["newest"] is not None and not is_stopped,
        "shift": row["shifts"],
        "warning": row["warnings"],
        "unlabelled": has_traffic and not row["events"] and not is_stopped,
        "recovered": is_final and row["ended"],
        "empty": row["newest"] is None,
        "learning": drift and not drift.complete and not is_stopped,
        "unwatched": not drift and not is_stopped,
        "quiet": not is_stopped,
        "stopped": True,
    }
    return next(state for state in STATES if holds[state])


def _rank(row: dict[str, Any]) -> tuple[int, float, float]:
    """Within a state, by the fall from the baseline. Where there is none, by the accuracy."""
    change = row["accuracy"] - row["baseline"]
    return (
        list(STATES).index(row["state"]),
        # Rounded, or healthy models would trade places with each update.
        0 if math.isnan(change) else min(0, round(change, 2)),
        round(row["accuracy"], 2) if math.isnan(change) and row["events"] else 1,
    )
