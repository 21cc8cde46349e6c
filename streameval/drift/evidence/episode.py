"""An active alarm, and the reversed test that will clear it."""

import math
from dataclasses import dataclass, replace
from typing import NotRequired, TypedDict

import numpy as np

from streameval.arrays import Floats
from streameval.drift.alarm import Alarm, Ending, SavedAlarm, dump_alarm
from streameval.drift.evidence.cusum import STEP_CAP, Cusums, beyond

#: An alarm ends once its events have been missing from this many steps that should have had some.
_SILENT_STEPS = 30
#: A provisional alarm pages at this much evidence that no weekend explains it. The sum has a head
#: start (Lucas and Crosier 1982), since an incident mostly shows its size from its onset.
_PAGE_AT, _HEAD_START = 15, 7.0
#: Bad, all and expected bad events.
Sums = tuple[float, float, float]


class SavedEpisode(TypedDict):
    alarm: SavedAlarm
    during: tuple[float, float, float]
    is_fall: bool
    lately: tuple[float, float, float]
    recovery: float
    silence: float
    excess: NotRequired[tuple[float, float]]


@dataclass
class Episode:
    alarm: Alarm
    #: While the rate looked bad.
    during: Sums
    is_fall: bool
    #: Since it looks normal.
    lately: Sums = (0, 0, 0)
    recovery: float = 0.0
    silence: float = 0.0
    #: While it is provisional, the sums of the evidence of `beyond`.
    excess: tuple[float, float] = _HEAD_START, _HEAD_START

    @property
    def ending(self) -> Ending:
        """Once `follow` has found its end."""
        return "stopped" if self.silence >= _SILENT_STEPS else "recovered"

    def follow(self, terms: Floats) -> int | None:
        """The step at which it ends, if any, given `Evidence.terms`."""
        for index, row in enumerate(terms.tolist()):
            bad, n, expected, normal, crowd, presence, low, high, threshold, span = row
            # Against a far worse rate, a mere improvement would pass for health.
            worse = min(max(self.during[0] / self.during[1], low), high, 1 - 1e-12)
            gain = bad * math.log(normal / worse) + (n - bad) * math.log((1 - normal) / (1 - worse))
            self.recovery = max(0.0, self.recovery + min(gain / crowd, STEP_CAP * span * threshold))
            self.silence = 0.0 if n else self.silence + presence
            self.lately = _sum(self.lately, (bad, n, expected))
            if not self.recovery:
                self.during, self.lately = _sum(self.during, self.lately), (0, 0, 0)
            if self.recovery >= threshold or self.silence >= _SILENT_STEPS:
                return index
        return None

    def escalate(self, terms: Floats, ceiling: Floats, ends: Floats) -> None:
        """Page once the rate is surely above each step's ceiling, given `Evidence.terms`."""
        bad, n, _, _, crowd, *_, spans = terms.T[..., None]
        gain = beyond(ceiling[:, None], bad / crowd, n / crowd)
        path = Cusums(np.array(self.excess)).path(np.minimum(gain, STEP_CAP * _PAGE_AT * spans))
        self.excess = tuple(path[-1].tolist())
        if (is_sure := path.max(axis=1) >= _PAGE_AT).any():
            self.alarm = replace(self.alarm, provisional=False, escalated=float(ends[is_sure][0]))

    def resume(self, earlier: Alarm, during: Sums) -> None:
        """Be the same incident as an alarm that has just cleared, and add these sums of it."""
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

    def dump(self) -> SavedEpisode:
        saved = vars(self) | {"alarm": dump_alarm(self.alarm)}
        return SavedEpisode(**saved)  # type: ignore[typeddict-item, no-any-return]

    @classmethod
    def load(cls, saved: SavedEpisode) -> "Episode":
        return cls(**{**saved, "alarm": Alarm(**saved["alarm"])})  # type: ignore[arg-type]


def _sum(a: Sums, b: Sums) -> Sums:
    return a[0] + b[0], a[1] + b[1], a[2] + b[2]
