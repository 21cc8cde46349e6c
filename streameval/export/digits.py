"""Formatting amounts and thresholds, which need more care than a fixed number of decimals."""

import decimal
import math


def amount(value: float) -> str:
    """Format an amount of money, or of whatever else costs and values are in."""
    if math.isnan(value):
        return "-"
    return f"{value:.4g}" if 0 < value < 1 else f"{value:,.2f}"


def threshold(score: float) -> str:
    """Round a score down, with enough digits to be typed in again however near it is to 0 or 1.

    >>> [threshold(score) for score in (0.5, 1.2345678e-9, 0.99999876543, -2.5, 3e12)]
    ['0.5', '1.23456e-09', '0.99999876543', '-2.5', '3e+12']
    """
    if math.isnan(score):
        return "-"
    digits = 6 if abs(1 - score) > 0.5 else 6 - int(math.log10(max(abs(1 - score), 1e-10)))
    rounded = decimal.Context(digits, decimal.ROUND_FLOOR).create_decimal(repr(score))
    return f"{float(rounded):.{digits}g}"
