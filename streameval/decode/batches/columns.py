"""Operations on raw columns that keep them compact.

A column stands for a list of values. It is a list, a numpy array, a `Coded` (dictionary-encoded
values), or a `NumberMatrix` (a matrix whose rows stand for lists or maps of numbers).
"""

import struct
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from operator import itemgetter
from typing import Any

import numpy as np

from streameval.arrays import Bools, Ints, Rows, constant
from streameval.decode.fields import Path, follow
from streameval.decode.schemas.logical_types import MICROS, Converter, EpochTime
from streameval.events.raw import ABSENT, Coded, NumberMatrix, Values

#: Each path has a column, with the value that each message has there.
ByPath = dict[Path, Values]
#: Equal values of these types are interchangeable, unlike 1, 1.0 and True.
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


def as_mask(flags: Iterable[bool]) -> Bools:
    """Make an array of Python's booleans. Going through bytes is faster than `np.fromiter`."""
    return np.frombuffer(bytearray(flags), np.bool_)


def where(values: Values, test: Callable[[Any], bool]) -> Bools:
    if isinstance(values, Coded):
        return where(values.distinct, test).take(values.codes)
    return as_mask(map(test, as_list(values)))


def where_is(values: Values, *markers: object) -> Bools:
    """Return where a column has any of some markers, such as None. No marker is a number."""
    if isinstance(values, Coded):
        return where_is(values.distinct, *markers).take(values.codes)
    wanted = set(markers)
    try:
        # Usually no marker occurs, which is quicker to show than where one does.
        if isinstance(values, np.ndarray | NumberMatrix) or wanted.isdisjoint(values):
            return np.zeros(len(values), np.bool_)
        return where(values, wanted.__contains__)
    except TypeError:  # A list or a map is among the values, and can't be hashed.
        return where(values, markers.__contains__)


def where_all_absent(several: Iterable[Values]) -> Bools:
    first, *others = several
    is_absent = where_is(first, ABSENT)
    for values in others if is_absent.any() else ():
        is_absent &= where_is(values, ABSENT)
    return is_absent


def where_list(values: Values) -> Bools:
    if isinstance(values, NumberMatrix):
        return np.full(len(values), values.keys is None)
    items = values.distinct if isinstance(values, Coded) else values
    if isinstance(items, np.ndarray) or list not in map(type, items):
        return np.zeros(len(values), np.bool_)
    return where(values, list.__instancecheck__)


def coded(values: Values) -> Values:
    """Dictionary-encode a column that is looked at several times. True and 1 become the same."""
    # itemgetter and struct are the fastest way to an array. The first needs two items for a tuple.
    if isinstance(values, list) and len(values) > 1:
        with suppress(TypeError):  # A list or a map is among the values, and can't be hashed.
            codes = {value: code for code, value in enumerate(set(values))}
            numbers = struct.pack(f"{len(values)}i", *itemgetter(*values)(codes))
            return Coded(np.frombuffer(numbers, np.intc), list(codes))
    return values


def first_present(choices: Sequence[Values], missing: tuple[object, ...] = (ABSENT,)) -> Values:
    """Return for each row the value of the first of these columns in which it is not missing."""
    column = choices[0]
    for later in choices[1:]:
        if (is_missing := where_is(column, *missing)).any():
            rows = zip(is_missing.tolist(), as_list(column), as_list(later), strict=True)
            column = [second if is_gap else first for is_gap, first, second in rows]
    return column


def mapped(values: Values, convert: Converter | None) -> Values:
    """Convert each value. Where values repeat, each distinct one is converted once."""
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


def scattered(parts: Iterable[tuple[Rows, Values]], size: int, blank: Any = ABSENT) -> Values:
    """Join parts of a column. Each has its rows in rising order, and other rows are `blank`.

    >>> scattered([(np.array([0, 3]), ["a", "b"]), (np.array([1]), ["c"])], 4, blank=None)
    ['a', 'c', None, 'b']
    """
    pieces: list[tuple[Rows, Any]] = [(rows, values) for rows, values in parts if len(values)]
    is_complete = sum(len(values) for _, values in pieces) == size
    if len(pieces) == 1 and is_complete:
        return pieces[0][1]  # type: ignore[no-any-return]
    if all(isinstance(values, Coded) for _, values in pieces):
        codes, distinct = np.zeros(size, np.int64), [blank]
        for rows, values in pieces:
            codes[rows] = values.codes + len(distinct)
            distinct += values.distinct
        return Coded(codes, distinct)
    _, first = pieces[0]
    kind = _numeric_type(first)
    if kind and is_complete and all(_numeric_type(values) == kind for _, values in pieces):
        is_matrix = isinstance(first, NumberMatrix)
        like = first.numbers if is_matrix else first
        whole = np.empty((size, *like.shape[1:]), like.dtype)
        for rows, values in pieces:
            whole[rows] = values.numbers if is_matrix else values
        return NumberMatrix(whole, first.keys) if is_matrix else whole
    objects = np.full(size, blank, object)
    for rows, values in pieces:
        objects[rows] = np.fromiter(as_list(values), object, len(values))
    return as_list(objects)


def _numeric_type(values: Values) -> object:
    """Return what numeric columns must share to be joined as arrays, or None for other columns."""
    if isinstance(values, NumberMatrix):
        return values.numbers.dtype, values.numbers.shape[1:], values.keys
    return (values.dtype, values.shape[1:]) if isinstance(values, np.ndarray) else None


def as_dicts(fields: Mapping[Any, Values], size: int) -> list[dict[Any, Any]]:
    rows = zip(*map(as_list, fields.values()), strict=True) if fields else [()] * size
    return [dict(zip(fields, row, strict=True)) for row in rows]


def containers(owners: Ints, items: Values, keys: Values | None, size: int) -> Values:
    """Make a list of items for each of `size` rows, or with `keys` a map.

    `owners` has each item's row, in rising order.
    """
    counts = np.bincount(owners, minlength=size)
    are_numbers = isinstance(items, np.ndarray) and items.dtype == np.float64
    if are_numbers and len(items) and (counts == counts[0]).all():
        numbers = np.reshape(items, (size, -1))
        if keys is None:
            return NumberMatrix(numbers, None)
        if isinstance(keys, Coded) and (matrix := _by_key(numbers, keys)):
            return matrix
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
