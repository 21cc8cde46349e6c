"""Decides for how long a drift baseline is learned, and estimates how noisy healthy traffic is.

A *signal* is a monitored rate: `bad` events (such as wrong predictions) out of `n`. Its *baseline*
is its normal rate, which is learned from a model's first traffic or given by a test set. A *step*
is a short tumbling window, and is *calm* if it had no alarm. Steps are learned in runs called
*blocks*, and a block that had an alarm is left out, so that no incident is learned as normal.

Checkpoints store the dataclasses by field name, and share their arrays: change none in place.
"""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from streameval.arrays import Bools, Floats, Ints, padded
from streameval.counts.remap import picked
from streameval.counts.windows.span import Span
from streameval.drift.cusum import Tolerance
from streameval.drift.spec import HOUR
from streameval.drift.steps import DriftSteps

#: A whole block has this many steps. Slow changes of a rate are measured between whole blocks.
_BLOCK_STEPS = 30
#: The factor by which each new block discounts the older ones in `Noise`'s moving average.
_FADE = 0.8
#: A learned baseline is used from this many events on.
MIN_EVENTS = 500
#: The first blocks end after so many steps in all, so that alarms needn't wait for a whole one.
_EARLY_ENDS = (1, 2, 4, 8, 16, _BLOCK_STEPS)
#: A new model version prolongs the block by this many events, enough to detect 5% rising to 7%.
_RELEASE_EVENTS = 10_000
#: An incident usually raises its alarm within this many events, before such a block is learned.
_BLOCK_EVENTS = 1000
#: A step with fewer events needs more evidence for an alarm.
_FULL_STEP = 50


class EndedBlock(NamedTuple):
    """A finished block. It is kept if calm, and whole if it had the ordinary number of steps."""

    is_kept: bool
    is_whole: bool
    events: float


@dataclass
class LearningPeriod:
    """Tracks how much traffic a baseline has learned, and decides where its blocks end."""

    #: Both are [steps, events, seconds]: `done` of the kept blocks, `pending` of the open block.
    done: Floats = field(default_factory=lambda: np.zeros(3))
    pending: Floats = field(default_factory=lambda: np.zeros(3))
    #: Whether the period is over, and whether the open block has had an alarm.
    settled: bool = False
    spoiled: bool = False
    last_end: float = math.nan
    #: The events that the open block must have before it ends.
    least: float = 0.0
    #: `hours.Hours`, which learns a rate for each hour of the day, sets these. They aren't stored.
    #: `learns_days`: several days are being learned. `is_hourly`: the first is over, so blocks last
    #: an hour and don't count as whole, or a weekend's different rates would be taken for noise.
    learns_days = is_hourly = False

    def note_release(self) -> None:
        """Prolong the open block for a new model version, so a worse one alarms before it is kept.

        A block that has had an alarm already is discarded, and the caller drops its counts.
        """
        if self.spoiled:
            self.pending, self.spoiled, self.least = np.zeros(3), False, 0.0
        if not self.least and self.done[1] >= MIN_EVENTS:
            self.least = float(self.pending[1]) + _RELEASE_EVENTS

    def for_step_size(self, tolerance: Tolerance) -> Tolerance:
        """Raise the alarm thresholds if steps have few events, by a factor set by simulation.

        A large step dilutes a run of bad luck, but small steps count it several times.
        `tolerance.share` is each signal's share of the false alarms: less means a higher threshold.
        """
        fullness = (self.done[1] + 1) / (self.done[0] * _FULL_STEP + 1)
        return tolerance._replace(share=tolerance.share * np.clip(fullness**3, 1 / 20, 1))

    def ends(self, steps: DriftSteps, span: Span) -> Bools:
        """Return a mask whose first True is the step that ends the open block, or all of `span`."""
        if self.settled:
            return np.zeros(len(steps), np.bool_)
        progress = self.pending + np.cumsum(self._progress(steps, span), axis=0)
        return self._ends_block(progress) | _covers(self.done + progress, span)

    def add(self, steps: DriftSteps, calm: Bools, span: Span) -> EndedBlock | None:
        """Add steps, and return the block if they end it. Cut the steps where `ends` says."""
        ended = None
        if not self.settled:
            self.pending = self.pending + self._progress(steps, span).sum(axis=0)
            self.spoiled |= not calm.all()
            covered = bool(_covers(self.done + self.pending, span))
            if covered or self._ends_block(self.pending):
                is_whole = self.pending[0] >= _BLOCK_STEPS and not (self.least or self.is_hourly)
                ended = EndedBlock(not self.spoiled, is_whole, float(self.pending[1]))
                if ended.is_kept:
                    self.done, self.settled = self.done + self.pending, covered
                self.pending, self.spoiled, self.least = np.zeros(3), False, 0.0
        self.last_end = float(steps.ends[-1])
        return ended

    def _ends_block(self, pending: Floats) -> Bools:
        """Whether a block of these [steps, events, seconds] is long enough and large enough."""
        steps = self.done[0]
        end = next((n for n in _EARLY_ENDS if n > steps), steps + _BLOCK_STEPS)
        is_full = pending[..., 2] >= HOUR if self.is_hourly else steps + pending[..., 0] >= end
        least = max(self.least, self.learns_days * min(self.done[1] / 2, _BLOCK_EVENTS))
        ends: Bools = is_full & (pending[..., 1] >= least)
        return ends

    def _progress(self, steps: DriftSteps, span: Span) -> Floats:
        """Return a row of [1, events, seconds since the previous step] for each step."""
        before = steps.starts[0] if math.isnan(self.last_end) else self.last_end
        # Gaps are capped, so that one stray event from last week doesn't count as a week learned.
        seconds = np.diff(steps.ends, prepend=before).clip(0, span.seconds / 4)
        return np.column_stack([np.ones(len(steps)), steps.events, np.rint(seconds * 1024) / 1024])


def _covers(progress: Floats, span: Span) -> Bools:
    """Whether these [steps, events, seconds] reach `span`, the traffic that is to be learned."""
    events, seconds = progress[..., 1], progress[..., 2]
    return (events >= (span.events or MIN_EVENTS)) & (seconds >= span.seconds)


@dataclass
class BlockNoise:
    """Sums over the steps of one block, by signal, from which the noise is estimated."""

    #: A column for each signal. Rows: 0 bad events; 1 all events, n; 2 the bad events that the
    #: baseline expects; 3 n(n - 1), the pairs of events within a step; 4 steps that had events;
    #: 5 squared jumps, which are the changes of `last` from step to step; 6 the number of jumps.
    sums: Floats = field(default_factory=lambda: np.zeros((7, 0)))
    #: By signal, the latest step's (bad - expected) / sqrt(n), or NaN if it had no events.
    last: Floats = field(default_factory=lambda: np.zeros(0))

    def add(self, bad: Floats, n: Floats, rate: Floats) -> None:
        """Add counts and the baseline's rates, each of shape (steps, signals)."""
        surprise = np.where(n > 0, _ratio(bad - n * rate, np.sqrt(n)), np.nan)
        before = np.append(self.last, np.full(n.shape[1] - len(self.last), np.nan))
        jumps = np.diff(surprise, axis=0, prepend=before[None]) ** 2
        rows = bad, n, n * rate, n * (n - 1).clip(0), n > 0, np.nan_to_num(jumps), jumps >= 0
        self.sums = padded(self.sums, (7, n.shape[1])) + [row.sum(axis=0) for row in rows]
        self.last = surprise[-1].copy()

    def picked(self, sources: Ints) -> "BlockNoise":
        """Renumber the signals. `sources` has each one's old number, or -1 for a new signal."""
        return BlockNoise(picked(self.sums, sources), picked(self.last, sources, np.nan))


@dataclass
class Noise:
    """How much each signal's rate varied in the blocks that a baseline has kept."""

    #: The total of the blocks' `BlockNoise.sums`, with the same rows.
    steps: Floats = field(default_factory=lambda: np.zeros((7, 0)))
    #: Sums over whole blocks, by signal, where the excess is bad events less expected ones. Rows:
    #: 0 blocks; 1 events, n; 2 pairs / n; 3 excess; 4 excess² / n; 5 and 6 n and excess again,
    #: discounted by `_FADE`, so that their ratio is a moving average.
    blocks: Floats = field(default_factory=lambda: np.zeros((7, 0)))

    def add(self, block: BlockNoise, whole: bool, learned: bool) -> None:
        """Add a block. `learned` is false if the expected rates came from a test set."""
        width = max(block.sums.shape[1], self.steps.shape[1])
        sums, earlier = padded(block.sums, (7, width)), padded(self.steps, (7, width))
        self.steps = earlier + sums
        if whole:
            bad, n, expected, pairs = sums[:4]
            squared = _ratio((bad - expected) ** 2, n)
            if learned:  # Discount the error of the expectation, which earlier blocks gave.
                squared *= _ratio(earlier[1], earlier[1] + n)
            rows = n > 0, n, _ratio(pairs, n), bad - expected, squared, n, bad - expected
            kept = np.array([1, 1, 1, 1, 1, _FADE, _FADE])[:, None]
            self.blocks = kept * padded(self.blocks, (7, width)) + np.array(rows)

    def picked(self, sources: Ints) -> "Noise":
        return Noise(picked(self.steps, sources), picked(self.blocks, sources))

    def regularity(self, width: int) -> Floats:
        """Return by signal the share of the steps that had any of its events, or 1 if unknown."""
        steps = padded(self.steps, (7, width))[4]
        return np.where(steps > 0, steps / max(1, steps.max()), 1)

    def estimate(self, width: int, learned: bool, is_provisional: bool) -> tuple[Floats, ...]:
        """Return by signal the `wander`, `creep`, `correlation` and `inflation` of a `Tolerance`.

        At a rate p, a step's bad events have the variance n p (1 - p) (1 + (n - 1) correlation).
        The correlation is estimated from the jumps, as in Laney's p' chart (2002). The wander is
        the standard deviation of p between blocks, from the variance that this leaves unexplained.
        Both are lowered by two of their standard errors, so that chance alone seldom gives any.
        The creep is how far recent blocks lay above the baseline, and is 0 unless `is_provisional`
        (still learning). The inflation is the factor on the variance of a learned baseline's rate.
        """
        bad, n, expected, _, steps, jumps, pairs = padded(self.steps, (7, width))
        rate, size = _ratio(np.maximum(bad, expected), n), _ratio(n, steps)
        variance = rate * (1 - rate)
        margin = 2 * np.sqrt(_ratio(3 + _ratio(steps, bad), pairs))
        # For independent events this is 1, since a jump has twice the variance of one step.
        spread = _ratio(jumps, 2 * pairs * variance)
        correlation = _ratio(spread - 1 - margin, size - 1).clip(0, 1)

        blocks, events, crowding, excess, squared = padded(self.blocks, (7, width))[:5]
        explained = variance * (blocks + correlation * crowding)
        if not learned:  # A steady gap to the test set is no wander.
            squared, blocks = squared - _ratio(excess**2, events), blocks - 1
        beyond = squared - explained * (1 + 2 * np.sqrt(_ratio(np.full(width, 2.0), blocks)))
        wander = np.sqrt(_ratio(beyond.clip(0), events * (blocks > 0)))

        # An unfinished baseline has seen only part of the day. Without the creep, a slow nightly
        # rise would raise an alarm, never be learned, and so alarm every night. A few blocks say
        # little, so 1 - _FADE**blocks shrinks the creep as if blocks without excess came before.
        blocks, *_, events, excess = padded(self.blocks, (7, width))
        creep = _ratio(excess.clip(0) * (1 - _FADE**blocks), events) * is_provisional
        return wander, creep, correlation, 1 + learned * (size - 1).clip(0) * correlation


def effective_size(weights: Floats, squares: Floats) -> Floats:
    """Return how many unweighted events these sums of weights are worth (Kish 1965)."""
    sizes: Floats = (weights**2 / np.where(squares > 0, squares, 1)).round(6)
    return sizes


def _ratio(part: Floats, whole: Floats) -> Floats:
    result: Floats = np.divide(part, whole, out=np.zeros(np.shape(part)), where=whole > 0)
    return result
