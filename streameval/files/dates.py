"""Dates as spreadsheets and logs spell them."""

import re
from datetime import UTC, datetime
from typing import NamedTuple

from streameval.files.dialect import DateOrder

_MONTHS = (
    *("january", "february", "march", "april", "may", "june", "july"),
    *("august", "september", "october", "november", "december"),
)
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
    r" ?(?P<half>[ap]m)? ?(?:z|utc|gmt)? ?(?P<zone>[+-]\d\d(?::?\d\d)?)?)?"
)
_PATTERNS = [re.compile(_WEEKDAY + date + _CLOCK, re.ASCII) for date in _DATES]


class Reading(NamedTuple):
    """What a text means under each order; None where it is no date."""

    day_first: datetime | None
    month_first: datetime | None

    def under(self, order: DateOrder | None) -> datetime | None:
        return self.month_first if order == "month-first" else self.day_first

    @property
    def shows(self) -> DateOrder | None:
        if (self.day_first is None) == (self.month_first is None):
            return None
        return "day-first" if self.day_first else "month-first"


def read_date(text: str) -> Reading:
    """
    >>> read_date("25/04/2026 2:05 PM").shows, read_date("Apr 25, 2026").day_first.isoformat()
    ('day-first', '2026-04-25T00:00:00+00:00')
    """
    text = " ".join(text[:100].lower().split())
    match = next(filter(None, (pattern.fullmatch(text) for pattern in _PATTERNS)), None)
    if not match:
        return Reading(None, None)
    parts = match.groupdict()
    if "first" not in parts:
        month = _NUMBERS.get(parts["name"], 0) if "name" in parts else int(parts["month"])
        moment = _moment(parts, month, int(parts["day"]))
        return Reading(moment, moment)
    first, second = int(parts["first"]), int(parts["second"])
    day_first = _moment(parts, second, first)
    # Those who write dates with dots put the day first.
    dotted = parts["mark"] == "." and day_first
    return Reading(day_first, None if dotted else _moment(parts, first, second))


def _moment(parts: dict[str, str], month: int, day: int) -> datetime | None:
    year, hour = int(parts["year"]), int(parts["hour"] or 0)
    if len(parts["year"]) == 2:
        year += 2000 if year < 70 else 1900
    if parts["half"] and hour <= 12:
        hour = hour % 12 + 12 * (parts["half"] == "pm")
    clock = f"{hour:02}:{parts['minute'] or '00'}{parts['seconds'] or ''}{parts['zone'] or ''}"
    try:
        moment = datetime.fromisoformat(f"{year:04}-{month:02}-{day:02}T{clock}")
    except ValueError:
        return None
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
