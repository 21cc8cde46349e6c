"""Cuts a stream of events into short tumbling windows, and tests each one for drift as it closes.

Such a window is a *step*, of some seconds or some events. The *clock* is the newest event time so
far, so a late event counts in the step that is open. What is tested is a set of *signals*: rates,
such as the error rate, whose normal values are their *baseline*. A *bank* runs the tests.

A *silence* is a gap of `MAX_SPAN` steps or more without events. A *burst* after it, such as a
nightly batch of labels, may be over before the `MAX_SPAN` steps that an alarm takes. So each step
of a burst can count as several; that number is its *span*.
"""

import math
from collections.abc import Callable, Mapping
from copy import deepcopy
from typing import Any, Generic, NamedTuple, NotRequired, TypedDict, TypeVar

import numpy as np

from streameval.arrays import Bools, Floats, Ints
from streameval.counts.bucket import Bucket, Counts, SavedCounts, deep_size, dense
from streameval.counts.indexed import IndexedEvents
from streameval.counts.remap import IndexMap, Remap
from streameval.drift.bank import MAX_SPAN, CusumBank, SavedBank, SignalsT
from streameval.drift.level import Level, Recent
from streameval.drift.pending import DETAIL, PendingSlices, SavedStepSlot
from streameval.drift.pooling import Pooling
from streameval.drift.signals import DriftSteps
from streameval.drift.spec import DriftSpec
from streameval.events.times import Interval, running_watermark
from streameval.metrics.families.confusion import RIGHT, SUMS, TRUE
from streameval.parts import Part

Saved = TypeVar("Saved")
#: A burst's steps count once per `_EVENTS_PER_SPAN`, and its first closes at `_BURST_EVENTS`.
_EVENTS_PER_SPAN, _BURST_EVENTS = 100, 2000
#: A baseline of fewer events isn't inherited, so versions that start together each learn one.
_MIN_INHERITED_EVENTS = 30


class SavedOpenStep(TypedDict):
    """The stored form of a monitor's clock, and of the counts that it hasn't tested yet."""

    now: float
    opened: float
    last_end: float
    woke: float
    open: Part[SavedCounts]
    quiet_since: float | None
    pending: dict[int, SavedStepSlot]


class SavedTests(TypedDict, Generic[Saved]):
    """The stored form of a set of signals, and of the bank that tests them."""

    source: Saved
    bank: SavedBank
    recent: NotRequired[Recent]
    level: NotRequired[Level | None]


class SavedSuccessor(TypedDict, Generic[Saved]):
    """The stored form of a `Successor`."""

    lender: str
    since: float
    judge: Part[SavedTests[Saved]]


class SavedMonitor(TypedDict, Generic[Saved]):
    """The stored form of a `Monitor`."""

    stepper: SavedOpenStep
    judge: Part[SavedTests[Saved]]
    trial: SavedSuccessor[Saved] | None


class Successor(NamedTuple, Generic[SignalsT]):
    """The baseline that a new model version learns, silently, while it uses an older version's."""

    #: This is empty if the baseline in use is the model's own, moved to an accepted level.
    inherited_from: str
    bank: CusumBank[SignalsT]
    #: The time at which this attempt to learn began, if an earlier attempt was rejected.
    since: float


class Monitor(Generic[SignalsT]):
    """Holds the open step of one set of signals, and passes each closed step to their tests."""

    def __init__(self, signals: SignalsT) -> None:
        self._use(CusumBank(signals, signals.spec))
        self.successor: Successor[SignalsT] | None = None
        #: This object is replaced whenever the signals or their tests change.
        self.version = object()
        self.now = -math.inf
        #: Counts from worker processes, and whether so many waited that some were tested early.
        self.pending, self.has_overflowed = PendingSlices(), False
        self._step, self._open = signals.spec.step, Bucket(DETAIL)
        #: When the open step began, when the one before it ended, and when the last silence did.
        self._opened = self._last_end = self._woke = -math.inf
        #: The watermark when it first moved after the last event.
        self._quiet_since: float | None = None
        self._measured_version: object = None
        self._bank_bytes = 0

    @property
    def banks(self) -> list[CusumBank[SignalsT]]:
        """The tests whose alarms are reported, and then the successor's, if there is one."""
        return [self.bank, self.successor.bank] if self.successor else [self.bank]

    @property
    def has_accepted(self) -> bool:
        """Whether it judges by a level that was accepted for this very model."""
        return bool(self.successor and not self.successor.inherited_from)

    @property
    def nbytes(self) -> int:
        if self._measured_version is not self.version:
            self._measured_version, self._bank_bytes = self.version, deep_size(self.banks)
        waiting = self.pending.nbytes if self.pending.slots else 0
        return self._bank_bytes + self._open.nbytes + waiting

    def add(self, events: IndexedEvents, counts: Counts | None, in_order: bool) -> None:
        """Add events, and their `counts` if known. If `in_order`, a stray time moves no clock."""
        times = Interval(float(events.time[0]), float(events.time.max()))
        if self._has_room(len(events), times):
            counts = self.signals.count(events) if counts is None else self.signals.select(counts)
            self._add_counts(counts, times)
        else:
            self._cut(events, running_watermark(events.time, self.now, skips_outliers=in_order))

    def add_slice(self, counts: Counts, times: Interval) -> None:
        """Hold a worker's counts of a short time range until the watermark reaches them."""
        if (selected := self.signals.select(counts)).tables:
            self.pending.add(selected, times, self._step.seconds or 1)

    def advance(self, watermark: float) -> bool:
        """Test the steps that the watermark has completed, and return whether anything changed.

        The open step closes once the watermark has moved by a whole step since its last event.
        Passing the step's end isn't enough: events far older than the watermark may still flow.
        """
        has_changed = bool(self.pending.slots) and self._add_due_slices(watermark)
        if not self._step.seconds or self._open.is_empty or watermark == -math.inf:
            return has_changed
        if self._quiet_since is None or self._quiet_since > watermark:
            self._quiet_since = watermark
            return True
        is_quiet = watermark >= max(self._quiet_since, self._opened) + self._step.seconds
        if is_quiet and self._may_close(self.now + watermark - self._quiet_since):
            self.close_step()
            return True
        return has_changed

    def close_step(self) -> None:
        if not self._open.is_empty:
            step = self.signals.as_step(self._open.counts, Interval(self._opened, self.now))
            self._open = Bucket(DETAIL)
            self._test(step)

    def configure(self, spec: DriftSpec) -> None:
        self._step = spec.step
        for bank in self.banks:
            bank.spec = spec
            bank.signals.configure(spec)

    def stop(self, indices: Ints) -> None:
        """End the alarms of these classes, or of these values of a segment."""
        for bank in self.banks:
            bank.stop(bank.signals.signals_of(indices), self.now)
        self.changed()

    def remap(self, remap: Remap, indices: IndexMap, renamed: Mapping[str, str]) -> None:
        """Renumber the counts. `indices` is the part of `remap` that the signals are about."""
        counts, self._open = self._open.counts, Bucket(DETAIL)
        self._open.add(remap.counts(counts))
        self.pending.remap(remap)
        for bank in self.banks:
            bank.remap(bank.signals.remap(indices), renamed, self.now)
        self.changed()

    def take_over(self, earlier: "Monitor[SignalsT]") -> None:
        """Keep the alarms of a monitor whose baseline is given up."""
        self.bank.take_over(earlier.bank, earlier.now)
        self.changed()

    def inherit(
        self, earlier: "Monitor[SignalsT]", name: str, adopt: Callable[[SignalsT], None]
    ) -> bool:
        """Use a copy of the baseline of the model version `name`, or return False if it has none.

        `adopt` moves the copy to this model's indices. The copy includes the open step, so it
        doesn't matter whether the watermark has closed that yet.
        """
        copy = deepcopy(earlier, {id(earlier.pending): earlier.pending})
        copy.close_step()
        signals, spec = copy.signals, self.signals.spec
        if copy.successor and signals.level and signals.is_provisional:  # That one learns no more.
            signals = copy.successor.bank.signals
        if not signals.is_usable and signals.events < _MIN_INHERITED_EVENTS:
            return False
        adopt(signals)
        signals.spec, signals.is_inherited = spec, True
        signals.note_new_version()
        self._start_successor((copy.successor and copy.successor.inherited_from) or name, -math.inf)
        self.switch_to(signals, self.successor)
        return True

    def accept(self, onset: float) -> None:
        """Judge by the level since `onset` until a new baseline is learned, if this one can."""
        signals, alarms = self.signals, self.bank.dump()["active"]
        if not signals.can_guard:
            self.switch_to(signals.blank(), None)
            return
        present, _ = signals.recent.present(onset, len(self.bank.scores))
        during = {number: alarm.during for number, alarm in alarms.items()}
        signals.level, signals.is_inherited = Level.of(present, during, signals.level), True
        signals.recent = Recent()
        self._start_successor("", self.now)
        self.switch_to(signals, self.successor)

    def switch_to(self, signals: SignalsT, successor: Successor[SignalsT] | None) -> None:
        """Go on with another baseline. The active alarms end, and stay on record."""
        replaced, self.successor = self.bank, successor
        self.restart(signals)
        self.bank.take_over(replaced, self.now)

    def put_aside(self) -> None:
        """Drop all but the baselines."""
        self._open, self.pending = Bucket(DETAIL), PendingSlices()
        for bank in self.banks:
            bank.signals.note_new_version()
        if self.successor:
            self._start_successor(self.successor.inherited_from, self.now)
        self.restart(self.signals)

    def restart(self, signals: SignalsT) -> None:
        """Test these signals from now on, starting without evidence and without alarms."""
        self._use(CusumBank(signals, signals.spec))
        self.changed()

    def start_over(self) -> None:
        """Forget all events so far, and any baseline that was learned from them."""
        is_learned = not (self.signals.is_given or self.signals.is_inherited)
        self.restart(self.signals.blank() if is_learned else self.signals)
        if self.successor:
            self._start_successor(self.successor.inherited_from, -math.inf)
        self._open, self._quiet_since = Bucket(DETAIL), None
        self.now = self._opened = self._last_end = self._woke = -math.inf

    def changed(self) -> None:
        self.version = object()

    def dump(self) -> SavedMonitor[Any]:
        def part(bank: CusumBank[SignalsT]) -> Part[SavedTests[Any]]:
            signals = bank.signals
            return Part(
                self.version,
                lambda: {
                    "source": signals.dump(),
                    "bank": bank.dump(),
                    "recent": signals.recent,
                    "level": signals.level,
                },
            )

        step = SavedOpenStep(
            now=float(self.now),
            opened=float(self._opened),
            last_end=self._last_end,
            woke=self._woke,
            open=self._open.dump(),
            quiet_since=self._quiet_since,
            pending=self.pending.dump(),
        )
        saved = SavedMonitor(stepper=step, judge=part(self.bank), trial=None)
        if self.successor:
            name, bank, since = self.successor
            saved["trial"] = {"lender": name, "since": since, "judge": part(bank)}
        return saved

    def load(self, saved: SavedMonitor[Any]) -> None:
        step, parts = saved["stepper"], [saved["judge"]]
        self.now, self._opened, self._last_end = step["now"], step["opened"], step["last_end"]
        self._woke, self._quiet_since = step["woke"], step["quiet_since"]
        self._open.load(step["open"])
        self.pending.load(step["pending"])
        if successor := saved["trial"]:
            self._start_successor(successor["lender"], successor["since"])
            self.signals.is_inherited = True
            parts.append(successor["judge"])
        for bank, part in zip(self.banks, parts, strict=True):
            tests = part.read()
            bank.signals.load(tests["source"])
            bank.load(tests["bank"])
            bank.signals.recent = tests.get("recent", Recent())
            bank.signals.level = tests.get("level")

    @property
    def _open_events(self) -> int:
        return 0 if self._open.is_empty else self.signals.size_of(self._open.counts)

    def _is_silence(self, gap: Floats | float) -> Bools | bool:
        """Whether a gap between steps is a silence. The infinite gap before the first is not."""
        return (gap >= MAX_SPAN * self._step.seconds) & (gap < math.inf)

    def _has_room(self, events: int, times: Interval) -> bool:
        """Whether so many events, between these times, all fit in a step that stays open."""
        if not self._step.seconds:
            return self._open_events + events < self._step.events
        since = max(self.now, times.start) if self._open.is_empty else self.now
        if times.end // self._step.seconds > since // self._step.seconds:
            return False
        opened = since if self._open.is_empty else self._opened
        is_burst = self._is_silence(opened - self._last_end)
        return not is_burst or self._open_events + events < _BURST_EVENTS

    def _add_counts(self, counts: Counts, times: Interval) -> None:
        if self._open.is_empty:
            self._opened = max(self.now, times.start)
        self._open.add(counts)
        self.now, self._quiet_since = max(self.now, times.end), None

    def _add_due_slices(self, watermark: float) -> bool:
        """Add the workers' counts that needn't wait any longer, and return whether there were any.

        Counts can't be cut, so a step of N events may end with more.
        """
        overflow, seconds = self.pending.overflow(), self._step.seconds
        self.has_overflowed |= overflow > watermark
        due = self.pending.take(max(watermark, overflow))
        for bucket, times in due:
            is_later = seconds and times.end // seconds > self.now // seconds
            if is_later and self._may_close(times.start):
                self.close_step()
            self._add_counts(bucket.frozen(), times)
            if not self._has_room(0, times) and self._may_close(self.now):
                self.close_step()
        return bool(due)

    def _cut(self, events: IndexedEvents, clock: Floats) -> None:
        """Test the steps that these events complete, and add the rest to the open step."""

        def add_to_open(start: int, end: int) -> None:
            if start < end:
                part = events if end - start == len(events) else events.take(slice(start, end))
                times = Interval(float(clock[start]), float(clock[end - 1]))
                self._add_counts(self.signals.count(part), times)

        cuts, row = self._cuts(clock), 0
        while True:
            # A step that is open may end at `row`, without any more events.
            ends = cuts[cuts.searchsorted(row + 1 if self._open.is_empty else row) :]
            if pooling := self.signals.pooling():
                ends = self._end_of_pooling(pooling, events, clock, row, ends)
            if not len(ends):
                break
            if self._open.is_empty:
                bounds = np.append(row, ends[: self.signals.max_steps])
                rows, row = slice(row, bounds[-1]), bounds[-1]
                self.now = float(clock[row - 1])
                self._test(self.signals.cut(events.take(rows), clock[rows], bounds - rows.start))
            else:
                add_to_open(row, ends[0])
                self.close_step()
                row = ends[0]
        add_to_open(row, len(events))

    def _cuts(self, clock: Floats) -> Ints:
        """Return the rows before which a step may end."""
        held, step = self._open_events, self._step
        if not step.seconds:
            room = -held % step.events if self.signals.pooling() else max(0, step.events - held)
            return np.arange(room, len(clock) + 1, step.events)
        numbers = np.floor(np.concatenate([[self.now], clock]) / step.seconds)
        cuts = np.flatnonzero(numbers[1:] != numbers[:-1])
        if held + len(clock) < _BURST_EVENTS:
            return cuts
        # The first step of a burst ends early. If the open step goes on, its start is before row 0.
        starts = np.concatenate([[0], cuts[cuts > 0]])
        gaps = clock[starts] - np.where(starts > 0, clock[starts - 1], self.now)
        if held and not (len(cuts) and cuts[0] == 0):
            starts[0], gaps[0] = -held, self._opened - self._last_end
        elif not held:
            gaps[0] = clock[0] - self._last_end
        early = np.maximum(starts + _BURST_EVENTS, 0)
        is_early = self._is_silence(gaps) & (early <= np.append(starts[1:], len(clock)))
        return np.union1d(cuts, early[is_early]) if is_early.any() else cuts

    def _may_close(self, time: float) -> bool:
        """Whether the open step, if small steps are pooled into it, is complete by this time."""
        if self._open.is_empty or not (pooling := self.signals.pooling()):
            return True
        seconds = time - self._opened if self._step.seconds else 0
        return bool(pooling.is_done(self._open_events, self._open_errors(pooling), seconds))

    def _open_errors(self, pooling: Pooling) -> float:
        """Return the wrong predictions in the open step, or 0 if the pooling ignores them."""
        if self._open.is_empty or pooling.error_rate is None:
            return 0.0
        right, true = dense(self._open.counts.tables[SUMS])[[RIGHT, TRUE]].sum(axis=1)
        return float(np.round(self._open_events * (true - right) / (true or 1), 6))

    def _end_of_pooling(
        self, pooling: Pooling, events: IndexedEvents, clock: Floats, row: int, ends: Ints
    ) -> Ints:
        """Keep only the first of `ends` at which the pooled step from `row` on is complete."""
        held = self._open_events
        ends = ends[: ends.searchsorted(row + pooling.events - held) + 1]
        if not len(ends):
            return ends
        running = np.append(0, np.cumsum(~events.right[row : ends[-1]]))
        errors = running[ends - row] + self._open_errors(pooling)
        opened = clock[row] if self._open.is_empty else self._opened
        seconds = clock.take(ends, mode="clip") - opened if self._step.seconds else 0
        return ends[pooling.is_done(held + ends - row, errors, seconds)][:1]

    def _test(self, steps: DriftSteps) -> None:
        """Give closed steps their spans, and test them."""
        spans, seconds = np.ones(len(steps)), self._step.seconds
        if seconds:
            gaps = steps.starts - np.concatenate([[self._last_end], steps.ends[:-1]])
            woke = np.maximum.accumulate(np.where(self._is_silence(gaps), steps.starts, self._woke))
            is_burst = steps.starts - woke < MAX_SPAN * seconds
            spans = np.where(is_burst, steps.events / _EVENTS_PER_SPAN, 1)
            self._woke = float(woke[-1])
        self._last_end = float(steps.ends[-1])
        if (pooling := self.signals.pooling()) and pooling.error_rate is None:
            lengths = steps.ends - steps.starts if seconds else steps.events
            spans = np.maximum(spans, lengths / (seconds or self._step.events))
        spans, done = np.minimum(np.maximum(spans, 1), MAX_SPAN), 0
        self.signals.refines_level = self.has_accepted
        while self.successor and done < len(steps):
            done += self._test_both(self.successor, steps.part(done, len(steps)), spans[done:])
        if done < len(steps):
            self.bank.add(steps.part(done, len(steps)) if done else steps, spans[done:])
        self.changed()

    def _test_both(self, successor: Successor[SignalsT], steps: DriftSteps, spans: Floats) -> int:
        """Test steps against both baselines until the new one is complete, and return how many.

        The new baseline then replaces the inherited one, or starts again if the model is worse.
        """
        name, bank, since = successor
        length = bank.add(steps, spans, until_complete=True)
        bank.news.clear()
        self.bank.add(steps.part(0, length), spans[:length])
        if not bank.signals.is_provisional:
            now = float(steps.ends[length - 1])
            alarms = [alarm for alarm in self.bank.alarms() if (alarm.cleared or now) > since]
            is_as_accepted = not name and all(alarm.provisional for alarm in alarms)
            if is_as_accepted or self.signals.yields_to(bank.signals, alarms):
                bank.take_over(self.bank, now)
                self._use(bank)
                self.successor = None
            else:
                self._start_successor(name, now)
        return length

    def _use(self, bank: CusumBank[SignalsT]) -> None:
        self.bank, self.signals = bank, bank.signals

    def _start_successor(self, inherited_from: str, since: float) -> None:
        bank = CusumBank(self.signals.blank(), self.signals.spec)
        self.successor = Successor(inherited_from, bank, since)
