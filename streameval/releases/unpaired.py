"""Compares two models that predict different events, as in a canary, in short steps of time.

The challenger is the new model, and the champion the present one. Plain totals would blame a
challenger whose share of the traffic grows while the traffic gets harder. So each model keeps
its sums by step, and only sums of the same step are compared.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from streameval.arrays import Floats, padded
from streameval.counts.bucket import Counts, dense
from streameval.metrics.families.confusion import RIGHT, SQUARES, SUMS, TRUE
from streameval.metrics.families.tags import MATCHES, SETS
from streameval.releases.outcomes import NO_CLASSES, ByClass, Outcomes

#: The rows of `ComparisonSeries.sums`. `_WRONG` is the weight of the wrong events.
_EVENTS, _WEIGHT, _WRONG, _SQUARED_WEIGHTS = range(4)
KEPT_STEPS = 4096


class StepSpec(NamedTuple):
    """How time is cut into the steps within which two models are compared."""

    #: A step's length in seconds, or in events if they have no times.
    length: float = 10
    is_timed: bool = True
    #: A step can still change until a model has so many newer ones.
    kept: int = KEPT_STEPS

    def starts(self, times: Floats) -> Floats:
        """Return the start of each time's step. Events without times are numbered from 1."""
        origin = 0 if self.is_timed else 1
        starts: Floats = np.floor((times - origin) / self.length) * self.length
        return starts


@dataclass(eq=False)
class ComparisonSeries:
    """One model's sums in its latest steps. Its fields are stored. No array changes in place."""

    starts: Floats
    #: A column for each of the steps, which begin at `starts`.
    sums: Floats
    #: These two cover all steps, the dropped ones too.
    classes: ByClass
    events: float
    dropped_until: float
    #: The number, among the model's labelled events, of the first one that this series counted.
    since: int

    def __post_init__(self) -> None:
        #: This token is replaced with each change, so a reader can tell that its copy is stale.
        self.version = object()

    @classmethod
    def empty(cls, since: int) -> "ComparisonSeries":
        return cls(np.zeros(0), np.zeros((4, 0)), NO_CLASSES, 0.0, -math.inf, since)

    @property
    def has_weight(self) -> bool:
        return bool(self.sums[_WEIGHT].any())

    def add(self, starts: Floats, outcomes: Outcomes, sign: int = 1) -> None:
        weight, classes = outcomes.weight, outcomes.by_class()
        wrong = np.where(outcomes.right, 0, weight)
        amounts = np.array([np.ones(len(weight)), weight, wrong, weight**2])
        self.add_sums(starts, sign * amounts, ByClass(classes.names, sign * classes.sums))

    def add_counts(self, starts: Floats, parts: Sequence[Counts], classes: Sequence[str]) -> None:
        """Add events that a worker has counted, one part for each of `starts`."""
        amounts, total = [], np.zeros((2, len(classes)))
        for counts in parts:
            sums = padded(dense(counts.tables[SUMS]), (3, len(classes)))
            squares = dense(counts.tables.get(SQUARES, sums))[TRUE].sum()
            by_class = np.array([sums[TRUE], (sums[TRUE] - sums[RIGHT]).clip(0)])
            if SETS in counts.tables:  # a multi-label event is right only if all its tags are
                right, weight, squares = dense(counts.tables[SETS])[MATCHES, 0]
                amounts.append([counts.pairs, weight, max(0, weight - right), squares])
            else:
                amounts.append([counts.pairs, *by_class.sum(axis=1), squares])
            total += by_class
        self.add_sums(starts, np.array(amounts).T, ByClass(classes, total))

    def add_sums(self, starts: Floats, amounts: Floats, classes: ByClass) -> None:
        """Add `amounts`, which has the rows of `sums`, and a column for each of `starts`."""
        self.classes = self.classes.plus(classes.names, classes.sums)
        self.events += float(amounts[_EVENTS].sum())
        is_open = starts > self.dropped_until
        amounts = np.concatenate([self.sums, amounts[:, is_open]], axis=1)
        self.starts, steps = np.unique(np.append(self.starts, starts[is_open]), return_inverse=True)
        self.sums = np.array([np.bincount(steps, row, len(self.starts)) for row in amounts], float)
        self.version = object()

    def drop(self, until: float) -> None:
        first = self.starts.searchsorted(until, "right")
        self.starts, self.sums = self.starts[first:], self.sums[:, first:]
        self.dropped_until, self.version = max(self.dropped_until, until), object()


def shared_steps(
    champion: ComparisonSeries, challenger: ComparisonSeries, after: float, until: float = math.inf
) -> tuple[Floats, Floats]:
    """Return each model's sums in those steps of a time range in which both have events."""
    starts, at_theirs, at_ours = np.intersect1d(
        champion.starts, challenger.starts, assume_unique=True, return_indices=True
    )
    theirs, ours = champion.sums[:, at_theirs], challenger.sums[:, at_ours]
    wanted = (starts > after) & (starts <= until)
    for side in (theirs, ours):
        wanted &= (side[[_EVENTS, _WEIGHT, _SQUARED_WEIGHTS]] > 0).all(axis=0)
    return theirs[:, wanted], ours[:, wanted]


def summed_steps(champion: Floats, challenger: Floats) -> Floats:
    """Sum the steps that `shared_steps` gives into the fields of an `VerdictSums`."""
    totals = [_EVENTS, _WEIGHT, _WRONG]
    rows = *by_step(champion, challenger), *champion[totals], *challenger[totals]
    return np.array([row.sum() for row in rows])


def by_step(champion: Floats, challenger: Floats) -> tuple[Floats, Floats, Floats]:
    """Return each step's Mantel-Haenszel terms: the challenger's lead, its variance, its weight."""
    n1, x1 = _events_and_mistakes(champion)
    n2, x2 = _events_and_mistakes(challenger)
    n, x = n1 + n2, x1 + x2
    return (x1 * n2 - x2 * n1) / n, n1 * n2 * x * (n - x) / (n * n * (n - 1)), n1 * n2 / n


def _events_and_mistakes(sums: Floats) -> tuple[Floats, Floats]:
    """With weights, these are the effective numbers (Kish 1965)."""
    events = np.maximum(sums[_WEIGHT] ** 2 / sums[_SQUARED_WEIGHTS], 1)
    return events, events * sums[_WRONG] / sums[_WEIGHT]
