"""Holds all fields of some events as columns, in a bounded space."""

import math
from array import array
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any, NamedTuple
from zlib import crc32

import numpy as np

from streameval.arrays import Floats, Ints

MAX_FIELDS, MAX_DEPTH, MAX_TEXT = 300, 8, 100
#: So many names of fields are followed at once. Beyond that, the rarest give up their places.
_MAX_FOLLOWED = 3000
#: So many values of one field, and of all fields, can be named.
_MAX_NAMED, _MAX_NAMED_IN_ALL = 2000, 300_000
ABSENT = -1


class Column(NamedTuple):
    """One field, with an item of `hashes` and `numbers` for each event."""

    name: str
    #: The hash of each value's text, or `ABSENT`.
    hashes: Ints
    #: Each value as a number, or NaN.
    numbers: Floats
    #: By hash, the values that may be named as causes.
    values: Mapping[int, Any]


class _Cells:
    """The values that one field has had, with their rows."""

    def __init__(self) -> None:
        self.rows, self.hashes, self.numbers = array("I"), array("I"), array("d")
        self.values: dict[int, Any] = {}


class Table:
    """Takes events one by one, in any order. Nested fields get dotted names."""

    def __init__(self, size: int) -> None:
        self._size, self._named = size, 0
        self._fields: dict[str, _Cells] = {}
        #: Whether there were over `MAX_FIELDS` fields, so that some are left out.
        self.is_cut = False

    def add(self, row: int, event: Mapping[str, Any], is_suspect: bool) -> None:
        """Add an event. Only the values of suspects, the incident's mistakes, can be named."""
        flat: list[tuple[str, Any]] = []
        _flatten(event, "", MAX_DEPTH, flat)
        self.is_cut |= len(flat) > MAX_FIELDS
        for name, value in flat[:MAX_FIELDS]:
            cells = self._fields.get(name) or self._follow(name)
            if cell := _cell(value):
                cells.rows.append(row)
                cells.hashes.append(cell[0])
                cells.numbers.append(cell[1])
                has_room = is_suspect and len(cells.values) < _MAX_NAMED
                if has_room and cell[0] not in cells.values and self._named < _MAX_NAMED_IN_ALL:
                    cells.values[cell[0]] = value
                    self._named += 1

    def columns(self) -> Iterator[Column]:
        """Give the most common fields, and let go of them."""
        self.is_cut |= len(self._fields) > MAX_FIELDS
        self._keep(MAX_FIELDS)
        for name in list(self._fields):
            cells = self._fields.pop(name)
            hashes, numbers = np.full(self._size, ABSENT), np.full(self._size, np.nan)
            hashes[cells.rows], numbers[cells.rows] = cells.hashes, cells.numbers
            yield Column(name, hashes, numbers, cells.values)

    def _follow(self, name: str) -> _Cells:
        if len(self._fields) >= _MAX_FOLLOWED:
            self._keep(_MAX_FOLLOWED // 2)
        return self._fields.setdefault(name, _Cells())

    def _keep(self, most: int) -> None:
        for name in sorted(self._fields, key=lambda name: -len(self._fields[name].rows))[most:]:
            self._named -= len(self._fields.pop(name).values)


def _flatten(event: Mapping[Any, Any], path: str, depth: int, flat: list[tuple[str, Any]]) -> None:
    for key, value in event.items():
        name = f"{path}{key}"[: 2 * MAX_TEXT]
        if isinstance(value, str):
            flat.append((name, value[:MAX_TEXT]))
        elif isinstance(value, float | int) or value is None:
            flat.append((name, value))
        elif isinstance(value, dict):
            if depth > 1:
                _flatten(value, f"{name}.", depth - 1, flat)
        elif isinstance(value, list | tuple):  # A list of anything but text is only there or not.
            is_text = all(isinstance(item, str) for item in value)
            flat.append((name, ", ".join(value)[:MAX_TEXT] if is_text else "[...]"))
        else:
            flat.append((name, str(value)[:MAX_TEXT]))


@lru_cache(4096, typed=True)
def _cell(value: str | float | None) -> tuple[int, float] | None:
    """Give a value's hash and its number, or None if it stands for a missing one."""
    if value is None or (text := str(value)) in ("", "nan", "NaN"):
        return None
    try:
        number = math.nan if isinstance(value, bool) else float(value)
    except (ValueError, OverflowError):
        number = math.nan
    return crc32(text.encode(errors="replace")), number if abs(number) < 1e300 else math.nan
