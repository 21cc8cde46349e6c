"""Event times as epoch seconds: parsing and validating them, their watermark, and label delays.

Text and dates without a zone are *local*: they are read in a given zone. Where its clocks repeat or
skip an hour, the offset from before the change holds. A `datetime` or `datetime64` without a zone
is in UTC, since decoders give instants so. A source that has local ones calls `localized` first.
"""

import math
import re
import struct
from bisect import bisect
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta, tzinfo
from decimal import Decimal
from itertools import repeat
from numbers import Real
from operator import itemgetter, sub
from typing import Any, NamedTuple

import numpy as np

from streameval.arrays import Bools, Floats, Ints
from streameval.errors import RejectError, quote
from streameval.events.labels import is_missing
from streameval.events.raw import Coded, Field, InvalidRows, RawColumns, Values

MISSING = math.nan
UNREADABLE = -math.inf

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MOMENTS = datetime, np.datetime64
_NUMBER = re.compile(r"[+-]?[0-9]+(\.[0-9]*)?([eE][+-]?[0-9]+)?")
_COMPACT = re.compile(
    r"((?:19|20)[0-9]{2})([01][0-9])([0-3][0-9])(?:([0-2][0-9])([0-5][0-9])([0-5][0-9])?)?"
)
_LEAP_SECOND = re.compile(r"(?<=:59:)60")
# An epoch number at or over a bound is in the next finer unit: s, ms, µs, ns.
_UNIT_BOUNDS = (1e11, 1e14, 1e17)
_UNITS = (1.0, 1e3, 1e6, 1e9)
_UNIT_NAMES = ("seconds", "milliseconds", "microseconds", "nanoseconds")
#: Zones change their offset from UTC only at multiples of this many seconds.
QUARTER_HOUR = 900
#: A column of mixed forms is cut into this many parts, down to parts of this many values.
_SPLIT = 16
#: A time further ahead of the clock is rejected. One that is less far ahead counts as now.
MAX_SECONDS_AHEAD = 300
#: An outlier is an event that is further ahead than this of nearly all the events just after it.
OUTLIER_SECONDS = 300
#: A time is confirmed once `_VOTES` of the next `_VOTERS` events have reached it.
_VOTES, _VOTERS = 4, 32
#: The histogram bounds for a label's delay, in seconds. One more bin holds all longer delays.
DELAY_BOUNDS = (1, 5, 15, 60, 300, 900, 3600, 21_600, *(86_400 * n for n in (1, 3, 7, 30, 90)))
DELAY_BINS = len(DELAY_BOUNDS) + 1


class Interval(NamedTuple):
    """A range of event time, in epoch seconds."""

    start: float
    end: float

    def including(self, other: "Interval") -> "Interval":
        return Interval(min(self.start, other.start), max(self.end, other.end))

    def holds(self, times: Floats) -> Bools:
        """Tell which times are at or after the start, and before the end."""
        return (times >= self.start) & (times < self.end)


#: The empty interval. Including another in it gives that other.
NEVER = Interval(math.inf, -math.inf)
ALWAYS = Interval(-math.inf, math.inf)


def seconds(values: Values, zone: tzinfo = UTC) -> Floats:
    """Read a column of times. Absent ones are `MISSING`, and bad ones are negative.

    >>> seconds([1767225600, 1767225600000, "2026-01-01T01:00:00+01:00", "2026-01-01"]).tolist()
    [1767225600.0, 1767225600.0, 1767225600.0, 1767225600.0]
    """
    if isinstance(values, Coded):
        return seconds(values.distinct, zone).take(values.codes)
    if isinstance(values, np.ndarray):
        if values.dtype.kind in "iuf":
            return _scaled(values.astype(np.float64, copy=False))
        if values.dtype.kind == "M":
            elapsed: Floats = (values - np.datetime64(0, "s")) / np.timedelta64(1, "s")
            return elapsed
        values = values.tolist()
    return _read(values, zone)


def localized(value: Any, zone: tzinfo) -> Any:
    """Take a `datetime` or `datetime64` without a zone as local, or those of a column."""
    if zone is UTC:
        return value
    if isinstance(value, datetime):
        return value if value.tzinfo else value.replace(tzinfo=zone)
    if isinstance(value, np.ndarray | np.datetime64) and value.dtype.kind == "M":
        offsets = _offsets(seconds(np.atleast_1d(value)), zone).reshape(value.shape)
        return value - offsets.astype("timedelta64[s]")
    if isinstance(value, list) or (isinstance(value, np.ndarray) and value.dtype == object):
        return [localized(each, zone) if isinstance(each, _MOMENTS) else each for each in value]
    return value


def _offsets(local: Floats, zone: tzinfo) -> Floats:
    """Return by how many seconds the zone is ahead of UTC when its clocks show these times."""
    bounded = np.nan_to_num(local).clip(0, _UNIT_BOUNDS[0])
    quarters, which = np.unique(bounded // QUARTER_HOUR, return_inverse=True)
    clocks = (QUARTER_HOUR * quarters).astype("datetime64[s]").tolist()
    offsets = [zone.utcoffset(clock) or timedelta() for clock in clocks]
    return np.array([offset.total_seconds() for offset in offsets])[which]


def _read(values: Sequence[Any], zone: tzinfo) -> Floats:
    """Parse in bulk where all values have one form, and else split the column and try again."""
    with suppress(ValueError, TypeError, OverflowError, IndexError, struct.error):
        if isinstance(values[0], str):
            return _read_texts(values, zone)
        numbers = np.frombuffer(struct.pack(f"{len(values)}d", *values))
        if numbers.min() > 1:  # so no boolean has passed for a number
            return _scaled(numbers)
    if len(values) <= _SPLIT:
        return np.fromiter(map(one_time, values, repeat(zone)), np.float64, len(values))
    step = max(_SPLIT, len(values) // _SPLIT)
    starts = range(0, len(values), step)
    return np.concatenate([_read(values[at : at + step], zone) for at in starts])


def _read_texts(values: Sequence[str], zone: tzinfo) -> Floats:
    if all(map(_NUMBER.fullmatch, values)):
        return _scaled(np.fromiter(map(float, values), np.float64, len(values)))
    epoch = _EPOCH
    if datetime.fromisoformat(values[0]).tzinfo is None:
        # fromisoformat would take some epoch numbers for dates without hyphens.
        if set(map(itemgetter(4), values)) != {"-"}:
            raise ValueError("not all are dates")
        epoch = _EPOCH.replace(tzinfo=None)
    spans = map(sub, map(datetime.fromisoformat, values), repeat(epoch))
    elapsed = np.fromiter(map(timedelta.total_seconds, spans), np.float64, len(values))
    return elapsed if epoch.tzinfo or zone is UTC else elapsed - _offsets(elapsed, zone)


def one_time(value: Any, zone: tzinfo = UTC) -> float:
    """Return one time in epoch seconds, or `MISSING` or `UNREADABLE`."""
    try:
        if isinstance(value, str):
            value = _parse(value.strip().upper(), zone)
        if is_missing(value):
            return MISSING
        if isinstance(value, datetime):
            return (value if value.tzinfo else value.replace(tzinfo=UTC)).timestamp()
        if isinstance(value, date):
            return datetime(value.year, value.month, value.day, tzinfo=zone).timestamp()
        if isinstance(value, np.datetime64):
            return float(seconds(np.array([value]))[0])
        if isinstance(value, Real | Decimal) and not isinstance(value, bool):
            number = float(value)
            return number / _UNITS[bisect(_UNIT_BOUNDS, number)]
    except (ValueError, OverflowError):
        pass
    return UNREADABLE


def compact_date(value: object) -> str | None:
    """Rewrite a date that is written as one number in ISO form, or return None if it is none.

    >>> compact_date(20260425), compact_date("202604251405"), compact_date(20261345)
    ('2026-04-25', '2026-04-25 14:05:00', None)
    """
    if match := _COMPACT.fullmatch(str(value).strip().removesuffix(".0")):
        year, month, day, hour, minute, second = match.groups()
        text = f"{year}-{month}-{day}" + (f" {hour}:{minute}:{second or '00'}" if hour else "")
        with suppress(ValueError):
            datetime.fromisoformat(text)
            return text
    return None


def unit_of(value: Any) -> str | None:
    """Return the unit that an epoch number is read in, or None if the value is no such number."""
    is_number = isinstance(value, Real) or (isinstance(value, str) and _NUMBER.fullmatch(value))
    with suppress(OverflowError):
        if is_number and float(value) >= 0:
            return _UNIT_NAMES[bisect(_UNIT_BOUNDS, float(value))]
    return None


def _parse(text: str, zone: tzinfo) -> float | datetime | None:
    if text in ("", "NAN"):
        return None
    if _NUMBER.fullmatch(text):
        return float(text)
    moment = datetime.fromisoformat(_LEAP_SECOND.sub("59", text.removesuffix(" UTC")))
    if moment.tzinfo is None and text[4] != "-" and "T" not in text:
        raise ValueError("neither a date nor a number")
    return moment.replace(tzinfo=moment.tzinfo or (UTC if text.endswith(" UTC") else zone))


def _scaled(numbers: Floats) -> Floats:
    """Convert epoch numbers to seconds, each from the unit that its size suggests."""
    if not len(numbers) or numbers.max() < _UNIT_BOUNDS[0]:
        return numbers
    units: Floats = np.take(_UNITS, np.searchsorted(_UNIT_BOUNDS, numbers, side="right"))
    return numbers / units


def read_times(raw: RawColumns, now: float, invalid: InvalidRows) -> Floats:
    """Return each row's time, at most `now`, and reject those that are unreadable or ahead.

    A row without a time takes the batch's default, such as Kafka's timestamp, or else `now`.
    """
    values = raw.columns.get(Field.TIME)
    if values is not None:
        epochs = seconds(values, raw.zone)
    elif raw.default_times:
        epochs = raw.default_times()
    else:
        return np.full(len(raw), now)
    if not len(raw) or 0 <= epochs.min() <= epochs.max() <= now:  # false with a NaN among them
        return epochs
    if raw.default_times is not None and values is not None and np.isnan(epochs).any():
        epochs = np.where(np.isnan(epochs), raw.default_times(), epochs)
    for row in np.flatnonzero((epochs < 0) | np.isinf(epochs)).tolist():
        value = epochs[row] if values is None else values[row]
        shown = f"a {type(value).__name__}" if isinstance(value, list | dict) else quote(value)
        detail = f"{shown} is not RFC 3339 text or an epoch number from 1970 on"
        invalid.reject(row, Field.TIME, RejectError("invalid_time", detail))
    for row in np.flatnonzero(epochs > now + MAX_SECONDS_AHEAD).tolist():
        detail = f"is {epochs[row] - now:.0f} s ahead; check the producer's clock and time zone"
        invalid.reject(row, Field.TIME, RejectError("future_time", detail))
    return np.fmin(epochs, now)


def running_watermark(
    times: Floats, before: float = -math.inf, skips_outliers: bool = True
) -> Floats:
    """Return the watermark at each event: the newest time so far, or `before` if that is later.

    With `skips_outliers`, an outlier from a producer whose clock is far ahead doesn't move it.

    >>> running_watermark(np.array([1.0, 3, 2, 9999, 4, 5, 6, 7])).tolist()
    [1.0, 3.0, 3.0, 3.0, 4.0, 5.0, 6.0, 7.0]
    """
    if (times[1:] < times[:-1]).any():
        running = np.maximum.accumulate(times)
        may_skip = skips_outliers and len(times) >= 2 * _VOTES
        if may_skip and (running - times).max() > OUTLIER_SECONDS:
            running = np.maximum.accumulate(_without_outliers(times))
        times = running
    return np.maximum(times, before) if len(times) and times[0] < before else times


def _without_outliers(times: Floats) -> Floats:
    """Replace each outlier by the first time that is no outlier, so it can't be the newest."""
    # Each block of `_VOTERS` times is judged by the `_VOTES`-th newest time of the next block.
    blocks = times[: len(times) - len(times) % _VOTERS].reshape(-1, _VOTERS)
    last = np.sort(times[-_VOTERS:])[-_VOTES]
    levels = np.append(np.partition(blocks[1:], -_VOTES)[:, -_VOTES], [last, last])
    oldest_from_here = np.minimum.accumulate(times[::-1])[::-1]
    following = np.maximum(levels.repeat(_VOTERS)[: len(times)], oldest_from_here)
    is_outlier = times > following + OUTLIER_SECONDS
    return np.where(is_outlier, times[is_outlier.argmin()], times)


def delay_bins(seconds: Floats) -> Ints:
    """Return each delay's histogram bin. One that is exactly a bound is in the bin that ends there.

    >>> delay_bins(np.array([0, 1, 1.5, 1e9])).tolist()
    [0, 0, 1, 13]
    """
    return np.searchsorted(DELAY_BOUNDS, seconds)
