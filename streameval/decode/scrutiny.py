"""What the raw columns of a topic or a file tell: what was guessed, and what looks wrong."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from streameval.caveat import Caveat, Withheld
from streameval.decode.fields import GUESSES, Fields, flattened, loose, nearest
from streameval.decode.probabilities import ProbabilityGuess
from streameval.diagnostics.columns import (
    date_like_times,
    day_like_times,
    encoded_decimals,
    lists_as_labels,
)
from streameval.errors import encodable, quote
from streameval.events import times
from streameval.events.findings import Findings
from streameval.events.labels import is_missing
from streameval.events.one_hot import hot_place
from streameval.events.raw import (
    AMOUNTS,
    LABELS,
    Attribute,
    Coded,
    Column,
    Field,
    RawColumns,
    Values,
)

#: A field may be rare, so a topic gets so many events before it is missed.
_PATIENCE = 100
_KEYS_SHOWN = 12
#: Without any of these, some numbers are missing, and all the others are right.
_DISPENSABLE = {
    *(own.flag for own in (Field.TRUTH, Field.SCORE, Field.CONFIDENCE, Field.CHALLENGER)),
    "--segment",
}
#: Names that may mean a field, and may as well be a feature. They are as `loose` spells them.
_UNSURE = {
    Field.MODEL: "model(name|id)",
    Field.VERSION: "(model)?version",
    Field.WEIGHT: "(sample|case|instance|example)?weights?",
    Field.SCORE: "(y|pred|prediction)?(scores?|prob|probs|probas?|probability|probabilities)",
    Field.CONFIDENCE: "confidence",
    Field.VALUE: "amount",
}


class Expected(NamedTuple):
    """The fields that the user has named, with their paths."""

    own: Mapping[Column, str]
    #: It is enough if any source has these. All note in `seen` those that they have.
    shared: Mapping[Column, str]
    seen: set[Column]
    #: Whether it is this source that says so if a shared one is missing.
    misses_shared: bool = True
    #: In a join, what stands in `seen` for each side, once enough of that has been read.
    sides: Mapping[Field, Attribute] = {}
    #: The fields that the user has decided on, if only by turning their guess off.
    decided: Collection[Column] = ()


class Scrutiny:
    def __init__(self, fields: Fields, expected: Expected, forgets: bool) -> None:
        """One that `forgets` goes by the latest events. Any other has them all, as of a file."""
        self._fields, self._expected, self._forgets = fields, expected, forgets
        self._unseen = dict(expected.own)
        self._named = {
            str(name): path for name, path in fields.given.items() if isinstance(name, Field)
        }
        self._guessed: dict[str, str] = {}
        self._unused: dict[Field, str] = {}
        self._probabilities = ProbabilityGuess()
        self._paths: dict[str, None] = {}
        self._events = 0
        self._of_latest: list[Caveat] = []

    @property
    def wants_specimens(self) -> bool:
        return self._events < _PATIENCE

    @property
    def _has_waited(self) -> bool:
        return self._events >= (_PATIENCE if self._forgets else 1)

    def note(self, raw: RawColumns) -> None:
        """Before the check, since it decides which columns are probabilities."""
        if Field.SCORE in self._fields.guessed:
            self._probabilities.apply(raw)
        if not len(raw):
            return
        self._events += len(raw)
        seen, columns = self._expected.seen, raw.columns
        self._unseen = {
            name: path for name, path in self._unseen.items() if not _has_value(columns.get(name))
        }
        seen.update(
            name for name in self._expected.shared.keys() - seen if _has_value(columns.get(name))
        )
        for side, mark in self._expected.sides.items() if self._has_waited else ():
            names = [side] if side is Field.TRUTH else [side, Field.SCORE]
            if mark not in seen and any(_has_value(columns.get(name)) for name in names):
                seen.add(mark)
        for event in raw.specimens if len(self._paths) < 1000 else ():
            self._learn(event)
        for name in (Field.VERSION, Field.WEIGHT):  # these may first come after the specimens
            if name in columns and name in self._fields.guessed:
                self._guessed = {str(name): GUESSES[name][0]} | self._guessed
        if Field.TIME in columns and (unit := times.unit_of(columns[Field.TIME][0])):
            self._guessed = self._guessed | {"time_unit": unit}
        may_be_one_hot = not (self._fields.tagged or self._fields.exact_labels)
        if may_be_one_hot and any(
            hot_place(columns[n][0]) is not None for n in LABELS if n in columns
        ):
            self._guessed = self._guessed | {"labels": "one-hot"}
        latest = [] if self._fields.tagged else list(lists_as_labels(raw))
        latest += [*date_like_times(raw), *encoded_decimals(raw, self._fields.exact_labels)]
        if self._forgets:  # a file may well count its seconds from zero
            latest += day_like_times(raw)
        self._of_latest = latest if self._forgets else self._of_latest or latest

    def findings(self, more: Iterable[Caveat] = ()) -> Findings:
        of_values = {own.code: own for own in (*self._of_latest, *more)}.values()
        caveats = [*self._never_found(), *of_values]
        guessed = dict(self._guessed)
        if self._probabilities.template:
            guessed[str(Field.SCORE)] = encodable(self._probabilities.template)
        unused = {name: key for name, key in self._unused.items() if name not in guessed}
        if unused:
            guessed["unused"] = " ".join(f"{own.flag} {quote(key)}" for own, key in unused.items())
        return Findings(caveats, guessed, self._named)

    def _learn(self, event: Mapping[str, Any]) -> None:
        self._paths |= dict.fromkeys([*event, *(".".join(path) for path, _ in flattened(event))])
        plan = self._fields.plan(event)
        for name, paths in plan.items():
            if paths and name in self._fields.guessed and name not in self._fields.given:
                self._guessed = {str(name): encodable(".".join(paths[0]))} | self._guessed
        used = {paths[0][0] for paths in plan.values() if paths}
        for name, pattern in _UNSURE.items():
            is_read_here = Field.PREDICTION in self._fields.labels or name in AMOUNTS
            if is_read_here and name not in self._expected.decided:
                for key in event:
                    if key not in used and re.fullmatch(pattern, loose(key)):
                        self._unused.setdefault(name, key)

    def _never_found(self) -> Iterator[Caveat]:
        expected, missed = self._expected, dict(self._unseen)
        has_both_sides = expected.seen.issuperset(expected.sides.values())
        # A topic that has both sides of a join may begin with nothing but labels.
        if not self._has_waited or (self._fields.labels == LABELS and not has_both_sides):
            return
        if expected.misses_shared and has_both_sides:
            missed |= {
                name: path for name, path in expected.shared.items() if name not in expected.seen
            }
        for name, path in missed.items():
            text = f"no event has had a value for {name.flag} {encodable(path)}".rstrip()
            # A filter may well ask for a field that is there to be empty.
            is_harmless = name.flag in _DISPENSABLE or (
                name.flag == "--where" and path in self._paths
            )
            withholds: Withheld | None = None if is_harmless else "all"
            yield Caveat("field_never_found", f"{text}; {self._advice(path)}", withholds=withholds)

    def _advice(self, path: str) -> str:
        if path in self._paths:
            return "it is there, and always empty"
        if close := nearest(path, self._paths):
            return f"the nearest name is {quote(close)}"
        shown = ", ".join(quote(own, 30) for own in list(self._paths)[:_KEYS_SHOWN])
        return f"the fields are {shown}" if shown else "check its name"


def _has_value(values: Values | None) -> bool:
    if isinstance(values, Coded):
        values = values.distinct
    if isinstance(values, np.ndarray) and values.dtype != object:
        return values.dtype.kind != "f" or not np.isnan(values).all()
    return values is not None and any(
        not is_missing(own) and not (isinstance(own, str) and not own) for own in values
    )
