"""What became of some messages of a topic. Each is counted, ignored, or rejected with a reason."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from streameval.caveat import Findings
from streameval.errors import Reason


@dataclass(frozen=True)
class Reject:
    """An example of an event that can't be counted: where its message is, and what is wrong."""

    topic: str
    partition: int
    offset: int
    reason: Reason
    detail: str


@dataclass(frozen=True)
class Receipt:
    """How many of some messages of one topic were counted, ignored and rejected."""

    topic: str
    messages: int = 0
    #: Messages that rightly carry no event.
    ignored: int = 0
    #: How many events were rejected, by reason. A message may hold several.
    rejected: Counter[Reason] = field(default_factory=Counter)
    #: The last few rejects of each reason.
    examples: Sequence[Reject] = ()
    #: How many events are valid, and so are counted.
    events: int = 0
    #: The warnings and guesses about all that has been read of the topic so far.
    findings: Findings | None = None


def all_rejected(receipts: Iterable[Receipt]) -> Counter[Reason]:
    """Add up how many events were rejected for each reason."""
    rejected: Counter[Reason] = Counter()
    for receipt in receipts:
        rejected.update(receipt.rejected)
    return rejected
