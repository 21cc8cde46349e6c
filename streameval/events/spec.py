"""These names have moved."""

from streameval.events.labels import OTHER_TAGS, LabelSpec

__all__ = ["OTHER_TAGS", "LabelSpec"]
