"""Columns in which each event has several codes."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from streameval.arrays import Array, Bools, Ints, Rows, distinct, numbered
from streameval.events.tags.text import tags_in, text_of

#: What became of a tag in an event. The first bit is the truth's, and the second the prediction's.
MISSED, SPURIOUS, FOUND = 1, 2, 3
OUTCOME_BITS = 2
_MIXER = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True)
class Sets:
    """
    >>> Sets.of([[7, 8], [], [9]])[np.array([2, 0])].items.tolist()
    [9, 7, 8]
    """

    #: By event, how many items it has.
    sizes: Ints
    #: Those of the first event, then those of the second, and so on.
    items: Ints

    @classmethod
    def of(cls, lists: Sequence[Sequence[int]]) -> "Sets":
        sizes = np.fromiter(map(len, lists), np.int64, len(lists))
        return cls(sizes, np.fromiter(chain.from_iterable(lists), np.int32))

    @classmethod
    def joined(cls, parts: Sequence["Sets"]) -> "Sets":
        if len(parts) == 1:
            return parts[0]
        sizes, items = [own.sizes for own in parts], [own.items for own in parts]
        return cls(np.concatenate(sizes), np.concatenate(items))

    def __len__(self) -> int:
        return len(self.sizes)

    def __getitem__(self, rows: Rows) -> "Sets":
        sizes = self.sizes[rows]
        if isinstance(rows, slice) and rows.step is None:
            first = int(self.starts[rows][:1].sum())
            return Sets(sizes, self.items[first : first + int(sizes.sum())])
        places = (self.starts[rows] - sizes.cumsum() + sizes).repeat(sizes)
        places += np.arange(len(places))
        return Sets(sizes, self.items.take(places))

    @cached_property
    def starts(self) -> Ints:
        """By event, the place of its first item."""
        starts: Ints = self.sizes.cumsum() - self.sizes
        return starts

    @cached_property
    def rows(self) -> Ints:
        """By item, its event."""
        return np.arange(len(self)).repeat(self.sizes)

    def item(self, row: int) -> list[int]:
        start = self.starts.item(row)
        return self.items[start : start + self.sizes.item(row)].tolist()  # type: ignore[no-any-return]

    def where(self, is_kept: Bools) -> "Sets":
        """With only some of the items."""
        sizes = np.bincount(self.rows.compress(is_kept), minlength=len(self))
        return Sets(sizes, self.items.compress(is_kept))

    def mapped(self, table: Ints) -> "Sets":
        return Sets(self.sizes, table.take(self.items))


class Marks(NamedTuple):
    """Some classes of some events."""

    #: The event that each is of. A slice stands for all events, each once.
    rows: Rows
    classes: Ints


@dataclass(frozen=True)
class Tags:
    """What became of the tags of some events: of each that is true, predicted, or both.

    >>> tags = Tags.of(Sets.of([[1, 2, 2], []]), Sets.of([[3, 2], []]))
    >>> tags.having(MISSED).classes.tolist(), tags.right.tolist()
    ([1], [False, True])
    """

    #: An item is a class, followed by the bits of its outcome.
    sets: Sets

    @classmethod
    def of(cls, truth: Sets, prediction: Sets) -> "Tags":
        """Their items are classes, and may repeat."""
        most = max(truth.items.max(initial=0), prediction.items.max(initial=0))
        bits = int(most).bit_length() + OUTCOME_BITS
        sides = (truth, MISSED), (prediction, SPURIOUS)
        keys = [own.rows << bits | (own.items << OUTCOME_BITS | side) for own, side in sides]
        kind = np.int32 if len(truth) << bits < 2**31 else np.int64  # which sorts twice as fast
        marks = distinct(np.concatenate(keys, dtype=kind))
        # In this order, a tag that is on both sides comes twice in a row.
        is_repeat = np.zeros(len(marks), np.bool_)
        is_repeat[1:] = marks[1:] ^ marks[:-1] == FOUND
        marks[:-1] |= is_repeat[1:] * np.int8(FOUND)
        marks = marks.compress(~is_repeat)
        sizes = np.bincount(marks >> bits, minlength=len(truth))
        return cls(Sets(sizes, (marks & (1 << bits) - 1).astype(np.int32)))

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
        """By outcome and event, how many tags have it."""
        size = len(self.sets)
        places = self.outcomes * np.int64(size) + self.sets.rows
        return np.bincount(places, minlength=(FOUND + 1) * size).reshape(FOUND + 1, size)

    @property
    def right(self) -> Bools:
        """By event, whether the two sets are the same."""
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
        """In place of its own. Tags that get one class still count each for itself."""
        items = (classes << OUTCOME_BITS | self.outcomes).astype(np.int32, copy=False)
        return Tags(Sets(self.sets.sizes, items))

    def _marks(self, is_wanted: Bools) -> Marks:
        places = np.flatnonzero(is_wanted)
        return Marks(self.sets.rows.take(places), self.classes.take(places))


class SetLabels(Sequence[str]):
    """The plain labels, and then a label for each of some sets of them.

    There are too many sets for a vocabulary. So a batch has its own, each as often as it comes,
    and a set's text is made only for whoever asks.

    >>> list(SetLabels(["a", "b"], Sets.of([[1, 0], []])))
    ['a', 'b', '["a", "b"]', '[]']
    """

    def __init__(self, names: Sequence[str], sets: Sets) -> None:
        #: They may go on growing. `first` is the code of the first set.
        self.names, self.first, self.sets = names, len(names), sets

    def __len__(self) -> int:
        return self.first + len(self.sets)

    def __getitem__(self, code: Any) -> Any:
        if code < self.first:
            return self.names[code]
        return text_of(map(self.names.__getitem__, self.sets.item(code - self.first)))

    @cached_property
    def as_sets(self) -> Sets:
        """By code. A plain label is a set of one."""
        plain = Sets(np.ones(self.first, np.int64), np.arange(self.first, dtype=np.int32))
        return Sets.joined([plain, self.sets])

    def checksums(self) -> Array:
        """Return for each code a hash of its set, which doesn't depend on the order of the tags."""
        sets = self.as_sets
        mixed = (np.arange(1, self.first + 1, dtype=np.uint64) * _MIXER >> np.uint64(32)) ** 2
        running = np.append(np.uint64(0), mixed.take(sets.items).cumsum())
        return running.take(sets.starts + sets.sizes) - running.take(sets.starts)


def plain_names(labels: Sequence[str]) -> Sequence[str]:
    return labels.names if isinstance(labels, SetLabels) else labels


def on_one_table(
    tables: Sequence[Sequence[str]], columns: Sequence[Ints]
) -> tuple[SetLabels, list[Ints]]:
    """Each column has codes of its own table, and all of those have the same plain names.

    The new table has only the sets that are used.
    """
    names, parts, recoded = plain_names(tables[0]), [], []
    following = len(names)
    for labels, codes in zip(tables, columns, strict=True):
        if isinstance(labels, SetLabels):
            rows, codes = np.flatnonzero(codes >= labels.first), codes.astype(np.int32)
            parts.append(labels.sets[codes.take(rows) - labels.first])
            codes[rows] = np.arange(following, following := following + len(rows))
        recoded.append(codes)
    return SetLabels(names, Sets.joined(parts)), recoded


def sets_in(
    labels: Sequence[str], truth: Ints, prediction: Ints
) -> tuple[Sequence[str], Sets, Sets]:
    """Two columns of labels as sets, with the names that their items stand for."""
    codes = np.append(truth, prediction)
    if isinstance(labels, SetLabels):
        plain = [labels[code] for code in distinct(codes.compress(codes < labels.first)).tolist()]
        if all(tags_in(text) == [text] for text in plain):
            return labels.names, labels.as_sets[truth], labels.as_sets[prediction]
    used, which = numbered(codes, len(labels))
    lists = [tags_in(labels[code]) for code in used.tolist()]
    places = {tag: place for place, tag in enumerate(dict.fromkeys(chain.from_iterable(lists)))}
    sets = Sets.of([[places[tag] for tag in own] for own in lists])
    return list(places), sets[which[: len(truth)]], sets[which[len(truth) :]]
