"""Sums by class of each event's *value*, such as a payment's amount: in all, and of mistakes."""

from collections.abc import Iterator

import numpy as np

from streameval.arrays import Floats, Numbers
from streameval.caveat import FEW
from streameval.counts.indexed import Addition, IndexedEvents
from streameval.counts.tables import EVENTS, Axis, TableSpec
from streameval.counts.view import CountsView
from streameval.metrics.family import Context, Family

#: By class, the weighted values of its events, of the missed ones, and of others taken for it.
VALUES = TableSpec("values", (3, Axis.CLASS))
#: The fields of `ClassReport` for those three rows. JSON has them only for a model with values.
OF_VALUES = ("total_value", "missed_value", "false_positive_value")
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


def read(counts: CountsView, _: Context) -> CountsView | None:
    """Return None for a model that has never had a value, as others on its topic may have."""
    has_values = counts.all_time().get_or_zeros(VALUED).any()
    return counts if has_values and counts.keeps(VALUED) else None


def by_class(counts: CountsView, context: Context) -> dict[str, Floats]:
    """Give an array by class for each name in `OF_VALUES`, if the model has values."""
    if read(counts, context) is None:
        return {}
    usable, given = counts.get_or_zeros(VALUED)
    # If more than a few values are unusable, such as "$12" or "-5", the sums are too low: give NaN.
    is_known = counts.keeps(VALUES) & (given - usable <= FEW * given)
    sums = np.where(is_known, counts.get_or_zeros(VALUES), np.nan)
    return dict(zip(OF_VALUES, sums, strict=True))


FAMILY = Family([VALUES, VALUED], count, read, needs="value", group="values")


@FAMILY.metric(
    "Events whose value was missing, negative, infinite or no number.",
    better="lower",
    unit="events",
)
def events_without_value(counts: CountsView) -> Numbers:
    """Count the events without a usable value. They still count in all other metrics."""
    lacking = counts.get_or_zeros(EVENTS)[0] - counts.get_or_zeros(VALUED)[0]
    return lacking.astype(np.int64) if np.ndim(lacking) else int(lacking)
