"""The first stretch of traffic is learned in blocks of steps. One with an alarm is left out."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple, NotRequired, TypedDict

import numpy as np

from streameval.arrays import Bools, Floats
from streameval.counts.windows.span import Span
from streameval.drift.signals import SomeSteps, Tolerance
from streameval.drift.spec import HOUR
from streameval.drift.usual.noise import BLOCK

#: A learned baseline is used from this many events on.
MIN_EVENTS = 500
# The first blocks are short, so that alarms needn't wait for a whole one.
_EARLY_BLOCKS = (1, 2, 4, 8, 16)
#: So many events are enough to find a rise from 5% to 7%.
_RELEASE_EVENTS = 10_000
#: A block this large outlasts the time to an incident's alarm, so little of that is learned.
_BLOCK_EVENTS = 1000
#: A step with fewer events is thin.
_FULL_STEP = 50


class SavedBlocks(TypedDict):
    done: Floats
    pending: Floats
    settled: bool
    spoiled: bool
    last_end: float
    least: NotRequired[float]


class Ended(NamedTuple):
    """A block."""

    is_kept: bool
    #: Whether it has all the steps that a block can have.
    is_whole: bool
    events: float


@dataclass
class Blocks:
    #: Steps, events and seconds of the first stretch: before the open block, and in it.
    done: Floats = field(default_factory=lambda: np.zeros(3))
    pending: Floats = field(default_factory=lambda: np.zeros(3))
    #: Whether the stretch is over, and whether the open block has had an alarm.
    settled: bool = False
    spoiled: bool = False
    last_end: float = math.nan
    #: The events that the open block must have before it ends.
    least: float = 0
    #: `Hours` sets these. From the second of several days on, a block lasts for an hour: the first
    #: day has told how far rates wander, and a weekend must not be taken for that.
    learns_days: bool = False
    is_hourly: bool = False

    def note_release(self) -> None:
        """Keep the block open until a worse version has had its alarm, so that it is left out.

        A block that is spoiled already is given up, and the caller drops its counts.
        """
        if self.spoiled:
            self.pending, self.spoiled, self.least = np.zeros(3), False, 0
        if not self.least and self.done[1] >= MIN_EVENTS:
            self.least = float(self.pending[1]) + _RELEASE_EVENTS

    def thinned(self, tolerance: Tolerance) -> Tolerance:
        """Ask for more evidence where steps have few events. Set by simulation.

        In a full step a run of bad luck is diluted, and counts only once. In thin ones it isn't.
        """
        fullness = (self.done[1] + 1) / (self.done[0] * _FULL_STEP + 1)
        return tolerance._replace(share=tolerance.share * np.clip(fullness**3, 1 / 20, 1))

    def ends(self, steps: SomeSteps, stretch: Span) -> Bools:
        """The first of the steps marked here ends a block."""
        if self.settled:
            return np.zeros(len(steps), np.bool_)
        progress = self.pending + np.cumsum(self._progress(steps, stretch), axis=0)
        return self._ends_block(progress) | _covers(self.done + progress, stretch)

    def add(self, steps: SomeSteps, calm: Bools, stretch: Span) -> Ended | None:
        """Only the last of these steps may end a block."""
        ended = None
        if not self.settled:
            self.pending = self.pending + self._progress(steps, stretch).sum(axis=0)
            self.spoiled |= not calm.all()
            covered = bool(_covers(self.done + self.pending, stretch))
            if covered or self._ends_block(self.pending):
                is_whole = self.pending[0] >= BLOCK and not (self.least or self.is_hourly)
                ended = Ended(not self.spoiled, is_whole, float(self.pending[1]))
                if ended.is_kept:
                    self.done, self.settled = self.done + self.pending, covered
                self.pending, self.spoiled, self.least = np.zeros(3), False, 0
        self.last_end = float(steps.ends[-1])
        return ended

    def dump(self) -> SavedBlocks:
        return {
            "done": self.done.copy(),
            "pending": self.pending.copy(),
            "settled": bool(self.settled),
            "spoiled": bool(self.spoiled),
            "last_end": float(self.last_end),
            "least": float(self.least),
        }

    def _ends_block(self, pending: Floats) -> Bools:
        end = next((n for n in (*_EARLY_BLOCKS, BLOCK) if n > self.done[0]), self.done[0] + BLOCK)
        is_full = (
            pending[..., 2] >= HOUR if self.is_hourly else self.done[0] + pending[..., 0] >= end
        )
        least = max(self.least, self.learns_days * min(self.done[1] / 2, _BLOCK_EVENTS))
        ends: Bools = is_full & (pending[..., 1] >= least)
        return ends

    def _progress(self, steps: SomeSteps, stretch: Span) -> Floats:
        before = steps.starts[0] if math.isnan(self.last_end) else self.last_end
        # One stray event from last week must not pass for a week of traffic.
        seconds = np.diff(steps.ends, prepend=before).clip(0, stretch.seconds / 4)
        return np.column_stack([np.ones(len(steps)), steps.events, np.rint(seconds * 1024) / 1024])


def first_of(ends: Bools) -> int:
    """How many steps there are up to the first that is marked, or else in all."""
    return int(ends.argmax()) + 1 if ends.any() else len(ends)


def _covers(progress: Floats, stretch: Span) -> Bools:
    events, seconds = progress[..., 1], progress[..., 2]
    return (events >= (stretch.events or MIN_EVENTS)) & (seconds >= stretch.seconds)
