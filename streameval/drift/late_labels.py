"""Decides which alarms and which baseline a model in a join shows.

Labels that come within hours are *prompt*, and are tested step by step as they come. If some come
later, whole days of predictions are judged too. The steps then count only if most are prompt.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import NotRequired, TypedDict

import numpy as np

from streameval.arrays import padded
from streameval.counts.windows.label_delay import LabelDelay
from streameval.drift.alarm import Alarm, in_order
from streameval.drift.corrections import Corrections, SavedCorrections
from streameval.drift.days.alarms import DayAlarms
from streameval.drift.days.baseline import DayBaseline
from streameval.drift.prompt_labels import PromptLabels
from streameval.drift.snapshot import DriftSnapshot

NO_DAYS = DayAlarms(None, (), np.zeros(0))


class SavedLateLabels(TypedDict):
    """The stored form of `LateLabels`."""

    prompt: PromptLabels
    corrections: SavedCorrections
    fixed: NotRequired[DayBaseline | None]
    accepted_at: NotRequired[float]


@dataclass
class LateLabels:
    """What a detector keeps, besides its monitors, for labels that come apart from predictions."""

    prompt: PromptLabels
    corrections: Corrections = field(default_factory=Corrections)
    #: An accepted or a restored baseline of days, which judges them until they give a complete one.
    fixed: DayBaseline | None = None
    accepted_at: float = -np.inf
    #: These two are worked out anew from the model's counts.
    delay: LabelDelay = field(default_factory=LabelDelay)
    days: DayAlarms = NO_DAYS
    #: The alarms of days and the corrected ones, as they were when they were last news.
    _told: dict[object, tuple[object, bool]] = field(default_factory=dict)

    @property
    def keeps_older_baseline(self) -> bool:
        """Whether the steps have a baseline from before the join, and the days have none yet."""
        has_baseline = self.days.baseline and self.days.baseline.is_complete
        return self.prompt.first == -np.inf and not has_baseline

    @property
    def shows_steps(self) -> bool:
        return self.delay.is_mostly_prompt or self.keeps_older_baseline

    def of_step(self, alarm: Alarm, step: int) -> Alarm:
        """Correct an alarm of the steps, and move its onset from its labels to its predictions."""
        if alarm.until is not None:  # It is of days that an earlier baseline has judged.
            return alarm
        return self.corrections.applied(alarm).earlier_by(self.prompt.usual_delay(step))

    def shown(self, steps: DriftSnapshot, step: int, is_given: bool) -> DriftSnapshot:
        """Put the days' results beside the steps', or in their place. A baseline may be given."""
        of_steps = chain(steps.alarms, *steps.segment_alarms.values())
        alarms = [
            self.of_step(alarm, step) for alarm in of_steps if self.shows_steps or alarm.until
        ]
        alarms += [alarm for alarm in self.days.alarms if not _is_among(alarm, alarms)]
        # A restored baseline finds its alarms of days again, and they replace those on record.
        latest = {
            (alarm.signal, alarm.class_name, alarm.segment, alarm.onset)
            if alarm.until
            else row: alarm
            for row, alarm in enumerate(alarms)
        }
        alarms = in_order(latest.values())
        scores = padded(self.days.scores, steps.scores.shape)[: len(steps.scores)]
        shown = replace(
            steps,
            alarms=[alarm for alarm in alarms if not alarm.segment],
            segment_alarms={
                name: [alarm for alarm in alarms if alarm.segment and alarm.segment[0] == name]
                for name in steps.segment_alarms
            },
            scores=np.maximum(scores, steps.scores * self.shows_steps),
        )
        baseline = self.days.baseline
        trusts_steps = self.shows_steps and not self.delay.may_be_late
        if is_given or self.keeps_older_baseline:
            return shown
        if trusts_steps and not (baseline and baseline.is_complete):
            return shown
        sums, totals = baseline.tables() if baseline else (None, None)
        return replace(
            shown,
            complete=bool(baseline and baseline.is_complete),
            events=baseline.events if baseline else 0,
            sums=padded(sums, steps.sums.shape),
            sets=None if steps.sets is None else padded(totals, steps.sets.shape),
            inherited_from=baseline.inherited_from if baseline else None,
        )

    def news(self, of_steps: Sequence[Alarm], step: int, shown: DriftSnapshot) -> list[Alarm]:
        """Return the steps' news that is to be told, and what has changed in the other alarms."""
        news = [self.of_step(alarm, step) for alarm in of_steps if self.shows_steps]
        news = [alarm for alarm in news if alarm.ending != "corrected"]
        told, self._told = self._told, {}
        for alarm in shown.every_alarm:
            if alarm.until is not None or alarm.ending == "corrected":
                key = alarm.signal, alarm.class_name, alarm.segment, alarm.until and alarm.onset
                self._told[key] = alarm.ending, alarm.provisional
                if told.get(key) != self._told[key]:
                    news.append(alarm)
        return news

    def dump(self) -> SavedLateLabels:
        return {
            "prompt": replace(self.prompt),
            "corrections": self.corrections.dump(),
            "fixed": self.fixed,
            "accepted_at": self.accepted_at,
        }

    @classmethod
    def load(cls, saved: SavedLateLabels) -> "LateLabels":
        accepted = saved.get("fixed"), saved.get("accepted_at", -np.inf)
        return cls(saved["prompt"], Corrections(saved["corrections"]), *accepted)


def _is_among(of_days: Alarm, of_steps: Sequence[Alarm]) -> bool:
    """Tell whether the steps have an alarm of the same rate on those days."""
    return any(
        alarm.is_about(of_days)
        and alarm.until is None
        and alarm.onset < (of_days.until or 0)
        and of_days.onset <= (alarm.cleared or np.inf)
        for alarm in of_steps
    )
