"""Caches the join's waiting predictions and labels, so that matching them needs no disk read.

An *entry* is one stored prediction or label, and a *block* is a fixed number of consecutive entries
in one SQLite row. *Extras* are optional fields, such as a score. The store never changes an entry,
so the cache is never saved or out of date, and may be emptied at any time.
"""

import sys
from collections.abc import Collection, Sequence
from itertools import repeat

import numpy as np

from streameval.arrays import Bools, Ints, numbered
from streameval.events.raw import Vocabulary
from streameval.join.entries import Entries, new_texts, recoded
from streameval.join.spec import MAX_CACHE_BYTES

#: A cached entry without its extras. `model` and `label` are codes in `_names`. `label` is the
#: prediction or the truth, or 0 if the entry is already matched.
_ENTRY = np.dtype([("keys", "i8", 2), ("time", "f8"), ("model", "u2"), ("label", "u2")])
#: The memory for one name in `_names`.
_NAME_BYTES = 300
#: A block may be evicted after this many calls of `find` without it. With plain LRU, labels that
#: range over more blocks than fit would evict each block just before its next use.
_IDLE_SEARCHES = 8
#: The cache fills this share of its limit, so that a limit that wavers doesn't empty it each time.
_FILL = 0.95


class BlockCache:
    """A cache of blocks within a limit of bytes. Each block takes a slot of `block` entries."""

    def __init__(self, block: int) -> None:
        self._block, self._slot_bytes = block, block * _ENTRY.itemsize
        self._limit = 0.0
        self._searches = 0
        #: The blocks that may be evicted. Each search works them out at most once.
        self._idle: list[int] | None = None
        self._clear()

    @property
    def nbytes(self) -> int:
        slots = self._slot_bytes * (len(self._slots) + len(self._free))
        return slots + self._extras_bytes + _NAME_BYTES * (len(self._names.names) - 1)

    @property
    def blocks(self) -> Collection[int]:
        return self._slots.keys()

    def limit(self, nbytes: float) -> None:
        self._limit = min(nbytes, MAX_CACHE_BYTES)
        if self.nbytes > self._limit:
            self._clear()

    def find(self, positions: Ints, texts: Vocabulary) -> tuple[Entries, Bools]:
        """Return the entries at these sorted positions, and which are missing and left blank."""
        self._searches += 1
        self._idle = None
        if not self._slots:
            blank = Entries.blank(np.zeros((len(positions), 2), np.int64))
            return blank, np.ones(len(positions), np.bool_)
        numbers, offsets = np.divmod(positions, self._block)
        starts = np.flatnonzero(np.diff(numbers, prepend=-1))  # look up each block only once
        slots = np.fromiter(map(self._slots.get, numbers[starts].tolist(), repeat(-1)), np.int64)
        self._needed_at[slots[slots >= 0]] = self._searches
        slots = slots.repeat(np.diff(starts, append=len(numbers)))
        cached = self._entries.ravel().take(slots * self._block + offsets, mode="clip")
        is_missing = (slots < 0) | (cached["label"] == 0)
        cached[is_missing] = 0

        entries = Entries.blank(cached["keys"].copy())
        entries.time[:] = cached["time"]
        model, label = (
            recoded(cached[key], self._names.names, texts) for key in ("model", "label")
        )
        _set_sides(entries.prediction, entries.truth, model, label)
        entries.model[:] = model
        if self._extras:
            rows = zip(numbers.tolist(), offsets.tolist(), cached["label"].tolist(), strict=True)
            extras = [
                self._extras[number][0][offset] if is_held and number in self._extras else ""
                for number, offset, is_held in rows
            ]
            _set_sides(entries.prediction_extra, entries.truth_extra, model, texts.encode(extras))
        return entries, is_missing

    def offer(self, number: int, block: Entries, names: Sequence[str]) -> None:
        """Cache a block if there is room. `names` are what its codes stand for."""
        self.discard(number)
        if self._names.crowded:
            self._clear()
        if not self._free:  # reuse an idle block's slot before growing the cache
            self._evict()
        if not self._make_room(0):
            return
        waits = np.isnan(block.number)
        # A waiting entry has a prediction or a truth, and 0 for the other, so the sum is its code.
        sides = np.where(waits, [block.model, block.prediction + block.truth], 0)
        extras = np.where(waits, block.prediction_extra + block.truth_extra, 0)
        used, which = numbered(sides.ravel(), len(names))
        used_names = [names[code] for code in used.tolist()]
        extras_bytes = 8 * len(block) + sum(map(sys.getsizeof, names)) if extras.any() else 0
        if not self._make_room(extras_bytes + _NAME_BYTES * len(used_names)):
            return
        slot = self._take_slot(number)
        entries = self._entries[slot]
        entries["label"][len(block) :] = 0
        entries = entries[: len(block)]
        entries["keys"], entries["time"] = block.keys, block.time
        codes = self._names.encode(used_names).take(which)
        entries["model"], entries["label"] = codes.reshape(sides.shape)
        if extras_bytes:
            self._extras[number] = [names[code] for code in extras.tolist()], extras_bytes
            self._extras_bytes += extras_bytes

    def discard(self, number: int) -> None:
        if number not in self._slots:
            return
        self._free.append(self._slots.pop(number))
        self._extras_bytes -= self._extras.pop(number, ((), 0))[1]
        if not self._slots:
            self._clear()

    def _clear(self) -> None:
        #: Shape (slots, entries in a block).
        self._entries = np.empty((0, self._block), _ENTRY)
        #: By block number: its slot, and (each entry's extras as JSON, their total bytes).
        self._slots: dict[int, int] = {}
        self._extras: dict[int, tuple[list[str], int]] = {}
        self._extras_bytes = 0
        self._free: list[int] = []
        self._names = new_texts()
        #: By slot, the last search that has needed it.
        self._needed_at = np.zeros(0, np.int64)

    def _make_room(self, nbytes: int) -> bool:
        """Evict until a slot and `nbytes` more fit in the limit, and tell whether they do."""
        room = _FILL * self._limit - nbytes
        while self.nbytes + (0 if self._free else self._slot_bytes) > room:
            if not self._evict():
                return False
        return True

    def _evict(self) -> bool:
        """Evict the oldest idle block, and tell whether there was one."""
        if self._idle is None:
            since, needed_at = self._searches - _IDLE_SEARCHES, self._needed_at.item
            idle = (number for number, slot in self._slots.items() if needed_at(slot) <= since)
            self._idle = sorted(idle, reverse=True)
        if not self._idle:
            return False
        self.discard(self._idle.pop())
        return True

    def _take_slot(self, number: int) -> int:
        if not len(self._entries):  # only what is written to takes memory
            self._entries = np.empty((MAX_CACHE_BYTES // self._slot_bytes, self._block), _ENTRY)
            self._needed_at = np.zeros(len(self._entries), np.int64)
        slot = self._slots[number] = self._free.pop() if self._free else len(self._slots)
        self._needed_at[slot] = self._searches
        return slot


def _set_sides(of_predictions: Ints, of_labels: Ints, model: Ints, codes: Ints) -> None:
    """Write each code to the first column if its entry is a prediction, or else to the second."""
    of_predictions[:] = np.where(model > 0, codes, 0)
    of_labels[:] = np.where(model > 0, 0, codes)
