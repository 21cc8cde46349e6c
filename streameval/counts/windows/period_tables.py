"""Tables of counts that have one more axis, for the recent hours or days.

Each period has a *slot*, which is its index on that axis. An expired period gives its slot to a new
one. Hundreds of periods thus take a few arrays, and one addition counts a batch into all of them.
"""

import math
from typing import NamedTuple, TypedDict

import numpy as np

from streameval.arrays import Bools, Floats, Ints
from streameval.counts.bucket import Bucket, Counts, FrozenTable, SavedCounts, Sparse, Table, sparse
from streameval.counts.remap import IndexMap, Move
from streameval.counts.tables import Detail, TableSpec
from streameval.counts.windows.calendar import Calendar
from streameval.events.times import NEVER, Interval
from streameval.parts import Part

#: Any table becomes one by period as if it were split by a segment of this name, which none has.
PERIOD = "\n"
#: This stands for the slot of a time that is too old to be kept.
EXPIRED = -1
_ANY_SIZE = Detail(matrix_classes=2**31, has_fine_segments=True)
#: The tables are compacted once they have grown by this share, and by this many bytes.
_GROWTH, _GROWTH_BYTES = 0.1, 8000


class SavedPeriodTables(TypedDict):
    """The stored form of `PeriodTables`."""

    starts: Floats
    ends: Floats
    counts: Part[SavedCounts]


class FrozenPeriods(NamedTuple):
    """The tables at one moment, and by slot when each period starts and ends."""

    #: Both are infinite for a free slot.
    starts: Floats
    ends: Floats
    counts: Counts

    def slots(self) -> Ints:
        """List the slots that are in use, the oldest period first."""
        return self.starts.argsort()[: np.count_nonzero(self.starts < math.inf)]


class PeriodTables:
    """Keeps counts by the periods of a calendar, back to so many `seconds` before the newest."""

    def __init__(self, calendar: Calendar, seconds: int, slots: int) -> None:
        self.calendar, self._seconds = calendar, seconds
        #: Periods that start within this time range never expire.
        self.pinned = NEVER
        #: These two are replaced and never changed, since snapshots share them.
        self.starts = self.ends = np.full(slots, math.inf)
        self._bucket, self._packed_bytes = Bucket(_ANY_SIZE), 0

    @property
    def nbytes(self) -> int:
        return self._bucket.nbytes + 2 * self.starts.nbytes

    def slots_of(self, times: Floats) -> Ints:
        """Return each time's slot or `EXPIRED`, after making room for any new periods."""
        slots = self._find(times)
        if (is_new := slots == EXPIRED).any():
            numbers = np.unique(self.calendar.numbers(times[is_new])).tolist()
            self._open([self.calendar.period(number) for number in numbers])
            return self._find(times)
        return slots

    def add(self, counts: Counts) -> None:
        self._bucket.add(counts)
        if self._bucket.nbytes > (1 + _GROWTH) * self._packed_bytes + _GROWTH_BYTES:
            self._pack()

    def subtract(self, counts: Counts) -> None:
        self._bucket.subtract(counts)
        self._pack()

    def absorb(self, other: "PeriodTables", move: Move) -> None:
        """Add all that another has. Its periods keep their edges, if this one has none yet."""
        theirs, size = other.frozen(), len(self.starts)
        counts = move.with_segment(PERIOD, size).counts(theirs.counts)
        if self.starts.min() == math.inf:
            self.starts, self.ends = theirs.starts, theirs.ends
        elif len(used := theirs.slots()):
            targets = np.full(size, EXPIRED)
            targets[used] = self.slots_of((theirs.starts[used] + theirs.ends[used]) / 2)
            counts = _moved(counts, targets)
        self._bucket.add(counts)
        self._pack()

    def resume_dropped(self) -> None:
        """Count into the dropped tables again, which then lack all that came before."""
        counts, self._bucket = self._bucket.frozen(), Bucket(_ANY_SIZE)
        self._bucket.add(Counts(counts.tables))

    def forget_older_half(self) -> None:
        slots = self.frozen().slots()
        slots = slots[~self._is_pinned(self.starts[slots])]
        self._free(np.isin(np.arange(len(self.starts)), slots[: len(slots) // 2]))

    def frozen(self) -> FrozenPeriods:
        return FrozenPeriods(self.starts, self.ends, self._bucket.frozen())

    def dump(self) -> SavedPeriodTables:
        return {"starts": self.starts, "ends": self.ends, "counts": self._bucket.dump()}

    def load(self, saved: SavedPeriodTables) -> None:
        self.starts, self.ends = saved["starts"], saved["ends"]
        self._bucket.load(saved["counts"])

    def _find(self, times: Floats) -> Ints:
        order = self.starts.argsort()
        slots = order.take(self.starts[order].searchsorted(times, "right") - 1)
        return np.where((self.starts[slots] <= times) & (times < self.ends[slots]), slots, EXPIRED)

    def _is_pinned(self, starts: Floats | float) -> Bools:
        return np.asarray((starts >= self.pinned.start) & (starts < self.pinned.end))

    def _open(self, periods: list[Interval]) -> None:
        """Give slots to those of some new periods, oldest first, that are recent enough."""
        newest = self.ends.max(where=self.ends < math.inf, initial=periods[-1].end)

        def is_kept(start: Floats | float, end: Floats | float) -> Bools:
            return np.asarray(self._is_pinned(start) | (end > newest - self._seconds))

        self._free(~is_kept(self.starts, self.ends))
        starts, ends = self.starts.copy(), self.ends.copy()
        for start, end in periods:
            # After a change of the time zone, a period ends where an earlier zone's begins.
            start = ends.max(where=(starts <= start) & (ends < math.inf), initial=start)
            end = starts.min(where=starts >= start, initial=end)
            if start < end and is_kept(start, end) and starts[slot := starts.argmax()] == math.inf:
                starts[slot], ends[slot] = start, end
        self.starts, self.ends = starts, ends

    def _free(self, is_gone: Bools) -> None:
        if not is_gone.any():
            return
        self.starts, self.ends = np.where(is_gone, math.inf, [self.starts, self.ends])
        counts, self._bucket = self._bucket.frozen(), Bucket(_ANY_SIZE)
        self._bucket.add(_moved(counts, np.where(is_gone, EXPIRED, np.arange(len(is_gone)))))
        self._pack()

    def _pack(self) -> None:
        self._bucket.pack()
        self._packed_bytes = self._bucket.nbytes


def _moved(counts: Counts, targets: Ints) -> Counts:
    """Move each slot's counts to its target, or leave them out if that is `EXPIRED`."""

    def moved(spec: TableSpec, table: Table) -> Table:
        axis = 0 if spec.segment in (None, PERIOD) else 1
        shape, places, values = sparse(table)
        is_kept = targets[places // math.prod(shape[axis + 1 :]) % len(targets)] != EXPIRED
        kept = Sparse(shape, places[is_kept], values[is_kept])
        return IndexMap(targets, len(targets)).moved(kept, axis)

    tables = {spec: moved(spec, table) for spec, table in counts.tables.items()}
    return Counts(tables, counts.dropped)


def in_slot(table: Table, slot: int, slots: int) -> Table:
    """Make a table by period from the table of one period."""
    shape, places, values = sparse(table)
    return Sparse((slots, *shape), places.astype(np.int64) + slot * math.prod(shape), values)


def of_slot(table: Table, slot: int) -> FrozenTable:
    """Take the table of one period out of a table by period."""
    parts: list[Floats | Sparse] = []
    for part in FrozenTable.of(table).parts:
        if isinstance(part, Sparse):
            size = math.prod(part.shape[1:])
            rows = np.flatnonzero((part.places >= slot * size) & (part.places < (slot + 1) * size))
            parts.append(Sparse(part.shape[1:], part.places[rows] - slot * size, part.values[rows]))
        else:
            parts.append(part[slot])
    return FrozenTable(table.shape[1:], parts)
