"""A batch of one model's events with indices in place of labels, and how it becomes tables.

A *segment* is an attribute, such as a region, by which counts are split. *Tags* are the labels of a
multi-label model. `Marks` lists (event, class) entries as two columns, `rows` and `classes`.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from streameval.arrays import Array, Bools, Floats, Ints, Rows
from streameval.counts.bucket import SMALL, Sparse, Table, unstacked
from streameval.counts.scores import NO_SCORE, Scores
from streameval.counts.tables import Sizes, TableSpec
from streameval.events.events import Kind
from streameval.events.tags.sets import MISSED, SPURIOUS, Marks, Sets, Tags
from streameval.events.times import Interval

#: The prefix of the stored column for a segment.
_SEGMENT = "segment:"
#: The stored column of all events' tags, end to end, and that of how many tags each event has.
TAGS, TAG_SIZES = "tags", "tag_sizes"
#: The optional columns of numbers, each with its default.
_AMOUNTS = {
    "weight": np.float64(1),
    **dict.fromkeys(("value", "cost", "per_value", "delay"), np.float64("nan")),
}


@dataclass(frozen=True)
class IndexedEvents:
    """A batch of events that is ready to be counted. Each array has a row for each event."""

    kind: Kind
    sizes: Sizes
    time: Floats
    #: Class indices. Events without a true label have their prediction here too.
    truth: Ints
    prediction: Ints
    #: Whether the labels matched, so a pair with `__other__` on both sides may still be wrong.
    right: Bools
    weight: Floats | None = None
    scores: Scores | None = None
    #: By segment, the index of each event's value.
    segments: Mapping[str, Ints] = field(default_factory=dict)
    #: The amount at stake in each event, and its cost by the cost matrix. NaN where unknown.
    value: Floats | None = None
    cost: Floats | None = None
    #: How much of its value each event costs. None unless some price goes by value.
    per_value: Floats | None = None
    #: The seconds that each prediction waited for its label.
    delay: Floats | None = None
    #: The labels of a multi-label model, for which `truth` and `prediction` mean nothing.
    tags: Tags | None = None
    #: In the output of a join with times: when the prediction was made, and when its label came.
    predicted_at: Floats | None = None
    labelled_at: Floats | None = None

    def __len__(self) -> int:
        return len(self.time)

    @cached_property
    def interval(self) -> Interval:
        return Interval(float(self.time.min()), float(self.time.max()))

    @property
    def prediction_times(self) -> Floats:
        return self.time if self.predicted_at is None else self.predicted_at

    @cached_property
    def ones(self) -> Floats:
        return np.ones(len(self))

    @property
    def weights(self) -> Floats:
        """Each event's weight, which is 1 unless it was given another."""
        return self.ones if self.weight is None else self.weight

    @property
    def true(self) -> Marks:
        return self.tags.true if self.tags else Marks(slice(None), self.truth)

    @property
    def predicted(self) -> Marks:
        return self.tags.predicted if self.tags else Marks(slice(None), self.prediction)

    def mistakes(self) -> tuple[Marks, Marks]:
        """Return the classes that were missed, and those that were wrongly predicted."""
        if self.tags:
            return self.tags.having(MISSED), self.tags.having(SPURIOUS)
        wrong = np.flatnonzero(~self.right)
        return Marks(wrong, self.truth.take(wrong)), Marks(wrong, self.prediction.take(wrong))

    def with_classes(self, change: Callable[[Marks], Ints]) -> "IndexedEvents":
        """Return the events with their true and predicted classes mapped by `change`."""
        if tags := self.tags:
            classes = change(Marks(tags.sets.rows, tags.classes))
            return replace(self, tags=tags.with_classes(classes))
        return replace(self, truth=change(self.true), prediction=change(self.predicted))

    def take(self, rows: Rows) -> "IndexedEvents":
        return IndexedEvents(
            kind=self.kind,
            sizes=self.sizes,
            time=self.time[rows],
            truth=self.truth[rows],
            prediction=self.prediction[rows],
            right=self.right[rows],
            scores=self.scores and self.scores.take(rows),
            segments={name: values[rows] for name, values in self.segments.items()},
            tags=self.tags and self.tags[rows],
            predicted_at=None if self.predicted_at is None else self.predicted_at[rows],
            labelled_at=None if self.labelled_at is None else self.labelled_at[rows],
            **{name: column[rows] for name, column in self._amounts().items()},
        )

    def plain(self, classes: int) -> "IndexedEvents":
        """Return the events without scores, segments, values or costs, sized for `classes`."""
        return replace(
            self, sizes=Sizes(classes, {}), scores=None, segments={}, value=None, cost=None
        )

    def columns(self) -> dict[str, Array]:
        """Return, by name, the columns that a window of the last N events stores."""
        columns: dict[str, Array]
        columns = {"truth": self.truth, "prediction": self.prediction, "right": self.right}
        columns |= self._amounts()
        if self.tags:
            columns |= {TAG_SIZES: self.tags.sets.sizes, TAGS: self.tags.sets.items}
        if self.scores:
            columns |= {name: getattr(self.scores, name) for name in NO_SCORE}
            columns |= {} if self.scores.margin is None else {"margin": self.scores.margin}
        return columns | {_SEGMENT + name: values for name, values in self.segments.items()}

    @classmethod
    def of_columns(cls, columns: Mapping[str, Array]) -> "IndexedEvents":
        """Rebuild pairs from their stored `columns`."""
        truth, prediction = columns["truth"], columns["prediction"]
        names = [name.removeprefix(_SEGMENT) for name in columns if name.startswith(_SEGMENT)]
        segments = {name: columns[_SEGMENT + name] for name in names}
        tags = Tags(Sets(columns[TAG_SIZES], columns[TAGS])) if TAGS in columns else None
        classes = _size_for(tags.classes) if tags else max(_size_for(truth), _size_for(prediction))
        scores = {name: columns[name] for name in (*NO_SCORE, "margin") if name in columns}
        return cls(
            kind=Kind.PAIRS,
            sizes=Sizes(classes, {name: _size_for(values) for name, values in segments.items()}),
            time=np.broadcast_to(0.0, len(truth)),
            truth=truth,
            prediction=prediction,
            right=columns["right"],
            weight=columns.get("weight"),
            value=columns.get("value"),
            cost=columns.get("cost"),
            per_value=columns.get("per_value"),
            tags=tags,
            scores=Scores(**scores) if scores else None,
            segments=segments,
        )

    def _amounts(self) -> dict[str, Any]:
        return {name: column for name in _AMOUNTS if (column := getattr(self, name)) is not None}


def blank_of(column: str) -> Any:
    """Return the default of a stored column, which also has that column's type."""
    blanks = {"right": np.False_, TAGS: np.array(b"", object), **_AMOUNTS, **NO_SCORE}
    return np.float64("nan") if column == "margin" else blanks.get(column, np.int32(0))


def _size_for(indices: Ints) -> int:
    return int(indices.max(initial=0)) + 1


class Addition(NamedTuple):
    """What a batch adds to one table, as in `np.add.at(table, at, amounts)`."""

    table: TableSpec
    #: For each of the table's axes: an index for each amount, or one index for all.
    at: tuple[Ints | int, ...]
    amounts: Floats
    #: The event that each amount is for. Usually each event has one.
    rows: Rows = slice(None)


def tabulate(
    additions: Iterable[Addition],
    events: IndexedEvents,
    whole: Mapping[TableSpec, Table] | None = None,
) -> dict[TableSpec, Table]:
    """Sum additions into tables: one for all the events, and one split by each segment.

    `whole` has the tables for all the events, if those were made in a quicker way.
    """
    tables = dict(whole or {})
    if events.segments or not whole:
        for spec, parts in _by_table(additions, events):
            if spec.segment or not whole:
                tables[spec] = _sum(spec.shape(events.sizes), parts)
    return tables


def tabulate_by(
    keys: Ints, additions: Iterable[Addition], events: IndexedEvents
) -> Iterator[tuple[TableSpec, dict[int, Table]]]:
    """Do as `tabulate` for each group of events, such as those of each time bucket.

    `keys` numbers each event's group from 0. The key is one more axis of every table, so many
    groups take hardly longer than one. Each table comes for the keys at which it has counts.
    """
    size = int(keys.max()) + 1
    for spec, parts in _by_table(additions, events):
        table = _sum((size, *spec.shape(events.sizes)), _with_first_axis(keys, parts))
        yield spec, dict(unstacked(table))


def _by_table(
    additions: Iterable[Addition], events: IndexedEvents
) -> Iterator[tuple[TableSpec, list[Addition]]]:
    """Yield each table with its additions, and then the same table split by each segment."""
    by_table: dict[TableSpec, list[Addition]] = {}
    for addition in additions:
        by_table.setdefault(addition.table, []).append(addition)
    for spec, parts in by_table.items():
        if not spec.is_fallback:
            yield spec, parts
        for segment, values in events.segments.items() if spec.can_be_split else ():
            yield spec.by(segment), _with_first_axis(values, parts)


def _with_first_axis(indices: Ints, additions: Iterable[Addition]) -> list[Addition]:
    """Put one more axis in front, along which each event has one of the `indices`."""
    return [
        Addition(table, (indices[rows], *at), amounts, rows)
        for table, at, amounts, rows in additions
    ]


def _sum(shape: tuple[int, ...], additions: Sequence[Addition]) -> Table:
    size = math.prod(shape)
    places = [_places(shape, each.at) for each in additions]
    amounts = [each.amounts for each in additions]
    if size > max(SMALL, sum(map(len, amounts))):
        spread = [np.broadcast_to(at, len(part)) for at, part in zip(places, amounts, strict=True)]
        return Sparse(shape, np.concatenate(spread), np.concatenate(amounts))
    total = np.zeros(size)
    for at, part in zip(places, amounts, strict=True):
        if isinstance(at, int):
            total[at] += part.sum()
        else:
            np.add.at(total, at, part)
    return total.reshape(shape)


def _places(shape: tuple[int, ...], at: Sequence[Ints | int]) -> Ints | int:
    """Return row-major positions, like `np.ravel_multi_index` but several times faster."""
    offset, stride = 0, 1
    places: Ints | None = None
    for length, index in zip(reversed(shape), reversed(at), strict=True):
        if isinstance(index, int):
            offset += stride * index
        elif stride == 1 and places is None:
            places = index.astype(np.int64, copy=False)
        else:
            term = np.multiply(index, stride, dtype=np.int64)
            places = term if places is None else np.add(places, term, out=term)
        stride *= length
    if places is None:
        return offset
    return places + offset if offset else places
