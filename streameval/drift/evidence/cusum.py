"""The arithmetic of binomial CUSUMs (Page 1954): six tests of each signal, for any size of rise."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple, TypedDict

import numpy as np

from streameval.arrays import Floats, Ints, padded
from streameval.counts.remap import picked
from streameval.drift.signals import Observed

#: How far each test's odds lie above the normal ones, in units of the first test's distance.
TESTS = np.array([1.0, 2, 4, 8, 16, 64])[:, None]
#: No step counts for more than this share of a threshold, so an alarm takes three.
STEP_CAP = 0.4
MIN_THRESHOLD = 7.0
#: However large the baseline, a rise by this share of the least that matters is still normal.
_LEAST_MARGIN = 0.25
QUANTITIES = 4
#: The odds ratios by which a rate is tested for being above a ceiling.
_BEYOND = np.array([1.35, 5])
# Adding and subtracting this rounds to 2**-16. Sums are then exact, whatever the order of adding.
_ROUNDER = 1.5 * 2.0**36


class Evidence(NamedTuple):
    #: By step, test and signal.
    gain: Floats
    threshold: Floats
    #: By step, quantity and signal. Quantities: bad, all and expected bad events, and steps.
    #: With a context: also the bad events that would still be normal, and then the context's.
    totals: Floats
    #: By step and signal: the worst normal rate, the events that count as one, and as observed.
    normal: Floats
    crowd: Floats
    presence: Floats
    #: By step, test and signal: the rate that the test looks for.
    worse: Floats

    def of(self, signals: range) -> "Evidence":
        return Evidence(*(each[..., signals.start : signals.stop] for each in self))

    def terms(self, spans: Floats) -> Floats:
        """Of a single signal, a row for each step, as an alarm's end is judged by."""
        own = self.totals[:, :3, 0], self.normal, self.crowd, self.presence
        tests = self.worse[:, 0], self.worse[:, 2], self.threshold[:, 2]
        return np.hstack([*own, *tests, spans[:, None]])


def weigh(observed: Observed, budget: float, spans: Floats) -> Evidence:
    """`budget` is the number of steps for each false page. A step counts as `spans` steps."""
    bad, n, rate, error, typical, presence, tolerance, hourly, _, context, _ = observed
    room = np.minimum(rate, 1 - rate)
    matters = np.maximum(np.maximum(tolerance.relative * room, 3 * error), tolerance.floor)
    wander = np.minimum(3 * tolerance.wander, np.minimum(rate, (1 - rate) / 2))
    normal = rate + tolerance.doubt * error + wander + tolerance.creep
    if hourly is not None:
        normal = np.where(np.isnan(hourly), normal, hourly)
    normal = np.maximum(normal, rate + _LEAST_MARGIN * np.minimum(matters, 1 - rate))
    normal = np.minimum(normal, 1 - 1e-9)
    rise = np.minimum(2 * matters, 0.9 * (1 - normal))
    lift = TESTS * (rise / (normal * (1 - normal - rise)))[:, None]  # the odds ratio, less 1
    odds = 1 + lift * normal[:, None]
    per_bad, per_event = np.log(1 + lift), np.log(odds)
    worse = 1 - (1 - normal)[:, None] / odds

    usual = typical / (1 + np.maximum(typical - 1, 0) * tolerance.correlation)
    steps = budget / tolerance.share
    chances = np.minimum((worse * per_bad - per_event) * (usual * steps)[:, None], steps)
    threshold = np.log(np.maximum(chances, math.exp(MIN_THRESHOLD)))

    crowd = 1 + np.maximum(n - 1, 0) * tolerance.correlation
    gain = (bad / crowd)[:, None] * per_bad - (n / crowd)[:, None] * per_event
    gain = np.minimum(np.maximum(gain, -1e4), (STEP_CAP * spans)[:, None, None] * threshold)
    totals = np.ones((len(n), QUANTITIES, n.shape[1]))
    totals[:, 0], totals[:, 1], totals[:, 2] = bad, n, n * rate
    if context is not None:
        totals = np.concatenate([totals, normal[:, None] * n[:, None], context], axis=1)
    return Evidence(gain + _ROUNDER - _ROUNDER, threshold, totals, normal, crowd, presence, worse)


def beyond(ceiling: Floats, bad: Floats, n: Floats) -> Floats:
    """By step and for two sizes of rise, the evidence that one signal's rate is above a ceiling."""
    gain: Floats = bad * np.log(_BEYOND) - n * np.log(1 + (_BEYOND - 1) * ceiling)
    return gain + _ROUNDER - _ROUNDER


class SavedCusums(TypedDict):
    level: Floats
    onset: Floats
    since: Floats


@dataclass(frozen=True)
class Cusums:
    #: By test and signal: the sum of evidence, and when it last left 0.
    level: Floats = field(default_factory=lambda: np.zeros((len(TESTS), 0)))
    onset: Floats = field(default_factory=lambda: np.zeros((len(TESTS), 0)))
    #: By test, quantity and signal: `Evidence.totals` since then.
    since: Floats = field(default_factory=lambda: np.zeros((len(TESTS), QUANTITIES, 0)))

    def widened(self, quantities: int, signals: int) -> "Cusums":
        if (quantities, signals) == self.since.shape[1:]:
            return self
        level, onset = (padded(each, (len(TESTS), signals)) for each in (self.level, self.onset))
        return Cusums(level, onset, padded(self.since, (len(TESTS), quantities, signals)))

    def zeroed(self) -> "Cusums":
        return Cusums(*map(np.zeros_like, vars(self).values()))

    def picked(self, sources: Ints) -> "Cusums":
        return Cusums(*(picked(each, sources) for each in vars(self).values()))

    def dump(self) -> SavedCusums:
        return {"level": self.level, "onset": self.onset, "since": self.since}

    def copy(self) -> "Cusums":
        return Cusums(*map(np.copy, vars(self).values()))

    def of(self, signals: range) -> "Cusums":
        return Cusums(*(each[..., signals.start : signals.stop] for each in vars(self).values()))

    def put(self, signals: range, own: "Cusums") -> None:
        """Only for new sums: a checkpoint shares the arrays of those that it has dumped."""
        for whole, part in zip(vars(self).values(), vars(own).values(), strict=True):
            whole[..., signals.start : signals.stop] = part

    def path(self, gain: Floats) -> Floats:
        """The level after each step. S = max(0, S + gain) is a sum less its lowest point yet."""
        if len(gain) == 1:  # as in a live service; numpy accumulates slowly over a short axis
            return np.maximum(gain + self.level, 0)
        sums: Floats = np.cumsum(gain, axis=0) + self.level
        sums -= np.minimum(np.minimum.accumulate(sums), 0)
        return sums

    def sums_along(self, path: Floats, totals: Floats, at: tuple[Ints, Ints, Ints]) -> Floats:
        """`since` at some places of a path, each given by step, test and signal. A row for each."""
        step, test, signal = at
        numbers = np.arange(1, len(path) + 1)[:, None, None]
        first = np.maximum.accumulate(numbers * (path <= 0))[step, test, signal]
        running = np.cumsum(np.concatenate([np.zeros_like(totals[:1]), totals]), axis=0)
        goes_on = (first == 0) & (self.level[test, signal] > 0)
        sums: Floats = running[step + 1, :, signal] - running[first, :, signal]
        sums += self.since[test, :, signal] * goes_on[:, None]
        return sums

    def after(self, path: Floats, totals: Floats, starts: Floats) -> "Cusums":
        positive = path > 0
        goes_on = positive.all(axis=0) & (self.level > 0)
        if len(path) == 1:
            onset, since = starts[0], totals
        else:
            rising = np.logical_and.accumulate(positive[::-1]).sum(axis=0).clip(1)
            onset, backward = starts[-rising], np.cumsum(totals[::-1], axis=0)
            since = backward[rising - 1, :, np.arange(rising.shape[1])].transpose(0, 2, 1)
        since = since + self.since * goes_on[:, None]
        return Cusums(path[-1].copy(), np.where(goes_on, self.onset, onset), since)
