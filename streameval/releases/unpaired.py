"""Two models on different events, as in a canary. They are compared step by step.

Plain totals would blame a canary whose share grows while the traffic gets harder.
"""

import math
from typing import NamedTuple, TypedDict

import numpy as np

from streameval.arrays import Floats
from streameval.releases.outcomes import ByClass, Outcomes, SavedByClass

#: U, V and W; and for the champion and then the challenger: events, weights, and wrong weights.
TERMS = 9
KEPT_STEPS = 4096


class StepSpec(NamedTuple):
    #: In seconds; or in events, where their numbers stand for times.
    length: float = 10
    is_timed: bool = True
    #: A step can still change until a model has so many newer ones.
    kept: int = KEPT_STEPS

    def starts(self, times: Floats) -> Floats:
        starts: Floats = np.floor((times - (not self.is_timed)) / self.length) * self.length
        return starts


class SavedTrack(TypedDict):
    starts: Floats
    sums: Floats
    classes: SavedByClass
    events: float
    dropped_until: float
    since: int


class Track:
    """One model's latest steps. No array is changed in place."""

    def __init__(self, since: int) -> None:
        #: The number of the first of the model's pairs that it has.
        self.since = since
        self.starts: Floats = np.zeros(0)
        #: By step. Rows: events, their weights, those of the wrong ones, and the squares of all.
        self.sums: Floats = np.zeros((4, 0))
        self.classes = ByClass()
        self.events = 0.0
        self.dropped_until = -math.inf
        self.version = object()

    def add(self, starts: Floats, outcomes: Outcomes, sign: int = 1) -> None:
        weight, classes = outcomes.weight, outcomes.by_class()
        amounts = np.array([np.ones(len(weight)), weight, weight * ~outcomes.right, weight**2])
        self.add_sums(starts, sign * amounts, classes._replace(sums=sign * classes.sums))

    def add_sums(self, starts: Floats, amounts: Floats, classes: ByClass) -> None:
        """`amounts` has the rows of `sums`, and a column for each of `starts`."""
        self.classes = self.classes.plus(*classes)
        self.events += float(amounts[0].sum())
        is_open = starts > self.dropped_until
        amounts = np.concatenate([self.sums, amounts[:, is_open]], axis=1)
        self.starts, steps = np.unique(np.append(self.starts, starts[is_open]), return_inverse=True)
        self.sums = np.array([np.bincount(steps, row, len(self.starts)) for row in amounts], float)
        self.version = object()

    def drop(self, until: float) -> None:
        first = self.starts.searchsorted(until, "right")
        self.starts, self.sums = self.starts[first:], self.sums[:, first:]
        self.dropped_until, self.version = max(self.dropped_until, until), object()

    def dump(self) -> SavedTrack:
        return {
            "starts": self.starts,
            "sums": self.sums,
            "classes": self.classes.dump(),
            "events": self.events,
            "dropped_until": self.dropped_until,
            "since": self.since,
        }

    @classmethod
    def load(cls, saved: SavedTrack) -> "Track":
        track = cls(saved["since"])
        track.starts, track.sums = saved["starts"], saved["sums"]
        track.classes, track.events = ByClass(**saved["classes"]), saved["events"]
        track.dropped_until = saved["dropped_until"]
        return track


def shared_steps(
    champion: Track, challenger: Track, after: float, until: float = math.inf
) -> tuple[Floats, Floats]:
    """The sums of each, in the steps of that time in which both have events."""
    starts, first, second = np.intersect1d(champion.starts, challenger.starts, True, True)
    sides = champion.sums[:, first], challenger.sums[:, second]
    wanted = (starts > after) & (starts <= until)
    for own in sides:
        wanted &= (own[0] > 0) & (own[1] > 0) & (own[3] > 0)
    return sides[0][:, wanted], sides[1][:, wanted]


def terms(champion: Floats, challenger: Floats) -> Floats:
    """Of such steps."""
    rows = *by_step(champion, challenger), *champion[:3], *challenger[:3]
    return np.array([own.sum() for own in rows])


def by_step(champion: Floats, challenger: Floats) -> tuple[Floats, Floats, Floats]:
    """U, V and W. With weights, a step has its effective number of events (Kish 1965)."""
    n1, n2 = (np.maximum(own[1] ** 2 / own[3], 1) for own in (champion, challenger))
    x1, x2 = n1 * champion[2] / champion[1], n2 * challenger[2] / challenger[1]
    n, x = n1 + n2, x1 + x2
    return (x1 * n2 - x2 * n1) / n, n1 * n2 * x * (n - x) / (n * n * (n - 1)), n1 * n2 / n
