"""A doubt about how the input is read. Users know it as a warning, or as a refusal.

A caveat is only a warning if every number is right in spite of it. Otherwise it withholds the
numbers in doubt: `evaluate` and Python then refuse, and the service says why in their place.
"""

from dataclasses import dataclass
from typing import Literal, get_args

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
]
CODES = get_args(Code)
#: The metrics of scores; those that go over all classes, such as the macro F1; or every metric.
Withheld = Literal["scores", "averages", "all"]
#: Two readings that differ on more than this share of the events can't be left to a guess.
FEW = 0.01
#: After so many events without a refusal, a model or a topic has been read cleanly.
CLEAN_EVENTS = 500


@dataclass(frozen=True)
class Caveat:
    code: Code
    #: The evidence, and what mends it.
    message: str
    #: What it is about, if that is one model or one topic.
    model: str | None = None
    topic: str | None = None
    #: Whether most events are lost to it, so that the numbers can't stand for the traffic.
    is_grave: bool = False
    withholds: Withheld | None = None

    def to_dict(self) -> dict[str, str | None]:
        """As in the JSON report."""
        return {
            "code": self.code,
            "model": self.model,
            "topic": self.topic,
            "message": self.message,
            "withholds": self.withholds,
        }

    def __str__(self) -> str:
        about = (
            f"model {self.model!r}: " if self.model else f"topic {self.topic}: " * bool(self.topic)
        )
        return f"{self.code}: {about}{self.message}"
