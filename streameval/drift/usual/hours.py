"""What is normal at each hour of the day, in UTC.

A *visit* is one hour of one day. One with an alarm is not learned, since it may be a fault. But at
an hour that is new it may as well be the night, so it is kept as *doubtful*: the next day's visit
is judged by it, and takes its place if that is calm. And where several days are learned, a visit
that is only somewhat worse than its hour counts too, or no weekend would ever be learned.
"""

from dataclasses import dataclass, field
from operator import is_not
from typing import NamedTuple, NotRequired, TypedDict

import numpy as np

from streameval.arrays import Bools, Floats, Ints, padded
from streameval.counts.remap import picked
from streameval.drift.signals import Observed, SomeSteps
from streameval.drift.spec import DAY, DriftSpec
from streameval.parts import Part
from streameval.windows.span import Span

HOURS, _HOUR = 24, 3600
#: From fewer days, nothing tells how much an hour varies between days.
SEVERAL_DAYS = 3
#: A step is tested against the worst of the hours this near, or a change of the clocks would page.
_NEIGHBOURS = 2
#: An hour with fewer events of a signal tells nothing of it.
_MIN_EVENTS = 30
#: Learning waits at most this much longer for doubtful hours to come again.
_PATIENCE = 2 * DAY


class SavedVisits(TypedDict):
    sums: Floats
    doubtful: list[int]


class SavedHours(TypedDict):
    visits: Part[SavedVisits]
    hour: int
    open: Floats
    steps: int
    calm_steps: int
    is_frozen: bool
    probation: NotRequired[int]


class _Fit(NamedTuple):
    """By hour and signal. `worst` is NaN where the whole day's rate applies."""

    rate: Floats
    standard_error: Floats
    worst: Floats
    #: By signal, over all hours.
    mean: Floats


@dataclass(frozen=True)
class _Visits:
    #: By quantity, hour and signal. Quantities: x, n, x²/n, n², and visits.
    sums: Floats = field(default_factory=lambda: np.zeros((5, HOURS, 0)))
    doubtful: frozenset[int] = frozenset()

    def has(self, hour: int) -> bool:
        return bool(self.sums[1, hour].any())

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
        """Whether no signal's rate is over twice that hour's, as at a weekend."""
        x, n = padded(self.sums[:2, hour], visit.shape)[:, : visit.shape[1]]
        most = 2 * visit[1] * (x + 0.5) / (n + 1)
        return bool((visit[0] <= most + 3 * np.sqrt(most) + 3).all())

    def fit(self, doubt: Floats, inflation: Floats) -> _Fit:
        """`inflation` is how much more a signal's counts vary than those of independent events."""
        x, n, squared, n_squared, days = self.sums
        is_seen, some = n >= _MIN_EVENTS, np.maximum(n, 1e-9)
        rate = (x + 0.5) / (n + 1)
        variance = rate * (1 - rate)
        error = np.sqrt(inflation * (variance / (n + 1) + 2 / (n + 1) ** 2))
        # How much an hour varies between days, beyond chance (DerSimonian and Laird 1986).
        more_days = (days - 1).clip(0) * is_seen
        spread = (squared - x * x / some) * (more_days > 0) / (variance * inflation)
        # Unless the days differ as a whole, one hour needs far more evidence of it.
        days_differ = _is_beyond_chance(spread.sum(axis=0), more_days.sum(axis=0))
        margin = np.where(days_differ, 1, 4) * np.sqrt(2 * more_days)
        beyond = (spread - more_days - margin).clip(0) * variance * inflation
        between = np.sqrt(beyond / np.maximum(n - n_squared / some, 1e-9))
        wander = np.minimum(3 * between, np.minimum(rate, (1 - rate) / 2))
        own = np.where(is_seen, rate + doubt * error + wander, 0)

        is_doubtful = np.isin(np.arange(HOURS), list(self.doubtful))[:, None]
        worst = np.where(is_doubtful, _near(own), _near(own * ~is_doubtful))
        mean = (x.sum(axis=0) + 0.5) / (n.sum(axis=0) + 1)
        chi_square = (is_seen * (x - n * mean) ** 2 / some).sum(axis=0) / (mean * (1 - mean))
        differ = _is_beyond_chance(chi_square / inflation, is_seen.sum(axis=0) - 1)
        differ |= days_differ
        return _Fit(rate, error, np.where(is_seen & differ, worst, np.nan), mean)

    def dump(self) -> SavedVisits:
        return {"sums": self.sums, "doubtful": sorted(self.doubtful)}


class Hours:
    """It has the first `most` signals, since each takes a kilobyte."""

    def __init__(self, most: int) -> None:
        self._most = most
        self._visits = _Visits()
        self._fitted: tuple[_Visits, Floats, _Fit] | None = None
        #: The open visit: hours since the epoch, x and n by signal, and what its steps were like.
        self._hour, self._open = -1, np.zeros((2, 0))
        self._steps = self._calm_steps = 0
        self._is_frozen = False
        #: How many more calm visits it takes before one with an alarm may be learned.
        self._probation = 0

    def note_release(self) -> None:
        """Until the new version has had a whole calm hour, an alarm may well be its own fault."""
        self._probation = 2

    def stretched(self, stretch: Span) -> Span:
        """For how long to learn, as things stand."""
        return Span(seconds=stretch.seconds + _PATIENCE) if self._visits.doubtful else stretch

    def prepare(self, steps: SomeSteps, spec: DriftSpec) -> Bools:
        """While learning: go on to the first step's hour. This marks the last step of that."""
        hours = steps.starts // _HOUR
        if hours[0] != self._hour:
            self._end_visit(spec.has_hours(SEVERAL_DAYS))
            self._hour = int(hours[0])
        return np.append(hours[1:] != hours[0], False)

    def learn(self, observed: Observed | None, calm: Bools) -> None:
        if observed is None:
            return
        visit = np.array([observed.bad.sum(axis=0), observed.n.sum(axis=0)])[:, : self._most]
        self._open = padded(self._open, visit.shape) + padded(visit, self._open.shape)
        self._steps, self._calm_steps = self._steps + len(calm), self._calm_steps + int(calm.sum())
        if observed.is_frozen is not None:
            self._is_frozen |= bool(observed.is_frozen[~calm].any())

    def finish(self) -> None:
        """No more is learned."""
        self._end_visit(has_days=False)
        self._visits = self._visits.without(self._visits.doubtful)

    def apply(self, observed: Observed, steps: SomeSteps, inflation: Floats) -> Observed:
        """Where the hours differ, put their rates in the place of the whole day's."""
        if (width := self._visits.sums.shape[2]) == 0:
            return observed
        # The source makes a new `inflation` whenever its baseline changes.
        if not self._fitted or any(map(is_not, self._fitted, (self._visits, inflation))):
            doubt = np.broadcast_to(observed.tolerance.doubt, inflation.shape)[:width]
            self._fitted = self._visits, inflation, self._visits.fit(doubt, inflation[:width])
        fit, hours = self._fitted[2], (steps.starts // _HOUR % HOURS).astype(np.intp)
        if not (applies := ~np.isnan(fit.worst[hours])).any():
            return observed
        rate, error = observed.rate.copy(), observed.standard_error.copy()
        harder = (rate[:, :width] - fit.mean).clip(0)  # for the step's own mix of classes
        hourly = np.full(rate.shape, np.nan)
        hourly[:, :width] = fit.worst[hours] + harder
        np.copyto(rate[:, :width], np.minimum(fit.rate[hours] + harder, 1 - 1e-9), where=applies)
        np.copyto(error[:, :width], fit.standard_error[hours], where=applies)
        return observed._replace(rate=rate, standard_error=error, hourly=hourly)

    def remap(self, sources: Ints) -> None:
        if self._visits.sums.shape[2]:
            sums = picked(self._visits.sums, sources[: self._most])
            self._visits = _Visits(sums, self._visits.doubtful)
        self._open = picked(self._open, sources[: self._most])

    def dump(self) -> SavedHours:
        return {
            "visits": Part(self._visits, self._visits.dump),
            "hour": self._hour,
            "open": self._open,
            "steps": self._steps,
            "calm_steps": self._calm_steps,
            "is_frozen": self._is_frozen,
            "probation": self._probation,
        }

    def load(self, saved: SavedHours) -> None:
        visits = saved["visits"].read()
        self._visits = _Visits(visits["sums"], frozenset(visits["doubtful"]))
        self._hour, self._open = saved["hour"], saved["open"]
        self._steps, self._calm_steps = saved["steps"], saved["calm_steps"]
        self._is_frozen, self._probation = saved["is_frozen"], saved.get("probation", 0)

    def _end_visit(self, has_days: bool) -> None:
        visits, hour = self._visits, self._hour % HOURS
        is_firm = visits.has(hour) and hour not in visits.doubtful
        is_fault = self._is_frozen or self._probation > 0
        is_mild = is_firm and has_days and not is_fault and visits.is_like(hour, self._open)
        if self._steps and (self._calm_steps == self._steps or is_mild):
            self._visits = visits.plus(hour, self._open, is_doubtful=False)
            self._probation = max(0, self._probation - 1)
        elif self._steps and not is_firm and not is_fault:
            self._visits = visits.plus(hour, self._open, is_doubtful=True)
        elif self._steps and not self._calm_steps:  # so what began at a new hour was a fault
            self._visits = visits.without(visits.doubtful)
        self._open, self._steps, self._calm_steps, self._is_frozen = np.zeros((2, 0)), 0, 0, False


def _is_beyond_chance(chi_square: Floats, freedom: Floats) -> Bools:
    is_beyond: Bools = (freedom > 0) & (chi_square > freedom + 4 * np.sqrt(2 * freedom.clip(0)) + 6)
    return is_beyond


def _near(by_hour: Floats) -> Floats:
    shifts = range(-_NEIGHBOURS, _NEIGHBOURS + 1)
    largest: Floats = np.max([np.roll(by_hour, shift, axis=0) for shift in shifts], axis=0)
    return largest
