"""Fields that are spread over several columns: scores with their classes, and a date and time."""

import datetime
import re
from contextlib import suppress
from typing import Any

import numpy as np

from streameval.arrays import Floats
from streameval.decode.fields import NAMES, NAMES_OR_TRUTH, is_ranking, unpacked
from streameval.events.checks.numbers import numbers
from streameval.events.labels import is_missing
from streameval.events.raw import ABSENT, Attribute, Field, Grid, RawColumns, Values
from streameval.events.times import compact_date

_CLOCK = re.compile(r"\s*([0-9]{1,2}):[0-9]{2}[^/]{0,24}")
#: An item of a list as Python or numpy print it: quoted text, or a number.
_ITEM = re.compile(r"""'([^']*)'|"([^"]*)"|(?<![\w.])(-?[0-9][-+.0-9e]*)""")


def assemble(raw: RawColumns) -> None:
    attributes = [name for name in raw.columns if isinstance(name, Attribute)]
    for column in sorted(own for own in attributes if own.flag in (NAMES, NAMES_OR_TRUTH)):
        _name_scores(raw, raw.columns.pop(column), may_be_truth=column.flag == NAMES_OR_TRUTH)
    if classes := [name for name in attributes if name.flag == Field.SCORE.flag]:
        scores = np.column_stack([numbers(raw.columns.pop(column)) for column in classes])
        raw.columns[Field.SCORE] = by_class(scores, [column.name for column in classes])
    if (days := raw.columns.pop(Field.DATE, None)) is not None:
        clocks = raw.columns.get(Field.TIME, [ABSENT] * len(raw))
        first = next((own for own in clocks if not _is_blank(own)), None)
        if first is None or _is_clock(first):
            raw.columns[Field.TIME] = list(map(_moment, days, clocks))


def _name_scores(raw: RawColumns, names: Values, may_be_truth: bool) -> None:
    """Make a map of each list of scores that has as many distinct names beside it."""
    if Field.SCORE not in raw.columns or all(own is ABSENT for own in names):
        return
    scores, truths = list(raw.columns[Field.SCORE]), list(raw.columns.get(Field.TRUTH, ()))
    for row, written in enumerate(names):
        classes, values = _items(written), _items(scores[row])
        if not len(classes) == len(set(classes)) == len(values) > 1:
            continue
        if may_be_truth:
            if not is_ranking(classes, values) or truths[row] in classes:
                continue  # they are a batch's truths, and this row is one of its events
            truths[row], raw.columns[Field.TRUTH] = ABSENT, truths
        scores[row], raw.columns[Field.SCORE] = dict(zip(classes, values, strict=True)), scores


def _items(value: Any) -> list[Any]:
    """The items of a flat list, which a cell may have as text. Anything else has none."""
    value = unpacked(value)
    if isinstance(value, str) and "[" in value:
        with suppress(ValueError):
            found = _ITEM.findall(value[value.index("[") : value.rindex("]")])
            return [
                float(number) if number else single + double for single, double, number in found
            ]
    is_flat = isinstance(value, list | tuple) and not any(
        isinstance(item, list | dict) for item in value
    )
    return list(value) if is_flat else []


def by_class(scores: Floats, names: list[str]) -> Values:
    """A class whose cell is blank is left out of its row."""
    if not np.isnan(scores).any():
        return Grid(scores, names)
    return [
        {name: score for name, score in zip(names, row, strict=True) if score == score} or None
        for row in scores.tolist()
    ]


def _is_blank(value: object) -> bool:
    return is_missing(value) or (isinstance(value, str) and not value.strip())


def _is_clock(value: object) -> bool:
    return isinstance(value, datetime.time) or bool(
        isinstance(value, str) and _CLOCK.fullmatch(value)
    )


def _moment(day: Any, clock: Any) -> Any:
    if _is_blank(day) or not (_is_blank(clock) or _is_clock(clock)):
        return clock
    date = compact_date(day) or re.sub(r"[ T]00:00:00.*", "", str(day).strip())
    hours, _, rest = str(clock).strip().partition(":")
    return date if _is_blank(clock) else f"{date} {hours:0>2}:{rest}"
