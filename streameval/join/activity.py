"""Counters that show how a join of predictions with their labels is going."""

from dataclasses import dataclass, field
from itertools import product

import numpy as np

from streameval.arrays import Floats
from streameval.events.times import DELAY_BINS, delay_bins

SIDES = ("prediction", "label")
DROP_REASONS = ("duplicate", "expired", "capacity")


@dataclass
class ModelActivity:
    """What the join has done with one model's predictions since the process started."""

    predictions: int = 0
    matches: int = 0
    #: Predictions whose label was replaced, and those that got the default label for lack of one.
    corrections: int = 0
    defaults: int = 0
    #: A histogram of the delays between predictions and their labels.
    delays: list[int] = field(default_factory=lambda: [0] * DELAY_BINS)
    delay_sum: float = 0.0

    def add_delays(self, seconds: Floats) -> None:
        bins = np.bincount(delay_bins(seconds), minlength=DELAY_BINS)
        self.delays = (bins + self.delays).tolist()
        self.delay_sum += float(seconds.sum())


@dataclass
class JoinActivity:
    """The counters of all joins. A restart resets all but `pending` and `stored`."""

    #: How many predictions and labels await their match, and how many rows are stored in all.
    pending: dict[str, int] = field(default_factory=lambda: dict.fromkeys(SIDES, 0))
    stored: int = 0
    #: Keyed by (one of `SIDES`, one of `DROP_REASONS`).
    dropped: dict[tuple[str, str], int] = field(
        default_factory=lambda: dict.fromkeys(product(SIDES, DROP_REASONS), 0)
    )
    models: dict[str, ModelActivity] = field(default_factory=dict)

    def of(self, model: str) -> ModelActivity:
        return self.models.get(model) or ModelActivity()
