"""These names have moved."""

from streameval.join.joiner import Couples

__all__ = ["Couples"]
