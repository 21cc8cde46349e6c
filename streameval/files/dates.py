"""Parsing a file's dates as spreadsheets and logs write them, such as `25/04/2026` or 46137.5.

Whether the day or the month comes first is decided once for each file, by its first date that can
be read in only one way.
"""

import pickle
import re
import tempfile
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta, tzinfo
from functools import lru_cache, partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from streameval.decode.fields import Fields
from streameval.errors import UsageError, quote
from streameval.events import times
from streameval.events.labels import is_missing
from streameval.events.raw import Coded, Field, RawColumns, Values
from streameval.events.times import compact_date
from streameval.files.dialect import DateOrder, Dialect

_MONTHS = (
    *("january", "february", "march", "april", "may", "june", "july"),
    *("august", "september", "october", "november", "december"),
)
#: A month's number by its name, in full or cut to three or four letters.
_NUMBERS = {name[:n]: at for at, name in enumerate(_MONTHS, 1) for n in (3, 4, len(name))}
_YEAR = r"(?P<year>\d{4}|\d\d)"
_DATES = (
    r"(?P<year>\d{4})([-/.])(?P<month>\d\d?)\2(?P<day>\d\d?)",
    rf"(?P<first>\d\d?)(?P<mark>[-/.])(?P<second>\d\d?)(?P=mark){_YEAR}",
    rf"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?[-/ ]?(?P<name>[a-z]{{3,9}})\.?,?[-/ ]?{_YEAR}",
    rf"(?P<name>[a-z]{{3,9}})\.?[- ](?P<day>\d\d?)(?:st|nd|rd|th)?,?[- ]{_YEAR}",
)
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_CLOCK = (
    r"(?:(?:[t:]|,? (?:at )?)(?P<hour>\d\d?):(?P<minute>\d\d)(?P<seconds>:\d\d(?:[.,]\d+)?)?"
    r" ?(?P<half>[ap]m)? ?(?P<utc>z|utc|gmt)? ?(?P<zone>[+-]\d\d(?::?\d\d)?)?)?"
)
_PATTERNS = [re.compile(_WEEKDAY + date + _CLOCK, re.ASCII) for date in _DATES]
#: Spreadsheets number their days from this one.
_DAY_ZERO = datetime(1899, 12, 30, tzinfo=UTC)


class ParsedDate(NamedTuple):
    """What a text means with the day first and with the month first; None where it is invalid."""

    day_first: datetime | None
    month_first: datetime | None

    def under(self, order: DateOrder | None) -> datetime | None:
        return self.month_first if order == "month-first" else self.day_first

    @property
    def shows(self) -> DateOrder | None:
        """The only order under which the text is a date, if there is just one."""
        if (self.day_first is None) == (self.month_first is None):
            return None
        return "day-first" if self.day_first else "month-first"


def read_date(text: str, zone: tzinfo = UTC) -> ParsedDate:
    """Parse a date under both orders of day and month. One that names no zone is in `zone`.

    >>> read_date("25/04/2026 2:05 PM").shows, read_date("Apr 25, 2026").day_first.isoformat()
    ('day-first', '2026-04-25T00:00:00+00:00')
    """
    text = " ".join(text[:100].lower().split())
    match = next(filter(None, (pattern.fullmatch(text) for pattern in _PATTERNS)), None)
    if not match:
        return ParsedDate(None, None)
    parts = match.groupdict()
    moment_on = partial(_moment, parts, UTC if parts["utc"] else zone)
    if "first" not in parts:
        month = _NUMBERS.get(parts["name"], 0) if "name" in parts else int(parts["month"])
        moment = moment_on(month, int(parts["day"]))
        return ParsedDate(moment, moment)
    first, second = int(parts["first"]), int(parts["second"])
    day_first = moment_on(second, first)
    # Those who write dates with dots put the day first.
    dotted = parts["mark"] == "." and day_first
    return ParsedDate(day_first, None if dotted else moment_on(first, second))


def _moment(parts: dict[str, str], zone: tzinfo, month: int, day: int) -> datetime | None:
    year, hour = int(parts["year"]), int(parts["hour"] or 0)
    if len(parts["year"]) == 2:
        year += 2000 if year < 70 else 1900
    if parts["half"] and hour <= 12:
        hour = hour % 12 + (12 if parts["half"] == "pm" else 0)
    clock = f"{hour:02}:{parts['minute'] or '00'}{parts['seconds'] or ''}{parts['zone'] or ''}"
    try:
        moment = datetime.fromisoformat(f"{year:04}-{month:02}-{day:02}T{clock}")
    except ValueError:
        return None
    return moment if moment.tzinfo else moment.replace(tzinfo=zone)


def with_dates(
    batches: Iterable[RawColumns], are_days: Callable[[RawColumns], bool], dialect: Dialect
) -> Iterator[RawColumns]:
    """Convert a file's dates, whether they are written as numbers or as text."""
    batches = _with_day_numbers(batches, are_days, dialect.zone)
    return _with_text_dates(batches, dialect.date_order, dialect.zone)


def _with_day_numbers(
    batches: Iterable[RawColumns], are_days: Callable[[RawColumns], bool], zone: tzinfo
) -> Iterator[RawColumns]:
    """Convert times that are dates written as numbers, as decided by a file's first times.

    They are either like 20260425, or a spreadsheet's day numbers, if `are_days` agrees.
    """
    read: Callable[[Any], Any] | None = None
    is_settled = False
    for raw in batches:
        column = raw.columns.get(Field.TIME)
        if column is not None and not is_settled and (first := _first_times(column)):
            is_settled = True
            numbers = list(filter(times.unit_of, first))
            if numbers and all(map(compact_date, numbers)):
                read = compact_date
            elif numbers and all(map(serial_date, numbers)) and are_days(raw):
                read = partial(serial_date, zone=zone)
        if read and column is not None:
            cached = lru_cache(4096)(read)
            raw.columns[Field.TIME] = [
                (isinstance(cell, Hashable) and cached(cell)) or cell for cell in column
            ]
        yield raw


def are_day_numbers(fields: Fields, is_spreadsheet: bool, raw: RawColumns) -> bool:
    """Tell by their column's name whether times such as 46137.5 are days or seconds."""
    paths = fields.plan(next(iter(raw.first_events), {})).get(Field.TIME) or [("",)]
    name = paths[0][-1].lower()
    if "sec" in name:
        return False
    if is_spreadsheet or "date" in name or "stamp" in name:
        return True
    raise UsageError(
        f"the times in {quote(paths[0][-1])} could be a spreadsheet's day numbers, or seconds; "
        "call the column `date`, or else `seconds` with --time-field seconds; or add --no-times"
    )


def serial_date(value: Any, zone: tzinfo = UTC) -> datetime | None:
    """Convert a spreadsheet's day number, if it lies between 1982 and 2064.

    >>> print(serial_date(46137.5))
    2026-04-25 12:00:00+00:00
    """
    with suppress(ValueError, TypeError, OverflowError):
        if 30_000 <= float(value) <= 60_000:
            elapsed = timedelta(milliseconds=round(float(value) * 86_400_000))
            return (_DAY_ZERO + elapsed).replace(tzinfo=zone)
    return None


def _first_times(column: Values) -> list[Any]:
    """Return the first 100 cells that are not null, NaN or blank."""
    cells = (cell for cell in column if not is_missing(cell) and cell == cell and str(cell).strip())
    return list(islice(cells, 100))


def _with_text_dates(
    batches: Iterable[RawColumns], order: DateOrder | None, zone: tzinfo
) -> Iterator[RawColumns]:
    """Convert dates that are text.

    After a date such as 03/04/2026, batches wait in a temporary file until one shows the order.
    """
    ambiguous, waiting = None, 0
    with tempfile.SpooledTemporaryFile(1 << 20) as spool:
        for raw in batches:
            readings = _readings(raw.columns.get(Field.TIME, ()), zone)
            if order is None:
                order = next((date.shows for date in readings.values() if date.shows), None)
                unclear = (text for text, (one, other) in readings.items() if one != other)
                ambiguous = ambiguous or next(unclear, None)
            if ambiguous and order is None:
                raw.describer = None  # It can't be pickled, so these rows' examples lack fields.
                pickle.dump((raw, readings), spool)
                waiting += 1
                continue
            spool.seek(0)
            for _ in range(waiting):
                earlier, parsed = pickle.load(spool)
                yield _dated(earlier, parsed, order)
            waiting = 0
            yield _dated(raw, readings, order)
    if waiting:
        raise UsageError(
            f"its dates, such as {quote(ambiguous)}, could have the day or the month first; "
            "add --date-order day-first or --date-order month-first"
        )


def _readings(column: Values, zone: tzinfo) -> dict[str, ParsedDate]:
    """Parse those texts of a column that are neither RFC 3339 times nor epoch numbers."""
    values = column.distinct if isinstance(column, Coded) else column
    if isinstance(values, np.ndarray) or str not in map(type, values):
        return {}
    unread = np.flatnonzero(times.seconds(values) == times.UNREADABLE).tolist()
    texts = dict.fromkeys(values[row] for row in unread if isinstance(values[row], str))
    return {text: read_date(text, zone) for text in texts}


def _dated(raw: RawColumns, readings: dict[str, ParsedDate], order: DateOrder | None) -> RawColumns:
    def read(value: Any) -> Any:
        reading = readings.get(value) if isinstance(value, str) else None
        return (reading and reading.under(order)) or value

    if readings and isinstance(column := raw.columns[Field.TIME], Coded):
        raw.columns[Field.TIME] = Coded(column.codes, list(map(read, column.distinct)))
    elif readings:
        raw.columns[Field.TIME] = list(map(read, column))
    return raw
