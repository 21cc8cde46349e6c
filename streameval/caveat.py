"""Warnings and refusals: what a diagnostic reports when the input may have been misread.

A `Caveat` is only a warning if every number is right in spite of it. Otherwise it withholds the
affected numbers: `evaluate` and Python then refuse, and the service says why in their place.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, get_args

from streameval.errors import quote

Code = Literal[
    "disjoint_classes",
    "many_rejects",
    "score_disagrees",
    "field_never_found",
    "looks_multi_label",
    "unsorted_times",
    "classes_folded",
    "no_positive_class",
    "invalid_scores",
    "missing_as_class",
    "doubtful_times",
    "worker_mismatch",
    "encoded_decimals",
    "default_as_label",
    "two_components",
    "incomplete_stretch",
    "invalid_values",
    "unused_setting",
    "only_rejects",
    "repeated_rows",
    "repeated_ids",
    "unknown_champion",
    "unpaired_ids",
]
CODES = get_args(Code)
#: What a refusal withholds: metrics of scores, averages over classes, or every metric.
Withheld = Literal["scores", "averages", "all"]
#: A suspected misreading is too large to ignore once it affects more than this share of events.
FEW = 0.01
#: After this many events without a refusal, a model or a topic counts as read correctly.
CLEAN_EVENTS = 500


@dataclass(frozen=True)
class Caveat:
    """A warning about the input, or, if `withholds` is set, a refusal to show some metrics."""

    code: Code
    #: The evidence, and how to fix the cause.
    message: str
    #: The model or the topic that it is about, if there is just one.
    model: str | None = None
    topic: str | None = None
    #: Whether the problem loses most events, so that the numbers can't stand for the traffic.
    is_grave: bool = False
    withholds: Withheld | None = None

    def to_dict(self) -> dict[str, str | None]:
        keys = "code", "model", "topic", "message", "withholds"
        return {key: getattr(self, key) for key in keys}

    def __str__(self) -> str:
        if self.model:
            return f"{self.code}: model {quote(self.model, 1000)}: {self.message}"
        topic = f"topic {self.topic}: " if self.topic else ""
        return f"{self.code}: {topic}{self.message}"


def refusal(code: Code, message: str) -> Caveat:
    """Return a caveat that withholds all metrics."""
    return Caveat(code, message, withholds="all")


class Findings(NamedTuple):
    """What reading a topic or a file has shown besides its events: warnings, and guesses made."""

    caveats: Sequence[Caveat]
    #: For each field that the user didn't name, the key guessed for it. May also have `time_unit`.
    guessed: Mapping[str, str]
    #: For each field that the user has named, its path.
    named: Mapping[str, str]
    #: The models with events from this source. None if it has only labels, which name no model.
    models: Collection[str] | None = None
