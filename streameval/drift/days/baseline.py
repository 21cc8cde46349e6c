"""The baseline for late labels: the first settled days, and how they looked at each age.

An *age* is a range of labels' delays, and a *signal* is a rate of mistakes. A day is *settled* once
nearly all its labels have come, and *young* until then. A young day may have had all its complaints
and no other label, so its mistakes are compared per prediction, and not per label.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from streameval.arrays import Bools, Floats, Ints, ratio
from streameval.counts.remap import picked
from streameval.counts.windows.calendar import DAY
from streameval.counts.windows.cohorts import BASELINE_DAYS
from streameval.counts.windows.span import Span
from streameval.drift.days.rates import AS_CORRECTED, AS_FIRST_LABELLED, Days, Rates
from streameval.drift.learning import MIN_EVENTS
from streameval.drift.level import has_changed
from streameval.drift.mistakes.baseline import MIN_CLASS_EVENTS
from streameval.drift.mistakes.classes import ERROR, FALSE_POSITIVE, MISS, least_rises
from streameval.drift.spec import DriftSpec

_WEEK = Span(seconds=7 * DAY)
#: A day with over this many times the median error rate is an incident, and is not learned.
_INCIDENT_FACTOR = 1.6
#: The baseline's counts may be off by so many standard errors, and a day by so many deviations.
_STANDARD_ERRORS, _DEVIATIONS = 2.5, 3
#: The most that a rate is taken to deviate between days, as a share of it.
_MAX_DEVIATION = 0.5
#: A young day may have had this share more mistakes than usual, since labels' speed varies.
_YOUNG_MARGIN = 0.25


class Profile(NamedTuple):
    """What is normal for some signals. The last axis of each array is for them."""

    #: By age, the bad events and the others that the baseline's days have had up to it.
    bad: Floats
    good: Floats
    #: The standard deviation of the rate between days, as a share of the rate.
    deviation: Floats
    #: The least rise that matters: whatever the rate, and as a share of it.
    floor: Floats
    relative: Floats
    predictions: float

    @classmethod
    def of(
        cls, by_age: Rates, by_day: Rates, predictions: float, rises: tuple[Floats, Floats]
    ) -> "Profile":
        expected = by_day.n * np.nan_to_num(ratio(by_age.bad[-1], by_age.n[-1]))
        freedom = max(1, len(expected) - 1)
        chi_square = np.nansum(ratio((by_day.bad - expected) ** 2, expected), axis=0)
        unexplained = (chi_square - freedom - math.sqrt(2 * freedom)).clip(0)
        variance = np.nan_to_num(ratio(unexplained / freedom, expected.mean(axis=0)))
        deviation = np.minimum(np.sqrt(variance), _MAX_DEVIATION)
        return cls(by_age.bad, (by_age.n - by_age.bad).clip(0), deviation, *rises, predictions)

    @property
    def total(self) -> Rates:
        return Rates(self.bad[-1], self.bad[-1] + self.good[-1])

    def rate_at(self, ages: Ints) -> Floats:
        """Return the share of bad events among the labels of up to these ages."""
        at_age = ratio(self.bad[ages], self.bad[ages] + self.good[ages])
        return np.where(np.isnan(at_age), ratio(*self.total), at_age)

    def expect(
        self, seen: Rates, predictions: Floats, ages: Ints, is_settled: Bools
    ) -> tuple[Floats, Floats]:
        """Return by day and signal the bad events to expect, and the most that are still normal."""
        is_settled, total = is_settled[:, None], self.total
        bad, good = np.where(is_settled, total.bad, self.bad[ages]), self.good[ages]
        # How large each day is beside the baseline. It is larger if it has had more labels.
        by_prediction, has_good = predictions[:, None] / self.predictions, good >= MIN_CLASS_EVENTS
        by_good = np.where(has_good, (seen.n - seen.bad) / np.maximum(good, 1), 0)
        by_label = seen.n / np.maximum(total.n, 1)
        size = np.where(is_settled, by_label, np.maximum(by_prediction, by_good))
        # Labels may come at an age at which the baseline had hardly any.
        expected = np.maximum(size * bad, np.where(has_good, 0, by_label * total.bad))
        margin = _DEVIATIONS * self.deviation + np.where(is_settled, 0, _YOUNG_MARGIN)
        uncertain = size * (_STANDARD_ERRORS * np.sqrt(bad + 1) + 1)
        matters = np.maximum(self.relative * expected, self.floor * seen.n)
        normal = expected + np.maximum(margin * expected + uncertain, matters)
        # A signal with too few events in the baseline isn't judged.
        return expected, np.where(total.n >= MIN_CLASS_EVENTS, normal, np.maximum(normal, seen.n))

    def accepting(self, seen: Rates, expected: Floats, is_alarmed: Bools) -> "Profile":
        """Keep the speed of the labels, and take the rates of some days where they have changed."""
        total, is_new = self.total, has_changed(seen.bad, expected, expected, is_alarmed)
        wanted = np.where(
            total.bad * expected > 0, ratio(total.bad, expected), ratio(total.n, seen.n)
        )
        wanted = np.where(is_new & (seen.n > 0), np.minimum(wanted * seen.bad, total.n), total.bad)
        speed = np.where(total.bad > 0, ratio(self.bad, total.bad + 0 * self.bad), 1)
        good = self.good * (total.n - wanted) / np.maximum(total.n - total.bad, 1e-9)
        deviation = np.hypot(self.deviation, is_new / np.sqrt(seen.bad + 1))
        return self._replace(bad=speed * wanted, good=good, deviation=deviation)

    def with_rates(self, given: Rates) -> "Profile":
        """Keep the speed of the labels, and take the rates of a test set where it has them."""
        total = self.total
        wanted = np.where(given.n >= MIN_CLASS_EVENTS, ratio(*given) * total.n, total.bad)
        speed = np.where(total.bad > 0, ratio(self.bad, total.bad + 0 * self.bad), 1)
        return self._replace(bad=speed * wanted)


@dataclass(frozen=True)
class DayBaseline:
    """The profiles of a model's mistakes with its labels as corrected, and as they first came."""

    classes: Sequence[str]
    corrected: Profile
    first_labelled: Profile
    #: The days that it is learned from, as indices of `Days`, and when each was settled.
    days: Ints
    settled_at: Floats
    events: int
    is_complete: bool
    #: The model version that it was learned from, if that is another.
    inherited_from: str | None = None

    @classmethod
    def learn(
        cls, days: Days, classes: Sequence[str], spec: DriftSpec, given: Rates | None
    ) -> "DayBaseline | None":
        """Learn from the first settled days, if any. A test set's rates may be `given`."""
        by_day = days.by_day(AS_CORRECTED)
        chosen, is_complete = _choose_days(days, by_day, spec.baseline_span or _WEEK)
        if not len(chosen):
            return None

        def profile(view: Ints, by_day: Rates) -> Profile:
            by_age = days.by_age(chosen, view)
            bad, n = by_age.bad[-1], by_age.n[-1]
            counts = n[MISS] - bad[MISS], bad[FALSE_POSITIVE], n[FALSE_POSITIVE]
            rises, predictions = least_rises(*counts, spec.min_change), days.predictions[chosen]
            learned = Profile.of(by_age, by_day.take(chosen), predictions.sum(), rises)
            return learned.with_rates(given) if given else learned

        corrected = first = profile(AS_CORRECTED, by_day)
        if days.has_corrections:
            first = profile(AS_FIRST_LABELLED, days.by_day(AS_FIRST_LABELLED))
        settled_at, events = np.sort(days.settled_at[chosen]), int(days.pairs[chosen].sum())
        return cls(
            classes, corrected, first, chosen, settled_at, events, is_complete or bool(given)
        )

    def inherited(self, name: str, classes: Sequence[str]) -> "DayBaseline":
        """Return the baseline of the version `name` for a later one, which has these classes."""
        indices = {each: index for index, each in enumerate(self.classes)}
        firsts = np.array([1 + 2 * indices.get(each, -2) for each in classes])
        sources = np.append(0, np.add.outer(firsts, [0, 1]))

        def moved(profile: Profile) -> Profile:
            bad, good, deviation, floor, relative = (picked(each, sources) for each in profile[:5])
            return Profile(bad, good, deviation, floor, relative, profile.predictions)

        return replace(
            self,
            classes=classes,
            corrected=moved(self.corrected),
            first_labelled=moved(self.first_labelled),
            days=self.days[:0],
            inherited_from=self.inherited_from or name or None,
        )

    def tables(self) -> tuple[Floats, Floats]:
        """Return the table `SUMS`, and the weight of the right pairs and of all."""
        bad, n = self.corrected.total
        right = n[MISS] - bad[MISS]
        sums = np.array([right, n[MISS], right + bad[FALSE_POSITIVE]])
        return sums, np.append(n[ERROR] - bad[ERROR], n[ERROR])


def _choose_days(days: Days, by_day: Rates, span: Span) -> tuple[Ints, bool]:
    """Pick the first settled days that weren't incidents, and tell whether they fill the span."""
    is_early = days.starts < days.starts.min(initial=math.inf) + (BASELINE_DAYS - 0.5) * DAY
    settled = np.flatnonzero(is_early & days.is_settled & (by_day.n[:, 0] > 0))

    def first_of(days_in_order: Ints) -> tuple[Ints, bool]:
        for_events = days.pairs[days_in_order].cumsum().searchsorted(span.events or MIN_EVENTS)
        needed = max(math.ceil(span.seconds / DAY), int(for_events) + 1)
        return days_in_order[:needed], needed <= len(days_in_order)

    if not len(settled):
        return settled, False
    (bad, n), (first, _) = (each[:, 0] for each in by_day), first_of(settled)
    most = _INCIDENT_FACTOR * np.median(bad[first] / n[first]) * n[settled]
    chosen, is_full = first_of(settled[bad[settled] <= most + 3 * np.sqrt(most) + 3])
    is_over = not is_early.all() and bool(days.is_settled[is_early].all())
    return chosen, is_full or is_over
