"""Tells the fields that can't be causes: times, counters, and what restates a model's outcome."""

import re
from collections.abc import Mapping

import numpy as np

from streameval.arrays import Bools, Ints
from streameval.causes.table import ABSENT, Column

_VERSIONS = {"version", "ver", "release", "build", "commit", "sha", "revision", "firmware"}
_IDS = {"id", "uuid", "guid", "key", "offset", "seq", "sequence", "counter"}
_TIMES = {"timestamp", "ts", "datetime", "date", "hour", "weekday", "dow"}
#: These words mean a time only in a field that neighbouring events share: not in `response_time`.
_PERIODS = {"time", "minute", "day", "week", "weekend", "night", "month", "quarter", "year", "dt"}
_OUTPUTS = {"prob", "probs", "proba", "probability", "probabilities", "confidence", "logit"}
_OUTPUTS |= {"logits", "logprob", "uncertainty", "pred", "predicted"}
_SCORE = re.compile(r"(^|\.)((model|y|raw|max|top)_?)?(scores?|conf|margin|entropy|loss)($|\.)")
_DATE = re.compile(
    r"\b\d{4}[-/.]\d\d?[-/.]\d\d?(?!\d)|\b\d\d?[-/.]\d\d?[-/.]\d{4}\b|(?<![\d.:])\d\d?:\d\d\b"
    r"|^20\d\d[01]\d[0-3]\d(\d{4}|\d{6})?$|^[12]\d{9}(\d{3}){0,3}(\.\d+)?$"
    r"|\b(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*[ -].*\b\d{4}\b",
    re.IGNORECASE,
)
#: A field that has gone through so many values, one after the other, only tells the time.
_TICKS = 4
#: That is judged by so many events, far apart, since one client's events may come in a burst.
_LOOKS = 500


def _words(name: str) -> list[str]:
    return re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()) or [""]


def has_order(name: str) -> bool:
    """Tell whether a field's numbers are amounts, and not ids or versions."""
    return _words(name)[-1] not in _IDS | _VERSIONS


def is_time(column: Column, is_before: Bools) -> bool:
    """Tell whether a field is a time or a running counter. Events are in the order of time."""
    words, values = set(_words(column.name)), list(column.values.values())[:100]
    if words & _VERSIONS:
        return False
    if words & _TIMES or sum(bool(_DATE.search(str(v))) for v in values) > 0.9 * len(values):
        return True
    is_present = column.hashes != ABSENT
    codes, numbers = column.hashes[is_present], column.numbers[is_present]
    if len(numbers) and not np.isnan(numbers).any() and len(np.unique(numbers)) > 50:
        codes = np.quantile(numbers, np.linspace(0, 1, 50)).searchsorted(numbers)
    earlier = codes[is_before[is_present]]
    earlier = earlier[:: 1 + len(earlier) // _LOOKS]
    if len(np.unique(earlier)) >= _TICKS and _comes_in_runs(earlier, 0.4):
        return True
    is_named = words & _PERIODS or (words & _IDS and len(np.unique(codes)) >= _TICKS)
    return bool(is_named) and _comes_in_runs(codes, 0.5)


def is_output(name: str) -> bool:
    """Tell whether a field's name is that of a model's score."""
    return bool(_OUTPUTS.intersection(_words(name)) or _SCORE.search(name.lower()))


def restated(column: Column, outcomes: Mapping[str, Ints], shuffled: Ints) -> str | None:
    """Name the outcome, such as the truth, that a field all but fixes in the `shuffled` rows."""
    by_value = shuffled[np.lexsort((column.hashes[shuffled], column.numbers[shuffled]))]
    fixed = (name for name, codes in outcomes.items() if _comes_in_runs(codes[by_value], 0.1))
    return next(fixed, None)


def _comes_in_runs(codes: Ints, share: float) -> bool:
    """Tell whether neighbours differ under `share` times as often as in a random order."""
    counts = np.unique(codes, return_counts=True)[1]
    by_chance = len(codes) - (counts**2).sum() / max(len(codes), 1)
    return bool(by_chance >= 20 and np.count_nonzero(np.diff(codes)) < share * by_chance)
