"""Ranking the values of a segment, such as regions, from the worst accuracy to the best."""

import math

from streameval.engine.snapshot import WindowSnapshot
from streameval.metrics.report import Report


def worst_segments(counts: WindowSnapshot, name: str) -> list[tuple[str, Report]]:
    """Sort by the accuracy's upper bound, so that a value with two unlucky events doesn't lead."""
    reports = [(value, part.report(0)) for value, part in counts.segment(name).items()]
    known = (pair for pair in reports if not math.isnan(pair[1].accuracy))
    return sorted(known, key=lambda pair: pair[1].accuracy_upper_bound)
