"""The fairness between the values of a segment, such as sex, in plain words."""

from collections.abc import Iterator

from streameval.errors import quote
from streameval.metrics.fairness import FAIRNESS_METRICS, MIN_EVENTS, Fairness
from streameval.metrics.family import Metric
from streameval.metrics.percent import percent

_VALUES_NAMED = 10
#: By the name of a rate, a sentence on the lowest and highest `shares` and the `positive` class.
_SENTENCES = {
    "selection_rate": "{shares} are predicted as {positive}.",
    "true_positive_rate": "Where the truth is {positive}, {shares} are found.",
    "false_positive_rate": "Where the truth is not {positive}, {shares} are taken for it.",
}


def fairness_rows(fairness: Fairness) -> Iterator[tuple[Metric, float, str]]:
    """Yield each figure that is defined, with a sentence on the two values that set it."""
    for name, gap in fairness.set_by.items():
        if gap:
            ends = (gap.lowest_rate, gap.lowest), (gap.highest_rate, gap.highest)
            shares = " and ".join(f"{percent(rate)} of {quote(value)}" for rate, value in ends)
            sentence = _SENTENCES[gap.rate].format(shares=shares, positive=quote(fairness.positive))
            yield FAIRNESS_METRICS[name], fairness.figures[name], sentence


def fairness_notes(fairness: Fairness) -> Iterator[str]:
    """Yield sentences on the values that are left out of all figures, or of some."""
    for values, why in (
        (fairness.left_out, f"Left out, for having under {MIN_EVENTS} events or no value"),
        (fairness.partly_left_out, "Left out of some figures, for too few labels of a class"),
    ):
        if values:
            more = f" and {rest:,} more" if (rest := len(values[_VALUES_NAMED:])) else ""
            yield f"{why}: {', '.join(map(quote, values[:_VALUES_NAMED]))}{more}."
