"""A stretch of topics as the source of an evaluation."""
