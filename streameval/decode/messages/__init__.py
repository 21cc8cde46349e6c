"""Decodes Kafka messages, or lines of JSON, to raw columns."""
