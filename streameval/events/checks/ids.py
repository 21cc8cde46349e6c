"""Normalising the ids on which predictions and labels are joined, so that `7` matches `"7.0"`.

An id's *key* is the text by which it is matched.
"""

import re
from collections.abc import Sequence
from decimal import Decimal
from numbers import Integral, Real
from operator import countOf
from typing import Any
from uuid import UUID

import numpy as np

from streameval.arrays import Objects
from streameval.errors import RejectError, quote
from streameval.events.labels import is_missing, missing_error, type_error
from streameval.events.raw import Field, InvalidRows, RawColumns, Values

MAX_ID_LENGTH = 256
_WHOLE = re.compile(r"(-?[0-9]+)\.0+")


def id_key(value: object) -> str:
    """Return the text that an id is matched by, or raise `RejectError`.

    >>> [id_key(value) for value in (7, "7", 7.0, " 7.0", {"id": 7}, "007")]
    ['7', '7', '7', '7', '7', '007']
    """
    if isinstance(value, dict) and len(value) == 1:  # a record's key, as Debezium writes it
        (value,) = value.values()
    if isinstance(value, bytes):
        value = value.decode(errors="surrogateescape")
    if is_missing(value) or value != value:
        raise missing_error(value)
    if isinstance(value, bool) or not isinstance(value, str | Real | Decimal | UUID):
        raise type_error(value, "text or a whole number")
    if isinstance(value, float | np.floating) and not _is_exact(value):
        raise RejectError("invalid_label", f"{quote(value)} may be rounded; send it as text")
    if isinstance(value, Decimal):
        if value.is_infinite():  # a decoder gives this for any decimal that is too large to convert
            raise RejectError("invalid_label", "is infinite or too large; send it as text")
        value = format(value, "f")  # `str` would write 0E-10 for 0, or 1E+2 for 100
    text = str(int(value) if isinstance(value, Integral | float | np.floating) else value)
    if not (key := text.strip()):
        raise RejectError("missing_field", "is empty")
    if len(key) > MAX_ID_LENGTH:
        raise RejectError("invalid_label", f"is over {MAX_ID_LENGTH} characters")
    if not key.isprintable():  # a binary key, in which what looks like a space matters too
        return ascii(text)
    return match[1] if (match := _WHOLE.fullmatch(key)) else key


def _is_exact(number: Any) -> bool:
    """Tell whether a float is whole, and too small for another integer to round to it."""
    return bool(abs(number) < 2 ** (np.finfo(type(number)).nmant + 1) and number == int(number))


def plain_ids(values: Values) -> Sequence[str] | None:
    """Return a whole column's keys at once, or None if any id needs `id_key`'s closer look."""
    items = values.tolist() if isinstance(values, np.ndarray) else values
    items = items if isinstance(items, list) else list(items)
    if not items or (kind := type(items[0])) not in (int, str):
        return None
    if countOf(map(type, items), kind) < len(items):
        return None
    keys = items if kind is str else list(map(str, items))
    lines = "\n".join(keys)
    if "." in lines or "\x7f" in lines or not (lines.isascii() or "".join(keys).isprintable()):
        return None
    # Looking at the bytes is far quicker. A space or a control character is a line end too many.
    data = np.frombuffer(lines.encode(), np.uint8)
    lengths = np.diff(np.flatnonzero(data <= ord(" ")), prepend=-1, append=len(data)) - 1
    are_plain = len(lengths) == len(keys) and 0 < lengths.min() <= lengths.max() <= MAX_ID_LENGTH
    return keys if are_plain else None


def read_ids(raw: RawColumns, invalid: InvalidRows) -> Objects:
    """Return each row's key, and reject the rows with a bad id.

    Events from one list that shares an id get their index and the list's length added to the key,
    so lists of different lengths never pair.
    """
    values = raw.columns[Field.ID]
    if (plain := plain_ids(values)) is not None:
        keys = np.fromiter(plain, object, len(plain))
    else:
        keys = np.empty(len(values), object)
        for row, value in enumerate(values):
            try:
                keys[row] = id_key(value)
            except RejectError as error:
                invalid.reject(row, Field.ID, error)
    for row, position in enumerate(raw.columns.get(Field.POSITION, ())):
        if isinstance(position, tuple) and row not in invalid:
            index, length = position
            keys[row] = keys[row] if length == 1 else f"{keys[row]}\t{index}/{length}"
    return keys
