"""The rows of files, or the events of topics, that could not be counted."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from streameval.decode.receipt import Receipt, Reject
from streameval.errors import Reason
from streameval.events.raw import Column, Fault, Field, Unit

_EXAMPLES_PER_REASON = 5


@dataclass(frozen=True)
class RejectedRow:
    file: str
    #: In Parquet, the row.
    line: int
    reason: Reason
    detail: str


class Rejects:
    def __init__(self, unit: str) -> None:
        """`unit` is what the summary calls each."""
        self.counts: Counter[Reason] = Counter()
        #: Those of them that came from a topic.
        self.by_topic: defaultdict[str, Counter[Reason]] = defaultdict(Counter)
        #: The first few of each reason.
        self.examples: list[RejectedRow | Reject] = []
        self._unit = unit

    @property
    def details(self) -> dict[Reason, str]:
        """Of the first of each reason."""
        return {own.reason: own.detail for own in reversed(self.examples)}

    def add(self, receipt: Receipt) -> None:
        self.counts += receipt.rejected
        self.by_topic[receipt.topic] += receipt.rejected
        shown = Counter(own.reason for own in self.examples)
        for reject in receipt.examples:
            shown[reject.reason] += 1
            if shown[reject.reason] <= _EXAMPLES_PER_REASON:
                self.examples.append(reject)

    def note(
        self, file: str, faults: Iterable[tuple[int, Fault]], advice: Mapping[Column, str]
    ) -> None:
        for line, fault in sorted(faults):
            self.counts[fault.reason] += 1
            if self.counts[fault.reason] <= _EXAMPLES_PER_REASON:
                subject = fault.subject
                detail = f"the {'line' if subject is Unit.MESSAGE else subject} {fault.detail}"
                if fault.misplaced and isinstance(subject, Field) and subject in advice:
                    detail += f": {advice[subject]}"
                elif subject is Field.TIME:
                    detail += "; if this column is no time, add --no-times"
                self.examples.append(RejectedRow(file, line, fault.reason, detail))

    def summary(self) -> list[str]:
        if not (total := self.counts.total()):
            return []
        reasons = ", ".join(f"{count:,} {reason}" for reason, count in self.counts.most_common())
        subject = f"{self._unit} was" if total == 1 else f"{self._unit}s were"
        lines = [f"{total:,} {subject} rejected: {reasons}", *map(line_of, self.examples)]
        return lines + [f"  and {total - len(self.examples):,} more"] * (total > len(self.examples))


def line_of(reject: RejectedRow | Reject) -> str:
    if isinstance(reject, RejectedRow):
        place = f"{reject.file} line {reject.line}"
    else:
        place = f"topic {reject.topic} partition {reject.partition} offset {reject.offset}"
    return f"  {place}: {reject.reason}: {reject.detail}"
