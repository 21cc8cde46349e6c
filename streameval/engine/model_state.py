"""Sums up a model's health in one word, which the report, gauges, rules and pages all show.

An alarm *pages* if it should wake someone. A *shift* is a change in the predictions alone.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal, NamedTuple, get_args

from streameval.counts.windows.calendar import DAY
from streameval.counts.windows.span import ALL, SETTLED
from streameval.drift.alarm import Alarm
from streameval.drift.snapshot import active
from streameval.engine.label_timing import label_due

if TYPE_CHECKING:
    from streameval.engine.snapshot import Snapshot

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
    if not model.windows[ALL].view.pairs:
        return ModelState("no_data", "it has had no event with a true label")
    newest = max(model.last_event or 0, model.last_output or 0, snapshot.arrivals.get(name, 0))
    if is_live and snapshot.time - newest > SILENT_SECONDS:
        return ModelState("no_data", f"it has had no event for {SILENT_SECONDS // 60} minutes")
    rolling = [counts for window, counts in model.windows.items() if window not in (ALL, SETTLED)]
    is_waiting = snapshot.time < (label_due(name, snapshot) or 0)
    if is_live and rolling and not is_waiting and not any(counts.view.pairs for counts in rolling):
        return ModelState("no_data", "no rolling window has an event with a true label")
    if not model.drift:
        return ModelState("ok", "its alarms are turned off")
    return ModelState("ok" if model.drift.complete else "learning", None)


def gravest(alarms: Sequence[Alarm]) -> list[Alarm]:
    """Sort alarms: active ones first, then those that page, then by distance from the baseline."""

    def key(alarm: Alarm) -> tuple[bool, bool, float]:
        return alarm.cleared is not None, not alarm.pages, -abs(alarm.observed - alarm.expected)

    return sorted(alarms, key=key)
