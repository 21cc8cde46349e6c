"""Declares tables of counts. How one is re-indexed, split, kept and stored follows from its axes.

A *segment* is an attribute of the events, such as a region, by whose values a table can be split.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from enum import Enum
from functools import cache, cached_property
from typing import NamedTuple

from streameval.events.events import Kind

#: A table with more bins than this is too large to keep for each value of a segment in each bucket.
_FEW_BINS = 100
_MAX_SEGMENT_MATRIX_CLASSES = 100
#: The name of the axis of classes. The axis of a segment's values has that segment's name.
CLASSES = ""
#: The index of `__missing__` among the values of every segment.
MISSING_INDEX = 1


class Axis(Enum):
    """An axis that grows with the stream. An axis of fixed length is given as a plain int."""

    CLASS = "class"
    SEGMENT_VALUE = "segment value"


class Detail(NamedTuple):
    """Limits on the size of the tables that a bucket of counts keeps."""

    #: The most classes for which the bucket keeps a class-by-class matrix.
    matrix_classes: int
    #: Whether the bucket keeps tables with many bins for each value of a segment.
    has_fine_segments: bool = False


#: The limits for the all-time window, for rolling windows, and for the periods of a timeline.
FULL_DETAIL = Detail(2048, has_fine_segments=True)
ROLLING_DETAIL = Detail(100)
PERIOD_DETAIL = Detail(20)


class Sizes(NamedTuple):
    """The lengths of the axes that grow, `__other__` included."""

    classes: int
    segments: Mapping[str, int]

    def by_axis(self) -> dict[str, int]:
        return {CLASSES: self.classes, **self.segments}


@dataclass(frozen=True, eq=False)
class TableSpec:
    """The name and axes of one table. Each table has a single such object, for quick lookup.

    >>> cells = TableSpec("matrix", (Axis.CLASS, Axis.CLASS))
    >>> cells.by("region").stored_name, cells.by("region").shape(Sizes(3, {"region": 5}))
    ('region/matrix', (5, 3, 3))
    >>> cells.is_kept(ROLLING_DETAIL, 100), cells.is_kept(ROLLING_DETAIL, 101)
    (True, False)
    """

    #: The table's name in saved states, and in the counts that workers write to Kafka.
    name: str
    axes: tuple[Axis | int, ...]
    kind: Kind = Kind.PAIRS
    #: The table is dropped once a model has more classes than this.
    max_classes: float = math.inf
    #: A table of scores is emptied when the setting of the positive class changes.
    of_scores: bool = False
    #: A table of costs is emptied when the cost matrix changes.
    of_costs: bool = False
    #: A batch may omit this table if it would equal `stand_in`, which is then read in its place.
    stand_in: "TableSpec | None" = None
    #: Whether the table is counted only per segment, in case a segment's class tables are dropped.
    is_fallback: bool = False
    #: The segment that the table is split by. Only `by` sets this.
    segment: str | None = None

    def __post_init__(self) -> None:
        if self.segment is None:
            _DECLARED[self.name] = self

    def __reduce__(self) -> tuple[object, tuple[str]]:
        return table_named, (self.stored_name,)

    @cached_property
    def stored_name(self) -> str:
        return self.name if self.segment is None else f"{self.segment}/{self.name}"

    @cached_property
    def class_axes(self) -> tuple[int, ...]:
        return tuple(place for place, axis in enumerate(self.axes) if axis is Axis.CLASS)

    @cached_property
    def _has_few_bins(self) -> bool:
        return math.prod(axis for axis in self.axes if isinstance(axis, int)) <= _FEW_BINS

    @property
    def can_be_split(self) -> bool:
        """Whether the table may be split by segment: not if it has many bins for each class."""
        return self._has_few_bins or not self.class_axes

    @property
    def is_detail(self) -> bool:
        """Whether the table is large, and accuracy and the whole model's rates don't need it."""
        return len(self.class_axes) > 1 or bool(
            self.segment and (self.class_axes or not self._has_few_bins)
        )

    def by(self, segment: str) -> "TableSpec":
        """Return the same table with a first axis for the values of a segment."""
        return _split(self, segment)

    def shape(self, sizes: Sizes) -> tuple[int, ...]:
        values = 0 if self.segment is None else sizes.segments[self.segment]
        lengths = {Axis.CLASS: sizes.classes, Axis.SEGMENT_VALUE: values}
        return tuple(axis if isinstance(axis, int) else lengths[axis] for axis in self.axes)

    def is_kept(self, detail: Detail, classes: int) -> bool:
        """Tell whether a bucket keeps the table. `classes` doesn't count `__other__`."""
        is_matrix = len(self.class_axes) > 1
        if classes > self.max_classes:
            return False
        if self.segment is None:
            return not is_matrix or classes <= detail.matrix_classes
        if is_matrix:
            return classes <= min(detail.matrix_classes // 10, _MAX_SEGMENT_MATRIX_CLASSES)
        if self.class_axes:
            return classes <= detail.matrix_classes
        return self._has_few_bins or detail.has_fine_segments


_DECLARED: dict[str, TableSpec] = {}


@cache
def _split(spec: TableSpec, segment: str) -> TableSpec:
    stand_in = spec.stand_in and spec.stand_in.by(segment)
    return replace(spec, axes=(Axis.SEGMENT_VALUE, *spec.axes), stand_in=stand_in, segment=segment)


def table_named(stored_name: str) -> TableSpec:
    """Find a table by its `stored_name`. Raise `KeyError` if no such table is declared."""
    segment, _, name = stored_name.rpartition("/")
    return _DECLARED[name].by(segment) if segment else _DECLARED[name]


#: How many events with both a true and a predicted label were counted, whatever their weights.
EVENTS = TableSpec("events", (1,))
