"""A rolling window over exactly the last N pairs (events with a true and a predicted label).

Pairs are numbered from 0 as they arrive. Their counts are cached in *periods*, ranges of numbers of
which about `_PERIODS` span the window. *Tags* are the labels of a multi-label model.
"""

from itertools import pairwise

import numpy as np

from streameval.arrays import Array, Ints
from streameval.counts.bucket import Bucket, Counts, summed
from streameval.counts.indexed import TAG_SIZES, TAGS, IndexedEvents, blank_of
from streameval.counts.remap import Move
from streameval.counts.tables import ROLLING_DETAIL
from streameval.counts.windows.window import Contents, EventCounter, Period, SavedWindow
from streameval.errors import UsageError
from streameval.events.events import Kind
from streameval.events.times import Interval
from streameval.parts import Part

_PERIODS = 20
#: The memory of a `bytes` object, besides its content.
_BYTES_OVERHEAD = 33


class CountWindow:
    """A `Window` that keeps the pairs themselves in a ring buffer, since buckets can't be exact.

    A pair takes 9 bytes; 8 more for a weight, a value or each part of a price, 35 for scores, and
    4 for a segment. With tags, it takes 41 more, and 4 for each tag.
    """

    detail = ROLLING_DETAIL
    holds_predictions = False

    def __init__(self, counter: EventCounter, capacity: int) -> None:
        self._counter, self._capacity = counter, capacity
        #: Pairs ever added. Pair number i sits at i modulo the capacity.
        self._added = 0
        self._ring: dict[str, Array] = {}
        #: The memory of the tags in the ring, where each pair's tags are one `bytes` object.
        self._tag_bytes = 0
        self._version = object()
        self._contents: Contents | None = None
        #: Each period's first pair number maps to (its end, exclusive; its counts).
        self._periods: dict[int, tuple[int, Bucket]] = {}

    def __len__(self) -> int:
        return min(self._added, self._capacity)

    @property
    def nbytes(self) -> int:
        counted = sum(bucket.nbytes for _, bucket in self._periods.values())
        counted += self._tag_bytes + _BYTES_OVERHEAD * len(self) * (TAGS in self._ring)
        return counted + sum(column.nbytes for column in self._ring.values())

    def add(self, events: IndexedEvents, counts: Counts) -> None:
        if events.kind is Kind.PAIRS:
            self._append(events)

    def add_slice(self, counts: Counts, time: float) -> None:
        raise UsageError("a count window needs the order of events, which counts don't keep")

    def correct(self, before: IndexedEvents, after: IndexedEvents, ages: Ints) -> None:
        held = np.flatnonzero(ages <= len(self))
        numbers = self._added - ages[held]
        self._write(numbers, after.take(held))
        for start, (end, _) in list(self._periods.items()):
            if ((start <= numbers) & (numbers < end)).any():
                del self._periods[start]

    def absorb(self, other: "CountWindow", move: Move) -> None:
        if len(other) and len(pairs := move.events(IndexedEvents.of_columns(other._held()))):
            # If `move` has left out some pairs, only those that remain count as ever added.
            self._added += other._added - len(other) if len(pairs) == len(other) else 0
            self._append(pairs)

    def contents(self, now: float) -> Contents:
        if self._contents is None:
            # Only the two periods at the ends have to be counted anew.
            width, first = -(-self._capacity // _PERIODS), self._added - len(self)
            cuts = [first, *range(first - first % width + width, self._added, width), self._added]
            self._periods = {a: (b, self._period_bucket(a, b)) for a, b in pairwise(cuts) if a < b}
            periods = [Period(a + 1, b, part.frozen()) for a, (b, part) in self._periods.items()]
            self._contents = Contents(summed([period.counts for period in periods]), periods)
        return self._contents

    def coverage(self, now: float, observed: Interval) -> float:
        return len(self) / self._capacity

    def buckets(self) -> list[Bucket]:
        """Return no buckets, since its counts are made anew from its pairs."""
        return []

    def dump(self) -> SavedWindow:
        return {"added": int(self._added), "pairs": Part(self._version, self._held)}

    def load(self, saved: SavedWindow) -> None:
        if saved["added"]:
            pairs = IndexedEvents.of_columns(saved["pairs"].read())
            self._added = saved["added"] - len(pairs)
            self._append(pairs)

    def _held(self) -> dict[str, Array]:
        return self._columns(self._added - len(self), self._added)

    def _columns(self, start: int, end: int) -> dict[str, Array]:
        """Return a copy of the pairs whose numbers are in this range."""
        slots = np.arange(start, end) % self._capacity
        columns = {name: column[slots] for name, column in self._ring.items()}
        return columns | _unpacked(columns[TAGS]) if TAGS in columns else columns

    def _append(self, pairs: IndexedEvents) -> None:
        kept = pairs.take(slice(-self._capacity, None))
        self._added += len(pairs)
        self._write(np.arange(self._added - len(kept), self._added), kept)

    def _write(self, numbers: Ints, pairs: IndexedEvents) -> None:
        columns, slots = pairs.columns(), numbers % self._capacity
        if TAGS in columns:
            self._tag_bytes += 4 * len(columns[TAGS]) - sum(map(len, self._column(TAGS)[slots]))
            columns[TAGS] = _packed(columns.pop(TAG_SIZES), columns[TAGS])
        for name in {*columns, *self._ring}:
            self._column(name)[slots] = columns[name] if name in columns else blank_of(name)
        self._version, self._contents = object(), None

    def _column(self, name: str) -> Array:
        """Return a column of the ring, which grows with its pairs up to the capacity."""
        held = self._ring.get(name, ())
        if name not in self._ring or len(held) < len(self):
            self._ring[name] = np.full(min(2 * len(self), self._capacity), blank_of(name))
            self._ring[name][: len(held)] = held
        return self._ring[name]

    def _period_bucket(self, start: int, end: int) -> Bucket:
        if start in self._periods and self._periods[start][0] == end:
            return self._periods[start][1]
        bucket = Bucket(self.detail)
        bucket.add(self._counter.count(IndexedEvents.of_columns(self._columns(start, end))))
        bucket.pack()
        return bucket


def _packed(sizes: Ints, tags: Ints) -> Array:
    data, ends = tags.astype(np.int32).tobytes(), (4 * sizes.cumsum()).tolist()
    return np.fromiter(map(data.__getitem__, map(slice, [0, *ends], ends)), object, len(ends))


def _unpacked(packed: Array) -> dict[str, Array]:
    sizes = np.fromiter(map(len, packed), np.int64, len(packed)) // 4
    return {TAG_SIZES: sizes, TAGS: np.frombuffer(b"".join(packed), np.int32)}
