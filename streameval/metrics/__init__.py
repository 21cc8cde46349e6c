"""What is counted, and the metrics that are read from it."""
