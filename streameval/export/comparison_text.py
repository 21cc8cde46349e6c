"""The numbers of a challenger (a new model) beside its champion's, as the rows of a table."""

import math
from collections.abc import Callable
from typing import NamedTuple

from streameval.export.digits import amount
from streameval.releases.verdict import ACCURACY, COST, Comparison

_TITLES = {COST: "cost per event (lower is better)", "balanced_accuracy": "balanced accuracy"}


class Row(NamedTuple):
    """One measure, as text. Its `title` may hold the name of a class."""

    title: str
    champion: str
    challenger: str
    difference: str = ""
    interval: str = ""
    is_lost: bool = False


def comparison_rows(
    result: Comparison, share: Callable[[float], str], places: int, in_points: bool = False
) -> list[Row]:
    """List the measure that decides, the accuracy, the classes and the events, if there are any.

    `share` formats a number between 0 and 1, and a difference gets so many decimal `places`.
    """
    # Each measure, as `--compare-by` names it, has the record with its numbers and their names.
    measures = {result.compared_by: (vars(result), "value", "difference")}
    measures[ACCURACY] = vars(result), "accuracy", "accuracy_difference"
    for each in result.classes:
        measures.setdefault(
            f"recall:{each.class_name}", (vars(each), "recall", "recall_difference")
        )
    rows, lost = [], {f"recall:{each.class_name}" for each in result.classes if each.lost}
    for name, (numbers, value, difference) in measures.items():
        if math.isnan(numbers[difference]):
            continue
        text, digits = (amount, 2) if name == COST else (share, places)
        ends = "", "_lower_bound", "_upper_bound"
        scale, unit = (100, " points") if in_points and name != COST else (1, "")
        change, lower, upper = (_signed(scale * numbers[difference + end], digits) for end in ends)
        title = _TITLES.get(name, name.replace(":", " of ", 1))
        before, after = text(numbers[f"champion_{value}"]), text(numbers[value])
        rows.append(Row(title, before, after, change + unit, f"{lower} to {upper}", name in lost))
    return rows and [*rows, Row("events", f"{result.champion_events:,}", f"{result.events:,}")]


def _signed(value: float, places: int) -> str:
    """Format a difference, with more places if it would else read as nothing.

    >>> [_signed(value, 3) for value in (0.25, -0.00004, 1e-17)]
    ['+0.250', '-0.00004', '0']
    """
    if abs(value) < 1e-12:
        return "0"
    return f"{value:+,.{max(places, -math.floor(math.log10(abs(value))))}f}"
