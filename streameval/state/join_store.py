"""Keeps a join's predictions and labels in SQLite. Only a checkpoint commits, with the counts.

An *entry* is one prediction or label, and is *current* until it is replaced or removed. A *block*
is one SQLite row of `BLOCK` entries, and a *run* is a bitmap of which entries are current. A
`Queue` orders entries by when they are *due* for a default label, for expiry or for eviction.
"""

import heapq
import math
import sqlite3
import sys
from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np

from streameval.arrays import Ints, groups
from streameval.events.raw import Vocabulary
from streameval.join.entries import Entries, Queue, new_texts
from streameval.state import join_format as form
from streameval.state.join_cache import BlockCache
from streameval.state.join_format import BLOCK
from streameval.state.join_index import EntryIndex, Run
from streameval.state.store import PAGE_SIZE

#: One call reads at most this many blocks of a queue, which bounds its time and memory.
_BLOCKS_AT_ONCE = 32


def temporary_database() -> sqlite3.Connection:
    """Open a database on disk that is gone with the process, however that ends."""
    connection = sqlite3.connect("", check_same_thread=False)
    connection.executescript(f"PRAGMA page_size = {PAGE_SIZE}; PRAGMA journal_mode = OFF")
    return connection


class SqliteEntryStore:
    """Appends entries in blocks, and finds them by id. `EntryStore` describes each method."""

    pack_extras = staticmethod(form.pack_extras)
    unpack_extras = staticmethod(form.unpack_extras)

    def __init__(self, connection: sqlite3.Connection, name: str = "") -> None:
        self.name, self._prefix = name, form.prefix_of(name)
        self.size = 0
        self.waiting: Ints = np.zeros(2, np.int64)
        self.end = 0
        self.cache = BlockCache(BLOCK)
        self.database, self._index = connection, EntryIndex()
        #: By queue and block, a time before which none of the block's entries is due.
        self._first_due: dict[Queue, dict[int, float]] = {queue: {} for queue in Queue}
        if not connection.in_transaction:
            connection.execute("BEGIN")
        for statement in form.SCHEMA:
            connection.execute(statement.format(self._prefix))
        (self._salt,) = connection.execute(f"SELECT salt FROM {self._prefix}_salt").fetchone()
        for number, bits in connection.execute(f"SELECT * FROM {self._prefix}_runs"):
            run = self._index.runs[number] = Run()
            run.current[:] = np.frombuffer(form.checked(bits), np.uint8)
        blocks = connection.execute(f"SELECT * FROM {self._prefix}_blocks ORDER BY number")
        for number, data in blocks:
            block = form.unpack_block(data)[0]
            rows = np.flatnonzero(self._index.current(number * BLOCK, len(block)))
            self.end = number * BLOCK + len(block)
            current = block[rows]
            self._index.add(current.keys, number * BLOCK + rows)
            for queue, times in self._first_due.items():
                times[number] = current.due_times(queue).min(initial=math.inf)
            if not len(current):  # so that the next expiry deletes the block
                self._first_due[Queue.EXPIRY][number] = -math.inf
            self._count(current, 1)

    def limit_cache(self, nbytes: float) -> None:
        self.cache.limit(nbytes)

    def keys_of(self, ids: Sequence[str]) -> Ints:
        return form.keys_of(ids, self._salt)

    def find(self, keys: Ints, texts: Vocabulary) -> tuple[Entries, Ints]:
        positions = self._index.find(keys)
        if not len(positions):
            return Entries.joined([]), positions
        entries, is_missing = self.cache.find(positions, texts)
        if len(missing := np.flatnonzero(is_missing)):
            entries.put(missing, Entries.joined(list(self._read(positions[missing], texts))))
        return entries, positions

    def append(self, entries: Entries, texts: Vocabulary) -> None:
        if self.end // BLOCK not in self._first_due[Queue.EXPIRY]:
            self.end += -self.end % BLOCK  # the last block was deleted, so begin a new one
        positions = self.end + np.arange(len(entries))
        self._note_due_times(positions, entries)
        for number, rows in groups(positions // BLOCK):
            block = entries[rows]
            if earlier := positions[rows][0] % BLOCK:
                stored, names = self._block(number)
                block = Entries.joined([_recoded(stored[:earlier], names, texts), block])
            row = number, form.pack_block(block, texts)
            self.database.execute(f"REPLACE INTO {self._prefix}_blocks VALUES (?, ?)", row)
        self._index.mark(positions, True)
        self._index.add(entries.keys, positions)
        self._count(entries, 1)
        self.end += len(entries)

    def remove(self, entries: Entries, positions: Ints) -> None:
        self._index.mark(positions, False)
        self._count(entries, -1)

    def unlabelled(self, until: float) -> tuple[Ints, float]:
        blocks, until = self._due_blocks(Queue.DEFAULT, until, math.inf)
        keys = [np.zeros((0, 2), np.int64)]
        for number in blocks:
            entries, _ = self._current(number)
            times = entries.due_times(Queue.DEFAULT)
            is_due = entries.awaits_label & (times <= until)
            keys.append(entries.keys[is_due])
            self._first_due[Queue.DEFAULT][number] = times[~is_due].min(initial=math.inf)
        return np.concatenate(keys), until

    def take(
        self, queue: Queue, until: float, end: float, most: float, texts: Vocabulary | None = None
    ) -> Entries | None:
        blocks, sure_until = self._due_blocks(queue, until, end)
        if not blocks:
            return None
        parts, positions_by_block = zip(*(self._current(n, texts) for n in blocks), strict=True)
        entries, positions = Entries.joined(parts), np.concatenate(positions_by_block)
        times = entries.due_times(queue)
        if most < math.inf:
            until = sure_until  # past this time, unread blocks may hold older entries
        rows = np.flatnonzero((times <= until) & (positions < end))
        rows = rows[times[rows].argsort(kind="stable")][: int(min(most, len(rows)))]
        self.remove(taken := entries[rows], positions[rows])
        times[rows] = math.inf
        ends = np.cumsum([len(part) for part in parts])
        for number, block_times in zip(blocks, np.split(times, ends[:-1]), strict=True):
            self._first_due[queue][number] = block_times.min(initial=math.inf)
            if not self._index.current(number * BLOCK, BLOCK).any():
                self._delete(number)
        return taken if len(taken) or len(blocks) == _BLOCKS_AT_ONCE else None

    def compact(self, most: float) -> None:
        blocks = self._first_due[Queue.EXPIRY]  # its keys are in rising order
        while blocks and self.end - (next(iter(blocks)) + _BLOCKS_AT_ONCE) * BLOCK > most:
            texts, parts = new_texts(), []
            for number in list(islice(blocks, _BLOCKS_AT_ONCE)):
                entries, positions = self._current(number, texts)
                self.remove(entries, positions)
                self._delete(number)
                parts.append(entries)
            self.append(Entries.joined(parts), texts)

    def flush(self) -> None:
        """Write what is kept in memory. This must come before each commit."""
        before = set(self._index.runs)
        self._index.tidy()
        for number in before - self._index.runs.keys():
            self.database.execute(f"DELETE FROM {self._prefix}_runs WHERE number = ?", (number,))
        for number, run in self._index.runs.items():
            if run.changed:
                row = number, form.with_checksum(run.current.tobytes())
                self.database.execute(f"REPLACE INTO {self._prefix}_runs VALUES (?, ?)", row)
                run.changed = False

    def write_to(self, target: sqlite3.Connection) -> None:
        """Replace the tables of the store of this name in another database."""
        self.flush()
        for kind, columns in (("blocks", "?, ?"), ("runs", "?, ?"), ("salt", "?")):
            table = f"{self._prefix}_{kind}"
            target.execute(f"DELETE FROM {table}")
            rows = self.database.execute(f"SELECT * FROM {table}")
            target.executemany(f"INSERT INTO {table} VALUES ({columns})", rows)

    def _note_due_times(self, positions: Ints, entries: Entries) -> None:
        starts = np.flatnonzero(np.diff(positions // BLOCK, prepend=-1))
        numbers = (positions[starts] // BLOCK).tolist()
        for queue, times in self._first_due.items():
            firsts = np.minimum.reduceat(entries.due_times(queue), starts).tolist()
            for number, first in zip(numbers, firsts, strict=True):
                times[number] = min(first, times.get(number, math.inf))

    def _due_blocks(self, queue: Queue, until: float, end: float) -> tuple[list[int], float]:
        """Return the first few blocks of a queue, and the time up to which no other is due."""
        latest, times = min(until, sys.float_info.max), self._first_due[queue].items()
        due = [(at, number) for number, at in times if at <= latest and number * BLOCK < end]
        first = heapq.nsmallest(_BLOCKS_AT_ONCE + 1, due)
        blocks = [number for _, number in first[:_BLOCKS_AT_ONCE]]
        return blocks, until if len(first) == len(blocks) else first[-1][0]

    def _current(self, number: int, texts: Vocabulary | None = None) -> tuple[Entries, Ints]:
        """Return a block's current entries and positions. Codes are the block's, or in `texts`."""
        rows = np.flatnonzero(self._index.current(number * BLOCK, BLOCK))
        block, names = self._block(number)
        entries = block[rows] if texts is None else _recoded(block[rows], names, texts)
        return entries, number * BLOCK + rows

    def _delete(self, number: int) -> None:
        for times in self._first_due.values():
            del times[number]
        self.cache.discard(number)
        self.database.execute(f"DELETE FROM {self._prefix}_blocks WHERE number = ?", (number,))

    def _read(self, positions: Ints, texts: Vocabulary) -> Iterator[Entries]:
        """Read entries, and cache blocks with unmatched ones, whose neighbours are needed soon."""
        offsets = positions % BLOCK
        for number, rows in groups(positions // BLOCK):
            block, names = self._block(number)
            wanted = block[offsets[rows]]
            if np.isnan(wanted.number).any():
                self.cache.offer(number, block, names)
            yield _recoded(wanted, names, texts)

    def _block(self, number: int) -> tuple[Entries, list[str]]:
        query = f"SELECT data FROM {self._prefix}_blocks WHERE number = ?"
        if (row := self.database.execute(query, (number,)).fetchone()) is None:
            raise sqlite3.DatabaseError("a block of the join is missing")
        return form.unpack_block(row[0])

    def _count(self, entries: Entries, sign: int) -> None:
        self.size += sign * len(entries)
        waits = np.isnan(entries.number)
        predictions = np.count_nonzero(waits & entries.is_prediction)
        self.waiting += sign * np.array([predictions, np.count_nonzero(waits) - predictions])


def _recoded(entries: Entries, names: Sequence[str], texts: Vocabulary) -> Entries:
    """Turn codes that stand for a block's `names` into codes in `texts`."""
    if len(names) <= entries.texts.size:
        return Entries(entries.keys, entries.numbers, texts.encode(names).take(entries.texts))
    codes = texts.encode([names[code] for code in entries.texts.ravel().tolist()])
    return Entries(entries.keys, entries.numbers, codes.reshape(entries.texts.shape))
