"""Cardinality limits for Prometheus series, which would grow with the square of the classes."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace

from streameval.counts.view import Layout
from streameval.counts.windows.span import SETTLED, longest, parse_windows

DEFAULT_MATRIX_CLASSES = 20
DEFAULT_SERIES_CLASSES = 100
MAX_SERIES_CLASSES = 1000
#: The values of each attribute, such as region, by which metrics are split.
_Segments = Mapping[str, Collection[str]]


@dataclass(frozen=True)
class SeriesBudget:
    """Up to how many classes a model exports its matrix, and series for each class."""

    matrix_classes: int = DEFAULT_MATRIX_CLASSES
    series_classes: int = DEFAULT_SERIES_CLASSES
    #: With more classes than that, only this window and `settled` have class series.
    class_window: str | None = None
    #: Given a model's name, this returns the classes that get series in spite of the limits.
    watched: Callable[[str], Collection[str]] | None = None

    def among(self, windows: Collection[str]) -> "SeriesBudget":
        """Fit this to a model's windows, using the longest if `class_window` isn't among them."""
        if self.class_window in windows:
            return self
        return replace(self, class_window=longest(parse_windows(windows)))

    def classes(self, model: str, window: str, layout: Layout) -> list[str]:
        """List those of a model's classes that have series of their own in a window."""
        if len(layout.classes) <= self.series_classes:
            return layout.classes
        watched = self.watched(model) if self.watched else ()
        # Classes are numbered as they first appear, so a new one never displaces another's series.
        has_series = window in (self.class_window, SETTLED)
        most = max(MAX_SERIES_CLASSES, self.series_classes) if has_series else -1
        classes = zip(layout.classes, layout.order.tolist(), strict=True)
        return [name for name, index in classes if index <= most or name in watched]

    def segments(self, window: str, segments: _Segments) -> _Segments:
        """Pick the segments that have series in a window. Their values count as classes do."""
        if sum(map(len, segments.values())) > self.series_classes and window != self.class_window:
            return {}
        return {name: values for name, values in segments.items() if values}
