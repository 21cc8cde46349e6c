"""Learns from a model's cohorts how long its labels take, and so which periods are settled.

A *cohort* is the predictions of one day, and an *age* is a range of delays. A period is *settled*
once nearly all the labels that it will get have come. Mistakes may be labelled sooner or later than
the rest, and those of one class later than another's, so the slowest kind decides.
"""

import math
from typing import NamedTuple

import numpy as np

from streameval.arrays import Floats, Numbers, numbered
from streameval.counts.bucket import sparse
from streameval.counts.windows.calendar import DAY, HOUR
from streameval.counts.windows.cohorts import (
    AGES,
    FIRST,
    PAIRS,
    PREDICTIONS,
    FrozenCohorts,
)

#: A label is *prompt* if it comes within this many seconds, and else *late*.
PROMPT_SECONDS = 6 * HOUR
#: So large a share of each kind of label may still be to come in a settled period.
_OUTSTANDING = 0.01
#: A class's misses or false positives are a kind of their own from this many on.
_LEAST_MISTAKES = 30
#: The delay is known once the oldest predictions have waited so much longer, or a quarter longer.
_PATIENCE = 10 * DAY
#: Labels are overdue after this many times their usual silence.
_OVERDUE = 1.25
#: A nightly batch comes within this time, even if it is slow. Late labels aren't overdue sooner.
NIGHTLY_SECONDS = 30 * HOUR


class LabelDelay(NamedTuple):
    """What is known of how long a model's labels take. The defaults are for when none has come."""

    #: Nearly all labels come within this many seconds, as far as has been seen.
    seconds: float = 0
    #: From which time on that is known to be so, and the time of the newest label.
    known_from: float = math.inf
    now: float = -math.inf
    #: The share of the pairs that are wrong, and whether most of those and of the rest are prompt.
    error_rate: float = 0
    is_mostly_prompt: bool = True
    #: Whether most of the earlier days' predictions have no label, and may yet get one.
    may_be_late: bool = False
    #: By when the next label should come, going by their rhythm. It is None before the first.
    next_due: float | None = None

    @property
    def is_late(self) -> bool:
        return self.seconds > PROMPT_SECONDS

    def is_complete(self, predictions: Numbers, pairs: Numbers) -> Numbers:
        """Tell whether so few predictions lack a label that they can't matter, even if all err."""
        return predictions - pairs <= _OUTSTANDING * self.error_rate * predictions

    def settles_at(self, end: Numbers) -> Numbers:
        """Return when a period that ends at this time is settled, however many labels it lacks."""
        return np.maximum(end + self.seconds, self.known_from)

    def is_settled(self, end: Numbers, predictions: Numbers, pairs: Numbers) -> Numbers:
        """Tell whether a period is settled, given that it has ended."""
        return self.is_complete(predictions, pairs) | (self.settles_at(end) <= self.now)

    @classmethod
    def of(cls, cohorts: FrozenCohorts) -> "LabelDelay":
        if not cohorts.sizes[:, PAIRS].any():
            return cls()
        starts, sizes, now = cohorts.days.starts, cohorts.sizes, cohorts.now
        labels = _labels_by_age(cohorts)
        # Only the days that are old enough can have had labels of an age.
        is_old_enough = starts <= now - np.append(0, AGES[:-1])[:, None]
        made = sizes[:, [PREDICTIONS, PAIRS]].max(axis=1)
        running = (labels / np.maximum(is_old_enough @ made, 1)).cumsum(axis=1)
        age = (running < (1 - _OUTSTANDING) * running[:, -1:]).sum(axis=1).max()
        seconds = min(float(AGES[age]), cohorts.horizon)
        # A few stray predictions from long ago don't show how long labels take.
        slots = cohorts.days.slots()
        oldest = starts[slots[made[slots].cumsum().searchsorted(_OUTSTANDING * made.sum())]]
        waited = min(seconds + max(_PATIENCE, seconds / 4), cohorts.horizon)
        prompt, whole = running[:2, AGES.searchsorted(PROMPT_SECONDS)], running[:2, -1]
        right, wrong = labels[:2].sum(axis=1).tolist()
        earlier = cohorts.days.ends <= now - PROMPT_SECONDS
        mostly_wait = 2 * sizes[earlier, PAIRS].sum() < made[earlier].sum()
        return cls(
            seconds,
            known_from=float(oldest + waited),
            now=now,
            error_rate=wrong / (right + wrong or 1),
            is_mostly_prompt=bool((prompt >= whole / 2).all()),
            may_be_late=bool(mostly_wait and now < oldest + waited),
            next_due=_next_due(cohorts, is_late=seconds > PROMPT_SECONDS),
        )


def _labels_by_age(cohorts: FrozenCohorts) -> Floats:
    """Return a row for each kind of pair: the right ones, the wrong ones, and common mistakes."""
    pairs, wrong = cohorts.errors[:, :, FIRST].sum(axis=0).T
    shape, places, weights = sparse(cohorts.mistakes)
    _, ages, changes, rows, classes = np.unravel_index(places, shape)
    is_mistake = (changes == FIRST) & (rows > 0)
    kinds, which = numbered((3 * classes + rows)[is_mistake], 3 * shape[-1])
    cells, size = which * len(AGES) + ages[is_mistake], len(kinds) * len(AGES)
    of_classes = np.bincount(cells, weights[is_mistake], size).reshape(-1, len(AGES))
    mean_weight = pairs.sum() / max(1, cohorts.sizes[:, PAIRS].sum())
    is_common = of_classes.sum(axis=1) >= _LEAST_MISTAKES * mean_weight
    return np.array([(pairs - wrong).clip(0), wrong, *of_classes[is_common]])


def _next_due(cohorts: FrozenCohorts, is_late: bool) -> float | None:
    """The usual silence is the second longest, since the longest may have been an outage."""
    if cohorts.labelled_until == -math.inf:
        return None
    usual = min(cohorts.silences[-2:], default=0)
    return cohorts.labelled_until + max(_OVERDUE * usual, NIGHTLY_SECONDS if is_late else 0)
