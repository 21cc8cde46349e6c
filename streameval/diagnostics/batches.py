"""The diagnostics that look at each batch as it arrives: odd labels, and odd or unsorted times.

A `refusal` withholds all metrics, and says why. A plain `Caveat` is only a warning.
"""

import math
import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from streameval.arrays import Floats
from streameval.caveat import Caveat, refusal
from streameval.events import times
from streameval.events.labels import hot_place
from streameval.events.raw import AMOUNTS, LABELS, Coded, Field, RawColumns
from streameval.events.times import Interval, running_watermark

#: How many of a batch's first values are searched for base64.
_LOOKED_AT = 32
_BASE64 = re.compile(
    r"([A-Za-z0-9+/]{4}){0,3}[A-Za-z0-9+/]([AQgw]==|[A-Za-z0-9+/][AEIMQUYcgkosw048]=)"
)
_EPOCH_DAYS = range(10_957, 47_482)  # the years 2000 to 2099
#: An event is *far older* if it lags by more than both this many seconds and this many steps.
_FAR_SECONDS, _FAR_STEPS = 300, 30
#: A pile-up needs `_ENOUGH` events, and also either this share of all events or very many.
_ENOUGH, _SHARE, _VERY_MANY = 100, 0.2, 1_000_000


def multi_label(evidence: str) -> Caveat:
    return refusal(
        "looks_multi_label",
        f"the labels look like sets of tags: {evidence}. If they are, add --multi-label; if each "
        "list in a message is a batch of events, add --config exact-labels=true",
    )


def lists_as_labels(raw: RawColumns) -> Iterator[Caveat]:
    """Warn if the first row's label is a list that isn't one-hot and holds no float."""
    for name in LABELS if len(raw) else ():
        first = raw.columns[name][0] if name in raw.columns else None
        is_list = isinstance(first, list | set | tuple) and hot_place(first) is None
        if is_list and not any(isinstance(item, float) for item in first or ()):
            text = f"a {name} is a list, and is rejected; if it is a set of tags, add --multi-label"
            yield Caveat("looks_multi_label", text)
            return


def day_like_times(raw: RawColumns) -> Iterator[Caveat]:
    """Refuse times that look like days since 1970."""
    values = raw.columns.get(Field.TIME)
    first = values[0] if values is not None and len(raw) else None
    if isinstance(first, int | np.integer) and int(first) in _EPOCH_DAYS:
        yield refusal(
            "doubtful_times",
            f"times such as {first} are read as seconds since 1970, and may be days, as Debezium "
            "writes a DATE; send them with their schema, or name another --time-field",
        )


def date_like_times(raw: RawColumns) -> Iterator[Caveat]:
    """Refuse times that look like dates written as one number, such as 20260425."""
    values = raw.columns.get(Field.TIME)
    if values is None or not len(raw) or not (unit := times.unit_of(values[0])):
        return
    if all(times.compact_date(value) for value in values[:100]):
        yield refusal(
            "doubtful_times",
            f"times such as {values[0]!s:.20} look like dates, and are read as {unit} since 1970; "
            "write them like 2026-04-25, or name another --time-field",
        )


def encoded_decimals(raw: RawColumns, exact_labels: bool) -> Iterator[Caveat]:
    """Refuse numbers in base64. Without a schema, nothing says that Debezium's `AQ==` is 1."""
    for name in (*(() if exact_labels else LABELS), *AMOUNTS, Field.SCORE, Field.CONFIDENCE):
        values = raw.columns.get(name, ())
        for value in values[:_LOOKED_AT] if isinstance(values, list | Coded) else ():
            digits = value.get("value") if isinstance(value, dict) and "scale" in value else value
            if isinstance(digits, str) and digits.endswith("=") and _BASE64.fullmatch(digits):
                yield Caveat(
                    "encoded_decimals",
                    f"a {name} such as {digits!r} looks like a decimal in base64, as Debezium "
                    "writes a NUMERIC, and has no schema; set its decimal.handling.mode=string, "
                    "or for a class of that name, add --config exact-labels=true",
                    withholds="scores" if name in (Field.SCORE, Field.CONFIDENCE) else "all",
                )
                return


class TimeOrder(NamedTuple):
    """Detects unsorted times, which crowd events into one *step* (time slot) of drift detection.

    A *pile-up* is a run of far older events during which `newest`, the newest time so far, stands
    still. `current` is the size of the latest pile-up, and `events` counts all events.
    """

    events: int = 0
    newest: float = -math.inf
    current: int = 0
    #: The size of the largest recent pile-up, and how many events had come by its end.
    largest: int = 0
    ended: int = 0

    def after(self, times: Floats, interval: Interval, step: float) -> "TimeOrder":
        """Return the state after a batch with these times. `step` is a step's length in seconds."""
        events = self.events + len(times)
        far = max(_FAR_SECONDS, _FAR_STEPS * step)
        newest = max(self.newest, float(interval.end))
        is_sorted = interval.start >= self.newest - far and not (times[1:] < times[:-1]).any()
        if interval.start >= newest - far or is_sorted:
            current = self.current if newest == self.newest else 0
            return TimeOrder(events, newest, current, self.largest, self.ended)
        watermark = running_watermark(times, self.newest)
        # A new run begins wherever the newest time advances. Count each run's far older events.
        runs = np.cumsum(watermark > np.append(self.newest, watermark[:-1]))
        piles = np.bincount(runs, times < watermark - far).astype(np.int64)
        piles[0] += self.current
        order = TimeOrder(events, float(watermark[-1]), int(piles[-1]), self.largest, self.ended)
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
        """Whether the largest pile-up still matters: four times its size has not come since."""
        return self.events - self.ended <= 4 * min(self.largest, _VERY_MANY)
