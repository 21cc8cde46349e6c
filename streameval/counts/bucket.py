"""Adding up tables of counts. Windows, checkpoints and tallies are all made of such sums.

A `Bucket` is a running sum of `Counts`, which are the tables of some events. A table is one of:

| Form | Holds | Is used for |
|---|---|---|
| array | every cell, as float64 | small tables that are being added to, and reading |
| `Sparse` | a list of entries | what a batch adds to a large table |
| `FrozenTable` | an immutable sum of such parts | storage: its size follows the non-zero cells |

In float64, whole numbers are exact up to 9e15. A frozen table keeps them in fewer bytes if it can.
"""

import math
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import reduce
from typing import NamedTuple, TypedDict

import numpy as np

from streameval.arrays import Array, Floats, Ints, groups, padded
from streameval.counts.tables import EVENTS, Detail, TableSpec, table_named
from streameval.parts import Part

#: A table of up to this many cells is quicker to handle as an array.
SMALL = 4096
#: The memory that Python takes for an array and its holder, besides the data.
OVERHEAD_BYTES = 200
#: A `FrozenTable` with more parts is merged, since reading it takes time for each part.
_MAX_PARTS = 64
#: A large `FrozenTable` may always grow by this much before it is merged.
_SLACK_BYTES = 1 << 20
#: A table is made dense to find its non-zero cells if it has at most so many cells for each entry.
_CELLS_PER_ENTRY = 16
#: What is left of a cell after a subtraction is a rounding error if it is a smaller share of it.
_ROUNDING = 1e-11
#: `Bucket.pack` skips tables with fewer cells than this, where it would save next to nothing.
_WORTH_PACKING = 128
Shape = tuple[int, ...]


class Sparse(NamedTuple):
    """A table as a list of entries, in which a position may repeat."""

    shape: Shape
    #: The position of each entry, in row-major order.
    places: Array
    #: The value of each entry, of any numeric type.
    values: Array


_Part = Array | Sparse


class FrozenTable:
    """An immutable table, kept as a list of parts that are merged only when that is worth the time.

    It never changes, so snapshots and checkpoints share it and copy nothing.

    >>> one = Sparse((1000, 1000), np.array([7]), np.array([1.0]))
    >>> table = FrozenTable.of(one).plus(one).merged()
    >>> float(dense(table)[0, 7]), table.nbytes < 1000
    (2.0, True)
    """

    __slots__ = ("_merged_bytes", "nbytes", "parts", "shape")

    def __init__(self, shape: Shape, parts: Sequence[_Part], merged_bytes: int = 0) -> None:
        """`merged_bytes` is the size that the table had when its parts were last merged."""
        self.shape, self.parts, self._merged_bytes = shape, parts, merged_bytes
        self.nbytes = sum(map(size_of, parts))

    @classmethod
    def of(cls, *tables: "Table") -> "FrozenTable":
        """Return the sum of some tables, which nobody may change afterwards."""
        if len(tables) == 1 and isinstance(tables[0], FrozenTable):
            return tables[0]
        parts = [part for table in tables for part in _parts(table)]
        return cls(common_shape(*tables), parts)

    def plus(self, table: "Table") -> "FrozenTable":
        total = FrozenTable(
            common_shape(self, table), (*self.parts, *_parts(table)), self._merged_bytes
        )
        # Merging only when the size has doubled keeps its cost proportional to what is added.
        slack = min(8 * math.prod(total.shape), _SLACK_BYTES)
        has_doubled = total.nbytes > self._merged_bytes + max(self._merged_bytes, slack)
        return total.merged() if has_doubled or len(total.parts) > _MAX_PARTS else total

    def merged(self) -> "FrozenTable":
        """Return the same table in the fewest bytes."""
        if self.nbytes == self._merged_bytes:
            return self
        parts = _smallest(self)
        return FrozenTable(self.shape, parts, sum(map(size_of, parts)))


Table = Floats | Sparse | FrozenTable


def size_of(table: Table) -> int:
    """Return the bytes of memory that a table takes."""
    if isinstance(table, Sparse):
        return 2 * OVERHEAD_BYTES + table.places.nbytes + table.values.nbytes
    return table.nbytes if isinstance(table, FrozenTable) else OVERHEAD_BYTES + table.nbytes


def deep_size(holder: object, seen: set[int] | None = None) -> int:
    """Return the bytes of all the tables that an object refers to."""
    seen = set() if seen is None else seen
    if id(holder) in seen:
        return 0
    seen.add(id(holder))
    if isinstance(holder, np.ndarray | FrozenTable):
        return size_of(holder)
    if isinstance(holder, dict):
        return sum(deep_size(part, seen) for part in holder.values())
    if isinstance(holder, list | tuple) and holder and not isinstance(holder[0], str):
        return sum(deep_size(part, seen) for part in holder)
    return sum(deep_size(part, seen) for part in getattr(holder, "__dict__", {}).values())


def common_shape(*tables: Table) -> Shape:
    return tuple(map(max, zip(*{table.shape for table in tables}, strict=True)))


def dense(table: Table) -> Floats:
    """Return a table as an array, without a copy if it is one already."""
    return table if isinstance(table, np.ndarray) else add_to(np.zeros(table.shape), table)


def sparse(table: Table) -> Sparse:
    """Return a table as a list of entries, without adding up those at the same position."""
    if isinstance(table, Sparse):
        return table
    if isinstance(table, np.ndarray):
        places = np.flatnonzero(table != 0)
        return Sparse(table.shape, places, table.ravel()[places])
    parts = list(map(sparse, table.parts))
    places = np.concatenate([_places_in(table.shape, part) for part in parts], dtype=np.int64)
    values = np.concatenate([part.values for part in parts], dtype=np.float64)
    return Sparse(table.shape, places, values)


def filled(table: Table) -> Sparse:
    """Return the cells that aren't zero, each once and in order."""
    if isinstance(table, np.ndarray):
        return sparse(table)
    entries = sum(len(p.places) if isinstance(p, Sparse) else p.size for p in _parts(table))
    if math.prod(table.shape) <= _CELLS_PER_ENTRY * entries:
        return sparse(dense(table))
    shape, places, values = sparse(table)
    places, which = np.unique(places, return_inverse=True)
    sums = np.bincount(which, values).astype(np.float64)
    return Sparse(shape, places[sums != 0], sums[sums != 0])


def add_to(total: Floats, table: Table) -> Floats:
    """Add a table in place to `total`, which must be large enough, and return `total`."""
    if isinstance(table, np.ndarray):
        corner = total if table.shape == total.shape else total[tuple(map(slice, table.shape))]
        corner += table
    elif isinstance(table, Sparse):
        values = table.values.astype(np.float64, copy=False)
        np.add.at(total.ravel(), _places_in(total.shape, table), values)
    else:
        for part in table.parts:
            add_to(total, part)
    return total


def subtracted(total: Table, table: Table) -> Sparse:
    """Subtract a table that was added before. Rounding errors in emptied cells become exactly 0."""
    shape = common_shape(total, table)
    entries = filled(FrozenTable(shape, _parts(total)))
    gone = filled(FrozenTable(shape, _parts(table)))
    _, in_total, in_gone = np.intersect1d(entries.places, gone.places, return_indices=True)
    rest = entries.values[in_total] - gone.values[in_gone]
    entries.values[in_total] = np.where(rest < _ROUNDING * gone.values[in_gone], 0, rest)
    return entries


def unstacked(table: Table) -> Iterator[tuple[int, Table]]:
    """Split a table along its first axis. Yield the index and the table of each non-empty part.

    Large parts of whole numbers come compacted, since that is far quicker for all at once.
    """
    shape = table.shape[1:]
    size = math.prod(shape)
    if size < _WORTH_PACKING:
        array = dense(table)
        for index in np.flatnonzero(array.reshape(-1, size).any(axis=1)).tolist():
            yield index, array[index]
        return
    _, places, values = filled(table)
    values = narrowed(values)
    for index, rows in groups(places // size):
        part = _smaller_form(shape, places[rows] - index * size, values[rows].copy())
        yield index, FrozenTable(shape, [part], 0 if values.dtype.kind == "f" else size_of(part))


def narrowed(values: Array) -> Array:
    """Return the values in the smallest type that holds them, if all are whole numbers."""
    largest = values.max(initial=0)
    if largest < 2**32 and values.min(initial=0) >= 0 and (values == np.rint(values)).all():
        return values.astype(np.min_scalar_type(int(largest)))
    return values


def _parts(table: Table) -> Sequence[_Part]:
    return table.parts if isinstance(table, FrozenTable) else (table,)


def _places_in(shape: Shape, table: Sparse) -> Ints:
    """Return the row-major positions that a table's entries have in a larger `shape`."""
    if table.shape[1:] == shape[1:] or not len(table.places):
        return table.places
    if len(shape) == 2:  # Each row before an entry has become longer.
        places = table.places.astype(np.int64)
        return places + places // table.shape[1] * (shape[1] - table.shape[1])
    return np.ravel_multi_index(np.unravel_index(table.places, table.shape), shape)


def _smallest(table: Table) -> tuple[_Part, ...]:
    """Split a table into compact parts: whole numbers, and fractions, which need eight bytes."""
    shape, places, values = filled(table)
    is_whole = (values == np.rint(values)) & (values < 2**32)
    whole = narrowed(values[is_whole])
    parts = [_smaller_form(shape, places[is_whole], whole)] if len(whole) else []
    if len(whole) < len(values) or not parts:
        parts.append(_smaller_form(shape, places[~is_whole], values[~is_whole]))
    return tuple(parts)


def _smaller_form(shape: Shape, places: Ints, values: Array) -> _Part:
    size = math.prod(shape)
    entries = Sparse(shape, places.astype(np.min_scalar_type(size)), values)
    if size_of(entries) < OVERHEAD_BYTES + size * values.itemsize:
        return entries
    array = np.zeros(shape, values.dtype)
    array.ravel()[places] = values
    return array


class Counts(NamedTuple):
    """The tables of some events. A table that is absent is empty, unless it was dropped."""

    tables: Mapping[TableSpec, Table]
    #: The tables that were too large to keep. Any sum that includes these counts lacks them too.
    dropped: frozenset[TableSpec] = frozenset()

    @property
    def pairs(self) -> int:
        """The number of counted events that have both a true and a predicted label."""
        table = self.tables.get(EVENTS)
        return 0 if table is None else int(dense(table)[0])

    def table(self, spec: TableSpec) -> Table | None:
        """Return a table or, if it is absent, the one that stands in for it."""
        return self.tables.get(spec, self.tables.get(spec.stand_in or spec))

    def only(self, specs: Iterable[TableSpec]) -> "Counts":
        return Counts({spec: self.tables[spec] for spec in specs if spec in self.tables})


def summed(parts: Sequence[Counts]) -> Counts:
    """Return the sum of frozen counts. It takes no memory: a table is added up when it is read."""
    dropped = frozenset[TableSpec]().union(*(part.dropped for part in parts))
    return Counts(_Sums(parts, dropped), dropped)


class _Sums(Mapping[TableSpec, Table]):
    """The tables of a sum of counts, each of which is put together when it is looked up."""

    def __init__(self, parts: Sequence[Counts], dropped: frozenset[TableSpec]) -> None:
        self._parts, self._dropped = parts, dropped

    def __getitem__(self, spec: TableSpec) -> Table:
        if spec not in self:
            raise KeyError(spec)
        found = [table for part in self._parts if (table := part.table(spec)) is not None]
        arrays = [t for t in found if isinstance(t, np.ndarray) and t.shape == found[0].shape]
        if len(arrays) == len(found):
            return reduce(np.add, arrays)
        return FrozenTable.of(*found)

    def __contains__(self, spec: object) -> bool:
        return spec not in self._dropped and any(spec in part.tables for part in self._parts)

    def __iter__(self) -> Iterator[TableSpec]:
        return iter({spec for part in self._parts for spec in part.tables} - self._dropped)

    def __len__(self) -> int:
        return sum(1 for _ in self)


class SavedCounts(TypedDict):
    """The stored form of a bucket, with its tables by their stored names."""

    tables: dict[str, FrozenTable]
    dropped: list[str]


class Bucket:
    """A running sum of counts. Its tables grow as classes appear, or are dropped if too large."""

    def __init__(self, detail: Detail) -> None:
        self._detail = detail
        self._tables: dict[TableSpec, Floats | FrozenTable] = {}
        self._dropped: frozenset[TableSpec] = frozenset()
        #: A token that is replaced on each change, so that a checkpoint can skip the unchanged.
        self._version = object()
        #: The last result of `frozen`. It shares the tables, so they are copied before any change.
        self._frozen: Counts | None = None
        self._nbytes: int | None = None

    @property
    def counts(self) -> Counts:
        """The current counts. They are not a copy, so use them before the bucket changes."""
        return Counts(self._tables, self._dropped)

    @property
    def is_empty(self) -> bool:
        return not self._tables

    @property
    def nbytes(self) -> int:
        if self._nbytes is None:
            self._nbytes = 4 * OVERHEAD_BYTES + sum(map(size_of, self._tables.values()))
        return self._nbytes

    def add(self, counts: Counts) -> None:
        """Add counts. Their large tables may be kept without a copy, so nobody may change them."""
        self._begin_change()
        if not counts.dropped <= self._dropped:
            self.drop(counts.dropped)
        for spec, table in self._with_stand_ins(counts.tables).items():
            total = self._tables.get(spec)
            if isinstance(total, np.ndarray) and total.shape == table.shape:
                add_to(total, table)
            elif self._keeps(spec, table):
                self._tables[spec] = _plus(total, table)

    def subtract(self, counts: Counts) -> None:
        """Subtract counts that were added before."""
        self._begin_change()
        for spec, table in self._with_stand_ins(counts.tables).items():
            if self._keeps(spec, table) and spec in self._tables:
                self._tables[spec] = _plus(None, subtracted(self._tables[spec], table))

    def drop(self, specs: Collection[TableSpec]) -> None:
        self._begin_change()
        self._dropped = self._dropped.union(specs)
        for spec in specs:
            self._tables.pop(spec, None)

    def drop_details(self) -> None:
        if details := [spec for spec in self._tables if spec.is_detail]:
            self.drop(details)

    def pack(self) -> None:
        """Compact the tables, for a bucket that is unlikely to get more counts."""
        self._tables = {
            spec: FrozenTable.of(table).merged()
            if math.prod(table.shape) >= _WORTH_PACKING
            else table
            for spec, table in self._tables.items()
        }
        self._frozen = self._frozen and self.counts
        self._nbytes = None

    def frozen(self) -> Counts:
        """Return counts that later changes don't touch: the same object until the next change."""
        if self._frozen is None:
            self._frozen = self.counts
        return self._frozen

    def dump(self) -> Part[SavedCounts]:
        return Part(self._version, self._saved)

    def load(self, part: Part[SavedCounts]) -> None:
        """Restore saved counts into a new bucket."""
        saved = part.read()
        self._tables = {table_named(name): table for name, table in saved["tables"].items()}
        self._dropped = frozenset(map(table_named, saved["dropped"]))

    def _saved(self) -> SavedCounts:
        tables, dropped = self.frozen()
        return {
            "tables": {spec.stored_name: FrozenTable.of(table) for spec, table in tables.items()},
            "dropped": sorted(spec.stored_name for spec in dropped),
        }

    def _begin_change(self) -> None:
        if self._frozen is not None:
            self._tables = {spec: _unshared(table) for spec, table in self._tables.items()}
        self._version, self._frozen, self._nbytes = object(), None, None

    def _keeps(self, spec: TableSpec, table: Table) -> bool:
        """Tell whether a table is kept, after dropping it if it has become too large."""
        classes = table.shape[spec.class_axes[0]] - 1 if spec.class_axes else 0
        if spec not in self._dropped and not spec.is_kept(self._detail, classes):
            self.drop([spec])
        return spec not in self._dropped

    def _with_stand_ins(self, tables: Mapping[TableSpec, Table]) -> Mapping[TableSpec, Table]:
        """Where the bucket or `tables` lacks a table, fill it in from `TableSpec.stand_in`."""
        kept = self._tables
        if kept.keys() == tables.keys():
            return tables
        for spec in kept.keys() ^ tables.keys():
            if spec.stand_in is None or spec in self._dropped:
                continue
            if spec not in tables and spec.stand_in in tables:
                tables = {**tables, spec: tables[spec.stand_in]}
            elif spec not in kept and spec.stand_in in kept:
                kept[spec] = _unshared(kept[spec.stand_in])
        return tables


def _plus(total: Floats | FrozenTable | None, table: Table) -> Floats | FrozenTable:
    if total is None and isinstance(table, FrozenTable):
        return table
    if math.prod(table.shape) <= SMALL and (total is None or math.prod(total.shape) <= SMALL):
        return add_to(padded(None if total is None else dense(total), table.shape), table)
    return FrozenTable.of(table) if total is None else FrozenTable.of(total).plus(table)


def _unshared(table: Floats | FrozenTable) -> Floats | FrozenTable:
    return table if isinstance(table, FrozenTable) else table.copy()
