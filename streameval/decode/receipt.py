"""What became of some messages of a topic. Each is counted, ignored, or rejected with a reason."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from streameval.caveat import Findings
from streameval.errors import Reason


@dataclass(frozen=True)
class Reject:
    topic: str
    partition: int
    offset: int
    reason: Reason
    detail: str


@dataclass(frozen=True)
class Receipt:
    topic: str
    messages: int = 0
    #: Messages that rightly carry no event.
    ignored: int = 0
    #: Events, by reason.
    rejected: Counter[Reason] = field(default_factory=Counter)
    #: The last few rejects of each reason.
    examples: Sequence[Reject] = ()
    #: Those that are counted.
    events: int = 0
    #: Of the topic so far.
    findings: Findings | None = None


def all_rejected(receipts: Iterable[Receipt]) -> Counter[Reason]:
    rejected: Counter[Reason] = Counter()
    for receipt in receipts:
        rejected.update(receipt.rejected)
    return rejected
