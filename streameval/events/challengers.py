"""The second predictions of some events, as the events of models of their own."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from streameval.events.events import Events
from streameval.events.model_names import challenger_of


class Rivals(NamedTuple):
    """Row by row the same events, as two models have predicted them. Model codes are alike too."""

    champions: Events
    challengers: Events


def rivals_in(events: Events) -> Rivals | None:
    """A score is the champion's alone."""
    if events.challenger is None or not len(rows := np.flatnonzero(events.challenger >= 0)):
        return None
    champions = events if len(rows) == len(events) else events.take(rows)
    assert champions.challenger is not None
    challengers = replace(
        champions,
        models=[challenger_of(name, events.route) for name in events.models],
        prediction=champions.challenger,
        challenger=None,
        extras=replace(champions.extras, score=None, vector=None, confidence=None),
    )
    return Rivals(champions, challengers)
