"""A model's counts by the time of the prediction: hours for two weeks, and days for 400.

A late label, or a correction of one, is counted in the period of its prediction. A period keeps the
tables that a segment's value does, and is not split by segments itself.
"""

from collections.abc import Iterator
from dataclasses import replace
from datetime import tzinfo
from typing import Literal, NamedTuple, TypedDict

import numpy as np

from streameval.counts.bucket import Bucket, Counts, SavedCounts, summed
from streameval.counts.indexed import IndexedEvents
from streameval.counts.remap import Move
from streameval.counts.tables import PERIOD_DETAIL, Sizes, TableSpec, table_named
from streameval.counts.windows.calendar import DAY, HOUR, Calendar
from streameval.counts.windows.period_tables import (
    EXPIRED,
    PERIOD,
    FrozenPeriods,
    PeriodTables,
    SavedPeriodTables,
    in_slot,
    of_slot,
)
from streameval.counts.windows.window import EventCounter, Period
from streameval.events.times import NEVER, Interval
from streameval.parts import Part

Every = Literal["1h", "1d"]
KEPT_HOURS, KEPT_DAYS = 14 * 24, 400
#: These are for the periods that summer time or a change of zone has shortened.
SPARE_SLOTS = 4


class SavedHistory(TypedDict):
    """The stored form of a `History`."""

    periods: dict[Every, Part[SavedPeriodTables]]
    hour: tuple[float, float]
    of_hour: Part[SavedCounts]


class FrozenHistory(NamedTuple):
    """A history at one moment. The counts of the newest hour are not yet among the `periods`."""

    periods: dict[Every, FrozenPeriods]
    hour: Period

    def periods_of(self, every: Every, since: float) -> Iterator[Period]:
        """Yield the periods that end after `since`, oldest first."""
        slots, ends = self.periods[every].slots(), self.periods[every].ends
        return (self.period(every, slot) for slot in slots[ends[slots] > since].tolist())

    def period(self, every: Every, slot: int) -> Period:
        starts, ends, (tables, dropped) = self.periods[every]
        counts = Counts(
            {table_named(spec.name): of_slot(table, slot) for spec, table in tables.items()},
            frozenset(table_named(spec.name) for spec in dropped),
        )
        if starts[slot] <= self.hour.start < ends[slot]:
            counts = summed([counts, self.hour.counts])
        return Period(starts.item(slot), ends.item(slot), counts)


class History:
    """Counts events by the hour and by the day in which they were predicted."""

    def __init__(self, counter: EventCounter, zone: tzinfo) -> None:
        self._counter = counter
        hours, days = Calendar(HOUR, zone=zone), Calendar(DAY, zone=zone)
        self._periods: dict[Every, PeriodTables] = {
            "1h": PeriodTables(hours, KEPT_HOURS * HOUR, KEPT_HOURS + SPARE_SLOTS),
            "1d": PeriodTables(days, KEPT_DAYS * DAY, KEPT_DAYS + SPARE_SLOTS),
        }
        #: Most batches lie in the newest hour. Its counts are kept apart, so that they are quick to
        #: add to, and so that a checkpoint needn't write all the others again.
        self._hour, self._of_hour = NEVER, Bucket(PERIOD_DETAIL)
        #: This object is replaced whenever the `_periods` change.
        self._version = object()

    @property
    def nbytes(self) -> int:
        return self._of_hour.nbytes + sum(tables.nbytes for tables in self._periods.values())

    def add(self, events: IndexedEvents, counts: Counts) -> None:
        """Add a batch. `counts` are its tables."""
        times = events.prediction_times
        first, last = events.interval if times is events.time else (times.min(), times.max())
        self._move_on_to(last)
        if self._hour.start <= first and last < self._hour.end:
            self._of_hour.add(_kept(counts))
            return
        self._version = object()
        for tables in self._periods.values():
            tables.add(self._count_by_period(events, tables))

    def add_slice(self, counts: Counts, time: float) -> None:
        """Add a worker's counts, whose events all lie in the hour of this time."""
        self._move_on_to(time)
        if self._hour.start <= time < self._hour.end:
            self._of_hour.add(_kept(counts))
        else:
            self._add_to_periods(_kept(counts), time)

    def correct(self, before: IndexedEvents, after: IndexedEvents) -> None:
        self._add_hour_to_periods()
        self._version = object()
        for tables in self._periods.values():
            tables.add(self._count_by_period(after, tables))
            tables.subtract(self._count_by_period(before, tables))

    def absorb(self, other: "History", move: Move) -> None:
        for every, tables in self._periods.items():
            tables.absorb(other._periods[every], move)
        self._version = object()
        if not other._of_hour.is_empty:
            self.add_slice(move.counts(other._of_hour.frozen()), other._hour.start)

    def shorten(self) -> None:
        """Forget the older half of the hours and of the days, to save memory."""
        for tables in self._periods.values():
            tables.forget_older_half()
        self._version = object()

    def frozen(self) -> FrozenHistory:
        periods = {every: tables.frozen() for every, tables in self._periods.items()}
        return FrozenHistory(periods, Period(*self._hour, self._of_hour.frozen()))

    def dump(self) -> SavedHistory:
        periods = {every: Part(self._version, each.dump) for every, each in self._periods.items()}
        return {"periods": periods, "hour": self._hour, "of_hour": self._of_hour.dump()}

    def load(self, saved: SavedHistory) -> None:
        for every, part in saved["periods"].items():
            self._periods[every].load(part.read())
        self._hour = Interval(*saved["hour"])
        self._of_hour.load(saved["of_hour"])

    def _move_on_to(self, time: float) -> None:
        """Make the hour of this time the newest, if it is later than the newest so far."""
        if time < self._hour.end:
            return
        self._add_hour_to_periods()
        starts, ends = [], []
        for tables in self._periods.values():
            slot = tables.slots_of(np.array([time])).item()
            starts.append(tables.starts.item(slot))
            ends.append(tables.ends.item(slot))
        self._hour, self._version = Interval(max(starts), min(ends)), object()

    def _add_hour_to_periods(self) -> None:
        if not self._of_hour.is_empty:
            self._add_to_periods(self._of_hour.frozen(), self._hour.start)
            self._of_hour = Bucket(PERIOD_DETAIL)

    def _add_to_periods(self, counts: Counts, time: float) -> None:
        self._version = object()
        dropped = frozenset(spec.by(PERIOD) for spec in counts.dropped)
        for tables in self._periods.values():
            if (slot := tables.slots_of(np.array([time])).item()) != EXPIRED:
                size, given = len(tables.starts), counts.tables.items()
                by_period = {spec.by(PERIOD): in_slot(table, slot, size) for spec, table in given}
                tables.add(Counts(by_period, dropped))

    def _count_by_period(self, events: IndexedEvents, tables: PeriodTables) -> Counts:
        slots = tables.slots_of(events.prediction_times)
        if not len(rows := np.flatnonzero(slots != EXPIRED)):
            return Counts({})
        sizes = Sizes(events.sizes.classes, {PERIOD: len(tables.starts)})
        events = replace(events, sizes=sizes, segments={PERIOD: slots})
        counts = self._counter.count(events if len(rows) == len(slots) else events.take(rows))
        whole = _kept(counts)
        by_period = {spec.by(PERIOD): counts.tables[spec.by(PERIOD)] for spec in whole.tables}
        return Counts(by_period, frozenset(spec.by(PERIOD) for spec in whole.dropped))


def _kept(counts: Counts) -> Counts:
    """Pick the tables that a period has. A matrix of many classes is marked as dropped."""

    def is_wanted(spec: TableSpec) -> bool:
        return spec.segment is None and spec.can_be_split

    tables = {spec: table for spec, table in counts.tables.items() if is_wanted(spec)}
    dropped = set(filter(is_wanted, counts.dropped))
    for spec, table in tables.items():
        if spec.class_axes and not spec.is_kept(PERIOD_DETAIL, table.shape[spec.class_axes[0]] - 1):
            dropped.add(spec)
    return Counts({spec: tables[spec] for spec in tables.keys() - dropped}, frozenset(dropped))
