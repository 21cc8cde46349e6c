"""What a detector has found, frozen for any thread to read."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from streameval.arrays import Floats
from streameval.drift.alarm import Alarm
from streameval.metrics.families.confusion import (
    Confusion,
    accuracy,
    balanced_accuracy,
    macro,
    mcc,
)
from streameval.metrics.families.tags import TagConfusion


def active(alarms: Sequence[Alarm]) -> list[Alarm]:
    return [alarm for alarm in alarms if alarm.cleared is None]


class Summary(NamedTuple):
    """Of a baseline."""

    complete: bool
    events: int
    #: As the table `SUMS`, and for a multi-label model as `SETS`.
    sums: Floats
    sets: Floats | None = None


@dataclass(frozen=True)
class DriftSnapshot:
    #: Of the whole model's mistakes, of its output, and by segment.
    alarms: Sequence[Alarm]
    shifts: Sequence[Alarm]
    segment_alarms: Mapping[str, Sequence[Alarm]]
    #: The detector's classes, and by signal the largest share of a threshold that was reached.
    classes: Sequence[str]
    scores: Floats
    #: Of the baseline.
    complete: bool
    events: int
    sums: Floats
    sets: Floats | None
    are_declared: bool
    #: Of the shifts' own baseline, which needs no labels.
    shifts_complete: bool
    #: The version whose baseline judges its mistakes, until it has one of its own.
    inherited_from: str | None = None

    @property
    def active(self) -> list[Alarm]:
        return active(self.alarms)

    @property
    def pages(self) -> bool:
        """Whether the model or any of its segments has an active alarm that isn't provisional."""
        kinds = self.alarms, *self.segment_alarms.values()
        return any(not alarm.provisional for alarms in kinds for alarm in active(alarms))

    @property
    def every_alarm(self) -> list[Alarm]:
        of_segments = (alarm for own in self.segment_alarms.values() for alarm in own)
        return [*self.alarms, *of_segments, *self.shifts]

    def by_value(self, segment: str) -> dict[str, list[Alarm]]:
        found: dict[str, list[Alarm]] = {}
        for alarm in self.segment_alarms.get(segment, ()):
            assert alarm.segment
            found.setdefault(alarm.segment[1], []).append(alarm)
        return found

    @cached_property
    def confusion(self) -> Confusion:
        """The baseline's."""
        if self.sets is None:
            return Confusion(self.classes, self.sums)
        return TagConfusion(
            self.classes, self.sums, self.sets, len(self.classes), self.are_declared
        )

    def of_one_label(self, metric: Callable[[Confusion], float]) -> float:
        """A metric of the baseline that has no meaning for tags."""
        return metric(self.confusion) if self.sets is None else math.nan

    @cached_property
    def baseline(self) -> tuple[dict[str, float], dict[str, dict[str, float]]]:
        """Its metrics: overall, and by class."""
        confusion = self.confusion
        overall = {
            "accuracy": accuracy(confusion),
            "balanced_accuracy": self.of_one_label(balanced_accuracy),
            "mcc": self.of_one_label(mcc),
            "macro_f1": macro(confusion).f1,
        }
        return overall, {
            name: {rate: float(confusion.rates[rate][index]) for rate in ("precision", "recall")}
            for index, name in sorted(enumerate(self.classes), key=lambda pair: pair[1])
            if confusion.occurs[index]
        }
