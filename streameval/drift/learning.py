"""How a baseline is learned from a model's first traffic: for how long, and with how much noise.

Steps are learned in blocks, and a block that had an alarm is left out. The noise is how much
healthy rates vary beyond chance, both from step to step and slowly. The fields of the dataclasses
are stored by their names. No array is changed in place, so a checkpoint needn't copy them.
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

#: A whole block has this many steps. Wander, a slow change of a rate, is measured between them.
_BLOCK_STEPS = 30
#: In the recent excess over the baseline, a block keeps this much weight with each later block.
_FADE = 0.8
#: A learned baseline is used from this many events on.
MIN_EVENTS = 500
#: The first blocks end after so many steps in all, so that alarms needn't wait for a whole one.
_EARLY_ENDS = (1, 2, 4, 8, 16, _BLOCK_STEPS)
#: So many events are enough to find a rise from 5% to 7%.
_RELEASE_EVENTS = 10_000
#: A block this large outlasts the time to an incident's alarm, so little of that is learned.
_BLOCK_EVENTS = 1000
#: A step with fewer events needs more evidence for an alarm.
_FULL_STEP = 50


class EndedBlock(NamedTuple):
    """A block that has ended. It is kept if it had no alarm, and whole if it had all its steps."""

    is_kept: bool
    is_whole: bool
    events: float


@dataclass
class LearningPeriod:
    """Tracks how much traffic a baseline has learned, and decides where its blocks end."""

    #: Steps, events and seconds that have been learned: before the open block, and in it.
    done: Floats = field(default_factory=lambda: np.zeros(3))
    pending: Floats = field(default_factory=lambda: np.zeros(3))
    #: Whether the period is over, and whether the open block has had an alarm.
    settled: bool = False
    spoiled: bool = False
    last_end: float = math.nan
    #: The events that the open block must have before it ends.
    least: float = 0.0
    #: `Hours` sets these, and they aren't stored. From the second of several days on, a block lasts
    #: an hour: the first day has told how far rates wander, and a weekend must not pass for that.
    learns_days = is_hourly = False

    def note_release(self) -> None:
        """Keep the block open until a worse new version would have had its alarm, and be left out.

        A block that has had an alarm already is given up, and the caller drops its counts.
        """
        if self.spoiled:
            self.pending, self.spoiled, self.least = np.zeros(3), False, 0.0
        if not self.least and self.done[1] >= MIN_EVENTS:
            self.least = float(self.pending[1]) + _RELEASE_EVENTS

    def for_step_size(self, tolerance: Tolerance) -> Tolerance:
        """Ask for more evidence where steps have few events. The factor was set by simulation.

        In a full step a run of bad luck is diluted, and counts only once. In small ones it isn't.
        """
        fullness = (self.done[1] + 1) / (self.done[0] * _FULL_STEP + 1)
        return tolerance._replace(share=tolerance.share * np.clip(fullness**3, 1 / 20, 1))

    def ends(self, steps: DriftSteps, span: Span) -> Bools:
        """Mark steps so that the first marked one ends the open block."""
        if self.settled:
            return np.zeros(len(steps), np.bool_)
        progress = self.pending + np.cumsum(self._progress(steps, span), axis=0)
        return self._ends_block(progress) | _covers(self.done + progress, span)

    def add(self, steps: DriftSteps, calm: Bools, span: Span) -> EndedBlock | None:
        """Add steps, and return the block if they end it. Only the last of them may do so."""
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
        steps = self.done[0]
        end = next((n for n in _EARLY_ENDS if n > steps), steps + _BLOCK_STEPS)
        is_full = pending[..., 2] >= HOUR if self.is_hourly else steps + pending[..., 0] >= end
        least = max(self.least, self.learns_days * min(self.done[1] / 2, _BLOCK_EVENTS))
        ends: Bools = is_full & (pending[..., 1] >= least)
        return ends

    def _progress(self, steps: DriftSteps, span: Span) -> Floats:
        before = steps.starts[0] if math.isnan(self.last_end) else self.last_end
        # One stray event from last week must not pass for a week of traffic.
        seconds = np.diff(steps.ends, prepend=before).clip(0, span.seconds / 4)
        return np.column_stack([np.ones(len(steps)), steps.events, np.rint(seconds * 1024) / 1024])


def _covers(progress: Floats, span: Span) -> Bools:
    events, seconds = progress[..., 1], progress[..., 2]
    return (events >= (span.events or MIN_EVENTS)) & (seconds >= span.seconds)


@dataclass
class BlockNoise:
    """Sums over the steps of one block, by signal, from which the noise is estimated."""

    #: Rows: bad, all and expected bad events; pairs of events in one step; steps with events;
    #: squared jumps between neighbouring steps, and their number.
    sums: Floats = field(default_factory=lambda: np.zeros((7, 0)))
    #: The last step's standardised excess of bad events, or NaN where it had no events.
    last: Floats = field(default_factory=lambda: np.zeros(0))

    def add(self, bad: Floats, n: Floats, rate: Floats) -> None:
        surprise = np.where(n > 0, _ratio(bad - n * rate, np.sqrt(n)), np.nan)
        before = np.append(self.last, np.full(n.shape[1] - len(self.last), np.nan))
        jumps = np.diff(surprise, axis=0, prepend=before[None]) ** 2
        rows = bad, n, n * rate, n * (n - 1).clip(0), n > 0, np.nan_to_num(jumps), jumps >= 0
        self.sums = padded(self.sums, (7, n.shape[1])) + [row.sum(axis=0) for row in rows]
        self.last = surprise[-1].copy()

    def picked(self, sources: Ints) -> "BlockNoise":
        return BlockNoise(picked(self.sums, sources), picked(self.last, sources, np.nan))


@dataclass
class Noise:
    """How much each signal's rate varied in the blocks that a baseline has kept."""

    #: The sum of the blocks' sums.
    steps: Floats = field(default_factory=lambda: np.zeros((7, 0)))
    #: Sums over whole blocks. Rows: blocks, events, pairs per event, excess, squared excess
    #: per event; and events and excess again, with older blocks fading.
    blocks: Floats = field(default_factory=lambda: np.zeros((7, 0)))

    def add(self, block: BlockNoise, whole: bool, learned: bool) -> None:
        """Add a block. `learned` is false if the expected rates came from a test set."""
        width = max(block.sums.shape[1], self.steps.shape[1])
        sums, earlier = padded(block.sums, (7, width)), padded(self.steps, (7, width))
        self.steps = earlier + sums
        if whole:
            bad, n, expected, pairs = sums[:4]
            squared = _ratio((bad - expected) ** 2, n)
            if learned:  # This is a recursive residual, as earlier blocks gave the expectation.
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

        The correlation within a step is as in Laney's p' chart (2002). It and the wander each lose
        two of their standard errors, or else their noise would pass for the model's.
        """
        bad, n, expected, _, steps, jumps, pairs = padded(self.steps, (7, width))
        rate, size = _ratio(np.maximum(bad, expected), n), _ratio(n, steps)
        variance = rate * (1 - rate)
        margin = 2 * np.sqrt(_ratio(3 + _ratio(steps, bad), pairs))
        spread = _ratio(jumps, 2 * pairs * variance)
        correlation = _ratio(spread - 1 - margin, size - 1).clip(0, 1)

        blocks, events, crowding, excess, squared = padded(self.blocks, (7, width))[:5]
        explained = variance * (blocks + correlation * crowding)
        if not learned:  # A steady gap to the test set is no wander.
            squared, blocks = squared - _ratio(excess**2, events), blocks - 1
        beyond = squared - explained * (1 + 2 * np.sqrt(_ratio(np.full(width, 2.0), blocks)))
        wander = np.sqrt(_ratio(beyond.clip(0), events * (blocks > 0)))

        # An unfinished baseline has seen only part of the day. If a slow rise raised an alarm, it
        # would never be learned, and would page every night from then on. The creep is reckoned as
        # if calm blocks had come before the first, which alone say little.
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
