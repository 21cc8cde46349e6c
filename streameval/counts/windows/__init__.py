"""Which events a number is about: the last minutes, the last so many, or all."""
