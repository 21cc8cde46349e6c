"""Challengers and new versions: wrong verdicts, and the events that a right one takes."""

from statistics import mean, median

import numpy as np

from benchmarks import scenarios as s
from benchmarks.sizes import first_seed, sized
from streameval import Evaluator
from streameval.releases.evidence import radius
from streameval.releases.unpaired import by_step
from tests.releases import simulation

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


def guarded(bench, name, share):
    def runs(scenario):
        seeds = range(FIRST, FIRST + sized(400))
        return [simulation.Release(seed, scenario, share).verdicts() for seed in seeds]

    def delay(found, *wanted):
        return float(median(simulation.events_to(verdicts, *wanted) for verdicts in found))

    for title, scenario in simulation.LOSSES.items():
        found = runs(scenario)
        promoted = 100 * mean("better" in verdicts for verdicts in found)
        bench.row(f"{name}, {title}: ever `better`", promoted, "% of runs", at_most=0)
        bench.seeded("... to `mixed` or `worse`", delay(found, "mixed", "worse"), "events")
    for title, scenario in simulation.GAINS.items():
        events, most = delay(runs(scenario), "better"), round(1.3 * scenario.events)
        bench.seeded(f"{name}, {title}: to `better`", events, "events", at_most=most)
    wrong = 100 * mean(set(verdicts) != {"undecided"} for verdicts in runs(simulation.EQUAL))
    bench.row(f"{name}, equal recalls: any verdict", wrong, "% of runs", at_most=5)


def by_cost(bench, name, share):
    looks = np.unique(np.geomspace(1, 800, 50).astype(int)) - 1

    def runs(scenario, amounts, seeds=400):
        for seed in range(FIRST, FIRST + sized(seeds)):
            yield simulation.verdicts_by_cost(seed, scenario, share, amounts, looks)

    lognormal, pareto = simulation.AMOUNTS.values()
    for title, found in (
        ("equal models, Pareto amounts", runs(simulation.EQUAL, pareto)),
        ("other mistakes of equal cost, log-normal amounts", runs(simulation.TRADED, lognormal)),
    ):
        wrong = 100 * mean(set(verdicts) != {"undecided"} for verdicts in found)
        bench.row(f"{name} by cost, {title}: any verdict", wrong, "% of runs", at_most=5)
    if share == 0.05:  # So small a canary takes more events than a run has.
        return
    found = runs(simulation.HALVED, pareto, seeds=100)
    events = (looks[v.index("better")] + 1 if "better" in v else np.inf for v in found)
    bench.seeded("... half the cost: to `better`", simulation.STEP * median(events), "events")


def run(bench):
    for name, share in (("Paired", None), ("A canary at 50%", 0.5)):
        guarded(bench, name, share)
    for name, share in (("Paired", None), ("A canary at 50%", 0.5), ("A canary at 5%", 0.05)):
        by_cost(bench, name, share)
    random = np.random.default_rng(FIRST)
    for share, targets in TARGETS.items():
        name = "Paired" if share is None else f"A canary at {share:.0%}"
        wrong = mean(bool(first_verdict(random, share, 0)[1]) for _ in range(RUNS))
        title = f"{name}, by accuracy alone, equal models: a verdict within a million events"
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
