"""These names have moved."""

from streameval.tally.adder import HEARTBEAT_SECONDS, Workers  # noqa: F401
