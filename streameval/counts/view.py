"""Read-only access to frozen counts, with classes in report order. Metrics read counts this way.

A view covers all events, or those with one value of a segment (an attribute such as a region). A
*stack* covers all values of a segment at once: its tables have one more axis, the last, with a
*layer* for each value. Reading a stack takes hardly longer than reading one layer. The periods of a
window can be read as a stack too.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from streameval.arrays import Floats, Ints, distinct, padded
from streameval.caveat import Withheld
from streameval.counts.bucket import SMALL, Counts, Sparse, add_to, dense, filled, narrowed, summed
from streameval.counts.tables import EVENTS, FULL_DETAIL, Detail, Sizes, TableSpec
from streameval.events.events import Kind

#: A segment's table with more cells is never made dense as a whole.
_DENSE_CELLS = 1 << 18
#: In each result of `CountsView.batches`, layers times classes is at most this.
_BATCH_CELLS = 20_000


@dataclass(frozen=True)
class Layout:
    """What the indices of a model's tables stand for at one moment, and its all-time counts."""

    #: The class names in report order, and for each its index in the tables.
    classes: list[str]
    order: Ints
    #: For each segment's name, that segment's values in the order of their indices.
    values: Mapping[str, Sequence[str]]
    #: The model's all-time counts.
    total: Counts
    #: False while the scores seem to be for a positive class that the model doesn't have.
    trusts_scores: bool
    #: Classes such as `NA` that may really mean "no value", unless a setting has settled that.
    words_for_nothing: frozenset[str] = frozenset()
    #: The axes (classes, or a segment) that have had names evicted at a cardinality limit.
    evicted: frozenset[str] = frozenset()

    @cached_property
    def size(self) -> int:
        return int(self.order.max(initial=0)) + 1

    def without_segments(self) -> "Layout":
        return replace(self, values={})

    @cached_property
    def segments(self) -> dict[str, dict[str, int]]:
        """Map each segment to {value: index}, sorted by value, for the values that have events."""
        used: dict[str, set[int]] = {name: set() for name in self.values}
        for spec, table in self.total.tables.items():
            if spec.segment in used and (
                spec.kind is not Kind.PAIRS or spec is EVENTS.by(spec.segment)
            ):
                shape, places, _ = filled(table)
                used[spec.segment].update(distinct(places // math.prod(shape[1:])).tolist())
        return {
            name: dict(sorted((self.values[name][index], index) for index in indices))
            for name, indices in used.items()
        }


@dataclass(frozen=True)
class CountsView:
    """The counts of one window, or of a part of it, as arrays that are ready for metrics."""

    counts: Counts
    layout: Layout
    detail: Detail
    #: The metrics that a diagnostic withholds. Their tables read as if they were not kept.
    withheld: frozenset[Withheld] = frozenset()
    #: A segment's name and one value's index (an array for a stack). None covers all events.
    _within: tuple[str, int | Ints] | None = None
    #: Small tables, and those that the views of a segment's values share, are added up only once.
    _cache: dict[TableSpec, Floats | None] = field(default_factory=dict)
    #: The sorted non-zero cells of a segment's large tables, which those views share too.
    _entries: dict[TableSpec, Sparse] = field(default_factory=dict)
    #: The counts of each layer, for a stack that is not of a segment. `counts` is their sum.
    _parts: Sequence[Counts] = ()

    @property
    def classes(self) -> list[str]:
        return self.layout.classes

    @cached_property
    def pairs(self) -> int:
        table = self.get(EVENTS)
        return 0 if table is None else int(table.sum())

    @property
    def depth(self) -> tuple[int, ...]:
        """The shape that a stack adds to each table. It is empty for any other view."""
        if self._parts:
            return (len(self._parts),)
        return np.shape(self._within[1]) if self._within else ()

    def has(self, spec: TableSpec) -> bool:
        return self.keeps(spec) and self._split_spec(spec) in self.counts.tables

    def keeps(self, spec: TableSpec) -> bool:
        """Tell whether a table is neither withheld nor dropped, so that absent means empty."""
        if spec.of_scores and ("scores" in self.withheld or not self.layout.trusts_scores):
            return False
        if "all" in self.withheld and spec.kind is Kind.PAIRS and spec is not EVENTS:
            return False
        split = self._split_spec(spec)
        classes = self.layout.size - 1 if split.class_axes else 0
        return split.is_kept(self.detail, classes) and split not in self.counts.dropped

    def get(self, spec: TableSpec) -> Floats | None:
        """Return a table with its classes in the order of `classes`, or None if it is absent."""
        read = self._segment_part if self._within else self._dense
        if not self.keeps(spec) or (found := read(self._split_spec(spec))) is None:
            return None
        table = np.moveaxis(found, 0, -1) if self.depth else found
        if spec.class_axes:
            table = padded(table, spec.shape(Sizes(self.layout.size, {})) + self.depth)
        for axis in spec.class_axes:
            table = table.take(self.layout.order, axis)
        return table

    def get_or_zeros(self, spec: TableSpec) -> Floats:
        table = self.get(spec)
        if table is None:
            return np.zeros(spec.shape(Sizes(len(self.classes), {})) + self.depth)
        return table

    def used_bins(self, spec: TableSpec) -> tuple[Ints, Floats] | None:
        """For a wide histogram, return the indices of its non-empty bins and their columns."""
        if not self.has(spec):
            return None
        split = self._split_spec(spec)
        entries = self._entries.get(split) or filled(self.counts.tables[split])
        shape, places, values = entries
        rows, width = shape[-2:]
        if self._within:
            self._entries[split], first = entries, int(self._within[1]) * rows * width
            layer = slice(*places.searchsorted([first, first + rows * width]))
            places, values = places[layer] - first, values[layer]
        used = distinct(places % width)
        table = np.zeros((rows, len(used)))
        table[places // width, used.searchsorted(places % width)] = values
        return used, table

    def of(self, counts: Counts) -> "CountsView":
        """Return the same view of other counts."""
        return replace(self, counts=counts, _cache={}, _entries={})

    def without(self, withheld: frozenset[Withheld]) -> "CountsView":
        """Return the same counts with some metrics withheld. The number of events stays known."""
        if "all" not in withheld:
            return replace(self, withheld=withheld)
        layout = replace(
            self.layout, classes=[], order=self.layout.order[:0], words_for_nothing=frozenset()
        )
        return replace(self, layout=layout, withheld=withheld | {"scores"})

    def all_time(self) -> "CountsView":
        """Return a view of all that the whole model has ever counted."""
        return CountsView(self.layout.total, self.layout, FULL_DETAIL)

    def stack(self, segment: str) -> "CountsView":
        """Return the stack of a segment, with its layers in the order of `Layout.segments`."""
        indices = np.array(list(self.layout.segments[segment].values()), np.int64)
        return replace(self, _within=(segment, indices), _cache={}, _entries={})

    def stacks_of(self, parts: Sequence[Counts]) -> Iterator["CountsView"]:
        """Yield stacks whose tables are small, with a layer for each of these counts in turn."""
        size = max(1, _BATCH_CELLS // self.layout.size)
        for start in range(0, len(parts), size):
            batch = parts[start : start + size]
            yield replace(self.of(summed(batch)), _parts=batch)

    def layers(self) -> list["CountsView"]:
        """Split a stack into a view for each of its values."""
        assert self._within
        segment, indices = self._within
        return [replace(self, _within=(segment, index)) for index in np.ravel(indices).tolist()]

    def batches(self, matrix_classes: int = 0) -> list["CountsView"]:
        """Split a stack into small ones. Up to `matrix_classes`, their matrices will be read."""
        assert self._within
        segment, indices = self._within[0], np.ravel(self._within[1])
        size = max(1, _BATCH_CELLS // self.layout.size)
        if len(self.classes) <= matrix_classes:
            size = max(1, min(size, _DENSE_CELLS // self.layout.size**2))
        starts = range(0, len(indices), size)
        return [replace(self, _within=(segment, indices[at : at + size])) for at in starts]

    def _segment_part(self, spec: TableSpec) -> Floats | None:
        """Return the part of a split table that belongs to this view's value or values."""
        assert self._within
        if spec not in self._entries:
            table = None if spec in self._cache else self.counts.tables.get(spec)
            if table is None or math.prod(table.shape) <= _DENSE_CELLS:
                return None if (whole := self._dense(spec)) is None else whole[self._within[1]]
            entries = filled(table)
            self._entries[spec] = entries._replace(values=narrowed(entries.values))
        shape, places, values = self._entries[spec]
        size, indices = math.prod(shape[1:]), np.ravel(self._within[1])
        layers = np.zeros((len(indices), size))
        for layer, first in zip(layers, (indices * size).tolist(), strict=True):
            part = slice(*places.searchsorted([first, first + size]))
            layer[places[part] - first] = values[part]
        return layers.reshape(self.depth + shape[1:])

    def _stacked(self, spec: TableSpec) -> Floats | None:
        """Return the tables of `_parts` as one array, with a first axis for the parts."""
        if spec not in self.counts.tables:
            return None
        tables = [part.table(spec) for part in self._parts]
        found = {layer: table for layer, table in enumerate(tables) if table is not None}
        stack = np.zeros(self.depth + max(table.shape for table in found.values()))
        for layer, table in found.items():
            add_to(stack[layer], table)
        return stack

    def _dense(self, spec: TableSpec) -> Floats | None:
        if self._parts:
            return self._stacked(spec)
        if spec in self._cache:
            return self._cache[spec]
        table = self.counts.tables.get(spec)
        array = None if table is None else dense(table)
        if self._within and array is not None:
            values = len(self.layout.values[self._within[0]])
            self._cache[spec] = array = padded(array, (values, *array.shape[1:]))
        elif array is None or array.size <= SMALL:
            self._cache[spec] = array
        return array

    def _split_spec(self, spec: TableSpec) -> TableSpec:
        return spec.by(self._within[0]) if self._within else spec
