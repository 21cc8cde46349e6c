"""A model's quality by the time of prediction, and how far its labels have come.

A *period* is a day of predictions, or an hour while there are few days. It is *settled* once it has
ended, and nearly all the labels that it will get have come.
"""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from typing import Any

import numpy as np

from streameval.counts.windows.calendar import DAY, HOUR
from streameval.counts.windows.span import ALL
from streameval.counts.windows.window import Period
from streameval.drift.alarm import Alarm
from streameval.engine.snapshot import PeriodSnapshot, Snapshot
from streameval.export.page.markup import moment
from streameval.export.page.trend import numbers_of
from streameval.metrics.families.confusion import Confusion

#: Up to this many seconds of history are shown by the hour. A day may have 25 hours.
_HOURLY = 3 * DAY + HOUR
#: Fewer periods get no chart, unless the labels are late and so the reader needs the warning.
_FEWEST_PERIODS = 3
#: One of two classes is *rare* if it has less than this share of the truths.
_RARE = 1 / 3


class History:
    """The periods of one model. They are read once, for all of its windows and classes."""

    def __init__(self, snapshot: Snapshot, name: str) -> None:
        self._snapshot, self._name = snapshot, name
        self._model = model = snapshot.models[name]
        self._zone = model.diagnosis.spec.zone or UTC
        self.is_late = bool(model.delay and (model.delay.is_late or model.delay.may_be_late))
        days = list(model.history_of("1d")) if snapshot.timed and not model.is_withheld else []
        start = model.settled_day
        self._settled_day = None if start is None else self._day_at(start + DAY / 2)
        self._is_hourly = bool(days) and days[-1].end - days[0].start <= _HOURLY
        self._all = list(model.history_of("1h")) if self._is_hourly else days
        self._shown = [each for each in self._all if not (each.labels and each.labels.withheld)]
        #: The periods whose numbers are not withheld.
        self.periods = [
            Period(each.start, each.end, each.window.view.counts) for each in self._shown
        ]

    def confusions(self, periods: Sequence[Period]) -> Iterator[Confusion]:
        """Read some of the `periods`, or sums of them, as a stack."""
        return self._shown[0].window.confusions(periods) if periods else iter(())

    def days_of(self, alarm: Alarm) -> dict[str, str]:
        """Name the first and the last day of an alarm that is about whole days."""
        if alarm.until is None:
            return {}
        first, last = alarm.onset + DAY / 2, alarm.until - DAY / 2
        return {"first_day": self._day_at(first), "last_day": self._day_at(last)}

    def data(self) -> dict[str, Any]:
        """Give what the page draws. There are no `points` if they would be too few for a chart."""
        has_labels = any(each.window.view.pairs for each in self._all)
        is_drawn = has_labels and (self.is_late or len(self._all) >= _FEWEST_PERIODS)
        rare, due = self._rare_class(), self._model.delay and self._model.delay.next_due
        return {
            "model": self._name,
            "unit": "hour" if self._is_hourly else "day",
            "zone": str(self._zone),
            "rare_class": None if rare is None else self._model.windows[ALL].view.classes[rare],
            "points": self._points(rare) if is_drawn else [],
            "settled_day": self._settled_day,
            "is_late": self.is_late,
            "is_on_time": bool(due and self._snapshot.time < due),
            "progress": " ".join(self._progress()),
        }

    def _is_settled(self, period: PeriodSnapshot) -> bool:
        return period.labels.settled if period.labels else period.end <= self._model.read_until

    def _day_at(self, time: float) -> str:
        return f"{datetime.fromtimestamp(time, self._zone):%a %Y-%m-%d}"

    def _rare_class(self) -> int | None:
        whole = self._model.windows[ALL]
        support = whole.confusion(brief=0).support
        truths = np.flatnonzero(support)
        if len(truths) != 2 or whole.context.spec.multi_label:
            return None
        rarer = int(truths[support[truths].argmin()])
        return rarer if support[rarer] < _RARE * support.sum() else None

    def _points(self, rare: int | None) -> list[dict[str, Any]]:
        rows = (row for stack in self.confusions(self.periods) for row in numbers_of(stack, rare))
        numbers = {period.start: row for period, row in zip(self.periods, rows, strict=True)}
        alarms = self._model.drift.alarms if self._model.drift else ()
        spans = {
            (alarm.onset, alarm.end or np.inf) for alarm in alarms if alarm.ending != "corrected"
        }
        return [self._point(each, spans) | numbers.get(each.start, {}) for each in self._all]

    def _point(self, period: PeriodSnapshot, alarms: set[tuple[float, float]]) -> dict[str, Any]:
        start, end, window, labels = period
        local = datetime.fromtimestamp(start if self._is_hourly else (start + end) / 2, self._zone)
        state = "settled" if self._is_settled(period) else "not settled"
        return {
            "start": start,
            "end": end,
            "name": f"{local:%a %Y-%m-%d}" + (f" {local:%H:%M}" if self._is_hourly else ""),
            "utc_offset": offset.total_seconds() if (offset := local.utcoffset()) else 0,
            "state": "withheld" if labels and labels.withheld else state,
            "has_alarm": any(onset < end and start < until for onset, until in alarms),
            "events": window.view.pairs,
            "predictions": labels and labels.predictions,
            "labelled_ratio": labels and labels.labelled_ratio,
        }

    def _progress(self) -> Iterator[str]:
        """Yield sentences on how far the labels of a join have come."""
        delay, day = self._model.delay, self._settled_day
        if not delay or delay.next_due is None:
            return
        yield f"The newest settled day is {day}." if day else "No day is settled yet."
        if delay.now >= delay.known_from:
            yield f"Nearly all labels come within {_duration(delay.seconds)}."
        else:
            yield f"Labels have so far taken up to {_duration(delay.seconds)}, and may take longer."
        if delay.may_be_late:
            yield "Most predictions have no label yet."
        if delay.is_late and not self._snapshot.is_final:
            due = moment(delay.next_due, timed=True)
            is_overdue = self._snapshot.time >= delay.next_due
            yield f"The next labels {'were' if is_overdue else 'are'} due by {due}."
        if len(self._shown) < len(self._all):
            yield (
                "Numbers are withheld where the join's store was full, and dropped predictions "
                "before their labels came; raise --join-max-events."
            )


def _duration(seconds: float) -> str:
    """Round a duration up to its largest unit.

    >>> _duration(60), _duration(90_000)
    ('1 minute', '2 days')
    """
    units = {"day": DAY, "hour": HOUR, "minute": 60, "second": 1}
    unit = next((unit for unit, size in units.items() if seconds >= size), "second")
    number = int(np.ceil(seconds / units[unit]))
    return f"{number} {unit}{'s' * (number != 1)}"
