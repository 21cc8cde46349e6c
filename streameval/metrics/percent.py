"""The one way in which a rate is written, such as an accuracy or a share."""

import math
from decimal import ROUND_HALF_UP, Decimal

#: Beyond this many decimals of a percentage, what is left is rounding error.
_MAX_DECIMALS = 7


def percent(rate: float, decimals: int = 1) -> str:
    """Write a rate with one decimal, or with more if it would else read as 0% or 100%.

    >>> [percent(rate) for rate in (0.9423, 0, 1, 0.00004, 0.99996, 1e-17)]
    ['94.2%', '0.0%', '100.0%', '0.004%', '99.996%', '0.0%']
    """
    gap = 100 * min(rate, 1 - rate)
    if 10**-_MAX_DECIMALS < gap < 0.05:
        decimals = max(decimals, -math.floor(math.log10(gap)))
    return fixed(100 * rate, decimals) + "%"


def fixed(value: float, decimals: int) -> str:
    """Round as the page's script does, in which 6.25 becomes 6.3 and not 6.2."""
    return f"{Decimal(value).quantize(Decimal(10) ** -decimals, ROUND_HALF_UP):zf}"


def from_to(before: float, after: float) -> str:
    """Write the change of a rate, with more decimals if it would else read as none.

    >>> from_to(0.9, 0.52), from_to(0.9984, 0.9978)
    ('from 90.0% to 52.0%', 'from 99.84% to 99.78%')
    """
    enough = (n for n in range(1, _MAX_DECIMALS) if percent(before, n) != percent(after, n))
    decimals = next(enough, 1)
    return f"from {percent(before, decimals)} to {percent(after, decimals)}"
