"""Converters for logical types: numbers or bytes that a schema declares as decimals or times.

No converter raises. A senseless value is passed on to its field's validation, so that it can't
spoil a message in which that field isn't used.
"""

import base64
import datetime
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from functools import partial
from typing import Any

Converter = Callable[[Any], Any]
#: Each unit of time is given as the number of such units in one second.
MILLIS, MICROS, NANOS = 10**3, 10**6, 10**9
EPOCH = datetime.datetime(1970, 1, 1)  # noqa: DTZ001 (a time without a zone is read as UTC)
_MAX_DECIMAL_BYTES, _MAX_SCALE = 128, 1000


@dataclass(frozen=True)
class EpochTime:
    """Converts a count of units since 1970 to a datetime.

    >>> print(EpochTime(MILLIS)(1_766_620_800_500), "|", EpochTime(MILLIS)(2**62))
    2025-12-25 00:00:00.500000 | 4611686018427387904/1000 s since 1970
    """

    per_second: int

    def __call__(self, count: Any) -> Any:
        if type(count) is not int:
            return count
        try:
            return EPOCH + datetime.timedelta(microseconds=count * MICROS // self.per_second)
        except OverflowError:
            return f"{count}/{self.per_second} s since 1970"


def local_time(per_second: int, count: Any) -> Any:
    """Convert a count of units on a local clock to text, since a datetime would be read as UTC."""
    moment = EpochTime(per_second)(count)
    return str(moment) if isinstance(moment, datetime.datetime) else moment


def time_of_day(per_second: int, count: Any) -> Any:
    """Convert a count of units since midnight to a time."""
    moment = EpochTime(per_second)(count)
    return moment.time() if isinstance(moment, datetime.datetime) else moment


def day(days: Any) -> Any:
    """Convert days since 1970 to text, which serves as a time, a segment or an id alike.

    >>> day(20447), day(2**31 - 1)
    ('2025-12-25', '2147483647 days since 1970')
    """
    if type(days) is not int:
        return days
    try:
        return (EPOCH.date() + datetime.timedelta(days)).isoformat()
    except OverflowError:
        return f"{days} days since 1970"


def decimal(scale: int, digits: Any) -> Any:
    """Convert a big-endian integer in two's complement, as bytes or base64, to a decimal.

    An oversized value or scale gives Infinity: that skips the conversion without raising, and
    validation rejects an infinite label.

    >>> decimal(0, "AQ=="), decimal(2, b"\\xff\\x85"), decimal(2, 0.5)
    (Decimal('1'), Decimal('-1.23'), 0.5)
    """
    if isinstance(digits, str):
        with suppress(ValueError):
            digits = base64.b64decode(digits, validate=True)
    if not isinstance(digits, bytes):
        return digits
    if len(digits) > _MAX_DECIMAL_BYTES or abs(scale) > _MAX_SCALE:
        return Decimal("Infinity")
    return Decimal(f"{int.from_bytes(digits, signed=True)}e{-scale}")


def self_scaled(value: Any) -> Any:
    """Convert a decimal that is written as a record of its `scale` and its unscaled `value`."""
    if isinstance(value, dict) and type(value.get("scale")) is int:
        return decimal(value["scale"], value.get("value"))
    return value


#: Kafka Connect and Debezium give their logical types these names.
_CONNECT: dict[str, Converter] = {
    "org.apache.kafka.connect.data.Date": day,
    "org.apache.kafka.connect.data.Time": partial(time_of_day, MILLIS),
    "org.apache.kafka.connect.data.Timestamp": EpochTime(MILLIS),
    "io.debezium.time.Date": day,
    "io.debezium.time.Time": partial(time_of_day, MILLIS),
    "io.debezium.time.MicroTime": partial(time_of_day, MICROS),
    "io.debezium.time.NanoTime": partial(time_of_day, NANOS),
    "io.debezium.time.Timestamp": EpochTime(MILLIS),
    "io.debezium.time.MicroTimestamp": EpochTime(MICROS),
    "io.debezium.time.NanoTimestamp": EpochTime(NANOS),
    "io.debezium.data.VariableScaleDecimal": self_scaled,
}


def connect_converter(name: object, parameters: Any) -> Converter | None:
    if name == "org.apache.kafka.connect.data.Decimal":
        with suppress(KeyError, TypeError, ValueError, OverflowError):
            return partial(decimal, int(parameters["scale"]))
    return _CONNECT.get(name) if isinstance(name, str) else None
