"""Parsing scores and weights, from single numbers to a score for each class in any notation.

A missing number is NaN, and one that can't be read is `UNREADABLE`. A *vector* is an event's scores
by class, its *heading* lists those classes, and a *grid* is a matrix with a vector in each row.
"""

import ast
import json
import math
import re
import struct
import warnings
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from functools import lru_cache
from itertools import chain
from numbers import Real
from operator import countOf, itemgetter
from typing import Any

import numpy as np

from streameval.arrays import Floats, Ints
from streameval.errors import RejectError, quote
from streameval.events.labels import LabelSpec, is_missing
from streameval.events.raw import Coded, NumberMatrix, Values
from streameval.events.vectors import Heading

UNREADABLE = -math.inf
#: The largest weight. Its fourth power, which the Matthews correlation needs, is still finite.
MAX_WEIGHT = 1e30
#: The most classes that one event may have scores for.
MAX_VECTOR = 100_000
#: A larger score is invalid. The sum of many squares of this one is still finite.
MAX_SCORE = 1e100
_PLAIN_NUMBERS = {float, int, np.float64}
_MISSING_WORDS = {"", "na", "n/a", "#n/a", "<na>", "null", "none", "\\n"}
#: These match a number or an array as numpy and PyTorch print it.
NUMPY_SCALAR = re.compile(r"(?:np|numpy)\.[a-z_]+[0-9]*\(([^()]*)\)")
_ONE_ITEM = re.compile(r"(?:array\(|tensor\()?\[+([^][,]+)\]+[^]]*")
_ARRAY = re.compile(r"(?:array|tensor)\((\[[^\]]*\])[^\]]*\)")
#: In a list like [{"label": "a", "score": 0.9}], the possible keys of the class and the score.
_ENTRY_NAMES = ("label", "key", "name", "class"), ("score", "value", "probability", "confidence")


def numbers(values: Values) -> Floats:
    """Read each value as a number. A list of one, as Keras's sigmoid gives, is unwrapped.

    >>> numbers([0.5, "1e-3", None, "", "high", [0.5], "[[0.25]]", [0.5, 0.5]]).tolist()
    [0.5, 0.001, nan, nan, -inf, 0.5, 0.25, -inf]
    """
    if isinstance(values, Coded):
        return numbers(values.distinct).take(values.codes)
    if isinstance(values, NumberMatrix):
        is_single = values.keys is None and values.numbers.shape[1] == 1
        return values.numbers.flatten() if is_single else np.full(len(values), UNREADABLE)
    if isinstance(values, np.ndarray) and values.dtype.kind in "biuf":
        return values.astype(np.float64) if values.ndim == 1 else np.full(len(values), UNREADABLE)
    with suppress(struct.error, OverflowError, TypeError):
        if not isinstance(next(iter(values), None), np.ndarray):
            return np.frombuffer(struct.pack(f"{len(values)}d", *values)).copy()
    return np.fromiter(map(_number, values), np.float64, len(values))


def as_grid(values: Values) -> NumberMatrix | None:
    """Return the column as a matrix if all its rows are lists or maps of numbers of one shape.

    >>> as_grid([{"a": 1, "b": 0.5}, {"b": 0, "a": 0.25}]).numbers.tolist()
    [[1.0, 0.5], [0.25, 0.0]]
    """
    if isinstance(values, NumberMatrix):
        return values
    if isinstance(values, np.ndarray) and values.dtype.kind in "biuf":
        is_grid = values.ndim == 2
        return NumberMatrix(values.astype(np.float64, copy=False), None) if is_grid else None
    if not len(values) or (kind := type(values[0])) not in (dict, list, np.ndarray):
        return None
    with suppress(KeyError, TypeError, ValueError, struct.error):
        size, width = len(values), len(values[0])
        if countOf(map(type, values), kind) == countOf(map(len, values), width) == size:
            if kind is np.ndarray:
                rows = np.array(list(values))
                return as_grid(rows) if rows.dtype.kind in "biuf" else None
            keys = list(values[0]) if kind is dict else None
            if width < 2:  # itemgetter would not give a tuple
                return None
            items = tuple(chain.from_iterable(map(itemgetter(*keys), values) if keys else values))
            if set(map(type, items)) <= _PLAIN_NUMBERS:
                scores = np.frombuffer(struct.Struct(f"{len(items)}d").pack(*items))
                return NumberMatrix(scores.reshape(size, -1), keys)
    return None


def named_scores(rows: Values, names: Sequence[Any]) -> Values:
    """Turn each row that has as many scores as there are names into a map by those names."""
    grid = as_grid(rows)
    if grid is not None and grid.keys is None and grid.numbers.shape[1] == len(names):
        return NumberMatrix(grid.numbers, names)
    return [
        dict(zip(names, row, strict=True)) if np.shape(row) == (len(names),) else row
        for row in (rows.tolist() if isinstance(rows, np.ndarray) else rows)
    ]


def _number(value: Any) -> float:
    if type(value) is float:
        return value
    for _ in range(2):  # a row of one number, and a batch of one such row
        is_row = type(value) is list or (isinstance(value, np.ndarray) and value.ndim)
        value = value[0] if is_row and len(value) == 1 else value
    if type(value) in (dict, list):
        return UNREADABLE
    if is_missing(value) or (isinstance(value, str) and value.strip().lower() in _MISSING_WORDS):
        return math.nan
    for wrapper in (_ONE_ITEM, NUMPY_SCALAR) if isinstance(value, str) else ():
        value = inner[1] if (inner := wrapper.fullmatch(value)) else value
    if isinstance(value, Real | Decimal) or (isinstance(value, str) and "_" not in value):
        with suppress(ValueError, OverflowError):
            return float(value)
    return UNREADABLE


def _as_list_or_map(value: Any) -> Any:
    """Turn the other ways to write a score for each class into a list or a map.

    >>> _as_list_or_map({"type": 0, "size": 3, "indices": [1], "values": [0.5]})
    [0.0, 0.5, 0.0]
    >>> _as_list_or_map([[{"key": "a", "value": 0.25}, {"key": "b", "value": 0.75}]])
    {'a': 0.25, 'b': 0.75}
    """
    # Spark's vector is sparse if its type is 0, and dense if that is 1.
    if isinstance(value, Mapping) and value.get("type") in (0, 1) and "values" in value:
        if value["type"]:
            return list(value["values"])
        given = dict(zip(value["indices"], value["values"], strict=True))
        return [given.get(index, 0.0) for index in range(min(int(value["size"]), MAX_VECTOR + 1))]
    value = value.tolist() if isinstance(value, np.ndarray) else value
    if not isinstance(value, list | tuple) or not isinstance(value[0], Mapping | list | tuple):
        return value
    if isinstance(value[0], list) and not isinstance(value[0][0], str):
        (only,) = value  # a batch of one event
        return _as_list_or_map(only)
    if isinstance(value[0], Mapping):
        keys = {str(key).lower(): key for key in value[0]}
        names = [keys[min(keys.keys() & known, key=known.index)] for known in _ENTRY_NAMES]
        return dict(map(itemgetter(*names), value))
    return dict(value)


def _parsed(text: str) -> Any:
    """Parse JSON, or a list or map as Python, numpy or PyTorch print it.

    >>> _parsed("[0.1 9.e-01]"), _parsed("{'a': np.float32(0.1)}"), _parsed("tensor([1., 0.])")
    ([0.1, 0.9], {'a': 0.1}, [1.0, 0.0])
    """
    with suppress(ValueError):
        return json.loads(text)
    text = NUMPY_SCALAR.sub(r"\1", text.strip())
    text = array[1] if (array := _ARRAY.fullmatch(text)) else text
    if text[:1] + text[-1:] == "[]" and "{" not in text and "(" not in text:
        return list(map(float, text[1:-1].replace(",", " ").split()))
    return python_literal(text)


def python_literal(text: str) -> Any:
    """Parse a Python literal without printing warnings. A syntax error is a `ValueError`."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.literal_eval(text)
    except (SyntaxError, MemoryError):
        raise ValueError from None


class VectorReader:
    """Reads a score for each class: a list, a map, a list of entries, or Spark's vector."""

    def __init__(self, spec: LabelSpec) -> None:
        self._declared = list(spec.declared)
        self._aliases = spec.alias_keys
        #: Normalises a class's name, and applies the aliases.
        self._key_of = lru_cache(8192)(lambda name: self._aliased(spec.spelling.spell(name)))
        #: Gives the classes 0, 1, ... that the items of a list of some size stand for.
        self._positions = lru_cache(4)(lambda size: dict.fromkeys(map(self._key_of, range(size))))

    def _aliased(self, label: str) -> str:
        return self._aliases.get(label, label)

    def is_index(self, prediction: str, size: int) -> bool:
        """Tell whether the predicted class is one of the indices of a list of this size."""
        return self._aliased(prediction) in self._positions(size)

    def order_of(self, grid: NumberMatrix) -> tuple[Heading, Ints] | None:
        """Return the matrix's classes and the column of each, or None if they are invalid."""
        size = grid.numbers.shape[1]
        if not 0 < size <= MAX_VECTOR:
            return None
        try:
            is_list = grid.keys is None
            keys = list(self._order(size, None) if is_list else map(self._key_of, grid.keys or ()))
        except (RejectError, TypeError):
            return None
        if len(set(keys)) < size:
            return None
        columns = range(size) if is_list else sorted(range(size), key=keys.__getitem__)
        return tuple(map(keys.__getitem__, columns)), np.array(columns)

    def read(self, value: Any, prediction: str | None) -> dict[str, float]:
        """Return one event's scores by class. `prediction` is its predicted class, if any."""
        try:
            return self._read(value, prediction)
        except (ValueError, TypeError, LookupError, RecursionError, OverflowError):
            is_long = isinstance(value, list | dict)
            shown = f"this {type(value).__name__}" if is_long else quote(value)
            detail = f"{shown} is not a number, or a list or map of numbers"
        except RejectError as error:
            detail = ("" if error.reason == "invalid_score" else "has a class that ") + error.detail
        raise RejectError("invalid_score", detail)

    def _read(self, value: Any, prediction: str | None) -> dict[str, float]:
        value = _as_list_or_map(_parsed(value) if isinstance(value, str) else value)
        if not isinstance(value, list | tuple | Mapping) or not 0 < len(value) <= MAX_VECTOR:
            raise ValueError
        if isinstance(value, Mapping):
            vector = dict(sorted(zip(map(self._key_of, value), value.values(), strict=True)))
        else:
            vector = dict(zip(self._order(len(value), prediction), value, strict=True))
        scores = vector.values()
        is_good = -MAX_SCORE <= min(scores) <= max(scores) <= MAX_SCORE
        if len(vector) < len(value) or not is_good or math.isnan(sum(scores)):
            raise ValueError
        return dict(zip(vector, map(float, scores), strict=True))

    def _order(self, size: int, prediction: str | None) -> Iterable[str]:
        """Return the classes of a list's items: the declared ones, or else 0, 1, ..."""
        if self._declared:
            if size != len(self._declared):
                detail = f"has {size} items, for {len(self._declared)} classes in --classes"
                raise RejectError("invalid_score", detail)
            return self._declared
        if prediction is not None and not self.is_index(prediction, size):
            detail = "is a list, and the classes aren't 0, 1, ...; give its order with --classes"
            raise RejectError("invalid_score", detail)
        return self._positions(size)
