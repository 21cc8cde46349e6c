"""The cardinality limits of models, classes and segment values, and what is evicted at them."""
