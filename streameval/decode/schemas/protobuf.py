"""Decodes single Protobuf messages to dictionaries. Nested parts are decoded only when used.

Protobuf's parser only splits a message into its fields. Given the schema, it would refuse a whole
message for damage in an unused field, and would read a field of the wrong type as its default.
"""

import re
import struct
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from operator import itemgetter
from typing import Any, NamedTuple

from google.protobuf.descriptor import Descriptor, FieldDescriptor
from google.protobuf.empty_pb2 import Empty
from google.protobuf.message import DecodeError
from google.protobuf.unknown_fields import UnknownFieldSet

from streameval.decode.fields import LazyValue, Path, resolve
from streameval.decode.schemas.connect import NullDefault
from streameval.decode.schemas.logical_types import (
    NANOS,
    Converter,
    EpochTime,
    self_scaled,
    time_of_day,
)
from streameval.errors import RejectError

#: A repeated field is too large if its messages have more fields than this in all.
MAX_VALUES = 200_000
#: These are the wire types. Groups, which are 3 and 4, are only ever skipped.
VARINT, FIXED64, DELIMITED, FIXED32 = 0, 1, 2, 5
WIDTHS = {FIXED64: 8, FIXED32: 4}
TIMESTAMP = "google.protobuf.Timestamp"
_WRAPPERS = "google/protobuf/wrappers.proto"
#: These default message names and options show that Kafka Connect's converter wrote a schema.
_CONNECTS = re.compile(rb"ConnectDefault\d|connect\.(type|decimal)")
_64_BITS = 2**64 - 1


class ScalarType(NamedTuple):
    """How a field's type is written: its wire type, and for a number the meaning of its bits."""

    wire: int
    #: The `struct` and numpy type code that reads the value's bits; empty if it is not a number.
    code: str = ""
    is_zigzag: bool = False


SCALARS = {
    FieldDescriptor.TYPE_DOUBLE: ScalarType(FIXED64, "d"),
    FieldDescriptor.TYPE_FLOAT: ScalarType(FIXED32, "f"),
    FieldDescriptor.TYPE_INT64: ScalarType(VARINT, "q"),
    FieldDescriptor.TYPE_UINT64: ScalarType(VARINT, "Q"),
    FieldDescriptor.TYPE_INT32: ScalarType(VARINT, "i"),
    FieldDescriptor.TYPE_UINT32: ScalarType(VARINT, "I"),
    FieldDescriptor.TYPE_SINT64: ScalarType(VARINT, "Q", is_zigzag=True),
    FieldDescriptor.TYPE_SINT32: ScalarType(VARINT, "I", is_zigzag=True),
    FieldDescriptor.TYPE_FIXED64: ScalarType(FIXED64, "Q"),
    FieldDescriptor.TYPE_FIXED32: ScalarType(FIXED32, "I"),
    FieldDescriptor.TYPE_SFIXED64: ScalarType(FIXED64, "q"),
    FieldDescriptor.TYPE_SFIXED32: ScalarType(FIXED32, "i"),
    FieldDescriptor.TYPE_BOOL: ScalarType(VARINT, "Q"),
    FieldDescriptor.TYPE_ENUM: ScalarType(VARINT, "i"),
}
_NO_NUMBER = ScalarType(DELIMITED)


def _time_of_day(time: dict[str, int]) -> Any:
    seconds = 3600 * time["hours"] + 60 * time["minutes"] + time["seconds"]
    return time_of_day(NANOS, seconds * NANOS + time["nanos"])


#: These well-known message types are converted to a plain value, such as a datetime.
_CONVERTERS: dict[str, Converter] = {
    TIMESTAMP: lambda time: EpochTime(NANOS)(time["seconds"] * NANOS + time["nanos"]),
    "google.protobuf.Struct": itemgetter("fields"),
    "google.protobuf.ListValue": itemgetter("values"),
    "google.protobuf.Value": lambda one: next(
        (value for name, value in one.items() if value is not None and name != "null_value"), None
    ),
    "google.type.Date": lambda date: "{year:04}-{month:02}-{day:02}".format_map(date),
    "google.type.TimeOfDay": _time_of_day,
    "google.type.Decimal": itemgetter("value"),
    "confluent.type.Decimal": self_scaled,
}


def converter_of(message: Descriptor) -> Converter | None:
    return itemgetter("value") if is_wrapper(message) else _CONVERTERS.get(message.full_name)


def is_wrapper(message: Descriptor) -> bool:
    return bool(message.file.name == _WRAPPERS)


def is_map(field: FieldDescriptor) -> bool:
    return bool(field.message_type and field.message_type.GetOptions().map_entry)


def when_unset(field: FieldDescriptor) -> Any:
    """Return the value of an optional field that is not set: the default of proto2, or None."""
    if not field.has_default_value:
        return None
    return enum_name(field, field.default_value) if field.enum_type else field.default_value


def scalar_of(field: FieldDescriptor) -> ScalarType:
    return SCALARS.get(field.type, _NO_NUMBER)


class ProtoMessage:
    """The schema of one type of message."""

    def __init__(self, descriptor: Descriptor) -> None:
        self.descriptor, self.name = descriptor, f"Protobuf {descriptor.full_name}"

    def read(self, body: bytes) -> Any:
        """Decode a message. A field that it lacks has its default, or if optional maybe None."""
        return _message(self.descriptor, body)

    def null_default(self, path: Path, is_change: bool) -> NullDefault | None:
        """Return the value that a SQL NULL would be misread as at `path`, if any.

        Kafka Connect's converter leaves out a null column, and a numeric, bool or enum field
        without presence then reads as zero. `is_change` says that the message is from Debezium.
        """
        message, field = self.descriptor, None
        if not (is_change or _CONNECTS.search(message.file.serialized_pb)):
            return None
        if any(map(_keeps_null, message.fields)):  # Nulls are kept, so a zero is a real zero.
            return None
        for key in path:
            field = message.fields_by_name.get(key) if message else None
            message = field and field.message_type
        if not field or field.is_repeated or field.has_presence or not scalar_of(field).code:
            return None
        return NullDefault(_reader_of(field)(0), "optional.for.nullables=true")


def _keeps_null(field: FieldDescriptor) -> bool:
    return is_wrapper(field.message_type) if field.message_type else bool(field.has_presence)


class _FieldDecoder:
    """Decodes one field. It keeps what it needs, since asking the descriptor each time is slow."""

    def __init__(self, field: FieldDescriptor) -> None:
        self.name, self.wire = field.name, scalar_of(field).wire
        oneof = field.containing_oneof
        self.oneof_others = [f.number for f in oneof.fields if f != field] if oneof else []
        self._field, self._value = field, _reader_of(field)
        self._is_plain = not (field.is_repeated or field.message_type)

    def read(self, occurrences: Sequence[Any]) -> Any:
        """Return the field's value, given all its occurrences on the wire."""
        if self._is_plain and len(occurrences) == 1 and occurrences[0].wire_type == self.wire:
            return self._value(occurrences[0].data)
        if self._field.is_repeated:
            return LazyValue(partial(self._repeated, occurrences))
        if not occurrences:
            zero = b"" if self.wire == DELIMITED else 0
            return when_unset(self._field) if self._field.has_presence else self._value(zero)
        if self._is_plain and all(part.wire_type == self.wire for part in occurrences):
            return self._single(occurrences)
        return LazyValue(partial(self._single, occurrences))

    def _single(self, occurrences: Sequence[Any]) -> Any:
        """Return the last of several occurrences, or for messages all of them merged."""
        parts = list(map(self._checked, occurrences))
        return self._value(parts[-1] if self._is_plain else b"".join(parts))

    def _repeated(self, occurrences: Sequence[Any]) -> Any:
        field = self._field
        items: list[Any] = []
        if field.message_type and len(occurrences) * len(field.message_type.fields) > MAX_VALUES:
            raise RejectError("too_large", f"has over {MAX_VALUES:,} values in {field.name}")
        for part in occurrences:
            is_packed = part.wire_type == DELIMITED != self.wire
            items += _unpacked(field, part.data) if is_packed else [self._checked(part)]
        values = list(map(self._value, items))
        if is_map(field):
            return {str(resolve(entry["key"])): resolve(entry["value"]) for entry in values}
        return values

    def _checked(self, part: Any) -> Any:
        """Return an occurrence's data. A wrong wire type is rejected, not read as 0 or empty."""
        if part.wire_type != self.wire or self._field.type == FieldDescriptor.TYPE_GROUP:
            detail = f"has another type in the field {self.name} than its Protobuf schema says"
            raise RejectError("malformed", detail)
        return part.data


@lru_cache(4096)
def _fields_of(message: Descriptor) -> tuple[dict[int, _FieldDecoder], dict[str, Any]]:
    """Return the decoders by field number, and by name the values of fields that are left out."""
    fields = {field.number: _FieldDecoder(field) for field in message.fields}
    return fields, {field.name: field.read(()) for field in fields.values()}


def _message(message: Descriptor, body: bytes) -> Any:
    try:
        on_wire = UnknownFieldSet(Empty.FromString(body))
    except DecodeError:
        detail = f"is no Protobuf message {message.name}: it is cut short, or of another format"
        raise RejectError("malformed", detail) from None
    fields, defaults = _fields_of(message)
    occurrences: dict[int, list[Any]] = {}
    for part in on_wire:
        if field := fields.get(number := part.field_number):
            occurrences.setdefault(number, []).append(part)
            for other in field.oneof_others:  # In a oneof, the last field on the wire wins.
                occurrences.pop(other, None)
    values = defaults | {fields[n].name: fields[n].read(parts) for n, parts in occurrences.items()}
    if convert := converter_of(message):
        return convert({name: resolve(value) for name, value in values.items()})
    return values


def _unpacked(field: FieldDescriptor, data: bytes) -> list[int]:
    """Split a packed list of numbers into the bits of each."""
    items, at = [], 0
    try:
        if width := WIDTHS.get(scalar_of(field).wire):
            return [bits for (bits,) in struct.iter_unpack("<Q" if width == 8 else "<I", data)]
        while at < len(data):
            item, at = read_varint(data, at)
            items.append(item)
    except (struct.error, IndexError):
        raise RejectError("malformed", f"is cut short in the field {field.name}") from None
    return items


def _reader_of(field: FieldDescriptor) -> Callable[[Any], Any]:
    """Return a function that decodes one value of a field from its bytes, or its bits."""
    scalar = scalar_of(field)
    if field.message_type:
        return partial(_message, field.message_type)
    if field.type == field.TYPE_STRING:
        return partial(bytes.decode, errors="surrogateescape")
    if not scalar.code:
        return bytes
    unpack = struct.Struct("<" + scalar.code).unpack_from

    def number(bits: int) -> Any:
        return unpack((bits & _64_BITS).to_bytes(8, "little"))[0]

    if field.enum_type:
        return lambda bits: enum_name(field, number(bits))
    if field.type == field.TYPE_BOOL:
        return lambda bits: number(bits) != 0
    return (lambda bits: from_zigzag(number(bits))) if scalar.is_zigzag else number


def enum_name(field: FieldDescriptor, number: int) -> str | int:
    """Return the name of an enum's number. One that the schema doesn't know stays a number."""
    known = field.enum_type.values_by_number.get(number)
    return known.name if known else number


def read_varint(data: bytes, at: int) -> tuple[int, int]:
    """Return a varint's value, and where it ends."""
    value = 0
    for index in range(10):
        value |= (data[at + index] & 0x7F) << 7 * index
        if data[at + index] < 0x80:
            return value, at + index + 1
    raise IndexError


def from_zigzag(number: int) -> int:
    return (number >> 1) ^ -(number & 1)
