"""These names have moved."""

from streameval.api.arguments import columns_of, one_set, with_sets

__all__ = ["columns_of", "one_set", "with_sets"]
