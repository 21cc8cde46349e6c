"""These names have moved."""

from streameval.join.joiner import Joins

__all__ = ["Joins"]
