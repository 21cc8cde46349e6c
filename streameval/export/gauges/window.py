"""The Prometheus series of one window: of the whole model, and of each value of its segments.

A *segment* is an attribute of events, such as their region. Many of its values are computed at
once, in a *stack*: a window in which every array has one more axis, the last, for those values.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from streameval.arrays import Numbers
from streameval.engine.snapshot import WindowSnapshot
from streameval.export.catalogue import CATALOGUE, DECLARED, SEGMENT_PREFIX, SampleGrid
from streameval.metrics.families import confusion, operating_points, top_k

_OUTCOMES = ("tp", "fp", "fn", "tn")
#: A metric's name, an array of its numbers, and for each axis the values of one label.
_Array = tuple[str, Numbers, tuple[tuple[str, ...], ...]]


class OptionalSeries(NamedTuple):
    """The optional series, such as ROC AUC, that a model gets: those its all-time counts have."""

    gauges: list[str]
    top_k: tuple[str, ...]

    @classmethod
    def of(cls, total: WindowSnapshot) -> "OptionalSeries":
        names = set(total.metric_set.field_names(total.view, total.context._replace(brief=0)))
        gauges = [
            gauge
            for gauge, metric in DECLARED.items()
            if metric.name in names and (metric.group != "weights" or total.is_weighted)
        ]
        return cls(gauges, tuple(_top_k(total)))


def window_grids(
    labels: tuple[str, ...],
    window: WindowSnapshot,
    optional: OptionalSeries,
    classes: Sequence[str],
    matrix_classes: int,
    segment_values: tuple[str, ...] = (),
) -> Iterator[SampleGrid]:
    """List the series of a window, or of a stack of `segment_values`.

    Only `classes` get series of their own, and the matrix is left out above `matrix_classes`.
    """
    for name, numbers, axes in _arrays(window, optional, classes, matrix_classes):
        if window.view.withheld and np.isnan(numbers).all():
            continue  # A withheld number has no series. One that is only undefined is NaN.
        if segment_values:
            stacked = np.broadcast_to(numbers, (*map(len, axes), len(segment_values)))
            by_value = np.moveaxis(stacked, -1, 0).ravel().tolist()
            yield SampleGrid(SEGMENT_PREFIX + name, labels, (segment_values, *axes), by_value)
        else:
            yield SampleGrid(name, labels, axes, np.asarray(numbers).ravel().tolist())


def _arrays(
    window: WindowSnapshot, optional: OptionalSeries, classes: Sequence[str], matrix_classes: int
) -> Iterator[_Array]:
    view, values = window.view, window.values(matrix_classes)
    yield "window_events", values["events"], ()
    is_withheld = "all" in view.withheld
    for gauge in optional.gauges:
        if not (is_withheld and DECLARED[gauge].group == "weights"):
            number = values[DECLARED[gauge].name]
            yield gauge, np.asarray(number, np.float64) if view.depth else number, ()
    if is_withheld:
        return
    if optional.top_k:
        by_k, undefined = _top_k(window), np.full(view.depth, np.nan)
        yield "top_k_accuracy", [by_k.get(k, undefined) for k in optional.top_k], (optional.top_k,)
    if operating_points.FAMILY.is_wanted(window.context.spec):
        yield from _operating_points(window)
    averages = {name: vars(values[name]) for name in confusion.AVERAGES if name in values}
    for rate in ("precision", "recall", "f1"):
        yield rate, [rates[rate] for rates in averages.values()], (tuple(averages),)
    if values["classes"] and classes:
        yield from _by_class(values["per_class"], values["classes"], tuple(classes))
    if values["confusion"] is not None:
        yield "window_confusion_events", values["confusion"], (tuple(values["classes"]),) * 2


def _by_class(
    columns: Mapping[str, Numbers], all_classes: Sequence[str], classes: tuple[str, ...]
) -> Iterator[_Array]:
    if len(classes) < len(all_classes):
        row_of = {name: row for row, name in enumerate(all_classes)}
        rows = [row_of[name] for name in classes]
        columns = {key: column[rows] for key, column in columns.items()}
    for key, column in columns.items():
        if f"class_{key}" in CATALOGUE:
            yield f"class_{key}", column, (classes,)
    outcomes = np.stack([columns[outcome] for outcome in _OUTCOMES], axis=1)
    yield "window_class_outcomes", outcomes, (classes, _OUTCOMES)


def _operating_points(window: WindowSnapshot) -> Iterator[_Array]:
    """Give the recall and threshold at each of the user's limits, one segment value at a time."""
    views = window.view.layers() if window.view.depth else [window.view]
    curves = [operating_points.read(view, window.context) for view in views]
    for name, points_of in operating_points.POINTS.items():
        by_view = [points_of(curve) or {} for curve in curves]
        if limits := tuple(by_view[0]):
            points = [by_limit[limit] for limit in limits for by_limit in by_view]
            for gauge, field in ((name, "recall"), (f"{name}_threshold", "threshold")):
                numbers = np.array([getattr(point, field) for point in points])
                yield gauge, numbers.reshape(len(limits), -1), (limits,)


def _top_k(window: WindowSnapshot) -> dict[str, Numbers]:
    shares = top_k.read(window.view, window.context)
    return {} if shares is None else top_k.top_k_accuracy(shares)
