"""Validating an event's optional fields: its confidence, weight, value and text attributes."""

from typing import Any

import numpy as np

from streameval.arrays import Objects
from streameval.errors import RejectError, quote
from streameval.events.checks.numbers import MAX_WEIGHT, numbers
from streameval.events.labels import BOOLEANS, MISSING, OTHER, LabelRules
from streameval.events.raw import (
    Attribute,
    Coded,
    Field,
    InvalidEvent,
    InvalidRows,
    RawColumns,
    Values,
    Vocabulary,
)

_NUMBERS = (Field.CONFIDENCE, Field.WEIGHT, Field.VALUE)
_spell = LabelRules(text_labels=True).spell


class ExtrasReader:
    """Reads the optional columns of batches. Only a bad weight makes an event invalid."""

    def __init__(self) -> None:
        self._attribute_values: dict[str, Vocabulary] = {}

    def read(self, raw: RawColumns, invalid: InvalidRows) -> dict[str, Any]:
        """Return keyword arguments for `Extras`: arrays of floats, and the dict `attributes`."""
        columns = raw.columns
        found: dict[str, Any] = {
            str(name): numbers(columns[name]) for name in _NUMBERS if name in columns
        }
        if (weights := found.get("weight")) is not None:
            for row in np.flatnonzero((weights < 0) | (weights > MAX_WEIGHT)).tolist():
                given = columns[Field.WEIGHT][row]
                given = given.item() if isinstance(given, np.generic) else given
                is_nested = isinstance(given, list | dict | np.ndarray)
                shown = "a list or object" if is_nested else quote(given)
                detail = f"{shown} is not a number from 0 to 1e30"
                invalid.setdefault(row, InvalidEvent("invalid_weight", Field.WEIGHT, detail))
        if "value" in found:  # a bad value is marked as negative, and its event still counts
            found["value"] = np.where(abs(found["value"]) > MAX_WEIGHT, -1, found["value"])
        found["attributes"] = {
            column.name: self._read_attribute(column.name, values)
            for column, values in columns.items()
            if isinstance(column, Attribute)
        }
        return found

    def _read_attribute(self, name: str, values: Values) -> Objects:
        if name not in self._attribute_values or self._attribute_values[name].crowded:
            self._attribute_values[name] = Vocabulary(_attribute_text)
        vocabulary = self._attribute_values[name]
        codes = vocabulary.encode(_with_booleans_as_text(values))
        # A null has the code -1, and so takes the last name.
        return np.array([*vocabulary.names, MISSING], object).take(codes)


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
