"""Files as a source: opening them, and reading each kind of table into columns."""
