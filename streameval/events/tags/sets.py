"""Columns of sets of tags for multi-label models, and comparing true sets with predicted ones.

`Sets` holds a column, `SetLabels` lets a set pass for one more label until it is counted, and
`Tags` tells of each tag whether it is a false negative, a false positive or a true positive.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from streameval.arrays import Array, Bools, Ints, Rows, distinct, numbered
from streameval.events.tags.parsing import tags_in, text_of

#: A tag's outcome: false negative, false positive, true positive. As bits, 1 is true, 2 predicted.
MISSED, SPURIOUS, FOUND = 1, 2, 3
OUTCOME_BITS = 2
#: 2**64 over the golden ratio. Multiplying by it hashes consecutive integers far apart.
_MIXER = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True)
class Sets:
    """A ragged column: each event has a list of integer codes, and all are in one flat array.

    >>> Sets.of([[7, 8], [], [9]])[np.array([2, 0])].items.tolist()
    [9, 7, 8]
    """

    #: The number of items of each event.
    sizes: Ints
    #: The items of the first event, then those of the second, and so on.
    items: Ints

    @classmethod
    def of(cls, lists: Sequence[Sequence[int]]) -> "Sets":
        sizes = np.fromiter(map(len, lists), np.int64, len(lists))
        return cls(sizes, np.fromiter(chain.from_iterable(lists), np.int32))

    @classmethod
    def joined(cls, parts: Sequence["Sets"]) -> "Sets":
        if len(parts) == 1:
            return parts[0]
        sizes, items = [part.sizes for part in parts], [part.items for part in parts]
        return cls(np.concatenate(sizes), np.concatenate(items))

    def __len__(self) -> int:
        return len(self.sizes)

    def __getitem__(self, rows: Rows) -> "Sets":
        sizes = self.sizes[rows]
        if isinstance(rows, slice) and rows.step is None:
            first = int(self.starts[rows][:1].sum())
            return Sets(sizes, self.items[first : first + int(sizes.sum())])
        # Each item's new index, plus the distance by which its event has moved, is its old index.
        indices = (self.starts[rows] - sizes.cumsum() + sizes).repeat(sizes)
        indices += np.arange(len(indices))
        return Sets(sizes, self.items.take(indices))

    @cached_property
    def starts(self) -> Ints:
        """The index of each event's first item."""
        starts: Ints = self.sizes.cumsum() - self.sizes
        return starts

    @cached_property
    def rows(self) -> Ints:
        """The event of each item."""
        return np.arange(len(self)).repeat(self.sizes)

    def item(self, row: int) -> list[int]:
        start = self.starts.item(row)
        return self.items[start : start + self.sizes.item(row)].tolist()  # type: ignore[no-any-return]

    def where(self, is_kept: Bools) -> "Sets":
        """Keep only the items that the mask marks."""
        sizes = np.bincount(self.rows.compress(is_kept), minlength=len(self))
        return Sets(sizes, self.items.compress(is_kept))

    def mapped(self, table: Ints) -> "Sets":
        return Sets(self.sizes, table.take(self.items))


class Marks(NamedTuple):
    """A list of (event, class) pairs, as two columns."""

    #: The event of each pair. A slice stands for all events, each once.
    rows: Rows
    classes: Ints


@dataclass(frozen=True)
class Tags:
    """The outcome of each tag that is true, predicted or both, for each event of a batch.

    >>> tags = Tags.of(Sets.of([[1, 2, 2], []]), Sets.of([[3, 2], []]))
    >>> tags.having(MISSED).classes.tolist(), tags.right.tolist()
    ([1], [False, True])
    """

    #: Each item is `class << OUTCOME_BITS | outcome`.
    sets: Sets

    @classmethod
    def of(cls, truth: Sets, prediction: Sets) -> "Tags":
        """Compare true and predicted sets. Their items are class indices, and may repeat."""
        highest = max(truth.items.max(initial=0), prediction.items.max(initial=0))
        # A key packs (row, class, outcome) into one integer, the last two in its low `bits`.
        bits = int(highest).bit_length() + OUTCOME_BITS
        true = truth.rows << bits | (truth.items << OUTCOME_BITS | MISSED)
        predicted = prediction.rows << bits | (prediction.items << OUTCOME_BITS | SPURIOUS)
        kind = np.int32 if len(truth) << bits < 2**31 else np.int64  # int32 sorts twice as fast
        keys = distinct(np.concatenate([true, predicted], dtype=kind))
        # Once sorted, a tag on both sides is two neighbours. The first becomes `FOUND`, and stays.
        is_second = np.zeros(len(keys), np.bool_)
        is_second[1:] = (keys[1:] ^ keys[:-1]) == FOUND
        keys[:-1] |= is_second[1:] * np.int8(FOUND)
        keys = keys.compress(~is_second)
        sizes = np.bincount(keys >> bits, minlength=len(truth))
        return cls(Sets(sizes, (keys & ((1 << bits) - 1)).astype(np.int32)))

    def __getitem__(self, rows: Rows) -> "Tags":
        return Tags(self.sets[rows])

    @cached_property
    def classes(self) -> Ints:
        return self.sets.items >> OUTCOME_BITS

    @cached_property
    def outcomes(self) -> Ints:
        return self.sets.items & FOUND

    @cached_property
    def numbers(self) -> Ints:
        """The number of tags, with a row for each outcome and a column for each event."""
        size = len(self.sets)
        cells = self.outcomes * np.int64(size) + self.sets.rows
        return np.bincount(cells, minlength=(FOUND + 1) * size).reshape(FOUND + 1, size)

    @property
    def right(self) -> Bools:
        """For each event, whether the predicted set is exactly the true one."""
        right: Bools = self.numbers[FOUND] == self.sets.sizes
        return right

    @property
    def true(self) -> Marks:
        return self._marks(self.outcomes != SPURIOUS)

    @property
    def predicted(self) -> Marks:
        return self._marks(self.outcomes != MISSED)

    def having(self, outcome: int) -> Marks:
        return self._marks(self.outcomes == outcome)

    def with_classes(self, classes: Ints) -> "Tags":
        """Replace each tag's class. Tags that get the same class still count separately."""
        items = (classes << OUTCOME_BITS | self.outcomes).astype(np.int32, copy=False)
        return Tags(Sets(self.sets.sizes, items))

    def _marks(self, is_wanted: Bools) -> Marks:
        indices = np.flatnonzero(is_wanted)
        return Marks(self.sets.rows.take(indices), self.classes.take(indices))


class SetLabels(Sequence[str]):
    """A batch's table of labels: the single labels first, and then a label for each set of them.

    There are too many possible sets to cache. So each batch lists its own, repeats included, and a
    set's text is made only on demand.

    >>> list(SetLabels(["a", "b"], Sets.of([[1, 0], []])))
    ['a', 'b', '["a", "b"]', '[]']
    """

    def __init__(self, names: Sequence[str], sets: Sets) -> None:
        #: `names` may go on growing. `first` is the code of the first set.
        self.names, self.first, self.sets = names, len(names), sets

    def __len__(self) -> int:
        return self.first + len(self.sets)

    def __getitem__(self, code: Any) -> Any:
        if code < self.first:
            return self.names[code]
        return text_of(map(self.names.__getitem__, self.sets.item(code - self.first)))

    @cached_property
    def as_sets(self) -> Sets:
        """The set that each code stands for. A single label is a set of one."""
        plain = Sets(np.ones(self.first, np.int64), np.arange(self.first, dtype=np.int32))
        return Sets.joined([plain, self.sets])

    def checksums(self) -> Array:
        """Return for each code a hash of its set, which doesn't depend on the order of the tags."""
        sets = self.as_sets
        mixed = (np.arange(1, self.first + 1, dtype=np.uint64) * _MIXER >> np.uint64(32)) ** 2
        running = np.append(np.uint64(0), mixed.take(sets.items).cumsum())
        return running.take(sets.starts + sets.sizes) - running.take(sets.starts)


def sets_in(
    labels: Sequence[str], truth: Ints, prediction: Ints
) -> tuple[Sequence[str], Sets, Sets]:
    """Return two columns of labels as sets, with the names that their items stand for."""
    codes = np.append(truth, prediction)
    if isinstance(labels, SetLabels):
        plain = [labels[code] for code in distinct(codes.compress(codes < labels.first)).tolist()]
        if all(tags_in(text) == [text] for text in plain):
            return labels.names, labels.as_sets[truth], labels.as_sets[prediction]
    used, which = numbered(codes, len(labels))
    lists = [tags_in(labels[code]) for code in used.tolist()]
    codes_of = {tag: code for code, tag in enumerate(dict.fromkeys(chain.from_iterable(lists)))}
    sets = Sets.of([[codes_of[tag] for tag in tags] for tags in lists])
    return list(codes_of), sets[which[: len(truth)]], sets[which[len(truth) :]]
