"""What an evaluation needs of files, or of a stretch of topics."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from streameval.caveat import Caveat
from streameval.decode.suggest import Sample
from streameval.engine.engine import Engine
from streameval.events.times import Interval
from streameval.join.activity import JoinActivity
from streameval.runtime.replay.rejects import Rejects


@dataclass(frozen=True)
class Account:
    """What a source has to say once all its events are counted."""

    #: The files or topics.
    names: Sequence[str]
    #: The last moment of the time windows.
    end: float
    rejects: Rejects
    #: Of the side or the topic with the most.
    rejected_ratio: float
    ignored: int
    join: JoinActivity | None
    notes: Sequence[str]
    caveats: Sequence[Caveat]
    guessed: Mapping[str, Mapping[str, str]]
    #: Of topics: the stretch, and the part of it that they still hold.
    stretch: Interval | None = None
    observed: Interval | None = None
    #: Why no gate may pass, whatever the metrics are.
    objections: Sequence[str] = ()
    #: Of files: their first events, from which to work out advice.
    samples: Sequence[Sample] = ()


class Source(Protocol):
    def start(self, engine: Engine) -> bool:
        """Read as much as it takes to tell whether the events have times. Count none yet."""

    def count(self, engine: Engine) -> Account:
        """Feed it all events. It is an error if there is none."""


def join_summary(activity: JoinActivity, has_all_predictions: bool) -> str:
    """Unless it has all predictions, it can't tell that a label has none."""
    pairs = sum(model.matches for model in activity.models.values())
    dropped, pending = activity.dropped, activity.pending
    alone = dropped["label", "expired"] + pending["label"]
    parts = {
        "predictions with the default label": sum(m.defaults for m in activity.models.values()),
        "predictions without a label": dropped["prediction", "expired"],
        "predictions still within --join-horizon": pending["prediction"],
        "labels without a prediction": alone if has_all_predictions else 0,
        "repeats": dropped["prediction", "duplicate"] + dropped["label", "duplicate"],
    }
    return "; ".join([f"joined pairs: {pairs:,}", *(f"{k}: {n:,}" for k, n in parts.items() if n)])
