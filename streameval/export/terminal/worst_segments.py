"""A segment's values, the surely worst first."""

import math

from streameval.engine.snapshot import WindowSnapshot
from streameval.metrics.report import Report


def worst_segments(counts: WindowSnapshot, name: str) -> list[tuple[str, Report]]:
    """By the upper bound of the accuracy, so that a value with two unlucky events doesn't lead."""
    reports = [(value, own.report(0)) for value, own in counts.segment(name).items()]
    known = (pair for pair in reports if not math.isnan(pair[1].accuracy))
    return sorted(known, key=lambda pair: pair[1].accuracy_upper_bound)
