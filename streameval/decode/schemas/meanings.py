"""What a number or some bytes stand for, where a schema says so: a decimal, a date, a time.

None of these raises. A value that makes no sense is left to the reader of its field, so that it
costs nothing where that field isn't used.
"""

import base64
import datetime
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

Meaning = Callable[[Any], Any]
#: Units of time, as so many to the second.
MILLIS, MICROS, NANOS = 10**3, 10**6, 10**9
EPOCH = datetime.datetime(1970, 1, 1)  # noqa: DTZ001 (a time without a zone is read as UTC)
_MAX_DECIMAL_BYTES, _MAX_SCALE = 128, 1000


@dataclass(frozen=True)
class Moment:
    """So many units since 1970.

    >>> print(Moment(MILLIS)(1_766_620_800_500), "|", Moment(MILLIS)(2**62))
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


@dataclass(frozen=True)
class TimeOfDay:
    """So many units since midnight."""

    per_second: int

    def __call__(self, count: Any) -> Any:
        moment = Moment(self.per_second)(count)
        return moment.time() if isinstance(moment, datetime.datetime) else moment


def day(days: Any) -> Any:
    """As text, which serves as a time, a segment or an id alike.

    >>> day(20447), day(2**31 - 1)
    ('2025-12-25', '2147483647 days since 1970')
    """
    if type(days) is not int:
        return days
    try:
        return (EPOCH.date() + datetime.timedelta(days)).isoformat()
    except OverflowError:
        return f"{days} days since 1970"


@dataclass(frozen=True)
class Scaled:
    """A decimal: a big-endian integer in two's complement, as bytes or base64, and its scale.

    >>> Scaled(0)("AQ=="), Scaled(2)(b"\\xff\\x85"), Scaled(2)(0.5)
    (Decimal('1'), Decimal('-1.23'), 0.5)
    """

    scale: int

    def __call__(self, digits: Any) -> Any:
        if isinstance(digits, str):
            with suppress(ValueError):
                digits = base64.b64decode(digits, validate=True)
        if not isinstance(digits, bytes):
            return digits
        if len(digits) > _MAX_DECIMAL_BYTES or abs(self.scale) > _MAX_SCALE:
            return Decimal("Infinity")
        return Decimal(f"{int.from_bytes(digits, signed=True)}e{-self.scale}")


def self_scaled(value: Any) -> Any:
    """A decimal that brings its own scale."""
    if isinstance(value, dict) and type(value.get("scale")) is int:
        return Scaled(value["scale"])(value.get("value"))
    return value


#: By the names that Kafka Connect and Debezium give their types.
_CONNECT: dict[str, Meaning] = {
    "org.apache.kafka.connect.data.Date": day,
    "org.apache.kafka.connect.data.Time": TimeOfDay(MILLIS),
    "org.apache.kafka.connect.data.Timestamp": Moment(MILLIS),
    "io.debezium.time.Date": day,
    "io.debezium.time.Time": TimeOfDay(MILLIS),
    "io.debezium.time.MicroTime": TimeOfDay(MICROS),
    "io.debezium.time.NanoTime": TimeOfDay(NANOS),
    "io.debezium.time.Timestamp": Moment(MILLIS),
    "io.debezium.time.MicroTimestamp": Moment(MICROS),
    "io.debezium.time.NanoTimestamp": Moment(NANOS),
    "io.debezium.data.VariableScaleDecimal": self_scaled,
}


def connect_meaning(name: object, parameters: Any) -> Meaning | None:
    if name == "org.apache.kafka.connect.data.Decimal":
        with suppress(KeyError, TypeError, ValueError, OverflowError):
            return Scaled(int(parameters["scale"]))
    return _CONNECT.get(name) if isinstance(name, str) else None
