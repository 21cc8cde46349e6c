"""These names have moved."""

from streameval.events.intake import Admission
from streameval.events.model_names import (
    DEFAULT_MODEL,
    ModelNames,
    challenger_of,
    checked_model_name,
    model_name,
    name_and_version,
    versioned,
)

__all__ = [
    "DEFAULT_MODEL",
    "Admission",
    "ModelNames",
    "challenger_of",
    "checked_model_name",
    "model_name",
    "name_and_version",
    "versioned",
]
