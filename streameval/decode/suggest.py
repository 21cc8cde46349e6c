"""Proposes flags that might read events whose fields have unusual names.

For a file with the columns `gold` and `guess`, that is --truth-field gold --prediction-field guess.
A column's leaning says what its name suggests: positive for the truth, negative for the prediction.
Two columns' fit says how alike their values are. The caller tries each proposal before showing it.
"""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import groupby, permutations
from typing import Any, NamedTuple

from streameval.decode.fields import Fields, flattened, loose
from streameval.errors import UsageError
from streameval.events.raw import LABELS, Field

#: Maps a setting, such as `truth_field`, to its value. None removes what the user has given.
Flags = Mapping[str, str | None]
#: How many of a file's first events are sampled, and how many of their columns are looked at.
FIRST_EVENTS, MOST_COLUMNS = 50, 200
_TRUTH_WORDS = re.compile("true|truth|actual|target|gold|expected|review|feedback")
_PREDICTION_WORDS = re.compile("pred|output|guess|result|response")
_NEUTRAL_WORDS = re.compile("label|class|answer|score|prob|^id$")
_NUMBER = re.compile(r"[-+]?\.?[0-9][-+.0-9eE]*")
#: Two columns are proposed only above this fit. Each name that suits its role adds `_NAME_BONUS`.
_LEAST_FIT, _NAME_BONUS = 0.3, 0.2


class Sample(NamedTuple):
    """The first events of an input, and the flags under which they have these keys."""

    events: Sequence[Mapping[str, Any]]
    flags: Flags = {}  # noqa: RUF012 (it is never changed)


class MisreadError(UsageError):
    """No event can be read, and other flags might mend that."""

    def __init__(self, text: str, samples: Sequence[Sample]) -> None:
        super().__init__(text)
        self.samples = samples


class _Proposal(NamedTuple):
    """Proposed flags. `named` counts how many of the two columns have names that suit them."""

    named: int
    fit: float
    flags: Flags


def candidates(fields: Fields, samples: Sequence[Sample]) -> list[list[Flags]]:
    """Return the proposed flags in groups that are equally likely, the likeliest group first."""
    usable = [sample for sample in samples if sample.events and fields.labels == LABELS]
    proposals = [proposal for sample in usable for proposal in _proposals(fields, sample)]
    proposals.sort(key=lambda proposal: (-proposal.named, -proposal.fit))
    groups = groupby(proposals, lambda proposal: proposal.named)
    return [[proposal.flags for proposal in group] for _, group in groups]


def look_like_data(cells: Collection[str], values: Collection[str]) -> bool:
    """Tell whether some cells of a first line are more like the `values` below than like names."""
    fitting = [cell in values or _NUMBER.fullmatch(cell) for cell in cells]
    has_name = any(_leaning(cell) or _NEUTRAL_WORDS.search(cell.lower()) for cell in cells)
    return all(fitting) or (any(cell in values for cell in cells) and not has_name)


def _proposals(fields: Fields, sample: Sample) -> Iterator[_Proposal]:
    """Propose two columns with alike values, or a binary truth with a column of probabilities."""
    rows = [
        {".".join(path): str(value).strip() for path, value in flattened(event)}
        for event in sample.events
    ]
    columns = {path: [row.get(path, "") for row in rows] for path in list(rows[0])[:MOST_COLUMNS]}
    scores = [path for path, values in columns.items() if _are_probabilities(values)]
    leanings = {path: _leaning(path) for path in columns if path not in scores}
    plan = fields.plan(sample.events[0])
    read_from = {name: ".".join(paths[0]) for name, paths in plan.items() if paths}
    # These are the label columns that are already known, or else "".
    truth, prediction = (read_from[n] if read_from.get(n) in leanings else "" for n in LABELS)
    if not prediction and Field.TRUTH not in fields.given and loose(truth) in ("label", "labels"):
        truth = ""  # Many tools call their prediction `label`.
    leanings |= {path: leaning for path, leaning in ((truth, 2), (prediction, -2)) if path}

    # Try each two columns, `first` as the truth and `second` as the prediction.
    for first, second in permutations(leanings, 2):
        keeps_known = truth in ("", first) and prediction in ("", second)
        is_in_order = leanings[first] > leanings[second] or leanings[first] == leanings[second] == 0
        if not (keeps_known and is_in_order):
            continue
        a, b = columns[first], columns[second]
        named = [leanings[first] > 0, leanings[second] < 0].count(True)
        is_first_line_data = sample.flags.get("header") == "no"
        if (fit := _fit(a, b, named)) > _LEAST_FIT and (
            not is_first_line_data or look_like_data((a[0], b[0]), a[1:] + b[1:])
        ):
            sides = zip(LABELS, _without_position(first, second), (truth, prediction), strict=True)
            flags = {f"{name}_field": path for name, path, known in sides if path != known}
            yield _Proposal(named, fit, {**sample.flags, **flags})
    if prediction:
        return

    # Try each binary column as the truth, with a threshold on each column of probabilities.
    for first in [truth] if truth else leanings:
        classes = len(set(columns[first]) - {""})
        if not (classes == 2 or (classes == 1 and leanings[first] > 0)):
            continue
        for score in [read_from[Field.SCORE]] if Field.SCORE in read_from else scores:
            is_in_list = _without_position(first, score) != (first, score)
            if is_in_list or "conf" in loose(score):  # A confidence is no class's score.
                continue
            is_prediction = score == read_from.get(Field.PREDICTION)
            more: dict[str, str | None] = {} if truth else {"truth_field": first}
            more |= {"prediction_field": None} if is_prediction else {}
            more |= {"score_field": score, "threshold": "0.5"}
            named = [leanings[first] > 0, is_prediction].count(True)
            yield _Proposal(named, 0, {**sample.flags, **more})


def _without_position(first: str, second: str) -> tuple[str, ...]:
    """Drop the position from two paths into lists, whose first item is only one of many events.

    >>> _without_position("y.0", "guess.0"), _without_position("rows.0.y", "rows.0.guess")
    (('y', 'guess'), ('y', 'guess'))
    """
    parts = [f"{path}.".partition(".0.") for path in (first, second)]
    if not all(position for _, position, _ in parts):
        return first, second
    return tuple(inside.removesuffix(".") or outside for outside, _, inside in parts)


def _fit(a: Sequence[str], b: Sequence[str], named: int) -> float:
    """Rate two columns by the values that they share, their agreement, and their names."""
    first, second = set(a), set(b)
    fewer, more = sorted((len(first), len(second)))
    if more > 3 * fewer + 5:  # One of them is an id, a time or a text.
        return 0
    shared = len(first & second - {""}) / len(first | second)
    agreement = sum(x == y != "" for x, y in zip(a, b, strict=True)) / len(a) if shared else 0
    weight = 1 if len(first | second) > 1 else 0.25  # Two constant columns agree too easily.
    return weight * (shared + agreement) / 2 + _NAME_BONUS * named


def _leaning(path: str) -> int:
    """Return 1 for a name of a truth, -1 for one of a prediction, or 0. Inner keys come first."""
    for key in map(loose, reversed(path.split("."))):
        is_truth = bool(_TRUTH_WORDS.search(key))
        if is_truth != bool(_PREDICTION_WORDS.search(key)):
            return 1 if is_truth else -1
    return 0


def _are_probabilities(values: Sequence[str]) -> bool:
    with suppress(ValueError):
        numbers = [float(text) for text in values if text]
        return all(0 <= number <= 1 for number in numbers) and any(n % 1 for n in numbers)
    return False
