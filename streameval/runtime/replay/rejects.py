"""The ledger of an evaluation, with examples of what was rejected, and the warnings about that."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from streameval.caveat import Caveat, Findings
from streameval.decode.receipt import Receipt, Reject
from streameval.diagnostics.rejects import many_rejects, rejected_ratio
from streameval.errors import Reason
from streameval.events.raw import Column, Field, Unit
from streameval.events.validation import Validated
from streameval.runtime.pipeline import Ledger

_EXAMPLES_PER_REASON = 5


@dataclass(frozen=True)
class RejectedRow:
    """A row of a file that can't be counted, and why."""

    file: str
    #: In Parquet, this is the row's number.
    line: int
    reason: Reason
    detail: str


class Rejects(Ledger):
    """Counts the valid, ignored and rejected events, and keeps the first rejects as examples."""

    def __init__(self, are_rows: bool = False) -> None:
        """With `are_rows`, the files of predictions and those of labels each stand for a topic."""
        super().__init__()
        #: The rejects of all topics, by reason.
        self.counts: Counter[Reason] = Counter()
        #: The other warnings about each topic, and the keys that were guessed for its fields.
        self.findings: dict[str, Findings] = {}
        self.examples: list[RejectedRow | Reject] = []
        self._are_rows = are_rows

    @property
    def worst_ratio(self) -> float:
        """The share that is rejected, of the topic that has the most."""
        ratios = (rejected_ratio(n, self.rejected_in(topic)) for topic, n in self.valid.items())
        return max(ratios, default=0.0)

    def add(self, receipt: Receipt) -> None:
        super().add(receipt)
        if receipt.findings:
            self.findings[receipt.topic] = receipt.findings
        self.counts += receipt.rejected
        shown = Counter(reject.reason for reject in self.examples)
        for reject in receipt.examples:
            shown[reject.reason] += 1
            if shown[reject.reason] <= _EXAMPLES_PER_REASON:
                self.examples.append(reject)

    def add_rows(
        self, topic: str, file: str, checked: Validated, advice: Mapping[Column, str]
    ) -> None:
        """Add some rows of a file. `advice` tells, by column, where a missing value may be."""
        ignored, valid = len(checked.ignored.origins), len(checked.events[0])
        super().add(Receipt(topic, ignored=ignored, rejected=checked.rejected, events=valid))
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
            details = {each.reason: each.detail for each in reversed(examples)}  # the first stays
            valid, rejected = self.valid[topic], self.rejected_in(topic)
            of_rejects = many_rejects(valid, rejected, details, limit, self._are_rows)
            yield from (replace(each, topic=name) for each in (*of_rejects, *findings.caveats))

    def summary(self) -> list[str]:
        if not (total := self.counts.total()):
            return []
        reasons = ", ".join(f"{count:,} {reason}" for reason, count in self.counts.most_common())
        subject = ("row" if self._are_rows else "event") + (" was" if total == 1 else "s were")
        lines = [f"{total:,} {subject} rejected: {reasons}", *map(line_of, self.examples)]
        unshown = total - len(self.examples)
        return [*lines, f"  and {unshown:,} more"] if unshown > 0 else lines


def line_of(reject: RejectedRow | Reject) -> str:
    if isinstance(reject, RejectedRow):
        place = f"{reject.file} line {reject.line}"
    else:
        place = f"topic {reject.topic} partition {reject.partition} offset {reject.offset}"
    return f"  {place}: {reject.reason}: {reject.detail}"
