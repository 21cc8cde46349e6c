"""Counts predictions as they are made, and how many of them get a label, and how late."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from streameval.arrays import Numbers
from streameval.caveat import FEW
from streameval.counts.bucket import Counts, dense
from streameval.counts.indexed import Addition, IndexedEvents
from streameval.counts.tables import Axis, TableSpec
from streameval.counts.view import CountsView
from streameval.events.events import Kind
from streameval.events.times import DELAY_BINS, delay_bins
from streameval.metrics.family import Context, Family

#: The number of predictions, by predicted class.
PREDICTIONS = TableSpec("predictions", (Axis.CLASS,), Kind.PREDICTIONS)
#: The number of predictions of a multi-label model, where each may have many classes.
TAGGED = TableSpec("tagged", (1,), Kind.PREDICTIONS)
#: The number of predictions that have got a label.
LABELLED = TableSpec("labelled", (1,), Kind.LABELLED)
#: The same number by the label's delay, where that is known.
DELAYS = TableSpec("delays", (DELAY_BINS,), Kind.LABELLED)
#: The number of predictions that a full join has given up before they got a label.
DROPPED = TableSpec("dropped", (1,), Kind.DROPPED)


def count(events: IndexedEvents) -> Iterator[Addition]:
    if events.kind is Kind.PREDICTIONS:
        rows, classes = events.predicted
        yield Addition(PREDICTIONS, (classes,), events.ones[rows], rows)
        if events.tags:
            yield Addition(TAGGED, (0,), events.ones)
    elif events.kind is Kind.DROPPED:
        yield Addition(DROPPED, (0,), events.ones)
    else:
        yield Addition(LABELLED, (0,), events.ones)
        if events.delay is not None:
            yield Addition(DELAYS, (delay_bins(events.delay),), events.ones)


def predictions_in(counts: Counts) -> int:
    table = counts.tables.get(TAGGED if TAGGED in counts.tables else PREDICTIONS)
    return 0 if table is None else int(dense(table).sum())


def has_lost_too_many(predictions: Numbers, dropped: Numbers) -> Numbers:
    """Tell whether so many predictions were dropped that the labelled ones may mislead."""
    return dropped > FEW * predictions


class Predictions(NamedTuple):
    """How many predictions a window has, by class too, and what share has got a label."""

    events: int
    labelled_ratio: float
    per_class: dict[str, int]


def read(counts: CountsView, context: Context) -> Predictions | None:
    if not (context.holds_predictions and counts.keeps(PREDICTIONS)):
        return None
    by_class = counts.get_or_zeros(PREDICTIONS).astype(np.int64).tolist()
    events = int(counts.get_or_zeros(TAGGED)[0]) if counts.has(TAGGED) else sum(by_class)
    labelled = float(counts.get_or_zeros(LABELLED)[0])
    labelled_ratio = min(1.0, labelled / events) if events else math.nan
    return Predictions(events, labelled_ratio, dict(zip(counts.classes, by_class, strict=True)))


FAMILY = Family([PREDICTIONS, TAGGED, LABELLED, DELAYS, DROPPED], count, read)
