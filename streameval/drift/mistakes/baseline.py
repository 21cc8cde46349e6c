"""The confusion counts of recent traffic, and those of the baseline that it is tested against.

The *baseline* is a model's normal confusion matrix. A *step* is a short tumbling window, and a
*pair* is a prediction with its true label. Class 0 is `__other__`, which holds the classes that
aren't kept, so it alone can have wrong pairs on the diagonal.
"""

import zlib
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np

from streameval.arrays import Bools, Floats, Ints, groups, padded
from streameval.counts.bucket import Counts, FrozenTable, Sparse, Table, dense, filled
from streameval.counts.classes import ClassIndex
from streameval.counts.indexed import IndexedEvents
from streameval.counts.remap import IndexMap
from streameval.counts.tables import EVENTS
from streameval.drift.cusum import Noise, effective_size
from streameval.drift.signals import DriftSteps
from streameval.events.times import Interval
from streameval.metrics.families.confusion import CELLS, RIGHT, SQUARES, SUMS, TRUE
from streameval.metrics.held_out import TestSet

#: A class with fewer events in the baseline has no separate alarms.
MIN_CLASS_EVENTS = 30
#: A class that a complete baseline lacks joins it once the traffic has shown this many more.
NEW_CLASS_EVENTS = 200


@dataclass(frozen=True)
class ConfusionSteps(DriftSteps):
    """Closed steps with their confusion counts. Checkpoints store the fields by name."""

    #: By step and true class: the sum of the weights, and of their squares.
    support: Floats
    squares: Floats
    #: The wrong predictions as a sparse array, sorted by step: three coordinates and a weight.
    step: Ints
    truth: Ints
    prediction: Ints
    wrong: Floats

    @classmethod
    def of_pairs(cls, pairs: IndexedEvents, clock: Floats, cuts: Ints, size: int) -> Self:
        """Count pairs of `size` classes. Step i has the rows from `cuts[i]` up to `cuts[i + 1]`."""
        lengths, weight = cuts[1:] - cuts[:-1], pairs.weight
        rows = np.repeat(np.arange(len(lengths)) * size, lengths) + pairs.truth

        def by_class(weights: Floats | None) -> Floats:
            sums = np.bincount(rows, weights, len(lengths) * size)
            return sums.reshape(-1, size).astype(np.float64)

        support, missed = by_class(weight), np.flatnonzero(~pairs.right)
        # Sort the wrong pairs by their cell of (step, truth, prediction), and sum each cell's run.
        cells = rows[missed] * size + pairs.prediction[missed]
        order = cells.argsort(kind="stable")
        cells = cells[order]
        firsts = np.flatnonzero(np.append(True, cells[1:] != cells[:-1])[: len(cells)])
        weights = np.ones(len(cells)) if weight is None else weight[missed[order]]
        step, truth, prediction = np.unravel_index(cells[firsts], (len(lengths), size, size))
        return cls(
            starts=clock[cuts[:-1]],
            ends=clock[cuts[1:] - 1],
            events=lengths.astype(np.float64),
            support=support,
            squares=support if weight is None else by_class(weight**2),
            step=step,
            truth=truth,
            prediction=prediction,
            wrong=np.add.reduceat(weights, firsts),
        )

    @classmethod
    def of_counts(cls, counts: Counts, times: Interval, size: int) -> "ConfusionSteps":
        """Turn the tables of `size` classes into one step."""
        tables = {spec: dense(table) for spec, table in counts.tables.items() if spec is not CELLS}
        sums, cells = padded(tables[SUMS], (3, size)), filled(counts.tables[CELLS])
        squares = padded(tables.get(SQUARES, sums), (3, size))
        truth, prediction = np.divmod(cells.places, cells.shape[1])
        wrong = cells.values - np.where(truth == prediction, sums[RIGHT, truth], 0)
        # With weights, the diagonal keeps rounding errors.
        kept = (truth != prediction) | ((truth == 0) & (wrong > 1e-9 * sums[TRUE, 0]))
        return cls(
            starts=np.array([times.start]),
            ends=np.array([times.end]),
            events=tables[EVENTS],
            support=sums[TRUE, None],
            squares=squares[TRUE, None],
            step=np.zeros(kept.sum(), np.int64),
            truth=truth[kept],
            prediction=prediction[kept],
            wrong=wrong[kept],
        )

    def remapped(self, classes: IndexMap) -> Self:
        """Renumber the classes. To confuse two that are merged is no mistake any more."""
        truth, prediction = classes.targets[self.truth], classes.targets[self.prediction]
        support, squares = classes.summed(self.support, 1), classes.summed(self.squares, 1)
        moved = replace(self, support=support, squares=squares, truth=truth, prediction=prediction)
        return moved._keeping((truth != prediction) | (truth == 0))

    def part(self, start: int, end: int) -> "ConfusionSteps":
        if start <= 0 and end >= len(self):
            return self
        start = max(start, 0)
        rows, cells = slice(start, end), slice(*self.step.searchsorted([start, end]))
        return ConfusionSteps(
            *(self.starts[rows], self.ends[rows], self.events[rows]),
            *(self.support[rows], self.squares[rows], self.step[cells] - start),
            *(self.truth[cells], self.prediction[cells], self.wrong[cells]),
        )

    def sample(self, most: int) -> "ConfusionSteps":
        """Keep only the `most` largest cells of each step."""
        if len(self.step) <= most or np.bincount(self.step).max() <= most:
            return self
        kept = np.ones(len(self.step), np.bool_)
        for _, rows in groups(self.step):
            kept[rows][np.argsort(-self.wrong[rows], kind="stable")[most:]] = False
        return self._keeping(kept)

    def _keeping(self, kept: Bools) -> Self:
        cells = ("step", "truth", "prediction", "wrong")
        return replace(self, **{name: getattr(self, name)[kept] for name in cells})


class MatrixCells(NamedTuple):
    """The cells of a matrix that aren't empty, in row-major order."""

    truth: Ints
    prediction: Ints
    weight: Floats

    def where(self, wanted: Bools) -> "MatrixCells":
        return MatrixCells(self.truth[wanted], self.prediction[wanted], self.weight[wanted])

    def table(self, size: int) -> Sparse:
        return Sparse((size, size), self.truth * size + self.prediction, self.weight)

    @classmethod
    def of(cls, table: Table) -> "MatrixCells":
        shape, places, values = filled(table)
        return cls(*np.divmod(places, max(1, shape[1])), values)


@dataclass
class ClassTotals:
    """Confusion counts summed over steps, stored by these names. No array is changed in place."""

    #: By true class, the sums of the weights in one row, and of their squares in another.
    support: Floats = field(default_factory=lambda: np.zeros((2, 0)))
    #: The wrong predictions, by true and predicted class.
    wrong: FrozenTable = field(default_factory=lambda: FrozenTable.of(np.zeros((0, 0))))

    def sizes(self) -> Floats:
        """Return each class's effective number of events."""
        return effective_size(*self.support)

    def known(self, size: int) -> Bools:
        """Mark which of `size` classes have enough events for rates of their own."""
        return padded(self.sizes(), (size,)) >= MIN_CLASS_EVENTS

    def sums(self) -> Floats:
        """Return three rows by class: the right, the true and the predicted events."""
        (true, _), wrong = self.support, MatrixCells.of(self.wrong)
        right = (true - np.bincount(wrong.truth, wrong.weight, len(true))).clip(0)
        return np.array(
            [right, true, right + np.bincount(wrong.prediction, wrong.weight, len(true))]
        )

    def add(self, steps: ConfusionSteps, wanted: Bools) -> None:
        """Add the counts that `wanted` marks, by step and true class."""
        added = [(part * wanted).sum(axis=0) for part in (steps.support, steps.squares)]
        self.support = padded(self.support, (2, wanted.shape[1])) + added
        cells = MatrixCells(steps.truth, steps.prediction, steps.wrong)
        cells = cells.where(wanted[steps.step, steps.truth])
        self.wrong = self.wrong.plus(cells.table(wanted.shape[1]))

    def move_to(self, other: "ClassTotals", classes: Bools) -> None:
        """Move the counts of the marked true classes to `other`."""
        other.support = padded(other.support, (2, len(classes))) + self.support * classes
        self.support = np.where(classes, 0, self.support)
        cells = MatrixCells.of(self.wrong)
        is_moved = classes[cells.truth]
        other.wrong = other.wrong.plus(cells.where(is_moved).table(len(classes))).merged()
        self.wrong = FrozenTable.of(cells.where(~is_moved).table(len(classes)))

    def remapped(self, classes: IndexMap) -> "ClassTotals":
        """Renumber the classes. To confuse two that are merged is no mistake any more."""
        cells = MatrixCells.of(classes.moved(self.wrong, 0, 1))
        cells = cells.where((cells.truth != cells.prediction) | (cells.truth == 0))
        wrong = FrozenTable.of(cells.table(classes.size)).merged()
        return ClassTotals(classes.summed(self.support, 1), wrong)


@dataclass(frozen=True)
class Baseline:
    """A healthy model's confusion counts, and how much its rates varied, stored by these names."""

    #: This identifies the settings that it was made under.
    origin: str
    #: Whether it is learned from traffic, and not given by a test set.
    learned: bool
    complete: bool
    events: float = 0.0
    totals: ClassTotals = field(default_factory=ClassTotals)
    noise: Noise = field(default_factory=Noise)
    #: Classes that joined after the baseline was complete, so their false positives are unknown.
    latecomers: list[int] = field(default_factory=list)


def origin_of(tag: str, test_set: TestSet | None) -> str:
    """Return a text that identifies a baseline's settings. Checkpoints store it as it is."""
    tag = tag.encode(errors="backslashreplace").decode()  # A command line can hold any bytes.
    if test_set is None:
        return f"traffic {tag}"
    content = zlib.crc32(repr(test_set.classes).encode() + test_set.wrong.tobytes())
    return f"test set {zlib.crc32(test_set.support.tobytes(), content):08x} {tag}"


def source_and_tag(origin: str) -> tuple[str, str]:
    """Split a result of `origin_of` into what gave the baseline, and its tag."""
    *source, tag = origin.split(" ", 1 if origin.startswith("traffic") else 3)
    return " ".join(source), tag


def index_test_set(test_set: TestSet, like: ClassIndex) -> tuple[IndexMap, list[str]]:
    """Index a test set's classes as a model would, and return where each goes, and the names."""
    classes = ClassIndex(like.spec, like.max_classes)
    classes.keep_apart(test_set.classes)
    moves = IndexMap(classes.add_labels(list(map(like.spec.key, test_set.classes))), len(classes))
    return moves, list(map(classes.name, range(len(classes))))
