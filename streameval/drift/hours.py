"""Estimates a normal rate for each hour of the day, in UTC, from the counts of some days.

A *signal* is a rate that is monitored for drift, x bad events of n, such as the error rate. An hour
is *doubtful* if its only counts come from a day on which it had an alarm. Rates are estimated as
(x + 0.5) / (n + 1), so that none is 0. `inflation` is how many times as much the counts vary as
those of independent events would.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from streameval.arrays import Bools, Floats, Ints, padded
from streameval.counts.remap import picked
from streameval.drift.cusum import MAX_RATE, Observed, Tolerance
from streameval.drift.week import EDGE, HOURS, WEEK, Week, Weekend

#: Traffic is tested against the worst rate within this many hours, to allow for daylight saving.
_NEIGHBOURS = 2
#: An hour with fewer events of a signal tells nothing of that signal.
_MIN_EVENTS = 30


class HourlyRates(NamedTuple):
    """The normal rates, by hour and signal.

    With a weekend, the first three arrays have 24 rows for each of `Weekend.kinds`.
    """

    rate: Floats
    standard_error: Floats
    #: The worst rate that is still normal, or NaN where the whole day's rate applies.
    worst: Floats
    #: The highest rate that is sure to be normal near each hour.
    peak: Floats
    #: By signal, the rate over all hours.
    mean: Floats
    weekend: Weekend | None = None

    def apply(
        self, observed: Observed, hours: Ints, ceiling_of: Callable[[Floats], Floats]
    ) -> Observed:
        """Put these rates in place of the overall ones. Each row of `observed` has one of `hours`.

        Those count from the epoch. `ceiling_of` gives the highest rate that a weekend explains.
        """
        rows = hours % HOURS + (HOURS * self.weekend.kinds(hours) if self.weekend else 0)
        applies, width = ~np.isnan(self.worst[rows]), len(self.mean)
        if not applies.any():
            return observed
        rate, error = observed.rate.copy(), observed.standard_error.copy()
        harder = (rate[:, :width] - self.mean).clip(0)  # A row's mix of classes may be harder.
        hourly = np.full(rate.shape, np.nan)
        hourly[:, :width] = self.worst[rows] + harder
        np.copyto(rate[:, :width], np.minimum(self.rate[rows] + harder, MAX_RATE), where=applies)
        np.copyto(error[:, :width], self.standard_error[rows], where=applies)
        if self.weekend:  # The signals that have no hourly rates rise as all the others do.
            rises = rate[:, :width].sum(axis=1) / observed.rate[:, :width].sum(axis=1)
            for rest in (rate[:, width:], error[:, width:]):
                np.minimum(rest * rises.clip(1)[:, None], MAX_RATE, out=rest)
        if observed.ceiling is not None:
            ceiling = observed.ceiling[:, :width]
            np.maximum(ceiling, ceiling_of(self.peak[rows] + harder), out=ceiling, where=applies)
        return observed._replace(rate=rate, standard_error=error, hourly=hourly)

    def with_weekend(self, weekend: Weekend, z_score: Floats, inflation: Floats) -> "HourlyRates":
        """Scale the hours to weekdays, to the weekend, and for its edges to the worse of both."""
        (weekday_x, weekend_x), (weekday_n, weekend_n) = weekend.counts
        is_worse = weekend_x * weekday_n > weekday_x * weekend_n
        x = np.array([weekday_x, weekend_x, np.where(is_worse, weekend_x, weekday_x)])[:, None]
        n = np.array([weekday_n, weekend_n, np.where(is_worse, weekend_n, weekday_n)])[:, None]
        level, is_flat = (x + 0.5) / (np.maximum(x, n) + 1), np.isnan(self.worst)
        error = _standard_error(level, n, inflation)
        worst = np.where(is_flat, 1, self.worst / self.mean) * level + z_score * error
        return self._replace(
            rate=np.concatenate(np.where(is_flat, 1, self.rate / self.mean) * level),
            standard_error=np.concatenate(np.where(is_flat, error, self.standard_error)),
            worst=np.concatenate(np.where(n < _MIN_EVENTS, np.nan, worst)),
            weekend=weekend,
        )


@dataclass(frozen=True)
class HourlySums:
    """The learned counts by hour of the day. Checkpoints store the fields by name."""

    #: Five tables by hour and signal, each a sum over the days: of x, n, x²/n, n², and 1.
    sums: Floats = field(default_factory=lambda: np.zeros((5, HOURS, 0)))
    doubtful: list[int] = field(default_factory=list)
    #: If there is one, the sums are as if weekdays and the weekend both had the week's mean rate.
    weekend: Weekend | None = None

    def is_known(self, hour: int) -> bool:
        _, n, *_ = self.sums
        return bool(n[hour].any()) and hour not in self.doubtful

    def may_have_rates(self, hours: Ints) -> Bools:
        """Mark the hours since the epoch in which any signal may have a rate for that hour."""
        _, n, *_ = self.sums
        return np.asarray((n >= _MIN_EVENTS).any(axis=1)[hours % HOURS] | bool(self.weekend))

    def picked(self, sources: Ints) -> "HourlySums":
        """Renumber the signals. `sources` has each one's old number, or -1 for a new signal."""
        weekend = self.weekend and self.weekend._replace(
            counts=picked(self.weekend.counts, sources)
        )
        return replace(self, sums=picked(self.sums, sources), weekend=weekend)

    def without(self, hours: set[int]) -> "HourlySums":
        sums = self.sums.copy()
        sums[:, list(hours)] = 0
        return HourlySums(sums, sorted(set(self.doubtful) - hours))

    def plus(self, hour: int, counts: Floats, is_doubtful: bool) -> "HourlySums":
        """Add one day's x and n of an hour. They replace that hour's counts if it was doubtful."""
        earlier = self.without({hour}) if hour in self.doubtful else self
        x, n = counts
        sums = padded(earlier.sums, (5, HOURS, len(n))).copy()
        sums[:, hour, : len(n)] += [x, n, x * x / np.where(n > 0, n, 1), n * n, n > 0]
        doubtful = sorted([*earlier.doubtful, hour]) if is_doubtful else earlier.doubtful
        return HourlySums(sums, doubtful)

    def may_be_weekend(self, hour: int, counts: Floats) -> bool:
        """Whether one day's x and n show at most twice that hour's rates, allowing for chance."""
        day_x, day_n = counts
        x, n, *_ = padded(self.sums[:, hour], counts.shape)[:, : len(day_n)]
        most = 2 * (day_n * (x + 0.5) / (n + 1)).sum()
        return bool(day_x.sum() <= most + 3 * np.sqrt(most) + 3)

    def with_week(self, week: Week) -> "HourlySums":
        """Add the week's hours that only warned, and tell the weekend from the weekdays."""
        total, counts, hours = self, week.counts, week.warned
        if weekend := week.weekend():  # Start again, with n scaled to the week's mean rate.
            kinds, (week_x, week_n) = weekend.kinds(np.arange(WEEK)), counts
            x, n = padded(self.sums[:2].sum(axis=1), counts[:, 0].shape)
            factors = weekend.rates(kinds) * (n + 1) / (x + 0.5)
            counts = np.array([week_x, np.maximum(week_n * factors, week_x)])
            total, hours = HourlySums(), np.flatnonzero(kinds != EDGE).tolist()
        for hour in hours:
            total = total.plus(hour % HOURS, counts[:, hour], is_doubtful=False)
        return replace(total, weekend=weekend)

    def rates(self, tolerance: Tolerance, is_learning: bool) -> HourlyRates:
        """Estimate the hourly rates. They apply only where hours or days differ beyond chance."""
        x, n, squared, n_squared, days = self.sums
        z_score, inflation = tolerance.z_score[: n.shape[1]], tolerance.inflation[: n.shape[1]]
        is_seen, divisor = n >= _MIN_EVENTS, np.maximum(n, 1e-9)
        rate = (x + 0.5) / (n + 1)
        variance, error = rate * (1 - rate), _standard_error(rate, n, inflation)
        # How much an hour varies between days, beyond chance (DerSimonian and Laird 1986).
        freedom = (days - 1).clip(0) * is_seen
        days_chi2 = (squared - x * x / divisor) * (freedom > 0) / (variance * inflation)
        # Unless the days differ as a whole, one hour needs four standard deviations, and not one.
        days_differ = _is_beyond_chance(days_chi2.sum(axis=0), freedom.sum(axis=0))
        margin = np.where(days_differ, 1, 4) * np.sqrt(2 * freedom)
        unexplained = (days_chi2 - freedom - margin).clip(0) * variance * inflation
        deviation = np.sqrt(unexplained / np.maximum(n - n_squared / divisor, 1e-9))
        # Until the weekend is known, it may cause most of the difference between days.
        limit = np.minimum(rate, (1 - rate) / 2) / (4 if is_learning else 1)
        upper = rate + z_score * error + np.minimum(3 * deviation, limit)
        bounds = is_seen * np.array([upper, rate - 2 * error])

        # A doubtful hour doesn't raise the bounds of the hours around it, unless they are doubtful.
        is_doubtful = np.isin(np.arange(HOURS), self.doubtful)[:, None]
        worst, peak = np.where(is_doubtful, _nearby_max(bounds), _nearby_max(bounds * ~is_doubtful))
        mean = (x.sum(axis=0) + 0.5) / (n.sum(axis=0) + 1)
        hours_chi2 = (is_seen * (x - n * mean) ** 2 / divisor).sum(axis=0) / (mean * (1 - mean))
        differ = _is_beyond_chance(hours_chi2 / inflation, is_seen.sum(axis=0) - 1)
        differ |= days_differ & (not is_learning)
        worst = np.where(is_seen & differ, worst, np.nan)
        rates = HourlyRates(rate, error, worst, peak.clip(rate), mean)
        return rates.with_weekend(self.weekend, z_score, inflation) if self.weekend else rates


def _standard_error(rate: Floats, n: Floats, inflation: Floats) -> Floats:
    """Return the standard error of a rate of `n` events. It isn't 0 if none of them was bad."""
    return np.asarray(np.sqrt(inflation * (rate * (1 - rate) / (n + 1) + 2 / (n + 1) ** 2)))


def _is_beyond_chance(chi_square: Floats, freedom: Floats) -> Bools:
    """Whether a chi-square statistic lies over four standard deviations, and 6, above its mean."""
    return np.asarray((freedom > 0) & (chi_square > freedom + 4 * np.sqrt(2 * freedom.clip(0)) + 6))


def _nearby_max(by_hour: Floats) -> Floats:
    """Return for each hour the largest value among it and its neighbours."""
    nearby = (np.arange(-_NEIGHBOURS, _NEIGHBOURS + 1)[:, None] + np.arange(HOURS)) % HOURS
    return np.asarray(by_hour.take(nearby, axis=-2).max(axis=-3))
