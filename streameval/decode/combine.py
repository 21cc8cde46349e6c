"""Combines raw columns that make one field together.

The columns `p_cat` and `p_dog`, or a list of scores and a list of class names beside it, become
one column of maps such as {"cat": 0.9, "dog": 0.1}. A date and a time of day become one time.
"""

import re
from contextlib import suppress
from datetime import time
from math import isnan
from typing import Any

import numpy as np

from streameval.arrays import Bools, Floats, Ints
from streameval.decode import fields
from streameval.decode.fields import CLASS, PROBABILITY
from streameval.events.checks.numbers import numbers
from streameval.events.labels import LabelRules, is_missing
from streameval.events.raw import (
    ABSENT,
    BAD,
    Attribute,
    Field,
    NumberMatrix,
    RawColumns,
    Values,
    Vocabulary,
)
from streameval.events.times import compact_date

_CLOCK = re.compile(r"\s*([0-9]{1,2}):[0-9]{2}[^/]{0,24}")
#: This matches an item of a list as Python or numpy print it: quoted text, or a number.
_ITEM = re.compile(r"""'([^']*)'|"([^"]*)"|(?<![\w.])(-?[0-9][-+.0-9e]*)""")
#: After this many predictions, `ProbabilityGuess` keeps its decision.
_DECIDING_PREDICTIONS = 100
#: Rounded probabilities may add up to 1 plus or minus this.
_ROUNDING = 0.021
#: The tolerated shares of events that are improper (the scores are not probabilities that include
#: the predicted class) and overruled (the prediction is not the likeliest class).
_IMPROPER, _OVERRULED = 0.01, 0.2


def combine_columns(raw: RawColumns) -> None:
    """Replace the columns of class names, of single classes' scores and of dates, in place."""
    attributes = [name for name in raw.columns if isinstance(name, Attribute)]
    for column in sorted(filter(fields.is_class_names, attributes)):
        _name_scores(raw, column)
    if classes := [name for name in attributes if name.flag == Field.SCORE.flag]:
        scores = np.column_stack([numbers(raw.columns.pop(column)) for column in classes])
        raw.columns[Field.SCORE] = _by_class(scores, [column.name for column in classes])
    if (days := raw.columns.pop(Field.DATE, None)) is not None:
        clocks = raw.columns.get(Field.TIME, [ABSENT] * len(raw))
        first = next((clock for clock in clocks if not _is_blank(clock)), None)
        if first is None or _is_time_of_day(first):
            raw.columns[Field.TIME] = list(map(_date_with_time, days, clocks))


def _name_scores(raw: RawColumns, column: Attribute) -> None:
    """Make a map of each list of scores that has as many distinct names beside it."""
    names = raw.columns.pop(column)
    if Field.SCORE not in raw.columns or all(value is ABSENT for value in names):
        return
    scores, truths = list(raw.columns[Field.SCORE]), list(raw.columns.get(Field.TRUTH, ()))
    for row, written in enumerate(names):
        classes, values = _items(written), _items(scores[row])
        if not len(classes) == len(set(classes)) == len(values) > 1:
            continue
        if column.flag == fields.NAMES_OR_TRUTH:
            if not fields.is_ranking(classes, values) or truths[row] in classes:
                continue  # The list holds the truths of several events, not class names.
            truths[row], raw.columns[Field.TRUTH] = ABSENT, truths
        scores[row], raw.columns[Field.SCORE] = dict(zip(classes, values, strict=True)), scores


def _items(value: Any) -> list[Any]:
    """Return the items of a flat list, which a cell may have as text. Anything else has none."""
    value = fields.unpacked(value)
    if isinstance(value, str) and "[" in value:
        with suppress(ValueError):
            matches = _ITEM.findall(value[value.index("[") : value.rindex("]")])
            return [float(number) if number else "".join(quoted) for *quoted, number in matches]
    items = list(value) if isinstance(value, list | tuple) else []
    return [] if any(isinstance(item, list | dict) for item in items) else items


def _by_class(scores: Floats, names: list[str]) -> Values:
    """Make a column with a map of scores for each row. A class whose cell is blank is left out."""
    if not np.isnan(scores).any():
        return NumberMatrix(scores, names)
    return [
        {name: score for name, score in zip(names, row, strict=True) if not isnan(score)} or None
        for row in scores.tolist()
    ]


def _is_blank(value: object) -> bool:
    return is_missing(value) or (isinstance(value, str) and not value.strip())


def _is_time_of_day(value: object) -> bool:
    return bool(isinstance(value, time) or (isinstance(value, str) and _CLOCK.fullmatch(value)))


def _date_with_time(day: Any, clock: Any) -> Any:
    """Join a date and a time of day as text. A `clock` that is no time of day stays as it is."""
    if _is_blank(day) or not (_is_blank(clock) or _is_time_of_day(clock)):
        return clock
    date = compact_date(day) or re.sub(r"[ T]00:00:00.*", "", str(day).strip())
    hours, _, rest = str(clock).strip().partition(":")
    return date if _is_blank(clock) else f"{date} {hours:0>2}:{rest}"


class ProbabilityGuess:
    """Decides whether keys such as `prob_cat` and `prob_dog` hold the classes' probabilities.

    Their values must add up to 1, and the predictions be among the classes, mostly the likeliest.
    The first events of a file or a topic decide, so that all later ones are read alike.
    """

    def __init__(self) -> None:
        #: The accepted keys as `--score-field` would name them, such as `prob_{class}`.
        self.template: str | None = None
        self.is_undecided = True
        #: Whether there are such keys, though it has been decided that none holds a probability.
        self.are_features = False
        self._predictions = 0
        #: For each template, three counts: [events with scores, proper ones, overruled ones].
        self._evidence: dict[str, Ints] = {}

    def apply(self, raw: RawColumns) -> None:
        """Remove the columns that may be probabilities, and if they are, add them as the scores."""
        groups: dict[str, dict[str, Values]] = {}  # Each template has a column for each class.
        for column in sorted(name for name in raw.columns if isinstance(name, Attribute)):
            if column.flag == fields.CANDIDATE and (match := PROBABILITY.fullmatch(column.name)):
                prefix, class_name = match.groups()
                groups.setdefault(prefix + CLASS, {})[class_name] = raw.columns.pop(column)
        may_change = self.is_undecided
        self.are_features = bool(groups) and not (may_change or self.template)
        if Field.PREDICTION not in raw.columns or not (may_change or self.template in groups):
            return
        labels = Vocabulary(LabelRules().spell)
        predicted = labels.encode(raw.columns[Field.PREDICTION])
        self._predictions += int(np.count_nonzero(predicted != BAD))
        self.is_undecided = self._predictions < _DECIDING_PREDICTIONS
        for template, columns in groups.items():
            scores = np.column_stack([numbers(values) for values in columns.values()])
            classes = labels.encode(list(columns))
            is_predicted = (predicted[:, None] == classes) & (classes != BAD)
            is_proper = _are_probabilities(scores) & is_predicted.any(axis=1)
            if may_change and self.template in (None, template):
                are_distinct = len(set(classes.tolist())) == len(classes)
                does_fit = self._weigh(template, scores, is_predicted, is_proper)
                self.template = template if are_distinct and does_fit else None
            if self.template == template and Field.SCORE not in raw.columns:
                scores[~is_proper] = np.nan  # Or a prediction might be derived from them.
                raw.columns[Field.SCORE] = _by_class(scores, list(columns))

    def _weigh(self, template: str, scores: Floats, is_predicted: Bools, is_proper: Bools) -> bool:
        """Add some events to the evidence, and tell whether all of it speaks for the template."""
        is_likeliest = scores == np.fmax.reduce(scores, axis=1, keepdims=True)
        is_overruled = is_proper & ~(is_likeliest & is_predicted).any(axis=1)
        counts = np.sum([~np.isnan(scores).all(axis=1), is_proper, is_overruled], axis=1)
        self._evidence[template] = counts + self._evidence.get(template, 0)
        events, proper, overruled = self._evidence[template].tolist()
        # The terms 2 and events**0.5 allow for chance while there are few events.
        are_proper = events - proper < min(proper, 2 + _IMPROPER * events)
        return bool(are_proper and overruled < _OVERRULED * events + events**0.5)


def _are_probabilities(scores: Floats) -> Bools:
    """Tell for each row whether its scores add up to 1, where a blank cell counts as 0."""
    known = np.nan_to_num(scores).clip(-1, 2)  # Huge values would overflow in the sum.
    is_whole = abs(known.sum(axis=1) - 1) <= _ROUNDING
    return is_whole & ((known >= 0) & (known <= 1)).all(axis=1)  # type: ignore[no-any-return]
