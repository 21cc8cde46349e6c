"""Learns a baseline for each hour of the day, in UTC, so that a daily cycle raises no alarm.

A *signal* is a rate, x bad events of n, and its *baseline* is its normal value. A *visit* is the
counts of one hour of one day, and it is *calm* if it had no alarm. A visit with an alarm may be an
incident, and is not learned. But if that hour has no baseline yet, the alarm may just be the night,
so the visit is kept as *doubtful*: the next day's is tested against it, and replaces it if calm.
During learning, an alarm is *provisional* (it only warns) unless it is bad enough to *page*. Where
several days are learned, a visit with only a provisional alarm may be the weekend. It waits in a
`Week`, which is not used until learning ends.
"""

from dataclasses import dataclass, field, replace
from operator import is_not
from typing import NamedTuple, NotRequired, TypedDict

import numpy as np

from streameval.arrays import Bools, Floats, Ints, padded
from streameval.counts.remap import picked
from streameval.counts.windows.span import Span
from streameval.drift.cusum import Observed
from streameval.drift.learning import LearningPeriod
from streameval.drift.spec import DAY, HOUR, DriftSpec
from streameval.drift.steps import DriftSteps
from streameval.drift.week import HOURS, WEEK, SavedWeek, Week, Weekend
from streameval.parts import Part

#: From fewer days, nothing tells how much an hour varies between days.
SEVERAL_DAYS = 3
#: Traffic is tested against the worst rate within this many hours, to allow for daylight saving.
_NEIGHBOURS = 2
#: An hour with fewer events of a signal tells nothing of it.
_MIN_EVENTS = 30
#: Learning waits at most this much longer for doubtful hours to come again.
_PATIENCE = 2 * DAY
#: In hours: the longest night, the longest run of weekdays, and the pause that ends alarms.
_LONGEST_NIGHT, _LONGEST_WEEKDAYS, _PAUSE = 20, 6 * HOURS, 4
#: If a week is learned and the signals outnumber `max_signals`, only this many get hourly rates.
_FEW_SIGNALS = 41
#: A weekend may have this many times the errors of a weekday, or the other way round.
_WEEKEND_FACTOR = 1.5
_NEVER = 2**40


class SavedVisits(TypedDict):
    """The stored form of the hours that have been learned."""

    sums: Floats
    doubtful: list[int]
    weekend: NotRequired[Weekend | None]


class SavedHours(TypedDict):
    """The stored form of `Hours`."""

    visits: Part[SavedVisits]
    hour: int
    open: Floats
    steps: int
    calm_steps: int
    #: Despite its name, this is whether the open visit has paged.
    is_frozen: bool
    probation: NotRequired[int]
    week: NotRequired[Part[SavedWeek] | None]
    #: `Hours._max_signals`, `Hours._first`, and the start and the stop of `Hours._alarmed`.
    marks: NotRequired[tuple[int, int, int, int]]


class _HourlyFit(NamedTuple):
    """The baseline by hour and signal. `worst` is NaN where the whole day's rate applies.

    With a weekend there are 24 rows each for weekdays, for the weekend, and for its edges.
    """

    rate: Floats
    standard_error: Floats
    worst: Floats
    #: By signal, the rate over all hours.
    mean: Floats
    #: The highest rate that is sure to be normal near each hour.
    peak: Floats


@dataclass(frozen=True)
class _Visits:
    """The sums of the visits that have been learned, by hour of the day."""

    #: By quantity, hour and signal. Quantities: bad events x, all events n, x²/n, n², and visits.
    sums: Floats = field(default_factory=lambda: np.zeros((5, HOURS, 0)))
    doubtful: frozenset[int] = frozenset()
    #: If there is one, the sums are as if weekdays and the weekend both had the week's mean rate.
    weekend: Weekend | None = None

    def without(self, hours: frozenset[int]) -> "_Visits":
        sums = self.sums.copy()
        sums[:, list(hours)] = 0
        return _Visits(sums, self.doubtful - hours)

    def plus(self, hour: int, visit: Floats, is_doubtful: bool) -> "_Visits":
        earlier = self.without(self.doubtful & {hour})
        (x, n), width = visit, visit.shape[1]
        sums = padded(earlier.sums, (5, HOURS, width))
        sums[:, hour, :width] += [x, n, x * x / np.where(n > 0, n, 1), n * n, n > 0]
        return _Visits(sums, earlier.doubtful | {hour} if is_doubtful else earlier.doubtful)

    def is_like(self, hour: int, visit: Floats) -> bool:
        """Whether a visit has at most twice that hour's rates overall, as a weekend might."""
        x, n = padded(self.sums[:2, hour], visit.shape)[:, : visit.shape[1]]
        most = 2 * (visit[1] * (x + 0.5) / (n + 1)).sum()
        return bool(visit[0].sum() <= most + 3 * np.sqrt(most) + 3)

    def with_week(self, week: Week) -> "_Visits":
        """Add the visits that had provisional alarms, and tell the weekend from the weekdays."""
        hours = np.arange(WEEK)
        visits, counts, is_kept = self, week.counts, np.isin(hours, list(week.warned))
        if weekend := week.weekend():
            kinds = weekend.kinds(hours)
            x, n = padded(self.sums[:2].sum(axis=1), counts[:, 0].shape)
            factors = (weekend.counts[0] + 0.5) / (weekend.counts[1] + 1) * (n + 1) / (x + 0.5)
            counts = np.array([counts[0], np.maximum(counts[1] * factors[kinds % 2], counts[0])])
            visits, is_kept = _Visits(), kinds < 2
        for hour in hours[is_kept].tolist():
            visits = visits.plus(hour % HOURS, counts[:, hour], is_doubtful=False)
        return replace(visits, weekend=weekend)

    def fit(self, z_score: Floats, inflation: Floats, is_learning: bool) -> _HourlyFit:
        """Estimate the hourly rates. Counts vary `inflation` times as much as if independent."""
        x, n, squared, n_squared, days = self.sums
        is_seen, some = n >= _MIN_EVENTS, np.maximum(n, 1e-9)
        rate = (x + 0.5) / (n + 1)
        variance = rate * (1 - rate)
        error = _error(rate, n, inflation)
        # How much an hour varies between days, beyond chance (DerSimonian and Laird 1986).
        more_days = (days - 1).clip(0) * is_seen
        spread = (squared - x * x / some) * (more_days > 0) / (variance * inflation)
        # Unless the days differ as a whole, one hour needs far more evidence of it.
        days_differ = _is_beyond_chance(spread.sum(axis=0), more_days.sum(axis=0))
        margin = np.where(days_differ, 1, 4) * np.sqrt(2 * more_days)
        beyond = (spread - more_days - margin).clip(0) * variance * inflation
        between = np.sqrt(beyond / np.maximum(n - n_squared / some, 1e-9))
        # Until the weekend is known, it may cause most of the difference between days.
        limit = np.minimum(rate, (1 - rate) / 2) / (4 if is_learning else 1)
        wander = np.minimum(3 * between, limit)
        bounds = is_seen * np.array([rate + z_score * error + wander, rate - 2 * error])

        is_doubtful = np.isin(np.arange(HOURS), list(self.doubtful))[:, None]
        worst, peak = np.where(is_doubtful, _near(bounds), _near(bounds * ~is_doubtful))
        mean = (x.sum(axis=0) + 0.5) / (n.sum(axis=0) + 1)
        chi_square = (is_seen * (x - n * mean) ** 2 / some).sum(axis=0) / (mean * (1 - mean))
        differ = _is_beyond_chance(chi_square / inflation, is_seen.sum(axis=0) - 1)
        differ |= days_differ & (not is_learning)
        worst = np.where(is_seen & differ, worst, np.nan)
        fit = _HourlyFit(rate, error, worst, mean, peak.clip(rate))
        return _by_kind(fit, self.weekend, z_score, inflation) if self.weekend else fit

    def dump(self) -> SavedVisits:
        return {"sums": self.sums, "doubtful": sorted(self.doubtful), "weekend": self.weekend}


class Hours:
    """The hourly baseline of the first `max_signals` signals. Each takes up to five kilobytes."""

    def __init__(self, max_signals: int) -> None:
        self._max_signals = max_signals
        self._visits = _Visits()
        self._fitted: tuple[_Visits, Floats, _HourlyFit] | None = None
        #: The open visit: hours since the epoch, x and n by signal, and what its steps were like.
        self._hour, self._open = -1, np.zeros((2, 0))
        self._steps = self._calm_steps = 0
        self._has_paged = False
        #: How many more calm visits it takes before one with an alarm may be taken for the night.
        self._probation = 0
        #: There is a week only while several days are learned.
        self._week: Week | None = None
        #: In hours since the epoch: the first visit, and the latest visits that had alarms.
        self._first, self._alarmed = _NEVER, range(-_NEVER, -_NEVER)

    def note_release(self) -> None:
        """Note a new model version. Until it has had a calm hour, no visit becomes doubtful."""
        self._probation = 2

    def learning_span(self, wanted: Span | None) -> Span:
        """Return for how long to learn, as things stand. Provisional alarms don't prolong it."""
        seconds = wanted.seconds if wanted else WEEK * HOUR
        if self._week and (self._is_alarmed or len(self._week.missed) > HOURS // 2):
            return Span(seconds=2 * seconds)
        seconds -= len(self._week.warned) * HOUR if self._week else 0
        return Span(seconds=max(seconds, DAY) + _PATIENCE * bool(self._visits.doubtful))

    def prepare(self, steps: DriftSteps, spec: DriftSpec, period: LearningPeriod) -> Bools:
        """Go on to the hour of the first of these steps, and mark that hour's last step."""
        hours = steps.starts // HOUR
        if not learns_days(spec, SEVERAL_DAYS):
            self._week = None
        elif not self._week:  # What was learned without a week stays, but its time doesn't count.
            self._week, period.done = Week(), period.done * [1, 1, 0]
        if hours[0] != self._hour:
            self._end_visit()
            self._hour = int(hours[0])
        period.learns_days, period.is_hourly = bool(self._week), self._has_a_day
        return np.append(hours[1:] != hours[0], False)

    def learn(self, observed: Observed, calm: Bools, has_paged: bool) -> None:
        visit = np.array([observed.bad.sum(axis=0), observed.n.sum(axis=0)])
        self._open = padded(self._open, visit.shape) + padded(visit, self._open.shape)
        self._steps, self._calm_steps = self._steps + len(calm), self._calm_steps + int(calm.sum())
        self._first, self._has_paged = min(self._first, self._hour), self._has_paged or has_paged

    def finish(self) -> None:
        """End the learning: drop the doubtful hours, and look for a weekend."""
        self._end_visit()
        visits = self._visits.without(self._visits.doubtful)
        self._visits = visits.with_week(self._week.lasting()) if self._week else visits
        self._week = None

    def apply(self, observed: Observed, steps: DriftSteps) -> Observed:
        """Replace the overall rates with hourly ones, where the hours or the days differ."""
        if self._has_a_day:  # The daily cycle is known, so no slow rise (creep) is excused.
            highest = observed.rate + observed.tolerance.z_score * observed.standard_error
            tolerance = observed.tolerance._replace(creep=0 * observed.tolerance.creep)
            observed = observed._replace(tolerance=tolerance, ceiling=self._ceiling(highest))
        if (width := self._visits.sums.shape[2]) == 0:
            return observed
        inflation = observed.tolerance.inflation  # It is a new array when the baseline changes.
        if not self._fitted or any(map(is_not, self._fitted, (self._visits, inflation))):
            z_score = np.broadcast_to(observed.tolerance.z_score, inflation.shape)[:width]
            fit = self._visits.fit(z_score, inflation[:width], is_learning=bool(self._week))
            self._fitted = self._visits, inflation, fit
        fit, hours = self._fitted[2], (steps.starts // HOUR).astype(np.int64)
        weekend = self._visits.weekend
        rows = hours % HOURS + (HOURS * weekend.kinds(hours) if weekend else 0)
        if not (applies := ~np.isnan(fit.worst[rows])).any():
            return observed
        rate, error = observed.rate.copy(), observed.standard_error.copy()
        harder = (rate[:, :width] - fit.mean).clip(0)  # The step's mix of classes may be harder.
        hourly = np.full(rate.shape, np.nan)
        hourly[:, :width] = fit.worst[rows] + harder
        np.copyto(rate[:, :width], np.minimum(fit.rate[rows] + harder, 1 - 1e-9), where=applies)
        np.copyto(error[:, :width], fit.standard_error[rows], where=applies)
        if weekend:  # The signals that have no hourly rates rise as all the others do.
            rises = rate[:, :width].sum(axis=1) / observed.rate[:, :width].sum(axis=1)
            for rest in (rate[:, width:], error[:, width:]):
                np.minimum(rest * rises.clip(1)[:, None], 1 - 1e-9, out=rest)
        if observed.ceiling is not None:
            highest = observed.ceiling[:, :width]
            np.maximum(highest, self._ceiling(fit.peak[rows] + harder), out=highest, where=applies)
        return observed._replace(rate=rate, standard_error=error, hourly=hourly)

    def remap(self, sources: Ints) -> None:
        self._open = picked(self._open, sources)
        self._pick(sources[: self._max_signals])

    def dump(self) -> SavedHours:
        return {
            "visits": Part(self._visits, self._visits.dump),
            "hour": self._hour,
            "open": self._open,
            "steps": self._steps,
            "calm_steps": self._calm_steps,
            "is_frozen": self._has_paged,
            "probation": self._probation,
            "week": Part(self._week, self._week.dump) if self._week else None,
            "marks": (self._max_signals, self._first, self._alarmed.start, self._alarmed.stop),
        }

    @classmethod
    def load(cls, saved: SavedHours, max_signals: int) -> "Hours":
        hours = cls(max_signals)
        visits, week = saved["visits"].read(), saved.get("week")
        doubtful = frozenset(visits["doubtful"])
        hours._visits = _Visits(visits["sums"], doubtful, visits.get("weekend"))
        hours._hour, hours._open = saved["hour"], saved["open"]
        hours._steps, hours._calm_steps = saved["steps"], saved["calm_steps"]
        hours._has_paged, hours._probation = saved["is_frozen"], saved.get("probation", 0)
        hours._week = Week.load(week.read()) if week else None
        if marks := saved.get("marks"):
            hours._max_signals, hours._first, hours._alarmed = *marks[:2], range(*marks[2:])
        return hours

    @property
    def _has_a_day(self) -> bool:
        """Whether it is learning several days, and is past the first."""
        return self._week is not None and self._hour >= self._first + HOURS

    @property
    def _is_alarmed(self) -> bool:
        return self._hour < self._alarmed.stop + _PAUSE

    @property
    def _is_overdue(self) -> bool:
        """Whether alarms have gone on for longer than either a weekend or the weekdays do."""
        return self._is_alarmed and len(self._alarmed) >= _LONGEST_WEEKDAYS

    def _ceiling(self, rate: Floats) -> Floats:
        """Return the highest rate that a weekend could explain, where `rate` is normal."""
        highest = rate + (_WEEKEND_FACTOR - 1) * np.minimum(rate, 1 - rate)
        ceiling: Floats = np.minimum(highest, 1 - 1e-9) * (not self._is_overdue)
        return ceiling

    def _pick(self, sources: Ints) -> None:
        """Keep these signals, in this order."""
        if self._visits.sums.shape[2]:
            weekend = self._visits.weekend
            weekend = weekend and weekend._replace(counts=picked(weekend.counts, sources))
            sums = picked(self._visits.sums, sources)
            self._visits = replace(self._visits, sums=sums, weekend=weekend)
        if self._week and self._week.counts.shape[2]:
            self._week = replace(self._week, counts=picked(self._week.counts, sources))

    def _end_visit(self) -> None:
        has_too_many = self._open[1, self._max_signals :].any()
        if self._week and has_too_many and self._max_signals > _FEW_SIGNALS:
            self._max_signals = _FEW_SIGNALS
            self._pick(np.arange(_FEW_SIGNALS))
        if self._steps:
            self._keep(self._open[:, : self._max_signals], self._calm_steps == self._steps)
        self._open, self._steps, self._calm_steps, self._has_paged = np.zeros((2, 0)), 0, 0, False

    def _keep(self, visit: Floats, is_calm: bool) -> None:
        """Learn a finished visit, keep it as doubtful, or drop it with its whole incident."""
        visits, week, hour = self._visits, self._week, self._hour % HOURS
        is_firm = visits.sums[1, hour].any() and hour not in visits.doubtful
        if is_calm:
            self._visits = visits.plus(hour, visit, is_doubtful=False)
            self._week = week and week.plus(self._hour, visit, has_warned=False)
            self._probation = max(0, self._probation - 1)
            return
        start = self._alarmed.start if self._is_alarmed else self._hour
        self._alarmed = range(start, self._hour + 1)
        is_incident = self._has_paged or self._is_overdue or len(visits.doubtful) > _LONGEST_NIGHT
        if is_incident or (is_firm and not week and not self._calm_steps):
            alarmed = {each % HOURS for each in self._alarmed[-HOURS:]}
            self._visits = visits.without(visits.doubtful & alarmed)
        elif not is_firm and not self._probation:
            self._visits = visits.plus(hour, visit, is_doubtful=True)
        if week and is_incident:
            self._week = week.without(self._alarmed)
        elif week and (not is_firm or visits.is_like(hour, visit)):
            self._week = week.plus(self._hour, visit, has_warned=True)


def learns_days(spec: DriftSpec, days: int) -> bool:
    """Whether the baseline is learned from at least so many days."""
    return spec.is_timed and (
        spec.baseline_span is None or spec.baseline_span.seconds >= days * DAY
    )


def _by_kind(fit: _HourlyFit, weekend: Weekend, z_score: Floats, inflation: Floats) -> _HourlyFit:
    """Return 72 rows: the hours scaled to weekdays, to the weekend, and to the worse of both."""
    x, n = weekend.counts[:, :, None]
    is_worse = x[1] * n[0] > x[0] * n[1]
    x, n = (np.array([*each, np.where(is_worse, each[1], each[0])]) for each in (x, n))
    level, is_pooled = (x + 0.5) / (np.maximum(x, n) + 1), np.isnan(fit.worst)
    error = _error(level, n, inflation)
    rate, worst = (
        np.where(is_pooled, 1, each / fit.mean) * level for each in (fit.rate, fit.worst)
    )
    worst = np.where(n < _MIN_EVENTS, np.nan, worst + z_score * error)
    tables = rate, np.where(is_pooled, error, fit.standard_error), worst
    return fit._replace(**dict(zip(_HourlyFit._fields, map(np.concatenate, tables), strict=False)))


def _error(rate: Floats, n: Floats, inflation: Floats) -> Floats:
    """Return the standard error of a rate of `n` events. It isn't 0 if none of them was bad."""
    error: Floats = np.sqrt(inflation * (rate * (1 - rate) / (n + 1) + 2 / (n + 1) ** 2))
    return error


def _is_beyond_chance(chi_square: Floats, freedom: Floats) -> Bools:
    is_beyond: Bools = (freedom > 0) & (chi_square > freedom + 4 * np.sqrt(2 * freedom.clip(0)) + 6)
    return is_beyond


def _near(by_hour: Floats) -> Floats:
    """Return for each hour the largest value among it and its neighbours."""
    shifts = range(-_NEIGHBOURS, _NEIGHBOURS + 1)
    largest: Floats = np.max([np.roll(by_hour, shift, axis=-2) for shift in shifts], axis=0)
    return largest
