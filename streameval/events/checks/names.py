"""Reading the columns that hold names: models with their versions, and labels."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from operator import countOf
from typing import NamedTuple

import numpy as np

from streameval.arrays import Bools, Ints, constant, distinct
from streameval.errors import RejectError
from streameval.events.labels import MAX_LABEL_LENGTH, LabelRules, missing_error
from streameval.events.models import ModelNames, model_name, versioned
from streameval.events.one_hot import INDICATORS, label_of
from streameval.events.raw import ABSENT, Coded, Fault, Faults, Field, RawColumns, Values
from streameval.events.spec import LabelSpec
from streameval.events.vocabulary import BAD, Vocabulary

TOO_LONG = f"makes the model's name over {MAX_LABEL_LENGTH} characters"


class Models(NamedTuple):
    """By row. A label has none, and a negative code."""

    codes: Ints
    names: Sequence[str]


class ModelReader:
    def __init__(self, names: ModelNames) -> None:
        self._names = Vocabulary(lambda value: names.of(model_name(value)))
        self._versions = Vocabulary(model_name)
        self._versioned = Vocabulary(str)

    @property
    def crowded(self) -> bool:
        return self._names.crowded or self._versions.crowded or self._versioned.crowded

    def read(self, raw: RawColumns, default: str, has_versions: bool, faults: Faults) -> Models:
        codes = _encoded(raw, Field.MODEL, self._names, faults)
        if len(codes) and codes.min() == BAD:
            lacks_all = Field.MODEL not in raw.columns
            code = self._names.code(default)
            codes = constant(code, len(raw)) if lacks_all else np.where(codes == BAD, code, codes)
        if not (has_versions and Field.VERSION in raw.columns):
            return Models(codes, self._names.names)
        return Models(self._with_versions(raw, codes, faults), self._versioned.names)

    def _with_versions(self, raw: RawColumns, models: Ints, faults: Faults) -> Ints:
        versions = _encoded(raw, Field.VERSION, self._versions, faults)
        width = len(self._versions.names) + 1
        both = models.astype(np.int64) * width + (versions + 1)
        used, codes = distinct(both), []
        for key in used.tolist():
            name, version = self._names.names[key // width], key % width - 1
            whole = name if version == BAD else versioned(name, self._versions.names[version])
            if len(whole) > MAX_LABEL_LENGTH:
                for row in np.flatnonzero(both == key).tolist():
                    faults.setdefault(row, Fault("invalid_label", Field.VERSION, TOO_LONG))
            codes.append(self._versioned.code(whole))
        return np.array(codes, np.int32).take(used.searchsorted(both))


def _encoded(raw: RawColumns, field: Field, names: Vocabulary, faults: Faults) -> Ints:
    """`BAD` where a row has no name, which is no fault, or a bad one."""
    values, size = raw.columns.get(field), len(raw)
    if values is None:
        return constant(BAD, size)
    ends_alike = isinstance(values, list) and size > 1 and values[0] == values[-1]
    if ends_alike and countOf(values, values[0]) == size:
        codes = names.encode(values[:1]).repeat(size)
    else:
        codes = names.encode(values)
    for row in _bad_rows(codes):
        if (value := values[row]) is not None and value is not ABSENT:
            try:
                model_name(value)
            except RejectError as error:
                if error.reason != "missing_field":
                    faults.setdefault(row, Fault.of(error, field))
    return codes


class LabelReader:
    def __init__(self, every: Sequence[LabelSpec], spec_of: Callable[[str], LabelSpec]) -> None:
        """`every` begins with the default."""
        self._every, self._spec_of, usual = every, spec_of, every[0]
        self._usual = usual.spelling
        declared = frozenset().union(*(own.rules.declared for own in every))
        #: For a join's label, whose model isn't known yet. That reads it again in its own way.
        self._any_model = replace(loosest(every), declared=declared)
        self.labels = Vocabulary(usual.rules.key)
        others = {loosest(every), *(own.spelling for own in every)} - {usual.spelling}
        self._by_spelling = {rules: self.labels.sibling(rules.key) for rules in others}

    @property
    def crowded(self) -> bool:
        return any(own.crowded for own in (self.labels, *self._by_spelling.values()))

    def read(
        self,
        values: Values,
        field: Field,
        models: Models,
        faults: Faults,
        may_be_blank: bool = False,
    ) -> Ints:
        """If it may be blank, a label that is absent or null is `BAD` without a fault."""
        codes = self.labels.encode(values)
        if self._by_spelling:
            codes = self._respelled(values, codes, models)
        if not len(codes) or codes.min() != BAD:
            return codes
        is_bad = codes == BAD
        bad = np.flatnonzero(is_bad & ~_are_blank(values) if may_be_blank else is_bad).tolist()
        if len(bad) > 1 and _is_all_absent(values):
            fault = Fault.of(missing_error(ABSENT), field)
            faults |= dict.fromkeys(bad, fault) | faults
            return codes
        for row in bad:
            # What is no label in general may be one for a model that declares it.
            try:
                codes[row] = self.labels.code(
                    self._key(values[row], models.codes.item(row), models)
                )
            except RejectError as error:
                faults.setdefault(row, Fault.of(error, field))
        return codes

    def _key(self, value: object, code: int, models: Models) -> str:
        """A one-hot label in a join, which names no model, has the classes that all models have."""
        specs = self._every if code < 0 else [self._spec_of(models.names[code])]
        rules, spec = self._rules_of(code, models), specs[0]
        if spec.is_exact and isinstance(value, str) and INDICATORS.fullmatch(value.strip()):
            return rules.spell(value)
        if spec.is_exact or any(own.multi_label or own.classes != spec.classes for own in specs):
            return rules.key(value)
        return rules.key(label_of(value, spec.classes))

    def _rules_of(self, code: int, models: Models) -> LabelRules:
        return self._any_model if code < 0 else self._spec_of(models.names[code]).rules

    def _respelled(self, values: Values, codes: Ints, models: Models) -> Ints:
        """For the models that don't read labels as the default does."""
        by_spelling: dict[LabelRules, list[int]] = {}
        for code in distinct(models.codes).tolist():
            spelling = replace(self._rules_of(code, models), declared=frozenset())
            by_spelling.setdefault(spelling, []).append(code)
        for spelling, own in by_spelling.items():
            if spelling != self._usual:
                if spelling not in self._by_spelling:
                    self._by_spelling[spelling] = self.labels.sibling(spelling.key)
                theirs = self._by_spelling[spelling].encode(values)
                codes = np.where(np.isin(models.codes, own), theirs, codes)
        return codes


def loosest(every: Sequence[LabelSpec]) -> LabelRules:
    """Rules that keep apart all labels that any model does."""
    return LabelRules(all(own.ignore_case for own in every), any(own.text_labels for own in every))


def blame_blanks(values: Values, field: Field, codes: Ints, faults: Faults) -> None:
    """Give their faults to the labels that were allowed to be blank, and still are."""
    for row in _bad_rows(codes):
        if row not in faults:
            faults[row] = Fault.of(missing_error(values[row]), field)


def _are_blank(values: Values) -> Bools:
    if isinstance(values, Coded):
        return _are_blank(values.distinct).take(values.codes)
    if isinstance(values, np.ndarray) and values.dtype != object:
        return np.zeros(len(values), np.bool_)
    return np.frombuffer(bytes([own is ABSENT or own is None for own in values]), np.bool_)


def _is_all_absent(values: Values) -> bool:
    return isinstance(values, list) and countOf(map(id, values), id(ABSENT)) == len(values)


def _bad_rows(codes: Ints) -> list[int]:
    return np.flatnonzero(codes == BAD).tolist() if len(codes) and codes.min() == BAD else []
