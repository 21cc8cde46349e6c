"""These names have moved."""

from streameval.events.labels import OTHER_TAGS, LabelSpec

__all__ = ["LabelSpec", "OTHER_TAGS"]
