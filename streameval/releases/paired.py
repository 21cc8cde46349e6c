"""Two models on the very same events. A *couple* is one event, with the pair of each."""

import math
from typing import NamedTuple, TypedDict

import numpy as np

from streameval.arrays import Floats
from streameval.releases.outcomes import ByClass, Outcomes, SavedByClass

SUMS = 7


class SavedPaired(TypedDict):
    sums: Floats
    champion: SavedByClass
    challenger: SavedByClass


class Paired(NamedTuple):
    #: Couples, wins and losses. Then the weights of all and their squares, the weights of wins
    #: less those of losses, and the squares of both.
    sums: Floats = np.zeros(SUMS)
    champion: ByClass = ByClass()
    challenger: ByClass = ByClass()

    @classmethod
    def of(cls, champion: Outcomes, challenger: Outcomes) -> "Paired":
        """A couple has the challenger's weight."""
        weight, champion = challenger.weight, champion._replace(weight=challenger.weight)
        wins, losses = challenger.right & ~champion.right, champion.right & ~challenger.right
        won, lost = weight[wins], weight[losses]
        sums = [
            *(len(weight), len(won), len(lost)),
            *(weight.sum(), np.square(weight).sum()),
            *(won.sum() - lost.sum(), np.square(won).sum() + np.square(lost).sum()),
        ]
        return cls(np.array(sums, np.float64), champion.by_class(), challenger.by_class())

    @property
    def couples(self) -> int:
        return int(self.sums[0])

    def plus(self, other: "Paired", sign: int = 1) -> "Paired":
        return Paired(
            self.sums + sign * other.sums,
            self.champion.plus(other.champion.names, sign * other.champion.sums),
            self.challenger.plus(other.challenger.names, sign * other.challenger.sums),
        )

    def terms(self) -> tuple[float, float, float]:
        """For `interval`. Weights are scaled so that their squares average 1."""
        couples, _, _, weight, squares, lead, variance = self.sums.tolist()
        if couples < 1 or squares <= 0:
            return 0, 0, 0
        scale = math.sqrt(squares / couples)
        return lead / scale, variance / scale**2, weight / scale

    def dump(self) -> SavedPaired:
        sides = self.champion.dump(), self.challenger.dump()
        return {"sums": self.sums, "champion": sides[0], "challenger": sides[1]}

    @classmethod
    def load(cls, saved: SavedPaired) -> "Paired":
        return cls(saved["sums"], ByClass(**saved["champion"]), ByClass(**saved["challenger"]))
