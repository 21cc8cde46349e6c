"""Top-k accuracy, for events that have a score for each class."""

from collections.abc import Iterator

import numpy as np

from streameval.arrays import Floats, Numbers, numbers, ratio
from streameval.counts.indexed import Addition, IndexedEvents
from streameval.counts.tables import TableSpec
from streameval.counts.view import CountsView
from streameval.metrics.family import Context, Family

TOP_K = (1, 2, 3, 5, 10)
#: Events' weights, by how many classes were ranked above the truth. The last bin is "10 or more".
RANKS = TableSpec("ranks", (TOP_K[-1] + 1,), of_scores=True)


def count(events: IndexedEvents) -> Iterator[Addition]:
    if events.scores and (is_ranked := events.scores.rank >= 0).any():
        yield Addition(RANKS, (events.scores.rank.clip(0, TOP_K[-1]),), events.weights * is_ranked)


def read(counts: CountsView, _: Context) -> Floats | None:
    """For each k from 1 on, give the share of events whose truth is in the top k."""
    ranks = counts.get(RANKS)
    if ranks is None:
        return None
    shares, classes = ratio(ranks.cumsum(axis=0), ranks.sum(axis=0)), len(counts.classes)
    # Past the number of classes every share is 1, unless some scores left the truth out.
    if not counts.depth:  # Otherwise there is a last axis, for the values of an attribute.
        return shares if ranks[classes:].any() else shares[:classes]
    shares[classes:, ~ranks[classes:].any(axis=0)] = np.nan
    return shares


def top_k_accuracy(shares: Floats) -> dict[str, Numbers]:
    return {str(k): numbers(shares[k - 1]) for k in TOP_K if k <= len(shares)}


FAMILY = Family([RANKS], count, read, needs="scores", parts={"top_k_accuracy": top_k_accuracy})
