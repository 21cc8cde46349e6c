"""The one way in which a sentence writes a rate, such as an accuracy or a share."""

#: Beyond this many decimals of a percentage, what is left is rounding error.
_MAX_DECIMALS = 7


def percent(rate: float, decimals: int = 1) -> str:
    """Write a rate with one decimal, or with more if it would else read as 0% or 100%.

    >>> [percent(rate) for rate in (0.9423, 0, 1, 0.00004, 0.99996, 1e-17)]
    ['94.2%', '0.0%', '100.0%', '0.004%', '99.996%', '0.0%']
    """
    enough = (n for n in range(decimals, _MAX_DECIMALS + 1) if 0 < round(100 * rate, n) < 100)
    return f"{abs(rate):.{next(enough, decimals)}%}"


def from_to(before: float, after: float) -> str:
    """Write the change of a rate, with more decimals if it would else read as none.

    >>> from_to(0.9, 0.52), from_to(0.9984, 0.9978)
    ('from 90.0% to 52.0%', 'from 99.84% to 99.78%')
    """
    enough = (n for n in range(1, _MAX_DECIMALS) if percent(before, n) != percent(after, n))
    decimals = next(enough, 1)
    return f"from {percent(before, decimals)} to {percent(after, decimals)}"
