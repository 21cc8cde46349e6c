"""The base classes of the rates that are tested for drift, and of how their baseline is learned.

A *signal* is a rate such as "of `n` true cats, `bad` were missed". It is measured in each *step*, a
tumbling window of some seconds, and compared with its *baseline*, its normal value.

A baseline is given by a test set, or learned from the first traffic. Until that is over, it is
*provisional*. Steps wait in *blocks* of about 30, and a block is learned only if all its steps were
*calm*, which means without an alarm. A complete baseline still learns *latecomers*, such as a class
that it lacks, unless it is *inherited* from an earlier version of the model.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Generic, NamedTuple, NotRequired, Self, TypedDict, TypeVar

import numpy as np

from streameval.arrays import Bools, Floats, Ints, padded
from streameval.counts.bucket import Counts
from streameval.counts.indexed import IndexedEvents
from streameval.counts.remap import IndexMap, picked
from streameval.counts.windows.calendar import DAY, HOUR
from streameval.counts.windows.span import Span
from streameval.drift.alarm import Alarm, Signal
from streameval.drift.cusum import BlockNoise, Noise, Observed, Tolerance, effective_size
from streameval.drift.learning import (
    MIN_EVENTS,
    SEVERAL_DAYS,
    EndedBlock,
    Hours,
    LearningPeriod,
    SavedHours,
    learns_days,
)
from streameval.drift.level import Level, Recent
from streameval.drift.pooling import FEW_CLASSES, Pooling
from streameval.drift.spec import PART_ENTRIES, DriftSpec
from streameval.events.times import Interval
from streameval.metrics.intervals import wilson

#: A baseline's rate may be off by this many standard errors.
_Z_SCORE = 2.4
_CONFIDENCE = math.erf(_Z_SCORE / math.sqrt(2))
#: Tables of counts by name. Each has a leading axis of steps, and a total has one entry there.
Tables = dict[str, Floats]
#: By step and signal: the weights of the bad events, those of all events, and the squares of those.
SignalSums = tuple[Floats, Floats, Floats]


@dataclass(frozen=True)
class DriftSteps(ABC):
    """Consecutive finished steps. A subclass adds the counts that its signals need."""

    #: By step: the times of its first and its last event, and how many events it has.
    starts: Floats
    ends: Floats
    events: Floats

    def __len__(self) -> int:
        return len(self.starts)

    @abstractmethod
    def part(self, start: int, end: int) -> "DriftSteps": ...


StepsT = TypeVar("StepsT", bound=DriftSteps)


class SignalSet(ABC, Generic[StepsT]):
    """Numbered signals that share a baseline, such as the miss rates of a model's classes.

    `names` lists the classes, or the values of a field such as `region`. The tests pass steps to
    `adapted`, and then a few at a time to `prepare`, `observe` and `learn`.
    """

    #: First come so many signals of the whole model, and then so many for each of the `names`.
    OVERALL, PER_NAME = 1, 2
    #: A baseline learned for `HOURLY_DAYS` or more has hourly rates for up to `HOURLY_SIGNALS`.
    HOURLY_DAYS, HOURLY_SIGNALS = SEVERAL_DAYS, 1 + 2 * FEW_CLASSES
    #: Whether the expected rates follow each step's mix of true classes.
    FOLLOWS_MIX = False

    def __init__(self, spec: DriftSpec, names: Sequence[str], is_given: bool = False) -> None:
        self.names = names
        #: Whether a test set gave the rates. The first traffic then only shows how noisy they are.
        self._is_given, self.is_provisional, self.is_inherited = is_given, not is_given, False
        #: The number of events in the baseline.
        self.events = 0.0
        self._period = LearningPeriod()
        self._hours: Hours | None = None
        #: How much the rates varied in the learned blocks, and in the unfinished block.
        self._noise, self._block = Noise(), BlockNoise()
        #: Three rows of sums by signal, over all steps: weights, squared weights, and steps.
        self._seen = np.zeros((3, 0))
        #: How the latest steps compare with the baseline, and the level that a user has accepted.
        self.recent = Recent()
        self.level: Level | None = None
        #: Whether that level is this model's own, and not that of an earlier version.
        self.refines_level = False
        self.configure(spec)

    @abstractmethod
    def signal(self, number: int) -> Signal: ...

    @abstractmethod
    def count(self, events: IndexedEvents) -> Counts:
        """Count events into the tables that are kept while a step is unfinished."""

    @abstractmethod
    def select(self, counts: Counts) -> Counts:
        """Return what `count` would, for events that are already counted into all their tables."""

    @abstractmethod
    def as_step(self, counts: Counts, times: Interval) -> StepsT:
        """Turn the sum of such counts into one finished step."""

    @abstractmethod
    def cut(self, events: IndexedEvents, times: Floats, cuts: Ints) -> StepsT:
        """Count events into finished steps. Step i has the rows from `cuts[i]` to `cuts[i + 1]`."""

    @abstractmethod
    def blank(self) -> Self:
        """Return the same signals with an empty baseline."""

    @abstractmethod
    def dump(self) -> Any: ...

    @abstractmethod
    def load(self, saved: Any) -> None: ...

    @abstractmethod
    def _compare(self, steps: StepsT) -> Observed | None:
        """Return the steps' counts beside the baseline's rates, or None if it has no events."""

    @abstractmethod
    def _error_rates(self, successor: Self) -> tuple[float, float]:
        """Return the error rate of this baseline, and that of a new model version's."""

    @abstractmethod
    def _collect(self, steps: StepsT, calm: Bools) -> None:
        """Add steps to the counts that wait to join the baseline."""

    @abstractmethod
    def _end_block(self, block: EndedBlock | None) -> None:
        """Learn the waiting counts if their block was calm. If not, or with None, drop them."""

    @abstractmethod
    def _baseline_changed(self) -> None: ...

    @abstractmethod
    def _latecomer_ends(self, steps: StepsT) -> Bools | bool:
        """Mark the steps after which a latecomer has enough events to join the baseline."""

    @property
    def width(self) -> int:
        """About how many numbers a step has."""
        return len(self.names)

    @property
    def max_steps(self) -> int:
        """How many steps to `cut` at once. With many classes, pooling may begin after any step."""
        return PART_ENTRIES // (self.PER_NAME * self.width) if self.width <= FEW_CLASSES else 1

    @property
    def is_given(self) -> bool:
        """Whether a test set gave the rates."""
        return self._is_given

    @property
    def is_usable(self) -> bool:
        """Whether the baseline has enough events to raise alarms."""
        return self.events >= MIN_EVENTS or not self.is_provisional

    @property
    def can_guard(self) -> bool:
        """Whether the baseline can page, and knows the nights if the settings ask for that."""
        if self.is_provisional:
            return self.is_usable and bool(self._hours and self._hours.is_past_first_day)
        return self._is_given or bool(self._hours) or not learns_days(self.spec, self.HOURLY_DAYS)

    def size_of(self, counts: Counts) -> int:
        """Return the number of events in a result of `count`."""
        return counts.pairs

    def pooling(self) -> Pooling | None:
        """Return the rule by which small steps are tested as one, if they are costly to test."""
        return None

    def adapted(self, steps: StepsT) -> StepsT:
        """Return a model's steps in the form that this particular baseline needs."""
        return steps

    def signals_of(self, indices: Ints) -> list[int]:
        """Return the numbers of the signals of the `names` at these indices."""
        firsts = self.OVERALL + self.PER_NAME * indices.astype(np.int64)
        return list(np.add.outer(firsts, np.arange(self.PER_NAME)).ravel().tolist())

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

    def note_new_version(self) -> None:
        """Prepare to test a new model version. The unfinished block stays if it may be learned."""
        if not self.is_provisional or self._period.spoiled:
            self._end_block(None)
            self._block, self._seen = BlockNoise(), np.zeros((3, 0))
        self._period.note_new_version()
        self.recent = Recent()
        if self._hours:
            self._hours.note_new_version()

    def yields_to(self, successor: Self, alarms: Sequence[Alarm]) -> bool:
        """Whether a new version's baseline may replace this inherited one, after these alarms.

        No alarm may be active or have paged. And with 95% confidence (1.645 standard errors), the
        error rate must not have risen by enough to matter.
        """
        if any(alarm.cleared is None or not alarm.provisional for alarm in alarms):
            return False
        rate, new_rate = self._error_rates(successor)
        samples = (new_rate, successor.events), (rate, self.events)
        error = math.sqrt(sum(share * (1 - share) / max(events, 1) for share, events in samples))
        matters = max(self.spec.min_change or 0.005, 0.1 * min(rate, 1 - rate), 3 * error)
        return new_rate + 1.645 * error <= rate + matters

    def prepare(self, steps: StepsT) -> int:
        """Go on to these steps, and return how many can pass before the baseline may change."""
        if self._is_fixed:
            return min(len(steps), self.recent.steps_to_doubling()) if self.level else len(steps)
        hours = self._hours if self.is_provisional else None
        if hours:
            hours.move_to(int(steps.starts[0] // HOUR), self.spec, self._period)
        if len(steps) == 1:
            return 1
        ends = np.flatnonzero(self._latecomer_ends(steps))
        length = hours.steps_at_once(steps, self.spec, self._period) if hours else len(steps)
        length = self._period.steps_to_end(steps.part(0, length), self._span)
        return min(length, int(ends[0]) + 1) if len(ends) else length

    def observe(self, steps: StepsT) -> Observed | None:
        """Note the steps' noise, and return the tests' input, or None if the baseline is small."""
        if (observed := self._compare(steps)) is None:
            return None
        if not (self._period.settled or self._is_fixed):
            self._block.add(observed.bad, observed.n, observed.rate)
        if not self.is_usable:
            return None
        observed = self._hours.apply(observed, steps.starts) if self._hours else observed
        self.recent = self.recent.plus(observed, steps.starts)
        if not (level := self.level):
            return observed
        if self.refines_level and (sums := self.recent.last_half()) is not None:
            self.level = level.refined(sums)
        return level.apply(observed, self.FOLLOWS_MIX)

    def learn(self, steps: StepsT, observed: Observed | None, calm: Bools, paged: Bools) -> None:
        """Learn from tested steps. `paged` marks those whose alarm was more than a warning."""
        if self._is_fixed:
            return
        hours = self._hours if self.is_provisional else None
        if hours:
            hours.learn(steps.starts, observed, calm, paged)
        self._collect(steps, calm)
        if block := self._period.add(steps, calm, self._span):
            self._end_block(block)
            if block.is_calm:
                self._noise.add(self._block, block.is_ordinary, learned=not self._is_given)
                self.is_provisional &= not self._period.settled
                self._baseline_changed()
            self._block = BlockNoise()
        if hours and not self.is_provisional:
            hours.finish()

    def remap(self, indices: IndexMap) -> IndexMap:
        """Renumber the `names`, and return how that moves the signals."""
        targets = np.array([*range(self.OVERALL), *self.signals_of(indices.targets)])
        moves = IndexMap(targets, self.OVERALL + self.PER_NAME * indices.size)
        # Noise estimates can't be added, so of merged signals the one with most weight is kept.
        weights, _, _ = self._seen
        sources = moves.sources(weights)
        self._noise, self._block = self._noise.picked(sources), self._block.picked(sources)
        self._seen, self.recent = picked(self._seen, sources), self.recent.picked(sources)
        self.level = self.level and self.level.picked(sources)
        if self._hours:
            self._hours.remap(sources)
        self._baseline_changed()
        return moves

    @property
    def _is_fixed(self) -> bool:
        """Whether the baseline learns nothing more, as it is inherited, and complete or moved."""
        return self.is_inherited and (bool(self.level) or not self.is_provisional)

    @property
    def _span(self) -> Span:
        """For how long the baseline is learned, as things stand."""
        if self._hours:
            return self._hours.learning_span(self.spec.baseline_span)
        return self.spec.baseline_span or Span(seconds=DAY)

    def _accepted(self, bad: Floats, n: Floats) -> Floats:
        """Return the bad events, by signal, that the baseline would have at the accepted level."""
        return self.level.moved(bad / np.where(n > 0, n, 1)) * n if self.level else bad

    def _unweight(self, sums: SignalSums, monitored: Floats) -> tuple[Floats, Floats, Floats]:
        """Add steps to `_seen`, and return `bad`, `n` and the mean `n` so far as plain events.

        Sums of weights w are scaled by sum(w) / sum(w²), to the number of unweighted events that
        would be as precise (Kish 1965). That scale is taken over all steps so far: by its own
        scale, a step with one event would always count as 1, whatever the event's weight.
        """
        bad, n, squares = sums
        weights_before, squares_before, steps_before = padded(self._seen, (3, n.shape[1]))
        all_steps = _running_sums(monitored, steps_before, len(n))
        all_weights = all_squares = all_n = _running_sums(n, weights_before, len(n))
        if (squares != n).any() or (squares_before != weights_before).any():
            all_squares = _running_sums(squares, squares_before, len(n))
            scale = all_weights / np.where(all_squares > 0, all_squares, 1)
            bad, n, all_n = bad * scale, n * scale, all_weights * scale
        self._seen = np.array([all_weights[-1], all_squares[-1], all_steps[-1]])
        return bad, n, all_n / np.maximum(all_steps, 1)


@dataclass(frozen=True)
class TableSteps(DriftSteps):
    """Finished steps whose counts are plain tables."""

    tables: Tables

    def part(self, start: int, end: int) -> "TableSteps":
        rows = slice(start, end)
        tables = {name: table[rows] for name, table in self.tables.items()}
        return TableSteps(self.starts[rows], self.ends[rows], self.events[rows], tables)


class _FittedRates(NamedTuple):
    """What the baseline of `TableSignals` says of each signal."""

    rate: Floats
    standard_error: Floats
    is_monitored: Bools
    #: The share of all events that are the signal's, and the share of the steps that had any.
    event_share: Floats
    regularity: Floats
    tolerance: Tolerance


class SavedTableSignals(TypedDict):
    """The stored form of `TableSignals`. `fresh` are the tables that wait to join the `totals`."""

    events: float
    totals: Tables
    fresh: Tables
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
    #: The table whose last axis goes by `names`.
    NAMED_TABLE: ClassVar[str]
    #: The table that can have latecomers, and the events after which one joins the baseline.
    LATE_TABLE: ClassVar[str]
    LATE_EVENTS: ClassVar[int]
    #: These signals together make up the model's error rate.
    ERRORS = slice(None)

    def __init__(self, spec: DriftSpec, names: Sequence[str], is_given: bool = False) -> None:
        super().__init__(spec, names, is_given)
        #: The baseline's tables, and those that wait to join them.
        self._totals: Tables = {}
        self._waiting: Tables = {}
        #: A cache of `_fit`, and the width and the settings that it was computed for.
        self._fitted: _FittedRates | None = None
        self._fitted_for = 0, spec

    @abstractmethod
    def _tabulate(self, events: IndexedEvents, lengths: Ints) -> Tables:
        """Count events into the tables of consecutive steps that have so many events each."""

    @abstractmethod
    def _tables_of(self, counts: Counts) -> Tables:
        """Turn a result of `count` into the tables of one step."""

    @abstractmethod
    def _sums(self, tables: Tables) -> SignalSums:
        """Compute the signals from any tables, which may be narrower than today's or lack some."""

    @abstractmethod
    def _late_sizes(self, table: Floats) -> Floats:
        """Return by step how many events each possible latecomer has in this `LATE_TABLE`."""

    @abstractmethod
    def _sensitivity(self, is_monitored: Bools) -> tuple[Floats, Floats, Floats]:
        """Return the `floor`, `relative` and `share` of the signals' `Tolerance`."""

    def _note_appearances(self, steps: TableSteps) -> Bools | bool:
        """Note the classes of some steps, and return by step and signal if its class has come."""
        return True

    def cut(self, events: IndexedEvents, times: Floats, cuts: Ints) -> TableSteps:
        lengths = cuts[1:] - cuts[:-1]
        tables = self._tabulate(events, lengths)
        return TableSteps(times[cuts[:-1]], times[cuts[1:] - 1], lengths.astype(float), tables)

    def as_step(self, counts: Counts, times: Interval) -> TableSteps:
        events, tables = np.array([float(self.size_of(counts))]), self._tables_of(counts)
        return TableSteps(np.array([times.start]), np.array([times.end]), events, tables)

    def learn(
        self, steps: TableSteps, observed: Observed | None, calm: Bools, paged: Bools
    ) -> None:
        if not self._period.settled:
            super().learn(steps, observed, calm, paged)
        elif not self._is_fixed and (late := self._latecomers(steps)) is not None:
            name = self.LATE_TABLE
            waiting = _plus(late[calm].sum(axis=0, keepdims=True), self._waiting.get(name))
            is_enough = self._late_sizes(waiting)[0] >= self.LATE_EVENTS
            self._waiting = {name: waiting * ~is_enough}
            if is_enough.any():
                self._totals[name] = _plus(waiting * is_enough, self._totals.get(name))
                self._baseline_changed()

    def remap(self, indices: IndexMap) -> IndexMap:
        for tables in (self._totals, self._waiting):
            if (table := tables.get(self.NAMED_TABLE)) is not None:
                tables[self.NAMED_TABLE] = indices.summed(table, table.ndim - 1)
        return super().remap(indices)

    def _baseline_changed(self) -> None:
        self._fitted = None

    def _compare(self, steps: TableSteps) -> Observed | None:
        has_appeared = self._note_appearances(steps)
        if not self.events:
            return None
        if not self._fitted or self._fitted_for != (self.width, self.spec):
            self._fitted, self._fitted_for = self._fit(), (self.width, self.spec)
        fit = self._fitted
        monitored = np.asarray(fit.is_monitored & has_appeared, np.float64)
        bad, n, squares = (sums * monitored for sums in self._sums(steps.tables))
        bad, n, mean_n = self._unweight((bad, n, squares), monitored)
        rate, error = (np.broadcast_to(row, n.shape) for row in (fit.rate, fit.standard_error))
        presence = np.minimum(steps.events[:, None] * fit.event_share, fit.regularity)
        return Observed(bad, n, rate, error, mean_n, presence, fit.tolerance)

    def _error_rates(self, successor: Self) -> tuple[float, float]:
        def error_rate(signals: Self) -> float:
            bad, n, _ = (sums[0] for sums in signals._sums(signals._totals))
            return float(signals._accepted(bad, n)[self.ERRORS].sum() / (n[self.ERRORS].sum() or 1))

        return error_rate(self), error_rate(successor)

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
        _, upper = wilson(rate, (size + 1) / tolerance.inflation, _CONFIDENCE)
        error, regularity = (upper - rate).clip(0) / _Z_SCORE, self._noise.regularity(len(n))
        tolerance = self._period.for_step_size(tolerance)
        return _FittedRates(rate, error, is_monitored, size / self.events, regularity, tolerance)

    def _collect(self, steps: TableSteps, calm: Bools) -> None:
        for name, table in steps.tables.items():
            self._waiting[name] = _plus(table.sum(axis=0, keepdims=True), self._waiting.get(name))

    def _end_block(self, block: EndedBlock | None) -> None:
        if block and block.is_calm and self.is_provisional:
            for name, table in self._waiting.items():
                self._totals[name] = _plus(table, self._totals.get(name))
            self.events += block.events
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
        return np.asarray(self._late_sizes(running).max(axis=1) >= self.LATE_EVENTS)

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
        self.is_provisional = not (self._period.settled or self._is_given)
        self._hours = Hours.load(saved["hours"], self.HOURLY_SIGNALS) if saved["hours"] else None


def _running_sums(table: Floats, before: Floats, steps: int) -> Floats:
    """Add a table up, step by step, from `before`. If it has one row, that is every step's."""
    if table.size == before.size:
        return before + np.arange(1.0, steps + 1)[:, None] * table
    return np.concatenate([before[None], table]).cumsum(axis=0)[1:]


def _plus(table: Floats, other: Floats | None) -> Floats:
    """Add two tables, padded to the wider. If either has one step, that is added to all steps."""
    if other is None:
        return table
    shape = tuple(map(max, table.shape[1:], other.shape[1:]))
    return padded(table, (len(table), *shape)) + padded(other, (len(other), *shape))
