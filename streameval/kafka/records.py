"""Kafka records of one topic, from either client."""

import struct
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from streameval.arrays import Floats, Ints, constant, groups

Headers = dict[str, bytes | None]


@dataclass(frozen=True)
class Getters:
    """How to get at the parts of a client's own message objects, which are never copied."""

    value: Callable[[Any], bytes | None]
    key: Callable[[Any], bytes | None]
    headers: Callable[[Any], Any]
    partition: Callable[[Any], int]
    offset: Callable[[Any], int]
    #: For a whole list, in milliseconds; negative where a record has no time.
    times: Callable[[Sequence[Any]], Sequence[int]]


@dataclass(frozen=True)
class Records:
    topic: str
    messages: Sequence[Any]
    get: Getters

    @cached_property
    def values(self) -> list[bytes | None]:
        return list(map(self.get.value, self.messages))

    @cached_property
    def lengths(self) -> Ints:
        """Of the values, in bytes."""
        values: Any = self.values
        try:
            return _numbers(map(len, values), len(values))
        except TypeError:
            return _numbers((len(own or b"") for own in values), len(values))

    @property
    def size(self) -> int:
        return int(self.lengths.sum())

    @property
    def has_headers(self) -> bool:
        return any(map(self.get.headers, self.messages))

    @cached_property
    def timestamps(self) -> Ints:
        """In milliseconds, and negative where a record has none."""
        return _numbers(self.get.times(self.messages), len(self.messages))

    def times(self) -> Floats:
        """Epoch seconds; NaN where a record has none."""
        return np.where(self.timestamps < 0, np.nan, self.timestamps / 1000)

    @cached_property
    def partitions(self) -> Ints:
        numbers = _numbers(map(self.get.partition, self.messages), len(self.messages))
        return constant(numbers[0], len(numbers)) if (numbers == numbers[0]).all() else numbers

    def offsets(self) -> Ints:
        """Asking each message takes long, so it is done only where a partition has gaps."""
        offsets, offset_of = np.empty(len(self.messages), np.int64), self.get.offset
        indices = np.arange(len(offsets))
        for _, rows in groups(self.partitions):
            own = indices[rows]
            first, last = offset_of(self.messages[own[0]]), offset_of(self.messages[own[-1]])
            if last - first + 1 == len(own):
                offsets[rows] = np.arange(first, last + 1)
            else:
                offsets[rows] = [offset_of(self.messages[row]) for row in own.tolist()]
        return offsets

    def key(self, index: int) -> bytes | None:
        return self.get.key(self.messages[index])

    def headers(self, index: int) -> Headers:
        """The last header of each name, as Kafka's own clients take it."""
        return dict(self.get.headers(self.messages[index]) or ())

    def place(self, index: int) -> tuple[int, int]:
        """The partition and offset of one record."""
        message = self.messages[index]
        return self.get.partition(message), self.get.offset(message)


def _numbers(numbers: Iterable[int], count: int) -> Ints:
    """Faster than numpy's own ways."""
    return np.frombuffer(struct.pack(f"{count}q", *numbers), np.int64)
