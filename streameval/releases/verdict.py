"""A challenger (a new model) against its champion (the present one), as users see the result.

The bounds are a confidence sequence (Robbins 1970): they hold however often they are looked at.
"""

import math
from dataclasses import asdict, dataclass
from typing import Any, Literal, get_args

import numpy as np

from streameval.arrays import Numbers
from streameval.metrics.report import plain

Verdict = Literal["better", "worse", "undecided"]
VERDICTS: tuple[Verdict, ...] = get_args(Verdict)
#: The parameter of Robbins's normal mixture. It sets the variance at which bounds are tightest.
_PRIOR = 25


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


def radius(variance: Numbers, level: float) -> Numbers:
    """Return how far a sum of this variance may ever stray from its mean."""
    spread = np.maximum(variance, 0) + _PRIOR
    return np.sqrt(spread * np.log(spread / (_PRIOR * (1 - level) ** 2)))


def interval(
    total: float, variance: float, size: float, level: float
) -> tuple[float, float, float, Verdict]:
    """Return the mean `total / size`, bounds that hold at all times at once, and their verdict.

    >>> [round(end, 4) for end in interval(60 - 20, 60 + 20, 1000, 0.95)[:3]]
    [0.04, 0.0121, 0.0679]
    """
    if size <= 0:
        return math.nan, math.nan, math.nan, "undecided"
    most = float(radius(variance, level))
    lower, upper = max(-1.0, (total - most) / size), min(1.0, (total + most) / size)
    return (
        total / size,
        lower,
        upper,
        "better" if lower > 0 else "worse" if upper < 0 else "undecided",
    )
