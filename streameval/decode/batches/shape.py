"""Some fields of many JSON objects, by a typed decoder that is made for the keys of a topic."""

import math
import struct
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import starmap
from typing import Any, Literal

import msgspec
import numpy as np

from streameval.decode.batches import columns
from streameval.decode.batches.columns import Found
from streameval.decode.fields import Path, can_learn, is_position
from streameval.events.raw import ABSENT, Grid

SCALAR: Any = str | int | float | bool | None
#: Decoded values are let go after so many, while they are still in the processor's cache.
_VALUES_AT_ONCE = 4096
_UNFIT = (ValueError, TypeError, RecursionError)
_Getter = Callable[[list[Any]], list[Any]]


def one_of(texts: Collection[str]) -> Any:
    """A scalar with no other text. The same string objects then come again and again, which saves
    making, hashing and freeing them."""
    return Literal[tuple(texts)] | int | float | bool | None if texts else SCALAR


@dataclass(frozen=True)
class Wanted:
    """What to take from a message. One that is otherwise doesn't fit."""

    #: By path, the type of its value.
    types: Mapping[Path, Any]
    #: By the path of an object: all the keys that it may have, or else some that it must not have.
    allowed: Mapping[Path, Sequence[str]] = field(default_factory=dict)
    refused: Mapping[Path, Sequence[str]] = field(default_factory=dict)
    #: These must be there, unless an object that `refused` names is null as a whole.
    required: Collection[Path] = ()
    #: By path, the keys of a map that has a number for each.
    grids: Mapping[Path, Sequence[str]] = field(default_factory=dict)
    #: The order in which keys usually come.
    order: Sequence[str] = ()
    #: Paths at which JSON may be in a string.
    in_strings: Collection[Path] = ()


class Shape:
    def __init__(self, wanted: Wanted) -> None:
        self._wanted = wanted
        #: By path at which values are taken whole, what gets them from the decoded messages.
        self._getters: dict[Path, _Getter] = {}
        self._blanks: dict[str, Any] = {}
        self._members = 0
        self._decode = msgspec.json.Decoder(self._struct(set(wanted.types), (), "event")).decode
        #: By wanted path, the start of it at which the value is taken whole.
        self._heads = {
            path: next(head for head in self._getters if head == path[: len(head)])
            for path in wanted.types
        }
        self._at_once = max(32, _VALUES_AT_ONCE // max(1, self._members))

    def is_scalar(self, path: Path) -> bool:
        return (
            self._heads[path] == path
            and self._wanted.types[path] is not Any
            and all(other == path for other, head in self._heads.items() if head == path)
        )

    def read(self, values: Sequence[Any]) -> tuple[Found, list[int]]:
        """Columns for the values that fit, and the indices of those that don't."""
        whole: dict[Path, list[Any]] = {path: [] for path in self._getters}
        misfits: list[int] = []
        for start in range(0, len(values), self._at_once):
            events = self._decoded(values[start : start + self._at_once], start, misfits)
            for path, getter in self._getters.items():
                whole[path] += getter(events)
        found: Found = {**whole}
        for path, keys in self._wanted.grids.items():
            numbers = np.frombuffer(bytearray().join(whole[path]))
            found[path] = Grid(numbers.reshape(-1, len(keys)), keys)
        heads = self._heads.items()
        return {path: columns.followed(found[at], path[len(at) :]) for path, at in heads}, misfits

    def _decoded(self, values: Sequence[Any], start: int, misfits: list[int]) -> list[Any]:
        events: list[Any] = []
        remaining, failures = iter(values), 0
        while True:
            try:
                events.extend(map(self._decode, remaining))  # keeps what came before an error
            except _UNFIT:
                at = len(events) + failures
                if (event := self._past_nans(values[at])) is not None:
                    events.append(event)
                else:
                    misfits.append(start + at)
                    failures += 1
            else:
                return events

    def _past_nans(self, value: bytes | None) -> Any:
        """Python writes a bare NaN, which is no JSON, and features often have one.

        What replaces it can be skipped, but is too large to be read, and is invalid in a string.
        """
        if value and b"NaN" in value:
            with suppress(*_UNFIT):
                return self._decode(value.replace(b"NaN", b"\t1e999"))
        return None

    def _struct(self, paths: set[Path], at: Path, reach: str) -> Any:
        """The type of the object at a path. `reach` is the expression that leads to it."""
        wanted, depth = self._wanted, len(at)
        # The decoder expects each key to follow the one before it.
        used = [key for key in wanted.order if any(path[depth] == key for path in paths)]
        used += sorted({path[depth] for path in paths})
        keys = dict.fromkeys([*wanted.allowed.get(at, ()), *used, *wanted.refused.get(at, ())])
        members: list[tuple[Any, ...]] = []
        for number, key in enumerate(keys):
            name, below = f"f{number}", {path for path in paths if path[depth] == key}
            if below:
                members.append((name, *self._member(below, (*at, key), f"{reach}.{name}")))
            elif at in wanted.allowed:
                members.append((name, msgspec.Raw, ABSENT))
            else:
                members.append((name, Literal["\0"], ABSENT))  # no message has that
        self._members += len(members)
        return _struct_type(members, list(keys), is_closed=at in wanted.allowed)

    def _member(self, paths: set[Path], at: Path, reach: str) -> tuple[Any, ...]:
        """Its type, and its default unless it must be there."""
        wanted = self._wanted
        is_required = at not in wanted.refused and not paths.isdisjoint(wanted.required)
        steps = {path[len(at)] for path in paths - {at}}
        is_object = can_learn(steps) and not any(map(is_position, steps))
        if (
            at in wanted.allowed
            or at in wanted.refused
            or (at not in paths and is_object and at not in wanted.in_strings)
        ):
            blank = f"blank{len(self._blanks)}"
            self._blanks[blank] = None
            inner = self._struct(paths, at, reach if is_required else f"({reach} or {blank})")
            self._blanks[blank] = _blank(inner)
            return (inner,) if is_required else (inner | None, None)
        # Compiled, this is over twice as fast as attrgetter. The text is of our own making, such
        # as `event.f3.f0`, and never holds a user's key.
        self._getters[at] = eval(f"lambda events: [{reach} for event in events]", self._blanks)
        if keys := wanted.grids.get(at):
            self._getters[at] = partial(_packed, self._getters[at], len(keys))
            numbers = [(f"f{number}", float) for number in range(len(keys))]
            self._members += len(keys)
            return (_struct_type(numbers, keys, is_closed=True),)
        kind = Any if steps else wanted.types[at]
        return (kind,) if is_required else (kind, ABSENT)


def _blank(kind: Any) -> Any:
    """What stands for an object that is null or absent. It has nothing, at any depth."""
    if not hasattr(kind, "__struct_fields__"):
        return math.nan if kind is float else ABSENT
    return kind(
        **{own.name: _blank(own.type) for own in msgspec.structs.fields(kind) if own.required}
    )


def _struct_type(members: list[Any], keys: Sequence[str], is_closed: bool) -> Any:
    return msgspec.defstruct(
        "Event",
        members,
        rename={f"f{number}": key for number, key in enumerate(keys)},
        forbid_unknown_fields=is_closed,
        kw_only=True,
        gc=False,
    )


def _packed(maps_of: _Getter, width: int, events: list[Any]) -> list[bytes]:
    """All the numbers of these events' maps, in one piece."""
    rows = map(msgspec.structs.astuple, maps_of(events))
    return [b"".join(starmap(struct.Struct(f"{width}d").pack, rows))]
