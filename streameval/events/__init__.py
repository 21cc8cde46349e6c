"""Validation: from the raw columns that a decoder gives, to batches of valid events."""
