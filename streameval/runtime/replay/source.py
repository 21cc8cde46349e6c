"""What an evaluation needs of its input, be that files or a time range of topics."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence

from streameval.caveat import Caveat
from streameval.decode.suggest import Sample
from streameval.events.times import Interval
from streameval.join.activity import JoinActivity
from streameval.runtime.pipeline import Batch, Pipeline
from streameval.runtime.replay.rejects import Rejects


class Replay(ABC):
    """A `Source` that ends. After `finish`, its attributes sum up what it has given."""

    #: The names of the files or topics.
    names: list[str]
    rejects: Rejects
    #: The last moment of the time windows.
    end: float
    #: Lines for standard error.
    notes: list[str]
    #: Warnings that events may be missing. Those about what was read come from `rejects`.
    gaps: Sequence[Caveat] = ()
    #: The fields that were guessed, by topic or file.
    guessed: dict[str, Mapping[str, str]]
    #: For topics: the time range, and the part of it that they still hold.
    time_range: Interval | None = None
    observed: Interval | None = None
    #: Reasons why no bound of --fail-under or --fail-over may pass, whatever the metrics are.
    objections: Sequence[str] = ()
    #: For files: their first events, from which advice is worked out.
    samples: Sequence[Sample] = ()

    @abstractmethod
    def start(self, pipeline: Pipeline) -> bool:
        """Read as much as it takes to tell whether the events have times. Count none yet."""

    @abstractmethod
    def batches(self) -> Iterable[Batch]:
        """Give all events, once `start` has been called."""

    @abstractmethod
    def finish(self) -> None:
        """Fill in the attributes, once all is counted. It is an error if there was no event."""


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
