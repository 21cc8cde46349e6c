"""Generates msgspec structs for the keys of a topic, so that only the used fields are decoded.

The projection lists the paths (tuples of keys) to read, with each field's choices in order of
preference. Strict structs fail on any unknown key, since that key might be a better choice for a
field. If every field already has its first choice, quicker structs are tried first. These skip
unknown keys, except a few forbidden ones, and read a map of scores as plain numbers.
"""

import math
import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from types import SimpleNamespace
from typing import Any, Literal

import msgspec
import numpy as np

from streameval.decode import fields
from streameval.decode.batches import columns
from streameval.decode.batches.columns import ByPath, UnsupportedError
from streameval.decode.batches.projection import Projection
from streameval.decode.fields import Path, can_cache, is_class_names, is_class_score, is_position
from streameval.decode.messages.envelopes import ONE_BY_ONE_KEYS, Envelope, envelope_keys
from streameval.decode.schemas.connect import ConnectTypes, converter_along
from streameval.events import raw
from streameval.events.raw import ABSENT, Column, Field, NumberMatrix, Values

_SCALAR: Any = str | int | float | bool | None
#: No message has a value of this type, so a member that has it makes its key forbidden.
_IMPOSSIBLE = Literal["\0"]
#: Skipping unknown keys is only tried when at least this many keys are unused.
_MANY_KEYS = 8
#: Debezium writes the keys of its envelope in this order.
_CHANGE_KEYS = ("before", "after", "source", "op")
_define = partial(msgspec.defstruct, "Event", kw_only=True, gc=False)


def has_few_values(column: Column) -> bool:
    if type(column) is Field:
        return column in fields.REPEATING
    return not is_class_score(column) and column != fields.SAMPLED_ID


@dataclass
class CachedLayout:
    """What earlier messages have shown about their values, from which the structs are made."""

    #: Kafka Connect's schema says which values need converting, such as decimals in base64.
    types: ConnectTypes
    #: These are the strings seen in labels, model names and other fields that have few.
    texts: set[str] = field(default_factory=set)
    #: At these paths there was JSON inside a string.
    json_strings: set[Path] = field(default_factory=set)
    #: These are the keys that a map of scores has.
    classes: Sequence[str] = ()

    def generate(self, projection: Projection) -> list["Structs"]:
        """Return the strict structs, after quicker ones if there can be any."""
        score_path = self._plain_score_path(projection)
        skips_keys = (
            len(projection.keys) >= len(projection.choices) + _MANY_KEYS
            and projection.is_final
            and all(self._is_member(path, projection) for path in _required_paths(projection))
            and can_cache(_forbidden_keys(projection))
        )
        strict = Structs(projection, self, scores=None, skips_keys=False)
        if score_path or skips_keys:
            return [Structs(projection, self, score_path, skips_keys), strict]
        return [strict]

    def value_types(self, projection: Projection) -> dict[Path, Any]:
        """Return the type to decode at each path. A value that needs converting is read whole."""
        # With a Literal, the same string objects come again and again, which saves making,
        # hashing and freeing them.
        known = Literal[tuple(self.texts)] | int | float | bool | None if self.texts else _SCALAR
        types: dict[Path, Any] = {}
        for path, names in projection.paths.items():
            head, convert = converter_along(self.types, path)
            if any(root[: len(head)] == head for root in projection.roots):
                raise UnsupportedError  # A whole row has a logical type.
            if convert or Field.SCORE in names or any(map(is_class_names, names)):
                types[head] = Any
            else:
                types[head] = known if names and all(map(has_few_values, names)) else _SCALAR
                if projection.fields.multi_label and set(names) & set(raw.MAY_BE_SETS):
                    types[head] |= list[types[head]]  # type: ignore[valid-type]
        return types

    def _is_member(self, path: Path, projection: Projection) -> bool:
        """Tell whether the structs go all the way along a path, and so can require it."""
        head, _ = converter_along(self.types, path)
        read_whole = {head, *self.json_strings, *projection.paths}
        is_cut_short = any(path[:depth] in read_whole for depth in range(len(path)))
        return _may_be_struct_keys(path) and not is_cut_short

    def _plain_score_path(self, projection: Projection) -> Path | None:
        """Return the path of the scores, if they are one plain map that serves nothing else."""
        paths = projection.choices.get(Field.SCORE, [])
        if not self.classes or len(paths) != 1:
            return None
        (path,) = paths
        _, convert = converter_along(self.types, path)
        within = {at: names for at, names in projection.paths.items() if at[: len(path)] == path}
        is_plain = within == {path: [Field.SCORE]} and self._is_member(path, projection)
        return path if is_plain and not convert else None


def _may_be_struct_keys(keys: Sequence[str]) -> bool:
    return can_cache(keys) and not any(map(is_position, keys))


def _required_paths(projection: Projection) -> set[Path]:
    """Return what a message must have if unknown keys are skipped: each field's first choice.

    Only a list of the scores' class names may be absent.
    """
    return {
        first
        for name, (first, *_) in (*projection.choices.items(), *projection.choices_before.items())
        if not (is_class_names(name) and projection.paths[first] == [name])
    }


def _forbidden_keys(projection: Projection) -> list[str]:
    """Return the few unknown keys that can't be skipped, since they would change the reading."""
    flags = {**projection.fields.tried, **projection.fields.given}
    # A key that is spelled like a flag's whole dotted path comes before that path.
    keys = [*projection.outer_keys, *(path for path in flags.values() if "." in path)]
    keys += projection.fields.lacking_keys(projection.choices)
    keys += fields.NAME_KEYS if Field.SCORE in projection.choices else ()
    keys += () if projection.envelope is Envelope.CHANGE else envelope_keys(projection.keys)
    return [key for key in dict.fromkeys(keys) if key not in projection.keys]


class Structs:
    """The generated struct types for one projection, and the functions that make columns of them.

    `decode` makes a struct of a message. Each of the `getters` takes the values at one path from a
    list of structs. Each of `derived` makes one more path's column from the getters' columns.
    `scores` is the path of a map of scores, if it is to be read as plain numbers.
    """

    def __init__(
        self, projection: Projection, layout: CachedLayout, scores: Path | None, skips_keys: bool
    ) -> None:
        self.projection, self._layout, self._score_path = projection, layout, scores
        self._types = layout.value_types(projection)
        #: The objects at the strict paths may have only known keys. Others forbid certain keys.
        self._strict = [] if skips_keys else projection.roots
        self._forbidden: dict[Path, Sequence[str]] = {}
        if projection.envelope is Envelope.CHANGE:
            self._forbidden[()] = ONE_BY_ONE_KEYS
        #: These paths must be there, unless an object that forbids keys is null as a whole.
        self._required = {scores} if scores else set()
        #: These keys would be skipped in an unusual spelling, so the caller searches for them.
        self.watched_keys: set[bytes] = set()
        if skips_keys:
            self._forbidden |= dict.fromkeys(projection.roots, _forbidden_keys(projection))
            self._required |= _required_paths(projection)
            lacking = projection.fields.lacking_keys(projection.choices)
            self.watched_keys = {fields.loose(key).encode() for key in lacking}
        self.getters: dict[Path, Callable[[list[Any]], list[Any]]] = {}
        self.derived: dict[Path, Callable[[ByPath], Values]] = {}
        #: How many members all the struct types have together.
        self.members = 0
        #: This stands in for a null or absent object. It has every member, with nothing in it.
        self._nothing = SimpleNamespace()
        self.decode = msgspec.json.Decoder(self._struct(set(self._types), (), "event")).decode
        self.may_have_lists = False
        for path, names in projection.paths.items():
            _, convert = converter_along(layout.types, path)
            if is_derived := convert or path not in self.getters:
                self.derived[path] = partial(self._derive, path)
            if set(names) & set(raw.LABELS) and (is_derived or self._types[path] is Any):
                self.may_have_lists = True

    def _derive(self, path: Path, decoded: ByPath) -> Values:
        """Return the column of a path that needs converting, or is inside a value read whole."""
        head, convert = converter_along(self._layout.types, path)
        whole = next(start for start in decoded if start == head[: len(start)])
        converted = columns.mapped(columns.followed(decoded[whole], head[len(whole) :]), convert)
        return columns.followed(converted, path[len(head) :])

    def _struct(self, paths: set[Path], at: Path, expression: str) -> Any:
        """Make the type of the object at a path, to which the Python `expression` leads."""
        known, is_strict = self.projection.keys, at in self._strict
        used = {path[len(at)] for path in paths}
        # msgspec is fastest if the members are in the order in which the keys come.
        ordered = [key for key in (*known, *_CHANGE_KEYS) if key in used] + sorted(used)
        keys = [*(known if is_strict else ()), *ordered, *self._forbidden.get(at, ())]
        members = []
        for key in dict.fromkeys(keys):
            self.members += 1
            name = f"m{self.members}"
            kind, default = msgspec.Raw if is_strict else _IMPOSSIBLE, ABSENT
            if key in used:
                below = {path for path in paths if path[len(at)] == key}
                kind, default = self._member(below, (*at, key), expression, name)
            members.append((name, kind, msgspec.field(name=key, default=default)))
        return _define(members, forbid_unknown_fields=is_strict)

    def _member(self, paths: set[Path], at: Path, parent: str, name: str) -> tuple[Any, Any]:
        """Return the type and the default of the member `name` of the expression `parent`."""
        expression = f"{parent}.{name}"
        is_required = at not in self._forbidden and not paths.isdisjoint(self._required)
        inner_keys = list({path[len(at)] for path in paths - {at}})
        is_whole = at in paths or at in self._layout.json_strings
        is_root = at in self._strict or at in self._forbidden
        if is_root or (not is_whole and _may_be_struct_keys(inner_keys)):
            setattr(self._nothing, name, self._nothing)
            if is_required:
                return self._struct(paths, at, expression), msgspec.NODEFAULT
            return self._struct(paths, at, f"({expression} or nothing)") | None, None
        if inner_keys:
            self._types[at] = Any
        kind, empty = self._types[at], ABSENT
        namespace: dict[str, Any] = {"nothing": self._nothing}
        if at == self._score_path:  # Each map becomes a struct of floats, and then their bytes.
            classes = self._layout.classes
            self.members += len(classes)
            scores = [(f"c{n}", float, msgspec.field(name=key)) for n, key in enumerate(classes)]
            kind = _define(scores, forbid_unknown_fields=True)
            empty = kind(**dict.fromkeys(kind.__struct_fields__, math.nan))
            pack = struct.Struct(f"{len(classes)}d").pack
            namespace |= {"pack": pack, "astuple": msgspec.structs.astuple}
            expression = f"pack(*astuple({expression}))"
            self.derived[at] = lambda decoded: _score_matrix(decoded[at], classes)
        setattr(self._nothing, name, empty)
        # Compiled, this is over twice as fast as attrgetter. The text is of our own making, such
        # as `event.m3.m4`, and never holds a user's key.
        self.getters[at] = eval(f"lambda events: [{expression} for event in events]", namespace)
        return kind, msgspec.NODEFAULT if is_required else ABSENT


def _score_matrix(packed_rows: Any, classes: Sequence[str]) -> NumberMatrix:
    numbers = np.frombuffer(bytearray().join(packed_rows))
    return NumberMatrix(numbers.reshape(-1, len(classes)), classes)
