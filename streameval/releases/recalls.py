"""Compares the recall of each class, so that a gain in accuracy can't hide the loss of one.

The challenger is the new model, and the champion the present one. A class is *lost* if its recall
has surely fallen by more than `MARGIN`, and *kept* if it surely hasn't.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from streameval.arrays import Floats, Ints
from streameval.errors import quote
from streameval.metrics.percent import from_to
from streameval.releases.cells import Cells
from streameval.releases.evidence import Difference, Means, Measure, compare

MARGIN = 0.05
#: With more classes than this, those that surely have under `_RARE` of the events are kept or lost
#: together. Each of them can still be lost alone.
_FEW_CLASSES, _RARE = 20, 0.01
_CLASSES_SHOWN = 5
#: Smaller differences are only rounding errors.
_ZERO = 1e-9


@dataclass(frozen=True)
class ClassDifference:
    """The recall of one class for a challenger and for its champion."""

    class_name: str
    #: The challenger's events of this class.
    support: float
    recall: float
    champion_recall: float
    recall_difference: float
    #: The class is kept if the first is above -`MARGIN`, and lost if the second is below that.
    recall_difference_lower_bound: float
    recall_difference_upper_bound: float
    lost: bool


class Recalls:
    """The recalls of all true classes, in one table of paired events or in one for each model."""

    def __init__(self, tables: Sequence[Cells], level: float, tags_per_event: float) -> None:
        """Tags of one event may be missed together, which `tags_per_event` allows for in a sum."""
        self._level, self._tags_per_event = level, tags_per_event
        codes = np.arange(len(tables[0].classes))
        every = compare(tables, _is_found, codes)
        used = np.flatnonzero(every.supports.any(axis=0))
        self.classes = [tables[0].classes[code] for code in used.tolist()]
        self._each = _taken(every, used)
        # Any one of the classes can make the verdict bad, so they share its chance of an error.
        # A good verdict needs all of them, which takes no such allowance.
        self._joint_level = 1 - (1 - level) / max(1, len(used))
        #: The classes that must be kept, as words, and their differences.
        self._guarded, self._guards = list(map(quote, self.classes)), self._each
        #: Whether the rare ones among many classes are judged together.
        self.has_rare = False
        if len(used) > _FEW_CLASSES:
            is_rare = self._shares(self._each).bounds(self._joint_level)[1] < _RARE
            self.has_rare = is_rare.sum() > 1
        if self.has_rare:
            common, groups = used[~is_rare], np.isin(codes, used[is_rare]).astype(np.int64)
            together = self._of_several(_taken(compare(tables, _is_found, groups), [1]))
            self._guarded = [quote(tables[0].classes[code]) for code in common.tolist()]
            self._guarded.append(f"the {is_rare.sum():,} rare classes together")
            self._guards = _joined(_taken(every, common), together)

    @property
    def obstacle(self) -> str | None:
        """Why the classes can't be judged together: a rare one's labels may be yet to come."""
        if len(self.classes) == 1:
            return f"only events of the class {quote(self.classes[0])} have been compared"
        return None if self.classes else "no event has been compared"

    def loss(self) -> str | None:
        """Describe the class that is lost by the most, if any is."""
        names = [*map(quote, self.classes), *self._guarded]
        means = _joined(self._each, self._guards)
        upper = means.difference.bounds(self._joint_level)[1]
        if not (upper < -MARGIN).any():
            return None
        worst = int(np.nanargmin(upper))
        before, after = means.values[:, worst]
        return f"the recall of {names[worst]} fell {from_to(before, after)}"

    def awaited(self) -> tuple[str, float] | None:
        """Name the class that will take longest to be kept or lost, unless all are kept.

        With it comes the factor by which the events must grow, which is infinite if unknown.
        """
        lead, variance, size = difference = self._guards.difference
        if (is_kept := difference.bounds(self._level)[0] > -MARGIN).all():
            return None
        growths = difference.growth_needed(self._level, -MARGIN)
        # A difference within two standard errors may well vanish, and need not be waited out.
        if_equal = Difference(0 * lead, variance, size).growth_needed(self._level, -MARGIN)
        growths = np.where(lead**2 > 4 * variance, growths, np.minimum(growths, if_equal))
        if len(self.classes) > _FEW_CLASSES:  # A class may turn out to be rare before that.
            shares = self._shares(self._guards)
            until_rare = shares.growth_needed(self._joint_level, _RARE)
            growths = np.where(shares.mean < _RARE, np.minimum(growths, until_rare), growths)
        slowest = int(np.where(is_kept, 0, growths).argmax())
        return self._guarded[slowest], float(growths[slowest])

    def of(self, name: str) -> Measure:
        """Return the recall of one class as what a verdict goes by."""
        words = f"recall of {quote(name)}"
        if name in self.classes and self._each.difference.size[at := self.classes.index(name)]:
            return Measure(words, self._each.difference.take(at), self._each.values[:, at].tolist())
        return Measure(words, obstacle=f"the two have not both had an event of {quote(name)}")

    def balanced_accuracy(self) -> Measure:
        """Return the mean recall. Of many classes, it leaves out those that one model lacks."""
        words, is_shared = "balanced accuracy", self._each.difference.size > 0
        if self.obstacle:
            return Measure(words, obstacle=self.obstacle)
        if not (is_shared.all() or (len(self.classes) > _FEW_CLASSES and is_shared.any())):
            return Measure(words, obstacle=self.of(self.classes[is_shared.argmin()]).obstacle)
        shared = self._of_several(_taken(self._each, np.flatnonzero(is_shared)))
        return Measure(words, shared.difference.averaged(), shared.values.mean(axis=1).tolist())

    def most_changed(self) -> tuple[ClassDifference, ...]:
        """List the lost classes first, and then by z-score, so that no rare one leads by luck."""
        difference, recalls, supports = self._each
        changes, lower = difference.mean, difference.bounds(self._level)[0]
        upper, ranked = difference.bounds(self._joint_level)[1], []
        for at in np.flatnonzero(abs(changes) > _ZERO).tolist():
            (before, after), sizes = recalls[:, at].tolist(), supports[:, at]
            pooled, support = np.average([before, after], weights=sizes), round(sizes.item(1), 9)
            error = math.sqrt(max(pooled * (1 - pooled), 1e-12) * (1 / sizes).sum())
            entry = ClassDifference(
                self.classes[at],
                int(support) if support % 1 == 0 else support,
                recall=after,
                champion_recall=before,
                recall_difference=changes.item(at),
                recall_difference_lower_bound=lower.item(at),
                recall_difference_upper_bound=upper.item(at),
                lost=upper.item(at) < -MARGIN,
            )
            z_score = round(abs(entry.recall_difference) / error, 9)
            ranked.append((not entry.lost, -z_score, entry.class_name, entry))
        return tuple(entry for *_, entry in sorted(ranked)[:_CLASSES_SHOWN])

    def _shares(self, means: Means) -> Difference:
        """Return the share of all events that each of these classes has, as a difference from 0."""
        events = np.full(means.supports.shape[1], self._each.difference.size.sum())
        expected = events * means.supports.sum(axis=0) / self._each.supports.sum()
        return Difference(expected, expected, events)

    def _of_several(self, means: Means) -> Means:
        variance = means.difference.variance * self._tags_per_event
        return means._replace(difference=means.difference._replace(variance=variance))


def _is_found(cells: Cells, model: int) -> Floats:
    """Return the `Quantity` whose mean in a true class is that class's recall."""
    return np.array([cells.right[model], np.zeros(len(cells))])


def _taken(means: Means, items: Ints | list[int]) -> Means:
    return Means(means.difference.take(items), means.values[:, items], means.supports[:, items])


def _joined(first: Means, second: Means) -> Means:
    difference = Difference(*map(np.append, first.difference, second.difference))
    values, supports = np.c_[first.values, second.values], np.c_[first.supports, second.supports]
    return Means(difference, values, supports)
