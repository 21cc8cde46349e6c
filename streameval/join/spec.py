"""The settings of a join, which pairs predictions with later labels that have the same id."""

from dataclasses import dataclass

#: The horizon of topics for which none is given, in seconds. Files then have none.
DEFAULT_HORIZON = 90 * 86_400
DEFAULT_MAX_EVENTS = 20_000_000
#: The most memory that the caches of all joins take together.
MAX_CACHE_BYTES = 64_000_000


@dataclass(frozen=True)
class JoinSpec:
    """How one join pairs predictions with labels, and how many events it may store."""

    #: A prediction and a label pair if their times are at most this many seconds apart.
    horizon: float
    max_events: float
    #: The label for a prediction that gets none within the horizon. With None, it just expires.
    default_label: str | None
    #: Whether a pair counts at its prediction's time, or else at the later of its two times.
    at_prediction: bool
    #: Whether the join splits a large batch, and matches the parts one after another.
    saves_memory: bool = False
    #: False for files without times, where no label has a delay.
    is_timed: bool = True
    #: Whether one topic has both sides, as a table's rows do. Each update repeats the prediction.
    has_rows: bool = False
