"""The validation of single kinds of field, which `events/validation.py` puts together."""
