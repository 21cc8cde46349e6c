"""Every model in one table, the worst first."""

import math
from collections import Counter
from typing import Any

from streameval.counts.windows.span import ALL
from streameval.drift.snapshot import active
from streameval.engine.model_state import STATES, gravest
from streameval.engine.snapshot import Snapshot
from streameval.export.alarm_text import describe


def windows_of(snapshot: Snapshot) -> list[str]:
    """Those that any model has, with `all` last."""
    names = dict.fromkeys(name for model in snapshot.counted.values() for name in model.windows)
    return sorted(names, key=lambda name: name == ALL)


def fleet(snapshot: Snapshot, window: str) -> dict[str, Any]:
    warnings = Counter(caveat.model for caveat in snapshot.caveats)
    rows = [_row(name, window, warnings[name], snapshot) for name in snapshot.models]
    return {"window": window, "windows": windows_of(snapshot), "rows": sorted(rows, key=_rank)}


def state_and_reason(name: str, snapshot: Snapshot) -> dict[str, Any]:
    """A final report is about the past, so there an alarm that has ended is worth telling too."""
    (state, reason), drift = snapshot.states[name], snapshot.models[name].drift
    if not reason and drift and snapshot.is_final:
        reason = next(iter(gravest(drift.every_alarm)), None)
    if reason and not isinstance(reason, str):
        reason = describe(reason, snapshot.timed, with_counts=False)
    return {"name": name, "state": state, "reason": reason}


def _row(name: str, window: str, warnings: int, snapshot: Snapshot) -> dict[str, Any]:
    """A model that lacks the window shows its first."""
    model = snapshot.models[name]
    window = window if window in model.windows else next(iter(model.windows))
    counts, drift = model.windows[window], model.drift
    shifts = len(active(drift.shifts)) if drift else 0
    made = counts.predictions() if model.has_predictions else None
    times = [time for time in (model.last_event, model.last_output) if time is not None]
    return {
        **state_and_reason(name, snapshot),
        "is_replaced": bool(model.version and not model.version.is_serving),
        "window": window,
        "alarms": len(active(drift.every_alarm)) - shifts if drift else 0,
        "shifts": shifts,
        "warnings": warnings,
        "accuracy": counts.confusion(brief=0).accuracy,
        "baseline": drift.baseline[0]["accuracy"] if drift and drift.complete else math.nan,
        "events": counts.view.pairs,
        "predictions": made.events if made else None,
        "newest": max(times, default=None),
    }


def _rank(row: dict[str, Any]) -> tuple[bool, int, float, float]:
    """Within a state, by the fall from the baseline. Where there is none, by the accuracy."""
    change = row["accuracy"] - row["baseline"]
    return (
        row["is_replaced"] and row["state"] == "no_data",  # nobody need look at it
        STATES.index(row["state"]),
        # Rounded, or healthy models would trade places with each update.
        0 if math.isnan(change) else min(0, round(change, 2)),
        round(row["accuracy"], 2) if math.isnan(change) and row["events"] else 1,
    )
