"""Which predictions of a batch were right. This is the input for comparing two models.

Each model numbers its classes differently, so classes go by name here. In a multi-label model a
class is a tag, and an event may have several true ones, or none.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streameval.arrays import Bools, Floats, Ints, Rows
from streameval.counts.classes import ClassIndex
from streameval.events.events import Events
from streameval.events.tags.sets import FOUND, SPURIOUS, Tags, sets_in
from streameval.releases.cells import UNKNOWN, Cells, moments


class Outcomes(NamedTuple):
    """For some labelled events: whether each was right, and what became of its true classes."""

    #: These three have an item for each event.
    right: Bools
    weight: Floats
    value: Floats | None
    #: The class names, which the codes in `truth` and `prediction` index.
    classes: Sequence[str]
    #: These four have an item for each true class of each event, whose row is in `rows`.
    rows: Rows
    truth: Ints
    prediction: Ints
    found: Bools

    @classmethod
    def of(cls, pairs: Events, index: ClassIndex) -> "Outcomes":
        """Judge labelled events by a model's `index` of classes, which is left unchanged."""
        weight, value = pairs.extras.weight, pairs.extras.value
        weight = np.ones(len(pairs)) if weight is None else np.nan_to_num(weight, nan=1.0)
        if index.spec.multi_label:
            labels, true, predicted = sets_in(pairs.labels, pairs.truth, pairs.prediction)
            classes, table = _classes_in_use(labels, true.items, predicted.items, index)
            tags = Tags.of(true.mapped(table), predicted.mapped(table))
            rows, truth = tags.true
            found = tags.outcomes[tags.outcomes != SPURIOUS] == FOUND
            unknown = np.full(len(truth), UNKNOWN)
            return cls(tags.right, weight, None, classes, rows, truth, unknown, found)
        pairs = index.aliased(pairs)
        classes, table = _classes_in_use(pairs.labels, pairs.truth, pairs.prediction, index)
        truth, prediction = table.take(pairs.truth), table.take(pairs.prediction)
        right = truth == prediction
        return cls(right, weight, value, classes, slice(None), truth, prediction, right)

    def cells(self, starts: Floats) -> Cells:
        """Return a cell for each true class of each event, in the event's step of `starts`."""
        outcome = self.prediction[None], self.found[None]
        sums = moments(self.weight[self.rows], self.value)
        return Cells.of(self.classes, starts[self.rows], self.truth, *outcome, sums)

    def cells_beside(self, champion: "Outcomes") -> Cells:
        """Do as `cells` does, without steps, and with a champion's outcomes of the same events."""
        codes = {name: code for code, name in enumerate(self.classes)}
        recoded = [codes.setdefault(name, len(codes)) for name in champion.classes]
        table, found = np.array([*recoded, UNKNOWN]), champion.found
        prediction = table.take(champion.prediction)
        if not (isinstance(self.rows, slice) or isinstance(champion.rows, slice)):
            # The two may list an event's tags in another order.
            theirs = np.int64(len(codes)) * champion.rows + table.take(champion.truth)
            found = np.isin(np.int64(len(codes)) * self.rows + self.truth, theirs[found])
            prediction = self.prediction
        outcomes = np.array([prediction, self.prediction]), np.array([found, self.found])
        sums = moments(self.weight[self.rows], self.value)
        return Cells.of(list(codes), np.zeros(len(self.truth)), self.truth, *outcomes, sums)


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
