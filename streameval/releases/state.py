"""What is kept of one comparison between a champion (the present model) and a challenger.

The two are compared on *paired* events where both have predicted the same ones, and otherwise by
their *series*: outcomes summed by *step*, a span of time.
"""

import math
from dataclasses import dataclass

from streameval.arrays import Floats
from streameval.releases.cells import Cells
from streameval.releases.evidence import VerdictSums
from streameval.releases.paired import Paired
from streameval.releases.unpaired import (
    ComparisonSeries,
    StepSpec,
    shared_cells,
    shared_steps,
    summed_steps,
)
from streameval.releases.verdict import Evidence

#: The champion's series, and the challenger's. All tuples of two here are in that order.
BothSeries = tuple[ComparisonSeries, ComparisonSeries]


@dataclass(eq=False)
class ComparisonState:
    """One comparison. Its fields are stored in checkpoints, and no array changes in place."""

    champion: str
    #: Whether the challenger is a second prediction in the champion's own events.
    is_tied: bool
    #: Each model numbers its labelled events. An id is compared if either has reached this number.
    since: tuple[int, int]
    #: The checksums of both models' settings.
    fingerprints: tuple[int, int]
    #: The events that each series had when the comparison began.
    earlier: tuple[float, float]
    paired: Paired
    #: Of the steps that can't change any more: their `VerdictSums`, each model's `shared_cells`,
    #: and the start of the last of them.
    folded: Floats
    folded_cells: tuple[Cells, Cells]
    folded_until: float

    def __post_init__(self) -> None:
        #: This token is replaced with each change, so a reader can tell that its copy is stale.
        self.version = object()

    def add(self, paired: Paired) -> None:
        self.paired, self.version = self.paired.plus(paired), object()

    def add_closed(self, sums: Floats, cells: tuple[Cells, Cells]) -> None:
        theirs, ours = map(Cells.plus, self.folded_cells, cells)
        self.folded, self.folded_cells, self.version = self.folded + sums, (theirs, ours), object()

    def close_steps(self, steps: StepSpec, both: BothSeries, until: float) -> None:
        """Add the steps up to this time to the totals, so that the series can drop them."""
        if until > self.folded_until:
            sums = summed_steps(*shared_steps(*both, self.folded_until, until))
            self.add_closed(sums, shared_cells(steps, *self._open_cells(both, until)))
            self.folded_until = until

    def evidence(self, steps: StepSpec, both: BothSeries | None) -> Evidence:
        """Compare on paired events, unless those are under half of the smaller model's events."""
        events, wins, losses = self.paired.counts
        if both:
            champion, challenger = both
            fewer = min(champion.events - self.earlier[0], challenger.events - self.earlier[1])
            if 2 * events < max(1, fewer):
                return self._unpaired_evidence(steps, both)
        return Evidence(self.paired.accuracy_sums(), [self.paired.cells], wins, losses)

    def _unpaired_evidence(self, steps: StepSpec, both: BothSeries) -> Evidence:
        theirs, ours = shared_steps(*both, self.folded_until)
        cells = self._open_cells(both)
        if not steps.is_timed and theirs.shape[1] <= 1 and all(side.has_weight for side in both):
            # A file without times may list one model after the other, so all of it is one step.
            theirs, ours = (side.sums.sum(axis=1, keepdims=True) for side in both)
            cells = [side.at(0) for side in cells]
        sums = VerdictSums(*(self.folded + summed_steps(theirs, ours)).tolist())
        return Evidence(sums, list(map(Cells.plus, self.folded_cells, shared_cells(steps, *cells))))

    def _open_cells(self, both: BothSeries, until: float = math.inf) -> list[Cells]:
        return [
            cells.take((cells.starts > self.folded_until) & (cells.starts <= until))
            for cells in (series.cells for series in both)
        ]
