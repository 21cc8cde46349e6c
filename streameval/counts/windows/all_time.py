"""These names have moved."""

from streameval.counts.windows.time_window import AllTime

__all__ = ["AllTime"]
