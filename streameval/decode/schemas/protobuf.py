"""A Protobuf message as a dictionary. What is nested in it is read only once it is looked at."""

import re
import struct
from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache, partial
from typing import Any, NamedTuple

from google.protobuf.descriptor import Descriptor, FieldDescriptor, FileDescriptor
from google.protobuf.empty_pb2 import Empty
from google.protobuf.message import DecodeError
from google.protobuf.unknown_fields import UnknownFieldSet

from streameval.decode.fields import Path, Sealed
from streameval.decode.schemas.connect import StandIn
from streameval.decode.schemas.meanings import NANOS, Meaning, Moment, TimeOfDay, self_scaled
from streameval.errors import RejectError, UsageError, quote

#: The fields of all the messages in one list.
MAX_VALUES = 200_000
#: How a field is laid out on the wire. Groups, which are 3 and 4, are only ever skipped.
VARINT, FIXED64, DELIMITED, FIXED32 = 0, 1, 2, 5
WIDTHS = {FIXED64: 8, FIXED32: 4}
TIMESTAMP = "google.protobuf.Timestamp"
_WRAPPERS = "google/protobuf/wrappers.proto"
#: The names that Connect's converter gives to a message that has none, and to its own options.
_CONNECTS = re.compile(rb"ConnectDefault\d|connect\.(type|decimal)")
_MAX_NESTING = 32
_64_BITS = 2**64 - 1


class Scalar(NamedTuple):
    wire: int
    #: The type of its low bits, as `struct` and numpy name it. Empty for what is no number.
    code: str = ""
    is_zigzag: bool = False


SCALARS = {
    FieldDescriptor.TYPE_DOUBLE: Scalar(FIXED64, "d"),
    FieldDescriptor.TYPE_FLOAT: Scalar(FIXED32, "f"),
    FieldDescriptor.TYPE_INT64: Scalar(VARINT, "q"),
    FieldDescriptor.TYPE_UINT64: Scalar(VARINT, "Q"),
    FieldDescriptor.TYPE_INT32: Scalar(VARINT, "i"),
    FieldDescriptor.TYPE_UINT32: Scalar(VARINT, "I"),
    FieldDescriptor.TYPE_SINT64: Scalar(VARINT, "Q", is_zigzag=True),
    FieldDescriptor.TYPE_SINT32: Scalar(VARINT, "I", is_zigzag=True),
    FieldDescriptor.TYPE_FIXED64: Scalar(FIXED64, "Q"),
    FieldDescriptor.TYPE_FIXED32: Scalar(FIXED32, "I"),
    FieldDescriptor.TYPE_SFIXED64: Scalar(FIXED64, "q"),
    FieldDescriptor.TYPE_SFIXED32: Scalar(FIXED32, "i"),
    FieldDescriptor.TYPE_BOOL: Scalar(VARINT, "Q"),
    FieldDescriptor.TYPE_ENUM: Scalar(VARINT, "i"),
}
_NO_NUMBER = Scalar(DELIMITED)


def _time_of_day(time: dict[str, int]) -> Any:
    seconds = 3600 * time["hours"] + 60 * time["minutes"] + time["seconds"]
    return TimeOfDay(NANOS)(seconds * NANOS + time["nanos"])


#: Messages that stand for a plain value.
_MEANINGS: dict[str, Meaning] = {
    TIMESTAMP: lambda time: Moment(NANOS)(time["seconds"] * NANOS + time["nanos"]),
    "google.protobuf.Struct": lambda own: own["fields"],
    "google.protobuf.ListValue": lambda own: own["values"],
    "google.protobuf.Value": lambda own: next(
        (value for name, value in own.items() if value is not None and name != "null_value"), None
    ),
    "google.type.Date": lambda date: "{year:04}-{month:02}-{day:02}".format_map(date),
    "google.type.TimeOfDay": _time_of_day,
    "google.type.Decimal": lambda own: own["value"],
    "confluent.type.Decimal": self_scaled,
}


def meaning_of(message: Descriptor) -> Meaning | None:
    if is_wrapper(message):
        return lambda own: own["value"]
    return _MEANINGS.get(message.full_name)


def is_wrapper(message: Descriptor) -> bool:
    return bool(message.file.name == _WRAPPERS)


def is_map(field: FieldDescriptor) -> bool:
    return bool(field.message_type and field.message_type.GetOptions().map_entry)


def when_unset(field: FieldDescriptor) -> Any:
    """Return the value of an optional field that is not set: the default of proto2, or None."""
    if not field.has_default_value:
        return None
    return enum_name(field, field.default_value) if field.enum_type else field.default_value


def scalar_of(field: FieldDescriptor) -> Scalar:
    return SCALARS.get(field.type, _NO_NUMBER)


class ProtoMessage:
    """One type of message."""

    def __init__(self, descriptor: Descriptor) -> None:
        self.descriptor, self.name = descriptor, f"Protobuf {descriptor.full_name}"

    def read(self, body: bytes) -> Any:
        """A field that isn't on the wire has its default. An optional one may have none."""
        return _message(self.descriptor, body)

    def null_as(self, path: Path, is_change: bool) -> StandIn | None:
        """Connect's converter leaves a null out, and a plain number that is left out reads as 0."""
        message, field = self.descriptor, None
        if not (is_change or _CONNECTS.search(message.file.serialized_pb)):
            return None
        if any(map(_keeps_null, message.fields)):  # so a plain field is a column that is NOT NULL
            return None
        for step in path:
            field = message.fields_by_name.get(step) if message else None
            message = field and field.message_type
        if not field or field.is_repeated or field.has_presence or not scalar_of(field).code:
            return None
        return StandIn(_reader_of(field)(0), "optional.for.nullables=true")


def _keeps_null(field: FieldDescriptor) -> bool:
    return is_wrapper(field.message_type) if field.message_type else bool(field.has_presence)


class ProtoFile:
    def __init__(self, descriptor: FileDescriptor, orders: Sequence[Any]) -> None:
        """`orders` are the file's `FileDescriptorProto` with and without the entries of maps.

        Serializers count those among the nested messages, unless they go by a text that lacks them.
        """
        self._descriptor, self._orders = descriptor, orders
        self._found: dict[str, ProtoMessage] = {}

    def indexed(self, body: bytes, preferred: Any = None) -> tuple[ProtoMessage, int]:
        """The message that a registry's serializer names before it, and the bytes that takes."""
        try:
            count, at = _varint(body, 0)
            indexes = []
            for _ in range(min(_unzigzag(count), _MAX_NESTING)):
                index, at = _varint(body, at)
                indexes.append(_unzigzag(index))
            if len(indexes) != _unzigzag(count) or min(indexes, default=0) < 0:
                raise IndexError
            names = {self._name_at(indexes or [0], order) for order in self._orders} - {""}
            first, *others = [self._by_name(name) for name in sorted(names)]
        except (IndexError, ValueError):
            raise RejectError("malformed", "names no message of its Protobuf schema") from None
        if not others:
            return first, at
        if preferred and preferred.name in (first.name, others[0].name):
            return (first if first.name == preferred.name else others[0]), at
        raise RejectError(
            "malformed",
            f"is a {first.name} or a {others[0].name}, since serializers number the messages after "
            "a map in two ways; say which with --proto FILE and --proto-message NAME",
        )

    def _name_at(self, indexes: Sequence[int], order: Any) -> str:
        """Return the full name of a message, or no text if none that can be sent is there."""
        messages, names = order.message_type, [self._descriptor.package]
        for index in indexes:
            if index >= len(messages) or messages[index].options.map_entry:
                return ""
            names.append(messages[index].name)
            messages = messages[index].nested_type
        return ".".join(filter(None, names))

    def named(self, name: str | None) -> ProtoMessage:
        """With or without its package. A file with one message needs no name."""
        names, wanted = self._names, (name or "").lstrip(".")
        found = [own for own in names if own == wanted] or [
            own for own in names if own.endswith(f".{wanted}")
        ]
        if not name and len(self._descriptor.message_types_by_name) == 1:
            found = names[:1]
        if not names:
            raise UsageError("the file of --proto has no message; name the one with the events")
        if len(found) != 1:
            asked = f"--proto-message {quote(name)}: choose" if name else "set --proto-message to"
            raise UsageError(f"{asked} one of {', '.join((found or names)[:20])}")
        return self._by_name(found[0])

    @cached_property
    def _names(self) -> list[str]:
        messages = list(self._descriptor.message_types_by_name.values())
        for message in messages:  # it grows
            messages += (own for own in message.nested_types if not own.GetOptions().map_entry)
        return [own.full_name for own in messages]

    def _by_name(self, name: str) -> ProtoMessage:
        if name not in self._found:
            self._found[name] = ProtoMessage(self._descriptor.pool.FindMessageTypeByName(name))
        return self._found[name]


class _Field:
    """What it takes to read a field. Asking its descriptor each time is slow."""

    def __init__(self, field: FieldDescriptor) -> None:
        self.name, self.wire = field.name, scalar_of(field).wire
        oneof = field.containing_oneof
        #: The numbers of the others of its oneof.
        self.rivals = [own.number for own in oneof.fields if own != field] if oneof else []
        self._field, self._value = field, _reader_of(field)
        self._is_plain = not (field.is_repeated or field.message_type)

    def read(self, found: Sequence[Any]) -> Any:
        """From all the times that it is on the wire."""
        if self._is_plain and len(found) == 1 and found[0].wire_type == self.wire:
            return self._value(found[0].data)
        if self._field.is_repeated:
            return Sealed(partial(self._repeated, found))
        if not found:
            zero = b"" if self.wire == DELIMITED else 0
            return when_unset(self._field) if self._field.has_presence else self._value(zero)
        is_good = self._is_plain and all(own.wire_type == self.wire for own in found)
        return self._single(found) if is_good else Sealed(partial(self._single, found))

    def _single(self, found: Sequence[Any]) -> Any:
        """Of a field that comes several times the last counts, but messages are merged."""
        parts = list(map(self._checked, found))
        return self._value(parts[-1] if self._is_plain else b"".join(parts))

    def _repeated(self, found: Sequence[Any]) -> Any:
        field, items = self._field, list[Any]()
        if field.message_type and len(found) * len(field.message_type.fields) > MAX_VALUES:
            raise RejectError("too_large", f"has over {MAX_VALUES:,} values in {field.name}")
        for own in found:
            is_packed = own.wire_type == DELIMITED != self.wire
            items += _unpacked(field, own.data) if is_packed else [self._checked(own)]
        values = list(map(self._value, items))
        if is_map(field):
            return {str(Sealed.opened(own["key"])): Sealed.opened(own["value"]) for own in values}
        return values

    def _checked(self, own: Any) -> Any:
        """Protobuf itself would take the default here, and that is a label like any other."""
        if own.wire_type != self.wire or self._field.type == FieldDescriptor.TYPE_GROUP:
            detail = f"has another type in the field {self.name} than its Protobuf schema says"
            raise RejectError("malformed", detail)
        return own.data


@lru_cache(4096)
def _fields_of(message: Descriptor) -> tuple[dict[int, _Field], dict[str, Any]]:
    """By number. And by name, what each is if it isn't on the wire."""
    fields = {field.number: _Field(field) for field in message.fields}
    return fields, {field.name: field.read(()) for field in fields.values()}


def _message(message: Descriptor, body: bytes) -> Any:
    try:
        on_wire = UnknownFieldSet(Empty.FromString(body))
    except DecodeError:
        detail = f"is no Protobuf message {message.name}: it is cut short, or of another format"
        raise RejectError("malformed", detail) from None
    (fields, defaults), found = _fields_of(message), dict[int, list[Any]]()
    for own in on_wire:
        if field := fields.get(number := own.field_number):
            found.setdefault(number, []).append(own)
            for rival in field.rivals:  # of a oneof, the last counts
                found.pop(rival, None)
    values = defaults | {fields[n].name: fields[n].read(own) for n, own in found.items()}
    if meaning := meaning_of(message):
        return meaning({name: Sealed.opened(own) for name, own in values.items()})
    return values


def _unpacked(field: FieldDescriptor, data: bytes) -> list[int]:
    items, at = [], 0
    try:
        if width := WIDTHS.get(scalar_of(field).wire):
            return [own for (own,) in struct.iter_unpack("<Q" if width == 8 else "<I", data)]
        while at < len(data):
            item, at = _varint(data, at)
            items.append(item)
    except (struct.error, IndexError):
        raise RejectError("malformed", f"is cut short in the field {field.name}") from None
    return items


def _reader_of(field: FieldDescriptor) -> Callable[[Any], Any]:
    """It takes one value's bytes, or a number's bits."""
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
    return (lambda bits: _unzigzag(number(bits))) if scalar.is_zigzag else number


def enum_name(field: FieldDescriptor, number: int) -> str | int:
    """A number that the schema doesn't know stays a number."""
    known = field.enum_type.values_by_number.get(number)
    return known.name if known else number


def _varint(data: bytes, at: int) -> tuple[int, int]:
    """Its value, and where it ends."""
    value = 0
    for place in range(10):
        value |= (data[at + place] & 0x7F) << 7 * place
        if data[at + place] < 0x80:
            return value, at + place + 1
    raise IndexError


def _unzigzag(number: int) -> int:
    return (number >> 1) ^ -(number & 1)
