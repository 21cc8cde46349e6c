"""The cost matrix: what the user has said that each kind of mistake costs."""

from collections.abc import Callable, Mapping
from functools import cached_property
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from streameval.arrays import Floats, numbered
from streameval.errors import UsageError, quote
from streameval.events.checks.numbers import MAX_WEIGHT
from streameval.events.events import Events
from streameval.events.labels import MISSING, OTHER, LabelSpec
from streameval.parts import checksum

MAX_PRICED_CLASSES = 1000
#: With this limit, sums of weight times value times `Price.per_value` still fit in a tally.
_MAX_PER_VALUE = 1e12
_FORM = "costs map a true class to a cost for each predicted one, as in fraud = { ok = 100 }"


class Price(NamedTuple):
    """What one event costs: `fixed`, plus `per_value` times the event's value."""

    fixed: float = 0.0
    per_value: float = 0.0


class Costs:
    """The price of each pair of a true and a predicted class. A pair that isn't listed is free.

    >>> Costs({True: {0: {"fixed": 15, "per-value": 1}}}, LabelSpec()).cells
    {('1', '0'): Price(fixed=15.0, per_value=1.0)}
    """

    def __init__(self, table: Mapping[Any, Mapping[Any, object]], labels: LabelSpec) -> None:
        rows = table.values() if isinstance(table, Mapping) else [table]
        if not all(isinstance(row, Mapping) for row in rows):
            raise UsageError(_FORM)
        self._labels = labels
        #: The price by (true class, predicted class), with classes named as in reports.
        self.cells: dict[tuple[str, str], Price] = {}
        for truth, row in table.items():
            for prediction, cost in row.items():
                self._add((self._shown(truth), self._shown(prediction)), cost)
        #: Whether any price goes by the event's value.
        self.needs_values = any(price.per_value for price in self.cells.values())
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
        cells = [(cell, (*p,) if p.per_value else p.fixed) for cell, p in self.cells.items()]
        return f"{checksum(sorted(cells)):08x}"

    @cached_property
    def binary(self) -> Floats:
        """A binary model's `Price` by truth and prediction, each 0 if negative or 1 if positive."""
        sides = self.negative or "", self.positive
        return np.array([[self.cells.get((t, p), Price()) for p in sides] for t in sides])

    @property
    def why_no_threshold(self) -> str | None:
        """A sentence on why no threshold is best, if these are binary costs on one side only."""
        if self.negative is None:
            return None
        positive, negative = quote(self.positive), quote(self.negative)
        passed, flagged = self.binary[:, 0], self.binary[:, 1]
        if (flagged <= passed).all():
            always, other = positive, negative
        elif (passed <= flagged).all():
            always, other = negative, positive
        else:
            return None
        return (
            f"There is no best threshold, since always predicting {always} would cost least; "
            f"add a cost for {other} predicted as {always}."
        )

    def of(self, pairs: Events, key_of: Callable[[str], str]) -> tuple[Floats, Floats | None]:
        """Price each pair, even if its classes are counted as `__other__`.

        Return the costs, in which a value that is missing or unusable counts as 0, and each pair's
        `Price.per_value`, unless no price has one.
        """
        used, which = numbered(np.append(pairs.truth, pairs.prediction), len(pairs.labels))
        keys = (key_of(pairs.labels[code]) for code in used.tolist())
        priced = {key_of(name): place for name, place in self._places.items()}
        places = np.array([priced.get(key, 0) for key in keys], np.intp).take(which)
        fixed, per_value = self._matrices
        cells = places[: len(pairs)] * len(fixed) + places[len(pairs) :]
        if not self.needs_values:
            return fixed.take(cells), None
        rates, value = per_value.take(cells), pairs.extras.value
        return fixed.take(cells) + (0 if value is None else rates * np.fmax(value, 0)), rates

    @cached_property
    def _places(self) -> dict[str, int]:
        """Each class's row and column in `_matrices`. Classes without costs share index 0."""
        key_of = self._labels.class_key
        places = {key_of(name): place for place, name in enumerate(self.classes, 1)}
        if self.negative is not None:  # low scores predict it as `not <positive>` at first
            places[self._labels.unnamed_key] = places[key_of(self.negative)]
        return places

    @cached_property
    def _matrices(self) -> Floats:
        """One matrix of the prices' fixed parts, and one of their parts per value."""
        places = {name: place for place, name in enumerate(self.classes, 1)}
        matrices = np.zeros((2, len(places) + 1, len(places) + 1))
        for (truth, prediction), price in self.cells.items():
            matrices[:, places[truth], places[prediction]] = price
        return matrices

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
        parts: dict[str, float] = {}
        for key, number in (cost if isinstance(cost, Mapping) else {"fixed": cost}).items():
            if (part := str(key).replace("-", "_")) not in Price._fields or part in parts:
                raise UsageError(
                    f"{what} has the key {quote(key)}; give only fixed and per-value, each once, "
                    "as in { fixed = 15, per-value = 1 }"
                )
            most = MAX_WEIGHT if part == "fixed" else _MAX_PER_VALUE
            if not (isinstance(number, Real) and 0 <= float(number) <= most):
                raise UsageError(
                    f"{what} has {quote(number)}; use a number from 0 to {most:g}, and give a gain "
                    "as the cost of missing it"
                )
            parts[part] = float(number)
        self.cells[cell] = Price(**parts)
