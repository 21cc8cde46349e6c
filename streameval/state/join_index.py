"""An in-memory index from the hash of an id to the positions of its entries in the join's store.

An *entry* is a stored prediction or label, and is *current* until it is replaced or removed. The
index takes nine bytes for each entry, and is rebuilt at start-up.
"""

import numpy as np
from numpy.typing import NDArray

from streameval.arrays import Array, Ints, distinct, groups
from streameval.state.join_format import RUN

#: The mask of the low bits that hold an entry's offset within its `Run`.
_OFFSET = RUN - 1
#: The first 20 bits of a hash choose a byte of a run's Bloom filter, and the next 3 a bit there.
_BYTE_SHIFT, _BIT_SHIFT = 44, 41
#: An array in `Run.parts` that is longer than this is merged no further while its run fills.
_LARGE = RUN // 8
#: For fewer hashes than this, numpy's own binary search is quicker than `_search`'s.
_MANY_HASHES = 400


class Run:
    """The index of `RUN` consecutive positions, as sorted arrays that are merged over time."""

    def __init__(self) -> None:
        #: A bit for each position, in the order of `np.packbits`, that is set while it is current.
        self.current = np.zeros(RUN // 8, np.uint8)
        #: Whether `current` has changed since it was stored.
        self.changed = False
        #: Sorted arrays of hashes, each with its entry's offset in the run in its low bits.
        self.parts: list[Ints] = []
        #: A Bloom filter, which spares seven in eight searches for hashes that the run lacks.
        self.bloom = np.zeros(1 << (64 - _BYTE_SHIFT), np.uint8)

    def mark(self, offsets: Ints, is_current: bool) -> None:
        at, bits = _current_bits(offsets)
        if is_current:
            np.bitwise_or.at(self.current, at, bits)
        else:
            np.bitwise_and.at(self.current, at, ~bits)
        self.changed = True

    def add(self, hashes: Ints) -> None:
        parts = self.parts
        parts.append(np.sort(hashes))
        np.bitwise_or.at(self.bloom, *_bloom_bits(parts[-1]))
        while len(parts) > 1 and len(parts[-2]) <= min(4 * len(parts[-1]), _LARGE):
            self.merge(2)

    def merge(self, count: int) -> None:
        """Merge the last `count` parts into one, without the entries that are no longer current."""
        hashes = np.concatenate(self.parts[-count:])
        is_current = np.unpackbits(self.current)
        if np.count_nonzero(is_current) < sum(map(len, self.parts)):
            hashes = hashes.compress(is_current.take(hashes & _OFFSET))
        hashes.sort()
        self.parts[-count:] = [hashes]

    def find(self, wanted: Ints) -> list[Ints]:
        """Return the offsets of the current entries that have these hashes."""
        found = []
        for part in filter(len, self.parts):
            hashes, at = wanted, _search(part, wanted)
            while len(hashes):  # equal hashes are neighbours, so step on until they differ
                there = part.take(at, mode="clip")
                hit = ((there & ~_OFFSET) == hashes) & (at < len(part))
                hashes, at, offsets = hashes[hit], at[hit] + 1, there[hit] & _OFFSET
                byte, bits = _current_bits(offsets)
                found.append(offsets[self.current[byte] & bits > 0])
        return found


def _search(part: Ints, wanted: Ints) -> Ints:
    """Do as `searchsorted`, but advance all searches together, so their cache misses overlap."""
    if len(wanted) < _MANY_HASHES:
        return part.searchsorted(wanted)
    at, left = np.zeros(len(wanted), np.int64), len(part)
    while half := left // 2:
        at += half * (part[half - 1 :].take(at) < wanted)
        left -= half
    at += part.take(at) < wanted
    return at


def _current_bits(offsets: Ints) -> tuple[Ints, Array]:
    """Return the byte and the bit of each offset in `Run.current`."""
    return offsets >> 3, np.uint8(128) >> (offsets.astype(np.uint8) & 7)


def _bloom_bits(hashes: Ints) -> tuple[Ints, Array]:
    """Return the byte and the bit of each hash in a Bloom filter."""
    at = (hashes.view(np.uint64) >> _BYTE_SHIFT).view(np.int64)
    return at, np.uint8(1) << ((hashes >> _BIT_SHIFT).astype(np.uint8) & 7)


class EntryIndex:
    """Finds the positions of an id's entries, and knows which positions are current."""

    def __init__(self) -> None:
        self.runs: dict[int, Run] = {}

    def add(self, keys: Ints, positions: Ints) -> None:
        for number, rows in groups(positions // RUN):
            if (full := self.runs.get(number - 1)) and full.parts[1:]:
                full.merge(len(full.parts))
            self.runs[number].add((keys[rows, 0] & ~_OFFSET) | (positions[rows] & _OFFSET))

    def mark(self, positions: Ints, current: bool) -> None:
        for number, rows in groups(positions // RUN):
            run = self.runs[number] = self.runs.get(number) or Run()
            run.mark(positions[rows] & _OFFSET, current)

    def current(self, start: int, count: int) -> NDArray[np.bool_]:
        """Tell which of `count` positions are current. They must lie within one run."""
        if not (run := self.runs.get(start // RUN)):
            return np.zeros(count, np.bool_)
        byte, bit = divmod(start & _OFFSET, 8)
        return np.unpackbits(run.current[byte:], count=bit + count)[bit:].view(np.bool_)

    def find(self, keys: Ints) -> Ints:
        """Return the sorted positions of these keys, and rarely of one with the same high bits."""
        hashes, found = distinct(keys[:, 0] & ~_OFFSET), [np.zeros(0, np.int64)]
        at, bits = _bloom_bits(hashes)
        for number, run in self.runs.items():
            wanted = hashes.compress((run.bloom.take(at) & bits) > 0)
            found += [number * RUN + offsets for offsets in run.find(wanted)]
        return np.sort(np.concatenate(found))

    def tidy(self) -> None:
        """Drop empty runs, and merge the parts of those that are full or a quarter stale."""
        newest = max(self.runs, default=0)
        for number, run in list(self.runs.items()):
            if not (count := np.count_nonzero(np.unpackbits(run.current))):
                del self.runs[number]
            elif (number < newest and run.parts[1:]) or count < 0.75 * sum(map(len, run.parts)):
                run.merge(len(run.parts))
