"""The cost matrix: what the user has said that each kind of mistake costs."""

from collections.abc import Callable, Mapping
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np

from streameval.arrays import Floats, numbered
from streameval.errors import UsageError, quote
from streameval.events.checks.numbers import MAX_WEIGHT
from streameval.events.events import Events
from streameval.events.labels import MISSING, OTHER, LabelSpec
from streameval.parts import checksum

MAX_PRICED_CLASSES = 1000
_FORM = "costs map a true class to a cost for each predicted one, as in fraud = { ok = 100 }"


class Costs:
    """The cost of each pair of a true and a predicted class. A pair that isn't listed is free.

    >>> Costs({True: {0: 50}}, LabelSpec()).cells
    {('1', '0'): 50.0}
    """

    def __init__(self, table: Mapping[Any, Mapping[Any, object]], labels: LabelSpec) -> None:
        rows = table.values() if isinstance(table, Mapping) else [table]
        if not all(isinstance(row, Mapping) for row in rows):
            raise UsageError(_FORM)
        self._labels = labels
        #: The cost by (true class, predicted class), with classes named as in reports.
        self.cells: dict[tuple[str, str], float] = {}
        for truth, row in table.items():
            for prediction, cost in row.items():
                self._add((self._shown(truth), self._shown(prediction)), cost)
        self.classes = list(dict.fromkeys(name for cell in self.cells for name in cell))
        if len(self.classes) > MAX_PRICED_CLASSES:
            raise UsageError(f"costs may name up to {MAX_PRICED_CLASSES} classes")
        self.positive = labels.shown(labels.positive_key)
        others = set(self.classes) - {self.positive, MISSING}
        #: The class that isn't positive, if the costs are those of a binary model.
        self.negative = others.pop() if len(others) == 1 else None

    @cached_property
    def checksum(self) -> str:
        """A checksum of the costs, which is stored with the counts that were made under them."""
        return f"{checksum(sorted(self.cells.items())):08x}"

    def of(self, pairs: Events, key_of: Callable[[str], str]) -> Floats:
        """Return the cost of each pair, even if its classes are counted as `__other__`."""
        used, which = numbered(np.append(pairs.truth, pairs.prediction), len(pairs.labels))
        keys = (key_of(pairs.labels[code]) for code in used.tolist())
        priced = {key_of(name): place for name, place in self._places.items()}
        places = np.array([priced.get(key, 0) for key in keys], np.intp).take(which)
        return self._matrix.take(places[: len(pairs)] * len(self._matrix) + places[len(pairs) :])

    @cached_property
    def _places(self) -> dict[str, int]:
        """Each class's row and column in `_matrix`. Classes without costs share index 0."""
        key_of = self._labels.class_key
        places = {key_of(name): place for place, name in enumerate(self.classes, 1)}
        if self.negative is not None:  # low scores predict it as `not <positive>` at first
            places[self._labels.unnamed_key] = places[key_of(self.negative)]
        return places

    @cached_property
    def _matrix(self) -> Floats:
        places = {name: place for place, name in enumerate(self.classes, 1)}
        matrix = np.zeros((len(places) + 1, len(places) + 1))
        for (truth, prediction), cost in self.cells.items():
            matrix[places[truth], places[prediction]] = cost
        return matrix

    def _shown(self, label: object) -> str:
        name, declared = self._labels.shown(label), self._labels.declared.values()
        if name == OTHER or (declared and name not in (*declared, MISSING)):
            raise UsageError(
                f"costs name {quote(label)}, which is not one of the classes; "
                "correct it, or add it to them"
            )
        return name

    def _add(self, cell: tuple[str, str], cost: object) -> None:
        what = f"the cost of {quote(cell[0])} predicted as {quote(cell[1])}"
        if cell in self.cells:
            raise UsageError(f"{what} is given twice; remove one")
        if not (isinstance(cost, Real) and 0 <= float(cost) <= MAX_WEIGHT):
            raise UsageError(
                f"{what} is {quote(cost)}; use a number from 0 to 1e30, and give a gain as "
                "the cost of missing it"
            )
        self.cells[cell] = float(cost)
