"""These names have moved."""

from streameval.tally.adder import HEARTBEAT_SECONDS, Workers

__all__ = ["HEARTBEAT_SECONDS", "Workers"]
