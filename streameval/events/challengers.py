"""These names have moved."""

from streameval.events.events import Rivals, rivals_in

__all__ = ["Rivals", "rivals_in"]
