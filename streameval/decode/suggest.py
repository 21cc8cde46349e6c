"""Proposes flags that might read events whose fields have unusual names.

A column's leaning says what its name suggests: positive for the truth, negative for the prediction.
Two columns' fit says how alike their values are. The caller tries each proposal before it shows it
to the user.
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
_LEAST_FIT = 0.3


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
    found = [candidate for sample in usable for candidate in _proposals(fields, sample)]
    found.sort(key=lambda candidate: (-candidate.named, -candidate.fit))
    groups = groupby(found, lambda candidate: candidate.named)
    return [[candidate.flags for candidate in group] for _, group in groups]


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
    found = {name: ".".join(paths[0]) for name, paths in plan.items() if paths}
    truth, prediction = (found[name] if found.get(name) in leanings else "" for name in LABELS)
    if not prediction and Field.TRUTH not in fields.given and loose(truth) in ("label", "labels"):
        truth = ""  # Many tools call their prediction `label`.
    leanings |= {path: side for path, side in ((truth, 2), (prediction, -2)) if path}

    for first, second in permutations(leanings, 2):
        a, b = columns[first], columns[second]
        named = (leanings[first] > 0) + (leanings[second] < 0)
        if (
            (first, second) == (truth or first, prediction or second)
            and (leanings[first] > leanings[second] or leanings[first] == leanings[second] == 0)
            and (fit := _fit(a, b, named)) > _LEAST_FIT
            and (sample.flags.get("header") != "no" or look_like_data((a[0], b[0]), a[1:] + b[1:]))
        ):
            paths = _of_all_rows(first, second)
            sides = zip(LABELS, paths, (truth, prediction), strict=True)
            flags = {f"{name}_field": path for name, path, known in sides if path != known}
            yield _Proposal(named, fit, {**sample.flags, **flags})

    for first in [] if prediction else [truth] if truth else leanings:
        if (classes := len(set(columns[first]) - {""})) == 2 or classes == 1 <= leanings[first]:
            for score in [found[Field.SCORE]] if Field.SCORE in found else scores:
                is_prediction = score == found.get(Field.PREDICTION)
                more: Flags = {
                    **({} if truth else {"truth_field": first}),
                    **({"prediction_field": None} if is_prediction else {}),
                    "score_field": score,
                    "threshold": "0.5",
                }
                is_whole = _of_all_rows(first, score) == (first, score)
                if is_whole and "conf" not in loose(score):  # A confidence is no class's score.
                    named = (leanings[first] > 0) + is_prediction
                    yield _Proposal(named, 0, {**sample.flags, **more})


def _of_all_rows(first: str, second: str) -> tuple[str, ...]:
    """Drop the position from two paths into lists, whose first item is only one of many events.

    >>> _of_all_rows("y.0", "guess.0"), _of_all_rows("rows.0.y", "rows.0.guess")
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
    return (shared + agreement) / (2 if len(first | second) > 1 else 8) + 0.2 * named


def _leaning(path: str) -> int:
    """Return 1 for a name of a truth, -1 for one of a prediction, or 0. Inner keys come first."""
    for key in map(loose, reversed(path.split("."))):
        if leaning := bool(_TRUTH_WORDS.search(key)) - bool(_PREDICTION_WORDS.search(key)):
            return leaning
    return 0


def _are_probabilities(values: Sequence[str]) -> bool:
    with suppress(ValueError):
        numbers = [float(text) for text in values if text]
        return all(0 <= number <= 1 for number in numbers) and any(n % 1 for n in numbers)
    return False
