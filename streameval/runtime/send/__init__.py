"""Writing the rows of a file to a topic."""
