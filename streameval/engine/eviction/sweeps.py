"""When to evict what has had no event for `--retire-after`, whether or not a limit is reached.

Sweeps fall on fixed event times, so that a replay frees the same places as live traffic.
"""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from streameval.arrays import Floats
from streameval.events.events import Events
from streameval.events.order import running_time

#: A place comes free at most this share of the duration late.
_LATE = 0.05


class Sweeps:
    def __init__(self, after: float | None, watermark: float) -> None:
        """Without `after`, no sweep is ever due."""
        self.after = after or math.inf
        #: The furthest that the event clock has been. A late event counts as seen then.
        self.watermark = watermark
        #: Nothing can be due before this.
        self._next = -math.inf

    def clock(self, events: Events, at_least: float = -math.inf) -> Floats:
        """Tell the watermark at each event."""
        return running_time(events.time, max(self.watermark, at_least))

    def cut(self, batches: Sequence[Events]) -> Iterator[tuple[list[Events], float]]:
        """The events up to each sweep, with the time that the clock gets to after them.

        The caller counts those, and then moves the clock on.
        """
        batches = [events for events in batches if len(events)]
        clocks: list[Floats] = []
        for events in batches:  # a batch goes on where the last of its kind has ended
            pairs = zip(clocks, batches, strict=False)
            earlier = (
                c for c, own in pairs if (own.kind, own.route) == (events.kind, events.route)
            )
            clocks.append(np.maximum(self.clock(events), max((c[-1] for c in earlier), default=0)))
        starts = [0] * len(batches)
        while True:
            ends = [
                max(at, int(c.searchsorted(self._next)))
                for at, c in zip(starts, clocks, strict=True)
            ]
            rows = map(slice, starts, ends)
            part = [events.take(own) for events, own in zip(batches, rows, strict=True)]
            following = [c[end] for c, end in zip(clocks, ends, strict=True) if end < len(c)]
            last = max((clock[-1] for clock in clocks), default=-math.inf)
            yield [events for events in part if len(events)], float(min(following, default=last))
            if not following:
                return
            starts = ends

    def move(self, time: float) -> float | None:
        """Move the clock on. This gives the time of a sweep, if one is due."""
        self.watermark = max(self.watermark, time)
        if self.watermark < self._next or self.watermark == -math.inf or self.after == math.inf:
            return None
        return self._grid * math.floor(self.watermark / self._grid)

    def plan(self, oldest: float) -> None:
        """After a sweep. `oldest` is the earliest last sighting of all that may yet retire."""
        due = math.ceil((min(oldest, self.watermark) + self.after) / self._grid)
        self._next = self._grid * max(due, math.floor(self.watermark / self._grid) + 1)

    def plan_anew(self) -> None:
        """Something has come in that was last seen before now."""
        self._next = -math.inf

    @property
    def _grid(self) -> float:
        """A power of two, so that multiples of it are exact."""
        return float(2.0 ** math.floor(math.log2(self.after * _LATE)))
