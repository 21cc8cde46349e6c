"""Diagnostics for truths and predictions, the two *sides*, that name the classes differently.

A `refusal` withholds all metrics, and says why. The model's quality plays no part: one
that predicts only true classes is never refused. `pairs` counts the labelled predictions.
"""

import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

from streameval.caveat import FEW, Caveat, refusal
from streameval.counts.view import CountsView
from streameval.diagnostics.classes import listed
from streameval.errors import quote
from streameval.events.labels import DECIMAL, MISSING, OTHER, LabelSpec
from streameval.metrics.families.confusion import CELLS, PREDICTED, SUMS, TRUE, placeholder_labels

#: With this many events, a label that only one side uses is more than chance.
_ENOUGH = 20
#: This many events are enough if the label always comes with the same label on the other side.
_SEVERAL = 5
#: With more classes, the confusion matrix is too large to search for a renamed class.
_MOST_MATRIX_CLASSES = 100
_PUNCTUATION = re.compile(r"[\W_]+")


class _Marginals(NamedTuple):
    """For each class, about how many events have it as the truth, and as the prediction."""

    truths: dict[str, float]
    predictions: dict[str, float]

    @classmethod
    def of(cls, counts: CountsView) -> "_Marginals":
        """Sum the counts. A placeholder such as `N/A` is no prediction, but -1 may be a class."""
        sums = counts.get_or_zeros(SUMS)[[TRUE, PREDICTED]]
        sums = sums * counts.pairs / (sums[0].sum() or 1)
        truths, predictions = (
            {counts.classes[at]: side.item(at) for at in np.flatnonzero(side).tolist()}
            for side in sums
        )
        for name in {MISSING, *placeholder_labels(counts)} - {"-1"}:
            predictions.pop(name, None)
        return cls(truths, predictions)

    @property
    def only_true(self) -> list[str]:
        return [name for name in self.truths if name not in self.predictions]

    @property
    def only_predicted(self) -> list[str]:
        return [name for name in self.predictions if name not in self.truths]


def mismatches(
    counts: CountsView, spec: LabelSpec, respelled: Mapping[str, str]
) -> Iterator[Caveat]:
    """Refuse if the sides don't share their classes. `respelled` maps spellings to classes."""
    total = counts.all_time()
    if not counts.pairs or (len(total.classes) > 1 and not _has_one_sided_classes(total)):
        return
    ever = _Marginals.of(total)
    now = ever if counts.pairs == total.pairs else _Marginals.of(counts)
    if now.truths and not now.predictions and counts.pairs >= _ENOUGH and not spec.multi_label:
        text = "no event has had a prediction, only null or the like; check --prediction-field"
        yield refusal("field_never_found", f"{text}, or add --config exact-labels=true")
    elif evidence := _evidence(counts, now, ever, spec):
        example = "--config " + shlex.quote(f"prediction-alias={ever.only_predicted[0]:.30}=CLASS")
        yield refusal(
            "disjoint_classes",
            f"{evidence}. Say which class each prediction stands for, as in {example}, or check "
            "the fields; if those predictions are simply wrong, add --config exact-labels=true",
        )
    elif len(total.classes) == 1 and respelled and not spec.classes and not spec.multi_label:
        yield refusal(
            "disjoint_classes",
            f"its only labels are {listed([*total.classes, *respelled])}. If they are one class, "
            "name it in --classes; if they are not, add --config exact-labels=true",
        )


def lookalikes(counts: CountsView) -> Iterator[Caveat]:
    """Warn of a frequent prediction, like `**spam**`, that is a true class but for punctuation."""
    is_true = counts.all_time().get_or_zeros(SUMS)[TRUE] > 0
    if is_true.all():
        return
    predicted = counts.get_or_zeros(SUMS)[PREDICTED]
    is_odd = ~is_true & (predicted > FEW * predicted.sum())
    odd = [name for name in compress(counts.classes, is_odd) if name not in (MISSING, OTHER)]
    truths = {_letters(name): name for name in compress(counts.classes, is_true)} if odd else {}
    for name in odd:
        if (truth := truths.get(_letters(name))) and not DECIMAL.fullmatch(name):
            alias = "--config " + shlex.quote(f"prediction-alias={name}={truth}")
            text = f"the prediction {quote(name)} is never true, so it counts as wrong"
            yield Caveat("disjoint_classes", f"{text}; if it is {quote(truth)}, add {alias}")
            return


def _letters(name: str) -> str:
    return _PUNCTUATION.sub("", name).casefold() or name


def _has_one_sided_classes(total: CountsView) -> bool:
    """Tell whether some class is only ever true, and another only ever predicted."""
    is_true, is_predicted = total.get_or_zeros(SUMS)[[TRUE, PREDICTED]] > 0
    return bool((is_true & ~is_predicted).any() and (is_predicted & ~is_true).any())


def _evidence(counts: CountsView, now: _Marginals, ever: _Marginals, spec: LabelSpec) -> str | None:
    """Describe a sign that the sides name the classes differently, in the window `now`, or None."""
    undeclared = [name for name in ever.only_predicted if name not in spec.declared.values()]
    if not (ever.only_true and undeclared and now.truths and now.predictions):
        return None
    truths, predictions = listed([*now.truths]), listed([*now.predictions])
    sides = f"the truths are {truths}, and the predictions {predictions}"
    if now.truths.keys().isdisjoint(now.predictions):
        return f"no class is on both sides: {sides}" if _is_no_chance(counts.pairs, now) else None
    if spec.multi_label or OTHER in now.truths:
        return None
    if _has_two_codes(counts.pairs, now) or _is_shifted(counts, now):
        return f"the two sides seem to code the classes differently: {sides}"
    return _renamed_class(counts, ever.only_true, undeclared)


def _is_no_chance(pairs: int, sides: _Marginals) -> bool:
    """Tell whether there are too many events for the sides to share no class by chance.

    A small sample of many classes may have no overlap, and one of a single class may be all wrong.
    """
    fewer, more = sorted(map(len, sides))
    # The sides are unlike if one has only numbers, and the other only words.
    kinds = [{bool(DECIMAL.fullmatch(name)) for name in side} for side in sides]
    are_unlike = kinds[0].isdisjoint(kinds[1]) or OTHER in sides.predictions
    if fewer > 1:
        return are_unlike or pairs >= 2 * more or fewer >= 2 * _ENOUGH
    return pairs >= _ENOUGH and (are_unlike or more > 1)


def _has_two_codes(pairs: int, sides: _Marginals) -> bool:
    """Tell whether each side has two classes and they share just one, as with 0/1 and -1/1."""
    if not (len(sides.truths) == len(sides.predictions) == 2 and len(sides.only_true) == 1):
        return False
    odd = min(sides.truths[sides.only_true[0]], sides.predictions[sides.only_predicted[0]])
    are_numbers = all(DECIMAL.fullmatch(name) for side in sides for name in side)
    return odd >= _ENOUGH or (odd > FEW * pairs and round(odd) >= (2 if are_numbers else _SEVERAL))


def _is_shifted(counts: CountsView, sides: _Marginals) -> bool:
    """Tell whether one side numbers the classes from 0, and the other from 1."""
    if not all(name.isdecimal() for side in sides for name in side):
        return False
    if len(sides.truths) < 3 or (cells := counts.get(CELLS)) is None:
        return False
    indices = {name: index for index, name in enumerate(counts.classes)}

    def right(shift: int) -> float:
        """Count the events whose prediction is their truth plus `shift`."""
        pairs = ((indices[name], indices.get(str(int(name) + shift))) for name in sides.truths)
        return sum(cells.item(row, column) for row, column in pairs if column is not None)

    return max(right(1), right(-1)) > max(cells.sum() / 2, 2 * right(0))


def _renamed_class(
    counts: CountsView, truths: Sequence[str], predictions: Sequence[str]
) -> str | None:
    """Describe a class that is never predicted, and mostly taken for one that is never true."""
    if len(counts.classes) > _MOST_MATRIX_CLASSES or (cells := counts.get(CELLS)) is None:
        return None
    # `odd` keeps the cells of those classes. Each is set against its row's or column's larger sum.
    odd = cells * np.isin(counts.classes, truths)[:, None] * np.isin(counts.classes, predictions)
    most = np.maximum(cells.sum(axis=1, keepdims=True), cells.sum(axis=0))
    events = odd * counts.pairs / cells.sum()
    is_clear = ((odd > 0.6 * most) & (events >= _ENOUGH)) | ((odd == most) & (events >= _SEVERAL))
    for truth, prediction in np.argwhere(is_clear)[:1].tolist():
        first, second = quote(counts.classes[truth]), quote(counts.classes[prediction])
        return f"{first} is never predicted, and mostly taken for {second}, which is never true"
    return None
