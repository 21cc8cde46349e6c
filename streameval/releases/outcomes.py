"""Whether some pairs were right, and the sums of that by true class."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypedDict

import numpy as np

from streameval.arrays import Bools, Floats, Ints, padded
from streameval.counts.classes import ClassIndex
from streameval.events.events import Events
from streameval.events.labels import OTHER
from streameval.events.tags.labels import sets_in
from streameval.events.tags.sets import MISSED, Marks, Tags

#: Further classes are summed as `__other__`.
MAX_CLASSES = 2048


class Outcomes(NamedTuple):
    #: What the codes in `true` and `missed` stand for.
    classes: Sequence[str]
    true: Marks
    missed: Marks
    right: Bools
    weight: Floats

    @classmethod
    def of(cls, pairs: Events, index: ClassIndex) -> "Outcomes":
        """As the model of this index judges them. It gives no class a place."""
        weight = pairs.extras.weight
        weight = np.ones(len(pairs)) if weight is None else np.nan_to_num(weight, nan=1.0)
        if index.spec.multi_label:
            labels, true, predicted = sets_in(pairs.labels, pairs.truth, pairs.prediction)
            classes, table = _identities(labels, true.items, predicted.items, index)
            tags = Tags.of(true.mapped(table), predicted.mapped(table))
            return cls(classes, tags.true, tags.having(MISSED), tags.right, weight)
        pairs = index.aliased(pairs)
        classes, table = _identities(pairs.labels, pairs.truth, pairs.prediction, index)
        truth = table.take(pairs.truth)
        right = truth == table.take(pairs.prediction)
        return cls(classes, Marks(slice(None), truth), Marks(~right, truth[~right]), right, weight)

    def by_class(self) -> "ByClass":
        size, sides = len(self.classes), (self.true, self.missed)
        sums = [np.bincount(classes, self.weight[rows], size) for rows, classes in sides]
        return ByClass().plus(self.classes, np.array(sums, np.float64))


def _identities(
    labels: Sequence[str], truth: Ints, prediction: Ints, index: ClassIndex
) -> tuple[list[str], Ints]:
    """The classes of the codes in use, and by code the place of its class among those."""
    is_used = np.zeros(len(labels), np.bool_)
    is_used[truth] = is_used[prediction] = True
    classes: dict[str, int] = {}
    table = np.zeros(len(labels), np.int64)
    for code in np.flatnonzero(is_used).tolist():
        table[code] = classes.setdefault(index.identity(labels[code]), len(classes))
    return list(classes), table


class SavedByClass(TypedDict):
    names: list[str]
    sums: Floats


class ByClass(NamedTuple):
    """Classes are kept as text, so that no change of the settings concerns them."""

    names: Sequence[str] = ()
    #: Rows: the weights of all events, and of the wrong ones.
    sums: Floats = np.zeros((2, 0))

    def plus(self, names: Sequence[str], sums: Floats) -> "ByClass":
        places = {name: place for place, name in enumerate(self.names)}
        used = np.flatnonzero(sums.any(axis=0))
        targets = []
        for name in map(names.__getitem__, used.tolist()):
            has_room = name in places or len(places) < MAX_CLASSES
            targets.append(places.setdefault(name if has_room else OTHER, len(places)))
        total = padded(self.sums, (2, len(places))).copy()
        np.add.at(total.T, np.array(targets, np.intp), sums[:, used].T)
        return ByClass(list(places), total)

    def renamed(self, name_of: Callable[[str], str]) -> dict[str, list[float]]:
        merged = ByClass().plus(list(map(name_of, self.names)), self.sums)
        return dict(zip(merged.names, merged.sums.T.tolist(), strict=True))

    def dump(self) -> SavedByClass:
        return {"names": list(self.names), "sums": self.sums}
