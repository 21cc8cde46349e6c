"""These names have moved."""

from streameval.caveat import Findings

__all__ = ["Findings"]
