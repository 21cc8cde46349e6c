"""These names have moved."""

from streameval.join.pairs import SavedTiming

__all__ = ["SavedTiming"]
