"""Tells whether a model's labels come late, and when the next is due, for its state and alerts.

A join learns both from its labels, as a `LabelDelay`. This adds what holds before it could.
"""

import math
from typing import TYPE_CHECKING

from streameval.counts.windows.calendar import DAY, HOUR
from streameval.counts.windows.label_delay import NIGHTLY_SECONDS
from streameval.counts.windows.span import ALL
from streameval.metrics.families.predictions import predictions_in

if TYPE_CHECKING:
    from streameval.engine.snapshot import ModelSnapshot, Snapshot

#: A first label may take this long, unless labels are being read that match nothing.
_FIRST_LABEL_SECONDS = 30 * DAY


def has_late_labels(model: "ModelSnapshot") -> bool:
    """Tell whether labels are or may be so late that the rolling windows can be biased."""
    if not (delay := model.delay):
        return False
    if delay.is_late or delay.may_be_late:
        return True
    counts = model.windows[ALL].view.counts
    return _is_first_day(model, delay.now) and 2 * counts.pairs < predictions_in(counts)


def label_due(name: str, snapshot: "Snapshot") -> float | None:
    """Return by when a model should get its next label, or None if that can't be told."""
    model = snapshot.counted[name]
    if not (delay := model.delay):
        return None
    if delay.next_due is None:
        return _first_label_due(model, snapshot)
    # A first nightly batch has only the predictions of a few hours, so its labels look prompt.
    if delay.seconds > HOUR and _is_first_day(model, delay.now):
        return max(delay.next_due, delay.now + NIGHTLY_SECONDS)
    return delay.next_due


def _first_label_due(model: "ModelSnapshot", snapshot: "Snapshot") -> float | None:
    """A new version's first label may take as long as those of the other versions do."""
    if (first := _first_prediction(model)) == math.inf:
        return None
    waits = [
        other.delay.seconds + max(0, other.delay.next_due - other.delay.now)
        for other in (snapshot.counted.values() if model.version else ())
        if model.version and other.version and other.version.name == model.version.name
        if other.delay and other.delay.next_due
    ]
    has_unmatched = snapshot.join and snapshot.join.pending["label"]
    unknown = NIGHTLY_SECONDS if has_unmatched else _FIRST_LABEL_SECONDS
    return first + max(waits, default=unknown)


def _is_first_day(model: "ModelSnapshot", time: float) -> bool:
    return time < _first_prediction(model) + NIGHTLY_SECONDS


def _first_prediction(model: "ModelSnapshot") -> float:
    """Return the start of the history's first hour, or once that has expired, its day's end."""
    assert model.history
    hours, days = model.history.periods["1h"], model.history.periods["1d"]
    return float(min(hours.starts.min(), days.ends.min()))
