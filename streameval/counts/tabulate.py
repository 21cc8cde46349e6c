"""These names have moved."""

from streameval.counts.indexed import Addition, tabulate  # noqa: F401
