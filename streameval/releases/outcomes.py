"""Which predictions of a batch were right, and the sums of that by true class.

These are the input for comparing two models. Each model numbers its classes differently, so
classes go by name here. In a multi-label model a class is a tag, and an event may have several.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from streameval.arrays import Bools, Floats, Ints, padded
from streameval.counts.classes import ClassIndex
from streameval.events.events import Events
from streameval.events.labels import OTHER
from streameval.events.tags.sets import MISSED, Marks, Tags, sets_in

#: `ByClass` keeps this many classes apart, and sums any further ones as `__other__`.
MAX_CLASSES = 2048


class Outcomes(NamedTuple):
    """For some labelled events: their true classes, the missed ones, and whether each was right."""

    #: The class names, which the codes in `true` and `missed` index.
    classes: Sequence[str]
    #: Each lists (event's row, class code): all true classes, and those that weren't predicted.
    true: Marks
    missed: Marks
    right: Bools
    weight: Floats

    @classmethod
    def of(cls, pairs: Events, index: ClassIndex) -> "Outcomes":
        """Judge labelled events by a model's `index` of classes, which is left unchanged."""
        weight = pairs.extras.weight
        weight = np.ones(len(pairs)) if weight is None else np.nan_to_num(weight, nan=1.0)
        if index.spec.multi_label:
            labels, true, predicted = sets_in(pairs.labels, pairs.truth, pairs.prediction)
            classes, table = _classes_in_use(labels, true.items, predicted.items, index)
            tags = Tags.of(true.mapped(table), predicted.mapped(table))
            return cls(classes, tags.true, tags.having(MISSED), tags.right, weight)
        pairs = index.aliased(pairs)
        classes, table = _classes_in_use(pairs.labels, pairs.truth, pairs.prediction, index)
        truth = table.take(pairs.truth)
        right = truth == table.take(pairs.prediction)
        return cls(classes, Marks(slice(None), truth), Marks(~right, truth[~right]), right, weight)

    def by_class(self) -> "ByClass":
        size, sides = len(self.classes), (self.true, self.missed)
        sums = [np.bincount(classes, self.weight[rows], size) for rows, classes in sides]
        return NO_CLASSES.plus(self.classes, np.array(sums, np.float64))


def _classes_in_use(
    labels: Sequence[str], truth: Ints, prediction: Ints, index: ClassIndex
) -> tuple[list[str], Ints]:
    """Return the classes of the label codes in use, and for each code its class's position."""
    is_used = np.zeros(len(labels), np.bool_)
    is_used[truth] = is_used[prediction] = True
    classes: dict[str, int] = {}
    table = np.zeros(len(labels), np.int64)
    for code in np.flatnonzero(is_used).tolist():
        table[code] = classes.setdefault(index.identity(labels[code]), len(classes))
    return list(classes), table


@dataclass(frozen=True, eq=False)
class ByClass:
    """Sums by true class. Checkpoints store them, and the names outlast any change of settings."""

    names: Sequence[str]
    #: A column for each name. Row 0 is the weight of all its events, and row 1 of the missed ones.
    sums: Floats

    def plus(self, names: Sequence[str], sums: Floats) -> "ByClass":
        positions = {name: position for position, name in enumerate(self.names)}
        used = np.flatnonzero(sums.any(axis=0))
        targets = []
        for name in map(names.__getitem__, used.tolist()):
            has_room = name in positions or len(positions) < MAX_CLASSES
            targets.append(positions.setdefault(name if has_room else OTHER, len(positions)))
        total = padded(self.sums, (2, len(positions))).copy()
        np.add.at(total.T, np.array(targets, np.intp), sums[:, used].T)
        return ByClass(list(positions), total)

    def renamed(self, name_of: Callable[[str], str]) -> dict[str, list[float]]:
        """Return [all, missed] by new name. Classes that get the same name are added up."""
        merged = NO_CLASSES.plus(list(map(name_of, self.names)), self.sums)
        return dict(zip(merged.names, merged.sums.T.tolist(), strict=True))


NO_CLASSES = ByClass((), np.zeros((2, 0)))
