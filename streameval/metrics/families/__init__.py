"""A file for each family of metrics. Each is found by being here: see docs/adding-a-metric.md."""
