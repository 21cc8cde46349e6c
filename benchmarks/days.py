"""Simulated days of traffic, in steps of 10 seconds, to judge baselines by the hour."""

import copy
from dataclasses import dataclass, field, replace
from statistics import median

import numpy as np
from river.drift import ADWIN

from benchmarks import scenarios as s
from benchmarks.sizes import sized
from streameval import Evaluator

DAY, HOUR = 86_400, 3600
ZIPF = 1 / np.arange(1, 101) / (1 / np.arange(1, 101)).sum()


@dataclass(frozen=True)
class Traffic:
    """Each rate may be a function of the times. Errors are spread evenly over the classes."""

    errors: object = 0.05
    #: With it, a step has 20 to 180 events, and 2 points more or fewer errors.
    cycle: bool = False
    #: For a model of two classes: the share of the positive predictions.
    positives: object = None
    mean_confidence: float | None = None
    abstentions: float = 0
    #: By value of the segment `region`, the errors that it has more. None for no segment.
    regions: dict | None = None
    #: With it, the events of a value in one step err together.
    correlation: float = 0
    #: Columns that are given a constant.
    frozen: dict = field(default_factory=dict)

    def draw(self, random, start, seconds):
        """The arguments of `update_many`."""
        steps = np.arange(start, start + seconds, 10.0)
        sizes = random.poisson(100 + 80 * wave(steps)) if self.cycle else np.full(len(steps), 100)

        def by_event(rate):
            return np.repeat(rate(steps) if callable(rate) else np.full(len(steps), rate), sizes)

        time, columns = steps.repeat(sizes), {}
        errors = by_event(self.errors) - self.cycle * 0.02 * by_event(wave)
        if self.regions is not None:
            region = ZIPF.cumsum().searchsorted(random.random(len(time)))
            errors = errors + np.array([self.regions.get(n, 0) for n in range(100)])[region]
            if self.correlation:
                groups = np.arange(len(steps)).repeat(sizes) * 100 + region
                _, first, which = np.unique(groups, return_index=True, return_inverse=True)
                size = 1 / self.correlation - 1
                errors = random.beta(size * errors[first], size * (1 - errors[first]))[which]
            columns["segments"] = {"region": region}
        is_wrong = random.random(len(time)) < errors
        if self.positives is None:
            prediction = random.integers(0, 10, len(time))
            truth = (prediction + is_wrong * random.integers(1, 10, len(time))) % 10
        else:
            prediction = (random.random(len(time)) < by_event(self.positives)).astype(int)
            truth = prediction ^ is_wrong
        if mean := self.mean_confidence:
            columns["confidence"] = random.random(len(time)) ** ((1 - mean) / mean)
        if self.abstentions:
            prediction = np.where(random.random(len(time)) < self.abstentions, np.nan, prediction)
        columns |= {"y_true": truth, "y_pred": prediction, "time": time}
        return columns | {name: np.full(len(time), value) for name, value in self.frozen.items()}

    def but(self, **changes):
        return replace(self, **changes)


def wave(times):
    return np.sin(2 * np.pi * times / DAY)


def watched(traffic, seed, seconds, **settings):
    """An evaluator that has seen so much of the traffic, from a random hour on; and the end."""
    random = np.random.default_rng(seed)
    segments = () if traffic.regions is None else "region"
    evaluator, start = Evaluator([], segments=segments, **settings), random.integers(24) * HOUR
    feed(evaluator, traffic, random, start, seconds)
    return evaluator, start + seconds


def feed(evaluator, traffic, random, start, seconds):
    for at in range(start, start + seconds, DAY):
        evaluator.update_many(**traffic.draw(random, at, min(DAY, start + seconds - at)))


def of_segments(evaluator):
    found = [alarm for each in evaluator.segment_alarms("region").values() for alarm in each]
    return sorted(found, key=lambda alarm: alarm.detected)


def pages(traffic, seed, learned, days, kinds, **settings):
    """For each kind of alarm: how many pages so many days give, after those that are learned."""
    evaluator, start = watched(traffic, seed, learned * DAY, **settings)
    random, found = np.random.default_rng([seed, 1]), [set() for _ in kinds]
    for day in range(days):  # day by day, since only the last hundred alarms are kept
        feed(evaluator, traffic, random, start + day * DAY, DAY)
        for each, kind in zip(found, kinds, strict=True):
            each.update(time for time in s.pages(kind(evaluator)) if time >= start)
    return np.array(list(map(len, found)))


def changes(traffic, seeds, learned, trials, **settings):
    """Evaluators that have learned the traffic, each with the time now, spread over a day."""
    found = []
    for seed in seeds:
        evaluator, now = watched(traffic, seed, learned, **settings)
        random, gap = np.random.default_rng([seed, 2]), DAY // trials if traffic.cycle else 600
        for _ in range(trials):
            feed(evaluator, traffic, random, now, gap)
            found.append((copy.deepcopy(evaluator), now := now + gap, [seed, now]))
    return found


def delays(starts, before, after, kind, series, most=40_000):
    """The median events to the first alarm after a change: ours, and ADWIN's on one series."""
    ours, theirs = [], []
    for evaluator, now, seed in starts:
        evaluator, random = copy.deepcopy(evaluator), np.random.default_rng(seed)
        events = after.draw(random, now, most // 10)
        evaluator.update_many(**events)
        first = min(
            (each.detected for each in kind(evaluator) if each.detected >= now), default=None
        )
        ours.append(np.inf if first is None else events["time"].searchsorted(first, "right"))
        earlier = series(before.draw(random, now - 2000, 2000))
        found = adwin(np.append(earlier, series(events)))
        theirs.append(s.delay(found, len(earlier)) * len(events["time"]) / len(series(events)))
    return median(ours), median(theirs)


def adwin(values):
    detector, found = ADWIN(), []
    for number, value in enumerate(values.astype(float).tolist(), 1):
        detector.update(value)
        if detector.drift_detected:
            found.append(number)
    return found


def adwin_pages(traffic, seed, series):
    """In a month, scaled up from two days."""
    seconds = sized(2 * DAY)
    events = traffic.draw(np.random.default_rng(seed), 0, seconds)
    return len(adwin(series(events))) * 30 * DAY / seconds
