"""The programs. Each is a source of events, an engine, and some outputs."""
