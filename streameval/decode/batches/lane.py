"""A lane reads the messages of one layout, and leaves the others."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from streameval.arrays import Bools, Ints
from streameval.decode.batches.recipe import Rows
from streameval.events.raw import RawColumns


class Taken(NamedTuple):
    """Origins and `left` are places among the values that the lane was given."""

    raw: RawColumns
    left: Ints


#: One attempt at some values, given with their lengths. A value that is None fits none.
Pass = Callable[[Sequence[Any], Ints], Taken]


def nothing_taken(size: int) -> Taken:
    return Taken(RawColumns({}, np.zeros(0, np.int64)), np.arange(size))


def taken(rows: Rows, has_row: Bools) -> Taken:
    """`has_row` tells the values that the rows are for."""
    raw = RawColumns(rows.columns, np.flatnonzero(has_row))
    is_left = ~has_row
    if (is_no_event := rows.is_ignored | rows.is_unsure).any():
        is_left[raw.origins[rows.is_unsure]] = True
        raw.ignored = raw.origins[rows.is_ignored & ~rows.is_unsure].tolist()
        raw = raw.take(np.flatnonzero(~is_no_event))
    return Taken(raw, np.flatnonzero(is_left))
