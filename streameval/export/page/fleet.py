"""The page's data about all models (the *fleet*): every page's overview, and a table of models.

An *alarm* is a rise in a model's mistakes above its *baseline*, which is its usual quality. A
*shift* is a change in its predictions or scores. `guesses` says what was assumed about the input.
"""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

from streameval.caveat import Caveat
from streameval.counts.windows.span import ALL, SETTLED
from streameval.drift.alarm import Alarm
from streameval.engine.model_state import STATES
from streameval.engine.snapshot import ModelSnapshot, Snapshot
from streameval.events.models import DEFAULT_MODEL
from streameval.export.alarm_text import describe
from streameval.export.guesses import guess_lines
from streameval.export.page.releases import is_replaced, verdicts
from streameval.export.terms import TONES, VERDICT_TONES
from streameval.metrics.families.predictions import predictions_in


def overview(
    snapshot: Snapshot, sources: Sequence[str], latest_rejects: Sequence[Mapping[str, object]]
) -> dict[str, Any]:
    """Gather what is shown whichever model is chosen. `sources` names the files or topics."""
    rejected = Counter(snapshot.rejected).most_common()
    return {
        "time": snapshot.time,
        "timed": snapshot.timed,
        "written": f"{datetime.now(UTC):%Y-%m-%d}",
        "sources": [encodable(source) for source in sources],
        "models": [_state_and_reason(name, snapshot) for name in snapshot.models],
        "warnings": list(map(warning_record, snapshot.caveats)),
        "counted": sum(map(_counted, snapshot.models.values())),
        "waiting_labels": snapshot.join.pending["label"] if snapshot.join else 0,
        "is_over_budget": snapshot.is_over_budget,
        "guesses": list(guess_lines(snapshot)),
        "rejected": [{"reason": reason, "count": count} for reason, count in rejected if count],
        "latest_rejects": [
            {key: encodable(value) for key, value in reject.items()} for reject in latest_rejects
        ],
    }


def warning_record(caveat: Caveat) -> dict[str, Any]:
    return caveat.to_dict() | {"grave": caveat.is_grave}


def label_of(name: str, snapshot: Snapshot) -> str:
    """Name a model for a reader, who knows a file's unnamed models only by their columns."""
    prefix = f"{DEFAULT_MODEL}/"
    if name == DEFAULT_MODEL and any(other.startswith(prefix) for other in snapshot.counted):
        return "champion"
    return name.removeprefix(prefix) if DEFAULT_MODEL in snapshot.counted else name


def _counted(model: ModelSnapshot) -> int:
    whole = model.windows[ALL].view
    return max(whole.pairs, predictions_in(whole.counts))


def encodable(value: object) -> object:
    """Replace the lone surrogates of a file name that isn't UTF-8, which JSON can't carry."""
    return value.encode(errors="replace").decode() if isinstance(value, str) else value


def windows_of(snapshot: Snapshot) -> list[str]:
    """List the windows that any model has, with `settled` and `all` last."""
    names = dict.fromkeys(name for model in snapshot.counted.values() for name in model.windows)
    return sorted(names, key=lambda name: (name == ALL, name == SETTLED))


def prefers_settled(model: ModelSnapshot) -> bool:
    """Tell whether a model's labels are late, so that its rolling windows are often empty."""
    return bool(model.delay and model.delay.is_late) and SETTLED in model.windows


def fleet(snapshot: Snapshot, window: str) -> dict[str, Any]:
    rows = [_row(name, window, snapshot) for name in snapshot.models]
    return {
        "window": window,
        "windows": windows_of(snapshot),
        "rows": sorted(rows, key=_rank),
        "verdicts": verdicts(snapshot, snapshot.models),
    }


def _state_and_reason(name: str, snapshot: Snapshot) -> dict[str, Any]:
    """Tell a model's state and why, in the words of its incident if an alarm is the reason.

    A final report also tells of an incident that has ended. `incidents` counts the open ones.
    """
    (state, reason), drift = snapshot.states[name], snapshot.models[name].drift
    incidents = drift.incidents if drift else ()
    ongoing = [incident for incident in incidents if incident.end is None]
    if isinstance(reason, Alarm) and ongoing:
        reason = ongoing[0].findings[0]
    if not reason and incidents and snapshot.is_final:
        reason = incidents[-1].findings[0]
    if isinstance(reason, Alarm):
        reason = describe(reason, snapshot.timed, with_counts=False)
    return {
        "name": name,
        "label": label_of(name, snapshot),
        "state": state,
        "reason": reason,
        "incidents": len(ongoing),
        "incident_ended": max((each.end for each in incidents if each.end), default=None),
    }


def _row(name: str, window: str, snapshot: Snapshot) -> dict[str, Any]:
    """Make a model's row of the table. A model that lacks `window` shows its first window."""
    model = snapshot.models[name]
    window = window if window in model.windows else next(iter(model.windows))
    if prefers_settled(model) and not model.windows[window].view.pairs:
        window = SETTLED
    counts, drift = model.windows[window], model.drift
    predictions = counts.predictions() if model.has_predictions else None
    times = [time for time in (model.last_event, model.last_output) if time is not None]
    return {
        **_state_and_reason(name, snapshot),
        "is_replaced": is_replaced(model),
        "verdict": model.comparison and model.comparison.verdict,
        "window": window,
        "accuracy": counts.confusion(brief=0).accuracy,
        "baseline": drift.baseline[0]["accuracy"]
        if drift and drift.is_worth_comparing
        else math.nan,
        "events": counts.view.pairs,
        "predictions": predictions.events if predictions else None,
        "newest": max(times, default=None),
    }


def _rank(row: dict[str, Any]) -> tuple[bool, bool, int, float, float]:
    """Sort red rows first, and then by state, by the fall from the baseline, or by the accuracy."""
    change = row["accuracy"] - row["baseline"]
    return (
        row["is_replaced"] and row["state"] == "no_data",  # replaced versions go last
        "bad" not in (TONES[row["state"]], VERDICT_TONES.get(row["verdict"])),
        STATES.index(row["state"]),
        # Rounded, or healthy models would trade places with each update.
        0 if math.isnan(change) else min(0, round(change, 2)),
        round(row["accuracy"], 2) if math.isnan(change) and row["events"] else 1,
    )
