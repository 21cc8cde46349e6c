"""The Prometheus alert rules that `streameval rules` prints."""
