"""The settings of drift detection, which tests rates against their baseline, or normal value."""

import math
from typing import NamedTuple

from streameval.counts.tables import FULL_DETAIL
from streameval.counts.windows.span import Span, parse_duration
from streameval.errors import UsageError

DEFAULT_STEP = "10s"
#: The number of events in a step, where the events have no times.
UNTIMED_STEP = 100
DEFAULT_FALSE_ALARM_PERIOD = "30d"
#: An alarm that returns within so many steps, by default half an hour, is the same incident.
INCIDENT_STEPS = 180
HOUR, DAY = 3600, 86_400
#: Classes from this index on are monitored as part of the catch-all class `__other__`. Its share
#: of the predictions then depends on the order in which classes arrived, so it raises no alarm.
MONITORED_CLASSES = FULL_DETAIL.matrix_classes + 1


class DriftSpec(NamedTuple):
    """How one model's drift is detected: the step, the baseline and the rate of false alarms."""

    #: Events are tested in steps of this many seconds or events.
    step: Span = Span.parse(DEFAULT_STEP)
    #: How much of the first traffic the baseline is learned from. If a test set gives the rates,
    #: this traffic only shows how much they vary when all is well.
    #: The default is a week where hourly and weekend rates are learned, and otherwise a day.
    baseline_span: Span | None = None
    #: A healthy model should raise less than one alarm in this time, over all its rates.
    false_alarm_seconds: int = parse_duration(DEFAULT_FALSE_ALARM_PERIOD)
    #: The user's label for the baseline. A saved baseline with another label is discarded.
    tag: str = ""
    #: The least change of a rate that matters, in place of each monitored rate's own default.
    min_change: float | None = None
    #: This is false where the events have no times, and their row numbers stand in.
    is_timed: bool = True

    @property
    def incident_seconds(self) -> float:
        """`INCIDENT_STEPS` in seconds, or no limit if steps are measured in events."""
        return INCIDENT_STEPS * self.step.seconds or math.inf


def checked_min_change(share: float | None) -> float | None:
    if share is not None and not 0 < share < 1:
        raise UsageError("the least change must lie between 0 and 1: 0.02 is two points")
    return share


def baseline_span(events: int | None, period: str | None) -> Span | None:
    """Return the length of the baseline that the user asked for, or None for the default."""
    if events is None:
        window = None if period is None else Span.parse(period)
        if window and not window.seconds:
            raise UsageError("the baseline's period needs a unit, such as 1d")
        return window
    if period is not None:
        raise UsageError("set the baseline's events or its period, not both")
    if events < 1:
        raise UsageError("the baseline needs at least one event")
    return Span(events=events)
