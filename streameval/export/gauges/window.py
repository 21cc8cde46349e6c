"""A window's Prometheus series: for a model, and by each *segment* (an attribute like region)."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from streameval.arrays import Numbers
from streameval.counts.tables import EVENTS
from streameval.engine.snapshot import WindowSnapshot
from streameval.export.catalogue import CATALOGUE, DECLARED, SEGMENT_PREFIX, SampleGrid
from streameval.metrics.families import confusion, operating_points, tags, top_k

_CLASS_METRICS = {name: name.removeprefix("class_") for name in CATALOGUE if name[:6] == "class_"}
_OUTCOMES = ("tp", "fp", "fn", "tn")


class OptionalSeries(NamedTuple):
    """The optional series, such as ROC AUC, that a model gets: those its all-time counts have."""

    gauges: list[str]
    top_k: tuple[str, ...]

    @classmethod
    def of(cls, total: WindowSnapshot) -> "OptionalSeries":
        numbers = total.numbers()
        gauges = [
            gauge
            for gauge, metric in DECLARED.items()
            if metric.name in numbers and (metric.group != "weights" or total.is_weighted)
        ]
        return cls(gauges, tuple(_top_k(total)))


class SeriesScope(NamedTuple):
    """Whose series these are: a window's, or those of all values of one of its segments."""

    labels: tuple[str, ...]
    values: tuple[str, ...] | None = None

    def grid(self, name: str, numbers: Numbers, *axes: tuple[str, ...]) -> SampleGrid:
        """Make a series of each number. `axes` label the array; a segment's values come last."""
        if self.values is None:
            return SampleGrid(name, self.labels, axes, np.ravel(numbers).tolist())
        stacked = np.broadcast_to(numbers, (*map(len, axes), len(self.values)))
        by_value = np.moveaxis(stacked, -1, 0).ravel().tolist()
        return SampleGrid(SEGMENT_PREFIX + name, self.labels, (self.values, *axes), by_value)


def window_grids(
    scope: SeriesScope,
    window: WindowSnapshot,
    classes: Sequence[str],
    matrix: int,
    optional: OptionalSeries,
) -> Iterator[SampleGrid]:
    """List a window's series, with those of `classes`, and a matrix of up to `matrix` classes."""
    view, numbers = window.view, window.numbers()
    yield scope.grid("window_events", view.get_or_zeros(EVENTS)[0].astype(np.int64))
    is_withheld = "all" in view.withheld
    for gauge in optional.gauges:
        if not (is_withheld and DECLARED[gauge].group == "weights"):
            yield scope.grid(gauge, numbers.get(DECLARED[gauge].name, math.nan))
    if is_withheld:
        return
    if optional.top_k:
        by_k, undefined = _top_k(window), np.full(view.depth, np.nan)
        shares = np.array([by_k.get(k, undefined) for k in optional.top_k])
        yield scope.grid("top_k_accuracy", shares, optional.top_k)
    yield from _operating_points(scope, window)
    summary = window.confusion(matrix)
    parts = (tags if isinstance(summary, tags.TagConfusion) else confusion).FAMILY.parts
    averages = {name: vars(parts[name](summary)) for name in confusion.AVERAGES if name in parts}
    for rate in ("precision", "recall", "f1"):
        yield scope.grid(
            rate, np.array([rates[rate] for rates in averages.values()]), tuple(averages)
        )
    if summary.classes and classes:
        yield from _class_grids(scope, summary, window.class_numbers(), classes)
    if (cells := summary.matrix) is not None:
        names = tuple(summary.classes)
        yield scope.grid("window_confusion_events", cells, names, names)


def _class_grids(
    scope: SeriesScope,
    summary: confusion.Confusion,
    more: Mapping[str, Numbers],
    classes: Sequence[str],
) -> Iterator[SampleGrid]:
    columns: Mapping[str, Numbers] = {**summary.columns, **more}
    if len(classes) < len(summary.classes):
        index = {name: row for row, name in enumerate(summary.classes)}
        rows = [index[name] for name in classes]
        columns = {key: column[rows] for key, column in columns.items()}
    names = tuple(classes)
    for name, key in _CLASS_METRICS.items():
        if key in columns:
            yield scope.grid(name, columns[key], names)
    outcomes = np.stack([columns[outcome] for outcome in _OUTCOMES], axis=1)
    yield scope.grid("window_class_outcomes", outcomes, names, _OUTCOMES)


def _operating_points(scope: SeriesScope, window: WindowSnapshot) -> Iterator[SampleGrid]:
    view, family = window.view, operating_points.FAMILY
    if not family.is_wanted(window.context.spec):
        return
    layers = view.layers() if view.depth else [view]
    curves = [operating_points.read(layer, window.context) for layer in layers]
    for name, part in family.parts.items():
        found: list[Any] = list(map(part, curves))
        for suffix, key in (("", "recall"), ("_threshold", "threshold")) if found[0] else ():
            numbers = np.array(
                [[getattr(points[text], key) for points in found] for text in found[0]]
            )
            yield scope.grid(name + suffix, numbers, tuple(found[0]))


def _top_k(window: WindowSnapshot) -> dict[str, Numbers]:
    shares = top_k.read(window.view, window.context)
    return {} if shares is None else top_k.top_k_accuracy(shares)
