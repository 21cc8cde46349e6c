"""These names have moved."""

from streameval.events.labels import hot_place

__all__ = ["hot_place"]
