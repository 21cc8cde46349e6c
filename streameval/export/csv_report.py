"""The report as CSV: a row for each window, segment or period, and one for each class."""

import math
import re
from collections.abc import Collection, Iterator, Sequence
from datetime import UTC, tzinfo
from functools import lru_cache
from typing import Any

import msgspec

from streameval.counts.windows.span import ALL, SETTLED
from streameval.engine.snapshot import ModelSnapshot, PeriodSnapshot, Snapshot, WindowSnapshot
from streameval.export.terminal.table import moment, settled_day
from streameval.metrics.report import CLASS_FIELDS, OVERALL, Report, overall, qualified

_COLUMNS = ("model", "window", "start", "end", "segment", "segment_value", "class")
#: In a join, a period has these columns too.
_OF_JOIN = ("predictions", "labelled_ratio", "settled", "withheld")
_NEGATIVE_NUMBER = re.compile(r"\s*-(?:0|[1-9][0-9]*)(?:[.,][0-9]+)?(?:[eE][+-]?[0-9]+)?")
_NEEDS_QUOTES = re.compile('[,"\r\n]')


def render(snapshot: Snapshot, zone: tzinfo = UTC) -> Iterator[bytes]:
    reports = (Report(**_values(model.windows[ALL])) for model in snapshot.models.values())
    more = dict.fromkeys(name for report in reports for name in qualified(report))
    of_join = _OF_JOIN if snapshot.join else ()
    headings = [*_COLUMNS, *OVERALL, *map(_text, more), *CLASS_FIELDS, *of_join]
    yield ",".join(headings).encode() + b"\r\n"
    for name, model in snapshot.models.items():
        for window, period, segment, values in _reports(model):
            edges = [moment(at, snapshot.timed, zone) for at in period[:2]] if period else ["", ""]
            first_cells = ",".join(map(_text, (name, window, *edges, *segment)))
            yield _rows(first_cells, values, more, _progress(period) if of_join else []).encode()


def _reports(
    model: ModelSnapshot,
) -> Iterator[tuple[str, PeriodSnapshot | None, tuple[str, str], dict[str, Any]]]:
    """Yield each report's window, its period, its segment with that one's value, and its values."""
    for window, counts in model.windows.items():
        yield window, settled_day(model) if window == SETTLED else None, ("", ""), _values(counts)
        for segment, names in counts.segments.items():
            for name, values in zip(names, counts.segment_values(segment, 0), strict=True):
                yield window, None, (segment, name), values
    for period in model.periods():
        yield "period", period, ("", ""), period.window.values(0)


def _values(window: WindowSnapshot) -> dict[str, Any]:
    return window.values(0) | {"fairness": window.fairness()}


def _progress(period: PeriodSnapshot | None) -> list[str]:
    """Write the cells that tell how far a period's labels have come."""
    if not (labels := period.labels if period else None):
        return [""] * len(_OF_JOIN)
    numbers = _numbers([labels.predictions, labels.labelled_ratio]).split(",")
    return [*numbers, str(labels.settled).lower(), _text(labels.withheld or "")]


def _rows(
    first_cells: str, values: dict[str, Any], more: Collection[str], last_cells: Sequence[str]
) -> str:
    """Write a report's row, which leaves the columns of classes empty, and then its classes."""
    report = Report(**values)
    by_name = qualified(report)
    numbers = [*overall(report).values(), *(by_name.get(name, math.nan) for name in more)]
    rest = "," * len(CLASS_FIELDS) + "".join(f",{cell}" for cell in last_cells)
    lines = [f"{first_cells},,{_numbers(numbers)}{rest}\r\n"]
    arrays, unknown = values["per_class"], [math.nan] * len(report.classes)
    columns = (arrays[key].tolist() if key in arrays else unknown for key in CLASS_FIELDS)
    gap, end = "," * len(numbers), "," * len(last_cells)
    for name, *row in zip(report.classes, *columns, strict=False):
        lines.append(f"{first_cells},{_text(name)},{gap}{_numbers(row)}{end}\r\n")
    return "".join(lines)


def _numbers(numbers: Sequence[float]) -> str:
    """Write numbers as Python does, with an empty cell for NaN."""
    # msgspec is ten times as fast, but it has other exponents, and it writes infinity as null.
    text = msgspec.json.encode(numbers).decode()
    if "e" in text or "0.0000" in text or math.inf in numbers or -math.inf in numbers:
        return ",".join("" if math.isnan(number) else str(number) for number in numbers)
    return text[1:-1].replace("null", "")


def cell_text(text: str) -> str:
    """Quote a text for CSV. One that a spreadsheet would run as a formula gets an apostrophe."""
    if text.lstrip().startswith(("=", "+", "-", "@")) and not _NEGATIVE_NUMBER.fullmatch(text):
        text = f"'{text}"
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text


_text = lru_cache(maxsize=4096)(cell_text)  # The same names come in row after row.
