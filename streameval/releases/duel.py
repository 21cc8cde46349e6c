"""All that is kept of one challenger against its champion."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypedDict

import numpy as np

from streameval.arrays import Floats
from streameval.releases.outcomes import ByClass
from streameval.releases.paired import Paired, SavedPaired
from streameval.releases.unpaired import TERMS, Track, shared_steps, terms
from streameval.releases.verdict import ClassDifference, Comparison, interval

_CLASSES_SHOWN = 5
#: The champion's, and the challenger's.
Tracks = tuple[Track, Track]


class SavedDuel(TypedDict):
    champion: str
    is_tied: bool
    since: tuple[int, int]
    fingerprints: tuple[int, int]
    earlier: tuple[float, float]
    paired: SavedPaired
    folded: Floats
    folded_until: float


@dataclass
class Duel:
    champion: str
    #: Whether the challenger is a second prediction in the champion's own events.
    is_tied: bool
    #: In a join, a couple counts if either pair has at least this number. Both models' settings.
    since: tuple[int, int]
    fingerprints: tuple[int, int]
    #: The events that each track had when it began.
    earlier: tuple[float, float] = (0, 0)
    paired: Paired = field(default_factory=Paired)
    #: `terms` of the steps that can't change any more.
    folded: Floats = field(default_factory=lambda: np.zeros(TERMS))
    folded_until: float = -math.inf
    version: object = field(default_factory=object)

    def add(self, couples: Paired) -> None:
        self.paired, self.version = self.paired.plus(couples), object()

    def fold(self, tracks: Tracks, until: float) -> None:
        if until > self.folded_until:
            self.folded = self.folded + terms(*shared_steps(*tracks, self.folded_until, until))
            self.folded_until, self.version = until, object()

    def comparison(
        self, tracks: Tracks | None, is_timed: bool, level: float, name_of: Callable[[str], str]
    ) -> Comparison:
        """It is paired if at least half of the smaller model's events are shared."""
        if tracks:
            fewer = min(
                own.events - before for own, before in zip(tracks, self.earlier, strict=True)
            )
            if 2 * self.paired.couples < max(1, fewer):
                return self._unpaired(tracks, is_timed, level, name_of)
        paired = self.paired
        couples, wins, losses = map(int, paired.sums[:3])
        sides = paired.challenger, paired.champion
        accuracy, of_champion = (_accuracy(*own.sums.sum(axis=1)) for own in sides)
        return Comparison(
            *(self.champion, True, wins, losses),
            *interval(*paired.terms(), level),
            *(couples, couples, accuracy, of_champion),
            _differences(paired.champion, paired.challenger, name_of),
        )

    def _unpaired(
        self, tracks: Tracks, is_timed: bool, level: float, name_of: Callable[[str], str]
    ) -> Comparison:
        steps = shared_steps(*tracks, self.folded_until)
        if not is_timed and steps[0].shape[1] <= 1 and all(own.sums[1].any() for own in tracks):
            # A file has one model's rows after the other's, and so is one step.
            steps = (
                tracks[0].sums.sum(axis=1, keepdims=True),
                tracks[1].sums.sum(axis=1, keepdims=True),
            )
        total, variance, size, *sides = (self.folded + terms(*steps)).tolist()
        champion, challenger = sides[:3], sides[3:]
        return Comparison(
            *(self.champion, False, None, None),
            *interval(total, variance, size, level),
            *(int(challenger[0]), int(champion[0])),
            *(_accuracy(*challenger[1:]), _accuracy(*champion[1:])),
            _differences(tracks[0].classes, tracks[1].classes, name_of) if size else (),
        )

    def dump(self) -> SavedDuel:
        return {
            "champion": self.champion,
            "is_tied": self.is_tied,
            "since": self.since,
            "fingerprints": self.fingerprints,
            "earlier": self.earlier,
            "paired": self.paired.dump(),
            "folded": self.folded,
            "folded_until": self.folded_until,
        }

    @classmethod
    def load(cls, saved: SavedDuel) -> "Duel":
        duel = cls(saved["champion"], saved["is_tied"], saved["since"], saved["fingerprints"])
        duel.earlier, duel.paired = saved["earlier"], Paired.load(saved["paired"])
        duel.folded, duel.folded_until = saved["folded"], saved["folded_until"]
        return duel


def _accuracy(weight: float, wrong: float) -> float:
    return float(1 - wrong / weight) if weight > 1e-9 else math.nan


def _differences(
    champion: ByClass, challenger: ByClass, name_of: Callable[[str], str]
) -> tuple[ClassDifference, ...]:
    """In order of standard errors, so that a rare class doesn't lead by chance."""
    theirs, found = champion.renamed(name_of), []
    for name, (n2, x2) in challenger.renamed(name_of).items():
        n1, x1 = theirs.get(name, (0, 0))
        if min(n1, n2) > 1e-9 and abs(difference := x1 / n1 - x2 / n2) > 1e-9:
            share = (x1 + x2) / (n1 + n2)
            error = math.sqrt(max(share * (1 - share), 1e-12) * (1 / n1 + 1 / n2))
            support = int(n2) if n2 % 1 == 0 else n2
            own = ClassDifference(name, support, 1 - x2 / n2, 1 - x1 / n1, difference)
            found.append((round(-abs(difference) / error, 9), name, own))
    return tuple(own for *_, own in sorted(found)[:_CLASSES_SHOWN])
