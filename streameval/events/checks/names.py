"""These names have moved."""

from streameval.events.labels import loosest

__all__ = ["loosest"]
