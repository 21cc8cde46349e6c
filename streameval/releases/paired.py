"""Compares two models on paired events: those that both have predicted, as in a shadow test.

A *win* is an event that only the challenger (the new model) got right, and a *loss* is one that
only the champion (the present model) got right.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from streameval.arrays import Floats
from streameval.releases.cells import Cells
from streameval.releases.evidence import VerdictSums
from streameval.releases.outcomes import Outcomes

#: The length of `Paired.sums`.
SUMS = 8
#: Class names, and for each the weight of all its events (row 0) and of the missed ones (row 1).
ClassTotals = tuple[Sequence[str], Floats]


@dataclass(frozen=True, eq=False)
class Paired:
    """The sums of paired events, as checkpoints store them."""

    #: The numbers that `of` lists, in that order.
    sums: Floats
    cells: Cells

    @classmethod
    def of(cls, champion: Outcomes, challenger: Outcomes) -> "Paired":
        """Sum the outcomes of the same events. Each has the challenger's weight and value."""
        weight = challenger.weight
        won = weight[challenger.right & ~champion.right]
        lost = weight[champion.right & ~challenger.right]
        lead, variance = won.sum() - lost.sum(), np.square(won).sum() + np.square(lost).sum()
        counts = len(weight), len(won), len(lost)
        weights = weight.sum(), np.square(weight).sum()
        sums = np.array([*counts, *weights, lead, variance, weight[~champion.right].sum()])
        return cls(sums, NONE_PAIRED.cells.plus(challenger.cells_beside(champion)))

    @classmethod
    def of_totals(cls, sums: Floats, champion: ClassTotals, challenger: ClassTotals) -> "Paired":
        """Read what states up to format 11 and tallies up to format 4 have.

        They don't tell which events of a class both models missed. Those are taken to be as few as
        possible, which makes the class's interval no narrower than it should be.
        """
        classes, (events, our_misses) = challenger
        by_name = dict(zip(champion[0], champion[1][1], strict=True))
        their_misses = np.minimum(events, [by_name.get(name, 0) for name in classes])
        both = np.maximum(their_misses + our_misses - events, 0)
        wins, losses = their_misses - both, our_misses - both
        weights = np.array([both, wins, losses, events - both - wins - losses])
        right = np.array([[False, False, True, True], [False, True, False, True]])
        weight, squares = sums[3:5]
        cells = Cells.of_totals(classes, right, weights, weights * squares / (weight or 1))
        their_total, their_wrong = champion[1].sum(axis=1)
        return cls(np.append(sums, weight / (their_total or 1) * their_wrong), cells)

    @property
    def counts(self) -> list[int]:
        """The numbers of events, of wins and of losses."""
        return [int(count) for count in self.sums[:3]]

    def plus(self, other: "Paired", sign: int = 1) -> "Paired":
        cells = other.cells if sign > 0 else other.cells.negated()
        return Paired(self.sums + sign * other.sums, self.cells.plus(cells))

    def accuracy_sums(self) -> VerdictSums:
        """Return the sums for a verdict, with the root mean square of the weights as one event."""
        events, _, _, weight, squares, lead, variance, their_wrong = self.sums.tolist()
        totals = events, weight, their_wrong, events, weight, their_wrong - lead
        if events < 1 or squares <= 0:
            return VerdictSums(0, 0, 0, *totals)
        scale = math.sqrt(squares / events)
        return VerdictSums(lead / scale, variance / scale**2, weight / scale, *totals)


NONE_PAIRED = Paired(np.zeros(SUMS), Cells.empty(2))
