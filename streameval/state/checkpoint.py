"""Writes the service's state to the rows of a store, and restores it.

The state is a tree of dicts whose root is the `Head`. A `Part` is a large subtree with a version
token. Each part has a row of its own, which is only written when that version has changed.
"""

import zlib
from collections.abc import Callable, Mapping
from itertools import chain
from typing import NamedTuple

import msgspec

from streameval.engine.engine import Engine
from streameval.parts import Part
from streameval.state.format import HEAD, Head, pack, unpack
from streameval.state.migrations import migrated
from streameval.state.store import Store


class Written(NamedTuple):
    """A part that is in the store, with the version that was written."""

    version: object
    #: The parts nested in this one, by the keys of their rows.
    parts: Mapping[str, "Written"]


class Checkpoint:
    """A frozen state. Making it only copies, so that the slow packing can be left to any thread."""

    def __init__(self, head: Head, written: Mapping[str, Written]) -> None:
        """Collect what has changed since `written`, the `parts` of the last checkpoint."""
        self.parts: dict[str, Written] = {}
        self._changed: dict[str, object] = {}
        self._packed: list[tuple[str, bytes]] = []
        #: The keys of the rows to delete, since their parts no longer exist.
        self._gone: list[str] = []
        self._is_first = not written
        self._changed[HEAD] = self._replace_parts(head, (), written, self.parts)
        self._note_gone(written, self.parts)

    def pack_while(self, is_patient: Callable[[], bool]) -> None:
        """Pack rows ahead of `write`. A packed row no longer keeps old tables in memory."""
        while self._changed and is_patient():
            self._packed.append(self._pack_one())

    def write(self, store: Store) -> None:
        rows = chain(self._packed, (self._pack_one() for _ in range(len(self._changed))))
        # The first checkpoint doesn't know which rows are there, so it replaces them all.
        store.write(rows, None if self._is_first else self._gone)

    def _pack_one(self) -> tuple[str, bytes]:
        key, value = self._changed.popitem()
        return key, pack(value)

    def _replace_parts(
        self,
        value: object,
        path: tuple[object, ...],
        before: Mapping[str, Written],
        parts: dict[str, Written],
    ) -> object:
        """Replace each part in a value by the key of its row, and record it in `parts`."""
        if isinstance(value, dict):
            return {k: self._replace_parts(v, (*path, k), before, parts) for k, v in value.items()}
        if not isinstance(value, Part):
            return value
        key = msgspec.json.encode(path).decode()
        parts[key] = written = before.get(key, Written(None, {}))
        if written.version is not value.version:
            inner: dict[str, Written] = {}
            self._changed[key] = self._replace_parts(value.read(), path, written.parts, inner)
            self._note_gone(written.parts, inner)
            parts[key] = Written(value.version, inner)
        return key

    def _note_gone(self, before: Mapping[str, Written], now: Mapping[str, Written]) -> None:
        for key in before.keys() - now.keys():
            self._gone.append(key)
            self._note_gone(before[key].parts, {})


def restore(store: Store, engine: Engine) -> Head | None:
    """Load the saved state into a new engine. Return its head, or None if nothing is saved."""
    version, rows = store.read()
    if not rows:
        return None
    try:
        rows = migrated(rows, version)
        head = unpack(rows[HEAD], Head, rows)
        engine.load(head["engine"], head["time"])
    except KeyError as error:
        raise store.unusable(f"its part {error} is missing") from None
    except (zlib.error, ValueError, TypeError, IndexError) as error:
        raise store.unusable(error) from None
    return head
