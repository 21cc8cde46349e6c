"""Compares two models on paired events: those that both have predicted, as in a shadow test.

A *win* is an event that only the challenger (the new model) got right, and a *loss* is one that
only the champion (the present model) got right.
"""

import math
from dataclasses import dataclass

import numpy as np

from streameval.arrays import Floats
from streameval.releases.outcomes import NO_CLASSES, ByClass, Outcomes
from streameval.releases.verdict import VerdictSums

#: The length of `Paired.sums`.
SUMS = 7


@dataclass(frozen=True, eq=False)
class Paired:
    """The sums of paired events, as checkpoints store them."""

    #: The numbers that `of` lists, in that order.
    sums: Floats
    champion: ByClass
    challenger: ByClass

    @classmethod
    def of(cls, champion: Outcomes, challenger: Outcomes) -> "Paired":
        """Sum the outcomes of the same events. Each has the weight that the challenger gave it."""
        weight = challenger.weight
        won = weight[challenger.right & ~champion.right]
        lost = weight[champion.right & ~challenger.right]
        lead, variance = won.sum() - lost.sum(), np.square(won).sum() + np.square(lost).sum()
        squares = np.square(weight).sum()
        sums = np.array([len(weight), len(won), len(lost), weight.sum(), squares, lead, variance])
        return cls(sums, champion._replace(weight=weight).by_class(), challenger.by_class())

    @property
    def counts(self) -> list[int]:
        """The numbers of events, of wins and of losses."""
        return [int(count) for count in self.sums[:3]]

    def plus(self, other: "Paired", sign: int = 1) -> "Paired":
        return Paired(
            self.sums + sign * other.sums,
            self.champion.plus(other.champion.names, sign * other.champion.sums),
            self.challenger.plus(other.challenger.names, sign * other.challenger.sums),
        )

    def evidence(self) -> VerdictSums:
        """Return the sums for a verdict, with the root mean square of the weights as one event."""
        events, _, _, weight, squares, lead, variance = self.sums.tolist()
        their_weight, their_wrong = self.champion.sums.sum(axis=1)
        our_weight, our_wrong = self.challenger.sums.sum(axis=1)
        totals = events, their_weight, their_wrong, events, our_weight, our_wrong
        if events < 1 or squares <= 0:
            return VerdictSums(0, 0, 0, *totals)
        scale = math.sqrt(squares / events)
        return VerdictSums(lead / scale, variance / scale**2, weight / scale, *totals)


NONE_PAIRED = Paired(np.zeros(SUMS), NO_CLASSES, NO_CLASSES)
