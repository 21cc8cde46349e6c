"""These names have moved."""

from streameval.join.joiner import Joins as StretchJoins

__all__ = ["StretchJoins"]
