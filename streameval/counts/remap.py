"""Moving what was counted under one numbering to another.

A restart, a change of settings, a merge and a worker's tally all do that with a `Remap`.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np

from streameval.arrays import Floats, Ints, padded
from streameval.counts.bucket import Counts
from streameval.counts.indexed import IndexedEvents
from streameval.counts.segments import MISSING_INDEX
from streameval.counts.storage import SMALL, Sparse, Table, dense, sparse
from streameval.counts.tables import CLASSES, Sizes, TableSpec


class IndexMap(NamedTuple):
    """Along one axis, index i moves to `targets[i]`. Several may move to the same."""

    targets: Ints
    #: The axis's new length.
    size: int

    def is_identity(self) -> bool:
        return bool(self.targets.tolist() == list(range(len(self.targets))))

    def summed(self, array: Floats, *axes: int) -> Floats:
        """Move an array of counts. What comes together is added up."""
        return dense(self.moved(array, *axes))

    def moved(self, table: Table, *axes: int) -> Table:
        """As `summed`, for a table of any form."""
        return _moved(table, dict.fromkeys(axes, self))

    def sources(self, priority: Floats) -> Ints:
        """For each new index: of those that move there, the one of highest priority, or else -1."""
        order = padded(priority, self.targets.shape).argsort(kind="stable")
        best = np.full(self.size, -1)
        np.maximum.at(best, self.targets[order], np.arange(len(order)))
        sources: Ints = np.append(order, -1)[best]
        return sources


def picked(array: Floats, sources: Ints, blank: float = 0) -> Floats:
    """Move an array of what can't be added up, along its last axis, by `IndexMap.sources`."""
    found = np.flatnonzero((sources >= 0) & (sources < array.shape[-1]))
    result = np.full((*array.shape[:-1], len(sources)), float(blank))
    result[..., found] = array[..., sources[found]]
    return result


class Move(Protocol):
    """How what a window holds gets to another numbering."""

    def counts(self, counts: Counts) -> Counts: ...

    def events(self, events: IndexedEvents) -> IndexedEvents: ...


@dataclass(frozen=True)
class Remap:
    classes: IndexMap
    #: Segments that aren't named here are left out.
    segments: Mapping[str, IndexMap] = field(default_factory=dict)
    #: The segments of the new numbering that the old one lacks.
    new_segments: tuple[str, ...] = ()
    #: False if the positive class is another one.
    keeps_scores: bool = True
    keeps_costs: bool = True

    def by_axis(self) -> dict[str, IndexMap]:
        return {CLASSES: self.classes, **self.segments}

    def counts(self, counts: Counts) -> Counts:
        """The result may share tables with `counts`."""
        tables = {
            spec: _moved(table, self._moves(spec))
            for spec, table in counts.tables.items()
            if self._keeps(spec)
        }
        return Counts(tables, frozenset(filter(self._keeps, counts.dropped)))

    def events(self, events: IndexedEvents) -> IndexedEvents:
        segments = {name: np.full(len(events), MISSING_INDEX) for name in self.new_segments}
        segments |= {
            name: own.targets[events.segments[name]] for name, own in self.segments.items()
        }
        sizes = dict.fromkeys(self.new_segments, MISSING_INDEX + 1)
        sizes |= {name: own.size for name, own in self.segments.items()}
        scores = events.scores if self.keeps_scores else None
        return replace(
            events.with_classes(lambda marks: self.classes.targets[marks.classes]),
            sizes=Sizes(self.classes.size, sizes),
            scores=scores and replace(scores, class_scores=None),
            segments=segments,
            cost=events.cost if self.keeps_costs else None,
        )

    def _keeps(self, spec: TableSpec) -> bool:
        has_segment = spec.segment is None or spec.segment in self.segments
        is_void = (spec.of_scores and not self.keeps_scores) or (
            spec.of_costs and not self.keeps_costs
        )
        return has_segment and not is_void

    def _moves(self, spec: TableSpec) -> dict[int, IndexMap]:
        """By axis. None if nothing moves, as after a plain restart."""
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
    moved = Sparse(tuple(shape), np.ravel_multi_index(at, np.maximum(shape, 1)), entries.values)
    return dense(moved) if math.prod(shape) <= SMALL else moved
