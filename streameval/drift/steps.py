"""Cuts a stream of events into steps: short tumbling windows, by time or by count, that are tested.

The drift tests run once for each closed step. The *clock* is the newest event time so far, so a
late event counts in the step that is open. A *slice* is a short time range whose events a worker
process has already counted. A *silence* is a gap of at least `MAX_SPAN` steps without events.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate
from typing import TYPE_CHECKING, Any, NamedTuple, TypedDict

import numpy as np

from streameval.arrays import Bools, Floats, Ints, Numbers
from streameval.counts.bucket import Bucket, Counts, SavedCounts, dense
from streameval.counts.index import CLASS_LIMIT
from streameval.counts.indexed import IndexedEvents
from streameval.counts.remap import Remap
from streameval.counts.tables import Detail
from streameval.events.times import NEVER, Interval, running_watermark
from streameval.metrics.families.confusion import RIGHT, SUMS, TRUE
from streameval.parts import Part

if TYPE_CHECKING:
    from streameval.drift.signals import SignalSet

#: The detector has a separate limit of classes, and needs the matrix up to that.
_DETAIL = Detail(matrix_classes=CLASS_LIMIT)
#: An alarm takes `MAX_SPAN` steps, but a burst after a silence may be over sooner. So its steps
#: count once per `_FULL_STEP` events, up to `MAX_SPAN`, and its first closes at `_BURST` events.
MAX_SPAN, _FULL_STEP, _BURST = 3, 100, 2000
#: Closed steps are yielded in parts of about this many numbers, which fit the cache.
_PART_ENTRIES = 2048
#: With more classes than this, small steps are pooled, for at most so many seconds.
FEW_CLASSES, _MAX_POOLED_SECONDS = 128, 1800
#: Pooling ends early once the errors are this many standard deviations above the baseline.
_SURPRISE = 3
#: If the slices that wait for the watermark outgrow this, the oldest are tested without waiting.
MAX_BYTES = 64 << 20
#: Tables of counts by name. Each has a leading axis of steps, and a total has one entry there.
Tables = dict[str, Floats]


@dataclass(frozen=True)
class DriftSteps(ABC):
    """Consecutive closed steps. A subclass adds the counts that its signals need."""

    #: By step: the clock at its first and its last event, and how many events it has.
    starts: Floats
    ends: Floats
    events: Floats

    def __len__(self) -> int:
        return len(self.starts)

    @abstractmethod
    def part(self, start: int, end: int) -> "DriftSteps": ...


@dataclass(frozen=True)
class TableSteps(DriftSteps):
    """Closed steps whose counts are plain tables."""

    tables: Tables

    def part(self, start: int, end: int) -> "TableSteps":
        rows = slice(start, end)
        tables = {name: table[rows] for name, table in self.tables.items()}
        return TableSteps(self.starts[rows], self.ends[rows], self.events[rows], tables)


#: Closed steps, and for how many steps each of them counts.
ClosedSteps = tuple[DriftSteps, Floats]


class Pooling(NamedTuple):
    """The rule by which small steps are tested as one, for as long as nothing seems to happen.

    With many classes, a step costs far more to test than its few events do to count.
    """

    #: A pooled step is complete at this many events.
    events: int
    #: The baseline's error rate. If it is None, a rise in errors can't end a pooled step early,
    #: so that step counts for as many steps as it took.
    error_rate: float | None

    def is_done(self, events: Numbers, errors: Numbers, seconds: Numbers) -> Numbers:
        is_done = (events >= self.events) | (seconds >= _MAX_POOLED_SECONDS)
        if self.error_rate is None:
            return is_done
        expected = events * self.error_rate
        deviation = np.sqrt(expected * (1 - self.error_rate))
        return is_done | (errors > expected + 1 + _SURPRISE * deviation)


class SavedStepSlot(TypedDict):
    """The stored form of one step's counts in `PendingSlices`."""

    oldest: float
    newest: float
    counts: Part[SavedCounts]


class PendingSlices:
    """Workers' counts of slices of time, which wait for the watermark since older ones may come."""

    def __init__(self) -> None:
        #: Each slot has the counts of one step. Its key is the second at which the step begins.
        self._slots: dict[int, tuple[Bucket, Interval]] = {}
        self._latest: Bucket | None = None

    @property
    def nbytes(self) -> int:
        return sum(bucket.nbytes for bucket, _ in self._slots.values())

    @property
    def first(self) -> float:
        """The time at which the oldest slot begins."""
        return min(self._slots, default=math.inf)

    def add(self, counts: Counts, times: Interval, seconds: int) -> None:
        """Add counts to their slot, where slots are `seconds` long."""
        start = int(times.start // seconds) * seconds
        bucket, before = self._slots.get(start) or (Bucket(_DETAIL), NEVER)
        if self._latest and self._latest is not bucket:
            self._latest.pack()
        bucket.add(counts)
        self._slots[start], self._latest = (bucket, before.including(times)), bucket

    def take(self, until: float) -> Iterator[tuple[Counts, Interval]]:
        """Remove and yield the slots that have begun by a time, oldest first."""
        for start in sorted(start for start in self._slots if start <= until):
            bucket, times = self._slots.pop(start)
            yield bucket.frozen(), times

    def overflow(self) -> float:
        """Return the time up to which slots must be taken to stay within `MAX_BYTES`."""
        if self.nbytes <= MAX_BYTES:
            return -math.inf
        newest_first = sorted(self._slots, reverse=True)
        sizes = accumulate(self._slots[start][0].nbytes for start in newest_first)
        return next(
            at for at, size in zip(newest_first, sizes, strict=True) if size > MAX_BYTES / 2
        )

    def remap(self, remap: Remap) -> None:
        for start, (before, times) in self._slots.items():
            self._slots[start] = Bucket(_DETAIL), times
            self._slots[start][0].add(remap.counts(before.frozen()))

    def dump(self) -> dict[int, SavedStepSlot]:
        return {
            start: {"oldest": times.start, "newest": times.end, "counts": bucket.dump()}
            for start, (bucket, times) in self._slots.items()
        }

    def load(self, saved: dict[int, SavedStepSlot]) -> None:
        for start, slot in saved.items():
            self._slots[start] = Bucket(_DETAIL), Interval(slot["oldest"], slot["newest"])
            self._slots[start][0].load(slot["counts"])


class SavedSplitter(TypedDict):
    """The stored form of a `StepSplitter`."""

    now: float
    opened: float
    last_end: float
    woke: float
    open: Part[SavedCounts]
    quiet_since: float | None
    pending: dict[int, SavedStepSlot]


class StepSplitter:
    """Holds the open step, and yields steps as they close. Test each yield before the next one."""

    def __init__(self, signals: "SignalSet[Any]") -> None:
        self.step = signals.spec.step
        self.now = -math.inf
        self.signals = signals
        #: When the open step began, when the one before it ended, and when the last silence did.
        self._opened = self._last_end = self._woke = -math.inf
        self._open = Bucket(_DETAIL)
        #: The watermark when it first moved after the last event.
        self._quiet_since: float | None = None
        self.pending = PendingSlices()

    @property
    def nbytes(self) -> int:
        return self._open.nbytes + self.pending.nbytes

    def has_room(self, events: int, times: Interval) -> bool:
        """Whether so many events, between these times, all fit in a step that stays open."""
        if not self.step.seconds:
            return self._held + events < self.step.events
        since = max(self.now, times.start) if self._open.is_empty else self.now
        if times.end // self.step.seconds > since // self.step.seconds:
            return False
        opened = since if self._open.is_empty else self._opened
        return not self._is_silence(opened - self._last_end) or self._held + events < _BURST

    def add_counts(self, counts: Counts, times: Interval) -> None:
        if self._open.is_empty:
            self._opened = max(self.now, times.start)
        self._open.add(counts)
        self.now, self._quiet_since = max(self.now, times.end), None

    def add_slice(self, counts: Counts, times: Interval) -> Iterator[ClosedSteps]:
        """Add a worker's counts. They can't be cut, so a step of N events may end with more."""
        seconds = self.step.seconds
        if seconds and times.end // seconds > self.now // seconds and self._may_close(times.start):
            yield from self.close()
        self.add_counts(counts, times)
        if not self.has_room(0, times) and self._may_close(self.now):
            yield from self.close()

    def advance(self, watermark: float) -> list[ClosedSteps] | None:
        """Close the open step if the watermark has moved by a whole step since its last event.

        Events may be far older than the watermark and still come steadily, so passing the step's
        end is not enough. This returns the closed steps, or None if nothing at all has changed.
        """
        if not self.step.seconds or self._open.is_empty or watermark == -math.inf:
            return None
        if self._quiet_since is None or self._quiet_since > watermark:
            self._quiet_since = watermark
            return []
        is_quiet = watermark >= max(self._quiet_since, self._opened) + self.step.seconds
        if is_quiet and self._may_close(self.now + watermark - self._quiet_since):
            return list(self.close())
        return None

    def add_events(self, events: IndexedEvents, in_order: bool) -> Iterator[ClosedSteps]:
        """Cut events into steps. If they come `in_order`, a stray time doesn't move the clock."""
        clock = running_watermark(events.time, self.now, skips_outliers=in_order)
        cuts, at = self._cuts(clock), 0
        # With many classes, any step may be the last before pooling begins.
        most = _PART_ENTRIES // self.signals.width if self.signals.width <= FEW_CLASSES else 1
        while True:
            side = "right" if self._open.is_empty else "left"
            ends = cuts[cuts.searchsorted(at, side) :]  # type: ignore[call-overload]
            if pooling := self.signals.pooling():
                ends = self._end_of_pooling(pooling, events, clock, at, ends)
            if not len(ends):
                break
            if self._open.is_empty:
                ends = np.append(at, ends[:most])
                rows = slice(at, at := ends[-1])
                steps = self.signals.cut(events.take(rows), clock[rows], ends - ends[0])
                self.now = float(clock[at - 1])
                yield self._closed(steps)
            else:
                self._keep_open(events, clock, slice(at, at := ends[0]))
                yield from self.close()
        self._keep_open(events, clock, slice(at, len(events)))

    def close(self) -> Iterator[ClosedSteps]:
        if not self._open.is_empty:
            step = self.signals.as_step(self._open.counts, Interval(self._opened, self.now))
            self._open = Bucket(_DETAIL)
            yield self._closed(step)

    def remap(self, remap: Remap) -> None:
        counts, self._open = self._open.counts, Bucket(_DETAIL)
        self._open.add(remap.counts(counts))
        self.pending.remap(remap)

    def dump(self) -> SavedSplitter:
        return {
            "now": float(self.now),
            "opened": float(self._opened),
            "last_end": self._last_end,
            "woke": self._woke,
            "open": self._open.dump(),
            "quiet_since": self._quiet_since,
            "pending": self.pending.dump(),
        }

    def load(self, saved: SavedSplitter) -> None:
        self.now, self._opened = saved["now"], saved["opened"]
        self._last_end, self._woke = saved["last_end"], saved["woke"]
        self._open.load(saved["open"])
        self._quiet_since = saved["quiet_since"]
        self.pending.load(saved["pending"])

    @property
    def _held(self) -> int:
        return 0 if self._open.is_empty else self.signals.size_of(self._open.counts)

    def _is_silence(self, gap: Floats | float) -> Bools:
        """Whether a gap between steps is a silence. The infinite gap before the first is not."""
        return np.logical_and(gap >= MAX_SPAN * self.step.seconds, gap < math.inf)

    def _keep_open(self, events: IndexedEvents, clock: Floats, rows: slice) -> None:
        if rows.start < rows.stop:
            times = Interval(float(clock[rows.start]), float(clock[rows.stop - 1]))
            is_all = rows.stop - rows.start == len(events)
            self.add_counts(self.signals.count(events if is_all else events.take(rows)), times)

    def _closed(self, steps: DriftSteps) -> ClosedSteps:
        spans, seconds = np.ones(len(steps)), self.step.seconds
        if seconds:
            gaps = steps.starts - np.append(self._last_end, steps.ends[:-1])
            woke = np.maximum.accumulate(np.where(self._is_silence(gaps), steps.starts, self._woke))
            is_burst = steps.starts - woke < MAX_SPAN * seconds
            spans = np.where(is_burst, steps.events / _FULL_STEP, 1)
            self._woke = float(woke[-1])
        self._last_end = float(steps.ends[-1])
        if (pooling := self.signals.pooling()) and pooling.error_rate is None:
            lengths = steps.ends - steps.starts if seconds else steps.events
            spans = np.maximum(spans, lengths / (seconds or self.step.events))
        return steps, spans.clip(1, MAX_SPAN)

    def _cuts(self, clock: Floats) -> Ints:
        """Return the rows before which a step may end."""
        held, step = self._held, self.step
        if not step.seconds:
            is_pooled = self.signals.pooling() is not None
            room = -held % step.events if is_pooled else max(0, step.events - held)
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
        """Whether the open step has pooled enough, if its next event has this time."""
        if self._open.is_empty or not (pooling := self.signals.pooling()):
            return True
        seconds = time - self._opened if self.step.seconds else 0
        return bool(pooling.is_done(self._held, self._open_errors(pooling), seconds))

    def _open_errors(self, pooling: Pooling) -> float:
        """Return the wrong predictions in the open step, or 0 if the pooling ignores them."""
        if self._open.is_empty or pooling.error_rate is None:
            return 0.0
        right, true = dense(self._open.counts.tables[SUMS])[[RIGHT, TRUE]].sum(axis=1)
        return float(np.round(self._held * (true - right) / (true or 1), 6))

    def _end_of_pooling(
        self, pooling: Pooling, events: IndexedEvents, clock: Floats, at: int, ends: Ints
    ) -> Ints:
        """Keep only the first of `ends` at which the pooled step from row `at` on is complete."""
        held, is_open = self._held, not self._open.is_empty
        ends = ends[: ends.searchsorted(at + pooling.events - held) + 1]
        if not len(ends):
            return ends
        running = np.append(0, np.cumsum(~events.right[at : ends[-1]]))
        errors = running[ends - at] + self._open_errors(pooling)
        seconds = clock.take(ends, mode="clip") - (self._opened if is_open else clock[at])
        is_done = pooling.is_done(held + ends - at, errors, seconds * bool(self.step.seconds))
        return ends[is_done][:1]
