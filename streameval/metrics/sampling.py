"""Chooses the predictions that are worth labelling, each with a known chance (Zrnic, Candès 2024).

A *stratum* is the events of one model that have the same predicted class and nearly the same score.
They share one chance. One pass over the events counts the strata, and a second draws from them, so
memory goes by the strata and the sample, and not by the events.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np

from streameval.arrays import Floats, Ints, constant
from streameval.counts.classes import ClassIndex
from streameval.counts.scores import scores_of
from streameval.errors import quote
from streameval.events.events import Events
from streameval.events.places import shuffled

#: This share of the labels is drawn uniformly, which bounds the weights however wrong the scores.
_UNIFORM = 0.2
#: The class of a binary model is rare if it has less than this share of the predictions.
_RARE = 0.1
#: A score's *level* is its log-odds in steps of a quarter, plus `_EVEN`.
_STEPS, _EVEN = 4, 56
#: These levels are for an event without a score, and for one whose score is no probability.
_NO_SCORE, _OUTSIDE, _LEVELS = range(2 * _EVEN + 1, 2 * _EVEN + 4)
#: So small a share of odd scores, or of further classes, changes no rule.
_FEW = 0.01


class Stratum(NamedTuple):
    model: str
    #: The predicted class. It is empty for a multi-label model.
    prediction: str
    level: int


class Candidates(NamedTuple):
    """Some unlabelled events. Each has an index into `strata`, a unique number and a weight."""

    strata: Sequence[Stratum]
    stratum: Ints
    places: Ints
    weights: Floats

    @classmethod
    def of(cls, model: str, events: Events, places: Ints, classes: ClassIndex) -> "Candidates":
        weight, size = events.extras.weight, len(events)
        weights = np.ones(size) if weight is None else np.nan_to_num(weight, nan=1.0)
        if classes.spec.multi_label:
            return cls([Stratum(model, "", _NO_SCORE)], constant(0, size), places, weights)
        events = classes.aliased(events)
        cells = events.prediction.astype(np.int64) * _LEVELS + _levels(events, classes)
        used, stratum = np.unique(cells, return_inverse=True)
        strata = [
            Stratum(model, classes.identity(events.labels[cell // _LEVELS]), cell % _LEVELS)
            for cell in used.tolist()
        ]
        return cls(strata, stratum, places, weights)


class Drawn(NamedTuple):
    """A chosen event. Its weight is the one that it had, divided by its chance."""

    place: int
    stratum: Stratum
    weight: float


class Design:
    """The chance of each stratum's events to be in a sample of `size`, or of all if fewer."""

    def __init__(self, batches: Iterable[Candidates], size: int) -> None:
        counts = Counter[Stratum]()
        for batch in batches:
            for stratum, count in zip(batch.strata, np.bincount(batch.stratum), strict=True):
                counts[stratum] += count
        self._strata = sorted(counts)
        self._sizes = np.array([counts[stratum] for stratum in self._strata], np.int64)
        self.events = int(self._sizes.sum())
        self.size = min(size, self.events)
        #: By model, how its events are chosen, in words.
        self.rules: dict[str, str] = {}
        priorities: list[float] = []
        for model, group in groupby(self._strata, lambda stratum: stratum.model):
            strata = list(group)
            sizes = np.array([counts[stratum] for stratum in strata])
            self.rules[model], priority = _rule(strata, sizes)
            mixed = _UNIFORM + (1 - _UNIFORM) * priority / np.average(priority, weights=sizes)
            priorities.extend(mixed / np.sqrt(sizes.sum()))  # A small model needs labels too.
        self._chances = _chances(np.array(priorities), self._sizes, self.size)

    def draw(self, batches: Iterable[Candidates], seed: int) -> list[Drawn]:
        """Draw from the events that were counted. The result is in random order."""
        random = np.random.default_rng(seed)
        quotas, salt = self._quotas(random), random.integers(1 << 64, dtype=np.uint64)
        numbers = {stratum: number for number, stratum in enumerate(self._strata)}
        # Each stratum keeps its events with the lowest hashes, which no order or batching changes.
        strata, places, weights = np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(0)
        for batch in batches:
            new = np.array([numbers[stratum] for stratum in batch.strata])[batch.stratum]
            strata, places = np.append(strata, new), np.append(places, batch.places)
            order = np.lexsort((shuffled(places, salt), strata))
            ranks = np.arange(len(order)) - strata[order].searchsorted(strata[order])
            kept = order[ranks < quotas[strata[order]]]
            weights = np.append(weights, batch.weights)[kept]
            strata, places = strata[kept], places[kept]
        weights /= self._chances[strata]
        return [
            Drawn(places.item(at), self._strata[strata[at]], weights.item(at))
            for at in random.permutation(len(places))
        ]

    def _quotas(self, random: np.random.Generator) -> Ints:
        """Draw how many events each stratum gives: `size` in all, and on average its exact due.

        This is systematic sampling of small pieces of the strata in random order (Hartley and Rao
        1962). Whole strata would vary less than the intervals assume, and make those too wide.
        """
        due = self._sizes * self._chances
        pieces = np.minimum(self._sizes, np.ceil(10 * due).astype(np.int64))
        strata = random.permutation(np.arange(len(due)).repeat(pieces))
        ends = (due / pieces)[strata].cumsum()
        hits = ends.searchsorted(random.random() + np.arange(self.size), "right")
        return np.bincount(strata.take(hits, mode="clip"), minlength=len(due))


def _levels(events: Events, classes: ClassIndex) -> Ints:
    """Give the level of the positive class's probability, or else of the predicted class's."""
    scores = scores_of(events, events.prediction, classes)
    score = np.where(np.isnan(scores.score), scores.confidence, scores.score)
    with np.errstate(divide="ignore"):
        levels = np.rint(_STEPS * np.log(score / (1 - score))).clip(-_EVEN, _EVEN) + _EVEN
    if scores.margin is not None:
        levels[~np.isnan(scores.margin)] = _OUTSIDE
    return np.asarray(np.nan_to_num(levels, nan=_NO_SCORE), np.int64)


def _rule(strata: Sequence[Stratum], sizes: Ints) -> tuple[str, Floats]:
    """Choose the rule for one model's strata. Return it in words, and each stratum's priority."""
    names, classes = np.unique([stratum.prediction for stratum in strata], return_inverse=True)
    levels, shares = np.array([stratum.level for stratum in strata]), sizes / sizes.sum()
    by_class, has_score = np.bincount(classes, shares), levels < _NO_SCORE
    if not has_score.any() or shares[levels == _OUTSIDE].sum() > _FEW:
        how = "uniformly" if len(names) == 1 else "favouring the rarely predicted classes"
        return f"{how}, for lack of a probability from 0 to 1", 1 / np.sqrt(
            by_class[classes], dtype=float
        )
    score = 1 / (1 + np.exp((_EVEN - levels) / _STEPS))
    rule, priority = "favouring low confidence, for the accuracy", np.sqrt(1 - score)
    if np.sort(by_class)[-2:].sum() >= 1 - _FEW:
        # A binary model's score may be either class's probability, or the predicted one's.
        is_common, leaning = classes == by_class.argmax(), shares * has_score * (score - 0.5)
        is_of_other = leaning[is_common].sum() < 0
        is_of_common = not is_of_other and leaning[~is_common].sum() < 0
        other = np.where(is_of_other | ~(is_of_common | is_common), score, 1 - score)
        priority = np.sqrt(np.minimum(other, 1 - other))
        if by_class.max() > 1 - _RARE:
            common = quote(str(names[by_class.argmax()]))
            rule = f"favouring those least likely to be {common}, for the rare class's recall"
            priority = np.sqrt(other)
    average = np.average(priority[has_score], weights=sizes[has_score])
    return rule, np.where(has_score, priority, average)


def _chances(priorities: Floats, sizes: Ints, size: int) -> Floats:
    """Scale the priorities to chances of at most 1, whose sum over the events is `size`."""
    chances = np.ones(len(sizes))
    is_open = np.full(len(sizes), size < sizes.sum())
    while is_open.any():
        scale = (size - sizes[~is_open].sum()) / (sizes[is_open] @ priorities[is_open])
        chances[is_open] = np.minimum(1, scale * priorities[is_open])
        if chances[is_open].max() < 1:
            break
        is_open &= chances < 1
    return chances
