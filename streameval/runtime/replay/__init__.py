"""Files, through the same counting as the service."""
