"""Type aliases for numpy's arrays, and a few operations that numpy lacks or does slowly."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Floats = NDArray[np.float64]
Ints = NDArray[np.signedinteger[Any]]
Bools = NDArray[np.bool_]
Objects = NDArray[np.object_]
#: A float, or an array of floats where several windows or segments are computed at once.
Numbers = Any
#: A choice of rows: a slice, their indices, or a mask.
Rows = slice | Array
#: numpy's stable sort merges sorted runs, and is the quicker one up to this many of them.
_FEW_RUNS = 64


def groups(keys: Ints) -> Iterator[tuple[int, Rows]]:
    """Yield each distinct key, in rising order, with its rows in their own order."""
    if not len(keys):
        return
    # A stride of 0 means a column from `constant`.
    if keys.strides == (0,):
        yield int(keys[0]), slice(None)
        return
    order = None
    if (keys[1:] < keys[:-1]).any():
        offsets = keys - keys.min()
        # numpy sorts small integer types by radix, in linear time.
        order = np.argsort(offsets.astype(np.min_scalar_type(offsets.max())), kind="stable")
        keys = keys[order]
    ends = [*(np.flatnonzero(keys[1:] != keys[:-1]) + 1).tolist(), len(keys)]
    for start, end in zip([0, *ends], ends, strict=False):
        yield int(keys[start]), slice(start, end) if order is None else order[start:end]


def constant(value: int, size: int) -> Ints:
    """Return a read-only column of one number, which takes no memory."""
    return np.ndarray((size,), np.int32, np.int32(value).tobytes(), strides=(0,))


def distinct(values: Ints) -> Ints:
    """Return the distinct values, sorted. `np.unique` hashes first, which takes far longer."""
    values = np.sort(values)
    return values.compress(np.append(True, values[1:] != values[:-1])[: len(values)])


def numbered(values: Ints, limit: int) -> tuple[Ints, Ints]:
    """Do as `np.unique` with `return_inverse` does, but faster, for values in `range(limit)`."""
    if limit > 4 * len(values):
        used = distinct(values)
        return used, used.searchsorted(values)
    values, is_used = values.astype(np.intp, copy=False), np.zeros(limit, np.bool_)
    is_used[values] = True
    return np.flatnonzero(is_used), (is_used.cumsum() - 1).take(values)


def stable_order(values: Floats) -> Ints:
    """Do as a stable `argsort` does, but several times as fast on unsorted values."""
    if np.count_nonzero(values[1:] < values[:-1]) <= _FEW_RUNS:
        return values.argsort(kind="stable")
    order = values.argsort()
    # Equal values share a rank. Sorting (rank, row), packed in 64 bits, keeps ties in row order.
    ranks = np.append(0, (np.diff(values.take(order)) != 0).cumsum())
    stable: Ints = np.sort((ranks << 32) | order) & (2**32 - 1)
    return stable


def padded(array: Floats | None, shape: tuple[int, ...]) -> Floats:
    """Return the array with zeros added wherever it is smaller than `shape`."""
    if array is None:
        return np.zeros(shape)
    if shape != array.shape:
        shape = tuple(map(max, array.shape, shape))
    if shape == array.shape:
        return array
    larger = np.zeros(shape)
    larger[tuple(map(slice, array.shape))] = array
    return larger


def numbers(result: Any) -> Numbers:
    """Turn a numpy scalar into a float, and leave an array as it is."""
    return result if np.ndim(result) else float(result)


def ratio(part: Floats, whole: Floats) -> Floats:
    """Divide, and give NaN, never 0, where the divisor is 0."""
    result: Floats = np.divide(part, whole, out=np.full(np.shape(part), np.nan), where=whole > 0)
    return result
