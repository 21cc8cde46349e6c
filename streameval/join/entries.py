"""The rows that a join stores. An *entry* is a prediction or a label, waiting or already paired.

The *horizon* is the longest time between a prediction and its label. A prediction that gets no
label within it may be given a *default label*.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import Enum
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from streameval.arrays import Bools, Floats, Ints, Rows, numbered
from streameval.events.events import Extras
from streameval.events.raw import Vocabulary


class Queue(Enum):
    """An order in which the store processes its entries, by the times of `Entries.due_times`."""

    #: Predictions without a label. Each gets the default label one horizon after its time.
    DEFAULT = "default"
    #: All entries. Each is deleted one horizon after its time.
    EXPIRY = "expiry"
    #: For when the store is full: all but the predictions without a label, and then all entries.
    #: Pairs with the default label are the first to go.
    SPARE = "spare"
    EVICTION = "eviction"


class _Column:
    """Gives a column of one of the matrices of `Entries` a name. It can be written to."""

    def __init__(self, array: str, column: int) -> None:
        self._array, self._column = array, column

    def __get__(self, entries: "Entries", _: type) -> NDArray[Any]:
        return getattr(entries, self._array)[:, self._column]  # type: ignore[no-any-return]


@dataclass(frozen=True)
class Entries:
    """A batch of entries, as three matrices with a row for each entry and named columns."""

    #: Shape (n, 2): a 128-bit hash of the id. `numbers` is (n, 4), and `texts` is (n, 5).
    keys: Ints
    numbers: Floats
    #: Codes in a vocabulary, in which 0 is the empty text.
    texts: Ints

    time = _Column("numbers", 0)
    #: For a paired prediction, how many of its model's pairs were counted before it; for a label
    #: that is used, or for a duplicate, 0. NaN while the entry waits for its match.
    number = _Column("numbers", 1)
    #: The times of a pair's first and newest label. A default label has a negative `last`, so that
    #: any real label is newer. For a used label, `last` is the time of its id's newest entry.
    first, last = _Column("numbers", 2), _Column("numbers", 3)
    #: A label has the code 0 in both.
    model, prediction = _Column("texts", 0), _Column("texts", 1)
    truth = _Column("texts", 2)
    #: The prediction's and the label's optional fields (score, weight and so on), as JSON.
    prediction_extra, truth_extra = _Column("texts", 3), _Column("texts", 4)

    def __len__(self) -> int:
        return len(self.keys)

    def __getitem__(self, rows: Rows) -> "Entries":
        """Return some rows, as a copy unless they are a slice."""
        if isinstance(rows, slice):
            return Entries(self.keys[rows], self.numbers[rows], self.texts[rows])
        rows = np.flatnonzero(rows) if rows.dtype == np.bool_ else rows
        return Entries(*(array.take(rows, axis=0) for array in vars(self).values()))

    def where(self, is_wanted: Bools) -> "Entries":
        return self if is_wanted.all() else self[is_wanted]

    def put(self, rows: Ints, entries: "Entries") -> None:
        self.keys[rows], self.numbers[rows], self.texts[rows] = vars(entries).values()

    @property
    def is_prediction(self) -> Bools:
        return self.model > 0

    @property
    def has_truth(self) -> Bools:
        return self.truth > 0

    @property
    def has_default(self) -> Bools:
        has: Bools = self.last < 0
        return has

    @property
    def awaits_label(self) -> Bools:
        awaits: Bools = ~self.has_truth & np.isnan(self.number)
        return awaits

    @property
    def is_retry(self) -> Bools:
        """Mark the predictions that aren't counted, since they seem to have been sent again."""
        return ~(self.has_truth | self.awaits_label)

    def give_default(self, rows: Ints, code: int, horizon: float) -> None:
        """Give some predictions the default label, which counts as given one horizon after each."""
        self.truth[rows] = code
        self.first[rows] = self.time[rows] + horizon
        self.last[rows] = -self.first[rows]

    def due_times(self, queue: Queue) -> Floats:
        """Return each entry's time in a queue, which is infinite if it isn't in that queue."""
        if queue is Queue.DEFAULT:
            return np.where(self.awaits_label, self.time, np.inf)
        last = abs(self.last) if queue is Queue.EXPIRY else self.last
        due_times: Floats = np.fmax(self.time, last)
        return np.where(self.awaits_label, np.inf, due_times) if queue is Queue.SPARE else due_times

    @classmethod
    def blank(cls, keys: Ints) -> "Entries":
        return cls(keys, np.full((len(keys), 4), np.nan), np.zeros((len(keys), 5), np.int32))

    @classmethod
    def joined(cls, parts: Sequence["Entries"]) -> "Entries":
        parts = [cls.blank(np.zeros((0, 2), np.int64)), *parts]
        keys = np.concatenate([part.keys for part in parts])
        numbers = np.concatenate([part.numbers for part in parts])
        return cls(keys, numbers, np.concatenate([part.texts for part in parts]))


def new_texts() -> Vocabulary:
    texts = Vocabulary(str)
    texts.code("")
    return texts


def recoded(codes: Ints, names: Sequence[str], texts: Vocabulary) -> Ints:
    """Turn codes that stand for `names` into the codes of the same strings in `texts`."""
    used, which = numbered(codes, len(names))
    return texts.encode([names[code] for code in used.tolist()]).take(which)


class EntryStore(Protocol):
    """An append-only store of entries, in which later entries have higher positions."""

    #: Tells this store from the others in the same database.
    name: str
    #: The number of entries. `waiting` is [unmatched predictions, unmatched labels].
    size: int
    waiting: Ints
    #: The position after the last entry.
    end: int

    def limit_cache(self, nbytes: float) -> None:
        """Allow so much memory for cached entries. At first, none is allowed."""

    def keys_of(self, ids: Sequence[str]) -> Ints: ...

    def pack_extras(self, extras: Extras) -> Iterable[str]:
        """Serialize each event's optional fields. Yield nothing if the batch has none."""

    def unpack_extras(self, texts: Sequence[str]) -> Extras: ...

    def find(self, keys: Ints, texts: Vocabulary) -> tuple[Entries, Ints]:
        """Return the entries of these ids, perhaps with a few others, and their positions."""

    def append(self, entries: Entries, texts: Vocabulary) -> None: ...

    def remove(self, entries: Entries, positions: Ints) -> None: ...

    def unlabelled(self, until: float) -> tuple[Ints, float]:
        """Return the keys of the unlabelled predictions up to a time, and that time.

        The time is `until`, or earlier if there are many. The caller must label all of them.
        """

    def take(
        self, queue: Queue, until: float, end: float, most: float, texts: Vocabulary | None = None
    ) -> Entries | None:
        """Remove and return up to `most` entries of a queue, or None if none is due.

        An entry is due if its time is at most `until` and its position is before `end`. Without
        `texts`, the entries' codes tell only whether they are 0.
        """

    def compact(self, most: float) -> None:
        """Move the oldest entries to the end, until all lie within about `most` positions."""
