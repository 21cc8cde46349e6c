"""The signals of mistakes: `error` first, and then `miss` and `false_positive` for each class."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from streameval.arrays import Floats, Ints
from streameval.counts.remap import IndexMap
from streameval.counts.tables import FULL_DETAIL
from streameval.drift.signals import Signal

ERROR, MISS, FALSE_POSITIVE = slice(0, 1), slice(1, None, 2), slice(2, None, 2)
#: Classes from this index on are watched together with `__other__`. How often that is predicted
#: then depends on which classes came first, so it raises no alarm.
WATCHED = FULL_DETAIL.matrix_classes + 1


def by_signal(error: ArrayLike, miss: ArrayLike, false_positive: ArrayLike, *shape: int) -> Floats:
    """`shape` ends with the number of classes."""
    values = np.empty((*shape[:-1], 1 + 2 * shape[-1]))
    values[..., ERROR], values[..., MISS], values[..., FALSE_POSITIVE] = error, miss, false_positive
    return values


def signal_at(number: int, names: Sequence[str]) -> Signal:
    if not number:
        return Signal("error", None)
    index, is_false_positive = divmod(number - 1, 2)
    return Signal("false_positive" if is_false_positive else "miss", names[index])


def signals_of(classes: Ints) -> list[int]:
    return [number for index in classes.tolist() for number in (1 + 2 * index, 2 + 2 * index)]


def moved_signals(classes: IndexMap) -> IndexMap:
    """How the signals move with their classes."""
    return IndexMap(np.array([0, *signals_of(classes.targets)]), 1 + 2 * classes.size)
