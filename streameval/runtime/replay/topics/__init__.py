"""A time range of topics as the input of an evaluation."""
