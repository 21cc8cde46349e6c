"""Reduces each event's scores to the few numbers that metrics count.

An event may have a single score (for the positive class), a *vector* with a score for each class,
or a confidence. A vector's *heading* lists its classes. A *margin* is a score outside 0 to 1.
`Vectors.blocks` yields vectors of equal length as (event rows, matrix of scores by event).
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain, groupby
from typing import Any

import numpy as np

from streameval.arrays import Bools, Floats, Ints, Objects, Rows, distinct, numbered
from streameval.counts.classes import RANKED_CLASS_LIMIT, ClassIndex
from streameval.events.checks.numbers import MAX_SCORE
from streameval.events.events import Events
from streameval.events.vectors import Vectors

#: What an event without scores has in each column of `Scores`.
NO_SCORE: dict[str, Any] = {
    **dict.fromkeys(("score", "confidence", "truth_score", "brier"), np.float64("nan")),
    **dict.fromkeys(("positive", "alert"), np.False_),
    "rank": np.int8(-1),
}
#: Ranks are capped at the largest int8. A true class that its vector lacks gets this rank too.
_LAST_RANK = 127
#: A score at most this far outside 0 to 1 is taken for a rounded probability, and is clipped.
_ROUNDING = 1e-3
#: In `Scores.margin`, these stand for a vector that has margins, and for an invalid score.
MARGIN_LIST, INVALID = np.inf, -np.inf
#: While a batch's new classes are added, this often it is checked whether any are left.
_EVENTS_BETWEEN_CHECKS = 256


@dataclass(frozen=True)
class Scores:
    """The score columns of a batch. NaN stands for what an event's scores don't tell."""

    #: The probability of the positive class, and whether that class is the truth.
    score: Floats
    positive: Bools
    #: The probability of the predicted class, and whether that class is the positive one.
    confidence: Floats
    alert: Bools
    #: The probability of the true class, and the squared error.
    truth_score: Floats
    brier: Floats
    #: How many classes of the event's vector rank above the true class. -1 without a vector.
    rank: Ints
    #: Every score, with shape (events, classes). None with over `RANKED_CLASS_LIMIT` classes.
    class_scores: Floats | None = None
    #: A score outside 0 to 1, which the other columns leave out. None if no event has one.
    margin: Floats | None = None

    def take(self, rows: Rows) -> "Scores":
        columns = vars(self).items()
        return Scores(**{name: column[rows] for name, column in columns if column is not None})


def scores_of(events: Events, truth: Ints, classes: ClassIndex) -> Scores:
    """Work out the score columns of a batch, whose true label codes are in `truth`.

    Classes that only vectors name get their indices here.
    """
    extras = events.extras
    # Classes are compared by key, not index, so that one counted as `__other__` finds its score.
    used = distinct(np.append(truth, events.prediction)).tolist()
    keys = np.empty(len(events.labels), object)
    keys[used] = [classes.key_of(events.labels[code]) for code in used]
    if extras.score is None:
        scores = Scores(**{name: np.full(len(events), blank) for name, blank in NO_SCORE.items()})
    else:
        is_positive = keys == classes.positive
        single = _sigmoid(extras.score) if classes.spec.logits else extras.score
        score, margin = _split_margins(single)
        scores = _of_single(score, is_positive.take(truth), is_positive.take(events.prediction))
        scores = replace(scores, margin=margin)
    if extras.vector is not None and len(extras.vector.scores):
        vectors = _softmax(extras.vector) if classes.spec.logits else extras.vector
        vectors, is_outside = _clipped(_with_current_keys(vectors, classes))
        is_ranked = _fill_in(scores, vectors, (truth, events.prediction), keys, classes.positive)
        if is_outside is not None:
            for column in (scores.score, scores.confidence, scores.truth_score, scores.brier):
                column[is_outside] = np.nan
            scores, is_ranked = _marked(scores, is_outside, MARGIN_LIST), is_ranked & ~is_outside
        if is_ranked.any() and not classes.has_all(chain(keys[used], *vectors.headings)):
            few = (names for names in extras.vector.headings if len(names) <= RANKED_CLASS_LIMIT)
            classes.introduce(chain.from_iterable(few))
            headings = np.fromiter([*vectors.headings, ()], object)
            wanted = set(keys[used]).union(*vectors.headings)
            # Classes are added event by event, which is slow, and the first events bring them all.
            for start in range(0, len(events), _EVENTS_BETWEEN_CHECKS):
                rows = slice(start, start + _EVENTS_BETWEEN_CHECKS)
                scored = headings[np.where(is_ranked[rows], vectors.heading[rows], -1)]
                pairs = keys[truth[rows]], keys[events.prediction[rows]]
                is_ranked[rows] &= classes.add_scored(*pairs, scored)
                if classes.has_all(wanted):
                    break
        if is_ranked.any() and len(classes) - 1 <= RANKED_CLASS_LIMIT:
            scores = replace(scores, class_scores=_by_class(vectors, is_ranked, classes))
    if extras.confidence is not None:
        given, outside = _split_margins(extras.confidence)
        scores = replace(scores, confidence=np.where(np.isnan(given), scores.confidence, given))
        scores = scores if outside is None else _marked(scores, ~np.isnan(outside), INVALID)
    return scores


def _split_margins(scores: Floats) -> tuple[Floats, Floats | None]:
    """Split scores into probabilities and margins. Each column has NaN where the other has one."""
    if not ((scores < 0) | (scores > 1)).any():
        return scores, None
    is_outside = (scores < -_ROUNDING) | (scores > 1 + _ROUNDING)
    margins = np.where(abs(scores) > MAX_SCORE, INVALID, np.where(is_outside, scores, np.nan))
    return np.where(is_outside, np.nan, scores.clip(0, 1)), margins if is_outside.any() else None


def _clipped(vectors: Vectors) -> tuple[Vectors, Bools | None]:
    """Clip probabilities that rounding has left outside 0 to 1, and mark the rows of margins."""
    if vectors.scores.min() >= 0 and vectors.scores.max() <= 1:
        return vectors, None
    is_outside = np.zeros(len(vectors), np.bool_)
    for rows, block in vectors.blocks():
        is_outside[rows] = ((block < -_ROUNDING) | (block > 1 + _ROUNDING)).any(axis=1)
    scores = np.where(is_outside.repeat(vectors.sizes), vectors.scores, vectors.scores.clip(0, 1))
    return replace(vectors, scores=scores), is_outside if is_outside.any() else None


def _marked(scores: Scores, rows: Bools, mark: float) -> Scores:
    """Put `MARGIN_LIST` or `INVALID` in the column `margin`, for some rows."""
    others = np.nan if scores.margin is None else scores.margin
    return replace(scores, margin=np.where(rows, mark, others))


def _sigmoid(logits: Floats) -> Floats:
    """Turn logits into probabilities, and leave invalid scores as they are."""
    with np.errstate(over="ignore"):
        return np.where(abs(logits) > MAX_SCORE, logits, 1 / (1 + np.exp(-logits)))


def _softmax(logits: Vectors) -> Vectors:
    starts, sizes = logits.starts[logits.sizes > 0], logits.sizes[logits.sizes > 0]
    odds = np.exp(logits.scores - np.maximum.reduceat(logits.scores, starts).repeat(sizes))
    return replace(logits, scores=odds / np.add.reduceat(odds, starts).repeat(sizes))


def _of_single(score: Floats, positive: Bools, alert: Bools) -> Scores:
    """Derive all score columns of a binary model from the probability of its positive class."""
    return Scores(
        score=score.copy(),
        positive=positive,
        confidence=np.where(alert, score, 1 - score),
        alert=alert,
        truth_score=np.where(positive, score, 1 - score),
        brier=(score - positive) ** 2,
        rank=np.full(len(score), NO_SCORE["rank"]),
    )


def _with_current_keys(vectors: Vectors, classes: ClassIndex) -> Vectors:
    """Rewrite headings with current class keys, which may have changed while awaiting a label."""
    keys = {label: classes.key_of(label) for label in set().union(*vectors.headings)}
    if all(label == key for label, key in keys.items()):
        return vectors
    if len(set(keys.values())) == len(keys):
        headings = [tuple(keys[label] for label in heading) for heading in vectors.headings]
        return replace(vectors, headings=headings)

    def current(vector: dict[str, float]) -> dict[str, float]:
        merged: dict[str, float] = {}
        for label, score in vector.items():
            key = keys[label]
            merged[key] = min(1.0, merged[key] + score) if key in merged else score
        return merged

    return Vectors.of([vector and current(vector) for vector in vectors.tolist()])


def _fill_in(
    scores: Scores, vectors: Vectors, pairs: tuple[Ints, Ints], keys: Objects, positive: str
) -> Bools:
    """Fill in `scores` for the events that have a vector. A class that a vector lacks scores 0.

    `pairs` is (truths, predictions), as indices into `keys`. The result is True for the events
    whose vectors count in the per-class rankings (ROC AUC).
    """
    is_ranked = np.zeros(len(vectors), np.bool_)
    true_at, predicted_at = _places(vectors, pairs, keys)
    starts_positive = np.array([heading[:1] == (positive,) for heading in vectors.headings])
    for rows, block in vectors.blocks():
        # With the classes first, a sum over them is a few long passes, and not many short ones.
        values = block.T.copy()
        width, size = values.shape
        true, predicted = true_at[rows], predicted_at[rows]
        scores.confidence[rows] = _score_at(values, predicted)
        scores.truth_score[rows] = truth_score = _score_at(values, true)
        scores.rank[rows] = _rank(values, true, truth_score)
        # Two scores that sum to 1 are binary: use the positive class's, or else the second.
        is_binary = np.zeros(size, np.bool_)
        if width == 2:
            is_binary = abs(values[0] + values[1] - 1) < 1e-6
            is_first = is_binary & starts_positive.take(vectors.heading[rows])
            chosen = np.where(is_first, 0, 1)
            scores.score[rows] = np.where(is_binary, _score_at(values, chosen), np.nan)
            scores.positive[rows] = true == chosen
            scores.alert[rows] = is_binary & (predicted == chosen)
        else:
            scores.score[rows], scores.alert[rows] = np.nan, False
            scores.positive[rows] = true == width - 1
        # The scores become errors. A true class that the vector lacks adds an error of 1.
        values.ravel()[true * size + np.arange(size)] -= true >= 0
        squared_error = np.square(values, out=values).sum(axis=0) + (true < 0)
        scores.brier[rows] = np.where(is_binary, squared_error / 2, squared_error)
        is_ranked[rows] = ~is_binary & (width <= RANKED_CLASS_LIMIT)
    return is_ranked


def _rank(values: Floats, true: Ints, truth_score: Floats) -> Ints:
    """Count the classes that rank above each truth. `values` are by position and event."""
    # Comparing and adding up are several times as fast in the smallest type that will do.
    small = np.min_scalar_type(-len(values))
    is_later = np.arange(len(values), dtype=small)[:, None] > true.astype(small)
    # As in scikit-learn, of two equal scores the later class comes first.
    is_ahead = (values > truth_score) | ((values == truth_score) & is_later)
    ahead = is_ahead.view(np.int8).sum(axis=0, dtype=small)
    return np.where(true < 0, _LAST_RANK, np.minimum(ahead, _LAST_RANK))


def _places(vectors: Vectors, columns: Sequence[Ints], keys: Objects) -> Ints:
    """For each column of codes in `keys`, tell where each event's vector has that class, or -1."""
    # The events are many, and the pairs of a heading and a class among them are usually few.
    both = np.array(columns, np.int64)
    both += vectors.heading.astype(np.int64) * len(keys)
    used, which = numbered(both.ravel(), len(vectors.headings) * len(keys))
    places = []
    for code, numbers in groupby(used.tolist(), lambda number: number // len(keys)):
        place_of = {key: place for place, key in enumerate(vectors.headings[code])}
        places += [place_of.get(keys[number % len(keys)], -1) for number in numbers]
    return np.array(places).take(which).reshape(both.shape)


def _score_at(values: Floats, places: Ints) -> Floats:
    """Pick a score for each event from `values`, which are by position and event. -1 gives 0."""
    size = len(places)
    return np.where(places < 0, 0, values.take(places * size + np.arange(size)))


def _by_class(vectors: Vectors, is_ranked: Bools, classes: ClassIndex) -> Floats:
    """Return a matrix of scores by event and class index. `__other__` has no score."""
    by_class = np.full((len(classes), len(vectors)), np.nan)
    if len(vectors.headings) == 1 and is_ranked.all():  # a shortcut for the usual case
        indices = classes.indices_of(vectors.headings[0])
        for rows, block in vectors.blocks():
            by_class[indices, rows] = block.T
        by_class[0] = np.nan
        return by_class.T
    places = np.full((len(classes), len(vectors.headings) + 1), -1)  # by class and heading
    heading = np.where(is_ranked, vectors.heading, -1).astype(np.int64)
    for code in numbered(vectors.heading[is_ranked], len(vectors.headings))[0].tolist():
        keys = vectors.headings[code]
        places[classes.indices_of(keys), code] = np.arange(len(keys))
    for scores, by_heading in zip(by_class[1:], places[1:], strict=True):
        place = by_heading.take(heading)
        np.copyto(
            scores, vectors.scores.take(vectors.starts + place, mode="clip"), where=place >= 0
        )
    return by_class.T
