"""These names have moved."""

from streameval.join.joins import Joins as StretchJoins  # noqa: F401
