"""A challenger (a new model) against its champion (the present one), as users see the result.

The bounds are a confidence sequence (Robbins 1970): they hold however often they are looked at.
"""

import math
from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any, Literal, NamedTuple, get_args

import numpy as np

from streameval.arrays import Numbers
from streameval.metrics.report import plain
from streameval.releases.outcomes import ByClass

Verdict = Literal["better", "worse", "undecided"]
VERDICTS: tuple[Verdict, ...] = get_args(Verdict)
#: The parameter of Robbins's normal mixture. It sets the variance at which bounds are tightest.
_PRIOR = 25
_CLASSES_SHOWN = 5
#: Smaller sums are only the rounding error that subtracting corrected events leaves.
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


@dataclass(frozen=True)
class Comparison:
    """A challenger against its champion. Differences are the challenger's less the champion's."""

    champion: str
    #: Whether the two are judged on the very same events.
    paired: bool
    #: The events that only the challenger, or only the champion, got right. None if unpaired.
    wins: int | None
    losses: int | None
    accuracy_difference: float
    accuracy_difference_lower_bound: float
    accuracy_difference_upper_bound: float
    verdict: Verdict
    #: These four cover only the events that were compared.
    events: int
    champion_events: int
    accuracy: float
    champion_accuracy: float
    #: The true classes in which the two differ most surely.
    classes: tuple[ClassDifference, ...]

    def to_dict(self) -> dict[str, Any]:
        """Return the comparison as it appears in the JSON report."""
        classes = [
            plain({key.removesuffix("_name"): value for key, value in asdict(entry).items()})
            for entry in self.classes
        ]
        return {**plain(vars(self) | {"classes": None}), "classes": classes}


class VerdictSums(NamedTuple):
    """The sums that a verdict is drawn from. Checkpoints store them as an array in this order.

    >>> sums = VerdictSums(60 - 20, 60 + 20, 1000, 1000, 1000, 90, 1000, 1000, 50)
    >>> result = sums.judge("m", 0.95)
    >>> result.accuracy_difference, round(result.accuracy_difference_lower_bound, 4), result.verdict
    (0.04, 0.0121, 'better')
    """

    #: How many more of `size` events the challenger has got right, and the variance of that.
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

    def judge(
        self,
        champion: str,
        level: float,
        classes: tuple[ClassDifference, ...] = (),
        wins: int | None = None,
        losses: int | None = None,
    ) -> Comparison:
        """Draw the verdict at this confidence level. Only paired events have wins and losses."""
        difference = lower = upper = math.nan
        if self.size > 0:
            margin = float(radius(self.variance, level))
            difference = self.lead / self.size
            lower = max(-1.0, (self.lead - margin) / self.size)
            upper = min(1.0, (self.lead + margin) / self.size)
        return Comparison(
            champion,
            paired=wins is not None,
            wins=wins,
            losses=losses,
            accuracy_difference=difference,
            accuracy_difference_lower_bound=lower,
            accuracy_difference_upper_bound=upper,
            verdict="better" if lower > 0 else "worse" if upper < 0 else "undecided",
            events=int(self.events),
            champion_events=int(self.champion_events),
            accuracy=_accuracy(self.weight, self.wrong),
            champion_accuracy=_accuracy(self.champion_weight, self.champion_wrong),
            classes=classes,
        )


def radius(variance: Numbers, level: float) -> Numbers:
    """Return how far a sum of this variance may ever stray from its mean."""
    spread = np.maximum(variance, 0) + _PRIOR
    return np.sqrt(spread * np.log(spread / (_PRIOR * (1 - level) ** 2)))


def _accuracy(weight: float, wrong: float) -> float:
    return float(1 - wrong / weight) if weight > _ZERO else math.nan


def class_differences(
    champion: ByClass, challenger: ByClass, name_of: Callable[[str], str]
) -> tuple[ClassDifference, ...]:
    """Rank classes by the z-score of their difference in recall, so no rare one leads by luck."""
    theirs, ranked = champion.renamed(name_of), []
    # `n` is the weight of a class's events, and `x` of the missed ones. 1 is the champion.
    for name, (n2, x2) in challenger.renamed(name_of).items():
        n1, x1 = theirs.get(name, (0, 0))
        if min(n1, n2) > _ZERO and abs(difference := x1 / n1 - x2 / n2) > _ZERO:
            share = (x1 + x2) / (n1 + n2)
            error = math.sqrt(max(share * (1 - share), 1e-12) * (1 / n1 + 1 / n2))
            support = int(n2) if n2 % 1 == 0 else n2
            entry = ClassDifference(name, support, 1 - x2 / n2, 1 - x1 / n1, difference)
            ranked.append((round(-abs(difference) / error, 9), name, entry))
    return tuple(entry for *_, entry in sorted(ranked)[:_CLASSES_SHOWN])
