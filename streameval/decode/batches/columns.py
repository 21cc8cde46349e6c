"""Operations on raw columns that keep them compact.

A column stands for a list of values. It is a list, a numpy array, a `Coded` (dictionary-encoded
values), or a `NumberMatrix` (a matrix whose rows stand for lists or maps of numbers).
"""

import struct
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import accumulate
from operator import eq, itemgetter
from typing import Any

import numpy as np

from streameval.arrays import Bools, Ints, Rows, constant
from streameval.decode.fields import Path, follow
from streameval.decode.schemas.logical_types import MICROS, Converter, EpochTime
from streameval.events.raw import ABSENT, Coded, NumberMatrix, Values

#: Each path has a column, with the value that each message has there.
ByPath = dict[Path, Values]
_REPEATABLE = {str, bytes, int, type(None)}
_LAST_SECOND = 253_402_300_799  # It ends the year 9999.


class UnsupportedError(Exception):
    """No batch decoder can read this, so the messages are decoded one by one."""


def repeated(value: Any, size: int) -> Coded:
    return Coded(constant(0, size), [value])


def as_list(values: Values) -> list[Any]:
    if isinstance(values, np.ndarray):
        return values.tolist()  # type: ignore[no-any-return]
    return values if isinstance(values, list) else list(values)


def where(values: Values, test: Callable[[Any], bool]) -> Bools:
    if isinstance(values, Coded):
        return where(values.distinct, test).take(values.codes)
    return np.fromiter(map(test, as_list(values)), np.bool_, len(values))


def where_is(values: Values, marker: object) -> Bools:
    """Return where a column has a marker that is no number and no container, such as None."""
    if isinstance(values, Coded):
        return where_is(values.distinct, marker).take(values.codes)
    if isinstance(values, np.ndarray | NumberMatrix) or marker not in values:
        return np.zeros(len(values), np.bool_)
    return where(values, partial(eq, marker))


def where_list(values: Values) -> Bools:
    if isinstance(values, NumberMatrix):
        return np.full(len(values), values.keys is None)
    items = values.distinct if isinstance(values, Coded) else values
    if isinstance(items, np.ndarray) or list not in map(type, items):
        return np.zeros(len(values), np.bool_)
    return where(values, list.__instancecheck__)


def coded(values: Values) -> Values:
    """Dictionary-encode a column that is looked at several times. True and 1 become the same."""
    if isinstance(values, list) and len(values) > 1:
        with suppress(TypeError):
            codes = {value: code for code, value in enumerate(set(values))}
            numbers = struct.pack(f"{len(values)}i", *itemgetter(*values)(codes))
            return Coded(np.frombuffer(numbers, np.intc), list(codes))
    return values


def first_present(choices: Sequence[Values]) -> Values:
    column = choices[0]
    for later in choices[1:]:
        if where_is(column, ABSENT).any():
            pairs = zip(as_list(column), as_list(later), strict=True)
            column = [second if first is ABSENT else first for first, second in pairs]
    return column


def mapped(values: Values, convert: Converter | None) -> Values:
    if convert is None:
        return values
    if isinstance(values, Coded):
        return Coded(values.codes, list(map(convert, values.distinct)))
    if isinstance(convert, EpochTime) and (times := _times(values, convert.per_second)) is not None:
        return times
    values = as_list(values)
    if set(map(type, values)) <= _REPEATABLE:
        convert = {value: convert(value) for value in set(values)}.__getitem__
    return list(map(convert, values))


def _times(values: Values, per_second: int) -> Values | None:
    """Convert counts since 1970 to datetimes at once, unless any is no integer or out of range."""
    if not isinstance(values, np.ndarray):
        if set(map(type, values)) != {int}:
            return None
        try:
            values = np.frombuffer(struct.pack(f"{len(values)}q", *values), np.int64)
        except struct.error:
            return None
    if values.dtype != np.int64 or not len(values):
        return None
    if values.min() < 0 or int(values.max()) > _LAST_SECOND * per_second:
        return None
    is_coarse = per_second <= MICROS
    micros = values * (MICROS // per_second) if is_coarse else values // (per_second // MICROS)
    return micros.view("datetime64[us]")


def followed(values: Values, path: Path) -> Values:
    """Return what each value has at a path inside it."""
    if isinstance(values, NumberMatrix) and len(path) == 1:
        keys = values.keys or list(map(str, range(values.numbers.shape[1])))
        if path[0] in keys:
            return values.numbers[:, keys.index(path[0])].copy()
    return mapped(values, lambda value: follow(value, path)) if path else values


def scattered(parts: Sequence[tuple[Rows, Values]], size: int, blank: Any = ABSENT) -> Values:
    """Join columns that each have some of the rows, in rising order. Other rows are `blank`."""
    parts = [(rows, values) for rows, values in parts if len(values)]
    if len(parts) == 1 and len(parts[0][1]) == size:
        return parts[0][1]
    coded = [values for _, values in parts if isinstance(values, Coded)]
    if len(coded) == len(parts):
        codes = np.zeros(size, np.int64)
        firsts = accumulate((len(part.distinct) for part in coded), initial=1)
        for (rows, _), part, first in zip(parts, coded, firsts, strict=False):
            codes[rows] = part.codes + first
        return Coded(codes, [blank, *(value for part in coded for value in part.distinct)])
    kind, *others = (_numeric_type(values) for _, values in parts)
    arrays: list[Any] = [getattr(values, "numbers", values) for _, values in parts]
    if kind and all(other == kind for other in others) and sum(map(len, arrays)) == size:
        whole = np.empty((size, *arrays[0].shape[1:]), arrays[0].dtype)
        for (rows, _), array in zip(parts, arrays, strict=True):
            whole[rows] = array
        return (
            NumberMatrix(whole, parts[0][1].keys)
            if isinstance(parts[0][1], NumberMatrix)
            else whole
        )
    objects = np.full(size, blank, object)
    for rows, values in parts:
        objects[rows] = np.fromiter(as_list(values), object, len(values))
    return objects.tolist()  # type: ignore[no-any-return]


def _numeric_type(values: Values) -> object:
    """Return what numeric columns must share to be joined as arrays, or None for other columns."""
    if isinstance(values, NumberMatrix):
        return values.numbers.dtype, values.numbers.shape[1:], values.keys
    return (values.dtype, values.shape[1:]) if isinstance(values, np.ndarray) else None


def records(fields: Mapping[str, Values], size: int) -> list[dict[str, Any]]:
    rows = zip(*map(as_list, fields.values()), strict=True) if fields else [()] * size
    return [dict(zip(fields, row, strict=True)) for row in rows]


def containers(owners: Ints, items: Values, keys: Values | None, size: int) -> Values:
    """Group items into a list for each row, or with `keys` a map. `owners` is each item's row."""
    counts = np.bincount(owners, minlength=size)
    are_numbers = isinstance(items, np.ndarray) and items.dtype == np.float64
    if are_numbers and len(items) and (counts == counts[0]).all():
        numbers = np.reshape(items, (size, -1))
        if keys is None:
            return NumberMatrix(numbers, None)
        if isinstance(keys, Coded) and (grid := _by_key(numbers, keys)):
            return grid
    ends, values = counts.cumsum().tolist(), as_list(items)
    spans = list(map(slice, [0, *ends], ends))
    if keys is None:
        return [values[span] for span in spans]
    names = as_list(keys)
    return [dict(zip(names[span], values[span], strict=True)) for span in spans]


def _by_key(numbers: Any, keys: Coded) -> NumberMatrix | None:
    """Make a matrix with a column for each key, if every row has the same keys in any order."""
    codes = keys.codes.reshape(numbers.shape)
    if not (codes == codes[0]).all():
        order = codes.argsort(axis=1)
        codes, numbers = np.take_along_axis(codes, order, 1), np.take_along_axis(numbers, order, 1)
    names = [keys.distinct[code] for code in codes[0].tolist()]
    is_alike = len(set(names)) == len(names) and (codes == codes[0]).all()
    return NumberMatrix(numbers, names) if is_alike else None
