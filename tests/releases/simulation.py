"""Simulated releases with a look at every step, too many to send as events.

Sums are drawn for each step, and go through the product's own arithmetic for all looks at once.
`Release.judged` gives the product's whole verdict at one look, which the tests hold this against.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from streameval.counts.costs import Price
from streameval.releases.cells import SUMS, Cells, moments
from streameval.releases.evidence import Difference, VerdictSums, compare
from streameval.releases.unpaired import by_step
from streameval.releases.verdict import Criteria, Evidence, LazyComparison

STEP = 500


class Scenario(NamedTuple):
    shares: list[float]
    champion: list[float]
    challenger: list[float]
    #: The median events to `better` that the method is known to reach. None if it must never.
    events: int | None = None


RARE = [0.01, 0.99]
LOSSES = {
    "a 1% class 0.91 to 0.08": Scenario(RARE, [0.91, 0.98], [0.08, 0.999]),
    "a 1% class 0.9 to 0.5": Scenario(RARE, [0.9, 0.98], [0.5, 0.995]),
    "one class of ten 0.85 to 0.2": Scenario([0.1] * 10, [0.85] * 10, [0.2] + [0.97] * 9),
}
GAINS = {
    "a 1% class 0.8 to 0.9": Scenario(RARE, [0.8, 0.98], [0.9, 0.99], 42_500),
    "ten classes 0.90 to 0.92": Scenario([0.1] * 10, [0.9] * 10, [0.92] * 10, 16_500),
    "a 1% class stays at 0.9": Scenario(RARE, [0.9, 0.98], [0.9, 0.99], 158_500),
}
EQUAL = Scenario(RARE, [0.9, 0.98], [0.9, 0.98])


class Release:
    """Two models that err independently. Unpaired, the challenger has `share` of the traffic.

    With `amounts`, which draws values, the model is binary and the events of class 0 have those.
    """

    def __init__(self, seed, scenario, share, looks=800, amounts=None):
        random, self.size = np.random.default_rng(seed), len(scenario.shares)
        old, new = (np.array([1 - np.array(rates), rates]) for rates in scenario[1:3])
        self.is_paired = share is None
        if self.is_paired:
            chances, self.right = old[:, None] * new, np.array([[0, 0, 1, 1], [0, 1, 0, 1]]) > 0
        else:
            chances, self.right = np.array([(1 - share) * old, share * new]), np.array([[0, 1]]) > 0
        drawn = random.multinomial(STEP, (chances * scenario.shares).ravel(), looks)
        # By look, the champion's outcome (or unpaired, the model), the outcome, and the class.
        counts = drawn.reshape(looks, 2, 2, self.size).astype(float)
        sums = moments(np.ones(1), None).reshape(SUMS, 1, 1, 1, 1) * counts
        if amounts:
            cell = np.arange(looks * 4).repeat(counts[..., 0].ravel().astype(int))
            each = moments(np.ones(len(cell)), amounts(random, len(cell)))
            sums[..., 0] = np.reshape(
                [np.bincount(cell, x, looks * 4) for x in each], (-1, looks, 2, 2)
            )
        totals = counts.sum(axis=3)
        if self.is_paired:
            wins, losses, events = totals[:, 0, 1], totals[:, 1, 0], totals.sum(axis=(1, 2))
            theirs, ours = (events, totals[:, 0].sum(axis=1)), (events, totals[..., 0].sum(axis=1))
            terms, sides = (wins - losses, wins + losses, events), [sums.reshape(SUMS, looks, -1)]
        else:
            theirs, ours = ((totals[:, at].sum(axis=1), totals[:, at, 0]) for at in (0, 1))
            terms = by_step(*(np.array([n, n, wrong, n]) for n, wrong in (theirs, ours)))
            powers = np.array([0, 1, 2, 1, 1, 2, 2]).reshape(-1, 1, 1)
            sides = [
                sums[:, :, at].reshape(SUMS, looks, -1) * (other[0][:, None] / STEP) ** powers
                for at, other in enumerate((ours, theirs))
            ]
        self.accuracy = np.cumsum([*terms, theirs[0], *theirs, ours[0], *ours], axis=1)
        self.sums = [side.cumsum(axis=1) for side in sides]

    def _cells(self, sums):
        """The cells of some looks, in which each look has classes of its own."""
        looks, outcomes = sums.shape[1], self.right.shape[1]
        truth = np.tile(np.arange(self.size), outcomes)
        right = np.tile(self.right.repeat(self.size, axis=1), looks)
        truths = (self.size * np.arange(looks)[:, None] + truth).ravel()
        predictions = np.where(right, truths, (truths + 1) % self.size)
        return Cells.of(
            [], np.zeros(len(truths)), truths, predictions, right, sums.reshape(SUMS, -1)
        )

    def verdicts(self):
        """The default verdict at each look."""
        lower, upper = Difference(*self.accuracy[:3]).bounds(0.95)
        groups = np.arange(len(lower) * self.size)
        found = compare(
            list(map(self._cells, self.sums)),
            lambda cells, model: np.array([cells.right[model], np.zeros(len(cells))]),
            groups,
        ).difference
        is_kept = (found.bounds(0.95)[0] > -0.05).reshape(-1, self.size).all(axis=1)
        is_lost = (found.bounds(1 - 0.05 / self.size)[1] < -0.05).reshape(-1, self.size).any(axis=1)
        cases = is_lost & (lower > 0), is_lost | (upper < 0), is_kept & (lower > 0)
        return np.select(cases, ("mixed", "worse", "better"), "undecided")

    def judged(self, look, compare_by=None, prices=None):
        names = list(map(str, range(self.size)))
        tables = [replace(self._cells(s[:, [look]]), classes=names).merged() for s in self.sums]
        wins = 0 if self.is_paired else None
        evidence = Evidence(VerdictSums(*self.accuracy[:, look].tolist()), tables, wins, wins)
        criteria = Criteria(0.95, compare_by, prices or {}, False, {name: name for name in names})
        return LazyComparison("old", lambda: evidence, criteria).result


def events_to(verdicts, *wanted):
    is_wanted = np.isin(verdicts, wanted)
    return STEP * (is_wanted.argmax() + 1) if is_wanted.any() else np.inf


#: A missed event of class 0 costs its amount and a fee, and a false alarm costs a review.
PRICES = {("0", "1"): Price(15, 1), ("1", "0"): Price(4)}
#: Both have a mean of 100. The Pareto distribution's variance is infinite.
AMOUNTS = {
    "log-normal": lambda random, size: random.lognormal(np.log(100) - 2, 2, size),
    "Pareto": lambda random, size: 50 * random.pareto(1.5, size),
}
#: These cost the same on average: fewer false alarms make up for more misses.
TRADED = Scenario(RARE, [0.9, 0.95], [0.8, 0.95 + 0.01 * 0.1 * 115 / (0.99 * 4)])
HALVED = Scenario(RARE, [0.6, 0.98], [0.83, 0.98])


def verdicts_by_cost(seed, scenario, share, amounts, looks):
    release = Release(seed, scenario, share, max(looks) + 1, amounts)
    return [release.judged(look, "cost", PRICES).verdict for look in looks]
