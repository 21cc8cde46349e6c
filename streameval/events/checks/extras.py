"""Checking an event's optional fields: its confidence, weight, value and attributes."""

import numpy as np

from streameval.arrays import Floats, Objects
from streameval.errors import RejectError
from streameval.events.checks.numbers import MAX_WEIGHT, numbers
from streameval.events.checks.scores import Given, shown
from streameval.events.events import MISSING, Extras
from streameval.events.labels import BOOLEANS, OTHER, LabelRules
from streameval.events.raw import Attribute, Coded, Fault, Faults, Field, RawColumns, Values
from streameval.events.vocabulary import Vocabulary

_NUMBERS = (Field.CONFIDENCE, Field.WEIGHT)
_spell = LabelRules(text_labels=True).spell


class ExtrasReader:
    def __init__(self) -> None:
        self._attribute_values: dict[str, Vocabulary] = {}

    def read(self, raw: RawColumns, scores: Given, faults: Faults) -> Extras:
        found = {field: numbers(raw.columns[field]) for field in _NUMBERS if field in raw.columns}
        if (weights := found.get(Field.WEIGHT)) is not None:
            for row in np.flatnonzero((weights < 0) | (weights > MAX_WEIGHT)).tolist():
                detail = f"{shown(raw.columns[Field.WEIGHT][row])} is not a number from 0 to 1e30"
                faults.setdefault(row, Fault("invalid_weight", Field.WEIGHT, detail))
        return Extras(
            score=scores.score,
            vector=scores.vector,
            confidence=found.get(Field.CONFIDENCE),
            weight=found.get(Field.WEIGHT),
            value=_values(raw.columns[Field.VALUE]) if Field.VALUE in raw.columns else None,
            attributes={
                column.name: self._read_attribute(column.name, values)
                for column, values in raw.columns.items()
                if isinstance(column, Attribute)
            },
        )

    def _read_attribute(self, name: str, values: Values) -> Objects:
        if name not in self._attribute_values or self._attribute_values[name].crowded:
            self._attribute_values[name] = Vocabulary(_attribute_text)
        vocabulary = self._attribute_values[name]
        codes = vocabulary.encode(_with_booleans_as_text(values))
        # A null has the code -1, and so takes the last name.
        return np.array([*vocabulary.names, MISSING], object).take(codes)


def _values(given: Values) -> Floats:
    """One that is infinite or no number is made negative. None costs its event."""
    values = numbers(given)
    return np.where(abs(values) > MAX_WEIGHT, -1, values)


def _attribute_text(value: object) -> str:
    """Text is kept as it is written, but for a boolean's case. No value costs its event."""
    try:
        text = _spell(value)
    except RejectError as error:
        return MISSING if error.reason == "missing_field" else OTHER
    return text.lower() if text.lower() in BOOLEANS else text


def _with_booleans_as_text(values: Values) -> Values:
    """A vocabulary can't tell them from numbers, since `True == 1` in Python."""
    if isinstance(values, Coded):
        return Coded(values.codes, list(_with_booleans_as_text(values.distinct)))
    if isinstance(values, np.ndarray) and values.dtype != object:
        is_boolean = values.dtype == np.bool_
        return Coded(values.astype(np.int64), ["false", "true"]) if is_boolean else values
    if {bool, np.bool_}.isdisjoint(map(type, values)):
        return values
    return [str(value) if isinstance(value, bool | np.bool_) else value for value in values]
