"""These names have moved."""

from streameval.counts.index import DEFAULT_MAX_VALUES, VALUE_LIMIT

__all__ = ["DEFAULT_MAX_VALUES", "VALUE_LIMIT"]
