"""Tests whether a new model is better than the present one. The result is valid at any time."""
