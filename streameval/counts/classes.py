"""One model's classes: declared, or found as they come, under a cap."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace
from decimal import Decimal
from itertools import islice, repeat

import numpy as np

from streameval.arrays import Bools, Ints, Objects, distinct
from streameval.counts.spellings import MAX_SPELLINGS, Group, Spelling, Spellings
from streameval.events.events import MISSING, Events, Kind
from streameval.events.labels import DECIMAL, OTHER
from streameval.events.spec import LabelSpec
from streameval.events.tags.labels import plain_names
from streameval.events.tags.sets import Marks, Sets, Tags

#: The most classes that each get a ranking of their own.
RANKED_CLASS_LIMIT = 20
_FEW_LABELS = 256


class ClassIndex:
    """Gives each class a lasting index. Index 0 is `__other__`, used or not.

    Places go by first appearance, so they are the same wherever the stream was cut into batches.
    A class has one *key* for all its spellings, and a *name*, which is one of those spellings.
    """

    def __init__(self, spec: LabelSpec, max_classes: int) -> None:
        self.spec, self.max_classes = spec, max_classes
        self.spellings = Spellings(spec)
        #: By index.
        self.keys = [OTHER]
        #: Whether any label has been folded.
        self.has_other = False
        #: Replaced whenever a class is added or renamed.
        self.version = object()
        self._declared = {key: name for key, name in spec.declared.items() if key != OTHER}
        self._cap = len(self._declared) or max_classes
        self._index = {OTHER: 0}
        #: By key, the name of each class that has a place or is about to get one.
        self._names = {OTHER: OTHER}
        #: By label, the index of those that have been counted. It only saves time.
        self._known: dict[str, int] = {}
        self._order: Ints | None = None
        for name in self._declared:
            self._declare(name)

    def __len__(self) -> int:
        return len(self.keys)

    @property
    def positive(self) -> str:
        """The key of the class that a single score is for."""
        return self.key_of(self.spec.positive_key)

    @property
    def names(self) -> list[str]:
        """By index, and as they are stored."""
        return [self._names[key] for key in self.keys]

    @property
    def unplaced(self) -> list[str]:
        """The names of the classes that have been seen, and are yet to be counted."""
        return [name for key, name in self._names.items() if key not in self._index]

    def groups_of(self, names: Iterable[str]) -> list[Group]:
        """A copy of what is noted of the spellings of these classes."""
        keys = set(map(self.key_of, names))
        return [group for group in self.spellings.dump() if self.key_of(group[0].name) in keys]

    @property
    def is_full(self) -> bool:
        """Whether a class that would get a place is folded for want of one."""
        return len(self) > self._cap and not self._declared

    def close(self, at: int) -> None:
        """Give no more places than so many, that of `__other__` included, but always two."""
        self._cap = len(self._declared) or min(self.max_classes, max(2, at - 1))

    def fixed(self) -> list[int]:
        """The indices that the settings name, which keep their places without events."""
        return list(range(len(self))) if self._declared else [0, self._index.get(self.positive, 0)]

    def key_of(self, label: str) -> str:
        return label if label in self._index else self.spellings.key(self.spec.class_key(label))

    def aliased(self, events: Events) -> Events:
        """The events, with the aliases of each side in place of their labels."""
        if not any(aliases := self.spec.side_aliases):
            return events
        labels: list[str] = []
        sides = [events.truth, events.prediction]
        for side in (0, 1) if events.kind is Kind.PAIRS else (1,):
            used = distinct(sides[side])
            sides[side] = len(labels) + used.searchsorted(sides[side])
            own = (events.labels[code] for code in used.tolist())
            labels += (aliases[side].get(label) or label for label in own)
        if (vectors := events.extras.vector) is not None:
            headings = [tuple(aliases[1].get(key, key) for key in own) for own in vectors.headings]
            extras = replace(events.extras, vector=replace(vectors, headings=headings))
            events = replace(events, extras=extras)
        return replace(events, labels=labels, truth=sides[0], prediction=sides[1])

    def knows_all(self, events: Events) -> bool:
        """Whether each label of these events has been counted before, in that very spelling."""
        labels = plain_names(events.labels)
        if len(labels) <= _FEW_LABELS + len(self) and all(map(self._known.get, labels)):
            return True
        if self.spec.multi_label:
            return False
        used = np.zeros(len(labels), np.bool_)
        used[events.prediction] = True
        if events.kind is Kind.PAIRS:
            used[events.truth] = True
        return all(self._known.get(labels[code]) for code in np.flatnonzero(used).tolist())

    def introduce(self, labels: Iterable[str]) -> None:
        """Let the classes that are new be named as these labels spell them."""
        for label in labels if not self._declared else ():
            if len(self._names) <= self._cap + RANKED_CLASS_LIMIT:
                self._names.setdefault(self.key_of(label), self.spec.class_key(label))

    def keep_apart(self, names: Iterable[str]) -> None:
        """Tell a new index that these are different classes, however alike they are spelled."""
        groups: dict[str, list[str]] = {}
        for name in dict.fromkeys(map(self.spec.class_key, names)) if not self._declared else ():
            groups.setdefault(self.spellings.plain(name), []).append(name)
        for form, (first, *others) in groups.items():
            if others:
                apart = [Spelling(name, status="surely apart") for name in others]
                self.spellings.groups[form] = [Spelling(first), *apart]
                self._names |= {name: name for name in (first, *others)}

    def spell(self, name: str, rights: Callable[[int], int]) -> Spelling | None:
        """Note how a class is spelled. If that is a further way, and new, this gives its record.

        `rights` tells how many right pairs the class of an index has had.
        """
        self.introduce([name])
        key = self.spellings.key(name)
        if self._names.get(key, name) == name or self.spellings.find(name) or key == OTHER:
            return None
        first = Spelling(self._names[key], rights(self._index[key]) if key in self._index else 0)
        return self.spellings.add(first, name)

    def prefer(self, spelling: Spelling) -> None:
        """Make this the name of its class, if it is plainer and no name has been declared."""
        if not self._declared:
            self.spellings.prefer(spelling)
            key = self.spellings.key(spelling.name)
            self._names[key] = self.spellings.groups[self.spellings.plain(key)][0].name
            self._changed()

    def is_respelled(self, label: str) -> bool:
        """Whether a label counts for a class whose name is spelled otherwise."""
        return self.identity(label) != self.spec.class_key(label)

    def decide(self) -> list[Spelling]:
        """Decide which spellings are classes of their own, and tell those for which that changes.

        One that is parted has a place from here on. One that is merged keeps its place until
        another index adopts this one. Declared classes settle all this beforehand.
        """
        if self._declared or not self.spellings.groups:
            return []
        forms = set(map(self.spellings.plain, islice(self._names, 2 + MAX_SPELLINGS + 1)))
        changed = self.spellings.decide(len(forms - {OTHER, MISSING}) == 1)
        for spelling in changed:
            form = self.spellings.plain(spelling.name)
            name = self.spellings.groups[form][0].name
            if spelling.is_apart and self._names.get(form) == name:
                self._rekey(form, name)
            self._names.setdefault(spelling.name, spelling.name)
            self._known = {}
        return changed

    def number(
        self, truth: Ints, prediction: Ints, labels: Sequence[str]
    ) -> tuple[Ints, Ints, Bools]:
        """From label codes to classes, and whether each pair was right before any folding."""
        table = self._table(Marks(slice(None), truth), Marks(slice(None), prediction), labels)
        truth, prediction = table.take(truth), table.take(prediction)
        right = truth == prediction
        if table.min() < 0:
            truth, prediction = np.maximum(truth, 0), np.maximum(prediction, 0)
        return truth, prediction, right

    def number_tags(self, truth: Sets, prediction: Sets, labels: Sequence[str]) -> Tags:
        """As `number`. What becomes of a tag is judged before any folding, too."""
        true, predicted = Marks(truth.rows, truth.items), Marks(prediction.rows, prediction.items)
        table = self._table(true, predicted, labels)
        lowest = int(table.min(initial=0))
        tags = Tags.of(truth.mapped(table - lowest), prediction.mapped(table - lowest))
        return tags.with_classes(np.maximum(tags.classes + lowest, 0)) if lowest else tags

    def meet(self, labels: Sequence[str]) -> Ints:
        """Each label's class, which is new if there is room."""
        return np.array(self._identify(labels), np.int64).clip(0)

    def meet_scored(self, truth: Objects, prediction: Objects, offers: Objects) -> Bools:
        """Meet the classes of some events, and those that their vectors offer, one by one.

        This tells the events whose vectors name no class that could only get its place later.
        """
        is_settled = np.ones(len(offers), np.bool_)
        known = self._index.keys()
        for row, (true, predicted, keys) in enumerate(zip(truth, prediction, offers, strict=True)):
            if len(self) > min(self._cap, RANKED_CLASS_LIMIT + 1):
                break
            if true not in known or predicted not in known:
                self._identify([true, predicted])
            if not self.has_all(keys):
                self.offer(keys)
                is_settled[row] = self.has_all(keys) or len(self) > self._cap
        return is_settled

    def offer(self, keys: Collection[str]) -> None:
        """Give places to classes that have scores and no events, so that their rankings are whole.

        That only helps if every class has a score, so a map that lacks a known class gets none.
        """
        if len(keys) <= min(self._cap, RANKED_CLASS_LIMIT) and set(self.keys[1:]) <= set(keys):
            self._identify(list(keys))

    def has_all(self, keys: Iterable[str]) -> bool:
        return all(map(self._index.__contains__, keys))

    def indices_of(self, keys: Iterable[str]) -> Ints:
        """0 for a key that has no place."""
        return np.fromiter(map(self._index.get, keys, repeat(0)), np.int64)

    def find(self, label: str) -> int | None:
        """A label's class; 0 if it can never have one of its own; or None if it hasn't been met."""
        return self._index.get(self.key_of(label), 0 if self._declared else None)

    def identity(self, label: str) -> str:
        """The same for all labels of one class, whether or not that has a place."""
        key = self.key_of(label)
        key = self.keys[self._index[key]] if key in self._index else key
        return self._names.get(key, key)

    def name(self, index: int) -> str:
        """As it is shown."""
        name = self._names[self.keys[index]]
        return self._declared.get(name, name)

    def order(self) -> Ints:
        """Indices as shown: in declared order, else numbers by value and then text."""
        if self._order is None:
            indices = list(range(1, len(self)))
            if not self._declared:
                indices.sort(key=lambda index: _sort_key(self._names[self.keys[index]]))
            self._order = np.array(indices, np.int64)
        return np.append(self._order, 0) if self.has_other else self._order

    def lacks_positive(self) -> bool:
        """Whether single scores can't be those of the positive class. It may also just be rare."""
        if self.positive in self._index:
            return False
        others = [key for key in self.keys[1:] if key != MISSING]
        is_text = bool(others) and not DECIMAL.fullmatch(others[0])
        return len(others) > 1 or (self.positive == "1" and is_text)

    def load(self, names: Sequence[str], has_other: bool) -> None:
        """Fill a new index, which takes labels exactly and has no declared classes."""
        self.has_other = has_other
        for name in names[1:]:
            self._append(name, name)

    def _table(self, truth: Marks, prediction: Marks, labels: Sequence[str]) -> Ints:
        """From label code to class, for the codes in use."""
        if len(labels) <= _FEW_LABELS + len(self):
            known = list(map(self._known.get, labels))
            if all(known):
                return np.array(known, np.int64)
        used = np.zeros(len(labels), np.bool_)
        used[truth.classes] = used[prediction.classes] = True
        codes = np.flatnonzero(used)
        may_place = len(self) <= self._cap or self._has_unnamed
        if may_place and any(labels[code] not in self._known for code in codes.tolist()):
            codes = _by_first_appearance(codes, truth, prediction, labels)
        table = np.zeros(len(labels), np.int64)
        own = [labels[code] for code in codes.tolist()]
        table[codes] = indices = self._identify(own)
        if len(self._known) < _FEW_LABELS + MAX_SPELLINGS * len(self):
            self._known |= {label: at for label, at in zip(own, indices, strict=True) if at > 0}
        return table

    def _identify(self, labels: Sequence[str]) -> list[int]:
        """As `meet`, but folded labels are told apart by negative numbers."""
        folded: dict[str, int] = {}
        indices = []
        for label in labels:
            if index := self._known.get(label):
                indices.append(index)
                continue
            key = self.key_of(label)
            if key not in self._index and self._has_unnamed and key != self.positive:
                self._name_negative(key, self.spec.class_key(label))
            if key not in self._index and (len(self) <= self._cap or key == MISSING):
                self._append(key, self.spec.class_key(label))
            indices.append(self._index.get(key) or folded.setdefault(key, -1 - len(folded)))
        self.has_other |= bool(folded)
        return indices

    @property
    def _has_unnamed(self) -> bool:
        return self.spec.predicts_negatives

    def _name_negative(self, key: str, name: str) -> None:
        """What a threshold predicts below it is the model's first class that isn't positive."""
        unnamed = self.spellings.key(self.spec.unnamed_key)
        if key == unnamed:
            others = [index for index in range(1, len(self)) if self.keys[index] != self.positive]
            if others and not self._declared:
                self._index[unnamed] = others[0]
        elif unnamed in self.keys:
            index = self._index[key] = self._index[unnamed]
            self.keys[index] = key
            self._names.setdefault(key, name)
            self._changed()

    def _declare(self, name: str) -> None:
        """Two declared classes are apart, however alike they are spelled."""
        if (key := self.spellings.key(name)) in self._index:
            self._rekey(key, first := self._names[key])
            group = self.spellings.groups.setdefault(self.spellings.plain(name), [Spelling(first)])
            group.append(Spelling(name, status="surely apart"))
        self._append(self.spellings.key(name), name)

    def _rekey(self, key: str, name: str) -> None:
        """A class whose plain form is about to be shared takes its name as its key."""
        self._names[name] = self._names.pop(key)
        if key in self._index:
            self._index[name] = self._index.pop(key)
            self.keys[self._index[name]] = name

    def _append(self, key: str, name: str) -> None:
        self._index[key] = len(self.keys)
        self.keys.append(key)
        self._names.setdefault(key, name)
        self._changed()

    def _changed(self) -> None:
        self.version, self._order = object(), None


def _by_first_appearance(
    codes: Ints, truth: Marks, prediction: Marks, labels: Sequence[str]
) -> Ints:
    """`codes` are all that the pairs have. A truth comes first, and the tags of a set by name."""
    first = np.full(codes[-1] + 1, np.iinfo(np.int64).max)
    for side, (rows, own) in enumerate((truth, prediction)):
        np.minimum.at(
            first, own, 2 * (np.arange(len(own)) if isinstance(rows, slice) else rows) + side
        )
    return np.array(sorted(codes.tolist(), key=lambda code: (first.item(code), labels[code])))


def _sort_key(key: str) -> tuple[bool, Decimal, str]:
    is_number = DECIMAL.fullmatch(key) is not None
    return not is_number, Decimal(key if is_number else 0), key
