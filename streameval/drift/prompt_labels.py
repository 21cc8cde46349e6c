"""Picks those of a join's pairs that are tested step by step, in the order in which they come.

A label is *prompt* if it comes within hours. If mistakes are labelled sooner or later than the
rest, the first pairs have too many or too few of them. So nothing counts during a *warm-up*, which
lasts until the slowest prompt labels have begun to come.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from streameval.arrays import Bools, Floats
from streameval.counts.windows.label_delay import PROMPT_SECONDS

#: Delays that differ by less than this many seconds need no warm-up.
_ALIKE_SECONDS = 30
#: The warm-up is this many times as long as the largest difference between delays so far.
_HEADROOM = 1.1


@dataclass
class PromptLabels:
    """What the pairs so far have shown. Checkpoints store the fields by name."""

    #: When the first pair came. It is minus infinity if the baseline is from before there was any.
    first: float = math.nan
    warm_up: float = 0.0
    least_delay: float = math.inf
    #: How many mistakes have been picked, and the sum of their delays in whole seconds.
    mistakes: int = 0
    delays: int = 0

    def pick(self, times: Floats, delays: Floats, right: Bools) -> tuple[Bools, bool]:
        """Mark the pairs to test, and tell whether all earlier ones turn out to be warm-up."""
        is_picked, before = delays <= PROMPT_SECONDS, self.warm_up
        rows = np.flatnonzero(is_picked)
        if len(rows) and math.isnan(self.first):
            self.first = times.item(rows[0])
        least = np.minimum(np.minimum.accumulate(delays[rows]), self.least_delay)
        self.least_delay = float(least.min(initial=self.least_delay))
        # A label that is slower than the others matters only if it is among the first that slow.
        slower = delays[rows] - least
        matters = (slower > _ALIKE_SECONDS) & (times[rows] - self.first <= 2 * slower)
        while (matters := matters & (slower > self.warm_up)).any():
            self.warm_up, self.mistakes, self.delays = (
                _HEADROOM * slower.item(matters.argmax()),
                0,
                0,
            )
            is_picked[: rows[matters.argmax()]] = False
        if self.warm_up:
            is_picked &= times >= self.first + self.warm_up
        of_mistakes = delays[is_picked & ~right]
        self.mistakes += len(of_mistakes)
        self.delays += int(np.rint(of_mistakes).sum())
        return is_picked, self.warm_up > before

    def after_warm_up(self) -> "PromptLabels":
        """Return a copy for a new baseline, which begins while labels of all delays are coming."""
        return replace(self, first=0.0 if self.first == -math.inf else self.first)

    def usual_delay(self, step: int) -> int:
        """Return how long after its prediction a mistake is seen, in seconds of whole steps."""
        return step * round(self.delays / max(1, self.mistakes) / step)
