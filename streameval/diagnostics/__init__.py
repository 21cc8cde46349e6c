"""Diagnostics: checks for signs of misread input, each of which yields warnings or refusals."""
