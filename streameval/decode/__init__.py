"""From bytes to raw columns."""
