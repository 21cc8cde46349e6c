"""Moves a baseline to the level that a model has now, when a user accepts that as the new normal.

A *signal* is a rate that is tested in each *step*, a short tumbling window, against its *baseline*.
The baseline keeps what it knows of classes, nights and weekends. A `Level` is laid over it.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from streameval.arrays import Bools, Floats, Ints, padded
from streameval.counts.remap import picked
from streameval.drift.cusum import MAX_RATE, Observed

#: Marks are so many steps apart, at least and at most. The oldest is up to 34 hours old by default.
_SPACINGS = [2**power for power in range(1, 13)]
#: In standard errors: a rise that is taken over, and any difference that chance doesn't explain.
_RISE, _CHANGE = 2, 3.5


@dataclass(frozen=True)
class Recent:
    """Running sums, and their values at marks that thin out with age. The fields are stored."""

    steps: int = 0
    #: Three rows by signal: the bad events, all events, and the bad ones that were expected.
    sums: Floats = field(default_factory=lambda: np.zeros((3, 0)))
    #: By a step's number: the time at which it started, and the sums before it.
    marks: dict[int, tuple[float, Floats]] = field(default_factory=dict)

    def plus(self, observed: Observed, starts: Floats) -> "Recent":
        """Add the steps that start at these times."""
        first, end = self.steps, self.steps + len(starts)
        kept = {(end - 1) // gap * gap - back for gap in _SPACINGS for back in (0, gap)}
        marks = {step: mark for step, mark in self.marks.items() if step in kept}
        cuts = sorted({0, *(step - first for step in kept if step >= first)})
        rows = observed.bad, observed.n, observed.n * observed.rate
        parts = np.stack([np.add.reduceat(row, cuts) for row in rows], axis=1)
        sums = padded(self.sums, parts.shape[1:])
        for cut, part in zip(cuts, parts, strict=True):
            if first + cut in kept:
                marks[first + cut] = starts.item(cut), sums
            sums = sums + padded(part, sums.shape)
        return Recent(end, sums, marks)

    def picked(self, sources: Ints) -> "Recent":
        marks = {step: (time, picked(sums, sources)) for step, (time, sums) in self.marks.items()}
        return Recent(self.steps, picked(self.sums, sources), marks)

    def present(self, onset: float, signals: int) -> tuple[Floats, float]:
        """Return each signal's sums over its longest steady stretch from `onset` or later to now.

        A stretch grows backward for as long as the part that it gains is like the rest. Also
        return when that of the first signal began.
        """
        found, began = np.zeros((3, max(signals, self.sums.shape[1]))), onset
        is_steady = np.ones(found.shape[1], np.bool_)
        for _, (time, before) in sorted(self.marks.items(), reverse=True):
            if time < onset:
                break
            longer = padded(self.sums, found.shape) - padded(before, found.shape)
            (bad, n, expected), (all_bad, all_n, all_expected) = found, longer.clip(0)
            rate, size = (all_bad + 1) / (all_n + 2), np.maximum(all_n, 1)
            # The daily cycle is no change, whether it adds to the rate or multiplies it.
            added = expected + (all_bad - all_expected) * n / size
            multiplied = expected * all_bad / np.maximum(all_expected, 1e-9)
            gap = np.minimum(abs(bad - added), abs(bad - multiplied))
            variance = rate * (1 - rate) * n * (1 - n / size).clip(0)
            is_steady &= gap <= _CHANGE * np.sqrt(variance) + 1
            found, began = np.where(is_steady, longer, found), time if is_steady[0] else began
        return found, began

    def steps_to_doubling(self) -> int:
        """Return after how many more steps their number is a power of two, from 16 on."""
        return max(16, 1 << self.steps.bit_length()) - self.steps

    def last_half(self) -> Floats | None:
        """Return the sums of the later half of the steps, if their number has just doubled."""
        is_due = self.steps >= 16 and self.steps.bit_count() == 1
        if not is_due or not (mark := self.marks.get(self.steps // 2)):
            return None
        return self.sums - padded(mark[1], self.sums.shape)


def has_changed(bad: Floats, expected: Floats, variance: Floats, is_alarmed: Bools) -> Bools:
    """Mark the signals whose recent rate replaces the baseline's, which is the more exact.

    Signals without an alarm may have changed too little to tell, except all together.
    """
    excess, calm = bad - expected, ~is_alarmed
    alone, together = excess / np.sqrt(variance + 1), excess[calm].sum()
    together /= np.sqrt(2 * variance[calm].sum() + 1)  # A mistake counts in two signals.
    is_general = not -_CHANGE < together < _RISE
    return np.asarray(is_alarmed | (alone > _RISE) | (alone < -_CHANGE) | is_general)


class Level(NamedTuple):
    """By signal: the accepted rate, the baseline's rate at the time, and the events that showed it.

    A signal without events keeps the baseline's rates.
    """

    rate: Floats
    expected: Floats
    events: Floats

    @classmethod
    def of(
        cls, present: Floats, alarms: Mapping[int, tuple[float, ...]], earlier: "Level | None"
    ) -> "Level":
        """Accept `Recent.present`. An alarm's own sums stand in if its signal has none there."""
        earlier = earlier or cls(*np.zeros((3, 0)))
        present = padded(present, (3, len(earlier.rate)))
        is_alarmed = np.isin(np.arange(present.shape[1]), list(alarms))
        for number, sums in alarms.items():
            present[:, number] = present[:, number] if present[1, number] else sums
        bad, n, expected = present
        normal = (expected / np.maximum(n, 1e-9)).clip(1e-9, MAX_RATE)
        before = earlier.moved(normal)
        is_new = has_changed(bad, before * n, n * before * (1 - before), is_alarmed) & (n > 0)
        new = (np.minimum(bad, n) + 0.5) / (n + 1), normal, n
        return cls(*np.where(is_new, new, padded(np.array(earlier), present.shape)))

    def refined(self, sums: Floats) -> "Level":
        """Add later `Recent.sums` where they are no worse. A short incident is a small sample."""
        (bad, n, expected), level = sums, padded(np.array(self), sums.shape)[:, : sums.shape[1]]
        rate, normal, events = level
        before = self.moved(expected / np.maximum(n, 1e-9))
        variance = n * before * (1 - before) * (1 + n / np.maximum(events, 1))
        is_alike = (events > 0) & (bad - n * before <= _RISE * np.sqrt(variance))
        total = np.maximum(events + n, 1e-9)
        both = (rate * events + bad) / total, (normal * events + expected) / total, total
        return Level(*np.where(is_alike, both, level))

    def picked(self, sources: Ints) -> "Level":
        return Level(*picked(np.array(self), sources))

    def moved(self, rates: Floats) -> Floats:
        """Move a baseline's rates, with the signals along the last axis.

        The change may have multiplied the bad events, or the good ones. That makes a difference at
        other hours than those that showed it, so the worse of the two is normal.
        """
        size = rates.shape[-1]
        rate, expected, events = padded(np.array(self), (3, size))[:, :size]
        gap = rates - expected
        by_bad = np.minimum(gap * rate / np.maximum(expected, 1e-9), abs(gap) + 2 * rate)
        moved = rate + np.maximum(by_bad, gap * (1 - rate) / (1 - expected))
        return np.where(events > 0, moved.clip(1e-9, MAX_RATE), rates)

    def apply(self, observed: Observed, follows_mix: bool) -> Observed:
        """Move all that is normal for some steps, and allow for the level's own uncertainty.

        With `follows_mix`, the signals are the errors, and each class's misses and false positives.
        """
        tolerance, rate = observed.tolerance, self.moved(observed.rate)
        accepted, _, events = padded(np.array(self), (3, rate.shape[1]))[:, : rate.shape[1]]
        variance = rate * (1 - rate) / (events + 1) + 2 / (events + 1) ** 2
        scale = np.maximum(rate / np.maximum(accepted, 1e-9), 1)
        error = np.sqrt(variance * scale * tolerance.inflation) * (events > 0)
        extra = np.zeros(rate.shape)
        if follows_mix:  # More events of a class that fell bring more errors and false positives.
            rises, n = (rate - observed.rate).clip(0), observed.n
            by_mix = (rises * n)[:, 1::2].sum(axis=1) / np.maximum(n[:, 0], 1e-9)
            more = (by_mix / np.where(rises[:, 0] > 0, rises[:, 0], np.inf) - 1).clip(0)
            extra[:, ::2] = rises[:, ::2] * more[:, None]

        def bound(rates: Floats | None) -> Floats | None:
            if rates is None:
                return None
            margin = np.hypot((self.moved(rates) - rate).clip(0), tolerance.z_score * error)
            return np.where(events > 0, np.minimum(rate + extra + margin, MAX_RATE), rates + extra)

        wander = np.minimum(
            3 * tolerance.wander, np.minimum(observed.rate, (1 - observed.rate) / 2)
        )
        worst = observed.rate + tolerance.z_score * observed.standard_error + wander
        if observed.hourly is not None:
            worst = np.where(np.isnan(observed.hourly), worst, observed.hourly)
        # The bounds have all of the level's error. Half of it is enough in the rise that matters.
        return observed._replace(
            rate=np.minimum(rate + extra, MAX_RATE),
            standard_error=np.hypot(observed.standard_error, error / 2),
            hourly=bound(worst),
            ceiling=bound(observed.ceiling),
        )
