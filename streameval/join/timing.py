"""These names have moved."""

from streameval.join.pairs import SavedTiming  # noqa: F401
