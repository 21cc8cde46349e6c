"""Sums by class of each event's *value*, such as a payment's amount: in all, and of mistakes."""

from collections.abc import Iterator
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from streameval.arrays import Floats, Numbers
from streameval.caveat import FEW
from streameval.counts.indexed import Addition, IndexedEvents
from streameval.counts.tables import EVENTS, Axis, TableSpec
from streameval.counts.view import CountsView
from streameval.metrics.family import Context, Family

#: By class, the weighted values of its events, of the missed ones, and of others taken for it.
VALUES = TableSpec("values", (3, Axis.CLASS))
#: The number of events with a usable value, and the number with any value, usable or not.
VALUED = TableSpec("valued", (2,))


def count(events: IndexedEvents) -> Iterator[Addition]:
    if events.value is None or (is_missing := np.isnan(events.value)).all():
        return
    value = np.fmax(events.value, 0)
    amounts = value if events.weight is None else value * events.weight
    yield Addition(VALUED, (0,), events.ones * (events.value >= 0))
    yield Addition(VALUED, (1,), events.ones * ~is_missing)
    for row, (rows, classes) in enumerate((events.true, *events.mistakes())):
        yield Addition(VALUES, (row, classes), amounts[rows], rows)


class Values(NamedTuple):
    """The rows of the table `VALUES`, and how many events had no usable value."""

    total_value: Floats
    missed_value: Floats
    false_positive_value: Floats
    lacking: Floats


def read(counts: CountsView, _: Context) -> Values | None:
    """Return None for a model that has never had a value, as others on its topic may have."""
    if not counts.all_time().get_or_zeros(VALUED).any():
        return None
    lacking = counts.get_or_zeros(EVENTS)[0] - counts.get_or_zeros(VALUED)[0]
    by_class = counts.get_or_zeros(VALUES)
    good, given = counts.get_or_zeros(VALUED)
    # If more than a few values are unusable, such as "$12" or "-5", the sums are too low: give NaN.
    is_known = counts.keeps(VALUES) & (given - good <= FEW * given)
    total, missed, false_positive = np.where(is_known, by_class, np.nan)
    return Values(total, missed, false_positive, lacking)


#: The JSON report has these fields of a class only for a model with values.
OF_VALUES = Values._fields[:3]
FAMILY = Family(
    [VALUES, VALUED],
    count,
    read,
    needs="value",
    group="values",
    class_metrics={name: attrgetter(name) for name in OF_VALUES},
)


@FAMILY.metric(
    "Events whose value was missing, negative, infinite or no number.",
    better="lower",
    unit="events",
)
def events_without_value(values: Values) -> Numbers:
    """Count the events without a usable value. They still count in all other metrics."""
    return values.lacking if np.ndim(values.lacking) else int(values.lacking)
