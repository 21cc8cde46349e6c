"""Multi-label models: four counts for each tag, and a few sums over the events' sets.

A *tag* is one label of an event's set: *found* (TP), *missed* (FN) or *spurious* (FP).
The conventions are scikit-learn's, for an indicator matrix with a column for each tag.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from streameval.arrays import Floats, Numbers, numbers, ratio
from streameval.counts.indexed import Addition, IndexedEvents
from streameval.counts.tables import EVENTS, TableSpec
from streameval.counts.view import CountsView
from streameval.events.labels import OTHER
from streameval.events.tags.sets import FOUND, MISSED, SPURIOUS
from streameval.metrics.families import confusion
from streameval.metrics.families.confusion import SQUARES, SUMS, TOTALS, WEIGHTLESS, Confusion
from streameval.metrics.family import Context, Family
from streameval.metrics.intervals import DEFAULT_CONFIDENCE_LEVEL

#: Weighted sums over the events, in three groups of three rows.
SETS = TableSpec("sets", (9, 1))
#: The groups are `TOTALS`; found, missed and spurious tags; and events' precision, recall and F1.
MATCHES, OUTCOMES, RATES = slice(0, 3), slice(3, 6), slice(6, 9)


def count(events: IndexedEvents) -> Iterator[Addition]:
    if not (tags := events.tags):
        return
    weights, squares = events.weights, events.weights * events.weights
    yield Addition(EVENTS, (0,), events.ones)

    matches = weights * events.right, weights, squares
    found, missed, spurious = tags.numbers[[FOUND, MISSED, SPURIOUS]].astype(np.float64)
    wholes = confusion.denominators(found, spurious, missed)
    rates = (found / np.maximum(whole, 0.5) for whole in wholes)  # 0/0 counts as 0
    others = (weights * column for column in (found, missed, spurious, *rates))
    for row, amounts in enumerate((*matches, *others)):
        yield Addition(SETS, (row, 0), amounts)
    for row, amounts in enumerate(matches):
        yield Addition(TOTALS, (row, 0), amounts)
    yield from confusion.count_weighted(events)

    rows, classes, outcomes = tags.sets.rows, tags.classes, tags.outcomes
    tag_weights = weights.take(rows)
    masks = outcomes == FOUND, outcomes != SPURIOUS, outcomes != MISSED
    for row, mask in enumerate(masks):  # the rows of `SUMS`: right, true and predicted
        amounts = tag_weights * mask
        yield Addition(SUMS, (row, classes), amounts, rows)
        if events.weight is not None:
            yield Addition(SQUARES, (row, classes), amounts * tag_weights, rows)
            if row != confusion.RIGHT and not weights.all():  # `WEIGHTLESS` lacks that row
                is_weightless = mask & (tag_weights == 0)
                yield Addition(WEIGHTLESS, (row - 1, classes), is_weightless.astype(float), rows)


class TagConfusion(Confusion):
    """Each tag is a binary problem of its own. The accuracy is that of whole sets."""

    def __init__(
        self,
        tags: Sequence[str],
        sums: Floats,
        sets: Floats,
        columns: int,
        are_declared: bool,
        squares: Floats | None = None,
        weightless: Floats | None = None,
        confidence_level: float = DEFAULT_CONFIDENCE_LEVEL,
    ) -> None:
        """`sets` is the table `SETS`. The model has `columns` tags, even if `tags` is empty."""
        super().__init__(tags, sums, squares, weightless, None, sets[MATCHES], confidence_level)
        self.sets, self.width, self.weight = sets, columns, sets[confusion.ALL_WEIGHT]
        if are_declared:  # they count in a macro average, as a matrix's empty columns do
            self.occurs[[name != OTHER for name in tags]] = self.weight > 0

    def average(self, rate: str, weights: Floats) -> Numbers:
        average = super().average(rate, weights)
        return self._or_zero(average) if len(self.classes) == self.width else average

    def pooled(self) -> confusion.Average:
        found, missed, spurious = self.sets[OUTCOMES]
        if not self.is_averaged.all():
            found, spurious, missed = self.summed_outcomes()
        wholes = confusion.denominators(found, spurious, missed)
        return confusion.Average(*(self._or_zero(ratio(found, whole)) for whole in wholes))

    def _or_zero(self, rate: Numbers) -> Numbers:
        """Turn NaN into 0 if there are events, so that predicting no tags doesn't look idle."""
        return numbers(np.where(np.isnan(rate) & (self.weight > 0) & self.is_whole, 0, rate))


def read(counts: CountsView, context: Context) -> TagConfusion:
    tags, sums = counts.classes, counts.get_or_zeros(SUMS)
    if not counts.keeps(SUMS):
        tags, sums = [], sums[:, :0]
    summary = TagConfusion(
        *(tags, sums, counts.get_or_zeros(SETS)[:, 0]),
        columns=len(counts.classes),
        are_declared=context.spec.has_declared,
        squares=counts.get(SQUARES) if tags else None,
        weightless=counts.get(WEIGHTLESS) if tags else None,
        confidence_level=context.confidence_level,
    )
    summary.use_variances(counts)
    confusion.leave_out_non_classes(summary, counts)
    return summary


def samples(tags: TagConfusion) -> confusion.Average:
    """Average the precision, recall and F1 that each event has by itself."""
    return confusion.Average(*(numbers(ratio(total, tags.weight)) for total in tags.sets[RATES]))


FAMILY = Family(
    [EVENTS, SETS, SUMS, SQUARES, WEIGHTLESS, TOTALS, confusion.WEIGHTED],
    count,
    read,
    is_wanted=lambda spec: spec.multi_label,
    group="tags",
    parts={**confusion.FAMILY.parts, "samples": samples},
)
for _name in ("accuracy", "accuracy_lower_bound", "accuracy_upper_bound", "effective_events"):
    FAMILY.metrics[_name] = confusion.FAMILY.metrics[_name]


@FAMILY.metric(
    "With --multi-label: of all decisions about a tag, the share that was wrong.",
    "Hamming loss",
    about="The share of wrong decisions about a tag. Lower is better.",
    better="lower",
    is_key=True,
)
def hamming_loss(tags: TagConfusion) -> Numbers:
    _, missed, spurious = tags.sets[OUTCOMES]
    return numbers(ratio(missed + spurious, tags.weight * max(1, tags.width)))
