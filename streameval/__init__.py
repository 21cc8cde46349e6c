"""Live quality metrics for production classifiers.

Only the names below are public. The modules under this package may change.
"""

from streameval.api.evaluator import Evaluator
from streameval.caveat import Caveat
from streameval.drift.alarm import Alarm
from streameval.metrics.report import Report
from streameval.releases.verdict import Comparison
from streameval.version import __version__

__all__ = ["Alarm", "Caveat", "Comparison", "Evaluator", "Report", "__version__"]
