"""Confidence intervals of proportions, also for weighted events."""

from statistics import NormalDist

import numpy as np

from streameval.arrays import Floats, ratio

DEFAULT_CONFIDENCE_LEVEL = 0.95
_TRACE = 1e-12


def effective(weights: Floats, squares: Floats | None) -> Floats:
    """How many equal weights would be as certain as these unequal ones (Kish 1965)."""
    return weights if squares is None else np.nan_to_num(ratio(weights * weights, squares))


def size_by_variance(part: Floats, whole: Floats, part_squares: Floats, squares: Floats) -> Floats:
    """How many equal weights would make the weighted share r = `part` / `whole` as certain.

    Its variance is Σ(w(a - r))² / (Σw)², where a is 1 in the part and else 0. That is 0 at a share
    of 0 or 1, where Kish's size takes over. The last two arguments sum the squared weights.

    >>> float(size_by_variance(*np.array([90.0, 100, 810, 820])).round(1))  # 10 of 9, and 10 of 1
    55.6
    """
    share, rest_squares = ratio(part, whole), squares - part_squares
    spread = (1 - share) ** 2 * part_squares + share**2 * rest_squares
    # Sums of weights leave a trace of rounding where there should be nothing.
    has_both = (np.minimum(share, 1 - share) > _TRACE) & (rest_squares > _TRACE * squares)
    sizes, kish = ratio(part * (whole - part), spread), effective(whole, squares)
    # A few heavy events can't show their own variance: one of weight 100 would pass for 50 events.
    return np.where(has_both & (sizes > 0), np.minimum(sizes, kish * kish), kish)


def wilson(share: Floats, size: Floats, level: float) -> tuple[Floats, Floats]:
    """The score interval (Wilson 1927), which holds up for few events and for shares near 0 or 1.

    >>> [round(float(end), 4) for end in wilson(np.float64(0.7), np.float64(10), 0.95)]
    [0.3968, 0.8922]
    """
    z = NormalDist().inv_cdf((1 + level) / 2)
    # How hard the centre is pulled from the share toward one half: z² / n.
    pull = z * z / np.where(size > 0, size, np.nan)
    centre = (share + pull / 2) / (1 + pull)
    radius = np.sqrt(pull * np.maximum(share * (1 - share), 0) + pull * pull / 4) / (1 + pull)
    # At a share of 0 or 1, rounding could leave the share itself just outside.
    lower, upper = np.maximum(centre - radius, 0), np.maximum(centre + radius, share)
    return np.minimum(lower, share), np.minimum(upper, 1)
