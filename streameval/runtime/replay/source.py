"""The input of an evaluation, which is files or a time range of topics, and its rejected events.

A *caveat* is a warning that reports show, and *findings* are those about one topic, with the keys
that were guessed for its fields. A *join* pairs predictions with later labels by id.
"""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from streameval.arrays import Ints
from streameval.caveat import Caveat, Findings
from streameval.config.inputs import FILES, LABEL_FILES
from streameval.decode.receipt import Receipt, Reject
from streameval.decode.suggest import Sample
from streameval.diagnostics.rejects import many_rejects, rejected_ratio
from streameval.errors import Reason
from streameval.events.raw import Column, Field, Unit
from streameval.events.times import Interval
from streameval.events.validation import Validated
from streameval.join.activity import JoinActivity
from streameval.runtime.pipeline import Batch, Ledger, Pipeline
from streameval.runtime.replay.whole_rows import Found, RowPicker, with_labels

_EXAMPLES_PER_REASON = 5
_NO_PAIRS = (
    "no pair falls in the stretch. Its labels may be still to come; or check --id-field, "
    "--join-horizon and --join-time"
)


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
        """The files of predictions and those of labels each stand for a topic."""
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
            name = None if topic in (FILES, LABEL_FILES) else topic
            examples = [each for each in self.examples if vars(each).get("topic") == name]
            details = {each.reason: each.detail for each in reversed(examples)}  # the first stays
            valid, rejected = self.valid[topic], self.rejected_in(topic)
            of_rejects = many_rejects(valid, rejected, details, limit, name is None)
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
    #: With --since or --until: the time range, and the part of it that topics still hold.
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

    def whole_rows(self, places: Ints) -> Iterator[Found]:
        """Read the input again, and give the whole event for each column of `Logged.places`.

        Each comes with that column's index, in the input's order.
        """

        def fetch(wanted: Ints) -> Iterator[Found]:
            yield from self._read_again(picker := RowPicker(wanted))
            picker.check()

        return with_labels(places, fetch)

    @abstractmethod
    def _read_again(self, picker: RowPicker) -> Iterator[Found]: ...


def join_summary(activity: JoinActivity, of_range: bool = False) -> str:
    """Sum up a join in a line. For a time range, what still waits may well lie outside it."""
    models, dropped, pending = activity.models.values(), activity.dropped, activity.pending
    parts = {"predictions with the default label": sum(model.defaults for model in models)}
    if of_range:
        parts["predictions in the stretch"] = sum(model.predictions for model in models)
    else:
        parts["predictions without a label"] = dropped["prediction", "expired"]
        parts["predictions still within --join-horizon"] = pending["prediction"]
        parts["labels without a prediction"] = dropped["label", "expired"] + pending["label"]
    parts["repeats"] = dropped["prediction", "duplicate"] + dropped["label", "duplicate"]
    pairs = sum(model.matches for model in models)
    return "; ".join([f"joined pairs: {pairs:,}", *(f"{k}: {n:,}" for k, n in parts.items() if n)])


def join_notes(activity: JoinActivity) -> list[str]:
    """Sum up the join of a time range."""
    has_pairs = any(model.matches or model.defaults for model in activity.models.values())
    return [join_summary(activity, of_range=True), *([] if has_pairs else [_NO_PAIRS])]
