"""The histogram bins in which scores are counted. The bins are part of the stored formats.

Most are evenly spaced in log-odds, so scores that crowd near 0 or 1 are still told apart. Bins are
found from the bits of a float64, which has 52 bits of mantissa and an exponent biased by 1023. An
*octave* is a doubling of the odds, and a *cell* is one of its 2 ** `_CELL_BITS` equal parts.
"""

import numpy as np

from streameval.arrays import Floats, Ints

#: Cells span the odds from 2 ** -150 to 2 ** 54.
_FIRST_OCTAVE, _OCTAVES, _CELL_BITS = 1023 - 150, 150 + 54, 7


class Bins:
    """Bins from 0 to 1. Each holds its lower edge."""

    def __init__(self, edges: Floats) -> None:
        self.edges = edges
        self._upper_edges = np.append(edges[1:], np.inf)
        cells = _cells(edges[1:])
        assert (np.diff(cells) > 0).all(), "a bin is narrower than a cell"
        self._lowest = cells.searchsorted(np.arange(_OCTAVES << _CELL_BITS))

    def __len__(self) -> int:
        return len(self.edges)

    def of(self, scores: Floats) -> Ints:
        """Look up the lowest bin of each score's cell. The score is in that bin or the next."""
        bins: Ints = self._lowest.take(_cells(scores), mode="clip")
        bins += scores >= self._upper_edges.take(bins)
        return bins


class FineBins:
    """Bins from 0 to 1, with 1,024 for each doubling of the odds: too many to keep their edges."""

    _BITS = 10

    def __len__(self) -> int:
        return _OCTAVES << self._BITS

    def of(self, scores: Floats) -> Ints:
        return _cells(scores, self._BITS).clip(0, len(self) - 1)

    def edge(self, number: int) -> float:
        """Return the least score in a bin."""
        odds = np.int64((number + (_FIRST_OCTAVE << self._BITS)) << (52 - self._BITS))
        score = min(1.0, float(odds.view(np.float64) / (1 + odds.view(np.float64))))
        near = (score + np.spacing(score) / 2 * np.arange(-8, 9)).clip(0, 1)  # for the rounding
        return float(near[self.of(near) >= number][0]) if number else 0.0


class MarginBins:
    """Bins for scores outside 0 to 1. There are 1,024 for each doubling of a score's size.

    >>> bins = MarginBins()
    >>> [bins.edge(number) for number in bins.of(np.array([-3, 87.5, 1000.4])).tolist()]
    [-3.0, 87.5, 1000.0]
    """

    #: The bins before this one have the negative scores. Each side spans 100 doublings.
    MIDDLE = 100 << 10
    _ONE, _SHIFT = 1023 << 52, 52 - 10

    def __len__(self) -> int:
        return 2 * self.MIDDLE

    def of(self, scores: Floats) -> Ints:
        sizes = np.where(scores < 0, 1 - scores, scores).view(np.int64) - self._ONE
        steps = np.where(scores < 0, -sizes, sizes) >> self._SHIFT
        return (steps + self.MIDDLE).clip(0, len(self) - 1)

    def edge(self, number: int) -> float:
        """Return the least score in a bin."""
        size = np.int64((abs(number - self.MIDDLE) << self._SHIFT) + self._ONE).view(np.float64)
        return float(1 - size if number < self.MIDDLE else size)


def _cells(scores: Floats, bits: int = _CELL_BITS) -> Ints:
    """Number each score's cell: the odds that share an exponent and so many bits after it.

    The numbers never fall as the score rises, since positive floats sort as their bits do.
    """
    odds = 1.0 - scores
    with np.errstate(divide="ignore"):
        cells: Ints = np.divide(scores, odds, out=odds).view(np.int64)
    cells >>= 52 - bits
    cells -= _FIRST_OCTAVE << bits
    return cells


def _edges(log_odds: Floats) -> Floats:
    # Rounded, so that every machine has the same edges.
    return np.unique([0.0, *(float(f"{edge:.15g}") for edge in 1 / (1 + np.exp(-log_odds)))])


#: Log-odds from 16 to 34, in tenths. Nearer to 0, the ranking's bins are 1/80 wide.
_TAIL = np.arange(160, 340) / 10
#: The bins for ROC curves. Around a score of 0.5 they are 0.003 wide.
RANKING_BINS = Bins(
    _edges(np.r_[np.arange(-100, -34, 1.0), -_TAIL, np.arange(-1280, 1280) / 80, _TAIL])
)
FINE_BINS = FineBins()
MARGIN_BINS = MarginBins()
CLASS_RANKING_BINS = Bins(RANKING_BINS.edges[::4])
CONFIDENCE_BINS = Bins(_edges(np.arange(-12, 29) / 4))
CALIBRATION_BINS = 2 * len(CONFIDENCE_BINS)  # the second half is for positive predictions
#: As in scikit-learn's `calibration_curve`: tenths, each with its upper edge.
RELIABILITY_BINS = Bins(np.append(0, np.nextafter(np.linspace(0, 1, 11)[1:-1], 1)))
