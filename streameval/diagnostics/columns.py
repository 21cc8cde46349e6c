"""What raw columns tell of a misreading."""

import math
import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from streameval.arrays import Floats
from streameval.caveat import Caveat
from streameval.events import times
from streameval.events.labels import hot_place
from streameval.events.raw import AMOUNTS, LABELS, Coded, Field, RawColumns
from streameval.events.times import Interval, running_time

_LOOKED_AT = 32
_BASE64 = re.compile(
    r"([A-Za-z0-9+/]{4}){0,3}[A-Za-z0-9+/]([AQgw]==|[A-Za-z0-9+/][AEIMQUYcgkosw048]=)"
)
_EPOCH_DAYS = range(10_957, 47_482)  # the years 2000 to 2099
_FAR_SECONDS, _FAR_STEPS = 300, 30
#: A pile-up counts if it has so many events, and either this share of all or very many.
_ENOUGH, _SHARE, _VERY_MANY = 100, 0.2, 1_000_000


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


class Order(NamedTuple):
    """A *pile-up* is the far older events that come while the newest time stays the same."""

    events: int = 0
    newest: float = -math.inf
    current: int = 0
    #: The largest lately, and how many events had come by its end.
    largest: int = 0
    ended: int = 0

    def after(self, times: Floats, interval: Interval, step: float) -> "Order":
        events, far = self.events + len(times), max(_FAR_SECONDS, _FAR_STEPS * step)
        newest = max(self.newest, float(interval.end))
        is_sorted = interval.start >= self.newest - far and not (times[1:] < times[:-1]).any()
        if interval.start >= newest - far or is_sorted:
            current = self.current if newest == self.newest else 0
            return Order(events, newest, current, self.largest, self.ended)
        clock = running_time(times, self.newest)
        runs = np.cumsum(clock > np.append(self.newest, clock[:-1]))
        piles = np.bincount(runs, times < clock - far).astype(np.int64)
        piles[0] += self.current
        order = Order(events, float(clock[-1]), int(piles[-1]), self.largest, self.ended)
        if piles.max() >= self.largest or not order._is_recent:
            return order._replace(largest=int(piles.max()), ended=events)
        return order

    def caveats(self) -> Iterator[Caveat]:
        if self.largest >= max(_ENOUGH, min(_SHARE * self.events, _VERY_MANY)) and self._is_recent:
            yield Caveat(
                "unsorted_times",
                f"time runs backward: {self.largest:,} events came after a far newer one, so "
                "alarms take them for one step and may miss an incident. Sort them by time, or "
                "give evaluate a file, which it sorts; or check --time-field",
            )

    @property
    def _is_recent(self) -> bool:
        return self.events - self.ended <= 4 * min(self.largest, _VERY_MANY)
