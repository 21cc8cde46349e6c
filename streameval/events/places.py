"""Marks each event with its *place*: a number that tells which row or message it came from.

Counting reads only a few fields of an event. With its place, which follows it through sorting and
through a join, a second reading of the input can fetch the whole event.
"""

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from streameval.arrays import Array, Ints
from streameval.errors import UsageError
from streameval.events.raw import Attribute, RawColumns

#: The attributes with the place of a prediction, and of a label that came apart from it. No segment
#: can have these names.
PLACE, LABEL_PLACE = Attribute("\0place", ""), Attribute("\0label", "")
NOWHERE = -1
#: From the highest bits on, a place has a source, a message in it, and an event in that message.
_SOURCE_BITS, _MESSAGE_BITS, _EVENT_BITS = 14, 32, 17


class WholeRow(NamedTuple):
    """An event with all its keys, as it was written."""

    fields: dict[str, Any]
    #: Where it is: `file` and `row`, or `topic`, `partition` and `offset`.
    source: dict[str, Any]
    #: By the name of each field that counting reads, such as `truth`, its path in `fields`.
    paths: dict[str, tuple[str, ...]]
    #: Whether it is from a table of text, in which a number looks like any other cell.
    is_text: bool = False


class Places:
    """Numbers the sources of one input: its files, or its topics' partitions."""

    def __init__(self) -> None:
        self._numbers: dict[Hashable, int] = {}

    def number(self, source: Hashable) -> int:
        if (number := self._numbers.setdefault(source, len(self._numbers))) >> _SOURCE_BITS:
            raise UsageError(f"read up to {1 << _SOURCE_BITS:,} files or partitions at once")
        return number


def places_of(sources: Ints | int, messages: Ints) -> Ints:
    """Give each row's place, from its source's number and its message's line or offset.

    The events of one message must follow each other.

    >>> places_of(0, np.array([1, 2, 2])).tolist() == [1 << 17, 2 << 17, (2 << 17) + 1]
    True
    """
    message = np.int64(sources) << _MESSAGE_BITS | messages.astype(np.int64) % (1 << _MESSAGE_BITS)
    rows = np.arange(len(message))
    firsts = np.maximum.accumulate(np.where(np.diff(message, prepend=NOWHERE) != 0, rows, 0))
    places: Ints = message << _EVENT_BITS | rows - firsts
    return places


def source_of(places: Ints) -> Ints:
    return places >> _MESSAGE_BITS + _EVENT_BITS


def mark(raw: RawColumns, places: Ints, has_predictions: bool) -> None:
    raw.columns[PLACE if has_predictions else LABEL_PLACE] = places


def shuffled(places: Ints, salt: np.uint64) -> Array:
    """Give each place a random number of its own, by the mixing function of SplitMix64."""
    bits = places.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15) + salt
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
        bits = (bits ^ bits >> np.uint64(shift)) * np.uint64(factor)
    return bits
