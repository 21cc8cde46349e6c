"""The checked content of one poll of one topic."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from streameval.arrays import Bools, Floats, Ints
from streameval.decode.receipt import Receipt, Reject
from streameval.errors import Reason
from streameval.events.events import Events, counted
from streameval.events.findings import Findings
from streameval.events.samples import Samples
from streameval.tally.decoder import CheckedTally

#: Adding a slice of a tally takes about as long as counting this many events.
_EVENTS_PER_SLICE = 200
#: So many scores take the memory and the time of one event.
_SCORES_PER_EVENT = 8


@dataclass(frozen=True)
class Delivery:
    """Each thing in it comes with its origin: the index of its message in the poll."""

    topic: str
    messages: int
    #: By message of the poll. NaN where one has no event.
    times: Floats
    events: Sequence[Events] = ()
    #: For each batch of `events`.
    origins: Sequence[Ints] = ()
    tallies: Sequence[tuple[int, CheckedTally]] = ()
    ignored: Sequence[int] = ()
    rejected: Sequence[tuple[int, Reason]] = ()
    examples: Sequence[tuple[int, Reject]] = ()
    samples: Sequence[tuple[Ints, Samples]] = ()
    findings: Findings | None = None

    @property
    def receipt(self) -> Receipt:
        rejected = Counter(reason for _, reason in self.rejected)
        examples = [reject for _, reject in self.examples]
        sizes = self.messages, len(self.ignored), rejected
        return Receipt(self.topic, *sizes, examples, counted(self.events), self.findings)

    @property
    def work(self) -> int:
        """How many events there are to count, or would take as long."""
        slices = sum(len(own) for _, tally in self.tallies for own in tally.slices)
        vectors = (events.extras.vector for events in self.events)
        scores = sum(len(own.scores) for own in vectors if own is not None)
        return sum(map(len, self.events)) + _EVENTS_PER_SLICE * slices + scores // _SCORES_PER_EVENT

    def part(self, wanted: Bools) -> "Delivery":
        """What came of some of the poll's messages."""
        rows = [wanted.take(origins).nonzero()[0] for origins in self.origins]
        return replace(
            self,
            messages=int(wanted.sum()),
            events=[events.take(own) for events, own in zip(self.events, rows, strict=True)],
            origins=[origins[own] for origins, own in zip(self.origins, rows, strict=True)],
            tallies=[each for each in self.tallies if wanted[each[0]]],
            ignored=[origin for origin in self.ignored if wanted[origin]],
            rejected=[each for each in self.rejected if wanted[each[0]]],
            examples=[each for each in self.examples if wanted[each[0]]],
            samples=[
                (origins[own], samples.take(own))
                for origins, samples in self.samples
                if len(own := wanted.take(origins).nonzero()[0])
            ],
        )


def events_of(deliveries: Iterable[Delivery]) -> list[Events]:
    return [events for delivery in deliveries for events in delivery.events]
