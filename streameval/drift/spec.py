"""The settings of drift detection, and the checks of what users give for them.

The detector cuts a model's events into *steps*, tumbling windows of ten seconds by default. It
measures rates such as the error rate in each, and raises an alarm when one stays clearly above its
*baseline*: its normal value, which is learned from the first traffic or given by a test set.
"""

import math
from typing import NamedTuple

from streameval.counts.tables import FULL_DETAIL
from streameval.counts.windows.span import Span, parse_duration
from streameval.errors import UsageError

DEFAULT_STEP = "10s"
#: The number of events in a step, where the events have no times.
UNTIMED_STEP = 100
DEFAULT_FALSE_ALARM_PERIOD = "30d"
#: An alarm that clears and returns within so many steps goes on as the same alarm.
INCIDENT_STEPS = 180
#: Steps are tested together in arrays of about this many numbers, which limits their memory.
PART_ENTRIES = 32_768
#: At most so many classes are told apart, because the detector keeps their confusion matrix. The
#: first of them is the catch-all class `__other__`, which also takes all that come too late.
MONITORED_CLASSES = FULL_DETAIL.matrix_classes + 1


class DriftSpec(NamedTuple):
    """How one model's drift is detected. A `Span` is a number of either seconds or events."""

    step: Span = Span.parse(DEFAULT_STEP)
    #: How much of the first traffic the baseline is learned from: by default a week, so that nights
    #: and weekends are known. If a test set gives the rates, this traffic, by default a day, only
    #: shows how much they vary when all is well.
    baseline_span: Span | None = None
    #: A healthy model should raise less than one alarm in this time, over all its rates.
    false_alarm_seconds: int = parse_duration(DEFAULT_FALSE_ALARM_PERIOD)
    #: The text of `--baseline-tag`. Users change it to accept the present level, or to undo that.
    tag: str = ""
    #: The least change of a rate that matters: 0.02 is two points. By default it goes by the rate.
    min_change: float | None = None
    #: This is false where the events have no times, and their row numbers stand in.
    is_timed: bool = True

    @property
    def incident_seconds(self) -> float:
        """`INCIDENT_STEPS` in seconds, or no limit if steps are measured in events."""
        return INCIDENT_STEPS * self.step.seconds if self.step.seconds else math.inf


def checked_min_change(share: float | None) -> float | None:
    if share is not None and not 0 < share < 1:
        raise UsageError("the least change must lie between 0 and 1: 0.02 is two points")
    return share


def baseline_span(events: int | None, period: str | None) -> Span | None:
    """Return the span that `--baseline-events` or `--baseline-period` asks for, if either does."""
    if events is not None and period is not None:
        raise UsageError("set the baseline's events or its period, not both")
    if events is not None and events < 1:
        raise UsageError("the baseline needs at least one event")
    if period is None:
        return None if events is None else Span(events=events)
    if not (span := Span.parse(period)).seconds:
        raise UsageError("the baseline's period needs a unit, such as 1d")
    return span
