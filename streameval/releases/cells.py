"""A sparse confusion matrix over time, from which two models are compared by class and by cost.

It holds no costs, only sums of weights and values. So the costs, and what the models are compared
by, may change at any time. Classes go by name, which outlasts any change of settings.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from streameval.arrays import Bools, Floats, Ints, Rows, distinct, numbered
from streameval.events.labels import OTHER

#: So many true classes are kept apart, and any further ones are summed as `__other__`.
MAX_CLASSES = 2048
#: Past so many combinations of a truth and predictions, or half of `MAX_CLASSES`, a table keeps
#: only whether each prediction was right. The events of 20 classes always fit.
MAX_COMBINATIONS = 20**3
#: The code of a predicted class that isn't kept.
UNKNOWN = -1
#: The rows of `Cells.sums`. With an event's weight w and value v, they are the sums of: w; w again,
#: to be scaled by `Cells.weighted`; w², w of the events that have a value, wv, w²v and w²v².
SUPPORT, WEIGHT, SQUARES, VALUED, VALUES, CROSS_TERMS, VALUE_SQUARES = range(7)
_POWERS_OF_WEIGHT = np.array([[0], [1], [2], [1], [1], [2], [2]])
SUMS = len(_POWERS_OF_WEIGHT)
#: What a correction leaves of a cell is a rounding error if it is a smaller share than this.
_ROUNDING = 1e-11
_ARRAYS = ("starts", "lengths", "truth", "predictions", "right", "sums")


def moments(weight: Floats, value: Floats | None) -> Floats:
    """Return what each event adds to `Cells.sums`. A missing or unusable value adds nothing."""
    sums = np.zeros((SUMS, len(weight)))
    sums[SUPPORT] = sums[WEIGHT] = weight
    sums[SQUARES] = weight * weight
    if value is not None:
        amount = weight * np.fmax(value, 0)
        sums[VALUED:] = weight * (value >= 0), amount, weight * amount, amount * amount
    return sums


@dataclass(frozen=True, eq=False)
class Cells:
    """Sums by period, true class and outcome. The last axis of each array lists the cells.

    The fields are stored. The result of `merged` or `plus` has each cell once, in order of time.

    >>> ones = moments(np.ones(2), None)
    >>> cats = Cells.of(["cat"], np.zeros(2), np.array([0, 0]), [[0, 0]], [[True, True]], ones)
    >>> cats.plus(cats).sums[WEIGHT].tolist()
    [4.0]
    """

    #: The class names, which the codes in `truth` and `predictions` index.
    classes: Sequence[str]
    #: The start of each cell's period, and that period's length as a number of steps.
    starts: Floats
    lengths: Ints
    truth: Ints
    #: These two have one row, or for paired events the champion's and then the challenger's.
    predictions: Ints
    right: Bools
    sums: Floats
    #: False once there were too many combinations. All predictions are `UNKNOWN` from then on.
    keeps_predictions: bool = True

    @classmethod
    def of(
        cls,
        classes: Sequence[str],
        starts: Floats,
        truth: Ints,
        predictions: Ints,
        right: Bools,
        sums: Floats,
    ) -> "Cells":
        """Make a table whose periods are single steps. A cell may be listed several times."""
        outcomes = np.asarray(predictions, np.int64), np.asarray(right, np.bool_)
        return cls(classes, starts, np.ones(len(truth), np.int64), truth, *outcomes, sums)

    @classmethod
    def empty(cls, models: int) -> "Cells":
        none = np.zeros((models, 0), np.int64)
        return cls.of((), np.zeros(0), none[0], none, none > 0, np.zeros((SUMS, 0)))

    @classmethod
    def of_totals(
        cls, classes: Sequence[str], right: Bools, weights: Floats, squares: Floats
    ) -> "Cells":
        """Make a table without predictions from sums by outcome (a column of `right`) and class."""
        outcome, truth = np.nonzero(weights > 0)
        sums = moments(weights[outcome, truth], None)
        sums[SQUARES], right = squares[outcome, truth], right[:, outcome]
        unknown = np.full(right.shape, UNKNOWN)
        return cls.of(classes, np.zeros(len(truth)), truth, unknown, right, sums)

    def __len__(self) -> int:
        return len(self.truth)

    def take(self, rows: Rows) -> "Cells":
        return replace(self, **{name: getattr(self, name)[..., rows] for name in _ARRAYS})

    def recoded(self, classes: Sequence[str], codes: Sequence[int]) -> "Cells":
        """Move to another list of classes. `codes` has the place there of each present class."""
        table = np.array([*codes, UNKNOWN])
        truth, predictions = table[self.truth], table[self.predictions]
        return replace(self, classes=classes, truth=truth, predictions=predictions)

    def at(self, start: float) -> "Cells":
        """Move all cells to one period."""
        return replace(self, starts=np.full(len(self), start, np.float64))

    def weighted(self, factors: Floats) -> "Cells":
        """Multiply the weights of each cell's events by its factor, except in `SUPPORT`."""
        return replace(self, sums=self.sums * factors**_POWERS_OF_WEIGHT)

    def negated(self) -> "Cells":
        return replace(self, sums=-self.sums)

    def followed_by(self, other: "Cells") -> "Cells":
        """List the cells of both tables, with this one's codes for the classes."""
        first, keeps = self, self.keeps_predictions and other.keeps_predictions
        if not keeps or len({*self.classes, *other.classes}) > MAX_CLASSES // 2:
            first, other = self._without_predictions(), other._without_predictions()
        known, codes = {name: code for code, name in enumerate(self.classes)}, []
        is_used = np.zeros(len(other.classes) + 1, np.bool_)  # `UNKNOWN` marks the last item.
        is_used[other.truth] = is_used[other.predictions] = True
        for name, is_wanted in zip(other.classes, is_used[:-1].tolist(), strict=True):
            kept = name if name in known or len(known) < MAX_CLASSES else OTHER
            codes.append(known.setdefault(kept, len(known)) if is_wanted else UNKNOWN)
        other = other.recoded(list(known), codes)
        arrays: dict[str, Any] = {
            name: np.concatenate([getattr(first, name), getattr(other, name)], axis=-1)
            for name in _ARRAYS
        }
        return replace(other, **arrays)

    def plus(self, other: "Cells") -> "Cells":
        total = self.followed_by(other).merged()
        if len(total) > MAX_COMBINATIONS < len(distinct(total._combinations()[0])):
            return total._without_predictions().merged()
        return total

    def merged(self) -> "Cells":
        """Add up the cells that are listed several times, and leave out the empty ones."""
        if not len(self):
            return self
        times, period = np.unique(self.starts, return_inverse=True)
        combinations, combination = numbered(*self._combinations())
        size = len(combinations)
        cells, cell = numbered(period * size + combination, len(times) * size)
        sums = np.array([np.bincount(cell, row) for row in self.sums], np.float64)
        rows = np.empty(len(cells), np.int64)
        rows[cell] = np.arange(len(self))
        is_filled = abs(sums[SUPPORT]) > _ROUNDING * np.bincount(cell, abs(self.sums[SUPPORT]))
        return replace(self.take(rows[is_filled]), sums=sums[:, is_filled])

    def _combinations(self) -> tuple[Ints, int]:
        """Give each cell's truth and outcomes one number. Also return a limit on those numbers."""
        size = len(self.classes)
        numbers, limit = self.truth.astype(np.int64), size
        for prediction, right in zip(self.predictions, self.right, strict=True):
            numbers = 2 * ((size + 1) * numbers + prediction - UNKNOWN) + right
            limit *= 2 * (size + 1)
        return numbers, limit

    def _without_predictions(self) -> "Cells":
        unknown = np.full(self.predictions.shape, UNKNOWN)
        return replace(self, predictions=unknown, keeps_predictions=False)


def renamed(tables: Sequence[Cells], names: Mapping[str, str]) -> list[Cells]:
    """Give the tables one list of classes. Classes that get the same new name become one."""
    classes = sorted({names[name] for cells in tables for name in cells.classes})
    codes = {name: code for code, name in enumerate(classes)}
    return [cells.recoded(classes, [codes[names[n]] for n in cells.classes]) for cells in tables]
