"""The settings that decide which optional metrics a model has."""

from collections.abc import Iterable
from typing import NamedTuple

from streameval.counts.costs import Costs
from streameval.errors import UsageError, quote

MAX_OPERATING_POINTS = 10
#: A limit becomes a label of a gauge as it was typed, so its length is bounded.
_MAX_TEXT = 32


class MetricSpec(NamedTuple):
    """The settings of one model that its metrics depend on."""

    costs: Costs | None = None
    #: The false positive rates, and the precisions, at which to report recall, as the user typed.
    at_fpr: tuple[str, ...] = ()
    at_precision: tuple[str, ...] = ()
    multi_label: bool = False
    #: Whether the user has listed the classes.
    has_declared: bool = False


def operating_points(values: Iterable[object], setting: str) -> tuple[str, ...]:
    """Check the limits, such as false positive rates, at which the user wants the recall.

    >>> operating_points(["1e-3", 0.01, "0.01"], "--at-fpr")
    ('1e-3', '0.01')
    """
    texts = tuple(dict.fromkeys(str(value).strip() for value in values))
    if len(texts) > MAX_OPERATING_POINTS:
        raise UsageError(f"give {setting} up to {MAX_OPERATING_POINTS} values")
    for text in texts:
        if not _is_share(text):
            raise UsageError(f"{setting} {quote(text)}: use a share from 0 to 1; 1% is 0.01")
    return texts


def _is_share(text: str) -> bool:
    try:
        return len(text) <= _MAX_TEXT and text.isascii() and 0 <= float(text) <= 1
    except ValueError:
        return False
