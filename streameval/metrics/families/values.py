"""Sums of each event's *value*, such as a payment's amount: by class, by cell and by score.

Those by cell and by score are for costs that go by value. They are counted even for a model without
costs, since costs may be set or changed later, and a worker needn't know them.
"""

from collections.abc import Iterator

import numpy as np

from streameval.arrays import Bools, Floats, Numbers, Rows
from streameval.caveat import FEW
from streameval.counts.indexed import Addition, IndexedEvents
from streameval.counts.scores import Scores
from streameval.counts.tables import EVENTS, Axis, TableSpec
from streameval.counts.view import CountsView
from streameval.metrics.bins import MARGIN_BINS, RANKING_BINS
from streameval.metrics.family import Context, Family

#: By class, the weighted values of its events, of the missed ones, and of others taken for it.
VALUES = TableSpec("values", (3, Axis.CLASS))
#: The fields of `ClassReport` for those three rows. JSON has them only for a model with values.
OF_VALUES = ("total_value", "missed_value", "false_positive_value")
#: The number of events with a usable value, and the number with any value, usable or not.
VALUED = TableSpec("valued", (2,))
#: Two confusion matrices of the events with a usable value: of their weights, and weighted values.
VALUE_CELLS = TableSpec("value_cells", (2, Axis.CLASS, Axis.CLASS))
#: The same events by the bin of their score, or of their margin (a score outside 0 to 1). Rows: the
#: weights of negatives and of positives, and then their weighted values.
VALUE_RANKING = TableSpec("value_ranking", (4, len(RANKING_BINS)), of_scores=True)
VALUE_MARGINS = TableSpec("value_margins", (4, len(MARGIN_BINS)), of_scores=True)
#: The number of events in those three tables, which older states and older workers' counts lack.
ITEMIZED = TableSpec("itemized", (1,))


def count(events: IndexedEvents) -> Iterator[Addition]:
    if events.value is None or (is_missing := np.isnan(events.value)).all():
        return
    value = np.fmax(events.value, 0)
    amounts = value if events.weight is None else value * events.weight
    usable = events.ones * (is_usable := events.value >= 0)
    yield Addition(VALUED, (0,), usable)
    yield Addition(VALUED, (1,), events.ones * ~is_missing)
    for row, (rows, classes) in enumerate((events.true, *events.mistakes())):
        yield Addition(VALUES, (row, classes), amounts[rows], rows)
    if events.tags:
        return
    sums = (usable if events.weight is None else usable * events.weight), amounts
    yield Addition(ITEMIZED, (0,), usable)
    for row, column in enumerate(sums):
        yield Addition(VALUE_CELLS, (row, events.truth, events.prediction), column)
    if events.scores:
        yield from _count_by_score(events.scores, is_usable, sums)


def _count_by_score(
    scores: Scores, is_usable: Bools, sums: tuple[Floats, Floats]
) -> Iterator[Addition]:
    for table, bins, score in (
        (VALUE_RANKING, RANKING_BINS.of, scores.score),
        (VALUE_MARGINS, MARGIN_BINS.of, scores.margin),
    ):
        if score is not None and (is_counted := is_usable & np.isfinite(score)).any():
            rows: Rows = slice(None) if is_counted.all() else np.flatnonzero(is_counted)
            is_positive, numbers = scores.positive[rows].view(np.int8), bins(score[rows])
            for first_row, column in zip((0, 2), sums, strict=True):
                yield Addition(table, (first_row + is_positive, numbers), column[rows], rows)


def is_itemized(counts: CountsView) -> Bools:
    """Tell whether the tables by cell and by score have every event that has a usable value."""
    return np.asarray(counts.get_or_zeros(ITEMIZED)[0] == counts.get_or_zeros(VALUED)[0])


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


FAMILY = Family(
    [VALUES, VALUED, VALUE_CELLS, VALUE_RANKING, VALUE_MARGINS, ITEMIZED],
    count,
    read,
    needs="value",
    group="values",
)


@FAMILY.metric(
    "Events whose value was missing, negative, infinite or no number.",
    better="lower",
    unit="events",
)
def events_without_value(counts: CountsView) -> Numbers:
    """Count the events without a usable value. They still count in all other metrics."""
    lacking = counts.get_or_zeros(EVENTS)[0] - counts.get_or_zeros(VALUED)[0]
    return lacking.astype(np.int64) if np.ndim(lacking) else int(lacking)
