"""Live quality metrics for production classifiers.

Only the names below are public. The modules under this package may change.
"""

from typing import TYPE_CHECKING

from streameval.version import __version__

__all__ = ["Alarm", "Caveat", "Comparison", "Evaluator", "Incident", "Report", "__version__"]

if TYPE_CHECKING:
    from streameval.api.public import Alarm, Caveat, Comparison, Evaluator, Incident, Report
else:

    def __getattr__(name: str) -> type:
        """Import the API on first use, so that the command line starts before numpy is loaded."""
        if name not in __all__:
            raise AttributeError(f"module 'streameval' has no attribute {name!r}")
        from streameval.api import public

        return getattr(public, name)

    def __dir__() -> list[str]:
        return [*globals().keys() | __all__]
