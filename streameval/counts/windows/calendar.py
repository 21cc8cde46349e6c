"""Cuts time into numbered periods, such as hours, days, weeks or months, in a time zone."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, tzinfo

import numpy as np

from streameval.arrays import Array, Ints
from streameval.counts.windows.span import parse_duration
from streameval.events.times import Interval

HOUR, DAY = 3600, 86_400
#: The first Monday of 1970 began this long after the epoch.
_MONDAY = 4 * DAY
#: Zones change their offset from UTC only at multiples of this many seconds.
_QUARTER_HOUR = 900


@dataclass(frozen=True)
class Calendar:
    """Periods of some `seconds` or else `months`, by the clocks of a zone.

    A day begins at the zone's midnight, so it may have 23 or 25 hours. An hour always has one.

    >>> weeks = Calendar.parse("1w")
    >>> (number,) = weeks.numbers(np.array([1767225600.0]))  # a Thursday
    >>> f"{datetime.fromtimestamp(weeks.period(number).start, UTC):%A %F}"
    'Monday 2025-12-29'
    """

    seconds: int = 0
    months: int = 0
    zone: tzinfo = UTC
    #: The first period begins so many seconds after the zone's 1970 does.
    origin: int = 0

    @classmethod
    def parse(cls, text: str, zone: tzinfo = UTC) -> "Calendar":
        """Read a duration such as `6h`, a number of weeks from Monday, or one of months (`1mo`)."""
        if match := re.fullmatch(r"([1-9][0-9]{0,2})mo", text):
            return cls(months=int(match[1]), zone=zone)
        origin = _MONDAY if re.fullmatch(r"[0-9]+w", text) else 0
        return cls(parse_duration(text), zone=zone, origin=origin)

    def numbers(self, times: Array) -> Ints:
        """Return the number of the period that each time lies in."""
        if self.zone is not UTC:
            quarters, which = np.unique(times // _QUARTER_HOUR, return_inverse=True)
            times = times + np.array([self._offset(_QUARTER_HOUR * q) for q in quarters])[which]
        if self.months:
            months = times.astype("datetime64[s]").astype("datetime64[M]")
            return np.asarray(months.astype(np.int64) // self.months)
        return np.asarray((times - self.origin) // self.seconds, np.int64)

    def period(self, number: int) -> Interval:
        return Interval(self._start(int(number)), self._start(int(number) + 1))

    @property
    def _ignores_summer_time(self) -> bool:
        """Whether the periods are too short to skip or to repeat an hour of the clock."""
        return 0 < self.seconds <= HOUR

    def _offset(self, time: float) -> float:
        offset = (
            datetime.fromtimestamp(time, self.zone).utcoffset() or timedelta()
        ).total_seconds()
        return offset % HOUR if self._ignores_summer_time else offset

    def _start(self, number: int) -> float:
        seconds = number * self.seconds + self.origin
        if self.zone is UTC and not self.months:
            return seconds
        if self._ignores_summer_time:
            return seconds - self._offset(seconds)
        year, month = divmod(number * self.months, 12)
        first = datetime(1970 + year, 1 + month, 1, tzinfo=self.zone)
        return (first + timedelta(seconds=seconds)).timestamp()  # Python adds by the zone's clock.
