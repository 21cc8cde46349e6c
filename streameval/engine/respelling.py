"""Tracks how a model's labels are spelled, to decide whether `Cat` and `cat.` are one class.

Spellings that differ only in case or punctuation form a *group*. They count as one class until the
model's pairs of a true and a predicted label show that they are two.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from streameval.arrays import Ints, distinct, numbered
from streameval.caveat import CLEAN_EVENTS
from streameval.counts.bucket import Counts, dense, filled
from streameval.counts.classes import ClassIndex
from streameval.counts.index import Index
from streameval.counts.indexed import IndexedEvents
from streameval.counts.spellings import Group, Spelling, pairs_of
from streameval.events.events import Events, Kind
from streameval.events.tags.sets import sets_in
from streameval.metrics.families.confusion import CELLS, RIGHT, SUMS, TRUE

_MAX_RESPELLED_PAIRS = 2000


class EventLabels(NamedTuple):
    """The true and the predicted labels of some events, each side as rows and label codes.

    Events without a truth have their predictions on both sides.
    """

    labels: Sequence[str]
    rows: tuple[Ints, Ints]
    codes: tuple[Ints, Ints]

    @classmethod
    def of(cls, events: Events, has_tags: bool) -> "EventLabels":
        truth = events.truth if events.kind is Kind.PAIRS else events.prediction
        if has_tags:
            labels, true, predicted = sets_in(events.labels, truth, events.prediction)
            return cls(labels, (true.rows, predicted.rows), (true.items, predicted.items))
        rows = np.arange(len(events))
        return cls(events.labels, (rows, rows), (truth, events.prediction))

    def first_rows(self) -> dict[int, int]:
        """Map each label code in use to its first row, in order of first appearance."""
        first = np.full(len(self.labels), never := np.iinfo(np.int64).max)
        for side in (0, 1):
            np.minimum.at(first, self.codes[side], 2 * self.rows[side].astype(np.int64) + side)
        used = np.flatnonzero(first < never)
        used = used[first[used].argsort(kind="stable")]
        return dict(zip(used.tolist(), (first[used] // 2).tolist(), strict=True))

    def within(self, groups: Ints) -> tuple[Ints, Ints, Ints]:
        """Return the rows, truths and predictions of the pairs whose labels are in one group.

        `groups` has the group of each code, or else -1.
        """
        (rows, _), (truths, predictions) = self.rows, self.codes
        true, predicted = groups.take(truths), groups.take(predictions)
        if rows is self.rows[1]:
            positions = np.flatnonzero((true >= 0) & (true == predicted))
            return positions, truths[positions], predictions[positions]
        keys = [len(groups) * side.astype(np.int64) for side in self.rows]
        found = np.intersect1d(keys[0] + true, keys[1] + predicted, return_indices=True)
        at_true, at_predicted = (positions[true[found[1]] >= 0] for positions in found[1:])
        return rows[at_true], truths[at_true], predictions[at_predicted]


def observe(classes: ClassIndex, events: Events, total: Counts) -> None:
    """Note the spellings of events before they are counted. `total` has the earlier counts."""
    spellings = classes.spellings
    if classes.spec.is_exact or (not spellings.groups and classes.knows_all(events)):
        return
    sides = EventLabels.of(events, classes.spec.multi_label)
    first_rows, correct_of = sides.first_rows(), _correct_by_class(total)
    names = {code: classes.spec.class_key(sides.labels[code]) for code in first_rows}
    new = {
        code: found for code, name in names.items() if (found := classes.spell(name, correct_of))
    }
    if not spellings.groups:
        return
    forms: dict[str, int] = {}
    groups = np.full(len(sides.labels) + 1, -1)
    for code, name in names.items() if events.kind is Kind.PAIRS else ():
        if (form := spellings.plain(name)) in spellings.groups:
            groups[code] = forms.setdefault(form, len(forms))
    rows, truths, predictions = sides.within(groups)
    positions = np.sort(groups[truths] * len(events) + rows) if new else rows
    for code, spelling in new.items():
        start = groups[code] * len(events)
        earlier = np.diff(positions.searchsorted([start, start + first_rows[code]])).item()
        earlier += pairs_of(spellings.groups[spellings.plain(spelling.name)])
        if not earlier:
            classes.prefer(spelling)
        elif total.pairs + first_rows[code] >= CLEAN_EVENTS:
            spelling.late_by = earlier
    cells, which = numbered(truths.astype(np.int64) * len(groups) + predictions, len(groups) ** 2)
    for cell, size in zip(cells.tolist(), np.bincount(which).tolist(), strict=True):
        spellings.count(names[cell // len(groups)], names[cell % len(groups)], size)


def learn(
    classes: ClassIndex,
    names: Sequence[str],
    parts: Sequence[Counts],
    groups: Sequence[Group],
    total: Counts,
) -> None:
    """Note the spellings in counts that were made elsewhere, whose classes have these `names`.

    `groups` were noted with those counts. Other spellings are read from their confusion matrices.
    """
    spellings, spec, correct_of = classes.spellings, classes.spec, _correct_by_class(total)
    noted = [each.name for group in groups for each in group]
    passed_over = {each.name for group in groups for each in group[1:]}
    for name in map(spec.class_key, dict.fromkeys([*noted, *names])):
        if new := classes.spell(name, correct_of):
            earlier = pairs_of(spellings.groups[spellings.plain(name)])
            new.late_by = earlier if total.pairs >= CLEAN_EVENTS else 0
            if not earlier and name not in passed_over:
                classes.prefer(new)
    for theirs in (each for group in groups for each in group):
        spellings.absorb(theirs)
    if not spellings.groups:
        return
    names, noted_names = list(map(spec.class_key, names)), set(map(spec.class_key, noted))
    forms = list(map(spellings.plain, names))
    for counts in parts:
        for truth, prediction, pairs in _cells(counts):
            is_within = forms[truth] == forms[prediction] and forms[truth] in spellings.groups
            if is_within and not noted_names >= {names[truth], names[prediction]}:
                spellings.count(names[truth], names[prediction], pairs)


def misjudged(classes: ClassIndex, groups: Sequence[Group]) -> int:
    """Count the pairs of these groups that were taken for one class, where `classes` has two."""
    return sum(
        min(each.pairs, first.pairs)
        for first, *others in groups
        for each in others
        if not each.is_apart and classes.key_of(each.name) != classes.key_of(first.name)
    )


class _Respelled(NamedTuple):
    pairs: Events
    as_counted: IndexedEvents
    numbers: Ints

    def take(self, rows: Ints) -> "_Respelled":
        return _Respelled(self.pairs.take(rows), self.as_counted.take(rows), self.numbers[rows])


class RespelledPairs:
    """Keeps pairs that were counted under another spelling, to recount them if the class splits.

    Only the first ones are kept, and none is saved: the others stay where they were counted.
    """

    def __init__(self) -> None:
        #: Whether every such pair is kept here.
        self.is_whole = True
        self._parts: list[_Respelled] = []
        self._room = _MAX_RESPELLED_PAIRS

    def add(
        self, classes: ClassIndex, pairs: Events, counted: IndexedEvents, numbers: Ints
    ) -> None:
        if classes.spec.multi_label or not self._room:
            self.is_whole = False
            return
        rows = _rows_with(pairs, classes.is_respelled)
        self.is_whole &= len(rows) <= self._room
        if len(rows := rows[: self._room]):
            self._parts.append(_Respelled(pairs, counted, numbers).take(rows))
            self._room -= len(rows)

    def remove(self, numbers: Ints) -> None:
        """Forget the pairs of these numbers, which have been corrected."""
        rest = (part.take(np.flatnonzero(~np.isin(part.numbers, numbers))) for part in self._parts)
        self._parts = [part for part in rest if len(part.numbers)]

    def renumbered(
        self, index: Index, parted: Sequence[Spelling]
    ) -> Iterator[tuple[IndexedEvents, IndexedEvents, Ints]]:
        """Remove the pairs with these spellings, and yield old indices, new indices and numbers."""
        names, class_key = {each.name for each in parted}, index.spec.labels.class_key
        for position, part in enumerate(self._parts):
            if len(rows := _rows_with(part.pairs, lambda label: class_key(label) in names)):
                pairs, as_counted, numbers = part.take(rows)
                self._parts[position] = part.take(np.delete(np.arange(len(part.numbers)), rows))
                yield as_counted, index.number(pairs), numbers


def _rows_with(pairs: Events, is_wanted: Callable[[str], bool]) -> Ints:
    """Return the rows whose truth or prediction satisfies `is_wanted`."""
    wanted = np.zeros(len(pairs.labels), np.bool_)
    for code in distinct(np.append(pairs.truth, pairs.prediction)).tolist():
        wanted[code] = is_wanted(pairs.labels[code])
    return np.flatnonzero(wanted[pairs.truth] | wanted[pairs.prediction])


def _correct_by_class(total: Counts) -> Callable[[int], int]:
    """Return a function that estimates a class's number of right pairs, whatever the weights."""
    sums = dense(total.tables[SUMS]) if SUMS in total.tables else np.zeros((3, 0))
    scale = total.pairs / max(sums[TRUE].sum(), 1e-300)
    return lambda index: round(scale * sums[RIGHT, index]) if index < sums.shape[1] else 0


def _cells(counts: Counts) -> Iterator[tuple[int, int, int]]:
    """Yield (truth, prediction, pairs) by confusion cell; without a matrix, only the diagonal."""
    if CELLS not in counts.tables:
        correct_of, size = (
            _correct_by_class(counts),
            counts.tables[SUMS].shape[1] if SUMS in counts.tables else 0,
        )
        return ((index, index, correct_of(index)) for index in range(size))
    shape, positions, weights = filled(counts.tables[CELLS])
    sizes = np.rint(weights * counts.pairs / max(weights.sum(), 1e-300)).astype(np.int64)
    return zip(
        *(column.tolist() for column in (*np.divmod(positions, shape[1]), sizes)), strict=True
    )
