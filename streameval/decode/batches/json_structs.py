"""Generates msgspec structs for the keys of a topic, so that only the used fields are decoded.

A projection lists the paths to read, with each field's choices in order of preference. A strict
decoder fails on any unknown key, since that key might be a better choice for a field. If every
field already has its first choice, a quicker decoder goes first and skips unknown keys, except a
few refused ones. The quicker one also reads a map of scores as plain numbers.
"""

import math
import struct
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import starmap
from typing import Any, Literal

import msgspec
import numpy as np

from streameval.arrays import Ints
from streameval.decode import fields
from streameval.decode.batches import columns
from streameval.decode.batches.columns import ByPath, UnsupportedError
from streameval.decode.batches.projection import Projection
from streameval.decode.fields import Path, can_cache, is_class_names, is_class_score, is_position
from streameval.decode.messages.envelopes import ONE_BY_ONE_KEYS, Envelope, envelope_keys
from streameval.decode.schemas.connect import ConnectTypes
from streameval.events.raw import (
    ABSENT,
    LABELS,
    MAY_BE_SETS,
    Attribute,
    Column,
    Field,
    NumberMatrix,
)

_SCALAR: Any = str | int | float | bool | None
#: Structs are freed after about this many values, while they are still in the CPU cache.
_VALUES_AT_ONCE = 4096
#: Skipping unknown keys is only tried when at least this many keys are unused.
_MANY_KEYS = 8
_CHANGE_KEYS = ("before", "after", "source", "op")
_DECODE_ERRORS = (ValueError, TypeError, RecursionError)
_Getter = Callable[[list[Any]], list[Any]]


def has_few_values(column: Column) -> bool:
    is_attribute = isinstance(column, Attribute) and not is_class_score(column)
    return is_attribute or column in fields.REPEATING


@dataclass
class CachedLayout:
    """What earlier messages have shown about their values, from which the structs are made."""

    types: ConnectTypes
    #: These are the strings seen in labels, model names and other fields that have few.
    texts: set[str] = field(default_factory=set)
    #: At these paths there was JSON inside a string.
    json_strings: set[Path] = field(default_factory=set)
    #: These are the keys that a map of scores has.
    classes: Sequence[str] = ()

    def decoders(self, projection: Projection) -> list["StructDecoder"]:
        """Return the strict decoder, after a quicker one if there can be one."""
        strict, score_path = StructDecoder(projection, self), self._score_path(projection)
        skips_keys = (
            len(projection.keys) >= len(projection.choices) + _MANY_KEYS
            and projection.is_final
            and all(self._is_member(path, projection) for path in _required_paths(projection))
            and can_cache(_refused_keys(projection))
        )
        if score_path or skips_keys:
            return [StructDecoder(projection, self, score_path, skips_keys), strict]
        return [strict]

    def value_types(self, projection: Projection) -> dict[Path, Any]:
        """Return the type to decode at each path."""
        # With a Literal, the same string objects come again and again, which saves making,
        # hashing and freeing them.
        known = Literal[tuple(self.texts)] | int | float | bool | None if self.texts else _SCALAR
        types: dict[Path, Any] = {}
        for path, names in projection.paths.items():
            head, convert = self.types.along(path)
            if convert or Field.SCORE in names or any(map(is_class_names, names)):
                types[head] = Any
            else:
                types[head] = known if names and all(map(has_few_values, names)) else _SCALAR
                if projection.fields.multi_label and any(name in MAY_BE_SETS for name in names):
                    types[head] |= list[types[head]]  # type: ignore[valid-type]
        if any(
            root[:depth] in types for root in projection.roots for depth in range(len(root) + 1)
        ):
            raise UnsupportedError  # A whole row has a logical type.
        return types

    def _is_member(self, path: Path, projection: Projection) -> bool:
        """Tell whether the structs go all the way along a path, and so can require it."""
        read_whole = {*self.json_strings, *projection.paths}
        return (
            self.types.along(path)[0] == path
            and can_cache(path)
            and not any(map(is_position, path))
            and not any(path[:depth] in read_whole for depth in range(len(path)))
        )

    def _score_path(self, projection: Projection) -> Path | None:
        """Return the path of the scores, if they are one plain map that serves nothing else."""
        paths = projection.choices.get(Field.SCORE, [])
        if not self.classes or len(paths) != 1 or self.types.along(path := paths[0])[1]:
            return None
        within = {at: names for at, names in projection.paths.items() if at[: len(path)] == path}
        return (
            path if within == {path: [Field.SCORE]} and self._is_member(path, projection) else None
        )


def _required_paths(projection: Projection) -> set[Path]:
    """Return what a message must have if unknown keys are skipped: each field's first choice."""
    optional = (paths[0] for name, paths in projection.choices.items() if is_class_names(name))
    return projection.first_choices() - {at for at in optional if len(projection.paths[at]) == 1}


def _refused_keys(projection: Projection) -> list[str]:
    """Return the few unknown keys that can't be skipped, since they would change the reading."""
    flags = {**projection.fields.tried, **projection.fields.given}
    # A key that is spelled like a flag's whole dotted path comes before that path.
    keys = [*projection.outer_keys, *(path for path in flags.values() if "." in path)]
    keys += projection.fields.lacking_keys(projection.choices)
    keys += fields.NAME_KEYS if Field.SCORE in projection.choices else ()
    keys += () if projection.envelope is Envelope.CHANGE else envelope_keys(projection.keys)
    return [key for key in dict.fromkeys(keys) if key not in projection.keys]


class StructDecoder:
    """Decodes the paths of a projection from many JSON objects, with one generated struct type."""

    def __init__(
        self,
        projection: Projection,
        layout: CachedLayout,
        score_path: Path | None = None,
        skips_keys: bool = False,
    ) -> None:
        self.projection, self._layout, self._score_path = projection, layout, score_path
        self._types, self._classes = layout.value_types(projection), layout.classes
        #: The objects at the strict paths may have only known keys. Others refuse certain keys.
        self._strict = [] if skips_keys else projection.roots
        self._refused: dict[Path, Sequence[str]] = {}
        if projection.envelope is Envelope.CHANGE:
            self._refused[()] = ONE_BY_ONE_KEYS
        #: These paths must be there, unless an object that refuses keys is null as a whole.
        self._required = {score_path} if score_path else set()
        #: These keys would be skipped in an unusual spelling, so the caller searches for them.
        self.watched_keys: set[bytes] = set()
        if skips_keys:
            self._refused |= dict.fromkeys(projection.roots, _refused_keys(projection))
            self._required |= _required_paths(projection)
            lacking = projection.fields.lacking_keys(projection.choices)
            self.watched_keys = {fields.loose(key).encode() for key in lacking}
        # Making the struct type fills these in. A getter takes one path's values from the structs.
        self._getters: dict[Path, _Getter] = {}
        self._blanks: dict[str, Any] = {}
        self._scalars: set[Path] = set()
        self._members = 0
        self._decode = msgspec.json.Decoder(self._struct(set(self._types), (), "event")).decode
        self._at_once = max(32, _VALUES_AT_ONCE // max(1, self._members))
        #: Each path that lies inside a value that is decoded whole has the path of that value.
        self._inside = {
            path: next(head for head in self._getters if head == path[: len(head)])
            for path in self._types.keys() - self._getters.keys()
        }
        along = {path: layout.types.along(path) for path in projection.paths}
        self._converted = {path: along[path] for path in along if along[path][1]}
        labels = [path for path, names in projection.paths.items() if set(names) & set(LABELS)]
        self.may_have_lists = any(along[path][0] not in self._scalars for path in labels)

    def decode(self, values: Sequence[Any]) -> tuple[ByPath, Ints]:
        """Return the columns of the values that fit the struct, and the indices of those values."""
        whole: dict[Path, Any] = {path: [] for path in self._getters}
        misfits: list[int] = []
        for start in range(0, len(values), self._at_once):
            events = self._structs(values[start : start + self._at_once], start, misfits)
            for path, getter in self._getters.items():
                whole[path] += getter(events)
        if self._score_path:
            numbers = np.frombuffer(bytearray().join(whole[self._score_path]))
            whole[self._score_path] = NumberMatrix(
                numbers.reshape(-1, len(self._classes)), self._classes
            )
        for path, head in self._inside.items():
            whole[path] = columns.followed(whole[head], path[len(head) :])
        converted = {
            path: columns.followed(columns.mapped(whole[head], convert), path[len(head) :])
            for path, (head, convert) in self._converted.items()
        }
        indices = np.arange(len(values))
        return whole | converted, np.delete(indices, misfits) if misfits else indices

    def _structs(self, values: Sequence[Any], start: int, misfits: list[int]) -> list[Any]:
        events: list[Any] = []
        remaining, failures = iter(values), 0
        while True:
            try:
                events.extend(map(self._decode, remaining))  # This keeps what precedes an error.
            except _DECODE_ERRORS:
                at = len(events) + failures
                if (event := self._decode_past_nans(values[at])) is not None:
                    events.append(event)
                else:
                    misfits.append(start + at)
                    failures += 1
            else:
                return events

    def _decode_past_nans(self, value: bytes | None) -> Any:
        """Retry a message with a bare NaN, which is not JSON, but which Python writes.

        It becomes a tab and 1e999. That passes in a skipped field, but fails as out of range in a
        field that is read, and the tab makes it fail in a string, so no used value is altered.
        """
        if value and b"NaN" in value:
            with suppress(*_DECODE_ERRORS):
                return self._decode(value.replace(b"NaN", b"\t1e999"))
        return None

    def _struct(self, paths: set[Path], at: Path, expression: str) -> Any:
        """Make the type of the object at a path, to which the Python `expression` leads."""
        known, depth, is_strict = self.projection.keys, len(at), at in self._strict
        steps = {path[depth] for path in paths}
        # msgspec is fastest if the members are in the order in which the keys come.
        used = [key for key in (*known, *_CHANGE_KEYS) if key in steps] + sorted(steps)
        keys = dict.fromkeys([*(known if is_strict else ()), *used, *self._refused.get(at, ())])
        members: list[tuple[Any, ...]] = []
        for number, key in enumerate(keys):
            name, below = f"f{number}", {path for path in paths if path[depth] == key}
            if below:
                members.append((name, *self._member(below, (*at, key), f"{expression}.{name}")))
            else:  # A refused key gets a type that no message has.
                members.append((name, msgspec.Raw if is_strict else Literal["\0"], ABSENT))
        return self._struct_type(members, list(keys), is_strict)

    def _member(self, paths: set[Path], at: Path, expression: str) -> tuple[Any, ...]:
        """Return the type of a struct's member, and its default unless it is required."""
        is_required = at not in self._refused and not paths.isdisjoint(self._required)
        steps = {path[len(at)] for path in paths - {at}}
        is_object = can_cache(steps) and not any(map(is_position, steps))
        is_whole = at in paths or at in self._layout.json_strings or not is_object
        if at in self._strict or at in self._refused or not is_whole:
            blank = f"blank{len(self._blanks)}"
            self._blanks[blank] = None
            inner = self._struct(
                paths, at, expression if is_required else f"({expression} or {blank})"
            )
            self._blanks[blank] = _blank(inner)
            return (inner,) if is_required else (inner | None, None)
        # Compiled, this is over twice as fast as attrgetter. The text is of our own making, such
        # as `event.f3.f0`, and never holds a user's key.
        self._getters[at] = eval(f"lambda events: [{expression} for event in events]", self._blanks)
        if at == self._score_path:
            self._getters[at] = partial(_packed, self._getters[at], len(self._classes))
            numbers = [(f"f{number}", float) for number in range(len(self._classes))]
            return (self._struct_type(numbers, self._classes, is_strict=True),)
        if (kind := Any if steps else self._types[at]) is not Any:
            self._scalars.add(at)
        return (kind,) if is_required else (kind, ABSENT)

    def _struct_type(self, members: list[Any], keys: Sequence[str], is_strict: bool) -> Any:
        self._members += len(members)
        rename = {f"f{number}": key for number, key in enumerate(keys)}
        return msgspec.defstruct(
            "Event", members, rename=rename, forbid_unknown_fields=is_strict, kw_only=True, gc=False
        )


def _blank(kind: Any) -> Any:
    """Make the struct that stands for a null or absent object. It has nothing, at any depth."""
    if not hasattr(kind, "__struct_fields__"):
        return math.nan if kind is float else ABSENT
    required = (member for member in msgspec.structs.fields(kind) if member.required)
    return kind(**{member.name: _blank(member.type) for member in required})


def _packed(maps_of: _Getter, width: int, events: list[Any]) -> list[bytes]:
    """Return all the scores of these events as one piece of bytes."""
    rows = map(msgspec.structs.astuple, maps_of(events))
    return [b"".join(starmap(struct.Struct(f"{width}d").pack, rows))]
