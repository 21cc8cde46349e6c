"""Decodes some fields of many Protobuf messages at once, with numpy, and skips the others.

A message is a run of fields, each after its tag: `field number << 3 | wire type`. `readers` has a
position in every message. A first walk notes where the wanted fields are, and then each is read as
a column. A path is a tuple of field names, and `ByPath` has a column for each wanted path.

Protobuf's own parser is slower, since its values must be fetched one message at a time.
"""

from collections import defaultdict
from functools import lru_cache
from itertools import count

import numpy as np
from google.protobuf.descriptor import Descriptor, FieldDescriptor

from streameval.arrays import Array, Ints, distinct, groups
from streameval.decode.batches import columns
from streameval.decode.batches.byte_readers import FAR, ByteReaders, ValueSpans, unzigzag, widened
from streameval.decode.batches.columns import ByPath, UnsupportedError
from streameval.decode.fields import Path, Paths
from streameval.decode.schemas import protobuf
from streameval.decode.schemas.logical_types import MICROS, EpochTime
from streameval.decode.schemas.protobuf import DELIMITED, VARINT, WIDTHS, ProtoMessage, scalar_of
from streameval.events.raw import ABSENT, Coded, Values

#: The empty path asks for a value as a whole.
_WHOLE: Path = ()
#: Maps (field number, wire type) to where the messages have such a field.
_FieldSpans = defaultdict[tuple[int, int], list[ValueSpans]]
_WIRE_TYPES = (VARINT, DELIMITED, *WIDTHS)


def keys_at(schema: ProtoMessage, path: Path) -> list[str]:
    """Return the field names at a path, which must hold a single, ordinary message."""
    message = schema.descriptor
    for key in path:
        if not (field := message.fields_by_name.get(key)):
            return []
        if field.is_repeated or not (message := field.message_type):
            raise UnsupportedError
    if protobuf.converter_of(message):
        raise UnsupportedError
    return [field.name for field in message.fields]


def read(schema: ProtoMessage, readers: ByteReaders, paths: Paths) -> ByPath:
    """Read some paths from whole messages. A doubtful message is marked as failed in `readers`."""
    return _read_fields(schema.descriptor, readers, paths)


def _read_fields(message: Descriptor, readers: ByteReaders, paths: Paths) -> ByPath:
    heads = {path[0] for path in paths}
    wanted = [field for field in message.fields if field.name in heads]
    numbers = frozenset(other.number for field in wanted for other in _oneof_fields(field))
    on_wire = _walk(readers, numbers)
    by_path: ByPath = dict.fromkeys(paths, columns.repeated(ABSENT, len(readers)))
    for field in wanted:
        below = [path[1:] for path in paths if path[0] == field.name]
        read_field = _read_repeated if field.is_repeated else _read_single
        for path, values in read_field(field, readers, on_wire, below).items():
            by_path[field.name, *path] = values
    return by_path


def _oneof_fields(field: FieldDescriptor) -> list[FieldDescriptor]:
    """Return the fields of this field's oneof, or else only the field itself."""
    return list(field.containing_oneof.fields) if field.containing_oneof else [field]


def _walk(readers: ByteReaders, numbers: frozenset[int]) -> _FieldSpans:
    """Go through each message, field by field, and note where it has those with these numbers."""
    on_wire: _FieldSpans = defaultdict(list)
    rows = np.flatnonzero(readers.at < readers.end)
    active, rounds = readers[rows], count(1)
    while len(rows):
        active.count_read(next(rounds))
        tags = _short_varints(active)
        number, wire = divmod(tag := int(tags[0]), 8)
        is_one_field = number != 0 and (tags == tag).all()
        if is_one_field and number in numbers:
            on_wire[number, wire].append(ValueSpans(rows, *_skip_value(active, wire)))
        else:
            if is_one_field:
                _skip_value(active, wire)
            else:
                _skip_mixed_fields(active, rows, tags, numbers, on_wire)
            _skip_unused(active, _unused_lengths(numbers))
        if not (goes_on := active.at < active.end).all():
            active.fail_where(active.at > active.end)
            unfinished = np.flatnonzero(goes_on)
            rows, active = rows[unfinished], active[unfinished]
    return on_wire


def _skip_mixed_fields(
    readers: ByteReaders, rows: Ints, tags: Ints, numbers: frozenset[int], on_wire: _FieldSpans
) -> None:
    """Advance past one field of each message, where those are not all the same field."""
    readers.fail_where(tags < 8)  # No field has the number 0.
    for wire, group in groups(tags & 7):
        part = readers[group]
        starts, ends = _skip_value(part, wire)
        readers.at[group] = part.at
        number, owners = tags[group] >> 3, rows[group]
        for wanted in numbers:
            if len(hits := np.flatnonzero(number == wanted)):
                on_wire[wanted, wire].append(ValueSpans(owners[hits], starts[hits], ends[hits]))


def _short_varints(readers: ByteReaders) -> Ints:
    """Read tags or lengths of up to four bytes. Protobuf has special rules for longer ones."""
    return readers.varints(longest=4).view(np.int64)


def _skip_value(readers: ByteReaders, wire: int) -> tuple[Ints, Ints]:
    """Advance past a value, and return where it begins and ends."""
    if wire == DELIMITED:
        spans = readers.spans(_short_varints(readers))
        return spans.at, spans.end
    starts = readers.at.copy()
    if wire == VARINT:
        readers.skip_varints()
    else:
        readers.at += WIDTHS.get(wire, FAR)
    return starts, readers.at.copy()


def _skip_unused(readers: ByteReaders, lengths: Array) -> None:
    """Skip unused fields whose first two bytes give their length, while over 1 in 8 are at one."""
    while True:
        readers.count_read()
        jumps = lengths.take(readers.next_pairs()) * (readers.at < readers.end)
        readers.at += jumps
        if 8 * np.count_nonzero(jumps) <= len(jumps):
            return


@lru_cache(64)
def _unused_lengths(used: frozenset[int]) -> Array:
    """Map a field's first two bytes to its length, or to 0 if it is used or they don't tell."""
    second, first = np.divmod(np.arange(1 << 16), 256)
    has_short_tag = first < 0x80  # Then the second byte begins the value, or is its length.
    wire = first & 7
    number = np.where(has_short_tag, first, first & 0x7F | second << 7) >> 3
    lengths = np.zeros(1 << 16, np.uint8)
    for fixed, width in WIDTHS.items():
        lengths[(wire == fixed) & has_short_tag] = 1 + width
        lengths[(wire == fixed) & ~has_short_tag & (second < 0x80)] = 2 + width
    is_small = has_short_tag & (second < 0x80)
    lengths[is_small & (wire == VARINT)] = 2
    lengths[is_small & (wire == DELIMITED)] = 2 + second[is_small & (wire == DELIMITED)]
    lengths[np.isin(number, [0, *used])] = 0
    return lengths


def _occurrences(
    field: FieldDescriptor, readers: ByteReaders, on_wire: _FieldSpans, wire: int
) -> tuple[Ints, ByteReaders]:
    """Return the rows that have a field, and its readers. A row with another wire type fails."""
    for other in _WIRE_TYPES:
        for spans in on_wire[field.number, other] if other != wire else ():
            readers.fail(spans.rows)
    return readers.inside(on_wire[field.number, wire])


def _read_single(
    field: FieldDescriptor, readers: ByteReaders, on_wire: _FieldSpans, paths: Paths
) -> ByPath:
    """Read a field that isn't repeated. A message fails if it sets it, or its oneof, twice."""
    rows, values = _occurrences(field, readers, on_wire, scalar_of(field).wire)
    for other in _oneof_fields(field):
        for wire in _WIRE_TYPES if other.number != field.number else ():
            for spans in on_wire[other.number, wire]:
                readers.fail(np.intersect1d(rows, spans.rows))
    if (is_again := rows[1:] == rows[:-1]).any():
        readers.fail(rows[1:][is_again])
        rows, values = rows[np.append(True, ~is_again)], values[np.append(True, ~is_again)]
    size = len(readers)
    if len(rows) < size and not field.has_presence:  # An empty value reads as the default.
        none = np.zeros(size, np.int64)
        everywhere = ByteReaders(readers.buffer, none, none.copy(), readers.message)
        everywhere.at[rows], everywhere.end[rows] = values.at, values.end
        return _read_values(field, everywhere, paths)
    unset = protobuf.when_unset(field)
    return {
        path: columns.scattered([(rows, column)], size, ABSENT if path else unset)
        for path, column in _read_values(field, values, paths).items()
    }


def _read_repeated(
    field: FieldDescriptor, readers: ByteReaders, on_wire: _FieldSpans, paths: Paths
) -> ByPath:
    """Read a list or a map. Lists of varints are unsupported, and other numbers must be packed."""
    wire, message = scalar_of(field).wire, field.message_type
    if wire == VARINT:
        raise UnsupportedError
    rows, items = _occurrences(field, readers, on_wire, DELIMITED)
    if wire != DELIMITED:
        rows, items = readers.inside([items.items(rows, WIDTHS[wire])])
    elif message and len(rows) * max(1, len(message.fields)) > protobuf.MAX_VALUES:
        raise UnsupportedError
    if protobuf.is_map(field):
        entries = _read_fields(message, items, [("key",), ("value",)])
        keys, values = columns.mapped(entries["key",], str), entries["value",]
    else:
        keys, values = None, _read_values(field, items, [_WHOLE])[_WHOLE]
    whole = columns.containers(rows, values, keys, len(readers))
    return {path: columns.followed(whole, path) for path in paths}


def _read_values(field: FieldDescriptor, values: ByteReaders, paths: Paths) -> ByPath:
    """Read some paths of a field, where each reader has exactly one value of it."""
    message = field.message_type
    if field.type == field.TYPE_GROUP:
        raise UnsupportedError
    if message and _WHOLE not in paths and not protobuf.converter_of(message):
        return _read_fields(message, values, paths)
    whole = _whole_message(message, values) if message else _scalars(field, values)
    return {path: columns.followed(whole, path) for path in paths}


def _whole_message(message: Descriptor, readers: ByteReaders) -> Values:
    if any(field.message_type or field.is_repeated for field in message.fields):
        raise UnsupportedError
    by_path = _read_fields(message, readers, [(field.name,) for field in message.fields])
    if protobuf.is_wrapper(message):
        return by_path["value",]
    if message.full_name == protobuf.TIMESTAMP:
        seconds, nanos = np.asarray(by_path["seconds",]), np.asarray(by_path["nanos",])
        readers.fail_where((seconds < 0) | (seconds > 2**36))  # Others may overflow below.
        return columns.mapped(seconds * MICROS + nanos // 1000, EpochTime(MICROS))
    whole = columns.as_dicts({path[0]: column for path, column in by_path.items()}, len(readers))
    return columns.mapped(whole, protobuf.converter_of(message))


def _scalars(field: FieldDescriptor, values: ByteReaders) -> Values:
    if not (scalar := scalar_of(field)).code:
        return values.texts() if field.type == field.TYPE_STRING else values.blobs()
    values.at[values.at >= values.end] = FAR  # An empty value reads the padding's zeros.
    bits = values.varints() if scalar.wire == VARINT else values.fixed("Q")
    if field.type == field.TYPE_BOOL:
        return Coded((bits > 0).astype(np.int32), [False, True])
    numbers = bits.astype(f"u{np.dtype(scalar.code).itemsize}").view(scalar.code)
    if scalar.is_zigzag:
        return unzigzag(numbers.astype(np.uint64))
    if scalar.code == "Q" and numbers.max(initial=0) >= 2**63:
        return numbers.tolist()  # type: ignore[no-any-return]
    if field.enum_type:
        used = distinct(numbers)
        names = [protobuf.enum_name(field, number) for number in used.tolist()]
        return Coded(used.searchsorted(numbers), names)
    return widened(numbers)
