"""Kafka as a source: both clients behind one protocol, signing in, and the schema registry."""
