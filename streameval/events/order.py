"""These names have moved."""

from streameval.events.events import merged
from streameval.events.times import STRAY_SECONDS, running_time

__all__ = ["STRAY_SECONDS", "merged", "running_time"]
