"""The report as CSV: a row for each window, segment or period, and one for each class."""

import math
import re
from collections.abc import Collection, Iterator, Sequence
from functools import lru_cache
from typing import Any

import msgspec

from streameval.counts.windows.span import ALL
from streameval.engine.snapshot import ModelSnapshot, Snapshot
from streameval.events.labels import DECIMAL
from streameval.export.terminal.table import moment
from streameval.metrics.report import CLASS_FIELDS, OVERALL, Report, at_points, overall

_COLUMNS = ("model", "window", "start", "end", "segment", "segment_value", "class")
_NEEDS_QUOTES = re.compile('[,"\r\n]')


def render(snapshot: Snapshot) -> Iterator[bytes]:
    reports = (Report(**model.windows[ALL].values(0)) for model in snapshot.models.values())
    points = dict.fromkeys(name for report in reports for name in at_points(report))
    yield ",".join([*_COLUMNS, *OVERALL, *points, *CLASS_FIELDS]).encode() + b"\r\n"
    for name, model in snapshot.models.items():
        for cells, values in _reports(model, snapshot.timed):
            yield _rows(",".join(map(_text, (name, *cells))), values, points).encode()


def _reports(model: ModelSnapshot, timed: bool) -> Iterator[tuple[Sequence[str], dict[str, Any]]]:
    """Yield each report's cells from `window` to `segment_value`, and its values."""
    for window, counts in model.windows.items():
        yield (window, "", "", "", ""), counts.values(0)
        for segment, names in counts.segments.items():
            for name, values in zip(names, counts.segment_values(segment, 0), strict=True):
                yield (window, "", "", segment, name), values
    for period in model.periods():
        start, end = moment(period.start, timed), moment(period.end, timed)
        yield ("period", start, end, "", ""), period.window.values(0)


def _rows(first_cells: str, values: dict[str, Any], points: Collection[str]) -> str:
    """Write a report's row, which leaves the columns of classes empty, and then its classes."""
    report = Report(**values)
    by_point = at_points(report)
    numbers = [*overall(report).values(), *(by_point.get(name, math.nan) for name in points)]
    lines = [f"{first_cells},,{_numbers(numbers)}{',' * len(CLASS_FIELDS)}\r\n"]
    arrays, unknown = values["per_class"], [math.nan] * len(report.classes)
    columns = (arrays[key].tolist() if key in arrays else unknown for key in CLASS_FIELDS)
    gap = "," * len(numbers)
    for name, *row in zip(report.classes, *columns, strict=False):
        lines.append(f"{first_cells},{_text(name)},{gap}{_numbers(row)}\r\n")
    return "".join(lines)


def _numbers(numbers: Sequence[float]) -> str:
    """Write numbers as Python does, with an empty cell for NaN."""
    # msgspec is ten times as fast, but it has other exponents, and it writes infinity as null.
    text = msgspec.json.encode(numbers).decode()
    if "e" in text or "0.0000" in text or math.inf in numbers or -math.inf in numbers:
        return ",".join("" if math.isnan(number) else str(number) for number in numbers)
    return text[1:-1].replace("null", "")


@lru_cache(maxsize=4096)  # since the same names come in row after row
def _text(text: str) -> str:
    # A spreadsheet would run text that starts like this as a formula, so it gets an apostrophe.
    if text.startswith(("=", "+", "-", "@")) and not DECIMAL.fullmatch(text):
        text = f"'{text}"
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text
