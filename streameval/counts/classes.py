"""Maps one model's labels to class indices, up to a cardinality limit.

A *spelling* is one way to write a class, such as `Spam` or `spam.`; spellings with the same *plain
form* (`spam`) count as one class unless `Spellings` keeps them apart. A label *code* is a position
in a batch's list of labels. A *vector* is one event's scores, with a score for each class.
"""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from decimal import Decimal
from itertools import chain, islice, repeat

import numpy as np

from streameval.arrays import Bools, Ints, Objects, distinct
from streameval.counts.spellings import MAX_SPELLINGS, Group, Spelling, Spellings
from streameval.events.events import Events, Kind, plain_names
from streameval.events.labels import DECIMAL, MISSING, OTHER, LabelSpec
from streameval.events.tags.sets import Sets, Tags

#: A model with up to this many classes has a ranking (for ROC AUC) for each class.
RANKED_CLASS_LIMIT = 20
#: The caches of labels may hold so many more than there are classes, and no flood of junk.
_FEW_LABELS = 256


class ClassIndex:
    """Gives each class a stable index. Labels past the limit are *folded* into 0, `__other__`.

    Classes are declared in the settings, or else get indices in order of first appearance, so the
    indices don't depend on how the stream was cut into batches. A class has one *key* for all its
    spellings, and a *name*, which is one of those spellings.
    """

    def __init__(self, spec: LabelSpec, max_classes: int) -> None:
        self.spec, self.max_classes = spec, max_classes
        self.spellings = Spellings(spec)
        #: The key of each class, by index.
        self.keys = [OTHER]
        #: Whether any label has been folded.
        self.has_other = False
        #: Replaced whenever a class is added or renamed.
        self.version = object()
        self._declared = {key: name for key, name in spec.declared.items() if key != OTHER}
        #: The cardinality limit, which the memory budget may lower.
        self._cap = len(self._declared) or max_classes
        #: The index of each class, by key.
        self._index = {OTHER: 0}
        #: By key, the name of each class that has an index or is about to get one.
        self._names = {OTHER: OTHER}
        #: A cache from label to class index, for labels that have been counted.
        self._known: dict[str, int] = {}
        #: A cache from label to plain form, for labels that are yet to be counted.
        self._forms: dict[str, str] = {}
        self._order: Ints | None = None
        for name in self._declared:
            if (key := self.spellings.key(name)) in self._index:  # same plain form as another
                self._rekey(key, first := self._names[key])
                self.spellings.keep_apart(first, name)
            self._add_class(self.spellings.key(name), name)

    def __len__(self) -> int:
        return len(self.keys)

    @property
    def positive(self) -> str:
        """The key of the class that a single score is for."""
        return self.key_of(self.spec.positive_key)

    @property
    def names(self) -> list[str]:
        """The name of each class as it is stored, by index."""
        return [self._names[key] for key in self.keys]

    @property
    def uncounted(self) -> list[str]:
        """The names of the classes that have been seen, and are yet to be counted."""
        return [name for key, name in self._names.items() if key not in self._index]

    def groups_of(self, names: Iterable[str]) -> list[Group]:
        """Return a copy of what is known about the spellings of these classes."""
        keys = set(map(self.key_of, names))
        return [group for group in self.spellings.dump() if self.key_of(group[0].name) in keys]

    @property
    def is_full(self) -> bool:
        """Whether the cardinality limit is reached, so that any new class is folded."""
        return len(self) > self._cap and not self._declared

    def close(self, at: int) -> None:
        """Limit the index to `at` entries, `__other__` included, but always allow two classes."""
        self._cap = len(self._declared) or min(self.max_classes, max(2, at - 1))

    def fixed(self) -> list[int]:
        """Return the indices of the classes that the settings name, which are never evicted."""
        return list(range(len(self))) if self._declared else [0, self._index.get(self.positive, 0)]

    def key_of(self, label: str) -> str:
        """Return the key of a label's class, whether or not that class has an index."""
        if label in self._index:
            return label
        if (form := self._forms.get(label)) is None:
            form = self.spellings.plain(self.spec.class_key(label))
            if len(self._forms) < _FEW_LABELS + len(self._names):
                self._forms[label] = form
        if form in self.spellings.groups:
            return self.spellings.key(self.spec.class_key(label))
        return form

    def aliased(self, events: Events) -> Events:
        """Return the events with the truth aliases and prediction aliases applied."""
        for_truths, for_predictions = self.spec.side_aliases
        if not (for_truths or for_predictions):
            return events
        labels: list[str] = []

        def recoded(codes: Ints, aliases: Mapping[str, str]) -> Ints:
            first, used = len(labels), distinct(codes)
            texts = (events.labels[code] for code in used.tolist())
            labels.extend(aliases.get(label) or label for label in texts)
            return first + used.searchsorted(codes)

        truth = recoded(events.truth, for_truths) if events.kind is Kind.PAIRS else events.truth
        prediction = recoded(events.prediction, for_predictions)
        if (vectors := events.extras.vector) is not None:
            headings = [tuple(map(for_predictions.get, keys, keys)) for keys in vectors.headings]
            extras = replace(events.extras, vector=replace(vectors, headings=headings))
            events = replace(events, extras=extras)
        return replace(events, labels=labels, truth=truth, prediction=prediction)

    def knows_all(self, events: Events) -> bool:
        """Tell whether each label of these events has been counted before, in that spelling."""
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
        """Reserve these labels as the names of any new classes, which get indices later."""
        for label in labels:
            if self._has_room_for_names():
                self._names.setdefault(self.key_of(label), self.spec.class_key(label))

    def keep_apart(self, names: Iterable[str]) -> None:
        """Tell a new index that these are different classes, however alike they are spelled."""
        by_form: dict[str, list[str]] = {}
        for name in dict.fromkeys(map(self.spec.class_key, names)) if not self._declared else ():
            by_form.setdefault(self.spellings.plain(name), []).append(name)
        for first, *others in by_form.values():
            for name in others:
                self.spellings.keep_apart(first, name)
                self._names |= {first: first, name: name}

    def spell(self, name: str, count_right: Callable[[int], int]) -> Spelling | None:
        """Record a spelling of a class. Return its record if it is new and isn't the class's name.

        `count_right` tells how many correct predictions the class with a given index has had.
        """
        key = self.key_of(name)
        if self._has_room_for_names():
            self._names.setdefault(key, name)
        if name in self._index:  # a spelling that was just merged still has an index
            key = self.spellings.key(name)
        if self._names.get(key, name) == name or self.spellings.find(name) or key == OTHER:
            return None
        agreed = count_right(self._index[key]) if key in self._index else 0
        return self.spellings.add(Spelling(self._names[key], agreed), name)

    def prefer(self, spelling: Spelling) -> None:
        """Name a class by this spelling, if it is plainer and no classes are declared."""
        if not self._declared:
            self.spellings.prefer(spelling)
            key = self.spellings.key(spelling.name)
            self._names[key] = self.spellings.groups[self.spellings.plain(key)][0].name
            self._changed()

    def is_respelled(self, label: str) -> bool:
        """Tell whether a label counts for a class whose name is spelled differently."""
        return self.identity(label) != self.spec.class_key(label)

    def decide(self) -> list[Spelling]:
        """Decide which spellings are separate classes, and return those whose status changed.

        A spelling that is split off can have an index from here on. One that is merged keeps its
        index until another `ClassIndex` adopts this one. Declared classes never change.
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
        """Return true and predicted class indices, and which events were right before folding."""
        table = self._lookup_table(truth, prediction, labels)
        truth, prediction = table.take(truth), table.take(prediction)
        right = truth == prediction
        if table.min() < 0:
            truth, prediction = np.maximum(truth, 0), np.maximum(prediction, 0)
        return truth, prediction, right

    def number_tags(self, truth: Sets, prediction: Sets, labels: Sequence[str]) -> Tags:
        """Turn a multi-label model's sets of codes into class indices, compared before folding."""
        table = self._lookup_table(
            truth.items, prediction.items, labels, (truth.rows, prediction.rows)
        )
        lowest = int(table.min(initial=0))
        tags = Tags.of(truth.mapped(table - lowest), prediction.mapped(table - lowest))
        return tags.with_classes(np.maximum(tags.classes + lowest, 0)) if lowest else tags

    def add_labels(self, labels: Sequence[str]) -> Ints:
        """Return each label's class index, adding new classes while there is room."""
        return np.array(self._indices(labels), np.int64).clip(0)

    def add_scored(self, truth: Objects, prediction: Objects, scored: Objects) -> Bools:
        """Add the classes of some events and of their score vectors, event by event.

        `scored` has the class keys of each event's vector. The result is False for an event whose
        vector names a class that has no index yet but may still get one.
        """
        is_settled = np.ones(len(scored), np.bool_)
        known = self._index.keys()
        wanted = {*truth, *prediction, *chain.from_iterable(set(scored))}
        for row, (true, predicted, keys) in enumerate(zip(truth, prediction, scored, strict=True)):
            if len(self) > min(self._cap, RANKED_CLASS_LIMIT + 1) or wanted <= known:
                break
            if true not in known or predicted not in known:
                self._indices([true, predicted])
            if not self.has_all(keys):
                self.add_unseen(keys)
                is_settled[row] = self.has_all(keys) or len(self) > self._cap
        return is_settled

    def add_unseen(self, keys: Collection[str]) -> None:
        """Add classes that have scores but no events yet, so that their rankings are complete.

        That only helps if every class has a score, so nothing is added if `keys` lacks a class.
        """
        if len(keys) <= min(self._cap, RANKED_CLASS_LIMIT) and set(self.keys[1:]) <= set(keys):
            self._indices(list(keys))

    def has_all(self, keys: Iterable[str]) -> bool:
        return all(map(self._index.__contains__, keys))

    def indices_of(self, keys: Iterable[str]) -> Ints:
        """Return the index of each key, or 0 for a key that has none."""
        return np.fromiter(map(self._index.get, keys, repeat(0)), np.int64)

    def find(self, label: str) -> int | None:
        """Return a label's class index: 0 if it can never have one, or None if it has none yet."""
        return self._index.get(self.key_of(label), 0 if self._declared else None)

    def identity(self, label: str) -> str:
        """Return a name that all labels of one class share, even if that class is folded."""
        key = self.key_of(label)
        key = self.keys[self._index[key]] if key in self._index else key
        return self._names.get(key, key)

    def name(self, index: int) -> str:
        """Return the name that reports show for a class."""
        name = self._names[self.keys[index]]
        return self._declared.get(name, name)

    def order(self) -> Ints:
        """Return the indices in report order: as declared, or else numbers by value, then text."""
        if self._order is None:
            indices = list(range(1, len(self)))
            if not self._declared:
                indices.sort(key=lambda index: _sort_key(self._names[self.keys[index]]))
            self._order = np.array(indices, np.int64)
        return np.append(self._order, 0) if self.has_other else self._order

    def lacks_positive(self) -> bool:
        """Tell whether the positive class seems foreign to this model, though it may be rare."""
        if self.positive in self._index:
            return False
        others = [key for key in self.keys[1:] if key != MISSING]
        is_text = bool(others) and not DECIMAL.fullmatch(others[0])
        return len(others) > 1 or (self.positive == "1" and is_text)

    def load(self, names: Sequence[str], has_other: bool) -> None:
        """Restore saved classes into a new index that takes labels exactly and declares none."""
        self.has_other = has_other
        for name in names[1:]:
            self._add_class(name, name)

    def _lookup_table(
        self, truth: Ints, prediction: Ints, labels: Sequence[str], rows: Sequence[Ints] = ()
    ) -> Ints:
        """Return a lookup table from label code to class index, for the codes in use.

        New classes get indices in order of first appearance: a truth before its prediction, and
        the tags of one set by name. For tags, `rows` has the event of each code on either side.
        """
        if len(labels) <= _FEW_LABELS + len(self):
            known = list(map(self._known.get, labels))
            if all(known):
                return np.array(known, np.int64)
        is_used = np.zeros(len(labels), np.bool_)
        is_used[truth] = is_used[prediction] = True
        codes = np.flatnonzero(is_used).tolist()
        may_add = len(self) <= self._cap or self.spec.predicts_negatives
        if may_add and any(labels[code] not in self._known for code in codes):
            first = np.full(codes[-1] + 1, np.iinfo(np.int64).max)
            for side, column in enumerate((truth, prediction)):
                events = rows[side] if rows else np.arange(len(column))
                np.minimum.at(first, column, 2 * events + side)
            codes.sort(key=lambda code: (first.item(code), labels[code]))
        table = np.zeros(len(labels), np.int64)
        used = [labels[code] for code in codes]
        table[codes] = indices = self._indices(used)
        if len(self._known) < _FEW_LABELS + MAX_SPELLINGS * len(self):
            self._known |= {label: at for label, at in zip(used, indices, strict=True) if at > 0}
        return table

    def _indices(self, labels: Sequence[str]) -> list[int]:
        """Do as `add_labels`, but give each folded class a negative number, to tell them apart."""
        folded: dict[str, int] = {}
        indices = []
        for label in labels:
            if index := self._known.get(label):
                indices.append(index)
                continue
            key = self.key_of(label)
            if key not in self._index and self.spec.predicts_negatives and key != self.positive:
                self._name_negative(key, self.spec.class_key(label))
            if key not in self._index and (len(self) <= self._cap or key == MISSING):
                self._add_class(key, self.spec.class_key(label))
            indices.append(self._index.get(key) or folded.setdefault(key, -1 - len(folded)))
        self.has_other |= bool(folded)
        self._forms.clear()
        return indices

    def _has_room_for_names(self) -> bool:
        return not self._declared and len(self._names) <= self._cap + RANKED_CLASS_LIMIT

    def _name_negative(self, key: str, name: str) -> None:
        """Tie the placeholder `not <positive>`, which a low score predicts, to a real class."""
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

    def _rekey(self, key: str, name: str) -> None:
        """Make a class's name its key, since its plain form is about to be shared."""
        self._names[name] = self._names.pop(key)
        if key in self._index:
            self._index[name] = self._index.pop(key)
            self.keys[self._index[name]] = name

    def _add_class(self, key: str, name: str) -> None:
        self._index[key] = len(self.keys)
        self.keys.append(key)
        self._names.setdefault(key, name)
        self._changed()

    def _changed(self) -> None:
        self.version, self._order = object(), None


def _sort_key(key: str) -> tuple[bool, Decimal, str]:
    is_number = DECIMAL.fullmatch(key) is not None
    return not is_number, Decimal(key if is_number else 0), key
