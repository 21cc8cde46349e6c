"""The stream join that pairs predictions with the labels that arrive separately, by id."""
