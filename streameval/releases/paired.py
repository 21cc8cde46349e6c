"""Compares two models on paired events: those that both have predicted, as in a shadow test.

A *win* is an event that only the challenger (the new model) got right, and a *loss* is one that
only the champion (the present model) got right.
"""

import math
from dataclasses import dataclass

import numpy as np

from streameval.arrays import Floats
from streameval.releases.outcomes import NO_CLASSES, ByClass, Outcomes

SUMS = 7


@dataclass(frozen=True, eq=False)
class Paired:
    """The sums of paired events, as checkpoints store them."""

    #: 0 events; 1 wins; 2 losses; 3 and 4 the weights of all events, and their squares; 5 the
    #: weights of wins less those of losses; 6 the squared weights of wins and losses.
    sums: Floats
    champion: ByClass
    challenger: ByClass

    @classmethod
    def of(cls, champion: Outcomes, challenger: Outcomes) -> "Paired":
        """Sum the outcomes of the same events. Each has the weight that the challenger gave it."""
        weight, champion = challenger.weight, champion._replace(weight=challenger.weight)
        wins, losses = challenger.right & ~champion.right, champion.right & ~challenger.right
        won, lost = weight[wins], weight[losses]
        sums = [
            *(len(weight), len(won), len(lost)),
            *(weight.sum(), np.square(weight).sum()),
            *(won.sum() - lost.sum(), np.square(won).sum() + np.square(lost).sum()),
        ]
        return cls(np.array(sums, np.float64), champion.by_class(), challenger.by_class())

    def plus(self, other: "Paired", sign: int = 1) -> "Paired":
        return Paired(
            self.sums + sign * other.sums,
            self.champion.plus(other.champion.names, sign * other.champion.sums),
            self.challenger.plus(other.challenger.names, sign * other.challenger.sums),
        )

    def terms(self) -> tuple[float, float, float]:
        """Return the challenger's lead, its variance and the total weight, in RMS weights."""
        events, _, _, weight, squares, lead, variance = self.sums.tolist()
        if events < 1 or squares <= 0:
            return 0, 0, 0
        scale = math.sqrt(squares / events)
        return lead / scale, variance / scale**2, weight / scale


NONE_PAIRED = Paired(np.zeros(SUMS), NO_CLASSES, NO_CLASSES)
