"""Finds which hours of the week are the weekend, and which rates are normal on them.

The weekend is found in the counts, and not in the calendar: it depends on the country and the time
zone, and labels that come three days late move it by three days. A *signal* is a rate, x bad events
of n, such as the error rate. An hour has *warned* if it had a drift alarm too mild to page anyone.
"""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from streameval.arrays import Floats, Ints, padded

HOURS, WEEK = 24, 7 * 24
#: The kinds of hours. An edge is within `_EDGE_HOURS` of the weekend's start or end.
WEEKDAY, WEEKEND, EDGE = range(3)
_EDGE_HOURS = 4
#: In standard errors, a weekend must stand out from chance, and from how much days differ anyway.
_OVER_CHANCE, _OVER_DAYS = 5, 9
#: A weekend lasts for one to three days.
_LENGTHS = np.arange(HOURS, 3 * HOURS + 1, 6)


class Weekend(NamedTuple):
    """A run of hours whose rates differ from those of the rest of the week."""

    #: The hour of the week at which it starts, and its hours. Weeks are counted from the epoch.
    start: int
    length: int
    #: Two tables, x and n, each with a row for `WEEKDAY` and `WEEKEND` and a column for a signal.
    counts: Floats

    def kinds(self, hours: Ints) -> Ints:
        """Return the kind of each of these hours since the epoch."""
        ends = 2 * _EDGE_HOURS, self.length, self.length + 2 * _EDGE_HOURS
        parts = np.searchsorted(ends, (hours - self.start + _EDGE_HOURS) % WEEK, "right")
        return np.take([EDGE, WEEKEND, EDGE, WEEKDAY], parts)

    def rates(self, kinds: Ints) -> Floats:
        """Return the rates by signal for hours of these kinds. An edge gets those of a weekday."""
        x, n = self.counts[:, np.where(kinds == WEEKEND, WEEKEND, WEEKDAY)]
        return np.asarray((x + 0.5) / (n + 1))


@dataclass(frozen=True)
class Week:
    """The counts of each of the week's 168 hours. Checkpoints store the fields by name."""

    #: Two tables, x and n, by hour of the week and signal.
    counts: Floats = field(default_factory=lambda: np.zeros((2, WEEK, 0)))
    #: In order, the hours that warned, and those that were seen only during an incident.
    warned: list[int] = field(default_factory=list)
    missed: list[int] = field(default_factory=list)

    def plus(self, hour: int, added: Floats, has_warned: bool) -> "Week":
        """Keep the x and n of an hour since the epoch. If it warned, last week's counts stay."""
        hour %= WEEK
        if has_warned and self.counts[:, hour].any():
            return self
        counts = padded(self.counts, (2, WEEK, added.shape[1])).copy()
        counts[:, hour] = padded(added, (2, counts.shape[2]))
        warned = {*self.warned, hour} if has_warned else {*self.warned} - {hour}
        return Week(counts, sorted(warned), sorted({*self.missed} - {hour}))

    def without(self, incident: range) -> "Week":
        """Drop the counts that warned during an incident, whose hours count from the epoch."""
        hours, counts = {hour % WEEK for hour in incident[-WEEK:]}, self.counts.copy()
        counts[:, list(hours.intersection(self.warned))] = 0
        missed = {hour for hour in hours if not counts[:, hour].any()}
        return Week(counts, sorted({*self.warned} - hours), sorted({*self.missed, *missed}))

    def lasting(self) -> "Week":
        """Drop each hour that warned, unless over a third of the 24 hours around it did too."""
        warned = np.isin(np.arange(WEEK), self.warned)
        around = sum(np.roll(warned, hour) for hour in range(-HOURS // 2, HOURS // 2))
        return replace(self, counts=self.counts * (~warned | (around > HOURS // 3))[:, None])

    def weekend(self) -> Weekend | None:
        """Return the run of hours that differs most from the others, if it clearly stands out."""
        (x, n), (all_x, all_n) = self.counts, self.counts.sum(axis=1)
        mean = (all_x + 0.5) / (all_n + 1)
        variance = mean * (1 - mean)
        # Scale n by how error-prone its hour of the day is, so the daily cycle doesn't stand out.
        hourly_x, hourly_n = self.counts.reshape(2, 7, HOURS, -1).sum(axis=1)
        n = n * np.tile((hourly_x / mean + 1) / (hourly_n + 1), (7, 1))
        counts = np.array([x, n])
        # Score each run, by length and start, with the chi-square of its hours against the rest.
        # The 30 keeps a run with hardly any events from scoring high.
        running = np.pad(np.tile(counts, (1, 2, 1)), [(0, 0), (1, 0), (0, 0)]).cumsum(axis=1)
        run_x, run_n = running[:, np.arange(WEEK) + _LENGTHS[:, None]] - running[:, None, :WEEK]
        balance = run_n * (all_n - run_n).clip(0) / (all_n + 1) + 30
        scores = (run_x - run_n * mean) ** 2 / variance / balance
        length, start = divmod(int(scores.sum(axis=2).round(6).argmax()), WEEK)
        weekend, best = Weekend(start, int(_LENGTHS[length]), counts), scores[length, start]
        kinds = weekend.kinds(np.arange(WEEK))
        by_kind = [counts[:, kinds == kind].sum(axis=1) for kind in (WEEKDAY, WEEKEND)]
        weekend = weekend._replace(counts=np.stack(by_kind, axis=1))
        # The best must also stand out from `spread`, the variance that is left between days.
        left = np.array([x - n * weekend.rates(kinds), n]) * (kinds != EDGE)[:, None]
        day_excess, day_n = np.roll(left, -start, axis=1).reshape(2, 7, HOURS, -1).sum(axis=2)
        freedom = np.count_nonzero(day_n, axis=0) - 2
        spread = (day_excess**2 / day_n.clip(1)).sum(axis=0) / variance / freedom.clip(1)
        least = np.maximum(_OVER_CHANCE**2, _OVER_DAYS**2 * (spread - 2))
        is_clear = (freedom > 3) & (best > least)
        return weekend if is_clear.any() and is_clear[best.argmax()] else None
