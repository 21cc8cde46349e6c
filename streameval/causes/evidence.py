"""Measures how the errors of a *slice*, the events that meet a condition, changed in an incident.

All comes from *sums*: arrays with any axes for slices, then one for the weights and their squares,
and last one for the four *groups*: right and wrong before the incident, and right and wrong in it.
*Evidence* is a log-likelihood ratio, as in a G-test.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from streameval.arrays import Floats

RIGHT_BEFORE, WRONG_BEFORE, RIGHT_DURING, WRONG_DURING = range(4)
#: The change of the other events is taken to be this many standard errors larger than it seems.
_CAUTION = 1.5
#: Fewer events than this tell nothing about their error rate.
FEW = 30
_TINY = 1e-9


class Rate(NamedTuple):
    """A share of some events, their total weight, and how many unweighted events tell as much."""

    rate: Floats
    events: Floats
    size: Floats

    @classmethod
    def of(cls, sums: Floats, typical: Floats) -> "Rate":
        """Take the second of two groups as a share of both. `typical` has a weight for each."""
        events = np.maximum(sums[..., 0, :].sum(-1), _TINY)
        rate = (sums[..., 0, 1] / events).clip(0, 1)
        weight = (sums[..., 1, :] + typical**2) / (sums[..., 0, :] + typical)
        smoothed = (sums[..., 0, 1] + typical[1]) / (events + typical.sum())
        mixed = weight[..., 1] * (1 - smoothed) + weight[..., 0] * smoothed
        return cls(rate, events, events / mixed)

    @property
    def variance(self) -> Floats:
        smoothed = (self.rate * self.size + 1) / (self.size + 2)
        return smoothed * (1 - smoothed) / (self.size + 2)


def _divergence(rate: Floats, expected: Floats) -> Floats:
    p, q = rate.clip(_TINY, 1 - _TINY), expected.clip(_TINY, 1 - _TINY)
    divergence: Floats = p * np.log(p / q) + (1 - p) * np.log((1 - p) / (1 - q))
    return divergence


def evidence_of_rise(old: Rate, new: Rate) -> Floats:
    pooled = (old.rate * old.size + new.rate * new.size) / (old.size + new.size)
    ratio = old.size * _divergence(old.rate, pooled) + new.size * _divergence(new.rate, pooled)
    return np.where(new.rate > old.rate, ratio, 0)


def typical_weights(total: Floats) -> Floats:
    overall = total[1].sum() / max(total[0].sum(), _TINY) or 1
    return np.where(total[0] > _TINY, total[1] / np.maximum(total[0], _TINY), overall)


def error_rates(sums: Floats, total: Floats) -> tuple[Rate, Rate]:
    """Give the error rates before and during the incident."""
    typical = typical_weights(total)
    return Rate.of(sums[..., :2], typical[:2]), Rate.of(sums[..., 2:], typical[2:])


class Change:
    """How some slices have changed, each beside the rest of the `total` events."""

    def __init__(self, sums: Floats, total: Floats) -> None:
        self.before, self.during = error_rates(sums, total)
        self.rest_before, self.rest_during = error_rates(np.maximum(total - sums, 0), total)
        old, new = error_rates(total, total)
        self.share_before = old._replace(rate=self.before.events / old.events)
        self.share_during = new._replace(rate=self.during.events / new.events)
        growth = self.during.events - new.events * self.share_before.rate
        #: The extra errors that come from the slice's own rate, and from its larger share.
        self.by_rate = self.during.events * (self.during.rate - self.before.rate)
        self.by_growth = growth * (self.before.rate - self.rest_before.rate)
        self.extra = self.by_rate + self.by_growth
        # A slice was to keep its rate, which is drawn toward that of all events as if by five more
        # errors. What it has gained in size was to have the rate of the rest.
        prior = 5 / (old.rate + 5 / (old.size + 1))
        own = (self.before.size * self.before.rate + prior * old.rate) / (self.before.size + prior)
        gained = (growth / self.during.events).clip(0, 1)
        self._expected = own + gained * (self.rest_before.rate - own)

    @property
    def score(self) -> Floats:
        """Rank slices: this is high for many extra errors among few events."""
        expected = np.maximum(self._expected, 1 / (self.share_before.size + 2))
        ratio = self.during.size * _divergence(self.during.rate, expected)
        return np.where(self.during.rate > expected, ratio, 0)

    @cached_property
    def worsening(self) -> Floats:
        """The evidence that the slice's errors rose by more than those of the rest."""
        return evidence_of_rise(self._with_general_rise(self.before), self.during)

    @cached_property
    def growing(self) -> Floats:
        """The evidence that the slice has grown, or is new, and has more errors than the rest."""
        has_replaced = (self.rest_during.size < FEW) & (self.share_before.rate < 0.5)
        harder = np.where(
            has_replaced,
            evidence_of_rise(self.rest_before, self.during),
            evidence_of_rise(self._with_general_rise(self.rest_before), self.during),
        )
        return np.minimum(evidence_of_rise(self.share_before, self.share_during), harder)

    def _with_general_rise(self, old: Rate) -> Rate:
        """Raise a rate as the rest's rose: by as many points or times, whichever is more.

        The result is no surer than the rest's rates, so a slice of nearly all events shows nothing.
        """
        before, during = self.rest_before, self.rest_during
        error = np.sqrt(before.variance + during.variance)
        rise = np.maximum(during.rate - before.rate + _CAUTION * error, 0)
        times = np.maximum(old.rate / (before.rate + 1 / (before.size + 2)), 1)
        rate = np.minimum(old.rate + rise * times, 1)
        factor = 1 + rise / (before.rate + rise + _TINY)
        return Rate(rate, old.events, 1 / (factor / old.size + 1 / before.size + 1 / during.size))
