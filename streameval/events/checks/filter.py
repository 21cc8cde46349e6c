"""The `--where` filter, which leaves events out before they are validated.

A *clause* is `FIELD=VALUE` or `FIELD!=VALUE`. An empty value matches a null or absent field.
"""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from streameval.arrays import Bools, Floats, Ints
from streameval.errors import RejectError, UsageError, quote
from streameval.events.labels import LabelRules, is_missing
from streameval.events.raw import BAD, Attribute, Field, InvalidRows, RawColumns, Vocabulary
from streameval.events.times import read_times

MAX_CONDITIONS = 100


class Filter:
    """Passes an event if each field has one of its `=` values, and none of its `!=` values."""

    def __init__(self, texts: Iterable[str], rules: LabelRules) -> None:
        """`rules` normalise the values of clauses and events alike, so that `1` matches `1.0`."""
        if len(clauses := list(map(_parse, texts))) > MAX_CONDITIONS:
            raise UsageError(f"use --where up to {MAX_CONDITIONS} times")
        self._spell = rules.spell
        #: For each field, the values that it is to equal (True), and is not to equal (False).
        self._values: dict[Attribute, dict[bool, list[str]]] = {}
        for column, is_equal, value in clauses:
            try:
                key = value and rules.spell(value)
            except RejectError:
                raise UsageError(
                    f"--where: the value {quote(value)} is too long, or no text"
                ) from None
            self._values.setdefault(column, {}).setdefault(is_equal, []).append(key)
        self.columns = list(self._values)
        self._vocabularies = {column: Vocabulary(rules.spell) for column in self.columns}

    def split(self, raw: RawColumns, now: float) -> tuple[RawColumns, Ints, Floats]:
        """Return the rows that pass, and the others' message indices and times (NaN if invalid).

        On a topic that has both predictions and labels, a label alone always passes.
        """
        passes, columns = self._passes(raw), raw.columns
        if {Field.ID, Field.TRUTH, Field.PREDICTION} <= columns.keys():
            outputs = [columns[name] for name in (Field.PREDICTION, Field.SCORE) if name in columns]
            is_label = [all(map(is_missing, row)) for row in zip(*outputs, strict=True)]
            passes |= np.array(is_label, bool)
        only_time = {name: columns[name] for name in columns.keys() & [Field.TIME]}
        left_out = replace(raw, columns=only_time).take(np.flatnonzero(~passes))
        invalid = InvalidRows()
        times = read_times(left_out, now, invalid).copy()
        times[list(invalid)] = np.nan
        kept = {name: values for name, values in columns.items() if name not in self._values}
        raw = replace(raw, columns=kept)
        return raw if passes.all() else raw.take(np.flatnonzero(passes)), left_out.origins, times

    def _passes(self, raw: RawColumns) -> Bools:
        passes = np.ones(len(raw), np.bool_)
        for column, vocabulary in self._vocabularies.items():
            if vocabulary.crowded:
                vocabulary = self._vocabularies[column] = Vocabulary(self._spell)
            values = raw.columns.get(column)
            codes = np.full(len(raw), BAD) if values is None else vocabulary.encode(values)
            for is_equal, keys in self._values[column].items():
                listed = [vocabulary.code(key) if key else BAD for key in keys]
                passes &= np.isin(codes, listed, invert=not is_equal)
        return passes


def _parse(text: str) -> tuple[Attribute, bool, str]:
    """Split a clause into its field, whether that is to be equal, and the value.

    >>> _parse("env != a=b")[1:]
    (False, 'a=b')
    """
    path, sign, value = text.partition("=")
    is_equal, path = not path.endswith("!"), path.removesuffix("!").strip()
    if not (path and sign) or path.endswith(("<", ">")) or value.startswith(("=", "~")):
        raise UsageError(f"--where {quote(text)}: write FIELD=VALUE or FIELD!=VALUE")
    return Attribute(path, "--where"), is_equal, value.strip()
