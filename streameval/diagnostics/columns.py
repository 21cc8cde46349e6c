"""What raw columns tell of a misreading."""

import re
from collections.abc import Iterator

import numpy as np

from streameval.caveat import Caveat
from streameval.events import times
from streameval.events.one_hot import hot_place
from streameval.events.raw import AMOUNTS, LABELS, Coded, Field, RawColumns

_LOOKED_AT = 32
_BASE64 = re.compile(
    r"([A-Za-z0-9+/]{4}){0,3}[A-Za-z0-9+/]([AQgw]==|[A-Za-z0-9+/][AEIMQUYcgkosw048]=)"
)
_EPOCH_DAYS = range(10_957, 47_482)  # the years 2000 to 2099


def multi_label(evidence: str) -> Caveat:
    return Caveat(
        "looks_multi_label",
        f"the labels look like sets of tags: {evidence}. If they are, add --multi-label; if each "
        "list in a message is a batch of events, add --exact-labels",
        withholds="all",
    )


def lists_as_labels(raw: RawColumns) -> Iterator[Caveat]:
    """It only says how to mend these rejects. If they are many, `many_rejects` refuses."""
    for name in LABELS if len(raw) else ():
        first = raw.columns[name][0] if name in raw.columns else None
        is_list = isinstance(first, list | set | tuple) and hot_place(first) is None
        if is_list and not any(isinstance(own, float) for own in first or ()):
            text = f"a {name} is a list, and is rejected; if it is a set of tags, add --multi-label"
            yield Caveat("looks_multi_label", text)
            return


def day_like_times(raw: RawColumns) -> Iterator[Caveat]:
    values = raw.columns.get(Field.TIME)
    first = values[0] if values is not None and len(raw) else None
    if isinstance(first, int | np.integer) and int(first) in _EPOCH_DAYS:
        yield Caveat(
            "doubtful_times",
            f"times such as {first} are read as seconds since 1970, and may be days, as Debezium "
            "writes a DATE; send them with their schema, or name another --time-field",
            withholds="all",
        )


def date_like_times(raw: RawColumns) -> Iterator[Caveat]:
    values = raw.columns.get(Field.TIME)
    if values is None or not len(raw) or not (unit := times.unit_of(values[0])):
        return
    if all(times.compact_date(own) for own in values[:100]):
        yield Caveat(
            "doubtful_times",
            f"times such as {values[0]!s:.20} look like dates, and are read as {unit} since 1970; "
            "write them like 2026-04-25, or name another --time-field",
            withholds="all",
        )


def encoded_decimals(raw: RawColumns, exact_labels: bool) -> Iterator[Caveat]:
    """Without a schema, nothing says that Debezium's `AQ==` is the number 1."""
    for name in (*(() if exact_labels else LABELS), *AMOUNTS, Field.SCORE, Field.CONFIDENCE):
        values = raw.columns.get(name, ())
        for value in values[:_LOOKED_AT] if isinstance(values, list | Coded) else ():
            digits = value.get("value") if isinstance(value, dict) and "scale" in value else value
            if isinstance(digits, str) and digits.endswith("=") and _BASE64.fullmatch(digits):
                yield Caveat(
                    "encoded_decimals",
                    f"a {name} such as {digits!r} looks like a decimal in base64, as Debezium "
                    "writes a NUMERIC, and has no schema; set its decimal.handling.mode=string, "
                    "or for a class of that name, add --exact-labels",
                    withholds="scores" if name in (Field.SCORE, Field.CONFIDENCE) else "all",
                )
                return
