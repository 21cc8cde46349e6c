"""These names have moved."""

from streameval.events.tags.sets import plain_names, sets_in

__all__ = ["plain_names", "sets_in"]
