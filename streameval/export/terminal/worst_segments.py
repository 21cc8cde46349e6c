"""Ranking the values of a segment, such as regions, from the worst accuracy to the best."""

import math

from streameval.engine.snapshot import WindowSnapshot
from streameval.metrics.report import Report


def worst_segments(counts: WindowSnapshot, name: str) -> list[tuple[str, Report]]:
    """Sort by the accuracy's upper bound, so that a value with two unlucky events doesn't lead.

    The reports' `per_class` has columns, as in `WindowSnapshot.values`.
    """
    by_value = zip(counts.segments[name], counts.segment_values(name, brief=0), strict=True)
    reports = [(value, Report(**values)) for value, values in by_value]
    known = (pair for pair in reports if not math.isnan(pair[1].accuracy))
    return sorted(known, key=lambda pair: pair[1].accuracy_upper_bound)
