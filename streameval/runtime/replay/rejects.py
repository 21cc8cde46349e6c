"""The account of an evaluation's rejected rows or events, and the warnings that follow from it."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace

from streameval.caveat import Caveat, Findings
from streameval.decode.receipt import Receipt, Reject
from streameval.diagnostics.rejects import many_rejects, rejected_ratio
from streameval.errors import Reason
from streameval.events.raw import Column, Field, InvalidEvent, Unit

_EXAMPLES_PER_REASON = 5


@dataclass(frozen=True)
class RejectedRow:
    """A row of a file that can't be counted, and why."""

    file: str
    #: In Parquet, this is the row's number.
    line: int
    reason: Reason
    detail: str


class Rejects:
    """Counts all that is rejected or ignored, by reason, and keeps the first few as examples."""

    def __init__(self, unit: str) -> None:
        """`unit` is what the summary calls one of them, such as "row"."""
        self.ignored = 0
        self.counts: Counter[Reason] = Counter()
        #: For topics only: the rejects of each, its valid events, and its decoder's findings.
        self.by_topic: defaultdict[str, Counter[Reason]] = defaultdict(Counter)
        self.valid: Counter[str] = Counter()
        self.findings: dict[str, Findings] = {}
        self.examples: list[RejectedRow | Reject] = []
        self._unit = unit

    @property
    def details(self) -> dict[Reason, str]:
        """What was wrong with the first reject of each reason."""
        return {reject.reason: reject.detail for reject in reversed(self.examples)}

    def add(self, receipt: Receipt) -> None:
        self.ignored += receipt.ignored
        self.valid[receipt.topic] += receipt.events
        if receipt.findings:
            self.findings[receipt.topic] = receipt.findings
        self.counts += receipt.rejected
        self.by_topic[receipt.topic] += receipt.rejected
        shown = Counter(reject.reason for reject in self.examples)
        for reject in receipt.examples:
            shown[reject.reason] += 1
            if shown[reject.reason] <= _EXAMPLES_PER_REASON:
                self.examples.append(reject)

    def add_rows(
        self, file: str, invalid: Iterable[tuple[int, InvalidEvent]], advice: Mapping[Column, str]
    ) -> None:
        for line, problem in sorted(invalid):
            self.counts[problem.reason] += 1
            if self.counts[problem.reason] <= _EXAMPLES_PER_REASON:
                subject = problem.subject
                detail = f"the {'line' if subject is Unit.MESSAGE else subject} {problem.detail}"
                if problem.misplaced and isinstance(subject, Field) and subject in advice:
                    detail += f": {advice[subject]}"
                elif subject is Field.TIME:
                    detail += "; if this column is no time, add --no-times"
                self.examples.append(RejectedRow(file, line, problem.reason, detail))

    def ratio_of(self, topic: str) -> float:
        return rejected_ratio(self.valid[topic], self.by_topic[topic])

    def caveats(self, limit: float) -> Iterator[Caveat]:
        """Give each topic's warnings. Rejects over the share `limit` withhold its numbers."""
        for topic, findings in self.findings.items():
            examples = (each for each in self.examples if vars(each).get("topic") == topic)
            details = {reject.reason: reject.detail for reject in examples}
            of_rejects = many_rejects(self.valid[topic], self.by_topic[topic], details, limit)
            yield from (replace(each, topic=topic) for each in (*of_rejects, *findings.caveats))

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
