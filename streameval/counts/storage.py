"""These names have moved."""

from streameval.counts.bucket import (  # noqa: F401
    Pile,
    Sparse,
    Table,
    deep_size,
    dense,
    filled,
    sparse,
    subtracted,
)
