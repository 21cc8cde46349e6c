"""These names have moved."""

from streameval.tally.format import CheckedTally, read_tally

__all__ = ["CheckedTally", "read_tally"]
