"""From a raw column of sets to the raw tags in them."""

import math
import struct
from collections.abc import Mapping
from contextlib import suppress
from functools import reduce
from numbers import Real
from operator import iadd
from typing import Any, NamedTuple

import numpy as np

from streameval.arrays import Ints
from streameval.errors import RejectError
from streameval.events.labels import is_missing, type_error
from streameval.events.raw import Coded, Grid, Values
from streameval.events.tags.text import parsed

#: What is a set to a model that isn't known yet.
SET_TYPES = (list, tuple, set, frozenset)


class RawSets(NamedTuple):
    sizes: Ints
    #: Those of the first row, then those of the second, and so on.
    tags: Values
    #: The rows that have no set: why, or None if they are blank.
    lacking: dict[int, RejectError | None]


def raw_sets(values: Values, delimiter: str | None) -> RawSets:
    if isinstance(values, Grid) and values.keys and are_indicators(values.numbers):
        places = np.flatnonzero(values.numbers)
        rows, columns = np.divmod(places, len(values.keys))
        return RawSets(np.bincount(rows, minlength=len(values)), Coded(columns, values.keys), {})
    if isinstance(values, Coded):
        values = list(Coded(values.codes, [_tags(own, delimiter) for own in values.distinct]))
    else:
        with suppress(TypeError):  # not all of them are lists
            return _of_lists(values, {})
        values = [_tags(own, delimiter) for own in values]
    lacking = {row: own for row, own in enumerate(values) if type(own) is not list}
    return _of_lists([own if type(own) is list else [] for own in values], lacking)


def _of_lists(lists: Values, lacking: dict[int, RejectError | None]) -> RawSets:
    # Each of these is about twice as fast as numpy's and itertools' own way.
    sizes = np.frombuffer(struct.pack(f"{len(lists)}q", *map(list.__len__, lists)), np.int64)
    return RawSets(sizes, reduce(iadd, lists, list[Any]()), lacking)


def are_indicators(matrix: Any) -> bool:
    kind = matrix.dtype.kind
    return bool(kind == "b" or (kind in "iuf" and ((matrix == 0) | (matrix == 1)).all()))


def _tags(value: Any, delimiter: str | None) -> list[Any] | RejectError | None:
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
        return _marked(value)
    is_blank = is_missing(value) or (isinstance(value, float) and math.isnan(value))
    return None if is_blank else [value]


def _marked(flags: Mapping[Any, Any]) -> list[Any] | RejectError:
    """Of a map that tells for each tag whether the event has it."""
    if not all(isinstance(own, Real | np.bool_) for own in flags.values()):
        return type_error(dict(flags), "a list of tags")
    if not all(own in (0, 1) for own in flags.values()):
        detail = "has scores, not tags; name it with --score-field, and give a --threshold"
        return RejectError("invalid_label", detail)
    return [tag for tag, flag in flags.items() if flag]
