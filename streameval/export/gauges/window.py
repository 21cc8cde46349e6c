"""The series of one window: of the whole model, and of each value of its segments."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from streameval.arrays import Numbers
from streameval.counts.tables import EVENTS
from streameval.engine.snapshot import WindowSnapshot
from streameval.export.catalogue import CATALOGUE, SEGMENT_PREFIX, Grid
from streameval.metrics.families import confusion, operating_points, tags, top_k

_WINDOW_METRICS = [n for n, metric in CATALOGUE.items() if metric.labels == ("model", "window")]
_CLASS_METRICS = {name: name.removeprefix("class_") for name in CATALOGUE if name[:6] == "class_"}
_OUTCOMES = ("tp", "fp", "fn", "tn")
_AVERAGES = {"macro": confusion.macro, "micro": confusion.micro, "weighted": confusion.weighted}


class Optional(NamedTuple):
    """The series that only some models have: what `all` has never had gets none."""

    metrics: list[str]
    top_k: tuple[str, ...]
    is_weighted: bool

    @classmethod
    def of(cls, total: WindowSnapshot) -> "Optional":
        numbers, shares = total.numbers(), top_k.read(total.view, total.context)
        return cls(
            metrics=[name for name in _WINDOW_METRICS if name in numbers],
            top_k=() if shares is None else tuple(top_k.top_k_accuracy(shares)),
            is_weighted=total.view.has(confusion.SQUARES),
        )


class Place(NamedTuple):
    """Whose series these are: a window's, or those of all values of one of its segments."""

    labels: tuple[str, ...]
    values: tuple[str, ...] | None = None

    def grid(self, name: str, numbers: Numbers, *axes: tuple[str, ...]) -> Grid:
        """`numbers` has the given axes, and for a segment the values last."""
        if self.values is None:
            return Grid(name, self.labels, axes, np.ravel(numbers).tolist())
        stacked = np.broadcast_to(numbers, (*map(len, axes), len(self.values)))
        by_value = np.moveaxis(stacked, -1, 0).ravel().tolist()
        return Grid(SEGMENT_PREFIX + name, self.labels, (self.values, *axes), by_value)


def window_grids(
    place: Place, window: WindowSnapshot, classes: Sequence[str], matrix: int, optional: Optional
) -> Iterator[Grid]:
    """`classes` get series of their own, and up to `matrix` classes the cells do.

    A number that is withheld has no series, where one that is undefined has the value NaN.
    """
    grids = _grids(place, window, classes, matrix, optional)
    return (own for own in grids if not (window.view.withheld and np.isnan(own.values).all()))


def _grids(
    place: Place, window: WindowSnapshot, classes: Sequence[str], matrix: int, optional: Optional
) -> Iterator[Grid]:
    view, numbers = window.view, window.numbers()
    yield place.grid("window_events", view.get_or_zeros(EVENTS)[0].astype(np.int64))
    for name in optional.metrics:
        yield place.grid(name, numbers.get(name, math.nan))
    if "all" in view.withheld:
        return
    if optional.is_weighted:
        yield place.grid("window_effective_events", numbers["effective_events"])
    if optional.top_k:
        yield place.grid("top_k_accuracy", _top_k(window, optional.top_k), optional.top_k)
    yield from _operating_points(place, window)
    summary = window.confusion(matrix)
    averages = {name: vars(average(summary)) for name, average in _AVERAGES.items()}
    if isinstance(summary, tags.TagConfusion):
        averages["samples"] = vars(tags.samples(summary))
    for rate in ("precision", "recall", "f1"):
        yield place.grid(rate, np.array([own[rate] for own in averages.values()]), tuple(averages))
    if summary.classes and classes:
        yield from _class_grids(place, summary, window.class_numbers(), classes)
    if (cells := confusion.confusion(summary)) is not None:
        names = tuple(summary.classes)
        yield place.grid("window_confusion_events", cells, names, names)


def _class_grids(
    place: Place, summary: confusion.Confusion, more: Mapping[str, Numbers], classes: Sequence[str]
) -> Iterator[Grid]:
    columns: Mapping[str, Numbers] = {**summary.columns, **more}
    if len(classes) < len(summary.classes):
        places = {name: place for place, name in enumerate(summary.classes)}
        rows = [places[name] for name in classes]
        columns = {key: column[rows] for key, column in columns.items()}
    names = tuple(classes)
    for name, key in _CLASS_METRICS.items():
        if key in columns:
            yield place.grid(name, columns[key], names)
    outcomes = np.stack([columns[outcome] for outcome in _OUTCOMES], axis=1)
    yield place.grid("window_class_outcomes", outcomes, names, _OUTCOMES)


def _operating_points(place: Place, window: WindowSnapshot) -> Iterator[Grid]:
    view, measure = window.view, operating_points.MEASURE
    if not measure.is_wanted(window.context.spec):
        return
    layers = view.layers() if view.depth else [view]
    curves = [operating_points.read(own, window.context) for own in layers]
    for name, part in measure.parts.items():
        found: list[Any] = list(map(part, curves))
        for suffix, key in (("", "recall"), ("_threshold", "threshold")) if found[0] else ():
            numbers = np.array([[getattr(own[text], key) for own in found] for text in found[0]])
            yield place.grid(name + suffix, numbers, tuple(found[0]))


def _top_k(window: WindowSnapshot, wanted: Sequence[str]) -> Numbers:
    found = np.full((top_k.TOP_K[-1] + 1, *window.view.depth), np.nan)
    if (shares := top_k.read(window.view, window.context)) is not None:
        found[: len(shares)] = shares
    return found[[int(k) - 1 for k in wanted]]
