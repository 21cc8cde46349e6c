"""Some fields of many Protobuf messages. The others are only stepped over."""

from collections import defaultdict
from collections.abc import Collection
from functools import lru_cache

import numpy as np
from google.protobuf.descriptor import Descriptor, FieldDescriptor

from streameval.arrays import Array, Ints, distinct, groups
from streameval.decode.batches import columns
from streameval.decode.batches.columns import Found, UnfitError
from streameval.decode.batches.cursors import FAR, Bits, Cursors, Places, unzigzag, widened
from streameval.decode.fields import Path
from streameval.decode.schemas import protobuf
from streameval.decode.schemas.meanings import MICROS, Moment
from streameval.decode.schemas.protobuf import DELIMITED, VARINT, WIDTHS, ProtoMessage, scalar_of
from streameval.events.raw import ABSENT, Coded, Values

_WHOLE: Path = ()
#: By a field's number and its layout on the wire, where the messages have it.
_Fields = defaultdict[tuple[int, int], list[Places]]
_LAYOUTS = (VARINT, DELIMITED, *WIDTHS)


class ProtobufBatch:
    def __init__(self, message: ProtoMessage) -> None:
        self._root = message.descriptor

    def keys(self, path: Path) -> list[str]:
        """Of the message at a path. It is unfit if anything else is there."""
        message = self._root
        for step in path:
            if not (field := message.fields_by_name.get(step)):
                return []
            if field.is_repeated or not (message := field.message_type):
                raise UnfitError
        if protobuf.meaning_of(message):
            raise UnfitError
        return [field.name for field in message.fields]

    def read(self, cursors: Cursors, paths: Collection[Path]) -> Found:
        return _read_fields(self._root, cursors, paths)


def _read_fields(message: Descriptor, cursors: Cursors, paths: Collection[Path]) -> Found:
    """Each cursor is one whole message."""
    heads = {path[0] for path in paths}
    wanted = [field for field in message.fields if field.name in heads]
    on_wire = _walk(cursors, frozenset(own.number for field in wanted for own in _rivals(field)))
    found: Found = dict.fromkeys(paths, columns.alike(ABSENT, len(cursors)))
    for field in wanted:
        below = [path[1:] for path in paths if path[0] == field.name]
        read = _read_repeated if field.is_repeated else _read_single
        for path, values in read(field, cursors, on_wire, below).items():
            found[field.name, *path] = values
    return found


def _rivals(field: FieldDescriptor) -> list[FieldDescriptor]:
    """The fields of which a message has one at most."""
    return list(field.containing_oneof.fields) if field.containing_oneof else [field]


def _walk(cursors: Cursors, numbers: frozenset[int]) -> _Fields:
    """Go through each message, field by field, and note where it has those with these numbers."""
    found: _Fields = defaultdict(list)
    rows = np.flatnonzero(cursors.at < cursors.end)
    going, steps = cursors[rows], 0
    while len(rows):
        going.count_step(steps := steps + 1)
        tags = _short_varints(going)
        tag = int(tags[0])
        if tag < 8 or not (tags == tag).all():
            _pass_unlike(going, rows, tags, numbers, found)
            _pass_unused(going, _unused_lengths(numbers))
        elif tag >> 3 in numbers:
            found[tag >> 3, tag & 7].append(Places(rows, *_pass_value(going, tag & 7)))
        else:
            _pass_value(going, tag & 7)
            _pass_unused(going, _unused_lengths(numbers))
        if not (goes_on := going.at < going.end).all():
            going.fail_where(going.at > going.end)
            left = np.flatnonzero(goes_on)
            rows, going = rows[left], going[left]
    return found


def _pass_unlike(
    cursors: Cursors, rows: Ints, tags: Ints, numbers: frozenset[int], found: _Fields
) -> None:
    """One field of each message, where those are not all the same field."""
    cursors.fail_where(tags < 8)
    for wire, own in groups(tags & 7):
        part = cursors[own]
        starts, ends = _pass_value(part, wire)
        cursors.at[own] = part.at
        number, owners = tags[own] >> 3, rows[own]
        for wanted in numbers:
            if len(has := np.flatnonzero(number == wanted)):
                found[wanted, wire].append(Places(owners[has], starts[has], ends[has]))


def _short_varints(cursors: Cursors) -> Ints:
    """Tags and lengths, of up to four bytes. Protobuf has rules of its own for longer ones."""
    return cursors.varints(longest=4).view(np.int64)


def _pass_value(cursors: Cursors, wire: int) -> tuple[Ints, Ints]:
    """Where it begins and ends."""
    if wire == DELIMITED:
        spans = cursors.spans(_short_varints(cursors))
        return spans.at, spans.end
    starts = cursors.at.copy()
    if wire == VARINT:
        cursors.pass_varints()
    else:
        cursors.at += WIDTHS.get(wire, FAR)
    return starts, cursors.at.copy()


def _pass_unused(cursors: Cursors, lengths: Array) -> None:
    """Step over fields whose first two bytes tell their length, while many messages have such."""
    while True:
        cursors.count_step()
        steps = lengths.take(cursors.buffer.numbers(cursors.at, "H")) * (cursors.at < cursors.end)
        cursors.at += steps
        if 8 * np.count_nonzero(steps) <= len(steps):
            return


@lru_cache(64)
def _unused_lengths(used: frozenset[int]) -> Array:
    """By a field's first two bytes: its length, if they tell it and it isn't used. Otherwise 0."""
    second, first = np.divmod(np.arange(1 << 16), 256)
    has_short_tag, wire = first < 0x80, first & 7
    number = np.where(has_short_tag, first, first & 0x7F | second << 7) >> 3
    lengths = np.zeros(1 << 16, np.uint8)
    for layout, width in WIDTHS.items():
        lengths[(wire == layout) & has_short_tag] = 1 + width
        lengths[(wire == layout) & ~has_short_tag & (second < 0x80)] = 2 + width
    is_small = has_short_tag & (second < 0x80)
    lengths[is_small & (wire == VARINT)] = 2
    lengths[is_small & (wire == DELIMITED)] = 2 + second[is_small & (wire == DELIMITED)]
    lengths[np.isin(number, [0, *used])] = 0
    return lengths


def _places(
    field: FieldDescriptor, cursors: Cursors, on_wire: _Fields, wire: int
) -> tuple[Ints, Cursors]:
    """A message fails if it has the field in another layout."""
    for other in _LAYOUTS:
        for places in on_wire[field.number, other] if other != wire else ():
            cursors.fail(places.rows)
    return cursors.inside(on_wire[field.number, wire])


def _read_single(
    field: FieldDescriptor, cursors: Cursors, on_wire: _Fields, paths: Collection[Path]
) -> Found:
    rows, values = _places(field, cursors, on_wire, scalar_of(field).wire)
    for rival in _rivals(field):
        for wire in _LAYOUTS if rival.number != field.number else ():
            for places in on_wire[rival.number, wire]:
                cursors.fail(np.intersect1d(rows, places.rows))
    if (is_again := rows[1:] == rows[:-1]).any():
        cursors.fail(rows[1:][is_again])
        rows, values = rows[np.append(True, ~is_again)], values[np.append(True, ~is_again)]
    size = len(cursors)
    if len(rows) < size and not field.has_presence:  # an empty value reads as the default
        none = np.zeros(size, np.int64)
        everywhere = Cursors(cursors.buffer, none, none.copy(), cursors.message)
        everywhere.at[rows], everywhere.end[rows] = values.at, values.end
        return _read_values(field, everywhere, paths)
    unset = protobuf.when_unset(field)
    return {
        path: columns.scattered([(rows, own)], size, ABSENT if path else unset)
        for path, own in _read_values(field, values, paths).items()
    }


def _read_repeated(
    field: FieldDescriptor, cursors: Cursors, on_wire: _Fields, paths: Collection[Path]
) -> Found:
    """Only packed numbers of a fixed width, and what is never packed."""
    wire = scalar_of(field).wire
    if wire == VARINT:
        raise UnfitError
    rows, items = _places(field, cursors, on_wire, DELIMITED)
    if wire != DELIMITED:
        rows, items = cursors.inside([items.items(rows, WIDTHS[wire])])
    elif field.message_type:
        most = protobuf.MAX_VALUES // max(1, len(field.message_type.fields))
        if len(rows) > most:
            raise UnfitError
    if protobuf.is_map(field):
        entries = _read_fields(field.message_type, items, [("key",), ("value",)])
        keys, values = columns.mapped(entries["key",], str), entries["value",]
    else:
        keys, values = None, _read_values(field, items, [_WHOLE])[_WHOLE]
    whole = columns.containers(rows, values, keys, len(cursors))
    return {path: columns.followed(whole, path) for path in paths}


def _read_values(field: FieldDescriptor, values: Cursors, paths: Collection[Path]) -> Found:
    """Each cursor has one value of the field, and no more."""
    message = field.message_type
    if field.type == field.TYPE_GROUP:
        raise UnfitError
    if message and _WHOLE not in paths and not protobuf.meaning_of(message):
        return _read_fields(message, values, paths)
    whole = _whole_message(message, values) if message else _scalars(field, values)
    return {path: columns.followed(whole, path) for path in paths}


def _whole_message(message: Descriptor, cursors: Cursors) -> Values:
    if any(field.message_type or field.is_repeated for field in message.fields):
        raise UnfitError
    found = _read_fields(message, cursors, [(field.name,) for field in message.fields])
    if protobuf.is_wrapper(message):
        return found["value",]
    if message.full_name == protobuf.TIMESTAMP:
        seconds, nanos = np.asarray(found["seconds",]), np.asarray(found["nanos",])
        cursors.fail_where((seconds < 0) | (seconds > 2**36))
        return columns.mapped(seconds * MICROS + nanos // 1000, Moment(MICROS))
    whole = columns.records({path[0]: own for path, own in found.items()}, len(cursors))
    return columns.mapped(whole, protobuf.meaning_of(message))


def _scalars(field: FieldDescriptor, values: Cursors) -> Values:
    if not (scalar := scalar_of(field)).code:
        return values.texts() if field.type == field.TYPE_STRING else values.blobs()
    values.at[values.at >= values.end] = FAR  # where there are only zeros
    bits: Bits = values.varints() if scalar.wire == VARINT else values.fixed("Q")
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
