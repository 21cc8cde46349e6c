"""Validating an event's optional fields: its confidence, weight, value and attributes.

The *value* is the amount at stake. An *attribute* is any other named field, and is kept as text.
"""

import numpy as np

from streameval.arrays import Objects
from streameval.errors import RejectError, quote
from streameval.events.checks.numbers import MAX_WEIGHT, numbers
from streameval.events.events import Extras
from streameval.events.labels import BOOLEANS, MISSING, OTHER, LabelRules
from streameval.events.places import LABEL_PLACE, PLACE
from streameval.events.raw import (
    Attribute,
    Coded,
    Field,
    InvalidRows,
    RawColumns,
    Values,
    Vocabulary,
)

#: Subtracting a heavier pair, to correct it, would erase the weights of about 1 in its cell.
_MAX_JOINED_WEIGHT = 1e9
_spell = LabelRules(text_labels=True).spell


class ExtrasReader:
    """Reads the optional columns of batches. Only a bad weight makes an event invalid."""

    def __init__(self) -> None:
        self._vocabularies: dict[str, Vocabulary] = {}

    def read(self, raw: RawColumns, invalid: InvalidRows, is_joined: bool) -> Extras:
        confidence, weight, value = (
            numbers(raw.columns[field]) if field in raw.columns else None
            for field in (Field.CONFIDENCE, Field.WEIGHT, Field.VALUE)
        )
        if weight is not None:
            most = _MAX_JOINED_WEIGHT if is_joined else MAX_WEIGHT
            for row in np.flatnonzero((weight < 0) | (weight > most)).tolist():
                error = _weight_error(raw.columns[Field.WEIGHT][row], is_joined)
                invalid.reject(row, Field.WEIGHT, error)
        if value is not None:  # a bad value is marked as negative, and its event still counts
            value = np.where(abs(value) > MAX_WEIGHT, -1, value)
        attributes = {
            column.name: self._read_attribute(column.name, values)
            for column, values in raw.columns.items()
            if isinstance(column, Attribute)
        }
        return Extras(confidence=confidence, weight=weight, value=value, attributes=attributes)

    def _read_attribute(self, name: str, values: Values) -> Objects:
        if name in (PLACE.name, LABEL_PLACE.name):
            return np.asarray(values).astype(object)
        if name not in self._vocabularies or self._vocabularies[name].crowded:
            self._vocabularies[name] = Vocabulary(_attribute_text)
        vocabulary = self._vocabularies[name]
        codes = vocabulary.encode(_with_booleans_as_text(values))
        # A null has the code -1, and so takes the last name.
        return np.array([*vocabulary.names, MISSING], object).take(codes)


def _weight_error(weight: object, is_joined: bool) -> RejectError:
    weight = weight.item() if isinstance(weight, np.generic) else weight
    shown = "a list or object" if isinstance(weight, list | dict | np.ndarray) else quote(weight)
    most = "1e9, as in a join it must be" if is_joined else "1e30"
    return RejectError("invalid_weight", f"{shown} is not a number from 0 to {most}")


def _attribute_text(value: object) -> str:
    """Return text as written, but a boolean in lower case. A bad value becomes `__other__`."""
    try:
        text = _spell(value)
    except RejectError as error:
        return MISSING if error.reason == "missing_field" else OTHER
    return text.lower() if text.lower() in BOOLEANS else text


def _with_booleans_as_text(values: Values) -> Values:
    """Turn booleans into text, since a dictionary can't tell `True` from 1."""
    if isinstance(values, Coded):
        return Coded(values.codes, list(_with_booleans_as_text(values.distinct)))
    if isinstance(values, np.ndarray) and values.dtype != object:
        is_boolean = values.dtype == np.bool_
        return Coded(values.astype(np.int64), ["false", "true"]) if is_boolean else values
    if {bool, np.bool_}.isdisjoint(map(type, values)):
        return values
    return [str(value) if isinstance(value, bool | np.bool_) else value for value in values]
