"""Costs, values and operating points, for a terminal."""

import math
from collections.abc import Iterator

from rich.table import Table

from streameval.export.digits import amount, threshold
from streameval.export.terminal.table import grid, number, plain
from streameval.metrics.report import Report

_MAX_CLASSES = 20


def money(report: Report) -> Iterator[Table]:
    """A table for each that the model has."""
    if not math.isnan(report.cost):
        yield _costs(report)
    if not math.isnan(report.events_without_value):
        yield _values(report)
    if report.recall_at_fpr or report.recall_at_precision:
        yield _points(report)


def _costs(report: Report) -> Table:
    table = grid(["cost"], ["value"])
    table.add_row("in all", amount(report.cost))
    table.add_row("per event", amount(report.cost_per_event))
    if not math.isnan(report.best_cost):
        table.add_row("least possible", amount(report.best_cost))
        table.add_row("... at the threshold", threshold(report.best_cost_threshold))
    return table


def _values(report: Report) -> Table:
    rows, heading = list(report.per_class.items()), "class"
    if len(rows) > _MAX_CLASSES:
        rows = sorted(rows, key=lambda pair: -pair[1].missed_value)[:_MAX_CLASSES]
        heading = "classes of most missed value"
    table = grid([heading], ["total value", "missed value", "wrongly flagged value"])
    for name, row in rows:
        values = row.total_value, row.missed_value, row.false_positive_value
        table.add_row(plain(name), *map(amount, values))
    if report.events_without_value:
        table.caption = f"events without a usable value: {report.events_without_value:,}"
    return table


def _points(report: Report) -> Table:
    table = grid(["operating point"], ["recall", "threshold", "precision", "false positive rate"])
    for name, points in (
        ("false positive rate up to", report.recall_at_fpr),
        ("precision at least", report.recall_at_precision),
    ):
        for text, point in (points or {}).items():
            rate = (
                "-" if math.isnan(point.false_positive_rate) else f"{point.false_positive_rate:.3g}"
            )
            cells = number(point.recall, 4), threshold(point.threshold), number(point.precision, 4)
            table.add_row(f"{name} {text}", *cells, rate)
    return table
