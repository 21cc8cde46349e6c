"""Parses and names the sizes of windows, such as `5m` or `last_1000`."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from streameval.errors import UsageError, quote

#: These two windows have no size: one has all events, and one the newest day that has its labels.
ALL, SETTLED = "all", "settled"
DEFAULT_WINDOWS = ("5m", "1h", "1d")
MAX_WINDOWS = 16
MAX_EVENTS = 10_000_000
MAX_DAYS = 3650

_UNITS = {"d": 86400, "h": 3600, "m": 60, "s": 1}
_PART = r"([0-9]{1,12})([wdhms])"


def parse_duration(text: str) -> int:
    """Return the seconds in a Prometheus-style duration.

    >>> parse_duration("1h30m")
    5400
    """
    if not re.fullmatch(f"(?:{_PART})+", text):
        raise UsageError(f"{quote(text)} is not a duration; write one like 30s, 5m, 1h30m or 7d")
    units = {**_UNITS, "w": 7 * _UNITS["d"]}
    total = sum(int(count) * units[unit] for count, unit in re.findall(_PART, text))
    if not 1 <= total <= MAX_DAYS * _UNITS["d"]:
        raise UsageError(f"{quote(text)} is out of range; use between 1s and {MAX_DAYS}d")
    return total


def format_duration(total: int) -> str:
    return next(f"{total // size}{unit}" for unit, size in _UNITS.items() if total % size == 0)


@dataclass(frozen=True)
class Span:
    """The size of a window, or of a drift test's step: a number of `seconds`, or else of `events`.

    >>> Span.parse("300s").name, Span.parse(1000).name
    ('5m', 'last_1000')
    """

    seconds: int = 0
    events: int = 0

    @classmethod
    def parse(cls, value: str | int) -> "Span":
        text = str(value).strip()
        if match := re.fullmatch(r"(?:last_)?(-?[0-9]{1,18})", text):
            if not 1 <= int(match[1]) <= MAX_EVENTS:
                raise UsageError(f"{text} is out of range; use between 1 and {MAX_EVENTS} events")
            return cls(events=int(match[1]))
        return cls(seconds=parse_duration(text))

    @cached_property
    def name(self) -> str:
        return format_duration(self.seconds) if self.seconds else f"last_{self.events}"


def window_name(value: str | int) -> str:
    return str(value) if value in (ALL, SETTLED) else Span.parse(value).name


def parse_windows(values: Iterable[str | int]) -> tuple[Span, ...]:
    """Return the distinct windows in the given order, without those that have no size."""
    sized = (value for value in values if value not in (ALL, SETTLED))
    windows = tuple(dict.fromkeys(map(Span.parse, sized)))
    if len(windows) > MAX_WINDOWS:
        raise UsageError(f"{len(windows)} windows are too many; use at most {MAX_WINDOWS}")
    return windows


def longest(windows: Iterable[Span]) -> str:
    """Name the longest time window, or else the longest count window, or else `all`."""
    found = max(windows, key=lambda window: (window.seconds, window.events), default=None)
    return found.name if found else ALL
