"""The default baseline on simulated weeks: false pages, and how soon an incident pages.

Seed N starts on weekday N of 7, at a random hour, and has its weekend in a random time zone.
"""

import copy
from dataclasses import dataclass, replace
from itertools import product
from statistics import mean

import numpy as np

from benchmarks import scenarios as s
from benchmarks.sizes import first_seed, sized
from streameval.counts.indexed import IndexedEvents
from streameval.drift.bank import CusumBank
from streameval.drift.mistakes.baseline import Baseline, ConfusionSteps
from streameval.drift.mistakes.classes import Mistakes
from streameval.drift.spec import DriftSpec

DAY, HOUR, STEP, CLASSES = 86_400, 3600, 10, 4
#: Midnight in UTC at the start of a Monday.
MONDAY = 1_767_571_200
#: An incident is followed for so many events.
_INCIDENT = 6000
_SHARES = np.full(CLASSES, 1 / CLASSES)


@dataclass(frozen=True)
class Weeks:
    """Events that come evenly, of four classes, with 5% errors on weekdays."""

    a_day: int
    weekend_errors: float = 0.05
    #: When the weekend starts, in hours from Monday in UTC.
    weekend: int = 120

    def errors(self, times):
        is_weekend = (times - MONDAY - self.weekend * HOUR) % (7 * DAY) < 2 * DAY
        return np.where(is_weekend, self.weekend_errors, 0.05)

    def events(self, random, start, seconds, errors=None):
        """The arguments of `update_many`."""
        times = start + np.arange(0, seconds, DAY / self.a_day)
        truth, prediction = s.draw(random, len(times), errors or self.errors(times), _SHARES)
        return {"y_true": truth, "y_pred": prediction, "time": times}


class Watch:
    """The part of a default detector that judges mistakes. It is fed whole steps, to save time."""

    def __init__(self):
        baseline = Baseline("", learned=True, complete=False)
        source = Mistakes(DriftSpec(), baseline, list(map(str, range(CLASSES))))
        self._bank = CusumBank(source, source.spec)
        #: The alarms that have paged, each as it last was.
        self.paged = {}

    def add(self, y_true, y_pred, time):
        cuts = np.flatnonzero(np.diff(time // STEP, prepend=-1, append=-1))
        columns = {"truth": y_true, "prediction": y_pred, "right": y_true == y_pred}
        steps = ConfusionSteps.of_pairs(IndexedEvents.of_columns(columns), time, cuts, CLASSES)
        for at in range(0, len(steps), 360):
            part = steps.part(at, at + 360)
            self._bank.add(part, np.ones(len(part)))
        for alarm in self._bank.news:
            if not alarm.provisional:
                self.paged[alarm.signal, alarm.class_name, alarm.detected] = alarm
        self._bank.news.clear()


def pages(alarms):
    """The start of each page. Alarms that page at the same time are one."""
    paging = (replace(a, detected=a.escalated or a.detected) for a in alarms if not a.provisional)
    return s.pages(sorted(paging, key=lambda alarm: alarm.detected))


def delay(watch, traffic, random, now):
    """The events up to the first page, if errors were 15% from now on."""
    watch = copy.deepcopy(watch)
    watch.paged = {}
    for count in range(0, _INCIDENT, 1000):
        seconds = 1000 * DAY / traffic.a_day
        watch.add(**traffic.events(random, now + count / 1000 * seconds, seconds, 0.15))
        if found := [time for time in pages(watch.paged.values()) if time >= now]:
            return (found[0] - now) * traffic.a_day / DAY
    return np.inf


def month(a_day, weekend_errors, seed, days=30, incidents=9):
    """False pages, the share of weekends with one, and the delay on each day from the second."""
    random = np.random.default_rng([seed, a_day, round(1000 * weekend_errors)])
    weekend = int(random.choice([96, 120]) + random.integers(-12, 11))
    traffic, watch, delays = Weeks(a_day, weekend_errors, weekend), Watch(), []
    start = MONDAY + (weekend - 120) * HOUR + seed % 7 * DAY + int(random.integers(24)) * HOUR
    for day in range(days):
        now, before = start + day * DAY, int(random.integers(24)) * HOUR
        if before:
            watch.add(**traffic.events(random, now, before))
        if 1 <= day <= incidents:
            delays.append(delay(watch, traffic, random, now + before))
        watch.add(**traffic.events(random, now + before, DAY - before))
    found = np.array(pages(watch.paged.values())) - MONDAY - weekend * HOUR
    weekends = np.unique(found[found % (7 * DAY) < 2 * DAY] // (7 * DAY))
    return len(found), len(weekends) / max(1, days // 7), delays


def run(bench):
    first = first_seed(3000)
    seeds = range(first, first + sized(50))
    for a_day, errors in product((20_000, 200_000), (0.05, 0.075)):
        months = (month(a_day, errors, seed, sized(30, 3)) for seed in seeds)
        found, weekends, delays = zip(*months, strict=True)
        title = f"{a_day:,} events a day, {errors:.1%} errors at weekends: false pages"
        bench.row(title, mean(found), "a month", at_most=1)
        bench.row("... seeds that page on most weekends", sum(w > 0.5 for w in weekends), at_most=0)
        by_day = np.median(delays, axis=0)
        title = "... 15% errors, delay to a page: on the worst day"
        bench.seeded(title, by_day.max(), "events", at_most=2000)
        by_start = [np.median(delays[day::7], axis=0) for day in range(min(7, len(delays)))]
        title = "... on the worst day after the worst weekday to start on"
        bench.seeded(title, np.max(by_start), "events", at_most=2000)
