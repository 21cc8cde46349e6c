"""What every stateful class has in common: it can `dump` itself as plain values, and `load` them.

A dump is dictionaries, lists, text, numbers and arrays, and a `TypedDict` whose name starts with
`Saved` says which. Any change to one needs a new `VERSION` in `state/format.py`, and a migration.
"""

import weakref
import zlib
from collections.abc import Callable
from typing import Generic, TypeVar

T = TypeVar("T")


class Part(Generic[T]):
    """A large piece of a dump, copied only on demand, so a checkpoint can skip it if unchanged."""

    def __init__(self, version: object, read: Callable[[], T]) -> None:
        #: A token that stays the same object for as long as the piece doesn't change.
        self.version = version
        #: Returns the piece. Call it before its owner changes again.
        self.read = read

    @classmethod
    def of_immutable(cls, value: T) -> "Part[T]":
        """Make a part of a value that is replaced and never changed."""
        # Python has one weak reference for each object, and it keeps no outdated value in memory.
        return cls(weakref.ref(value), lambda: value)


def checksum(settings: object) -> int:
    """Return a checksum of how some settings print. It is stored, so their form must not change."""
    return zlib.crc32(ascii(settings).encode())
