"""How long labels take: the share of a window's predictions that had one within each delay.

A prediction of this morning can't have had a day to get its label. So `share_of_old` gives the
share among only the `old` predictions, which were made at least that delay ago.
"""

from typing import Any, NamedTuple

import numpy as np

from streameval.arrays import Floats
from streameval.counts.bucket import Counts, dense
from streameval.counts.windows.span import ALL, longest, parse_windows
from streameval.engine.snapshot import ModelSnapshot, Snapshot
from streameval.events.times import DELAY_BINS, DELAY_BOUNDS
from streameval.metrics.families.predictions import DELAYS, LABELLED, predictions_in

_DAY = 86_400


class _Cohort(NamedTuple):
    """How many predictions were made in some time range, and how many of them have a label."""

    made: int
    labelled: float
    #: The labelled ones by the bin of their delay.
    delays: Floats

    @classmethod
    def of(cls, counts: Counts) -> "_Cohort":
        tables = counts.tables
        labelled = dense(tables[LABELLED]).item() if LABELLED in tables else 0
        delays = dense(tables[DELAYS]) if DELAYS in tables else np.zeros(DELAY_BINS)
        return cls(predictions_in(counts), labelled, delays)

    def without(self, other: "_Cohort") -> "_Cohort":
        return _Cohort(
            self.made - other.made, self.labelled - other.labelled, self.delays - other.delays
        )

    def share(self, last_bin: int) -> float | None:
        """Give the share that was labelled within a delay.

        Checkpoints of format 4 have no delays, so their labels are taken to be as late as the rest.
        """
        timed = self.delays.sum()
        if self.made <= 0 or (self.labelled and not timed):
            return None
        within = self.labelled * self.delays[: last_bin + 1].sum() / (timed or 1)
        return min(1.0, float(within / self.made))


def delays(model: ModelSnapshot, window: str, snapshot: Snapshot) -> list[dict[str, Any]]:
    """Give a row for each bin of delays with a label, and for a day. `up_to` None is unbounded."""
    whole = _Cohort.of(model.windows[window].view.counts)
    if not whole.delays.any():
        return []
    reach, buckets = _ages(model, window, snapshot)
    rows = []
    for delay_bin, bound in enumerate((*DELAY_BOUNDS, None)):
        if not whole.delays[delay_bin] and bound != _DAY:
            continue
        row = {"up_to": bound, "share": whole.share(delay_bin), "old": None, "share_of_old": None}
        if bound is not None and bound <= reach:
            old = whole
            for end, cohort in buckets:
                if end > snapshot.time - bound:
                    old = old.without(cohort)
            row |= {"old": max(0, old.made), "share_of_old": old.share(delay_bin)}
        rows.append(row)
    return rows


def _ages(
    model: ModelSnapshot, window: str, snapshot: Snapshot
) -> tuple[float, list[tuple[float, _Cohort]]]:
    """Return how many seconds back the time buckets reach, and each bucket's end and counts."""
    source = longest(parse_windows(model.windows)) if window == ALL else window
    seconds = sum(span.seconds for span in parse_windows([source]))
    # The end of a file doesn't tell how long its last predictions have waited.
    if snapshot.is_final or not seconds:
        return 0, []
    buckets = [
        (period.end, _Cohort.of(period.counts)) for period in model.windows[source].all_periods
    ]
    return seconds if window == ALL else np.inf, buckets
