"""One-hot labels: a 0 for each class, except for a 1 at the place of the label's own."""

import re
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from streameval.errors import RejectError

_NUMBER = re.compile(r"[01](?:\.0*)?")
_NUMBERS = rf"\s*(?:{_NUMBER.pattern}[\s,]+)+{_NUMBER.pattern}\s*"
#: Zeros and ones as JSON, Python, numpy or PostgreSQL write them. `(0, 1]` is an interval.
INDICATORS = re.compile(rf"\[{_NUMBERS}\]|\({_NUMBERS}\)|\{{{_NUMBERS}\}}")


def hot_place(value: object) -> int | None:
    """Return the place of the 1 in a list, an array or its text, or None if it isn't one-hot.

    >>> [hot_place(value) for value in ([0, 1], "[0. 0. 1.]", (True, False), [1, 1], [1], "(0, 1]")]
    [1, 2, 0, None, None, None]
    """
    if isinstance(value, str) and INDICATORS.fullmatch(value.strip()):
        value = list(map(float, _NUMBER.findall(value)))
    elif isinstance(value, np.ndarray):
        value = value.tolist()
    with suppress(ValueError):  # there is no 1, or an item is an array
        if isinstance(value, list | tuple) and 0 < value.count(0) == len(value) - 1:
            return value.index(1)
    return None


def label_of(value: object, classes: Sequence[object]) -> object:
    """Return the class of a one-hot label: one of `classes`, or else 0, 1, ... Others stay as is.

    >>> label_of([0, 1], ()), label_of("[0, 1]", ("cat", "dog")), label_of("cat", ())
    (1, 'dog', 'cat')
    """
    if (place := hot_place(value)) is None:
        return value
    width = len(_NUMBER.findall(value) if isinstance(value, str) else value)  # type: ignore[arg-type]
    if classes and width != len(classes):
        detail = f"is one-hot for {width} classes, and --classes has {len(classes)}; list them all"
        raise RejectError("invalid_label", detail)
    return classes[place] if classes else place
