"""Which events are wanted at all: `--where`."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from streameval.arrays import Bools, Floats, Ints
from streameval.errors import RejectError, UsageError, quote
from streameval.events.labels import LabelRules, is_missing
from streameval.events.raw import BAD, LABELS, Attribute, Faults, Field, RawColumns, Vocabulary
from streameval.events.times import read_times

MAX_CONDITIONS = 100
_OUTPUTS = (Field.PREDICTION, Field.SCORE)


class WhereClause(NamedTuple):
    column: Attribute
    is_equal: bool
    #: Empty for a field that is absent, null or empty.
    value: str

    @classmethod
    def parse(cls, text: str) -> "WhereClause":
        """
        >>> WhereClause.parse("env != a=b")[1:]
        (False, 'a=b')
        """
        path, sign, value = text.partition("=")
        is_equal, path = not path.endswith("!"), path.removesuffix("!").strip()
        if not (path and sign) or path.endswith(("<", ">")) or value.startswith(("=", "~")):
            raise UsageError(f"--where {quote(text)}: write FIELD=VALUE or FIELD!=VALUE")
        return cls(Attribute(path, "--where"), is_equal, value.strip())


class Filter:
    """A field must have one of the values that it is to equal, and none of the others."""

    def __init__(self, texts: Iterable[str], rules: LabelRules) -> None:
        self._rules, self._conditions = rules, list(map(WhereClause.parse, texts))
        if len(self._conditions) > MAX_CONDITIONS:
            raise UsageError(f"use --where up to {MAX_CONDITIONS} times")
        self._values = {own.column: Vocabulary(rules.spell) for own in self._conditions}
        for own in self._conditions:
            if own.value and self._code(own) == BAD:
                raise UsageError(f"--where: the value {quote(own.value)} is too long, or no text")

    @property
    def columns(self) -> list[Attribute]:
        return list(self._values)

    def split(self, raw: RawColumns, now: float) -> tuple[RawColumns, Ints, Floats]:
        """Return the rows that pass, and the origins and times of the others (NaN if invalid).

        On a topic that has both predictions and labels, a label alone always passes.
        """
        passes = self._passes(raw)
        if {Field.ID, *LABELS} <= raw.columns.keys():
            outputs = (raw.columns[name] for name in _OUTPUTS if name in raw.columns)
            rows = zip(*outputs, strict=True)
            passes |= np.array([all(map(is_missing, row)) for row in rows], bool)
        kept = {name: values for name, values in raw.columns.items() if name not in self._values}
        only_time = {name: values for name, values in kept.items() if name is Field.TIME}
        left_out, invalid = (
            replace(raw, columns={**only_time}).take(np.flatnonzero(~passes)),
            Faults(),
        )
        times = read_times(left_out, now, invalid).copy()
        times[list(invalid)] = np.nan
        raw = replace(raw, columns=kept)
        return raw if passes.all() else raw.take(np.flatnonzero(passes)), left_out.origins, times

    def _passes(self, raw: RawColumns) -> Bools:
        passes = np.ones(len(raw), np.bool_)
        for column, vocabulary in self._values.items():
            if vocabulary.crowded:
                vocabulary = self._values[column] = Vocabulary(self._rules.spell)
            values = raw.columns.get(column)
            codes = np.full(len(raw), BAD) if values is None else vocabulary.encode(values)
            conditions = [each for each in self._conditions if each.column == column]
            if wanted := [self._code(each) for each in conditions if each.is_equal]:
                passes &= np.isin(codes, wanted)
            if unwanted := [self._code(each) for each in conditions if not each.is_equal]:
                passes &= ~np.isin(codes, unwanted)
        return passes

    def _code(self, condition: WhereClause) -> int:
        with suppress(RejectError):
            return self._values[condition.column].code(self._rules.spell(condition.value))
        return BAD
