"""The running sums of a challenger (a new model) against its champion (the present one).

*Paired* events are those that both models predicted. Without enough of them, the models' separate
events are compared within *steps*, short windows of time. A *series* is one model's sums by step.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

from streameval.arrays import Floats
from streameval.releases.outcomes import ByClass
from streameval.releases.paired import Paired
from streameval.releases.unpaired import ComparisonSeries, shared_steps, terms
from streameval.releases.verdict import ClassDifference, Comparison, interval

_CLASSES_SHOWN = 5
#: The champion's series, and the challenger's. All tuples of two here are in that order.
BothSeries = tuple[ComparisonSeries, ComparisonSeries]


@dataclass(eq=False)
class ComparisonState:
    """All that is kept of one comparison. Its fields are stored in checkpoints."""

    champion: str
    #: Whether the challenger is a second prediction in the champion's own events.
    is_tied: bool
    #: The number of each model's first labelled event to compare. A joined id must reach either.
    since: tuple[int, int]
    #: The checksums of both models' settings.
    fingerprints: tuple[int, int]
    #: The events that each series had when the comparison began.
    earlier: tuple[float, float]
    paired: Paired
    #: The `terms` of the steps that can't change any more, and the start of the last of them.
    folded: Floats
    folded_until: float

    def __post_init__(self) -> None:
        #: This token is replaced with each change, so a reader can tell that its copy is stale.
        self.version = object()

    def add(self, paired: Paired) -> None:
        self.paired, self.version = self.paired.plus(paired), object()

    def close_steps(self, both: BothSeries, until: float) -> None:
        """Add the steps up to this time to the totals, so that the series can drop them."""
        if until > self.folded_until:
            self.folded = self.folded + terms(*shared_steps(*both, self.folded_until, until))
            self.folded_until, self.version = until, object()

    def result(
        self, both: BothSeries | None, is_timed: bool, level: float, name_of: Callable[[str], str]
    ) -> Comparison:
        """Compare on paired events, unless those are under half of the smaller model's events."""
        paired = self.paired
        events, wins, losses = map(int, paired.sums[:3])
        if both:
            fewer = min(both[0].events - self.earlier[0], both[1].events - self.earlier[1])
            if 2 * events < max(1, fewer):
                return self._unpaired(both, is_timed, level, name_of)
        sides = paired.challenger, paired.champion
        accuracy, of_champion = (_accuracy(*side.sums.sum(axis=1)) for side in sides)
        return Comparison(
            *(self.champion, True, wins, losses),
            *interval(*paired.terms(), level),
            *(events, events, accuracy, of_champion),
            _differences(paired.champion, paired.challenger, name_of),
        )

    def _unpaired(
        self, both: BothSeries, is_timed: bool, level: float, name_of: Callable[[str], str]
    ) -> Comparison:
        steps = shared_steps(*both, self.folded_until)
        if not is_timed and steps[0].shape[1] <= 1 and all(side.sums[1].any() for side in both):
            # A file without times may list one model after the other, so all of it is one step.
            steps = (
                both[0].sums.sum(axis=1, keepdims=True),
                both[1].sums.sum(axis=1, keepdims=True),
            )
        total, variance, size, *sides = (self.folded + terms(*steps)).tolist()
        champion, challenger = sides[:3], sides[3:]  # Each is [events, weight, wrong weight].
        return Comparison(
            *(self.champion, False, None, None),
            *interval(total, variance, size, level),
            *(int(challenger[0]), int(champion[0])),
            *(_accuracy(*challenger[1:]), _accuracy(*champion[1:])),
            _differences(both[0].classes, both[1].classes, name_of) if size else (),
        )


def _accuracy(weight: float, wrong: float) -> float:
    return float(1 - wrong / weight) if weight > 1e-9 else math.nan


def _differences(
    champion: ByClass, challenger: ByClass, name_of: Callable[[str], str]
) -> tuple[ClassDifference, ...]:
    """Rank classes by the z-score of their difference in recall, so no rare one leads by luck."""
    theirs, found = champion.renamed(name_of), []
    for name, (n2, x2) in challenger.renamed(name_of).items():
        n1, x1 = theirs.get(name, (0, 0))
        if min(n1, n2) > 1e-9 and abs(difference := x1 / n1 - x2 / n2) > 1e-9:
            share = (x1 + x2) / (n1 + n2)
            error = math.sqrt(max(share * (1 - share), 1e-12) * (1 / n1 + 1 / n2))
            support = int(n2) if n2 % 1 == 0 else n2
            entry = ClassDifference(name, support, 1 - x2 / n2, 1 - x1 / n1, difference)
            found.append((round(-abs(difference) / error, 9), name, entry))
    return tuple(entry for *_, entry in sorted(found)[:_CLASSES_SHOWN])
