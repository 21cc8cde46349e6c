"""The base classes of the signals that are tested for drift, which also learn their baselines.

A *signal* is a rate in each *step*, a short tumbling window. For example, of `n` true cats, `bad`
were missed; "bad" is whatever the rate counts. The *open* step is the one that is still filling.

A *baseline* holds the normal rates, and their *noise*: how much they vary in healthy traffic. It is
learned in *blocks* of steps. A block is kept if *calm* (without an alarm), and is else *spoiled*.
A baseline is *provisional* at first, *usable* for alarms from `MIN_EVENTS` on, and *complete* once
its learning period is over (*settled*). One *given* by a test set is complete at once, and learns
only its noise until the period settles. A complete baseline still learns *latecomers*, such as new
classes, unless it is *inherited* from another version of the model: then it is *fixed*.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar, Generic, NamedTuple, NotRequired, Self, TypedDict, TypeVar

import numpy as np

from streameval.arrays import Bools, Floats, Ints, padded
from streameval.counts.bucket import Counts
from streameval.counts.indexed import IndexedEvents
from streameval.counts.remap import IndexMap, picked
from streameval.counts.windows.span import Span
from streameval.drift.alarm import Alarm, Signal
from streameval.drift.cusum import Observed, Tolerance
from streameval.drift.hours import SEVERAL_DAYS, Hours, SavedHours, learns_days
from streameval.drift.learning import (
    MIN_EVENTS,
    BlockNoise,
    EndedBlock,
    LearningPeriod,
    Noise,
    effective_size,
)
from streameval.drift.spec import DAY, DriftSpec
from streameval.drift.steps import FEW_CLASSES, DriftSteps, Pooling, Tables, TableSteps
from streameval.events.times import Interval
from streameval.metrics.intervals import wilson

StepsT = TypeVar("StepsT", bound=DriftSteps)
#: By step and signal: the weights of the bad events, those of all events, and the squares of those.
SignalSums = tuple[Floats, Floats, Floats]
#: A baseline's rate may be off by this many standard errors.
_Z_SCORE = 2.4
_CONFIDENCE = math.erf(_Z_SCORE / math.sqrt(2))


class SignalSet(ABC, Generic[StepsT]):
    """Numbered signals that share a baseline, such as the miss rates of a model's classes.

    For each run of closed steps, the CUSUM tests call `prepare`, `observe` and then `learn`.
    """

    #: A baseline learned for `HOURLY_DAYS` or more has hourly rates for up to `HOURLY_SIGNALS`.
    HOURLY_DAYS, HOURLY_SIGNALS = SEVERAL_DAYS, 1 + 2 * FEW_CLASSES
    #: The number of events in the baseline.
    events: float

    def __init__(self, spec: DriftSpec, names: Sequence[str]) -> None:
        #: The names of the classes, or of the segment's values, by index.
        self.names = names
        #: Whether the baseline is that of another version of the model.
        self.is_inherited = False
        self._period, self._block = LearningPeriod(), BlockNoise()
        self._hours: Hours | None = None
        #: By signal, three sums over all steps so far: weights, their squares, and steps.
        self._seen = np.zeros((3, 0))
        self.configure(spec)

    @property
    @abstractmethod
    def is_provisional(self) -> bool:
        """Whether the baseline is still being learned."""

    @abstractmethod
    def signal(self, number: int) -> Signal: ...

    @abstractmethod
    def count(self, events: IndexedEvents) -> Counts:
        """Count events into the tables that are kept for the open step."""

    @abstractmethod
    def select(self, counts: Counts) -> Counts:
        """Return what `count` would, for events that are already counted into all their tables."""

    @abstractmethod
    def cut(self, events: IndexedEvents, clock: Floats, cuts: Ints) -> StepsT:
        """Count events by step. Step i has the rows from `cuts[i]` up to `cuts[i + 1]`."""

    @abstractmethod
    def as_step(self, counts: Counts, times: Interval) -> StepsT:
        """Turn the counts of the open step into one closed step."""

    @abstractmethod
    def blank(self) -> Self:
        """Return the same signals with an empty baseline."""

    @abstractmethod
    def yields_to(self, successor: Self, alarms: Sequence[Alarm]) -> bool:
        """Whether a new version's baseline may replace this inherited one, after these alarms."""

    @abstractmethod
    def dump(self) -> Any: ...

    @abstractmethod
    def load(self, saved: Any) -> None: ...

    @abstractmethod
    def _compare(self, steps: StepsT) -> Observed | None:
        """Return the steps' counts beside the baseline's rates, or None if it has no events."""

    @abstractmethod
    def _collect(self, steps: StepsT, calm: Bools) -> None:
        """Add steps to the counts that wait to join the baseline."""

    @abstractmethod
    def _end_block(self, block: EndedBlock) -> None:
        """Move the waiting counts to the baseline if their block is kept, or else drop them."""

    @abstractmethod
    def _drop_waiting(self) -> None:
        """Drop the counts that wait to join the baseline."""

    @abstractmethod
    def _latecomer_ends(self, steps: StepsT) -> Bools | bool:
        """Mark the steps after which a complete baseline may gain something, such as a class."""

    @property
    def width(self) -> int:
        """About how many numbers a step has."""
        return len(self.names)

    @property
    def is_fixed(self) -> bool:
        """Whether the baseline learns nothing more, because it is both inherited and complete."""
        return self.is_inherited and not self.is_provisional

    @property
    def is_usable(self) -> bool:
        """Whether the baseline has enough events to raise alarms."""
        return self.events >= MIN_EVENTS or not self.is_provisional

    def size_of(self, counts: Counts) -> int:
        """Return the number of events in the counts of a step."""
        return counts.pairs

    def pooling(self) -> Pooling | None:
        """Return the rule by which small steps are pooled, if they are costly to test."""
        return None

    def adapted(self, steps: StepsT) -> StepsT:
        """Return a model's steps with the indices that an inherited baseline uses."""
        return steps

    def group(self, number: int) -> range:
        """Return the signals that share one alarm with this one."""
        return range(number, number + 1)

    def confirms(self, sums: Floats) -> Bools:
        """Whether to raise an alarm, by row of `Evidence.totals` summed since a rise began."""
        return np.ones(len(sums), np.bool_)

    def cause(self, number: int, steps: StepsT, length: int) -> tuple[str, str] | None:
        """Return the true and the predicted class behind a rise in the last `length` steps."""
        return None

    def configure(self, spec: DriftSpec) -> None:
        """Take new settings. A complete baseline keeps its hourly rates, or goes on without."""
        self.spec = spec
        if self.is_provisional:
            has_hours = learns_days(spec, self.HOURLY_DAYS)
            self._hours = (self._hours or Hours(self.HOURLY_SIGNALS)) if has_hours else None

    def forget_traffic(self) -> None:
        """Prepare to test a new model version (a *release*) against this baseline.

        The unfinished block is dropped, unless the baseline is provisional and the block calm.
        `note_release` prolongs it, so that a worse version can raise an alarm before it is learned.
        """
        if not self.is_provisional or self._period.spoiled:
            self._block, self._seen = BlockNoise(), np.zeros((3, 0))
            self._drop_waiting()
        self._period.note_release()
        if self._hours:
            self._hours.note_release()

    def prepare(self, steps: StepsT) -> int:
        """Return how many of these steps, at least one, can pass before the baseline may change."""
        if self.is_fixed:
            return len(steps)
        hours = self._hours if self.is_provisional else None
        hour_ends = hours.prepare(steps, self.spec, self._period) if hours else False
        if len(steps) == 1:
            return 1
        ends = self._period.ends(steps, self._span) | hour_ends | self._latecomer_ends(steps)
        return int(ends.argmax()) + 1 if ends.any() else len(ends)

    def observe(self, steps: StepsT) -> Observed | None:
        """Return the input of the CUSUM tests, or None while the baseline is too small."""
        if (observed := self._compare(steps)) is None:
            return None
        if not (self._period.settled or self.is_fixed):
            self._block.add(observed.bad, observed.n, observed.rate)
        if not self.is_usable:
            return None
        return self._hours.apply(observed, steps) if self._hours else observed

    def learn(self, steps: StepsT, observed: Observed | None, calm: Bools, has_paged: bool) -> None:
        """Learn from tested steps. `has_paged` tells whether any had a non-provisional alarm."""
        if self.is_fixed:
            return
        hours = self._hours if self.is_provisional else None
        if hours and observed:
            hours.learn(observed, calm, has_paged)
        self._collect(steps, calm)
        if block := self._period.add(steps, calm, self._span):
            self._end_block(block)
            self._block = BlockNoise()
        if hours and not self.is_provisional:
            hours.finish()

    @property
    def _span(self) -> Span:
        """For how long the baseline is learned, as things stand."""
        if self._hours:
            return self._hours.learning_span(self.spec.baseline_span)
        return self.spec.baseline_span or Span(seconds=DAY)

    def _effective(self, sums: SignalSums, monitored: Floats) -> tuple[Floats, Floats, Floats]:
        """Return by step and signal `bad`, `n` and the mean `n` so far, in effective events.

        Sums of weights w are scaled by sum(w) / sum(w²), to the number of unweighted events that
        would be as precise (Kish 1965). That scale is taken over all steps so far: by its own
        scale, a step with one event would always count as 1, whatever the event's weight.
        """
        bad, n, squares = sums
        seen = np.empty((len(n), 3, n.shape[1]))
        seen[:, 0], seen[:, 1], seen[:, 2] = n, squares, monitored
        seen[0] += padded(self._seen, seen.shape[1:])
        if len(seen) > 1:
            np.cumsum(seen, axis=0, out=seen)
        self._seen = seen[-1].copy()
        scale = seen[:, 0] / np.where(seen[:, 1] > 0, seen[:, 1], 1)
        return bad * scale, n * scale, seen[:, 0] * scale / np.maximum(seen[:, 2], 1)

    def _is_no_worse(
        self, successor: Self, new_rate: float, rate: float, alarms: Sequence[Alarm]
    ) -> bool:
        """Whether a successor's error rate is, with 95% confidence, not materially above `rate`.

        An alarm that is still active, or was raised on a complete baseline, rules that out.
        """
        if any(alarm.cleared is None or not alarm.provisional for alarm in alarms):
            return False
        samples = (new_rate, successor.events), (rate, self.events)
        error = math.sqrt(sum(share * (1 - share) / max(events, 1) for share, events in samples))
        matters = max(self.spec.min_change or 0.005, 0.1 * min(rate, 1 - rate), 3 * error)
        return new_rate + 1.645 * error <= rate + matters

    def _move_signals(self, moves: IndexMap) -> Ints:
        """Renumber the signals, and return for each new number the old one whose noise it keeps."""
        # Noise estimates can't be added, so of merged signals the one with most events is kept.
        sources = moves.sources(self._seen[0])
        self._block, self._seen = self._block.picked(sources), picked(self._seen, sources)
        if self._hours:
            self._hours.remap(sources)
        return sources


class _FittedRates(NamedTuple):
    """What a baseline of summed tables says of each signal."""

    rate: Floats
    standard_error: Floats
    is_monitored: Bools
    #: The share of all events that are the signal's, and the share of the steps that had any.
    of_all_events: Floats
    regularity: Floats
    tolerance: Tolerance


class SavedTableSignals(TypedDict):
    """The stored form of `TableSignals`."""

    events: float
    #: `totals` are the baseline's summed tables, and `fresh` those that wait to join them.
    totals: Tables
    fresh: Tables
    #: How far the learning period has come, and where its unfinished block stands.
    blocks: LearningPeriod
    block: BlockNoise
    noise: Noise
    hours: SavedHours | None
    seen: Floats
    is_given: NotRequired[bool]


class TableSignals(SignalSet[TableSteps]):
    """Signals that are plain sums of some tables, and whose baseline is the total of the tables."""

    #: A signal is monitored if the baseline has so many of its events.
    MIN_SIZE: ClassVar[int]
    #: The table that can have latecomers, and the events after which one joins the baseline.
    LATE_TABLE: ClassVar[str]
    LATE_EVENTS: ClassVar[int]
    #: These signals together make up the model's error rate.
    ERRORS = slice(None)

    def __init__(self, spec: DriftSpec, names: Sequence[str]) -> None:
        self.events = 0.0
        #: The baseline's tables, and those that wait to join them.
        self._totals: Tables = {}
        self._waiting: Tables = {}
        #: Whether a test set gave the totals. The first traffic then only tells their noise.
        self._is_given = False
        self._noise = Noise()
        #: A cache: the `(width, spec)` for which `_fit` last ran, and its result.
        self._fitted: tuple[object, _FittedRates] | None = None
        super().__init__(spec, names)

    @abstractmethod
    def _tabulate(self, events: IndexedEvents, lengths: Ints) -> Tables:
        """Count events into the tables of consecutive steps that have so many events each."""

    @abstractmethod
    def _tables_of(self, counts: Counts) -> Tables:
        """Turn the counts of the open step into the tables of one step."""

    @abstractmethod
    def _sums(self, tables: Tables) -> SignalSums:
        """Compute the signals from any tables, which may be narrower than today's or lack some."""

    @abstractmethod
    def _late_sizes(self, table: Floats) -> Floats:
        """Return by step how many events each possible latecomer has in this `LATE_TABLE`."""

    @abstractmethod
    def _sensitivity(self, is_monitored: Bools) -> tuple[Floats, Floats, Floats]:
        """Return the least rise that matters (absolute, relative), and the false alarms' share."""

    def _has_appeared(self, steps: TableSteps) -> Bools | bool:
        """Return by step and signal whether the signal's class has occurred up to that step."""
        return True

    def _baseline_changed(self) -> None:
        self._fitted = None

    @property
    def is_provisional(self) -> bool:
        return not (self._period.settled or self._is_given)

    def yields_to(self, successor: Self, alarms: Sequence[Alarm]) -> bool:
        return self._is_no_worse(successor, successor._error_rate(), self._error_rate(), alarms)

    def cut(self, events: IndexedEvents, clock: Floats, cuts: Ints) -> TableSteps:
        lengths = np.diff(cuts)
        tables = self._tabulate(events, lengths)
        return TableSteps(clock[cuts[:-1]], clock[cuts[1:] - 1], lengths.astype(float), tables)

    def as_step(self, counts: Counts, times: Interval) -> TableSteps:
        events, tables = np.array([float(self.size_of(counts))]), self._tables_of(counts)
        return TableSteps(np.array([times.start]), np.array([times.end]), events, tables)

    def learn(
        self, steps: TableSteps, observed: Observed | None, calm: Bools, has_paged: bool
    ) -> None:
        if not self._period.settled:
            super().learn(steps, observed, calm, has_paged)
        elif not self.is_fixed and (late := self._latecomers(steps)) is not None:
            name = self.LATE_TABLE
            waiting = _plus(late[calm].sum(axis=0, keepdims=True), self._waiting.get(name))
            is_enough = self._late_sizes(waiting)[0] >= self.LATE_EVENTS
            self._waiting = {name: waiting * ~is_enough}
            if is_enough.any():
                self._totals = _added(self._totals, {name: waiting * is_enough})
                self._baseline_changed()

    def _compare(self, steps: TableSteps) -> Observed | None:
        has_appeared = self._has_appeared(steps)
        if not self.events:
            return None
        if not self._fitted or self._fitted[0] != (self.width, self.spec):
            self._fitted = (self.width, self.spec), self._fit()
        fit = self._fitted[1]
        monitored = np.asarray(fit.is_monitored & has_appeared, np.float64)
        bad, n, squares = (sums * monitored for sums in self._sums(steps.tables))
        bad, n, typical = self._effective((bad, n, squares), monitored)
        rate, error = (np.broadcast_to(row, n.shape) for row in (fit.rate, fit.standard_error))
        # The chance that a step of this size has any of the signal's events, if nothing changed.
        presence = np.minimum(steps.events[:, None] * fit.of_all_events, fit.regularity)
        return Observed(bad, n, rate, error, typical, presence, fit.tolerance)

    def _error_rate(self) -> float:
        bad, n, _ = (sums[0, self.ERRORS].sum() for sums in self._sums(self._totals))
        return float(bad / (n or 1))

    def _fit(self) -> _FittedRates:
        """Compute each signal's normal rate, its standard error and its tolerance from totals."""
        bad, n, squares = (sums[0] for sums in self._sums(self._totals))
        size = effective_size(n, squares)
        # Each signal has half a bad event more than it had, so that no rate is 0.
        rate = (bad / np.where(n > 0, n, 1) * size + 0.5) / (size + 1)
        is_monitored = size >= self.MIN_SIZE
        floor, relative, share = self._sensitivity(is_monitored)
        noise = self._noise.estimate(len(n), not self._is_given, self.is_provisional)
        tolerance = Tolerance(floor, relative, np.full(len(n), _Z_SCORE), share, *noise)
        # Correlated events multiply the variance by `inflation`, as if the sample were smaller.
        upper = wilson(rate, (size + 1) / tolerance.inflation, _CONFIDENCE)[1]
        error, regularity = (upper - rate).clip(0) / _Z_SCORE, self._noise.regularity(len(n))
        tolerance = self._period.for_step_size(tolerance)
        return _FittedRates(rate, error, is_monitored, size / self.events, regularity, tolerance)

    def _collect(self, steps: TableSteps, calm: Bools) -> None:
        sums = {name: table.sum(axis=0, keepdims=True) for name, table in steps.tables.items()}
        self._waiting = _added(self._waiting, sums)

    def _end_block(self, block: EndedBlock) -> None:
        if block.is_kept:
            # Only whole blocks, of the ordinary number of steps, measure slow changes of a rate.
            self._noise.add(self._block, block.is_whole, learned=not self._is_given)
            if not self._is_given:
                self._totals = _added(self._totals, self._waiting)
                self.events += block.events
            self._baseline_changed()
        self._drop_waiting()

    def _drop_waiting(self) -> None:
        self._waiting = {}

    def _latecomers(self, steps: TableSteps) -> Floats | None:
        """Return the counts of `LATE_TABLE` in these steps that the baseline lacks, if any."""
        if (table := steps.tables.get(self.LATE_TABLE)) is None:
            return None
        known = _plus(np.zeros_like(table[:1]), self._totals.get(self.LATE_TABLE))
        late = _plus(np.zeros_like(known), table) * (self._late_sizes(known)[0] < self.MIN_SIZE)
        return late if late.any() else None

    def _latecomer_ends(self, steps: TableSteps) -> Bools | bool:
        if not self._period.settled or (late := self._latecomers(steps)) is None:
            return False
        running = _plus(np.cumsum(late, axis=0), self._waiting.get(self.LATE_TABLE))
        ends: Bools = self._late_sizes(running).max(axis=1) >= self.LATE_EVENTS
        return ends

    def _remap(self, name: str, last_axis: IndexMap, signals: IndexMap) -> None:
        """Renumber the last axis of the table `name`, and the signals that move with it."""
        for tables in (self._totals, self._waiting):
            if name in tables:
                tables[name] = last_axis.summed(tables[name], tables[name].ndim - 1)
        self._noise, self._fitted = self._noise.picked(self._move_signals(signals)), None

    def _dump(self) -> SavedTableSignals:
        """Return the stored form. It shares the arrays, since none is ever changed in place."""
        return {
            "events": self.events,
            "totals": dict(self._totals),
            "fresh": dict(self._waiting),
            "blocks": replace(self._period),
            "block": replace(self._block),
            "noise": replace(self._noise),
            "hours": self._hours.dump() if self._hours else None,
            "seen": self._seen,
            "is_given": self._is_given,
        }

    def _load(self, saved: SavedTableSignals) -> None:
        self.events, self._totals, self._waiting = saved["events"], saved["totals"], saved["fresh"]
        self._period, self._block, self._noise = saved["blocks"], saved["block"], saved["noise"]
        self._seen, self._is_given = saved["seen"], saved.get("is_given", False)
        self._hours = Hours.load(saved["hours"], self.HOURLY_SIGNALS) if saved["hours"] else None


def _plus(table: Floats, other: Floats | None) -> Floats:
    """Add two tables, padded to the wider. If either has one step, that is added to all steps."""
    if other is None:
        return table
    shape = tuple(map(max, table.shape[1:], other.shape[1:]))
    return padded(table, (len(table), *shape)) + padded(other, (len(other), *shape))


def _added(tables: Tables, more: Mapping[str, Floats]) -> Tables:
    return tables | {name: _plus(table, tables.get(name)) for name, table in more.items()}
