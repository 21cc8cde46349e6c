"""Whether time runs backward so far that many events fall into one step of the detector."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from streameval.arrays import Floats
from streameval.caveat import Caveat
from streameval.events.order import running_time
from streameval.events.times import Interval

_FAR_SECONDS, _FAR_STEPS = 300, 30
#: A pile-up counts if it has so many events, and either this share of all or very many.
_ENOUGH, _SHARE, _VERY_MANY = 100, 0.2, 1_000_000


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
