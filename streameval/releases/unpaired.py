"""Compares two models that predict different events, as in a canary, in short steps of time.

The challenger is the new model, and the champion the present one. Plain totals would blame a
challenger whose share of the traffic grows while the traffic gets harder. So each model keeps
its sums by step, and only sums of the same step are compared.

The sums by class are far more. So in each *block* of 256 steps they are kept by *period*: a step,
or the fewest steps (a power of two) that leave the block at most 512 cells. That depends on the
block's own events alone, and so not on how they were batched or how long the steps stay open.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from streameval.arrays import Floats, Ints, padded, ratio
from streameval.counts.bucket import Counts, Table, dense, filled
from streameval.counts.indexed import Addition, IndexedEvents, tabulate
from streameval.counts.tables import Axis, TableSpec
from streameval.events.events import Kind
from streameval.metrics.families.confusion import CELLS, RIGHT, SQUARES, SUMS, TRUE
from streameval.metrics.families.tags import MATCHES, SETS
from streameval.releases import cells as sums_of
from streameval.releases.cells import Cells, moments
from streameval.releases.outcomes import Outcomes

#: The rows of `ComparisonSeries.sums`. `_WRONG` is the weight of the wrong events.
_EVENTS, _WEIGHT, _WRONG, _SQUARED_WEIGHTS = range(4)
KEPT_STEPS = 4096
_BLOCK_STEPS, _BLOCK_CELLS = 256, 512
#: Steps that lie far apart each have a block. They close early past this many cells for each.
_CELLS_PER_STEP = 40
#: The rows of `Cells.sums` from `SQUARES` on, by true and predicted class. Only tallies have it.
MOMENTS = TableSpec("moments", (sums_of.SUMS - sums_of.SQUARES, Axis.CLASS, Axis.CLASS))
NO_CELLS = Cells.empty(1)


class StepSpec(NamedTuple):
    """How time is cut into the steps within which two models are compared."""

    #: A step's length in seconds, or in events if they have no times.
    length: float = 10
    is_timed: bool = True
    #: A step can still change until a model has about so many newer ones.
    kept: int = KEPT_STEPS

    def starts(self, times: Floats) -> Floats:
        """Return the start of each time's step. Events without times are numbered from 1."""
        return self.floor(times - (0 if self.is_timed else 1), 1)

    def floor(self, starts: Floats, steps: Ints | int) -> Floats:
        """Round down to the start of a period of so many steps."""
        rounded: Floats = np.floor(starts / (steps * self.length)) * (steps * self.length)
        return rounded


@dataclass(eq=False)
class ComparisonSeries:
    """One model's sums in its latest steps. Its fields are stored. No array changes in place."""

    starts: Floats
    #: A column for each of the steps, which begin at `starts`.
    sums: Floats
    cells: Cells
    #: The events of all steps, the dropped ones too.
    events: float
    dropped_until: float
    #: The number, among the model's labelled events, of the first one that this series counted.
    since: int

    def __post_init__(self) -> None:
        #: This token is replaced with each change, so a reader can tell that its copy is stale.
        self.version = object()

    @classmethod
    def empty(cls, since: int) -> "ComparisonSeries":
        return cls(np.zeros(0), np.zeros((4, 0)), NO_CELLS, 0.0, -math.inf, since)

    @property
    def has_weight(self) -> bool:
        return bool(self.sums[_WEIGHT].any())

    def add(self, steps: StepSpec, times: Floats, outcomes: Outcomes, sign: int = 1) -> None:
        starts, weight = steps.starts(times), outcomes.weight
        wrong, cells = np.where(outcomes.right, 0, weight), outcomes.cells(starts).merged()
        amounts = np.array([np.ones(len(weight)), weight, wrong, weight**2])
        self.add_sums(steps, starts, sign * amounts, cells if sign > 0 else cells.negated())

    def add_counts(
        self, steps: StepSpec, times: Floats, parts: Sequence[Counts], classes: Sequence[str]
    ) -> None:
        """Add events that a worker has counted, one part for each of `times`."""
        starts, amounts, cells = steps.starts(times), [], NO_CELLS
        for start, counts in zip(starts.tolist(), parts, strict=True):
            weights = _by_outcome(counts.tables[SUMS], len(classes))
            squares = _by_outcome(counts.tables.get(SQUARES, counts.tables[SUMS]), len(classes))
            if SETS in counts.tables:  # a multi-label event is right only if all its tags are
                right, weight, squared = dense(counts.tables[SETS])[MATCHES, 0]
                amounts.append([counts.pairs, weight, max(0, weight - right), squared])
            else:
                amounts.append([counts.pairs, weights.sum(), weights[0].sum(), squares.sum()])
            cells = cells.followed_by(_cells_in(counts, classes, weights, squares).at(start))
        self.add_sums(steps, starts, np.array(amounts).T, cells)

    def add_sums(self, steps: StepSpec, starts: Floats, amounts: Floats, cells: Cells) -> None:
        """Add `amounts`, which has the rows of `sums`, and a column for each of `starts`."""
        self._add_cells(steps, cells.take(cells.starts > self.dropped_until))
        self.events += float(amounts[_EVENTS].sum())
        is_open = starts > self.dropped_until
        amounts = np.concatenate([self.sums, amounts[:, is_open]], axis=1)
        self.starts, step = np.unique(np.append(self.starts, starts[is_open]), return_inverse=True)
        self.sums = np.array([np.bincount(step, row, len(self.starts)) for row in amounts], float)
        self.version = object()

    def due_to_close(self, steps: StepSpec) -> float | None:
        """Return the start of the last step that is too old to keep. Blocks close whole."""
        sizes = (self.starts, steps.kept), (self.cells.starts, _CELLS_PER_STEP * steps.kept)
        if not (oldest := [starts[-most] for starts, most in sizes if len(starts) > most]):
            return None
        until = float(steps.floor(max(oldest), _BLOCK_STEPS) - steps.length)
        return until if self.starts[0] <= until else None

    def drop(self, until: float) -> None:
        first = self.starts.searchsorted(until, "right")
        self.starts, self.sums = self.starts[first:], self.sums[:, first:]
        self.cells = self.cells.take(self.cells.starts > until)
        self.dropped_until, self.version = max(self.dropped_until, until), object()

    def _add_cells(self, steps: StepSpec, new: Cells) -> None:
        if not len(new):
            return
        first = self.cells.starts.searchsorted(steps.floor(new.starts.min(), _BLOCK_STEPS))
        cells = self.cells.take(slice(first, None)).plus(new)
        while True:
            (cells,) = _in_equal_periods(steps, cells)
            cells = cells.merged()
            block = np.unique(steps.floor(cells.starts, _BLOCK_STEPS), return_inverse=True)[1]
            # Periods of twice the length at best halve the cells, so this never goes too far.
            doublings = np.ceil(np.log2(np.bincount(block) / _BLOCK_CELLS)).clip(0).astype(np.int64)
            lengths = np.minimum(cells.lengths << doublings[block], _BLOCK_STEPS)
            if (lengths == cells.lengths).all():
                break
            cells = replace(cells, lengths=lengths)
        self.cells = self.cells.take(slice(first)).followed_by(cells)


def count_moments(events: IndexedEvents) -> Counts:
    """Count what a tally needs, beyond its confusion matrix, to compare costs that go by value."""
    if events.kind is not Kind.PAIRS or events.value is None or events.tags:
        return Counts({})
    rows = moments(events.weights, events.value)[sums_of.SQUARES :]
    cell = events.truth, events.prediction
    additions = (Addition(MOMENTS, (row, *cell), amounts) for row, amounts in enumerate(rows))
    return Counts(tabulate(additions, replace(events, segments={})))


def _by_outcome(table: Table, classes: int) -> Floats:
    """Turn a table like `SUMS` into the sums of each class's missed and found events."""
    sums = padded(dense(table), (3, classes))
    return np.array([(sums[TRUE] - sums[RIGHT]).clip(0), sums[RIGHT]])


def _cells_in(counts: Counts, classes: Sequence[str], weights: Floats, squares: Floats) -> Cells:
    """Read a worker's confusion matrix. `weights` and `squares` come from `_by_outcome`."""
    totals = Cells.of_totals(classes, np.array([[False, True]]), weights, squares)
    if CELLS not in counts.tables:
        return totals
    shape, places, weight = filled(counts.tables[CELLS])
    truth, prediction = np.unravel_index(places, shape)
    right, sums = truth == prediction, moments(weight, None)
    sums[sums_of.SQUARES] = (
        weight * np.nan_to_num(ratio(squares, weights))[right.astype(int), truth]
    )
    if MOMENTS in counts.tables:
        _, at, amounts = filled(counts.tables[MOMENTS])
        row, cell = np.divmod(at, math.prod(shape))
        known = np.isin(cell, places)  # Only a damaged tally has others.
        sums[sums_of.SQUARES + row[known], places.searchsorted(cell[known])] = amounts[known]
    cells = Cells.of(classes, np.zeros(len(truth)), truth, prediction[None], right[None], sums)
    # The matrix can't tell which events within `__other__`, class 0, were right.
    return cells.take(truth > 0).followed_by(totals.take(totals.truth == 0))


def _in_equal_periods(steps: StepSpec, *tables: Cells) -> list[Cells]:
    """In each block, move the cells of all these tables to the longest periods that any has."""
    starts = np.concatenate([cells.starts for cells in tables])
    blocks, block = np.unique(steps.floor(starts, _BLOCK_STEPS), return_inverse=True)
    longest = np.ones(len(blocks), np.int64)
    np.maximum.at(longest, block, np.concatenate([cells.lengths for cells in tables]))
    parts = np.split(longest[block], np.cumsum([len(cells) for cells in tables[:-1]], dtype=int))
    return [
        replace(cells, starts=steps.floor(cells.starts, lengths), lengths=lengths)
        for cells, lengths in zip(tables, parts, strict=True)
    ]


def shared_cells(steps: StepSpec, champion: Cells, challenger: Cells) -> tuple[Cells, Cells]:
    """Sum each model's cells over the periods in which both have events.

    An event is weighted by the other model's share of its period, so that each period weighs the
    same on both sides. These are the Mantel-Haenszel weights, by which accuracy is compared too.
    """
    sides = _in_equal_periods(steps, champion, challenger)
    times = np.union1d(*(cells.starts for cells in sides))
    periods = [times.searchsorted(cells.starts) for cells in sides]
    weights = np.array(
        [
            np.bincount(period, cells.sums[sums_of.WEIGHT], len(times)).clip(0)
            for cells, period in zip(sides, periods, strict=True)
        ],
        np.float64,
    )
    shares = np.nan_to_num(ratio(weights, weights.sum(axis=0)))
    theirs, ours = (
        cells.weighted(share[period]).take(share[period] > 0).at(0).merged()
        for cells, period, share in zip(sides, periods, shares[::-1], strict=True)
    )
    return theirs, ours


def shared_steps(
    champion: ComparisonSeries, challenger: ComparisonSeries, after: float, until: float = math.inf
) -> tuple[Floats, Floats]:
    """Return each model's sums in those steps of a time range in which both have events."""
    starts, at_theirs, at_ours = np.intersect1d(
        champion.starts, challenger.starts, assume_unique=True, return_indices=True
    )
    theirs, ours = champion.sums[:, at_theirs], challenger.sums[:, at_ours]
    wanted = (starts > after) & (starts <= until)
    for side in (theirs, ours):
        wanted &= (side[[_EVENTS, _WEIGHT, _SQUARED_WEIGHTS]] > 0).all(axis=0)
    return theirs[:, wanted], ours[:, wanted]


def summed_steps(champion: Floats, challenger: Floats) -> Floats:
    """Sum the steps that `shared_steps` gives into the fields of a `VerdictSums`."""
    totals = [_EVENTS, _WEIGHT, _WRONG]
    rows = *by_step(champion, challenger), *champion[totals], *challenger[totals]
    return np.array([row.sum() for row in rows])


def by_step(champion: Floats, challenger: Floats) -> tuple[Floats, Floats, Floats]:
    """Return each step's Mantel-Haenszel terms: the challenger's lead, its variance, its weight."""
    n1, x1 = _events_and_mistakes(champion)
    n2, x2 = _events_and_mistakes(challenger)
    n, x = n1 + n2, x1 + x2
    return (x1 * n2 - x2 * n1) / n, n1 * n2 * x * (n - x) / (n * n * (n - 1)), n1 * n2 / n


def _events_and_mistakes(sums: Floats) -> tuple[Floats, Floats]:
    """With weights, these are the effective numbers (Kish 1965)."""
    events = np.maximum(sums[_WEIGHT] ** 2 / sums[_SQUARED_WEIGHTS], 1)
    return events, events * sums[_WRONG] / sums[_WEIGHT]
