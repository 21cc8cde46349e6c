"""Moves counts from one set of class and segment indices to another.

A *segment* is an attribute, such as a region, by which counts are split. A `Remap` is needed on a
restart, on a change of settings, to merge two models, and to add counts from a
`streameval tally` process, which counts part of a topic and numbers the classes in its own way.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np

from streameval.arrays import Floats, Ints, padded
from streameval.counts.bucket import SMALL, Counts, Sparse, Table, dense, sparse
from streameval.counts.indexed import IndexedEvents
from streameval.counts.tables import CLASSES, MISSING_INDEX, Sizes, TableSpec


class IndexMap(NamedTuple):
    """Along one axis, index i moves to `targets[i]`. Several indices may share a target."""

    targets: Ints
    #: The axis's new length.
    size: int

    def is_identity(self) -> bool:
        return bool(self.targets.tolist() == list(range(len(self.targets))))

    def summed(self, array: Floats, *axes: int) -> Floats:
        """Move an array of counts along these axes, adding up what lands on the same index."""
        return dense(self.moved(array, *axes))

    def moved(self, table: Table, *axes: int) -> Table:
        """Do as `summed`, for a dense or a sparse table. A large result is sparse."""
        return _moved(table, dict.fromkeys(axes, self))

    def sources(self, priority: Floats) -> Ints:
        """For each new index, return the old one of highest priority that moves there, or -1."""
        # `order` lists the old indices by rising priority, so each target takes the last place in
        # it that moves there. A target with none keeps -1, which picks the appended -1.
        order = padded(priority, self.targets.shape).argsort(kind="stable")
        best = np.full(self.size, -1)
        np.maximum.at(best, self.targets[order], np.arange(len(order)))
        sources: Ints = np.append(order, -1)[best]
        return sources


def picked(array: Floats, sources: Ints, blank: float = 0) -> Floats:
    """Move values that can't be added up along their last axis, as `IndexMap.sources` chose."""
    found = np.flatnonzero((sources >= 0) & (sources < array.shape[-1]))
    result = np.full((*array.shape[:-1], len(sources)), float(blank))
    result[..., found] = array[..., sources[found]]
    return result


class Move(Protocol):
    """Anything that can bring a window's counts and events to new indices."""

    def counts(self, counts: Counts) -> Counts: ...

    def events(self, events: IndexedEvents) -> IndexedEvents: ...

    def with_segment(self, name: str, size: int) -> "Move":
        """Return a move that also keeps the tables of one more segment, whose values stay put."""


@dataclass(frozen=True)
class Remap:
    """Moves counts and events to new indices, and leaves out those that lose their meaning."""

    classes: IndexMap
    #: Segments that aren't named here are left out.
    segments: Mapping[str, IndexMap] = field(default_factory=dict)
    new_segments: tuple[str, ...] = ()
    #: False if the positive class or the logits setting differs, so that scores are left out.
    keeps_scores: bool = True
    keeps_costs: bool = True

    def by_axis(self) -> dict[str, IndexMap]:
        return {CLASSES: self.classes, **self.segments}

    def counts(self, counts: Counts) -> Counts:
        """Move counts, perhaps sharing their tables. `dropped` names tables too large to keep."""
        tables = {
            spec: _moved(table, self._moves(spec))
            for spec, table in counts.tables.items()
            if self._keeps(spec)
        }
        return Counts(tables, frozenset(filter(self._keeps, counts.dropped)))

    def events(self, events: IndexedEvents) -> IndexedEvents:
        segments = {name: np.full(len(events), MISSING_INDEX) for name in self.new_segments}
        segments |= {
            name: move.targets[events.segments[name]] for name, move in self.segments.items()
        }
        sizes = dict.fromkeys(self.new_segments, MISSING_INDEX + 1)
        sizes |= {name: move.size for name, move in self.segments.items()}
        scores = events.scores if self.keeps_scores else None
        # `marks.classes` are the events' true or predicted class indices. `class_scores` is left
        # out, since it has a column for each of the old indices.
        return replace(
            events.with_classes(lambda marks: self.classes.targets[marks.classes]),
            sizes=Sizes(self.classes.size, sizes),
            scores=scores and replace(scores, class_scores=None),
            segments=segments,
            cost=events.cost if self.keeps_costs else None,
            per_value=events.per_value if self.keeps_costs else None,
        )

    def with_segment(self, name: str, size: int) -> "Remap":
        return replace(self, segments={**self.segments, name: IndexMap(np.arange(size), size)})

    def _keeps(self, spec: TableSpec) -> bool:
        has_segment = spec.segment is None or spec.segment in self.segments
        is_void = (spec.of_scores and not self.keeps_scores) or (
            spec.of_costs and not self.keeps_costs
        )
        return has_segment and not is_void

    def _moves(self, spec: TableSpec) -> dict[int, IndexMap]:
        """Return the move for each axis of a table. After a plain restart there are none."""
        if self._is_identity:
            return {}
        moves = dict.fromkeys(spec.class_axes, self.classes)
        return moves if spec.segment is None else {0: self.segments[spec.segment], **moves}

    @cached_property
    def _is_identity(self) -> bool:
        return all(each.is_identity() for each in self.by_axis().values())


def _moved(table: Table, moves: Mapping[int, IndexMap]) -> Table:
    if not moves:
        return table
    entries = sparse(table)
    shape = list(entries.shape)
    at = list(np.unravel_index(entries.places, np.maximum(shape, 1)))
    for axis, (targets, size) in moves.items():
        shape[axis], at[axis] = size, targets[at[axis]]
    # Merged entries now repeat a position. `Sparse` allows that, and `dense` adds them up.
    moved = Sparse(tuple(shape), np.ravel_multi_index(at, np.maximum(shape, 1)), entries.values)
    return dense(moved) if math.prod(shape) <= SMALL else moved
