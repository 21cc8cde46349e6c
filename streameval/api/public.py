"""The classes that the package `streameval` offers by name."""

from streameval.api.evaluator import Evaluator
from streameval.caveat import Caveat
from streameval.drift.alarm import Alarm
from streameval.drift.incident import Incident
from streameval.metrics.report import Report
from streameval.releases.verdict import Comparison

__all__ = ["Alarm", "Caveat", "Comparison", "Evaluator", "Incident", "Report"]
