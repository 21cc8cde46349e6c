"""Finds which hours of the week are the weekend, and which rates are normal on them.

The weekend is found in the counts, and not in the calendar: it depends on the country and the time
zone, and labels that come three days late move it by three days. A *signal* is a rate, x bad
events of n, such as the error rate. A *provisional* alarm is one that only warned.
"""

from dataclasses import dataclass, field, replace
from typing import NamedTuple, TypedDict

import numpy as np

from streameval.arrays import Floats, Ints, padded

HOURS, WEEK = 24, 7 * 24
#: This near to the weekend's start or end, in hours, the worse of both rates is normal.
_EDGE = 4
#: In standard errors, a weekend must stand out from chance, and from how much days differ anyway.
_OVER_CHANCE, _OVER_DAYS = 5, 9
#: A weekend lasts for one to three days.
_LENGTHS = np.arange(HOURS, 3 * HOURS + 1, 6)


class Weekend(NamedTuple):
    """A run of hours whose rates differ from those of the rest of the week."""

    #: The hour of the week at which it starts, and its hours. Weeks are counted from the epoch.
    start: int
    length: int
    #: Bad and all events, for weekdays and for the weekend, by signal.
    counts: Floats

    def kinds(self, hours: Ints) -> Ints:
        """Classify hours since the epoch: 0 on a weekday, 1 at the weekend, 2 near its edges."""
        ends = 2 * _EDGE, self.length, self.length + 2 * _EDGE
        parts = np.searchsorted(ends, (hours - self.start + _EDGE) % WEEK, "right")
        kinds: Ints = np.array([2, 1, 2, 0])[parts]
        return kinds


class SavedWeek(TypedDict):
    """The stored form of a `Week`."""

    counts: Floats
    warned: list[int]
    missed: list[int]


@dataclass(frozen=True)
class Week:
    """The counts of each of the week's 168 hours, kept while a baseline is learned."""

    #: Bad and all events, by hour of the week and signal.
    counts: Floats = field(default_factory=lambda: np.zeros((2, WEEK, 0)))
    #: The hours that had a provisional alarm, and those that were seen only during an incident.
    warned: frozenset[int] = frozenset()
    missed: frozenset[int] = frozenset()

    def plus(self, hour: int, sample: Floats, has_warned: bool) -> "Week":
        """Keep an hour's counts. If it had a provisional alarm, it doesn't replace last week's."""
        slot = {hour % WEEK}
        if has_warned and self.counts[1, hour % WEEK].any():
            return self
        counts = padded(self.counts, (2, WEEK, sample.shape[1])).copy()
        counts[:, hour % WEEK] = padded(sample, (2, counts.shape[2]))
        warned = self.warned | slot if has_warned else self.warned - slot
        return Week(counts, warned, self.missed - slot)

    def without(self, hours: range) -> "Week":
        """Drop the warned hours of an incident. `hours` counts from the epoch."""
        slots, counts = {hour % WEEK for hour in hours[-WEEK:]}, self.counts.copy()
        counts[:, list(self.warned & slots)] = 0
        missed = {slot for slot in slots if not counts[1, slot].any()}
        return replace(self, counts=counts, warned=self.warned - slots, missed=self.missed | missed)

    def lasting(self) -> "Week":
        """Drop each warned hour unless over a third of the 24 hours around it warned too."""
        warned = np.isin(np.arange(WEEK), list(self.warned))
        around = sum(np.roll(warned, hour) for hour in range(-HOURS // 2, HOURS // 2))
        return replace(self, counts=self.counts * (~warned | (around > HOURS // 3))[:, None])

    def weekend(self) -> Weekend | None:
        """Return the run of hours that differs most from the others, if it clearly stands out."""
        (x, n), (all_x, all_n) = self.counts, self.counts.sum(axis=1)
        mean = (all_x + 0.5) / (all_n + 1)
        # Scale n by how error-prone its hour of the day is, so the daily cycle doesn't stand out.
        hourly_x, hourly_n = self.counts.reshape(2, 7, HOURS, -1).sum(axis=1)
        counts = np.array([x, n * np.tile((hourly_x / mean + 1) / (hourly_n + 1), (7, 1))])
        # Score each candidate (length, start) by the chi-square of its hours against the rest.
        running = np.pad(np.tile(counts, (1, 2, 1)), [(0, 0), (1, 0), (0, 0)]).cumsum(axis=1)
        x, n = running[:, np.arange(WEEK) + _LENGTHS[:, None]] - running[:, None, :WEEK]
        variance = mean * (1 - mean)
        contrasts = (x - n * mean) ** 2 / variance / (n * (all_n - n).clip(0) / (all_n + 1) + 30)
        size, start = divmod(int(contrasts.sum(axis=2).round(6).argmax()), WEEK)
        weekend = Weekend(start, int(_LENGTHS[size]), counts)
        kinds = weekend.kinds(np.arange(WEEK))
        by_kind = np.stack([counts[:, kinds == kind].sum(axis=1) for kind in (0, 1)], axis=1)
        # The best must also stand out from `spread`, the variance that is left between days.
        rates = ((by_kind[0] + 0.5) / (by_kind[1] + 1))[kinds % 2]
        left = np.array([counts[0] - counts[1] * rates, counts[1]]) * (kinds < 2)[:, None]
        excess, n = np.roll(left, -start, axis=1).reshape(2, 7, HOURS, -1).sum(axis=2)
        freedom = np.count_nonzero(n, axis=0) - 2
        spread = (excess**2 / n.clip(1)).sum(axis=0) / variance / freedom.clip(1)
        least = np.maximum(_OVER_CHANCE**2, _OVER_DAYS**2 * (spread - 2))
        is_clear = (freedom > 3) & (contrasts[size, start] > least)
        strongest = contrasts[size, start].argmax()
        return weekend._replace(counts=by_kind) if is_clear[strongest] else None

    def dump(self) -> SavedWeek:
        return {"counts": self.counts, "warned": sorted(self.warned), "missed": sorted(self.missed)}

    @classmethod
    def load(cls, saved: SavedWeek) -> "Week":
        return cls(saved["counts"], frozenset(saved["warned"]), frozenset(saved["missed"]))
