"""Readers of the files that settings may name."""
