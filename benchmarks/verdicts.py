"""Challengers and new versions: wrong verdicts, and the events that a right one takes."""

from statistics import mean, median

import numpy as np

from benchmarks import scenarios as s
from benchmarks.sizes import first_seed, sized
from streameval import Evaluator
from streameval.releases.evidence import radius
from streameval.releases.unpaired import by_step

FIRST = first_seed(2000)
STEP, STEPS, RUNS = 100, 10_000, sized(4000)
#: By the challenger's share of the traffic: the delays of +1 and +3 points, and a quarter more.
TARGETS = {None: (7175, 1012), 0.5: (31_375, 4000), 0.05: (182_500, 22_625)}


def first_verdict(random, share, gain):
    """After how many events the interval first leaves 0, and on which side."""
    if share is None:
        differing = random.binomial(STEP, 0.08, STEPS)
        total, variance = 2 * random.binomial(differing, 0.5 + gain / 0.16) - differing, differing
    else:
        size = random.binomial(STEP, share, STEPS)
        has_both = size > 0
        sides = (
            np.array([n, n, random.binomial(n, errors), n], float)
            for n, errors in ((STEP - size, 0.1), (size + ~has_both, 0.1 - gain))
        )
        total, variance, _ = (each * has_both for each in by_step(*sides))
    total = total.cumsum()
    is_decided = abs(total) > radius(variance.cumsum(), 0.95)
    step = is_decided.argmax()
    return (STEP * (step + 1), np.sign(total[step])) if is_decided[step] else (np.inf, 0)


def release(seed, errors, events, new=2):
    """The new version's alarms, after 20,000 events of the old one with 5% errors."""
    random, evaluator = np.random.default_rng(seed), Evaluator([], baseline_events=20_000)
    for version, start, size, rate in ((1, 0, 21_000, 0.05), (new, 21_000, events, errors)):
        times = (start + np.arange(size)) / 10
        evaluator.update_many(*s.draw(random, size, rate), time=times, version=version)
    return [10 * alarm.detected - 21_000 + 1 for alarm in evaluator.version(new).alarms]


def run(bench):
    random = np.random.default_rng(FIRST)
    for share, targets in TARGETS.items():
        name = "Paired" if share is None else f"A canary at {share:.0%}"
        wrong = mean(bool(first_verdict(random, share, 0)[1]) for _ in range(RUNS))
        title = f"{name}, equal models: a verdict within a million events"
        bench.row(title, 100 * float(wrong), "% of runs", at_most=5)
        for points, target in zip((1, 3), targets, strict=True):
            found = (first_verdict(random, share, points / 100) for _ in range(RUNS // 10))
            delay = median(events if side > 0 else np.inf for events, side in found)
            bench.seeded(f"... +{points} points: delay", delay, "events", at_most=target)
    seeds = range(FIRST, FIRST + sized(100))
    delays = [min(release(seed, 0.15, 3000), default=np.inf) for seed in seeds]
    bench.row("A release from 5% to 15% errors: delay", median(delays), "events")
    bench.seeded("... at worst", max(delays), "events", at_most=1000)
    alarmed = [seed for seed in seeds if release(seed, 0.05, 20_000)]
    bench.row("An equal release: an alarm within 20,000 events", len(alarmed), "% of runs")
    added = [seed for seed in alarmed if not release(seed, 0.05, 20_000, new=1)]
    bench.row(
        "... where the same events raise none without a release", len(added), "% of runs", at_most=0
    )
