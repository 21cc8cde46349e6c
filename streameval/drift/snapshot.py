"""An immutable view of a model's drift alarms, for any thread to read.

The *baseline* is the healthy traffic, or the test set, that the model is compared with. A *segment*
is a field such as `region`, and *tags* are the classes of a multi-label model.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

from streameval.arrays import Floats
from streameval.drift.alarm import Alarm
from streameval.drift.incident import Incident, incidents_of, without_twins
from streameval.events.labels import MISSING, OTHER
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


@dataclass(frozen=True)
class DriftSnapshot:
    """What a model's drift detector has found so far, and the baseline that it compares with."""

    #: The alarms of the whole model's mistakes, of changes in what it predicts, and of segments.
    alarms: Sequence[Alarm]
    shifts: Sequence[Alarm]
    segment_alarms: Mapping[str, Sequence[Alarm]]
    #: The detector's classes, and how near each rate is to an alarm, where 1 is the threshold.
    #: `scores` has the error rate, and then each class's misses and false positives.
    classes: Sequence[str]
    scores: Floats
    #: Whether the baseline is complete, its events, and its tables `SUMS` and, for tags, `SETS`.
    complete: bool
    events: int
    sums: Floats
    sets: Floats | None
    #: Whether the user has listed the classes.
    are_declared: bool
    #: The version whose baseline its mistakes are tested against, until it has learned one.
    inherited_from: str | None = None
    #: The baseline tag, and the earlier ones that restore a baseline, newest first. Any may be "".
    tag: str = ""
    earlier_tags: Sequence[str] = ()

    @property
    def active(self) -> list[Alarm]:
        return active(self.alarms)

    @property
    def pages(self) -> bool:
        """Whether the model or any of its segments has an active alarm beyond a mere warning."""
        alarms = active([*chain(self.alarms, *self.segment_alarms.values())])
        return any(not alarm.provisional for alarm in alarms)

    @property
    def is_worth_comparing(self) -> bool:
        """Whether to show changes from the baseline. An incomplete one may be the same events."""
        return self.complete or bool(self.inherited_from or active(self.every_alarm))

    @property
    def every_alarm(self) -> list[Alarm]:
        return list(chain(self.alarms, *self.segment_alarms.values(), self.shifts))

    @property
    def is_binary(self) -> bool:
        """Whether it has one label of two classes."""
        return self.sets is None and len(set(self.classes) - {OTHER, MISSING}) == 2

    @cached_property
    def findings(self) -> list[Alarm]:
        """Every alarm, but for those that only repeat another from the second class's side."""
        return without_twins(self.every_alarm) if self.is_binary else self.every_alarm

    @cached_property
    def incidents(self) -> list[Incident]:
        return incidents_of(self.findings)

    def by_value(self, segment: str) -> dict[str, list[Alarm]]:
        """Group a segment's alarms by the segment's value."""
        by_value: dict[str, list[Alarm]] = {}
        for alarm in self.segment_alarms.get(segment, ()):
            assert alarm.segment
            by_value.setdefault(alarm.segment[1], []).append(alarm)
        return by_value

    @cached_property
    def confusion(self) -> Confusion:
        """The baseline's counts, from which its metrics are computed."""
        if self.sets is None:
            return Confusion(self.classes, self.sums)
        return TagConfusion(
            self.classes, self.sums, self.sets, len(self.classes), self.are_declared
        )

    def of_one_label(self, metric: Callable[[Confusion], float]) -> float:
        """Compute a metric of the baseline that has no meaning for tags, and is NaN for them."""
        return metric(self.confusion) if self.sets is None else math.nan

    @cached_property
    def baseline(self) -> tuple[dict[str, float], dict[str, dict[str, float]]]:
        """The baseline's metrics: overall, and by class."""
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
