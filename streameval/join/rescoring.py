"""Decides which prediction a label belongs to, where one id has several predictions.

An id is *rescored* if a model predicts it again, as for a customer each month. A label then goes to
the earlier prediction that still *waits* for one. If several wait, it goes to the newest, and is
*ambiguous* unless the oldest says the same. If none waits, it corrects the label before it.

A *retry* is the same prediction again, soon after and with no label in between. It isn't counted,
but it is stored, since such a label may yet be read.
"""

import math
from bisect import bisect, bisect_left
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from streameval.events.models import name_and_version
from streameval.join.spec import JoinSpec

#: A producer may send a message again for so many seconds, as Kafka's `delivery.timeout.ms` allows.
_RETRY_SECONDS = 120
#: The predictions of different models are for the same request if they are at most so far apart.
REQUEST_SECONDS = 3600


class Prediction(NamedTuple):
    """One row of `Entries`. The model, its prediction and the optional fields are codes."""

    time: float
    row: int
    model: int
    predicted: int
    extra: str
    #: The times of the first and the newest label that it has had so far, as in `Entries`.
    first: float
    last: float

    def says_the_same(self, other: "Prediction") -> bool:
        return (self.predicted, self.extra) == (other.predicted, other.extra)


class Label(NamedTuple):
    """A label of the same id. `place` is its index among the sorted labels of all ids."""

    time: float
    row: int
    place: int
    is_used: bool


def repeats(
    counted: Iterable[Prediction],
    doubtful: Iterable[Prediction],
    label_times: Sequence[float],
    spec: JoinSpec,
) -> Iterator[tuple[int, Prediction]]:
    """Yield the row of each `doubtful` prediction that is a duplicate, and the one it repeats."""
    by_model: dict[int, list[Prediction]] = {}
    for each in sorted(counted):
        by_model.setdefault(each.model, []).append(each)
    for each in doubtful:
        others = by_model.setdefault(each.model, [])
        at = bisect(others, each)
        for other in others[max(0, at - 1) : at + 1]:
            if _is_repeat(each, other, label_times, spec):
                yield each.row, other
                break
        else:
            others.insert(at, each)


def _is_repeat(one: Prediction, other: Prediction, labels: Sequence[float], spec: JoinSpec) -> bool:
    start, end = sorted((one.time, other.time))
    if start == end or not spec.is_timed:
        return True
    after = bisect_left(labels, end)
    has_label_between = bisect_left(labels, start) < after
    if spec.has_rows and one.predicted == other.predicted and end - start <= spec.horizon:
        return not has_label_between or end in labels[after : after + 1]
    return one.says_the_same(other) and end - start <= _RETRY_SECONDS and not has_label_between


def is_rescored(predictions: Sequence[Prediction], names: Sequence[str]) -> bool:
    """Tell whether a model has predicted twice, or another version of it has done so much later."""
    if len({each.model for each in predictions}) < len(predictions):
        return True
    firsts: dict[str, float] = {}
    for each in sorted(predictions):
        name, _ = name_and_version(names[each.model])
        if each.time - firsts.setdefault(name, each.time) > REQUEST_SECONDS:
            return True
    return False


def assign(
    predictions: Sequence[Prediction], labels: Sequence[Label], horizon: float
) -> tuple[dict[int, tuple[Label, Label]], list[int]]:
    """Return by row each prediction's first and newest label, and the rows that are ambiguous.

    A pair can't be taken back. So it is ambiguous too if its label turns out to be another's.
    """
    predictions, labels = _without_leftovers(predictions, labels)
    times = [label.time for label in labels]
    coming, ambiguous = deque(sorted(predictions)), []
    waiting: dict[int, deque[Prediction]] = {}
    spans: dict[int, tuple[Label, Label]] = {}
    # The labels from `begin` on are a first label and its corrections, which the `holders` have.
    begin, holders = 0, list[Prediction]()
    for at, time in enumerate([*times, math.inf]):
        may_share = True
        while coming and coming[0].time <= time:
            each = coming.popleft()
            start = max(begin, bisect_left(times, each.time - horizon))
            may_share = may_share and start < at and _is_same_request(each, holders)
            if may_share:
                spans[each.row] = labels[start], labels[at - 1]
                holders.append(each)
            else:
                waiting.setdefault(each.model, deque()).append(each)
        if at == len(labels):
            break
        takers = []
        for queue in waiting.values():
            while queue and queue[0].time + horizon < time:
                queue.popleft()
            if queue:
                takers.append(newest := queue.pop())
                if queue and not newest.says_the_same(queue[0]):
                    ambiguous.append(newest.row)
        in_time = [each for each in holders if time <= each.time + horizon]
        if takers or (holders and not in_time):
            begin = at
        holders = takers or in_time
        for each in holders:
            spans[each.row] = labels[at] if takers else spans[each.row][0], labels[at]
    ambiguous += [each.row for each in predictions if each.last >= 0 and each.row not in spans]
    return spans, ambiguous


def _is_same_request(new: Prediction, others: Iterable[Prediction]) -> bool:
    return all(
        other.model != new.model and new.time - other.time <= REQUEST_SECONDS for other in others
    )


def _without_leftovers(
    predictions: Sequence[Prediction], labels: Sequence[Label]
) -> tuple[list[Prediction], list[Label]]:
    """Leave out each half of a pair whose other half has left the store, lest it pair again."""
    times, held, whole = [label.time for label in labels], set[int](), []
    for each in predictions:
        if each.last >= 0:  # it has a real label
            start = bisect_left(times, each.first)
            if each.first not in times[start : start + 1]:
                continue
            held.update(range(start, bisect(times, each.last)))
        whole.append(each)
    return whole, [label for at, label in enumerate(labels) if at in held or not label.is_used]
