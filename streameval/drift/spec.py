"""The detector's settings."""

import math
from typing import NamedTuple

from streameval.counts.windows.span import Span, parse_duration
from streameval.errors import UsageError

DEFAULT_STEP = "10s"
UNTIMED_STEP = 100
DEFAULT_FALSE_ALARM_PERIOD = "30d"
#: An alarm that returns within so many steps is the same incident. By default: half an hour.
INCIDENT_STEPS = 180
HOUR, DAY = 3600, 86_400


class DriftSpec(NamedTuple):
    step: Span = Span.parse(DEFAULT_STEP)
    #: The first stretch of traffic: it gives the baseline, or with a test set only its noise.
    #: By default it is a week where that teaches the hours and the weekend, and otherwise a day.
    stretch: Span | None = None
    false_alarm_seconds: int = parse_duration(DEFAULT_FALSE_ALARM_PERIOD)
    #: A saved baseline with another tag is given up.
    tag: str = ""
    #: The least change of a rate that matters, in place of each signal's own.
    min_change: float | None = None
    #: False where event numbers stand for times.
    is_timed: bool = True

    @property
    def budget(self) -> float:
        """Steps per false page. A step of so many events is reckoned as ten seconds."""
        return self.false_alarm_seconds / (self.step.seconds or 10)

    @property
    def incident_seconds(self) -> float:
        return INCIDENT_STEPS * self.step.seconds or math.inf

    def has_hours(self, days: int) -> bool:
        """Whether the baseline is learned from at least so many days."""
        return self.is_timed and (self.stretch is None or self.stretch.seconds >= days * DAY)


def checked_min_change(share: float | None) -> float | None:
    if share is not None and not 0 < share < 1:
        raise UsageError("the least change must lie between 0 and 1: 0.02 is two points")
    return share


def stretch(events: int | None, period: str | None) -> Span | None:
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
