"""Whether the rows of a table count again each time that Debezium reports them."""

import re
from collections.abc import Iterator

import numpy as np

from streameval.arrays import Ints, distinct
from streameval.caveat import FEW, Caveat
from streameval.kafka.records import Records

#: Past so many changes, only every second row is followed, then every fourth, and so on.
MAX_CHANGES = 10_000
#: A row's column `id`. That of a transaction has a colon.
_ID = re.compile(rb'"id": ?([^,:}]{1,100})[,}]')


class Repeats:
    """It follows a sample of the rows, which is chosen by the hashes of their keys."""

    def __init__(self) -> None:
        #: Hashes of a row's key and of a change, so that a message that is reread is no repeat.
        self._changes: set[tuple[int, int]] = set()
        self._every = 1
        self._rows: set[int] = set()

    def note(self, records: Records, origins: Ints) -> None:
        """Note the messages that have given events."""
        indices, keys = distinct(origins), list(map(records.get.key, records.messages))
        if None in keys:
            keys = [key or _id_in(value) for key, value in zip(keys, records.values, strict=True)]
        hashes = np.fromiter(map(hash, keys), np.int64, len(keys))[indices]
        for index in indices[hashes % self._every == 0].tolist():
            if keys[index] is not None:
                self._rows.add(row := hash(keys[index]))
                self._changes.add((row, hash((records.place(index), records.values[index]))))
        while len(self._changes) > MAX_CHANGES and self._every < 2**62:
            self._every *= 2
            self._changes = {change for change in self._changes if change[0] % self._every == 0}
            self._rows = {row for row, _ in self._changes}

    def caveats(self) -> Iterator[Caveat]:
        if (share := 1 - len(self._rows) / (len(self._changes) or 1)) > FEW and self._rows:
            yield Caveat(
                "repeated_rows",
                f"{share:.0%} of the events are updates or snapshots of rows that were counted "
                "before; to count each row once, with its latest label, give the topic as "
                "--labels-topic too (a file as --labels), and name the row's key with --id-field",
                withholds="all",
            )


def _id_in(value: bytes | None) -> bytes | None:
    """Return what stands for the key of a change in JSON that has none, as in a file."""
    found = _ID.search(value or b"")
    return found[1] if found else None
