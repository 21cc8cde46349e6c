"""What a table of counts is. How it is renumbered, split, kept and stored follows from its axes."""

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
#: Stands for the classes, where the names of segments stand for their values.
CLASSES = ""


class Axis(Enum):
    """An axis that grows with the stream. Any other is given as its number of bins."""

    CLASS = "class"
    SEGMENT_VALUE = "segment value"


class Detail(NamedTuple):
    """How much a bucket can afford to keep."""

    #: The most classes for which it keeps a matrix.
    matrix_classes: int
    #: Whether it keeps tables with many bins for each value of a segment.
    has_fine_segments: bool = False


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
    """There is only one object for each table, so that looking it up is quick.

    >>> cells = TableSpec("cells", (Axis.CLASS, Axis.CLASS))
    >>> cells.by("region").stored_name, cells.by("region").shape(Sizes(3, {"region": 5}))
    ('region/cells', (5, 3, 3))
    >>> cells.is_kept(ROLLING_DETAIL, 100), cells.is_kept(ROLLING_DETAIL, 101)
    (True, False)
    """

    #: Its name in saved states and tallies.
    name: str
    axes: tuple[Axis | int, ...]
    #: Which events it counts.
    kind: Kind = Kind.PAIRS
    #: It is dropped once a model has more classes.
    max_classes: float = math.inf
    #: Under another positive class it would mean something else.
    of_scores: bool = False
    #: Likewise under other costs.
    of_costs: bool = False
    #: Counts that lack it would have the same in it as in this one.
    stand_in: "TableSpec | None" = None
    #: It is counted only where tables by class may be dropped.
    is_fallback: bool = False
    #: Set by `by`.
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
        """Many bins for each class are too many to have for each value of a segment as well."""
        return self._has_few_bins or not self.class_axes

    @property
    def is_detail(self) -> bool:
        """Whether it is large, and the accuracy and the whole model's rates can do without it."""
        return len(self.class_axes) > 1 or bool(
            self.segment and (self.class_axes or not self._has_few_bins)
        )

    def by(self, segment: str) -> "TableSpec":
        """The same table for each value of a segment."""
        return _split(self, segment)

    def shape(self, sizes: Sizes) -> tuple[int, ...]:
        values = 0 if self.segment is None else sizes.segments[self.segment]
        lengths = {Axis.CLASS: sizes.classes, Axis.SEGMENT_VALUE: values}
        return tuple(axis if isinstance(axis, int) else lengths[axis] for axis in self.axes)

    def is_kept(self, detail: Detail, classes: int) -> bool:
        """Whether a bucket keeps it, for a model with so many classes besides `__other__`."""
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
    """The inverse of `stored_name`. It raises `KeyError` for a table that no measure declares."""
    segment, _, name = stored_name.rpartition("/")
    return _DECLARED[name].by(segment) if segment else _DECLARED[name]


#: How many pairs were counted, whatever their weights.
EVENTS = TableSpec("events", (1,))
