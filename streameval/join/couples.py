"""These names have moved."""

from streameval.join.joiner import Couples  # noqa: F401
