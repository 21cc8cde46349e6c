"""What an evaluation needs of its input, be that files or a time range of topics."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence

from streameval.caveat import Caveat
from streameval.decode.suggest import Sample
from streameval.diagnostics.rejects import rejected_ratio
from streameval.engine.engine import Engine
from streameval.events.times import Interval
from streameval.join.activity import JoinActivity
from streameval.runtime.pipeline import Pipeline
from streameval.runtime.replay.rejects import Rejects


class Replay(ABC):
    """An input that is counted once, to its end. After `count`, its attributes sum it up."""

    #: The names of the files or topics.
    names: list[str]
    rejects: Rejects
    #: The last moment of the time windows.
    end: float
    notes: list[str]
    caveats: Sequence[Caveat]
    #: The fields that were guessed, by topic or file.
    guessed: Mapping[str, Mapping[str, str]]
    #: For topics: the time range, and the part of it that they still hold.
    time_range: Interval | None = None
    observed: Interval | None = None
    #: Reasons why no gate may pass, whatever the metrics are.
    objections: Sequence[str] = ()
    #: For files: their first events, from which advice is worked out.
    samples: Sequence[Sample] = ()

    @property
    def rejected_ratio(self) -> float:
        """The share that is rejected, of the topic or the side of a join that has the most."""
        valid, rejected = self.rejects.valid, self.rejects.by_topic
        return max((rejected_ratio(valid[name], rejected[name]) for name in rejected), default=0.0)

    @abstractmethod
    def start(self, engine: Engine) -> bool:
        """Read as much as it takes to tell whether the events have times. Count none yet."""

    @abstractmethod
    def count(self, pipeline: Pipeline) -> None:
        """Give the pipeline all events. It is an error if there is none."""


def join_summary(activity: JoinActivity, has_all_predictions: bool) -> str:
    """Sum up a join in a line. Only with all predictions can it tell that a label has none."""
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
