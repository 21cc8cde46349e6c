"""An alarm while it is active, with the reversed CUSUM test that will clear it."""

import math
from dataclasses import dataclass, replace

import numpy as np

from streameval.arrays import Floats
from streameval.drift.alarm import Alarm, Ending
from streameval.drift.cusum import STEP_CAP, Cusums, beyond

#: An alarm ends once its events have been missing from this many steps that should have had some.
_SILENT_STEPS = 30
#: A provisional alarm pages at this much evidence that no weekend explains it. The sum has a head
#: start (Lucas and Crosier 1982), since an incident mostly shows its size from its onset.
_PAGE_AT, _HEAD_START = 15, 7.0
#: These are the bad events, all events, and the bad events that the baseline expects.
EventSums = tuple[float, float, float]


@dataclass
class ActiveAlarm:
    """An alarm that hasn't cleared yet. The fields are stored by their names."""

    alarm: Alarm
    #: The events of the steps in which the rate looked bad.
    during: EventSums
    is_fall: bool
    #: The events since the rate began to look normal, and the evidence that it is.
    lately: EventSums = (0, 0, 0)
    recovery: float = 0.0
    #: The steps in a row that should have had some of its events, and had none.
    silence: float = 0.0
    #: While it is provisional, the evidence that no weekend explains it, for two sizes of rise.
    excess: tuple[float, float] = _HEAD_START, _HEAD_START

    @property
    def ending(self) -> Ending:
        """Why the alarm ended, once `follow` has found its end."""
        return "stopped" if self.silence >= _SILENT_STEPS else "recovered"

    def follow(self, terms: Floats) -> int | None:
        """Test rows of `Evidence.terms` for recovery, and return the step that ends it, if any."""
        for index, row in enumerate(terms.tolist()):
            bad, n, expected, normal, design_effect, presence, low, high, threshold, span = row
            # Against a far worse rate, a mere improvement would pass for health.
            worse = min(max(self.during[0] / self.during[1], low), high, 1 - 1e-12)
            gain = bad * math.log(normal / worse) + (n - bad) * math.log((1 - normal) / (1 - worse))
            gain = min(gain / design_effect, STEP_CAP * span * threshold)
            self.recovery = max(0.0, self.recovery + gain)
            self.silence = 0.0 if n else self.silence + presence
            self.lately = _sum(self.lately, (bad, n, expected))
            if not self.recovery:
                self.during, self.lately = _sum(self.during, self.lately), (0, 0, 0)
            if self.recovery >= threshold or self.silence >= _SILENT_STEPS:
                return index
        return None

    def escalate(self, terms: Floats, ceiling: Floats, ends: Floats) -> None:
        """Make the alarm page once its rate is surely above what a weekend could explain."""
        bad, n, _, _, design_effect, *_, spans = terms.T[..., None]
        gain = beyond(ceiling[:, None], bad / design_effect, n / design_effect)
        path = Cusums(np.array(self.excess)).path(np.minimum(gain, STEP_CAP * _PAGE_AT * spans))
        self.excess = tuple(path[-1].tolist())
        if (is_sure := path.max(axis=1) >= _PAGE_AT).any():
            self.alarm = replace(self.alarm, provisional=False, escalated=float(ends[is_sure][0]))

    def resume(self, earlier: Alarm, during: EventSums) -> None:
        """Continue an alarm that has just cleared, and add the events that it had."""
        self.alarm = replace(
            self.alarm,
            onset=earlier.onset,
            detected=earlier.detected,
            examples=earlier.examples,
            frozen=earlier.frozen,
            provisional=self.alarm.provisional and earlier.provisional,
            escalated=earlier.escalated,
        )
        self.during = _sum(self.during, during)

    def current(self) -> Alarm:
        """Return the alarm with its rates and counts since the onset."""
        bad, n, expected = self.during
        if self.is_fall:
            bad, expected = max(0.0, n - bad), max(0.0, n - expected)
        return replace(
            self.alarm,
            expected=round(expected / n, 9),
            observed=round(bad / n, 9),
            count=round(bad, 3),
            events=round(n, 3),
        )

    def ended(self, time: float, ending: Ending) -> Alarm:
        return replace(self.current(), cleared=time, ending=ending)


def _sum(a: EventSums, b: EventSums) -> EventSums:
    return a[0] + b[0], a[1] + b[1], a[2] + b[2]
