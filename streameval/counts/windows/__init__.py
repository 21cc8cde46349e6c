"""Windows choose the events that a metric covers: the last minutes, the last N, or all."""
