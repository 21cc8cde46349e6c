"""Tests whether a new model is better than the present one, and may be asked at any time."""
