"""Binomial CUSUM tests, which detect that a rate has risen above its baseline.

A *signal* is a monitored rate, its *baseline* is its usual value, and a *step* is a short tumbling
window with `bad` events of `n`. A test adds up the log-likelihood ratio of a worse rate against
the highest normal one, never falls below 0, and raises an alarm when it reaches a threshold. Each
signal has six tests, for rises of different sizes, and all signals are tested at once.
"""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from streameval.arrays import Bools, Floats, Ints, padded
from streameval.counts.remap import picked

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


class Tolerance(NamedTuple):
    """By signal, how large a rise must be before it is an alarm."""

    #: The least rise that matters: whatever the rate, and as a share of the rate.
    floor: Floats
    relative: Floats
    #: The baseline's rate may be off by this many standard errors.
    z_score: Floats
    #: The signal's share of the allowed false alarms. A smaller share raises its thresholds.
    share: Floats
    #: The standard deviation of a healthy rate's slow changes, and its recent rise without alarm.
    wander: Floats
    creep: Floats
    #: The correlation of the events in a step, and the factor by which that inflates variances.
    correlation: Floats
    inflation: Floats


class Observed(NamedTuple):
    """The counts of some steps beside their baseline, by step and signal."""

    #: The bad events and all events. A signal that isn't monitored has none.
    bad: Floats
    n: Floats
    #: The baseline's rate, and its standard error.
    rate: Floats
    standard_error: Floats
    #: The mean of `n` over all steps so far.
    typical: Floats
    #: The chance that such a step has any of the signal's events, if they still come as they did.
    presence: Floats
    tolerance: Tolerance
    #: Where it isn't NaN, this is the worst rate that is normal at this hour of the day.
    hourly: Floats | None = None
    #: Whether the output that the signal is about has stopped varying.
    is_frozen: Bools | None = None
    #: More quantities to sum since an onset, by step, quantity and signal.
    context: Floats | None = None
    #: While a week is learned, from its second day: the highest rate that a weekend could explain.
    ceiling: Floats | None = None


class Evidence(NamedTuple):
    """What each of some steps adds to the tests of each signal."""

    #: By step, test and signal: the log-likelihood ratio, and the sum that raises an alarm.
    gain: Floats
    threshold: Floats
    #: By step, quantity and signal. Quantities: bad, all and expected bad events, and steps.
    #: With a context: also the bad events that would still be normal, and then the context's.
    totals: Floats
    #: By step and signal: the worst normal rate, the design effect (how many correlated events
    #: count as one), and `Observed.presence`.
    normal: Floats
    design_effect: Floats
    presence: Floats
    #: By step, test and signal: the rate that the test looks for.
    worse: Floats

    def of(self, signals: range) -> "Evidence":
        return Evidence(*(each[..., signals.start : signals.stop] for each in self))

    def terms(self, spans: Floats) -> Floats:
        """Return one signal's numbers, with a row for each step.

        Columns: bad, all and expected bad events, `normal`, `design_effect`, `presence`, the rates
        that tests 0 and 2 look for, test 2's threshold, and `spans`.
        """
        counts = self.totals[:, :3, 0], self.normal, self.design_effect, self.presence
        tests = self.worse[:, 0], self.worse[:, 2], self.threshold[:, 2]
        return np.hstack([*counts, *tests, spans[:, None]])


def weigh(observed: Observed, steps_per_false_alarm: float, spans: Floats) -> Evidence:
    """Compute the gains and thresholds of some steps, which each count as `spans` steps."""
    bad, n, rate, error, typical, presence, tolerance, hourly, _, context, _ = observed
    room = np.minimum(rate, 1 - rate)
    matters = np.maximum(np.maximum(tolerance.relative * room, 3 * error), tolerance.floor)
    wander = np.minimum(3 * tolerance.wander, np.minimum(rate, (1 - rate) / 2))
    normal = rate + tolerance.z_score * error + wander + tolerance.creep
    if hourly is not None:
        normal = np.where(np.isnan(hourly), normal, hourly)
    normal = np.maximum(normal, rate + _LEAST_MARGIN * np.minimum(matters, 1 - rate))
    normal = np.minimum(normal, 1 - 1e-9)
    rise = np.minimum(2 * matters, 0.9 * (1 - normal))
    lift = TESTS * (rise / (normal * (1 - normal - rise)))[:, None]  # This is the odds ratio - 1.
    odds = 1 + lift * normal[:, None]
    per_bad, per_event = np.log(1 + lift), np.log(odds)
    worse = 1 - (1 - normal)[:, None] / odds

    independent = typical / (1 + np.maximum(typical - 1, 0) * tolerance.correlation)
    steps = steps_per_false_alarm / tolerance.share
    chances = np.minimum((worse * per_bad - per_event) * (independent * steps)[:, None], steps)
    threshold = np.log(np.maximum(chances, math.exp(MIN_THRESHOLD)))

    design_effect = 1 + np.maximum(n - 1, 0) * tolerance.correlation
    gain = (bad / design_effect)[:, None] * per_bad - (n / design_effect)[:, None] * per_event
    gain = np.minimum(np.maximum(gain, -1e4), (STEP_CAP * spans)[:, None, None] * threshold)
    totals = np.ones((len(n), QUANTITIES, n.shape[1]))
    totals[:, 0], totals[:, 1], totals[:, 2] = bad, n, n * rate
    if context is not None:
        totals = np.concatenate([totals, normal[:, None] * n[:, None], context], axis=1)
    return Evidence(
        gain + _ROUNDER - _ROUNDER, threshold, totals, normal, design_effect, presence, worse
    )


def beyond(ceiling: Floats, bad: Floats, n: Floats) -> Floats:
    """Return, by step and for two sizes of rise, the evidence that a rate is above a ceiling."""
    gain: Floats = bad * np.log(_BEYOND) - n * np.log(1 + (_BEYOND - 1) * ceiling)
    return gain + _ROUNDER - _ROUNDER


@dataclass(frozen=True)
class Cusums:
    """The running sums of all the tests of some signals. Checkpoints store the fields by name.

    `weigh` gives the gains to add and the thresholds to reach. Its parameters set the sensitivity:

    observed
        The counts and the baseline's rates. Its `tolerance` tells the least rise that matters.
    steps_per_false_alarm
        The wanted mean number of steps between false alarms. Thresholds grow with its logarithm.
    spans
        For how many steps each step counts. No one step gives more than 40% of a threshold.

    Here an error rate of 5% rises to 15% in step 10, and the third bad step raises the alarm:

    >>> bad = np.array([[5.0]] * 10 + [[15.0]] * 10)
    >>> n, rate = np.full_like(bad, 100), np.full_like(bad, 0.05)
    >>> tolerance = Tolerance(
    ...     floor=0.005, relative=0.1, z_score=2, share=1,
    ...     wander=0, creep=0, correlation=0, inflation=1,
    ... )
    >>> observed = Observed(bad, n, rate, 0 * rate, typical=n, presence=n > 0, tolerance=tolerance)
    >>> evidence = weigh(observed, steps_per_false_alarm=100_000, spans=np.ones(20))
    >>> path = Cusums().widened(QUANTITIES, signals=1).path(evidence.gain)
    >>> int((path >= evidence.threshold).any(axis=(1, 2)).argmax())
    12

    E. S. Page (1954). Continuous inspection schemes. Biometrika 41 (1/2), 100-115.
    """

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
        """Renumber the signals. `sources` has each one's old number, or -1 for a new signal."""
        return Cusums(*(picked(each, sources) for each in vars(self).values()))

    def of(self, signals: range) -> "Cusums":
        return Cusums(*(each[..., signals.start : signals.stop] for each in vars(self).values()))

    def put(self, signals: range, sums: "Cusums") -> None:
        """Overwrite some signals. Do so only on new sums, since a checkpoint shares the arrays."""
        for whole, part in zip(vars(self).values(), vars(sums).values(), strict=True):
            whole[..., signals.start : signals.stop] = part

    def path(self, gain: Floats) -> Floats:
        """Return the level after each step. S = max(0, S + gain) is a sum less its lowest point."""
        if len(gain) == 1:  # A live service has one step, and numpy is slow over a short axis.
            return np.maximum(gain + self.level, 0)
        sums: Floats = np.cumsum(gain, axis=0) + self.level
        sums -= np.minimum(np.minimum.accumulate(sums), 0)
        return sums

    def sums_along(self, path: Floats, totals: Floats, at: tuple[Ints, Ints, Ints]) -> Floats:
        """Return a row of `since` for each point of a path, given by step, test and signal."""
        step, test, signal = at
        numbers = np.arange(1, len(path) + 1)[:, None, None]
        first = np.maximum.accumulate(numbers * (path <= 0))[step, test, signal]
        running = np.cumsum(np.concatenate([np.zeros_like(totals[:1]), totals]), axis=0)
        goes_on = (first == 0) & (self.level[test, signal] > 0)
        sums: Floats = running[step + 1, :, signal] - running[first, :, signal]
        sums += self.since[test, :, signal] * goes_on[:, None]
        return sums

    def after(self, path: Floats, totals: Floats, starts: Floats) -> "Cusums":
        """Return the sums at the end of a path, whose steps have these totals and start times."""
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
