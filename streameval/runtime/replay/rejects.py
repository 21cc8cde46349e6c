"""The account of an evaluation's rejected rows or events, and the warnings that follow from it."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from streameval.caveat import Caveat, Findings
from streameval.decode.receipt import Receipt, Reject
from streameval.diagnostics.rejects import many_rejects
from streameval.errors import Reason
from streameval.events.raw import Column, Field, Unit
from streameval.events.validation import Validated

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

    def __init__(self, are_rows: bool = False) -> None:
        """With `are_rows`, the input is files, and each side of a join stands for a topic."""
        self.ignored = 0
        self.counts: Counter[Reason] = Counter()
        #: For each topic: its rejects, its valid events, and the warnings and guesses about it.
        self.by_topic: defaultdict[str, Counter[Reason]] = defaultdict(Counter)
        self.valid: Counter[str] = Counter()
        self.findings: dict[str, Findings] = {}
        self.examples: list[RejectedRow | Reject] = []
        self._are_rows = are_rows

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
        self, side: str, file: str, checked: Validated, advice: Mapping[Column, str]
    ) -> None:
        self.ignored += len(checked.ignored.origins)
        self.valid[side] += len(checked.events[0])
        self.by_topic[side] += checked.rejected
        for line, problem in sorted(checked.invalid):
            self.counts[problem.reason] += 1
            if self.counts[problem.reason] <= _EXAMPLES_PER_REASON:
                subject = problem.subject
                detail = f"the {'line' if subject is Unit.MESSAGE else subject} {problem.detail}"
                if problem.misplaced and isinstance(subject, Field) and subject in advice:
                    detail += f": {advice[subject]}"
                elif subject is Field.TIME:
                    detail += "; if this column is no time, add --no-times"
                self.examples.append(RejectedRow(file, line, problem.reason, detail))

    def caveats(self, limit: float) -> Iterator[Caveat]:
        """Give each topic's warnings. Rejects over the share `limit` withhold its numbers."""
        for topic, findings in self.findings.items():
            name = None if self._are_rows else topic
            examples = [each for each in self.examples if vars(each).get("topic") == name]
            # A warning quotes a reason's first example from files, and its last from a topic.
            details = {each.reason: each.detail for each in (examples if name else examples[::-1])}
            valid, rejected = self.valid[topic], self.by_topic[topic]
            of_rejects = many_rejects(valid, rejected, details, limit, self._are_rows)
            yield from (replace(each, topic=name) for each in (*of_rejects, *findings.caveats))

    def summary(self) -> list[str]:
        if not (total := self.counts.total()):
            return []
        reasons = ", ".join(f"{count:,} {reason}" for reason, count in self.counts.most_common())
        subject = ("row" if self._are_rows else "event") + (" was" if total == 1 else "s were")
        lines = [f"{total:,} {subject} rejected: {reasons}", *map(line_of, self.examples)]
        return lines + [f"  and {total - len(self.examples):,} more"] * (total > len(self.examples))


def line_of(reject: RejectedRow | Reject) -> str:
    if isinstance(reject, RejectedRow):
        place = f"{reject.file} line {reject.line}"
    else:
        place = f"topic {reject.topic} partition {reject.partition} offset {reject.offset}"
    return f"  {place}: {reject.reason}: {reject.detail}"
