"""The statistics of drift: binomial CUSUM tests of a rate, and the noise that they must allow for.

A *signal* is a monitored rate, its *baseline* is its normal value, and a *step* is a short tumbling
window with `bad` events of `n`. A test adds up the log-likelihood ratio of a worse rate against
the highest normal one, never falls below 0, and raises an alarm when it reaches a threshold. Each
signal has six tests, for rises of different sizes, and all signals are tested at once.
"""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from streameval.arrays import Floats, Ints, padded
from streameval.counts.remap import picked

#: How far each test's odds lie above the normal ones, in units of the first test's distance.
TESTS = np.array([1.0, 2, 4, 8, 16, 64])[:, None]
#: No step counts for more than this share of a threshold, so an alarm takes three.
STEP_CAP = 0.4
MIN_THRESHOLD = 7.0
#: From so many steps on, it may be quicker to skip those in which a signal had no events.
_MANY_STEPS = 8
#: A rate stays below this, so that its odds are finite.
MAX_RATE = 1 - 1e-9
#: However large the baseline, a rise by this share of the least that matters is still normal.
_LEAST_MARGIN = 0.25
#: The first quantities of `Evidence.totals`: bad events, all events, expected bad ones, and steps.
BAD, N, EXPECTED, STEPS = QUANTITIES = range(4)
#: The factor by which each new block of steps discounts the older ones in `Noise`'s recent sums.
_FADE = 0.8
#: A run of equal outputs is unlikely if its chance is under exp(-14), about one in a million.
FROZEN_SURPRISE = 14
#: A later onset must be exp(3), or about 20 times, as likely as that of the test which alarmed.
_LATER_ONSET = 3


class Tolerance(NamedTuple):
    """By signal, how large a rise must be before it is an alarm."""

    #: The least rise that matters: whatever the rate, and as a share of the rate.
    floor: Floats
    relative: Floats
    #: The baseline's rate may be off by this many standard errors.
    z_score: Floats
    #: The signal's share of the allowed false alarms. A smaller share raises its thresholds.
    share: Floats
    #: The standard deviation of a healthy rate's slow changes.
    wander: Floats
    #: How far the rate has lately been above an unfinished baseline, without an alarm.
    recent_rise: Floats
    #: The correlation of the events in a step, and its factor on the variance of the baseline.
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
    mean_n: Floats
    #: The chance that such a step has any of the signal's events, if they still come as they did.
    presence: Floats
    tolerance: Tolerance
    #: Where it isn't NaN, this is the worst rate that is normal at this hour of the day.
    hourly: Floats | None = None
    #: How many outputs in a row have been equal, where the baseline makes that unlikely; else 0.
    equal_runs: Floats | None = None
    #: The bad, all and expected bad events of all signals together, in a column for each step.
    context: Floats | None = None
    #: While a week is learned, from its second day: the highest rate that a weekend could explain.
    ceiling: Floats | None = None


class Evidence(NamedTuple):
    """What each of some steps adds to the tests of each signal."""

    #: By step, test and signal: the log-likelihood ratio, the sum of those that raises an alarm,
    #: and the rate that the test looks for.
    gain: Floats
    threshold: Floats
    worse: Floats
    #: By step, quantity and signal. If there is an `Observed.context`, the `QUANTITIES` are
    #: followed by the bad events that would still be normal, and by the other signals' context.
    totals: Floats
    #: By step and signal: the worst normal rate, how many correlated events count as one, and
    #: `Observed.presence`.
    normal: Floats
    design_effect: Floats
    presence: Floats

    def of(self, steps: slice, signals: slice | int) -> "Evidence":
        return Evidence(*(array[steps, ..., signals] for array in self))


def weigh(observed: Observed, steps_per_false_alarm: float, spans: Floats) -> Evidence:
    """Compute the gains and thresholds of some steps, each of which counts as `spans` steps."""
    bad, n, rate = observed.bad, observed.n, observed.rate
    error, tolerance = observed.standard_error, observed.tolerance
    if rate.strides[0] == 0:  # One row is broadcast to all steps, so it is worked out only once.
        rate, error = rate[:1], error[:1]
    # The least rise that matters is also one that the baseline is exact enough to show.
    room = np.minimum(rate, 1 - rate)
    matters = np.maximum(np.maximum(tolerance.relative * room, 3 * error), tolerance.floor)
    wander = np.minimum(3 * tolerance.wander, np.minimum(rate, (1 - rate) / 2))
    normal = rate + tolerance.z_score * error + wander + tolerance.recent_rise
    if observed.hourly is not None:
        normal = np.where(np.isnan(observed.hourly), normal, observed.hourly)
    normal = np.maximum(normal, rate + _LEAST_MARGIN * np.minimum(matters, 1 - rate))
    normal = np.minimum(normal, MAX_RATE)
    # A CUSUM climbs once the rate is about halfway to the one it looks for, so the rise is doubled.
    rise = np.minimum(2 * matters, 0.9 * (1 - normal))
    lift = TESTS * (rise / (normal * (1 - normal - rise)))[:, None]  # This is the odds ratio - 1.
    odds = 1 + lift * normal[:, None]
    per_bad, per_event = np.log(1 + lift), np.log(odds)
    worse = 1 - (1 - normal)[:, None] / odds

    # A false alarm takes about exp(threshold) steps, over the mean gain of a step if that is small.
    independent = observed.mean_n / (1 + np.maximum(observed.mean_n - 1, 0) * tolerance.correlation)
    steps = steps_per_false_alarm / tolerance.share
    chances = np.minimum((worse * per_bad - per_event) * (independent * steps)[:, None], steps)
    threshold = np.log(np.maximum(chances, math.exp(MIN_THRESHOLD), out=chances), out=chances)

    design_effect = 1 + np.maximum(n - 1, 0) * tolerance.correlation
    gain = (bad / design_effect)[:, None] * per_bad - (n / design_effect)[:, None] * per_event
    np.minimum(np.maximum(gain, -1e4, out=gain), (STEP_CAP * spans)[:, None] * threshold, out=gain)
    totals = np.ones((len(n), len(QUANTITIES), n.shape[1]))
    totals[:, BAD], totals[:, N], totals[:, EXPECTED] = bad, n, n * rate
    if observed.context is not None:
        others = np.maximum(observed.context - totals[:, :STEPS], 0)
        totals = np.concatenate([totals, (normal * n)[:, None], others], axis=1)
    if len(normal) < len(n):
        worse, normal = np.broadcast_to(worse, gain.shape), np.broadcast_to(normal, n.shape)
    return Evidence(
        rounded(gain), threshold, worse, totals, normal, design_effect, observed.presence
    )


def rounded(gain: Floats) -> Floats:
    """Round to a multiple of 2**-16, so that sums are exact in whatever order they are made."""
    return gain + 1.5 * 2.0**36 - 1.5 * 2.0**36


@dataclass(frozen=True)
class Cusums:
    """The running sums of all the tests of some signals. Checkpoints store the fields by name.

    Here an error rate of 5% rises to 15% in step 10, and the third bad step raises the alarm:

    >>> bad = np.array([[5.0]] * 10 + [[15.0]] * 10)
    >>> n, rate = np.full_like(bad, 100), np.full_like(bad, 0.05)
    >>> tolerance = Tolerance(
    ...     floor=0.005, relative=0.1, z_score=2, share=1,
    ...     wander=0, recent_rise=0, correlation=0, inflation=1,
    ... )
    >>> observed = Observed(bad, n, rate, 0 * rate, mean_n=n, presence=n > 0, tolerance=tolerance)
    >>> evidence = weigh(observed, steps_per_false_alarm=100_000, spans=np.ones((20, 1)))
    >>> path = Cusums().widened(len(QUANTITIES), signals=1).path(evidence.gain)
    >>> int((path >= evidence.threshold).any(axis=(1, 2)).argmax())
    12

    E. S. Page (1954). Continuous inspection schemes. Biometrika 41 (1/2), 100-115.
    """

    #: By test and signal: the sum of evidence, and when it last left 0.
    level: Floats = field(default_factory=lambda: np.zeros((len(TESTS), 0)))
    onset: Floats = field(default_factory=lambda: np.zeros((len(TESTS), 0)))
    #: By test, quantity and signal: `Evidence.totals` since then.
    since: Floats = field(default_factory=lambda: np.zeros((len(TESTS), len(QUANTITIES), 0)))

    def widened(self, quantities: int, signals: int) -> "Cusums":
        if (quantities, signals) == self.since.shape[1:]:
            return self
        level, onset = (padded(array, (len(TESTS), signals)) for array in (self.level, self.onset))
        return Cusums(level, onset, padded(self.since, (len(TESTS), quantities, signals)))

    def zeroed(self) -> "Cusums":
        return Cusums(*map(np.zeros_like, vars(self).values()))

    def picked(self, sources: Ints) -> "Cusums":
        """Renumber the signals. `sources` has each one's old number, or -1 for a new signal."""
        return Cusums(*(picked(array, sources) for array in vars(self).values()))

    def of(self, signals: slice) -> "Cusums":
        return Cusums(*(array[..., signals] for array in vars(self).values()))

    def put(self, signals: slice, sums: "Cusums") -> None:
        """Overwrite some signals. Do so only on new sums, since a checkpoint shares the arrays."""
        for whole, part in zip(vars(self).values(), vars(sums).values(), strict=True):
            whole[..., signals] = part

    def path(self, gain: Floats) -> Floats:
        """Return the level after each step. S = max(0, S + gain) is a sum less its lowest point."""
        if len(gain) == 1:  # A live service has one step, and numpy is slow over a short axis.
            return np.maximum(gain + self.level, 0)
        sums: Floats = gain.cumsum(axis=0)
        sums -= np.minimum(np.minimum.accumulate(sums), -self.level)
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
        """Return the sums at the end of a path. `starts` are times by step, or also by signal."""
        positive = path > 0
        never_zero = positive.all(axis=0)
        goes_on = never_zero & (self.level > 0)
        if len(path) == 1:
            onset, since = starts[0], totals
        else:
            # By test and signal, these are the steps since the last 0, or else just the last step.
            rise = np.where(never_zero, len(path), np.maximum(positive[::-1].argmin(axis=0), 1))
            signals, backward = np.arange(path.shape[2]), totals[::-1][: rise.max()].cumsum(axis=0)
            onset = starts[-rise] if starts.ndim == 1 else starts[-rise, signals]
            since = backward[rise - 1, :, signals].transpose(0, 2, 1)
        since = since + self.since * goes_on[:, None]
        return Cusums(path[-1].copy(), np.where(goes_on, self.onset, onset), since)

    def likeliest_onset(self, test: int, signal: int, design_effect: float) -> int:
        """Return the test whose onset dates an alarm that `test` has raised.

        A test for a small rise may have been above 0 by chance long before a large one. Another
        test's later onset is taken if it makes the events far likelier, each at its own rate.
        """
        bad, n, expected = self.since[:, :STEPS, signal].T
        rate, normal = np.clip([bad, expected] / np.maximum(n, 1e-9), 1 - MAX_RATE, MAX_RATE)
        log_ratio = bad * np.log(rate / normal) + (n - bad) * np.log((1 - rate) / (1 - normal))
        is_later = (self.level[:, signal] > 0) & (self.onset[:, signal] > self.onset[test, signal])
        gain = rounded((log_ratio - log_ratio[test]) / design_effect) * (is_later & (rate > normal))
        return int(gain.argmax()) if gain.max() >= _LATER_ONSET else test

    def skim(
        self, observed: Observed, steps_per_false_alarm: float, spans: Floats, starts: Floats
    ) -> tuple["Cusums", Floats] | None:
        """Test each signal only where it has events, and return the sums and last thresholds.

        Return None if that saves little, or if an alarm is possible. A level stays as it is in a
        step without events, but the threshold may fall to it.
        """
        count = len(starts)
        if count < _MANY_STEPS:
            return None
        is_kept = observed.n + observed.bad > 0
        is_kept[0] = is_kept[-1] = True
        if (height := is_kept.sum(axis=0).max()) > count // 2:
            return None
        # Each column lists one signal's kept steps, each of which also stands for those up to the
        # next. A short column begins with repeats of step 0, which stand for no steps.
        steps = np.sort(is_kept * np.arange(count, dtype=np.int32)[:, None], axis=0)[-height:]
        lengths = np.diff(steps, axis=0, append=count)
        evidence = weigh(_kept(observed, steps, lengths), steps_per_false_alarm, spans[steps])
        evidence.totals[:, STEPS] = lengths
        before = self.widened(*evidence.totals.shape[1:])
        if (path := before.path(evidence.gain)).max() >= MIN_THRESHOLD:
            return None
        return before.after(path, evidence.totals, starts[steps]), evidence.threshold[-1]


def _kept(observed: Observed, steps: Ints, lengths: Ints) -> Observed:
    """Keep what the gains need of these steps, and the context of `lengths` steps from each."""
    places = steps * steps.shape[1] + np.arange(steps.shape[1])
    names = ["bad", "n", "rate", "standard_error", "mean_n"]
    names += [] if observed.hourly is None else ["hourly"]
    kept = observed._replace(**{name: getattr(observed, name).take(places) for name in names})
    kept = kept._replace(bad=kept.bad * (lengths > 0), n=kept.n * (lengths > 0))
    if observed.context is None:
        return kept
    running = np.concatenate([np.zeros((1, STEPS)), observed.context[..., 0]]).cumsum(axis=0)
    return kept._replace(context=(running[steps + lengths] - running[steps]).transpose(0, 2, 1))


class _StepSums(NamedTuple):
    """By signal, sums over steps. They are stored as the rows of one array."""

    bad: Floats
    n: Floats
    expected: Floats
    #: n (n - 1), the ways to pick two events of one step.
    event_pairs: Floats
    steps_with_events: Floats
    #: A *jump* is the change of a step's residual, (bad - expected) / sqrt(n), from the last step.
    squared_jumps: Floats
    jumps: Floats


class _BlockSums(NamedTuple):
    """By signal, sums over blocks of steps. The *excess* is bad events less expected ones."""

    blocks: Floats
    n: Floats
    event_pairs_per_n: Floats
    excess: Floats
    squared_excess_per_n: Floats
    #: These two fade with each new block, so that their ratio is a moving average.
    recent_n: Floats
    recent_excess: Floats


#: Both `_StepSums` and `_BlockSums` have so many fields.
_ROWS = 7
#: The share of each of the `_BlockSums` that is kept when a block is added.
_KEPT = np.array([1, 1, 1, 1, 1, _FADE, _FADE])[:, None]


@dataclass
class BlockNoise:
    """The `_StepSums` of a *block*: a run of about 30 steps, which a baseline learns together."""

    sums: Floats = field(default_factory=lambda: np.zeros((_ROWS, 0)))
    #: By signal, the latest step's residual, or NaN if it had no events.
    last: Floats = field(default_factory=lambda: np.zeros(0))

    def add(self, bad: Floats, n: Floats, rate: Floats) -> None:
        """Add counts and the baseline's rates, each by step and signal."""
        expected, has_events = n * rate, n > 0
        residuals = (bad - expected) / np.sqrt(np.where(has_events, n, np.nan))
        before = np.full(n.shape, np.nan)
        before[0, : len(self.last)], before[1:] = self.last, residuals[:-1]
        squares, pairs = (residuals - before) ** 2, n * np.maximum(n - 1, 0)
        rows = np.array([bad, n, expected, pairs, has_events, np.fmax(squares, 0), squares >= 0])
        self.sums = padded(self.sums, (_ROWS, n.shape[1])) + rows.sum(axis=1)
        self.last = residuals[-1].copy()

    def picked(self, sources: Ints) -> "BlockNoise":
        return BlockNoise(picked(self.sums, sources), picked(self.last, sources, np.nan))


@dataclass
class Noise:
    """How much each rate varied in healthy traffic. Checkpoints share the arrays: change none."""

    #: The rows are `_StepSums` of all learned blocks, and `_BlockSums` of those of ordinary length.
    steps: Floats = field(default_factory=lambda: np.zeros((_ROWS, 0)))
    blocks: Floats = field(default_factory=lambda: np.zeros((_ROWS, 0)))

    def add(self, block: BlockNoise, is_ordinary: bool, learned: bool) -> None:
        """Add a block. `learned` is false if the expected rates came from a test set."""
        shape = _ROWS, max(block.sums.shape[1], self.steps.shape[1])
        earlier, new = padded(self.steps, shape), padded(block.sums, shape)
        self.steps = earlier + new
        if is_ordinary:
            sums, earlier_n = _StepSums(*new), _StepSums(*earlier).n
            n, excess = sums.n, sums.bad - sums.expected
            squared = _ratio(excess**2, n)
            if learned:  # Discount the error of the expectation, which earlier blocks gave.
                squared *= _ratio(earlier_n, earlier_n + n)
            added = n > 0, n, _ratio(sums.event_pairs, n), excess, squared, n, excess
            self.blocks = padded(self.blocks, shape) * _KEPT + np.array(added)

    def picked(self, sources: Ints) -> "Noise":
        return Noise(picked(self.steps, sources), picked(self.blocks, sources))

    def regularity(self, signals: int) -> Floats:
        """Return by signal the share of the steps that had any of its events, or 1 if unknown."""
        steps = _StepSums(*padded(self.steps, (_ROWS, signals))).steps_with_events
        return np.where(steps > 0, steps / max(1, steps.max()), 1)

    def estimate(self, signals: int, learned: bool, is_learning: bool) -> tuple[Floats, ...]:
        """Return a `Tolerance`'s `wander`, `recent_rise`, `correlation` and `inflation`.

        At a rate p, a step's bad events have the variance n p (1 - p) (1 + (n - 1) correlation).
        The correlation is estimated from the jumps, as in Laney's p' chart (2002). The wander comes
        from the variance between blocks that this leaves unexplained. Both are lowered by two of
        their standard errors, so that chance alone seldom gives any.
        """
        steps = _StepSums(*padded(self.steps, (_ROWS, signals)))
        rate = _ratio(np.maximum(steps.bad, steps.expected), steps.n)
        variance, mean_n = rate * (1 - rate), _ratio(steps.n, steps.steps_with_events)
        margin = 2 * np.sqrt(_ratio(3 + _ratio(steps.steps_with_events, steps.bad), steps.jumps))
        # For independent events this is 1, since a jump has twice the variance of one step.
        spread = _ratio(steps.squared_jumps, 2 * steps.jumps * variance)
        correlation = np.minimum(_ratio(np.maximum(spread - 1 - margin, 0), mean_n - 1), 1)

        sums = _BlockSums(*padded(self.blocks, (_ROWS, signals)))
        explained = variance * (sums.blocks + correlation * sums.event_pairs_per_n)
        squared, freedom = sums.squared_excess_per_n, sums.blocks
        if not learned:  # A steady gap to the test set is no wander.
            squared, freedom = squared - _ratio(sums.excess**2, sums.n), freedom - 1
        beyond = squared - explained * (1 + 2 * np.sqrt(_ratio(2.0, freedom)))
        wander = np.sqrt(_ratio(np.maximum(beyond, 0), sums.n * (freedom > 0)))

        # An unfinished baseline has seen only part of the day. Unless a slow nightly rise is
        # excused, it raises an alarm, is never learned, and so alarms every night. A few blocks say
        # little, so the rise is shrunk as if blocks without excess had come before them.
        rise = _ratio(np.maximum(sums.recent_excess, 0) * (1 - _FADE**sums.blocks), sums.recent_n)
        inflation = 1 + np.maximum(mean_n - 1, 0) * correlation if learned else np.ones(signals)
        return wander, rise if is_learning else np.zeros(signals), correlation, inflation


def effective_size(weights: Floats, squares: Floats) -> Floats:
    """Return how many unweighted events these sums of weights are worth (Kish 1965)."""
    return (weights**2 / np.where(squares > 0, squares, 1)).round(6)


def _ratio(part: Floats | float, whole: Floats) -> Floats:
    """Divide, and give 0 where the divisor isn't positive."""
    return part / np.where(whole > 0, whole, np.inf)
