"""The `--where` filter, which leaves events out before they are validated."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace

import numpy as np

from streameval.arrays import Bools, Floats, Ints
from streameval.errors import RejectError, UsageError, quote
from streameval.events.labels import LabelRules, is_missing
from streameval.events.raw import (
    BAD,
    LABELS,
    Attribute,
    Column,
    Field,
    InvalidRows,
    RawColumns,
    Values,
    Vocabulary,
)
from streameval.events.times import read_times

MAX_CONDITIONS = 100
_OUTPUTS = (Field.PREDICTION, Field.SCORE)


class Filter:
    """Passes an event if each field has one of its `=` values, and none of its `!=` values."""

    def __init__(self, texts: Iterable[str], rules: LabelRules) -> None:
        self._rules, self._conditions = rules, list(map(_parse, texts))
        if len(self._conditions) > MAX_CONDITIONS:
            raise UsageError(f"use --where up to {MAX_CONDITIONS} times")
        self._values = {column: Vocabulary(rules.spell) for column, _, _ in self._conditions}
        for column, _, value in self._conditions:
            if value and self._code(column, value) == BAD:
                raise UsageError(f"--where: the value {quote(value)} is too long, or no text")

    @property
    def columns(self) -> list[Attribute]:
        return list(self._values)

    def split(self, raw: RawColumns, now: float) -> tuple[RawColumns, Ints, Floats]:
        """Return the rows that pass, and the others' message indices and times (NaN if invalid).

        On a topic that has both predictions and labels, a label alone always passes.
        """
        passes = self._passes(raw)
        if {Field.ID, *LABELS} <= raw.columns.keys():
            outputs = (raw.columns[name] for name in _OUTPUTS if name in raw.columns)
            rows = zip(*outputs, strict=True)
            passes |= np.array([all(map(is_missing, row)) for row in rows], bool)
        kept = {name: values for name, values in raw.columns.items() if name not in self._values}
        raw, invalid = replace(raw, columns=kept), InvalidRows()
        time: dict[Column, Values] = {Field.TIME: kept[Field.TIME]} if Field.TIME in kept else {}
        left_out = replace(raw, columns=time).take(np.flatnonzero(~passes))
        times = read_times(left_out, now, invalid).copy()
        times[list(invalid)] = np.nan
        return raw if passes.all() else raw.take(np.flatnonzero(passes)), left_out.origins, times

    def _passes(self, raw: RawColumns) -> Bools:
        passes = np.ones(len(raw), np.bool_)
        for column, vocabulary in self._values.items():
            if vocabulary.crowded:
                vocabulary = self._values[column] = Vocabulary(self._rules.spell)
            values = raw.columns.get(column)
            codes = np.full(len(raw), BAD) if values is None else vocabulary.encode(values)
            clauses = [clause[1:] for clause in self._conditions if clause[0] == column]
            if wanted := [self._code(column, value) for is_equal, value in clauses if is_equal]:
                passes &= np.isin(codes, wanted)
            if unwanted := [
                self._code(column, value) for is_equal, value in clauses if not is_equal
            ]:
                passes &= ~np.isin(codes, unwanted)
        return passes

    def _code(self, column: Attribute, value: str) -> int:
        """Return the code of a clause's value. An empty one is `BAD`, like a null field."""
        with suppress(RejectError):
            return self._values[column].code(self._rules.spell(value))
        return BAD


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
