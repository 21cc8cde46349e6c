"""These names have moved."""

from streameval.counts.bucket import (
    Pile,
    Sparse,
    Table,
    deep_size,
    dense,
    filled,
    sparse,
    subtracted,
)

__all__ = ["Pile", "Sparse", "Table", "deep_size", "dense", "filled", "sparse", "subtracted"]
