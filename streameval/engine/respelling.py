"""Tracks how a model's labels are spelled, to decide whether `Cat` and `cat.` are one class.

Spellings that differ only in case or punctuation form a *group*. They count as one class until the
model's *pairs* (of a true and a predicted label) show that they are two. This file gathers that
evidence, and `Spellings` decides. A label's *code* is its position in a batch's list of labels.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import chain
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
        for side in (0, 1):  # an event's truth comes at 2 * row, just before its prediction
            np.minimum.at(first, self.codes[side], 2 * self.rows[side].astype(np.int64) + side)
        used = np.flatnonzero(first < never)
        used = used[first[used].argsort(kind="stable")]
        return dict(zip(used.tolist(), (first[used] // 2).tolist(), strict=True))

    def within(self, groups: Ints) -> tuple[Ints, Ints, Ints]:
        """Return the rows, truths and predictions of the pairs whose labels are in one group.

        `groups` has the group of each code, or else -1.
        """
        (true_rows, predicted_rows), (truths, predictions) = self.rows, self.codes
        true, predicted = groups.take(truths), groups.take(predictions)
        if true_rows is predicted_rows:  # each event has one label on each side
            rows = np.flatnonzero((true >= 0) & (true == predicted))
            return rows, truths[rows], predictions[rows]
        # Sets of tags are matched by one number for each (row, group).
        true_keys = len(groups) * true_rows.astype(np.int64) + true
        predicted_keys = len(groups) * predicted_rows.astype(np.int64) + predicted
        _, at_true, at_predicted = np.intersect1d(true_keys, predicted_keys, return_indices=True)
        at_true, at_predicted = at_true[true[at_true] >= 0], at_predicted[true[at_true] >= 0]
        return true_rows[at_true], truths[at_true], predictions[at_predicted]


def observe(classes: ClassIndex, events: Events, total: Counts) -> None:
    """Note the spellings of events before they are counted. `total` has the earlier counts."""
    spellings = classes.spellings
    if classes.spec.is_exact or (not spellings.groups and classes.knows_all(events)):
        return
    sides = EventLabels.of(events, classes.spec.multi_label)
    first_rows, correct_of = sides.first_rows(), _correct_by_class(total)
    names = {code: classes.spec.class_key(sides.labels[code]) for code in first_rows}
    new_spellings = {code: classes.spell(name, correct_of) for code, name in names.items()}
    if not spellings.groups:
        return
    forms: dict[str, int] = {}
    groups = np.full(len(sides.labels) + 1, -1)
    for code, name in names.items() if events.kind is Kind.PAIRS else ():
        if (form := spellings.plain(name)) in spellings.groups:
            groups[code] = forms.setdefault(form, len(forms))
    rows, truths, predictions = sides.within(groups)
    for code, spelling in new_spellings.items():
        if spelling:
            is_earlier = (groups[truths] == groups[code]) & (rows < first_rows[code])
            group = spellings.groups[spellings.plain(spelling.name)]
            earlier = pairs_of(group) + int(is_earlier.sum())
            if not earlier:
                classes.prefer(spelling)
            elif total.pairs + first_rows[code] >= CLEAN_EVENTS:
                spelling.late_by = earlier
    cells, which = numbered(truths.astype(np.int64) * len(groups) + predictions, len(groups) ** 2)
    for cell, size in zip(cells.tolist(), np.bincount(which).tolist(), strict=True):
        truth, prediction = divmod(cell, len(groups))
        spellings.count(names[truth], names[prediction], size)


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
    noted = [spelling.name for group in groups for spelling in group]
    passed_over = {spelling.name for _, *others in groups for spelling in others}
    for name in map(spec.class_key, dict.fromkeys([*noted, *names])):
        if new := classes.spell(name, correct_of):
            earlier = pairs_of(spellings.groups[spellings.plain(name)])
            new.late_by = earlier if total.pairs >= CLEAN_EVENTS else 0
            if not earlier and name not in passed_over:
                classes.prefer(new)
    for theirs in chain.from_iterable(groups):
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
        min(other.pairs, first.pairs)
        for first, *others in groups
        for other in others
        if not other.is_apart and classes.key_of(other.name) != classes.key_of(first.name)
    )


class RespelledPairs:
    """Keeps pairs that were counted under another spelling, to recount them if the class splits.

    Only the first ones are kept, and none is saved: the others stay where they were counted.
    """

    def __init__(self) -> None:
        #: Whether every such pair is kept here.
        self.is_whole = True
        #: Some pairs, the indices that they were counted at, and their numbers: -1 once removed.
        self._parts: list[tuple[Events, IndexedEvents, Ints]] = []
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
            self._parts.append((pairs.take(rows), counted.take(rows), numbers[rows]))
            self._room -= len(rows)

    def remove(self, numbers: Ints) -> None:
        """Forget the pairs of these numbers, which have been corrected."""
        for _, _, kept_numbers in self._parts:
            kept_numbers[np.isin(kept_numbers, numbers)] = -1

    def renumbered(
        self, index: Index, split_off: Sequence[Spelling]
    ) -> Iterator[tuple[IndexedEvents, IndexedEvents, Ints]]:
        """Remove the pairs with these spellings, and yield old indices, new indices and numbers."""
        names = {spelling.name for spelling in split_off}
        for pairs, counted, numbers in self._parts:
            rows = _rows_with(pairs, lambda label: index.spec.labels.class_key(label) in names)
            if len(rows := rows[numbers[rows] >= 0]):
                yield counted.take(rows), index.number(pairs.take(rows)), numbers[rows]
                numbers[rows] = -1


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
    if CELLS in counts.tables:
        (_, classes), positions, weights = filled(counts.tables[CELLS])
        sizes = np.rint(weights * counts.pairs / max(weights.sum(), 1e-300)).astype(np.int64)
        for position, size in zip(positions.tolist(), sizes.tolist(), strict=True):
            yield *divmod(position, classes), size
    elif SUMS in counts.tables:
        correct_of = _correct_by_class(counts)
        for index in range(counts.tables[SUMS].shape[1]):
            yield index, index, correct_of(index)
