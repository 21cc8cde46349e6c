"""Noticing numbers that are likely to be wrong. Each check gives caveats, or nothing."""
