"""The validation of single kinds of field, which `events/intake.py` puts together."""
