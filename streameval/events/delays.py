"""These names have moved."""

from streameval.events.times import DELAY_BINS, DELAY_BOUNDS, delay_bins

__all__ = ["DELAY_BINS", "DELAY_BOUNDS", "delay_bins"]
