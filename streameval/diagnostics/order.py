"""These names have moved."""

from streameval.diagnostics.columns import Order

__all__ = ["Order"]
