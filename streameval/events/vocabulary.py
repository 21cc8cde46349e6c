"""These names have moved."""

from streameval.events.raw import BAD, Vocabulary

__all__ = ["BAD", "Vocabulary"]
