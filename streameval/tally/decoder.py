"""These names have moved."""

from streameval.tally.format import CheckedTally, read_tally  # noqa: F401
