"""Parsing sets of tags from lists, maps and text, and writing a set as canonical text.

*Tags* are the classes of a multi-label model, of which an event may have any number.
"""

import json
import math
import re
import struct
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import reduce
from numbers import Real
from operator import iadd
from typing import Any

import numpy as np

from streameval.arrays import Array, Ints
from streameval.errors import RejectError
from streameval.events.checks.numbers import NUMPY_SCALAR, python_literal
from streameval.events.labels import is_missing, type_error
from streameval.events.raw import Coded, NumberMatrix, Values

#: The most tags that one truth or one prediction may have.
MAX_TAGS = 256
#: Longer text is not tried as a Python literal, which would be slow to parse.
_MAX_PYTHON = 100_000
_DELIMITERS = re.compile("[,;|]")
_BRACKETS = ("[]", "{}", "()")
_BRACKET = re.compile(r"[\[\]{}()]")
_BETWEEN_QUOTES = re.compile(r"""(?<=['"])\s+(?=['"])""")
_NUMBERS = re.compile(r"[0-9.\s]+|(\s*(True|False))+\s*")
#: A label of one of these types is taken for a set even before its model is known.
SET_TYPES = (list, tuple, set, frozenset)
#: The rows that have no set of tags, each with the reason, or with None if it is only blank.
NoSet = dict[int, RejectError | None]


def text_of(tags: Iterable[str]) -> str:
    """Write a set as text that is the same for any order of its tags. `parsed` reads it back.

    >>> text_of(["b", "a", "b"]), text_of(["a"]), text_of(["a|b"]), text_of([])
    ('["a", "b"]', 'a', '["a|b"]', '[]')
    """
    names = sorted(set(tags))
    if len(names) == 1 and parsed(names[0]) == names:
        return names[0]
    return json.dumps(names, ensure_ascii=False)


def tags_in(text: str) -> list[str]:
    """Return the tags in the text of a valid label."""
    return [str(tag) for tag in parsed(text)]


def parsed(text: str, delimiter: str | None = None) -> list[Any] | dict[Any, Any]:
    """Parse delimited text, or a list as JSON, Python, numpy, Spark or PostgreSQL writes it.

    >>> [parsed(text) for text in ("a, b|c", "['a' 'b']", "{a,b}", "[1 2]", "set()", " ")]
    [['a', 'b', 'c'], ['a', 'b'], ['a', 'b'], ['1', '2'], [], []]
    """
    text = text.strip()
    if text == "set()":
        return []
    if text[:1] + text[-1:] not in _BRACKETS:
        return _split(text, delimiter)
    if (literal := _literal(text)) is not None:
        return literal
    if _BRACKET.search(inner := text[1:-1]):
        return _split(text, delimiter)
    if _NUMBERS.fullmatch(inner):
        return list(inner.split())
    return [tag.strip().strip('"') for tag in re.findall(r'\s*"[^"]*"|[^,]+', inner)]


def _split(text: str, delimiter: str | None) -> list[Any]:
    parts = text.split(delimiter) if delimiter else _DELIMITERS.split(text)
    return [tag for part in parts if (tag := part.strip())]


def _literal(text: str) -> list[Any] | dict[Any, Any] | None:
    with suppress(ValueError, RecursionError):
        return json.loads(text)  # type: ignore[no-any-return]
    if len(text) <= _MAX_PYTHON:
        with suppress(ValueError, TypeError, RecursionError):
            # numpy puts no commas between texts, and Python would then join them.
            value = python_literal(_BETWEEN_QUOTES.sub(",", NUMPY_SCALAR.sub(r"\1", text)))
            if isinstance(value, list | tuple | set | dict):
                return value if isinstance(value, dict) else list(value)
    return None


def raw_sets(values: Values, delimiter: str | None) -> tuple[Ints, Values, NoSet]:
    """Flatten a column into each row's number of tags, all raw tags, and the rows without a set."""
    if isinstance(values, NumberMatrix) and values.keys and are_indicators(values.numbers):
        ones = np.flatnonzero(values.numbers)
        rows, columns = np.divmod(ones, len(values.keys))
        return np.bincount(rows, minlength=len(values)), Coded(columns, values.keys), {}
    if isinstance(values, Coded):
        values = list(Coded(values.codes, [_tags(value, delimiter) for value in values.distinct]))
    else:
        with suppress(TypeError):  # not all of them are lists
            return _flattened(values, {})
        values = [_tags(value, delimiter) for value in values]
    lacking = {row: value for row, value in enumerate(values) if type(value) is not list}
    return _flattened([value if type(value) is list else [] for value in values], lacking)


def _flattened(lists: Values, lacking: NoSet) -> tuple[Ints, Values, NoSet]:
    # Each of these is about twice as fast as numpy's and itertools' own way.
    sizes = np.frombuffer(struct.pack(f"{len(lists)}q", *map(list.__len__, lists)), np.int64)
    return sizes, reduce(iadd, lists, list[Any]()), lacking


def are_indicators(matrix: Array) -> bool:
    """Tell whether a matrix has only zeros and ones."""
    kind = matrix.dtype.kind
    return bool(kind == "b" or (kind in "iuf" and ((matrix == 0) | (matrix == 1)).all()))


def _tags(value: Any, delimiter: str | None) -> list[Any] | RejectError | None:
    """Return one value's tags, or why it has none, or None if it is blank."""
    if isinstance(value, bytes):
        value = value.decode(errors="surrogateescape")
    if isinstance(value, str):
        value = parsed(value, delimiter)
    elif hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping) and len(value) == 1:  # Label Studio's {"choices": ["a", "b"]}
        value = next((tags for tags in value.values() if isinstance(tags, list)), value)
    if isinstance(value, SET_TYPES):
        return list(value)
    if isinstance(value, Mapping):
        return _flagged_tags(value)
    is_blank = is_missing(value) or (isinstance(value, float) and math.isnan(value))
    return None if is_blank else [value]


def _flagged_tags(flags: Mapping[Any, Any]) -> list[Any] | RejectError:
    """Return the tags of a map that has a 0 or 1 for each tag."""
    if not all(isinstance(flag, Real | np.bool_) for flag in flags.values()):
        return type_error(dict(flags), "a list of tags")
    if not all(flag in (0, 1) for flag in flags.values()):
        detail = "has scores, not tags; name it with --score-field, and give a --threshold"
        return RejectError("invalid_label", detail)
    return [tag for tag, flag in flags.items() if flag]
