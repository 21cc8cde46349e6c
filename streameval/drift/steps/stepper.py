"""Cuts a stream into steps. Its clock is the newest event so far, so a late one still counts."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Generic, NamedTuple, Protocol, Self, TypedDict, TypeVar

import numpy as np

from streameval.arrays import Bools, Floats, Ints, Rows
from streameval.counts.bucket import Bucket, Counts, SavedCounts
from streameval.counts.index import CLASS_LIMIT
from streameval.counts.remap import Remap
from streameval.counts.tables import Detail
from streameval.counts.windows.span import Span
from streameval.drift.signals import S
from streameval.drift.steps.gathering import FEW_CLASSES, Gathering
from streameval.drift.steps.pending import Pending, SavedSlot
from streameval.events.order import running_time
from streameval.events.times import Interval
from streameval.parts import Part

#: The detector has its own limit of classes, and needs the matrix up to that.
_DETAIL = Detail(matrix_classes=CLASS_LIMIT)
#: An alarm takes so many steps. After a silence of as many, a step counts for up to all of them:
#: once for each `_FULL_STEP` events. The first also ends early, since more may not come for long.
MAX_SPAN, _FULL_STEP, _BURST = 3, 100, 2000
#: Steps are given in parts of about this many numbers, which fit the cache.
_PART_ENTRIES = 2048


class SomeEvents(Protocol):
    @property
    def time(self) -> Floats: ...

    def __len__(self) -> int: ...

    def take(self, rows: Rows) -> Self: ...


E = TypeVar("E", bound=SomeEvents)


class Cutter(ABC, Generic[E, S]):
    """What a stepper needs to know of its events and its steps."""

    @abstractmethod
    def count(self, events: E) -> Counts:
        """What is kept of the open step."""

    @abstractmethod
    def size_of(self, counts: Counts) -> int:
        """How many events these are."""

    @abstractmethod
    def cut(self, events: E, clock: Floats, cuts: Ints) -> S:
        """Step i has the events from `cuts[i]` up to `cuts[i + 1]`. The cuts span all events."""

    @abstractmethod
    def whole(self, counts: Counts, times: Interval) -> S:
        """One step."""

    @property
    @abstractmethod
    def width(self) -> int:
        """About how many numbers a step has."""

    def gathering(self) -> Gathering | None:
        """Where steps are costly to judge: when several may be judged as one."""
        return None

    def errors(self, events: E) -> Floats:
        """For a `Gathering`: 1 for each event that is wrong."""
        return np.zeros(len(events))

    def errors_of(self, counts: Counts) -> float:
        return 0.0


class Closed(NamedTuple, Generic[S]):
    steps: S
    #: For how many steps each counts.
    spans: Floats


class SavedStepper(TypedDict):
    now: float
    opened: float
    last_end: float
    woke: float
    open: Part[SavedCounts]
    quiet_since: float | None
    pending: dict[int, SavedSlot]


class Stepper(Generic[E, S]):
    """Its methods give the steps that they close. Judge each part before taking the next."""

    def __init__(self, cutter: Cutter[E, S], step: Span) -> None:
        self.step = step
        self.now = -math.inf
        self.cutter = cutter
        #: When the open step began, when the one before it ended, and when the last silence did.
        self._opened = self._last_end = self._woke = -math.inf
        self._open = Bucket(_DETAIL)
        #: The event clock when it first moved after the last event.
        self._quiet_since: float | None = None
        self.pending = Pending(_DETAIL)

    @property
    def nbytes(self) -> int:
        return self._open.nbytes + self.pending.nbytes

    def has_room(self, events: int, times: Interval) -> bool:
        """Whether events, from the first's time to the newest, all fit a step that stays open."""
        if not self.step.seconds:
            return self._held + events < self.step.events
        since = max(self.now, times.start) if self._open.is_empty else self.now
        if times.end // self.step.seconds > since // self.step.seconds:
            return False
        opened = since if self._open.is_empty else self._opened
        return not self._is_silence(opened - self._last_end) or self._held + events < _BURST

    def add_counts(self, counts: Counts, times: Interval) -> None:
        """Add to the open step."""
        if self._open.is_empty:
            self._opened = max(self.now, times.start)
        self._open.add(counts)
        self.now, self._quiet_since = max(self.now, times.end), None

    def add_slice(self, counts: Counts, times: Interval) -> Iterator[Closed[S]]:
        """Counts can't be cut, so a step of so many events may end with more."""
        seconds = self.step.seconds
        if seconds and times.end // seconds > self.now // seconds and self._may_close(times.start):
            yield from self.close()
        self.add_counts(counts, times)
        if not self.has_room(0, times) and self._may_close(self.now):
            yield from self.close()

    def wait_for_quiet(self, time: float) -> bool:
        """Start or go on waiting for a step's length of silence. Tells whether that is news."""
        if not self.step.seconds or self._open.is_empty:
            return False
        if self._quiet_since is not None and self._quiet_since <= time:
            return False
        self._quiet_since = time
        return True

    def is_over(self, time: float) -> bool:
        """Whether the event clock has left the open step behind.

        Events may be far older than the clock and still come steadily, so its end is not enough.
        """
        if not self.step.seconds or self._open.is_empty or self._quiet_since is None:
            return False
        is_quiet = time >= max(self._quiet_since, self._opened) + self.step.seconds
        return is_quiet and self._may_close(self.now + time - self._quiet_since)

    def add_events(self, events: E, in_order: bool = True) -> Iterator[Closed[S]]:
        """Events that come `in_order` may have strays."""
        clock = running_time(events.time, self.now, has_strays=in_order)
        cuts, at = self._cuts(clock), 0
        # With many classes, any step may be the last before gathering begins.
        most = _PART_ENTRIES // self.cutter.width if self.cutter.width <= FEW_CLASSES else 1
        while True:
            side = "right" if self._open.is_empty else "left"
            ends = cuts[cuts.searchsorted(at, side) :]  # type: ignore[call-overload]
            if gathering := self.cutter.gathering():
                ends = self._end_of_gathering(gathering, events, clock, at, ends)
            if not len(ends):
                break
            if self._open.is_empty:
                ends = np.append(at, ends[:most])
                rows = slice(at, at := ends[-1])
                steps = self.cutter.cut(events.take(rows), clock[rows], ends - ends[0])
                self.now = float(clock[at - 1])
                yield self._closed(steps)
            else:
                self._keep_open(events, clock, slice(at, at := ends[0]))
                yield from self.close()
        self._keep_open(events, clock, slice(at, len(events)))

    def close(self) -> Iterator[Closed[S]]:
        if not self._open.is_empty:
            step = self.cutter.whole(self._open.counts, Interval(self._opened, self.now))
            self._open = Bucket(_DETAIL)
            yield self._closed(step)

    def remap(self, remap: Remap) -> None:
        counts, self._open = self._open.counts, Bucket(_DETAIL)
        self._open.add(remap.counts(counts))
        self.pending.remap(remap)

    def dump(self) -> SavedStepper:
        return {
            "now": float(self.now),
            "opened": float(self._opened),
            "last_end": self._last_end,
            "woke": self._woke,
            "open": self._open.dump(),
            "quiet_since": self._quiet_since,
            "pending": self.pending.dump(),
        }

    def load(self, saved: SavedStepper) -> None:
        self.now, self._opened = saved["now"], saved["opened"]
        self._last_end, self._woke = saved["last_end"], saved["woke"]
        self._open.load(saved["open"])
        self._quiet_since = saved["quiet_since"]
        self.pending.load(saved["pending"])

    @property
    def _held(self) -> int:
        return 0 if self._open.is_empty else self.cutter.size_of(self._open.counts)

    def _is_silence(self, gap: Floats | float) -> Bools:
        """The time before the very first step is none."""
        return np.logical_and(gap >= MAX_SPAN * self.step.seconds, gap < math.inf)

    def _keep_open(self, events: E, clock: Floats, rows: slice) -> None:
        if rows.start < rows.stop:
            times = Interval(float(clock[rows.start]), float(clock[rows.stop - 1]))
            self.add_counts(self.cutter.count(events.take(rows)), times)

    def _closed(self, steps: S) -> Closed[S]:
        spans, seconds = np.ones(len(steps)), self.step.seconds
        if seconds:
            gaps = steps.starts - np.append(self._last_end, steps.ends[:-1])
            woke = np.maximum.accumulate(np.where(self._is_silence(gaps), steps.starts, self._woke))
            is_burst = steps.starts - woke < MAX_SPAN * seconds
            spans = np.where(is_burst, steps.events / _FULL_STEP, 1)
            self._woke = float(woke[-1])
        self._last_end = float(steps.ends[-1])
        if (gathering := self.cutter.gathering()) and gathering.usual_errors is None:
            lengths = steps.ends - steps.starts if seconds else steps.events
            spans = np.maximum(spans, lengths / (seconds or self.step.events))
        return Closed(steps, spans.clip(1, MAX_SPAN))

    def _cuts(self, clock: Floats) -> Ints:
        """The places between events at which a step may end."""
        held, step = self._held, self.step
        if not step.seconds:
            is_gathered = self.cutter.gathering() is not None
            room = -held % step.events if is_gathered else max(0, step.events - held)
            return np.arange(room, len(clock) + 1, step.events)
        numbers = np.floor(np.append(self.now, clock) / step.seconds)
        cuts = np.flatnonzero(numbers[1:] != numbers[:-1])
        starts = np.union1d([0], cuts)
        gaps = clock[starts] - np.where(starts > 0, clock[starts - 1], self.now)
        if held and not (len(cuts) and cuts[0] == 0):
            starts[0], gaps[0] = -held, self._opened - self._last_end
        elif not held:
            gaps[0] = clock[0] - self._last_end
        early = np.maximum(starts + _BURST, 0)
        is_early = self._is_silence(gaps) & (early <= np.append(starts[1:], len(clock)))
        return np.union1d(cuts, early[is_early]) if is_early.any() else cuts

    def _may_close(self, time: float) -> bool:
        """Whether the open step needn't gather more, if its next event has this time."""
        if self._open.is_empty or not (gathering := self.cutter.gathering()):
            return True
        seconds = time - self._opened if self.step.seconds else 0
        return bool(
            gathering.is_done(self._held, self.cutter.errors_of(self._open.counts), seconds)
        )

    def _end_of_gathering(
        self, gathering: Gathering, events: E, clock: Floats, at: int, ends: Ints
    ) -> Ints:
        """The first of these ends at which the step that goes on from `at` is done, if any."""
        held, is_open = self._held, not self._open.is_empty
        ends = ends[: ends.searchsorted(at + gathering.events - held) + 1]
        if not len(ends):
            return ends
        running = np.append(0, np.cumsum(self.cutter.errors(events.take(slice(at, ends[-1])))))
        errors = running[ends - at] + (self.cutter.errors_of(self._open.counts) if is_open else 0)
        seconds = clock.take(ends, mode="clip") - (self._opened if is_open else clock[at])
        is_done = gathering.is_done(held + ends - at, errors, seconds * bool(self.step.seconds))
        return ends[is_done][:1]
