"""Estimates how a challenger (a new model) differs from its champion (the present one).

Each estimate is the difference of two means: of being right, of finding a class, or of a cost. Its
bounds are a confidence sequence (Robbins 1970), so they hold however often they are looked at.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from streameval.arrays import Floats, Ints, Numbers, numbers, ratio
from streameval.releases.cells import (
    CROSS_TERMS,
    SQUARES,
    SUPPORT,
    VALUE_SQUARES,
    VALUES,
    WEIGHT,
    Cells,
)

#: The parameter of Robbins's normal mixture. It sets the variance at which bounds are tightest.
_PRIOR = 25
#: `Difference.growth_needed` tries these factors.
_GROWTHS = 2 ** (np.arange(1, 240) / 8)


def radius(variance: Numbers, level: float) -> Numbers:
    """Return how far a sum of this variance may ever stray from its mean.

    The prior keeps this wide enough for few events, if no event moves the sum by more than about 1.
    """
    spread = np.maximum(variance, 0) + _PRIOR
    return np.sqrt(spread * np.log(spread / (_PRIOR * (1 - level) ** 2)))


class Difference(NamedTuple):
    """The challenger's mean less the champion's. Each field may be an array, for several means.

    >>> more_often_right = Difference(lead=60 - 20, variance=60 + 20, size=1000)
    >>> more_often_right.mean, round(more_often_right.bounds(0.95)[0], 4)
    (0.04, 0.0121)
    """

    #: By how much the challenger is ahead over `size` events, and the variance of that.
    lead: Numbers
    variance: Numbers
    size: Numbers

    @property
    def mean(self) -> Numbers:
        return numbers(ratio(self.lead, self.size))

    def bounds(self, level: float, limit: float = 1) -> tuple[Numbers, Numbers]:
        """Return the interval, within ±`limit`. It is NaN while nothing has been compared."""
        margin = radius(self.variance, level)
        lower, upper = (ratio(self.lead + end, self.size) for end in (-margin, margin))
        return numbers(np.maximum(lower, -limit)), numbers(np.minimum(upper, limit))

    def growth_needed(self, level: float, bound: float = 0) -> Numbers:
        """Estimate by what factor the events must grow until the interval leaves `bound` behind."""
        lead = np.multiply.outer(abs(self.lead - bound * self.size), _GROWTHS)
        is_enough = lead > radius(np.multiply.outer(self.variance, _GROWTHS), level)
        return numbers(np.where(is_enough.any(-1), _GROWTHS[is_enough.argmax(-1)], np.inf))

    def take(self, items: Numbers) -> "Difference":
        return Difference(*(array[items] for array in self))

    def averaged(self) -> "Difference":
        """Return the mean of several independent differences.

        An event of the smallest of them moves that mean the most, which sets the unit of the lead.
        """
        weights = self.size.min() / self.size
        size = len(weights) * self.size.min()
        return Difference(weights @ self.lead, np.square(weights) @ self.variance, size)


NO_DIFFERENCE = Difference(0.0, 0.0, 0.0)


class VerdictSums(NamedTuple):
    """The sums by which accuracy is compared. Checkpoints store them as an array in this order."""

    #: The fields of a `Difference`.
    lead: float
    variance: float
    size: float
    #: For each model: its number of events, their weight, and the weight of the wrong ones.
    champion_events: float
    champion_weight: float
    champion_wrong: float
    events: float
    weight: float
    wrong: float


class Means(NamedTuple):
    """The means of one quantity in each of some groups of events, such as the true classes."""

    difference: Difference
    #: These two have a row for each model, and are plain totals: its mean, and its events' weight.
    values: Floats
    supports: Floats


#: Given some cells and a model's row in their outcomes, this returns a quantity of each cell's
#: events: a fixed amount, and an amount for each unit of an event's value.
Quantity = Callable[[Cells, int], Floats]


def compare(tables: Sequence[Cells], quantity: Quantity, group_of: Ints) -> Means:
    """Compare a quantity in one table of paired events, or in a champion's and a challenger's.

    The tables share their list of classes, and `group_of` has each true class's group.
    """
    sides = [(cells, quantity(cells, row)) for cells in tables for row in range(len(cells.right))]
    theirs, ours = (_Sums.of(*side, group_of) for side in sides)
    if len(tables) == 1:
        (cells, their_amounts), (_, our_amounts) = sides
        difference = _paired(_Sums.of(cells, our_amounts - their_amounts, group_of))
    else:
        difference = _unpaired(theirs, ours)
    supports = np.array([theirs.support, ours.support])
    values = ratio(np.array([theirs.plain_total, ours.plain_total]), supports)
    return Means(Difference(*np.nan_to_num(difference)), values, supports)


class Measure(NamedTuple):
    """The one number that a verdict goes by."""

    #: Its name within a sentence.
    words: str
    difference: Difference = NO_DIFFERENCE
    #: The champion's value and the challenger's.
    values: Sequence[float] = (np.nan, np.nan)
    #: For a cost, the amount that 1 stands for in `difference`. Any other measure is a share.
    unit: float | None = None
    #: Why it can't be compared yet, as a clause.
    obstacle: str | None = None


class _Sums(NamedTuple):
    """By group, with an event's weight w and quantity a: the sums of w, wa, w², w²a and w²a²."""

    weight: Floats
    total: Floats
    squares: Floats
    cross_terms: Floats
    squared_amounts: Floats
    #: The first two again, with each event at its own weight, whatever its period.
    support: Floats
    plain_total: Floats

    @classmethod
    def of(cls, cells: Cells, amounts: Floats, group_of: Ints) -> "_Sums":
        group, groups = group_of[cells.truth], group_of.max(initial=-1) + 1
        (fixed, per_value), sums = amounts, cells.sums
        total = fixed * sums[WEIGHT] + per_value * sums[VALUES]
        cross_terms = fixed * sums[SQUARES] + per_value * sums[CROSS_TERMS]
        by_value = fixed * sums[CROSS_TERMS] + per_value * sums[VALUE_SQUARES]
        squared = fixed * cross_terms + per_value * by_value
        plain = sums[SUPPORT], total * ratio(sums[SUPPORT], sums[WEIGHT])
        rows = sums[WEIGHT], total, sums[SQUARES], cross_terms, squared, *plain
        return cls(*(np.bincount(group, row, groups).astype(np.float64) for row in rows))

    @property
    def mean(self) -> Floats:
        return ratio(self.total, self.weight)

    @property
    def size(self) -> Floats:
        """The number of events, or with weights the effective number (Kish 1965)."""
        return ratio(self.weight**2, self.squares)

    @property
    def variance(self) -> Floats:
        """The variance of one event's quantity."""
        centred = self.squared_amounts - 2 * self.mean * self.cross_terms
        return (ratio(centred, self.squares) + self.mean**2).clip(0)


def _paired(differences: _Sums) -> Difference:
    size = differences.size
    variance = size * ratio(differences.squared_amounts, differences.squares)
    return Difference(size * differences.mean, variance, size)


def _unpaired(theirs: _Sums, ours: _Sums) -> Difference:
    """Each side counts with the greater of its own variance and the pooled one.

    A small canary's own is too low until it has met a rare event, and the pooled one after that.
    """
    n1, n2, gap = theirs.size, ours.size, ours.mean - theirs.mean
    size = n1 * n2 / (n1 + n2)
    pooled = (n1 * theirs.variance + n2 * ours.variance + size * gap**2) / np.fmax(n1 + n2 - 1, 1)
    variance = sum(np.maximum(side.variance, pooled) / side.size for side in (theirs, ours))
    return Difference(size * gap, size**2 * variance, size)
