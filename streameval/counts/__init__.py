"""Tables of counts: how they are indexed, added up, and moved to new indices."""
