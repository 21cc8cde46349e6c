"""These names have moved."""

from streameval.events.events import plain_names
from streameval.events.tags.sets import sets_in

__all__ = ["plain_names", "sets_in"]
