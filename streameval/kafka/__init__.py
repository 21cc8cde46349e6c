"""Kafka as a source: both client libraries behind one protocol, security, and the registry."""
