"""Searches all fields of some events for the slices in which a model's errors have risen."""
