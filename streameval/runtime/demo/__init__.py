"""Simulated models and an embedded broker."""
