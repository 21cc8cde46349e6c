"""A window's metrics over time, with a point for each *period*: a time range and its counts."""

import math
from collections.abc import Iterator, Sequence
from itertools import chain, groupby
from statistics import median
from typing import Any

from streameval.counts.bucket import Bucket
from streameval.counts.tables import Detail
from streameval.counts.windows.span import ALL, longest, parse_windows
from streameval.counts.windows.window import Period
from streameval.engine.snapshot import ModelSnapshot, Snapshot
from streameval.metrics.families.confusion import Confusion

MAX_POINTS = 200


def trend(model: ModelSnapshot, window: str, snapshot: Snapshot) -> dict[str, Any]:
    axis, periods, summaries = timeline(model, window, snapshot, MAX_POINTS)
    points: list[dict[str, float]] = [
        {"start": float(period.start), "end": float(period.end), "events": period.counts.pairs}
        for period in periods
    ]
    rows = chain.from_iterable(map(numbers_of, summaries))
    for point, numbers in zip(points, rows, strict=True):
        point |= numbers
    return axis | {"points": points}


def timeline(
    model: ModelSnapshot, window: str, snapshot: Snapshot, most: int
) -> tuple[dict[str, Any], Sequence[Period], Iterator[Confusion]]:
    """Return what a chart's axis needs, up to `most` periods of the window, and their `confusions`.

    The service keeps no periods for the window `all`, so those of the longest window are used.
    """
    if window == ALL and not model.windows[ALL].periods:
        window = longest(parse_windows(model.windows))
    counts = model.windows[window]
    by_count = any(span.events for span in parse_windows([window]))
    periods = merged(sorted(counts.periods, key=lambda period: period.start), most)
    ends = [period.end for period in periods]
    if window != ALL and not by_count:
        ends.append(snapshot.time)  # so that a stream that has stopped shows as a gap
    axis = {
        "window": window,
        "timed": snapshot.timed and not by_count,
        # A window of the last N events has event numbers on its axis, so alarms' times don't fit.
        "fits_alarms": not by_count,
        "end": max(ends, default=None),
    }
    return axis, periods, counts.confusions(periods)


def merged(periods: Sequence[Period], most: int) -> Sequence[Period]:
    """Add up neighbours to get `most` periods. None is left out, so a short dip leaves a mark."""
    if len(periods) <= most:
        return periods
    first = periods[0].start
    typical = median(period.end - period.start for period in periods) or 1
    # The fewest typical periods per group with which `most` groups span them all.
    width = typical * (math.floor((periods[-1].start - first) / typical / most) + 1)
    sums = []
    for _, group in groupby(periods, lambda period: (period.start - first) // width):
        parts = list(group)
        total = Bucket(Detail(matrix_classes=0))
        for part in parts:
            total.add(part.counts)
        sums.append(Period(parts[0].start, max(part.end for part in parts), total.counts))
    return sums


def numbers_of(summary: Confusion, of_class: int | None = None) -> Iterator[dict[str, float]]:
    """Yield the metrics of each of a summary's periods, and perhaps the rates of one class."""
    lower, upper = summary.accuracy_interval
    columns = {"accuracy": summary.accuracy, "lower": lower, "upper": upper}
    columns["macro_f1"] = summary.average("f1", summary.occurs)
    if of_class is not None:
        columns |= {rate: summary.rates[rate][of_class] for rate in ("recall", "precision")}
    for row in zip(*(column.tolist() for column in columns.values()), strict=True):
        yield dict(zip(columns, row, strict=True))
