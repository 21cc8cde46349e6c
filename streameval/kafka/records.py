"""A batch of Kafka records, from either client library."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from streameval.arrays import Floats, Ints, constant, groups

Headers = dict[str, bytes | None]


@dataclass(frozen=True)
class Getters:
    """Functions that read the parts of a library's message objects, so that none is copied."""

    value: Callable[[Any], bytes | None]
    key: Callable[[Any], bytes | None]
    headers: Callable[[Any], Any]
    partition: Callable[[Any], int]
    offset: Callable[[Any], int]
    #: This takes a whole list, and gives milliseconds, which are negative where there is no time.
    times: Callable[[Sequence[Any]], Sequence[int]]


@dataclass(frozen=True)
class Records:
    """The messages that one poll returned for one topic, with their parts as columns."""

    topic: str
    messages: Sequence[Any]
    get: Getters

    @cached_property
    def values(self) -> list[bytes | None]:
        return list(map(self.get.value, self.messages))

    @cached_property
    def lengths(self) -> Ints:
        """The length of each value, in bytes."""
        values: Any = self.values
        try:
            return np.fromiter(map(len, values), np.int64, len(values))
        except TypeError:  # A tombstone's value is None.
            return np.fromiter((len(value or b"") for value in values), np.int64, len(values))

    @property
    def size(self) -> int:
        return int(self.lengths.sum())

    @property
    def has_headers(self) -> bool:
        return any(map(self.get.headers, self.messages))

    @cached_property
    def timestamps(self) -> Ints:
        """Each record's time in epoch milliseconds. It is negative where a record has none."""
        return np.fromiter(self.get.times(self.messages), np.int64, len(self.messages))

    def times(self) -> Floats:
        """Return each record's time in epoch seconds, or NaN where it has none."""
        return np.where(self.timestamps < 0, np.nan, self.timestamps / 1000)

    @cached_property
    def partitions(self) -> Ints:
        numbers = np.fromiter(map(self.get.partition, self.messages), np.int32, len(self.messages))
        is_constant = len(numbers) and (numbers == numbers[0]).all()
        return constant(numbers[0], len(numbers)) if is_constant else numbers

    def offsets(self) -> Ints:
        """Return each record's offset. Asking each message is slow, so it is done only for gaps."""
        offsets = np.empty(len(self.messages), np.int64)
        indices = np.arange(len(offsets))
        for _, rows in groups(self.partitions):
            members = indices[rows]
            first, last = (self.get.offset(self.messages[row]) for row in (members[0], members[-1]))
            if last - first + 1 == len(members):
                offsets[rows] = np.arange(first, last + 1)
            else:
                offsets[rows] = [self.get.offset(self.messages[row]) for row in members.tolist()]
        return offsets

    def key(self, index: int) -> bytes | None:
        return self.get.key(self.messages[index])

    def headers(self, index: int) -> Headers:
        """Return a record's headers. The last of each name counts, as in Kafka's clients."""
        return dict(self.get.headers(self.messages[index]) or ())

    def place(self, index: int) -> tuple[int, int]:
        """Return the partition and offset of one record."""
        message = self.messages[index]
        return self.get.partition(message), self.get.offset(message)
