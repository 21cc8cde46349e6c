"""A segment: an attribute by whose values a model's counts are split."""

from collections.abc import Sequence
from itertools import repeat

import numpy as np

from streameval.arrays import Ints
from streameval.events.events import MISSING
from streameval.events.labels import BOOLEANS, OTHER

MISSING_INDEX = 1
DEFAULT_MAX_VALUES = 100
MAX_SEGMENTS = 8
VALUE_LIMIT = 10_000
#: `true` and `1` are one value, as they are one label.
_SYNONYMS = BOOLEANS | {number: word for word, number in BOOLEANS.items()}


class SegmentIndex:
    """Gives each value a lasting index, by first appearance. Past the cap, it is `__other__`."""

    def __init__(self, max_values: int) -> None:
        #: By index, as they are shown.
        self.values = [OTHER, MISSING]
        self._index = {OTHER: 0, MISSING: MISSING_INDEX}
        #: No new value gets a place once there are so many. The memory budget may lower it.
        self.cap = max_values + len(self.values)

    def number(self, values: Sequence[str]) -> Ints:
        for value in dict.fromkeys(values):
            if value not in self._index:
                self._meet(value)
        return np.fromiter(map(self._index.get, values, repeat(0)), np.int64, len(values))

    def _meet(self, value: str) -> None:
        if (index := self._index.get(_SYNONYMS.get(value, ""))) is not None:
            # Whichever came first, a segment that has both is shown with the number.
            self._index[value] = index
            self.values[index] = BOOLEANS.get(value, value)
        elif len(self.values) < self.cap:
            self._index[value] = len(self.values)
            self.values.append(value)
