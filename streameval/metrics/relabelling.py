"""Correcting counts after a change of classes has made some pairs right, wrong or unlabelled.

A *pair* is an event's truth and prediction, which are its two *sides*. If "Cat" is merged into
"cat", pairs that confused the two become right. A `Remap` only renumbers classes, so this finds
such pairs in the confusion matrix, and corrects the tables of counts that follow from it.
Class 0 is `__other__`, which holds many classes, so a pair within it stays right or wrong.
A *segment* is an attribute, such as region, whose values each have their own copy of the tables.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from streameval.arrays import Bools, Floats, Ints, padded, ratio
from streameval.counts.bucket import Counts, FrozenTable, Sparse, Table, dense, filled, subtracted
from streameval.counts.classes import ClassIndex
from streameval.counts.indexed import IndexedEvents
from streameval.counts.remap import Move, Remap
from streameval.counts.tables import EVENTS, TableSpec
from streameval.events.events import Kind
from streameval.events.labels import OTHER, LabelSpec
from streameval.metrics.families.confusion import (
    CELLS,
    PREDICTED,
    RIGHT,
    SQUARES,
    SUMS,
    TOTALS,
    TRUE,
    WEIGHTED,
    WEIGHTLESS,
)
from streameval.metrics.families.predictions import PREDICTIONS
from streameval.metrics.families.values import VALUE_CELLS

#: In place of a true class: the pair has no label any more.
UNLABELLED = -1
#: Of the tables with a class axis, a strict relabelling keeps only these.
_MENDED = {spec.name for spec in (CELLS, VALUE_CELLS, SUMS, SQUARES, WEIGHTLESS, PREDICTIONS)}


class _Cells(NamedTuple):
    """Some cells of a matrix. In a segment's matrix, each belongs to one of its values."""

    values: tuple[Ints, ...]
    truth: Ints
    prediction: Ints
    right: Bools
    weight: Floats


@dataclass(frozen=True)
class Relabelling:
    """Moves counts to new class indices by `remap`, and corrects pairs whose outcome changes."""

    remap: Remap
    #: By old class: the new class of its truths, and that of its predictions.
    truths: Ints
    predictions: Ints
    #: Whether so many pairs change that counts without a matrix must be left out, not just moved.
    is_strict: bool = False

    def strict(self) -> "Relabelling":
        """Return the variant for labels that were misread. It also drops their scores and costs."""
        remap = replace(self.remap, keeps_scores=False, keeps_costs=False)
        return replace(self, remap=remap, is_strict=True)

    def with_segment(self, name: str, size: int) -> "Relabelling":
        return replace(self, remap=self.remap.with_segment(name, size))

    def changed_share(self, counts: Counts) -> float:
        """Give the share of these pairs that changes, or 0 if they have no matrix to tell."""
        if CELLS not in counts.tables:
            return 0.0
        before, _ = self._changes(counts.tables[CELLS], None)
        return float(before.weight.sum() / max(dense(counts.tables[SUMS])[TRUE].sum(), 1e-300))

    def counts(self, counts: Counts) -> Counts:
        moved = self.remap.counts(counts)
        tables = dict(moved.tables)
        for segment in (None, *self.remap.segments):
            if _split(CELLS, segment) in counts.tables:
                before, after = self._changes(counts.tables[_split(CELLS, segment)], segment)
                if len(before.weight):
                    tables |= _mended(moved, segment, before, after)
                    # The squared weights are estimates now, too rough for a share's variance.
                    tables.pop(_split(WEIGHTED, segment), None)
            elif self.is_strict and _split(EVENTS, segment) in counts.tables:
                tables = {
                    spec: table
                    for spec, table in tables.items()
                    if spec.kind is not Kind.PAIRS or segment not in (None, spec.segment)
                }
        if not self.is_strict:
            return Counts(tables, moved.dropped)
        for spec in [spec for spec in tables if spec.name == VALUE_CELLS.name]:
            tables[spec] = self._moved_by_side(counts.tables[spec], spec.segment)
        # The matrix can't correct other tables by class, such as sums of values, so drop those.
        unknown = {spec for spec in tables if spec.class_axes and spec.name not in _MENDED}
        return Counts(
            {spec: tables[spec] for spec in tables.keys() - unknown}, moved.dropped | unknown
        )

    def events(self, events: IndexedEvents) -> IndexedEvents:
        moved = self.remap.events(events)
        if events.tags:
            return moved
        truth, prediction = self.truths[events.truth], self.predictions[events.prediction]
        is_folded = (truth == 0) & (prediction == 0)
        right = np.where(is_folded, events.right, truth == prediction)
        moved = replace(moved, truth=truth, prediction=prediction, right=right)
        return moved.take(np.flatnonzero(truth != UNLABELLED))

    def _moved_by_side(self, matrices: Table, segment: str | None) -> Sparse:
        """Move a table whose last two axes are the truth and the prediction."""
        shape, places, sums = filled(matrices)
        *at, truth, prediction = np.unravel_index(places, shape)
        sizes = [*shape[:-2], self.remap.classes.size, self.remap.classes.size]
        if segment is not None:
            targets, sizes[0] = self.remap.segments[segment]
            at[0] = targets[at[0]]
        moved = np.array([*at, self.truths[truth], self.predictions[prediction]])
        is_kept = self.truths[truth] != UNLABELLED
        places = np.ravel_multi_index(tuple(moved[:, is_kept]), sizes)
        return Sparse(tuple(sizes), places, sums[is_kept])

    def _changes(self, matrix: Table, segment: str | None) -> tuple[_Cells, _Cells]:
        """Find the cells that the remap alone gets wrong: as it has them, and as they should be."""
        shape, places, weight = filled(matrix)
        *values, old_truth, old_prediction = np.unravel_index(places, shape)
        moved = tuple(self.remap.segments[segment or ""].targets[at] for at in values)
        targets, was_right = self.remap.classes.targets, old_truth == old_prediction
        before = _Cells(moved, targets[old_truth], targets[old_prediction], was_right, weight)
        truth, prediction = self.truths[old_truth], self.predictions[old_prediction]
        right = np.where((truth == 0) & (prediction == 0), was_right, truth == prediction)
        after = _Cells(moved, truth, prediction, right, weight)
        differs = (before.truth != truth) | (before.prediction != prediction) | (was_right != right)
        return _taken(before, differs), _taken(after, differs & (truth != UNLABELLED))


def relabelling(remap: Remap, truths: Ints, predictions: Ints) -> Move:
    """Return the remap itself, unless it merges classes or the two sides move in different ways."""
    targets = remap.classes.targets
    kept = targets[targets > 0].tolist()
    is_alike = all(side is targets or (side == targets).all() for side in (truths, predictions))
    if is_alike and len(set(kept)) == len(kept):
        return remap
    return Relabelling(remap, truths, predictions)


class SideNames(NamedTuple):
    """By index, what each class is called among the truths and among the predictions."""

    truths: list[str]
    predictions: list[str]
    #: The indices of the truths that stand for no label.
    unlabelled: list[int]

    @property
    def differ(self) -> bool:
        return self.truths != self.predictions or bool(self.unlabelled)

    def targets(self, remap: Remap, classes: ClassIndex, had_other: bool) -> tuple[Ints, Ints]:
        """Tell where each side's classes move. `classes` has adopted the truths by `remap`."""
        if not self.differ:
            return remap.classes.targets, remap.classes.targets
        truths = remap.classes.targets.copy()
        predictions = classes.indices_of(map(classes.key_of, self.predictions))
        truths[self.unlabelled] = UNLABELLED
        classes.has_other = had_other or not truths[1:].all()
        return truths, predictions


def side_names(names: list[str], total: Counts, old: LabelSpec, new: LabelSpec) -> SideNames:
    """Rename classes by any new aliases for truths or predictions only. `total` is their counts."""
    if old.side_aliases == new.side_aliases or SUMS not in total.tables:
        return SideNames(names, names, [])
    truths, predictions = (
        _aliased(names, before, now)
        for before, now in zip(old.side_aliases, new.side_aliases, strict=True)
    )
    _, is_true, is_predicted = padded(dense(total.tables[SUMS]), (3, len(names))) > 0
    unlabelled = [index for index, name in enumerate(truths) if not name and is_true[index]]
    for index in range(len(names)):  # a class that one side lacks goes where the other's does
        if is_true[index] and not is_predicted[index]:
            predictions[index] = truths[index] = truths[index] or OTHER
        elif not is_true[index] or not truths[index]:
            truths[index] = predictions[index]
    return SideNames(truths, predictions, unlabelled)


def _aliased(names: list[str], before: Mapping[str, str], now: Mapping[str, str]) -> list[str]:
    """Rename classes by the aliases `now`, except those that the aliases `before` had touched."""
    touched = {*before, *before.values()}
    return [name if name in touched else now.get(name, name) for name in names]


def _split(spec: TableSpec, segment: str | None) -> TableSpec:
    return spec if segment is None else spec.by(segment)


def _taken(cells: _Cells, wanted: Bools) -> _Cells:
    values, truth, prediction, right, weight = cells
    values = tuple(column[wanted] for column in values)
    return _Cells(values, truth[wanted], prediction[wanted], right[wanted], weight[wanted])


def _mended(
    moved: Counts, segment: str | None, before: _Cells, after: _Cells
) -> dict[TableSpec, Table]:
    """Take the cells `before` out of the tables, and add the cells `after`.

    A cell has only a sum of weights, so its events and squared weights are estimated from averages.
    """
    events, sums = (dense(moved.tables[_split(spec, segment)]) for spec in (EVENTS, SUMS))
    squares = dense(moved.tables.get(_split(SQUARES, segment), sums))
    weight = sums[..., TRUE, :].sum()
    factors = float(ratio(events.sum(), weight)), float(ratio(squares[..., TRUE, :].sum(), weight))
    tables: dict[TableSpec, Table] = {}
    for spec in (EVENTS, CELLS, SUMS, SQUARES, TOTALS):
        if (table := moved.tables.get(key := _split(spec, segment))) is not None:
            gone, new = (_table(spec, table.shape, cells, *factors) for cells in (before, after))
            tables[key] = subtracted(FrozenTable.of(table, new), gone)
    return tables


def _table(
    spec: TableSpec, shape: tuple[int, ...], cells: _Cells, events: float, squares: float
) -> Sparse:
    """Give what cells add to a table. A unit of weight has so many `events` and `squares`."""
    _, truth, prediction, right, weight = cells
    additions: list[tuple[tuple[Ints | int, ...], Floats]]
    if spec is EVENTS:
        additions = [((0,), np.rint(weight * events))]
    elif spec is CELLS:
        additions = [((truth, prediction), weight)]
    elif spec is TOTALS:
        rows = weight * right, weight, weight * squares
        additions = [((row, 0), amounts) for row, amounts in enumerate(rows)]
    else:
        weight = weight * squares if spec is SQUARES else weight
        additions = [((RIGHT, truth), weight * right), ((TRUE, truth), weight)]
        additions.append(((PREDICTED, prediction), weight))
    places = [
        np.broadcast_to(np.ravel_multi_index((*cells.values, *at), shape), len(weight))
        for at, _ in additions
    ]
    return Sparse(shape, np.concatenate(places), np.concatenate([part for _, part in additions]))
