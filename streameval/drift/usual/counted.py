"""A signal source whose signals are plain sums of some tables, and whose baseline is their total.

It learns as the source of mistakes does: in blocks, without the time of an alarm, and by the hour.
"""

import math
from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, NotRequired, TypedDict

import numpy as np

from streameval.arrays import Bools, Floats, padded
from streameval.counts.bucket import Counts
from streameval.counts.remap import IndexMap, picked
from streameval.counts.storage import dense
from streameval.counts.windows.span import Span
from streameval.drift.signals import Observed, Tolerance, effective
from streameval.drift.spec import DriftSpec
from streameval.drift.steps.stepper import E
from streameval.drift.usual.blocks import Blocks, SavedBlocks, first_of
from streameval.drift.usual.hours import Hours, SavedHours, stretch_of
from streameval.drift.usual.noise import Block, Noise, SavedBlock, SavedNoise
from streameval.drift.watch import Source
from streameval.events.times import Interval
from streameval.metrics.intervals import wilson

#: By name. Each has a leading axis of steps; a sum of steps has one entry there.
Tables = dict[str, Floats]
#: The standard errors by which a baseline's rate may be off.
DOUBT = 2.4
_DOUBT_LEVEL = math.erf(DOUBT / math.sqrt(2))


@dataclass(frozen=True)
class CountedSteps:
    starts: Floats
    ends: Floats
    events: Floats
    tables: Tables

    def __len__(self) -> int:
        return len(self.starts)

    def part(self, start: int, end: int) -> "CountedSteps":
        own = slice(start, end)
        tables = {name: table[own] for name, table in self.tables.items()}
        return CountedSteps(self.starts[own], self.ends[own], self.events[own], tables)


class Sums(NamedTuple):
    """By step and signal: weights of the bad events and of all, and the squares of all."""

    bad: Floats
    n: Floats
    squares: Floats


class Usual(NamedTuple):
    """By signal, what the baseline says."""

    rate: Floats
    standard_error: Floats
    is_watched: Bools
    #: The share of all events that are the signal's, and of the steps that had any.
    of_all_events: Floats
    regularity: Floats
    inflation: Floats
    tolerance: Tolerance


class SavedCounted(TypedDict):
    events: float
    totals: Tables
    fresh: Tables
    blocks: SavedBlocks
    block: SavedBlock
    noise: SavedNoise
    hours: SavedHours | None
    seen: Floats
    #: Whether a test set gave the totals. The first stretch then only tells their noise.
    is_given: NotRequired[bool]


class CountedSource(Source[E, CountedSteps]):
    #: The least rise that matters, unless the user says.
    FLOOR: ClassVar[float]
    #: A signal is watched if the baseline has so many of its events.
    MIN_SIZE: ClassVar[int]
    #: What a complete baseline lacks of this table joins it after so many events.
    LATE: ClassVar[str]
    LATE_EVENTS: ClassVar[int]
    #: It has hours if it learns for so many days, and then for so many signals.
    HOURLY_DAYS: ClassVar[int]
    HOURLY_SIGNALS: ClassVar[int]

    def __init__(self, spec: DriftSpec) -> None:
        super().__init__(spec)
        #: The baseline, and what is on its way there.
        self.events = 0.0
        self._totals: Tables = {}
        self._fresh: Tables = {}
        self._is_given = False
        self._blocks, self._block, self._noise = Blocks(), Block(), Noise()
        self._hours: Hours | None = None
        #: As `effective` keeps it.
        self._seen = np.zeros((3, 0))
        self._observed: Observed | None = None
        #: With the width and the settings that it was made for.
        self._fitted: tuple[object, Usual] | None = None
        self.configured()

    @abstractmethod
    def _sums(self, tables: Tables) -> Sums:
        """The signals of any tables, which may be narrower than today's or lack some."""

    @abstractmethod
    def _late_sizes(self, table: Floats) -> Floats:
        """From `LATE`, by step: the events of each part of its last axis that is learned apart."""

    @abstractmethod
    def _shares(self, is_watched: Bools) -> Floats:
        """Each signal's share of the false alarms."""

    def _has_come(self, steps: CountedSteps) -> Bools | bool:
        """By step and signal: false for a signal that only later events have brought."""
        return True

    def _complete(self, observed: Observed, steps: CountedSteps, usual: Usual) -> Observed:
        """Add what only this source knows."""
        return observed

    def _tolerance(self, usual: Tolerance) -> Tolerance:
        """Where its signals aren't all alike."""
        return usual

    def _baseline_changed(self) -> None:
        self._fitted = None

    def _give_baseline(self, totals: Tables, events: float) -> None:
        self._totals, self.events, self._is_given, self._hours = totals, events, True, None

    @property
    def is_provisional(self) -> bool:
        return not (self._blocks.settled or self._is_given)

    def forget_traffic(self) -> None:
        if not self.is_provisional or self._blocks.spoiled:
            self._fresh, self._block, self._seen = {}, Block(), np.zeros((3, 0))
        self._blocks.note_release()
        if self._hours:
            self._hours.note_release()

    def configured(self) -> None:
        if self.is_provisional:
            has_hours = self.spec.has_hours(self.HOURLY_DAYS)
            self._hours = (self._hours or Hours(self.HOURLY_SIGNALS)) if has_hours else None

    def whole(self, counts: Counts, times: Interval) -> CountedSteps:
        tables = {spec.name: dense(table)[None] for spec, table in counts.tables.items()}
        events = np.array([float(self.size_of(counts))])
        return CountedSteps(np.array([times.start]), np.array([times.end]), events, tables)

    def prepare(self, steps: CountedSteps) -> int:
        if self.is_fixed:
            return len(steps)
        hours = self._hours if self.is_provisional else None
        ends = hours.prepare(steps, self.spec, self._blocks) if hours else False
        if len(steps) == 1:
            return 1
        if not self._blocks.settled:
            return first_of(ends | self._blocks.ends(steps, self._stretch))
        if (late := self._late(steps)) is None:
            return len(steps)
        running = _plus(np.cumsum(late, axis=0), self._fresh.get(self.LATE))
        return first_of(self._late_sizes(running).max(axis=1) >= self.LATE_EVENTS)

    def observe(self, steps: CountedSteps) -> Observed | None:
        has_come = self._has_come(steps)
        if not self.events:
            return None
        usual, sums = self._usual(), self._sums(steps.tables)
        watched = np.asarray(usual.is_watched & has_come, np.float64)
        n, squares = sums.n * watched, sums.squares * watched
        scale, typical, self._seen = effective(self._seen, n, squares, watched)
        bad, n = sums.bad * watched * scale, n * scale
        rate, error = (np.broadcast_to(own, n.shape) for own in (usual.rate, usual.standard_error))
        if not (self._blocks.settled or self.is_fixed):
            self._block.add(bad, n, rate)
            if not self.is_usable:
                return None
        presence = np.minimum(steps.events[:, None] * usual.of_all_events, usual.regularity)
        observed = Observed(bad, n, rate, error, typical, presence, usual.tolerance)
        if self._hours:
            observed = self._hours.apply(observed, steps, usual.inflation)
        self._observed = self._complete(observed, steps, usual)
        return self._observed

    def learn(self, steps: CountedSteps, calm: Bools, has_paged: bool) -> None:
        observed, self._observed = self._observed, None
        if self.is_fixed:
            return
        if self._blocks.settled:
            self._learn_late(steps, calm)
            return
        if self._hours:
            self._hours.learn(observed, calm, has_paged)
        sums = {name: table.sum(axis=0, keepdims=True) for name, table in steps.tables.items()}
        self._fresh = _added(self._fresh, sums)
        if ended := self._blocks.add(steps, calm, self._stretch):
            if ended.is_kept:
                self._noise.add(self._block, ended.is_whole, learned=not self._is_given)
                if not self._is_given:
                    self._totals = _added(self._totals, self._fresh)
                    self.events += ended.events
                self._baseline_changed()
            self._fresh, self._block = {}, Block()
        if self._hours and not self.is_provisional:
            self._hours.finish()

    def _remap(self, name: str, last_axis: IndexMap, signals: IndexMap) -> None:
        """One table's last axis has a new numbering, which moves the signals."""
        for tables in (self._totals, self._fresh):
            if name in tables:
                tables[name] = last_axis.summed(tables[name], tables[name].ndim - 1)
        # What is known of a signal's noise doesn't add up, so the one with most events counts.
        sources = signals.sources(self._seen[0])
        self._block, self._noise = self._block.picked(sources), self._noise.picked(sources)
        self._seen = picked(self._seen, sources)
        if self._hours:
            self._hours.remap(sources)
        self._fitted = None

    def _dump(self) -> SavedCounted:
        """No table is copied, since none is ever changed in place."""
        return {
            "events": self.events,
            "totals": dict(self._totals),
            "fresh": dict(self._fresh),
            "blocks": self._blocks.dump(),
            "block": self._block.dump(),
            "noise": self._noise.dump(),
            "hours": self._hours.dump() if self._hours else None,
            "seen": self._seen,
            "is_given": self._is_given,
        }

    def _load(self, saved: SavedCounted) -> None:
        self.events, self._totals, self._fresh = saved["events"], saved["totals"], saved["fresh"]
        self._blocks, self._block = Blocks(**saved["blocks"]), Block(**saved["block"])
        self._noise, self._seen, self._hours = Noise(**saved["noise"]), saved["seen"], None
        self._is_given = saved.get("is_given", False)
        if saved["hours"]:
            self._hours = Hours(self.HOURLY_SIGNALS)
            self._hours.load(saved["hours"])

    @property
    def _stretch(self) -> Span:
        return stretch_of(self.spec, self._hours)

    def _late(self, steps: CountedSteps) -> Floats | None:
        """What these steps have of `LATE` that the complete baseline lacks, if anything."""
        if (table := steps.tables.get(self.LATE)) is None:
            return None
        known = _plus(np.zeros_like(table[:1]), self._totals.get(self.LATE))
        late = _plus(np.zeros_like(known), table) * (self._late_sizes(known)[0] < self.MIN_SIZE)
        return late if late.any() else None

    def _learn_late(self, steps: CountedSteps, calm: Bools) -> None:
        if (late := self._late(steps)) is None:
            return
        fresh = _plus(late[calm].sum(axis=0, keepdims=True), self._fresh.get(self.LATE))
        is_ripe = self._late_sizes(fresh)[0] >= self.LATE_EVENTS
        self._fresh = {self.LATE: fresh * ~is_ripe}
        if is_ripe.any():
            self._totals = _added(self._totals, {self.LATE: fresh * is_ripe})
            self._baseline_changed()

    def _usual(self) -> Usual:
        if not self._fitted or self._fitted[0] != (self.width, self.spec):
            self._fitted = (self.width, self.spec), self._fit()
        return self._fitted[1]

    def _fit(self) -> Usual:
        bad, n, squares = (own[0] for own in self._sums(self._totals))
        size = (n * n / np.where(squares > 0, squares, 1)).round(6)
        # Each signal has half a bad event more than it had, so that no rate is 0.
        rate = (bad / np.where(n > 0, n, 1) * size + 0.5) / (size + 1)
        is_learned = not self._is_given
        correlation, step_size, wander = self._noise.estimate(len(n), is_learned)
        inflation = 1 + is_learned * (step_size - 1).clip(0) * correlation
        upper = wilson(rate, (size + 1) / inflation, _DOUBT_LEVEL)[1]
        is_watched, ones = size >= self.MIN_SIZE, np.ones(len(n))
        tolerance = Tolerance(
            floor=ones * (self.spec.min_change or self.FLOOR),
            relative=ones * 0.2,
            doubt=ones * DOUBT,
            wander=wander,
            creep=self._noise.lately(len(n)) * self.is_provisional,
            correlation=correlation,
            share=self._shares(is_watched),
        )
        tolerance = self._blocks.thinned(self._tolerance(tolerance))
        error, regularity = (upper - rate).clip(0) / DOUBT, self._noise.regularity(len(n))
        return Usual(rate, error, is_watched, size / self.events, regularity, inflation, tolerance)


def _plus(table: Floats, other: Floats | None) -> Floats:
    """Their sum, as wide as the wider. Either may have one step, which then goes to all."""
    if other is None:
        return table
    shape = tuple(map(max, table.shape[1:], other.shape[1:]))
    return padded(table, (len(table), *shape)) + padded(other, (len(other), *shape))


def _added(tables: Tables, more: Mapping[str, Floats]) -> Tables:
    return tables | {name: _plus(table, tables.get(name)) for name, table in more.items()}
