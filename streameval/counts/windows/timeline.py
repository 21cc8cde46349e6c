"""These names have moved."""

from streameval.counts.windows.all_time import Periods  # noqa: F401
