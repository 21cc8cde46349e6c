"""These names have moved."""

from streameval.counts.indexed import Addition, tabulate

__all__ = ["Addition", "tabulate"]
