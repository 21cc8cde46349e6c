"""Events in, snapshots out. Every command is a source, this engine, and some outputs."""
