"""Finds the runs of days on which a rate of mistakes was above the baseline, as alarms.

The test is a CUSUM over the days, of Poisson log-likelihood ratios against the most bad events that
are still normal. A *signal* is such a rate. An alarm's onset is the start of its first day, and it
is *detected* once that day's labels have shown it, which may be long before the day is settled.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from streameval.arrays import Floats, Ints
from streameval.counts.windows.calendar import DAY
from streameval.counts.windows.cohorts import AGES
from streameval.drift.alarm import Alarm, Signal, in_order
from streameval.drift.days.baseline import DayBaseline, Profile
from streameval.drift.days.rates import AS_CORRECTED, AS_FIRST_LABELLED, Days, Rates
from streameval.drift.mistakes.classes import FALSE_POSITIVE, MISS, signal_at
from streameval.drift.segments import LEAST_RELATIVE, LEAST_RISE
from streameval.drift.spec import DriftSpec

#: The tests look for so many times the normal number of bad events.
_FACTORS = np.array([1.1, 1.4, 2, 4])
#: A young day is looked at about so many times, each of which may raise a false alarm.
_LOOKS = 10
#: This much evidence that the rate is normal again ends a run.
_RECOVERY = 5
#: An alarm stays active for so long after its last day was detected, so that someone is told.
_ACTIVE_SECONDS = 2 * DAY
#: A weekend may have this many times the mistakes. Only more can page before a week is learned.
_WEEKEND_FACTOR = 1.5
#: A cause is named if one class has this share of the extra misses, and one of the false positives.
_CAUSE_SHARE = 0.75


class DayAlarms(NamedTuple):
    """The alarms of a model's days, and by signal how near a young day is to one."""

    baseline: DayBaseline | None
    alarms: Sequence[Alarm]
    scores: Floats


class _Run(NamedTuple):
    """Some bad days, as indices. The evidence sufficed on the day `crossing`."""

    first: int
    crossing: int
    last: int
    has_recovered: bool


def judge(
    days: Days,
    classes: Sequence[str],
    segments: Mapping[str, Sequence[str]],
    spec: DriftSpec,
    given: Rates | None,
    inherited: DayBaseline | None,
) -> DayAlarms:
    """Judge the days by their own baseline, or by an `inherited` one while that is the safer."""
    own = DayBaseline.learn(days, classes, spec, given)
    if inherited and not given and len(days):
        if own and not inherited.inherited_from:  # Segments are judged by the model's own days.
            inherited = replace(inherited, days=own.days)
        found = _judge(days, inherited, segments, spec)
        learned_until = days.ends[own.days[-1]] if own else math.inf
        pages = (alarm for alarm in found.alarms if not alarm.provisional)
        is_worse = any(each.onset < learned_until and each.ending != "corrected" for each in pages)
        if is_worse or not (own and own.is_complete):
            return found
    return _judge(days, own, segments, spec) if own else DayAlarms(inherited, (), np.zeros(0))


def accepted_days(
    days: Days, found: DayAlarms, classes: Sequence[str]
) -> tuple[float, DayBaseline | None]:
    """Return from when days show the present level, and the baseline moved to that level.

    That is from the second day of an open incident, since its first may be a blend. If the incident
    is over, it is from its end. Without one, it is from the last seven settled days.
    """
    settled, newest = days.starts[days.is_settled], float(days.starts.max(initial=-math.inf))
    if not (found.baseline and len(days)):
        return newest, None
    baseline = replace(found.baseline.inherited("", classes), inherited_from=None)
    alarms = [alarm for alarm in found.alarms if alarm.cleared is None]
    since = float(settled[-7:].min(initial=newest))
    if last := max(alarms, key=lambda a: (not (a.class_name or a.segment), a.onset), default=None):
        is_over = (settled >= (last.until or 0)).any()
        since = last.until if last.until and is_over else last.onset + DAY / 2
    rows = days.starts >= since
    if last and not (rows & (days.starts < (last.until or 0))).any() and not is_over:
        rows = days.starts >= last.onset
    rows &= days.is_settled | (not days.is_settled[rows].any())
    seen, profile = days.by_day(AS_CORRECTED), baseline.corrected
    ages = np.where(days.is_settled, len(AGES) - 1, days.ages(days.now - days.starts))
    expected, _ = profile.expect(seen, days.predictions, ages, days.is_settled)
    # Either way to expect a young day's mistakes may be too high, which would accept too few.
    expected = np.fmin(expected, profile.rate_at(ages) * seen.n)[rows].sum(axis=0)
    alarmed = {Signal(alarm.signal, alarm.class_name, alarm.segment) for alarm in alarms}
    is_alarmed = np.array([signal_at(at, classes) in alarmed for at in range(len(expected))])
    total = Rates(*(each[rows].sum(axis=0) for each in seen))
    moved = profile.accepting(total, expected, is_alarmed)
    return since, replace(baseline, corrected=moved, first_labelled=moved)


def _judge(
    days: Days, baseline: DayBaseline, segments: Mapping[str, Sequence[str]], spec: DriftSpec
) -> DayAlarms:
    def tests(view: Ints, profile: Profile) -> Iterator[_Test]:
        signal = partial(signal_at, names=baseline.classes)
        by_age = cache(lambda day: days.by_age(np.array([day]), view))
        yield _Test(days, baseline, spec, profile, days.by_day(view), signal, by_age)
        for name, values in segments.items() if len(baseline.days) else ():
            rates = days.of_segment(name, len(values), view)
            yield _segment_test(days, baseline, spec, rates, name, values)

    corrected = list(tests(AS_CORRECTED, baseline.corrected))
    alarms = _told_once([found for test in corrected for found in test.alarms()])
    for test in tests(AS_FIRST_LABELLED, baseline.first_labelled) if days.has_corrections else ():
        alarms += _corrected(list(test.alarms()), alarms, days)
    return DayAlarms(baseline, in_order(alarm for alarm, _ in alarms), corrected[0].scores())


def _told_once(found: list[tuple[Alarm, _Run]]) -> list[tuple[Alarm, _Run]]:
    """End each alarm together with an earlier one that has paged for the same days.

    As a bad day's labels come in, they show one more class after another, for weeks.
    """
    told: list[tuple[Alarm, _Run]] = []
    for alarm, run in sorted(found, key=lambda each: each[0].detected):
        ends = [
            earlier.cleared
            for earlier, days in told
            if earlier.cleared and not earlier.provisional
            if days.first - 1 <= run.first <= days.last and run.last <= days.last + 1
        ]
        if ends:
            cleared = min(max(min(ends), alarm.detected), alarm.cleared or math.inf)
            alarm = replace(alarm, cleared=cleared, ending="recovered")
        told.append((alarm, run))
    return told


def _corrected(
    first: list[tuple[Alarm, _Run]], remaining: list[tuple[Alarm, _Run]], days: Days
) -> list[tuple[Alarm, _Run]]:
    """End the alarms that the first labels raised, and that the corrected ones don't."""
    ended = []
    for alarm, run in first:
        others = (other for each, other in remaining if each.is_about(alarm))
        time = float(days.corrected_at[run.first : run.last + 1].max())
        if time > alarm.onset and not any(
            o.first <= run.last and run.first <= o.last for o in others
        ):
            cleared = min(max(time, alarm.detected), alarm.cleared or math.inf)
            ended.append((replace(alarm, cleared=cleared, ending="corrected"), run))
    return ended


def _segment_test(
    days: Days,
    baseline: DayBaseline,
    spec: DriftSpec,
    rates: Rates,
    name: str,
    values: Sequence[str],
) -> "_Test":
    """A segment's counts have no ages, so only its settled days are judged."""
    learned, ones = rates.take(baseline.days), np.ones(rates.n.shape[1])
    total = Rates(*(np.tile(each.sum(axis=0), (len(AGES), 1)) for each in learned))
    rises = ones * (spec.min_change or LEAST_RISE), ones * LEAST_RELATIVE
    profile = Profile.of(total, learned, days.predictions[baseline.days].sum(), rises)
    settled = Rates(*(each * days.is_settled[:, None] for each in rates))
    return _Test(
        days,
        baseline,
        spec,
        profile,
        settled,
        lambda at: Signal("error", segment=(name, values[at])),
    )


@dataclass
class _Test:
    """The test of some signals on all days."""

    days: Days
    baseline: DayBaseline
    spec: DriftSpec
    profile: Profile
    seen: Rates
    signal: Callable[[int], Signal]
    #: This gives what one day had up to each age. It is None for a segment.
    by_age: Callable[[int], Rates] | None = None

    def __post_init__(self) -> None:
        days, bad = self.days, self.seen.bad
        self._ages = np.where(days.is_settled, len(AGES) - 1, days.ages(days.now - days.starts))
        expect = self.profile.expect
        self._expected, normal = expect(self.seen, days.predictions, self._ages, days.is_settled)
        if self.by_age is None:  # A value is named only if it is worse than the others.
            rest_bad, rest = (each.sum(axis=1)[:, None] - each for each in (bad, self._expected))
            normal = normal * np.maximum((rest_bad + np.sqrt(rest_bad + 1)) / (rest + 1), 1)
            normal *= days.is_settled[:, None]
        else:  # A harder mix of classes raises the errors, and no class's rate of misses.
            errors, misses = self.profile.total.bad[0], self.profile.total.bad[MISS].sum()
            by_mix = self._expected[:, MISS].sum(axis=1) * errors / max(misses, 1)
            normal[:, 0] += (by_mix - self._expected[:, 0]).clip(0)
        self._normal, self._gains = normal, _gains(bad, normal)
        tests = bad.shape[1] * len(_FACTORS) * _LOOKS
        self._threshold = math.log(tests * max(1, self.spec.false_alarm_seconds / DAY))

    def scores(self) -> Floats:
        young = self._gains[~self.days.is_settled]
        scores: Floats = (young.max(axis=(0, 2), initial=0) / self._threshold).round(6)
        return scores

    def alarms(self) -> Iterator[tuple[Alarm, _Run]]:
        is_crossed = (_path(self._gains) >= self._threshold).any(axis=(0, 2))
        for number in np.flatnonzero(is_crossed).tolist():
            start = 0
            while run := self._next_run(number, start):
                yield self._alarm(number, run), run
                start = run.last + 1 if run.has_recovered else len(self.days)

    def _next_run(self, number: int, start: int) -> _Run | None:
        bad, normal, gains = (
            self.seen.bad[:, number],
            self._normal[:, number],
            self._gains[:, number],
        )
        crossed = np.flatnonzero((_path(gains[start:]) >= self._threshold).any(axis=1))
        if not len(crossed):
            return None
        last = crossing = start + crossed.item(0)
        # The run begins with the latest day from which on the evidence suffices.
        backward = gains[crossing::-1].cumsum(axis=0).max(axis=1)
        first, recovery = crossing - int((backward >= self._threshold - 1e-9).argmax()), 0.0
        for day in range(crossing + 1, len(bad)):
            factor = np.clip(bad[first : last + 1].sum() / normal[first : last + 1].sum(), 1.1, 2)
            recovery = max(0, recovery + normal[day] * (factor - 1) - bad[day] * math.log(factor))
            if not recovery and bad[day] > normal[day]:
                last = day
            elif recovery >= _RECOVERY:
                return _Run(first, crossing, last, has_recovered=True)
        return _Run(first, crossing, last, has_recovered=False)

    def _alarm(self, number: int, run: _Run) -> Alarm:
        rows, settled_at = slice(run.first, run.last + 1), self.baseline.settled_at
        bad, n = self.seen.bad[rows, number].sum(), self.seen.n[rows, number]
        expected = (self.profile.rate_at(self._ages[rows])[:, number] * n).sum()
        beyond_weekend = _gains(bad, _WEEKEND_FACTOR * self._normal[rows, number].sum()).max()
        is_grave = len(settled_at) > 1 and beyond_weekend >= self._threshold
        # No alarm can have come before the baseline that shows it.
        ready = settled_at[1 if is_grave else -1 if self.baseline.is_complete else 0]
        earlier = self._gains[run.first : run.crossing, number].sum(axis=0)
        detected = max(self._detected(number, run.crossing, earlier), float(ready))
        cleared = max(detected, self._detected(number, run.last, 0 * earlier)) + _ACTIVE_SECONDS
        is_over, signal = run.has_recovered and cleared <= self.days.now, self.signal(number)
        return Alarm(
            signal=signal.kind,
            class_name=signal.class_name,
            segment=signal.segment,
            onset=self.days.starts.item(run.first),
            until=self.days.ends.item(run.last),
            detected=detected,
            cleared=cleared if is_over else None,
            ending="recovered" if is_over else None,
            provisional=not (self.baseline.is_complete or is_grave),
            expected=round(float(expected / n.sum()), 9),
            observed=round(float(bad / n.sum()), 9),
            count=round(float(bad), 3),
            events=round(float(n.sum()), 3),
            cause=self._cause(signal, rows) if self.by_age else None,
        )

    def _detected(self, number: int, day: int, earlier: Floats) -> float:
        """Return by when a day's labels had shown the alarm, given the evidence of earlier days."""
        days = self.days
        latest = min(days.settled_at.item(day), days.now)
        if self.by_age is None:
            return latest
        # By each of these times, all of the day's predictions have had an age's labels.
        times, seen = days.ends[day] + AGES, self.by_age(day)
        ages, predictions = days.ages(times - days.starts[day]), days.predictions[[day] * len(AGES)]
        _, normal = self.profile.expect(seen, predictions, ages, np.zeros(len(AGES), np.bool_))
        gains = earlier + _gains(seen.bad[:, number], normal[:, number])
        return float(times.min(where=gains.max(axis=1) >= self._threshold, initial=latest))

    def _cause(self, signal: Signal, rows: slice) -> tuple[str, str] | None:
        excess = (self.seen.bad[rows] - self._expected[rows]).sum(axis=0).clip(0)
        sides = excess[MISS], excess[FALSE_POSITIVE]
        truth, prediction = (self.baseline.classes[side.argmax()] for side in sides)
        is_clear = all(side.max() > _CAUSE_SHARE * side.sum() for side in sides)
        own = prediction if signal.kind == "false_positive" else truth
        is_its_own = truth != prediction and signal.class_name in (None, own)
        return (truth, prediction) if is_clear and is_its_own else None


def _gains(bad: Floats, normal: Floats) -> Floats:
    """Return the log-likelihood ratio of each of the `_FACTORS`, along a new last axis."""
    gains: Floats = np.multiply.outer(bad, np.log(_FACTORS))
    gains -= np.multiply.outer(normal, _FACTORS - 1)
    return gains


def _path(gains: Floats) -> Floats:
    """Return a CUSUM's level after each day: the sum of the gains, less its lowest point."""
    sums: Floats = gains.cumsum(axis=0)
    sums -= np.minimum(np.minimum.accumulate(sums), 0)
    return sums
