"""Indexed events: one model's events, with indices in place of labels, ready to be counted."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from streameval.arrays import Array, Bools, Floats, Ints, Rows
from streameval.counts.scores import NO_SCORE, Scores
from streameval.counts.tables import Sizes
from streameval.events.events import Kind
from streameval.events.tags.sets import MISSED, SPURIOUS, Marks, Sets, Tags
from streameval.events.times import Interval

#: Among the columns of some events, this comes before a segment's name.
_SEGMENT = "segment:"
#: The one column that is not as long as the others, and how many of its entries each event has.
TAGS, TAG_SIZES = "tags", "tag_sizes"
#: The columns of plain numbers that events may lack, with what then stands in for them.
_AMOUNTS = {"weight": np.float64(1)} | dict.fromkeys(("value", "cost", "delay"), np.float64("nan"))


@dataclass(frozen=True)
class IndexedEvents:
    kind: Kind
    sizes: Sizes
    time: Floats
    #: Classes. Events that have no truth have their prediction in its place.
    truth: Ints
    prediction: Ints
    #: This was judged before any folding, so a pair inside `__other__` may be wrong.
    right: Bools
    #: None if none of the events was given one.
    weight: Floats | None = None
    scores: Scores | None = None
    #: By segment, the index of each event's value.
    segments: Mapping[str, Ints] = field(default_factory=dict)
    #: What is at stake, and what the prediction costs. NaN where that isn't known.
    value: Floats | None = None
    cost: Floats | None = None
    #: As in `Extras`.
    delay: Floats | None = None
    #: Of a multi-label model. Then `truth` and `prediction` mean nothing.
    tags: Tags | None = None

    def __len__(self) -> int:
        return len(self.time)

    @cached_property
    def interval(self) -> Interval:
        return Interval(float(self.time.min()), float(self.time.max()))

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
        """The classes that were missed, and those that were wrongly predicted."""
        if self.tags:
            return self.tags.having(MISSED), self.tags.having(SPURIOUS)
        wrong = np.flatnonzero(~self.right)
        return Marks(wrong, self.truth.take(wrong)), Marks(wrong, self.prediction.take(wrong))

    def with_classes(self, change: Callable[[Marks], Ints]) -> "IndexedEvents":
        """With others in place of all its classes."""
        if tags := self.tags:
            return replace(
                self, tags=tags.with_classes(change(Marks(tags.sets.rows, tags.classes)))
            )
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
            **{name: column[rows] for name, column in self._amounts().items()},
        )

    def plain(self, classes: int) -> "IndexedEvents":
        """Only the classes, the times and the weights, for tables of so many classes."""
        return replace(
            self, sizes=Sizes(classes, {}), scores=None, segments={}, value=None, cost=None
        )

    def columns(self) -> dict[str, Array]:
        """As pairs are kept one by one: by stored name, without times and `class_scores`."""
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
            tags=tags,
            scores=Scores(**scores) if scores else None,
            segments=segments,
        )

    def _amounts(self) -> dict[str, Any]:
        return {name: own for name in _AMOUNTS if (own := getattr(self, name)) is not None}


def blank_of(column: str) -> Any:
    """What a pair has in one of the `columns` if it lacks that. Its type is the column's."""
    blanks = {"right": np.False_, TAGS: np.array(b"", object), **_AMOUNTS, **NO_SCORE}
    return np.float64("nan") if column == "margin" else blanks.get(column, np.int32(0))


def _size_for(indices: Ints) -> int:
    return int(indices.max(initial=0)) + 1
