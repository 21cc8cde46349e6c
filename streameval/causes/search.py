"""Finds the slices of a sample that account for an incident's extra errors.

Slice Finder and SliceLine look for slices that are bad, and this looks for those that changed. It
takes the best slice of one or two fields, sets its events aside, and looks again.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal, NamedTuple

import numpy as np

from streameval.arrays import Bools, Floats, Ints
from streameval.causes import screening
from streameval.causes.evidence import (
    FEW,
    RIGHT_DURING,
    WRONG_DURING,
    Change,
    error_rates,
    evidence_of_rise,
)
from streameval.causes.slices import Condition, Slices, by_range, by_value
from streameval.causes.table import ABSENT, Column

MAX_CAUSES = 5
#: A cause's evidence must exceed the logarithm of the number of bins by this much.
_SURE = 5
#: So much evidence shows that the errors of all events rose. Chance gives it once in 140 runs.
_RISEN = 3
#: A cause has at least this share of the extra errors.
_LEAST_SHARE = 0.05
#: The best slices of so many fields are tried with a second condition.
_TRIED = 6

Verdict = Literal["causes", "worse_everywhere", "class_mix", "no_change"]


class Sample(NamedTuple):
    """Some events in the order of time. `groups` are those of `evidence`."""

    groups: Ints
    #: How much of all events each stands for.
    weights: Floats
    truth: Ints
    prediction: Ints

    def sums(self, rows: Bools) -> Floats:
        weights = self.weights[rows]
        return np.array([np.bincount(self.groups[rows], w, 4) for w in (weights, weights**2)])


class Cause(NamedTuple):
    conditions: list[Condition]
    kind: Literal["worse", "new", "grew"]
    #: The weight of its events in each of the four groups.
    counts: Floats
    #: Its extra errors, without those of an earlier cause that it overlaps.
    extra: float


class Explanation(NamedTuple):
    verdict: Verdict
    causes: list[Cause]
    #: The fields that were searched, and for each of the others, why not.
    searched: list[str]
    skipped: dict[str, str]


class _Found(NamedTuple):
    """A slice of one field, or what two of them have in common."""

    score: float
    is_sure: bool
    parts: tuple[tuple[Slices, int], ...]

    def holds(self, loosely: bool = False) -> Bools:
        marks: Bools = np.all([each.holds(index, loosely) for each, index in self.parts], axis=0)
        return marks


def explain(sample: Sample, columns: Iterable[Column]) -> Explanation:
    """Search the columns, which have a row for each event of the sample."""
    skipped: dict[str, str] = {}
    offers = list(_offers(sample, columns, skipped))
    balanced, everything = _with_incidents_classes(sample), np.ones(len(sample.groups), np.bool_)
    rest, total, causes = everything, sample.sums(everything), []
    for found in _Search(balanced, offers).causes():
        holds = found.holds()
        change = Change(sample.sums(holds & rest), sample.sums(rest))
        kind: Literal["worse", "new", "grew"] = "worse"
        if change.share_before.rate < change.share_during.rate / 50:
            kind = "new"
        elif change.by_growth > change.by_rate:
            kind = "grew"
        conditions = [test for each, index in found.parts for test in each.conditions(index)]
        if change.extra > 0:
            causes.append(Cause(conditions, kind, sample.sums(holds)[0], float(change.extra)))
            rest = rest & ~holds
    verdict: Verdict = "causes" if causes else "no_change"
    if not causes and _has_risen(total):
        verdict = "worse_everywhere" if _has_risen(balanced.sums(everything)) else "class_mix"
    searched = [name for name in dict.fromkeys(s.field for s in offers) if name not in skipped]
    return Explanation(verdict, sorted(causes, key=lambda c: -c.extra), searched, skipped)


def _has_risen(total: Floats) -> bool:
    return bool(evidence_of_rise(*error_rates(total, total)) > _RISEN)


def _offers(sample: Sample, columns: Iterable[Column], skipped: dict[str, str]) -> Iterator[Slices]:
    """Give the slices of each field that may be a cause, and note the others in `skipped`."""
    is_before, is_suspect = sample.groups < RIGHT_DURING, sample.groups == WRONG_DURING
    shuffled = np.random.default_rng(0).permutation(np.flatnonzero(is_before))[:10_000]
    outcomes = {"prediction": sample.prediction, "truth": sample.truth, "error": sample.groups}
    for column in columns:
        if screening.is_output(column.name):
            skipped[column.name] = "a score"
        elif screening.is_time(column, is_before):
            skipped[column.name] = "a time or a counter"
        elif outcome := screening.restated(column, outcomes, shuffled):
            skipped[column.name] = f"restates the {outcome}"
        else:
            yield by_value(column, is_suspect)
            if screening.has_order(column.name) and (ranges := by_range(column)):
                yield ranges
        if column.name in skipped and (column.hashes[is_before] != ABSENT).all():
            yield by_value(column._replace(values={}), is_suspect)  # It may still go missing.


def _with_incidents_classes(sample: Sample) -> Sample:
    """Reweight the time before to the incident's mix of true classes.

    Otherwise every field that goes with a hard class would be a cause when that class grows.
    """
    is_before, size = sample.groups < RIGHT_DURING, sample.truth.max() + 1
    shares = [
        np.bincount(sample.truth[rows], sample.weights[rows], size) / sample.weights[rows].sum()
        for rows in (is_before, ~is_before)
    ]
    least = 3 / min(is_before.sum(), (~is_before).sum())
    ratios = ((shares[1] + least) / (shares[0] + least)).clip(0.05, 20)
    return sample._replace(weights=sample.weights * np.where(is_before, ratios[sample.truth], 1))


class _Search:
    """The search among the events that no cause has taken yet."""

    def __init__(self, sample: Sample, offers: Sequence[Slices]) -> None:
        self._sample, self._offers = sample, offers
        self._rest = np.ones(len(sample.groups), np.bool_)
        self._penalty = math.log(1 + sum(len(each.values) for each in offers))
        total = sample.sums(self._rest)
        before, during = error_rates(total, total)
        self._least = _LEAST_SHARE * max(0, float(during.events * (during.rate - before.rate)))
        names = {code: code for code in range(sample.truth.max() + 1)}
        truth = Column("", sample.truth, np.zeros(0), names)
        self._classes = by_value(truth, sample.groups == WRONG_DURING)

    def causes(self) -> Iterator[_Found]:
        for _ in range(MAX_CAUSES):
            singles = self._best_of_each(self._offers)
            pairs = filter(None, map(self._narrowed, singles[:_TRIED]))
            sure = [found for found in (*singles, *pairs) if found.is_sure]
            if not (best := max(sure, key=lambda found: found.score, default=None)):
                return
            # A class that fails everywhere is no cause, and nor is a field that only goes with it.
            (worst,) = self._best_of_each([self._classes])
            if worst.is_sure and worst.score > best.score:
                within = self._rest & worst.holds()
                if not self._is_sure(self._change(best.holds(), within), 1):
                    self._rest = self._rest & ~within
                    continue
            yield best
            self._rest = self._rest & ~best.holds(loosely=True)

    def _change(self, holds: Bools, among: Bools) -> Change:
        return Change(self._sample.sums(holds & among), self._sample.sums(among))

    def _is_sure(self, change: Change, fields: int) -> Bools:
        needed = _SURE + self._penalty + (fields - 1) * math.log(_TRIED)
        is_sure = (change.worsening > needed) & (change.by_rate > self._least)
        if self._least:  # Else errors haven't risen, and what grew has done no harm.
            by_growth = np.where(change.before.size < FEW, change.extra, change.by_growth)
            is_sure |= (change.growing > needed) & (by_growth > 2 * self._least)
        return is_sure & (change.extra > self._least)

    def _best_of_each(self, offers: Sequence[Slices], within: _Found | None = None) -> list[_Found]:
        """Rank the best slice of each offer. Those that aren't sure go last, by their evidence."""
        if not offers:
            return []
        rows = np.flatnonzero(self._rest & within.holds() if within else self._rest)
        groups, weights = self._sample.groups[rows], self._sample.weights[rows]
        powers, parts = np.array([weights, weights**2]), within.parts if within else ()
        sums = np.concatenate([each.sums(rows, groups, powers) for each in offers])
        change = Change(sums, self._sample.sums(self._rest))
        is_sure = self._is_sure(change, len(parts) + 1)
        scores = np.where(is_sure, change.score, np.maximum(change.worsening, change.growing))
        found, start = [], 0
        for each in offers:
            span = slice(start, start := start + len(each.first))
            # A value is preferred to a range that is as good, and one bound to two.
            bounds = (each.first > 0).astype(int) + (each.end < len(each.values))
            score = scores[span] * (1 - 0.05 * bounds * each.are_ranges)
            index = int(np.lexsort((score, is_sure[span]))[-1])
            found.append(_Found(score[index], is_sure[span][index], (*parts, (each, index))))
        return sorted(found, key=lambda each: (each.is_sure, each.score), reverse=True)

    def _narrowed(self, single: _Found) -> _Found | None:
        """Add a second field, if each of the two leaves out events that are mostly fine."""
        others = [each for each in self._offers if each.field != single.parts[0][0].field]
        for pair in self._best_of_each(others, single)[:1]:
            holds = pair.holds()
            both = self._change(holds, self._rest)
            for each, index in pair.parts:
                left = self._change(each.holds(index), self._rest & ~holds)
                is_fine = left.extra / left.during.events < both.extra / both.during.events / 3
                if not is_fine or evidence_of_rise(left.during, both.during) < self._penalty + 3:
                    return None
            return pair
        return None
