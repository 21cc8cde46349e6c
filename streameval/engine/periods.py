"""How far the labels of a period have come, and so how far its numbers can be trusted.

A period is *settled* once it has ended, and nearly all the labels that it will get have come.
"""

import math
from typing import NamedTuple

from streameval.counts.bucket import dense
from streameval.counts.windows.cohorts import FrozenCohorts
from streameval.counts.windows.label_delay import LabelDelay
from streameval.counts.windows.window import Period
from streameval.metrics.families.predictions import (
    DROPPED,
    LABELLED,
    has_lost_too_many,
    predictions_in,
)


class LabelProgress(NamedTuple):
    """The predictions of a period, the share of them that has a label, and whether more will."""

    predictions: int
    labelled_ratio: float
    settled: bool
    #: Why the period's metrics are withheld, if they are.
    withheld: str | None = None

    @classmethod
    def of(cls, period: Period, delay: LabelDelay | None, read_until: float) -> "LabelProgress":
        """`delay` is None without a join. The stream has been read up to `read_until`."""
        tables, pairs = period.counts.tables, period.counts.pairs
        predictions = max(predictions_in(period.counts), pairs)
        labelled, dropped = (
            int(dense(tables[spec]).item()) if spec in tables else 0 for spec in (LABELLED, DROPPED)
        )
        share = (labelled if delay else pairs) / predictions if predictions else math.nan
        if has_lost_too_many(predictions, dropped):
            why = (
                f"the join's store was full, and dropped {dropped:,} of these predictions before "
                "their labels came; raise --join-max-events"
            )
            return cls(predictions, share, settled=False, withheld=why)
        has_labels = not delay or bool(delay.is_settled(period.end, predictions, pairs))
        return cls(predictions, share, settled=has_labels and period.end <= read_until)


def newest_settled_day(cohorts: FrozenCohorts, delay: LabelDelay, read_until: float) -> float:
    """Return the start of the newest settled day that has labels, or else minus infinity."""
    starts, ends, _ = cohorts.days
    predictions, dropped, pairs, _ = cohorts.sizes.T
    is_settled = delay.is_settled(ends, predictions, pairs) & (ends <= read_until)
    is_whole = ~has_lost_too_many(predictions, dropped)
    return float(starts.max(where=is_settled & is_whole & (pairs > 0), initial=-math.inf))
