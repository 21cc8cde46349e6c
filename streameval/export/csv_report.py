"""The report as CSV: a row for each window, segment or period, and one for each class."""

import csv
import io
import math
from collections.abc import Iterator
from dataclasses import fields
from typing import Any

from streameval.counts.windows.span import ALL
from streameval.engine.snapshot import Snapshot
from streameval.events.labels import DECIMAL
from streameval.export.terminal.table import moment
from streameval.metrics.families.confusion import ClassReport
from streameval.metrics.report import OVERALL, Report, at_points, overall

_COLUMNS = ("model", "window", "start", "end", "segment", "segment_value", "class")
_CLASS_COLUMNS = [field.name for field in fields(ClassReport)]


def render(snapshot: Snapshot) -> bytes:
    text = io.StringIO()
    reports = (model.windows[ALL].report(0) for model in snapshot.models.values())
    points = dict.fromkeys(name for report in reports for name in at_points(report))
    columns = [*_COLUMNS, *OVERALL, *points, *_CLASS_COLUMNS]
    writer = csv.DictWriter(text, columns)
    writer.writeheader()
    for name, model in snapshot.models.items():
        for window, counts in model.windows.items():
            of_window = {"model": name, "window": window}
            writer.writerows(_rows(of_window, counts.report(0)))
            for segment in counts.segments:
                for value, part in counts.segment(segment).items():
                    of_value = {"segment": segment, "segment_value": value}
                    writer.writerows(_rows(of_window | of_value, part.report(0)))
        for period, report in model.windows[ALL].trend():
            start, end = (moment(at, snapshot.timed) for at in (period.start, period.end))
            first_cells = {"model": name, "window": "period", "start": start, "end": end}
            writer.writerows(_rows(first_cells, report))
    return text.getvalue().encode()


def _rows(first_cells: dict[str, str], report: Report) -> Iterator[dict[str, Any]]:
    classes = ({"class": name, **vars(row)} for name, row in report.per_class.items())
    for values in (overall(report) | at_points(report), *classes):
        yield {column: _cell(value) for column, value in {**first_cells, **values}.items()}


def _cell(value: Any) -> Any:
    if isinstance(value, str):
        # A spreadsheet would run text that starts like this as a formula, so it gets an apostrophe.
        risky = value.startswith(("=", "+", "-", "@")) and not DECIMAL.fullmatch(value)
        return f"'{value}" if risky else value
    return "" if math.isnan(value) else value
