"""These names have moved."""

from streameval.counts.windows.time_window import Periods

__all__ = ["Periods"]
