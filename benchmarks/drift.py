"""The drift detector on simulated changes, beside river's ADWIN and a fixed threshold."""

from statistics import mean, median

import numpy as np

from benchmarks import scenarios as s
from benchmarks.days import adwin
from benchmarks.sizes import first_seed, sized
from streameval import Evaluator

FIRST = first_seed(1000)
SEEDS = range(FIRST, FIRST + sized(100))
RIVAL_SEEDS = SEEDS[:20]
COLUMNS = ("ADWIN", "Threshold")


def threshold(wrong):
    """Pages when the accuracy of the last 1,000 events goes two points under the baseline's."""
    sums = np.cumsum(wrong)[s.STEP - 1 :: s.STEP]
    over = (sums[10:] - sums[:-10]) / (10 * s.STEP) > wrong[: s.BASELINE].mean() + 0.02
    starts = (np.flatnonzero(over[1:] & ~over[:-1]) + 12) * s.STEP
    return starts[starts > s.BASELINE].tolist()


def rivals(make, measure, seeds=RIVAL_SEEDS):
    streams = [np.not_equal(*make(seed)) for seed in seeds]
    return [measure([rival(wrong) for wrong in streams]) for rival in (adwin, threshold)]


def median_delay(runs):
    return median(map(s.delay, runs))


def paged(runs):
    return 100 * mean(s.delay(run) < np.inf for run in runs)


def compare(bench, title, make, measure, unit, at_most, seeds=SEEDS):
    runs = [s.alarms(make(seed)) for seed in seeds]
    ours = measure([[alarm.detected for alarm in run] for run in runs])
    add = bench.seeded if measure is median_delay else bench.row
    add(title, ours, unit, at_most=at_most, beside=rivals(make, measure))
    return runs


def false_pages(bench):
    def healthy(seed):
        return s.stream(seed, (sized(1_000_000, 50_000),))

    ours = mean(len(s.pages(s.alarms(healthy(seed)))) for seed in SEEDS)
    theirs = rivals(healthy, lambda runs: mean(map(len, runs)), SEEDS[:2])
    bench.row("No change: false pages", ours, "per million", at_most=0.05, beside=theirs)


def changes(bench):
    onsets = []
    for before, after, target in ((0.05, 0.1, 800), (0.05, 0.07, 4000), (0.2, 0.3, 700)):
        title = f"Errors {before:.0%} to {after:.0%}: delay"
        make = lambda seed: s.step_change(seed, before, after)  # noqa: B023, E731
        runs = compare(bench, title, make, median_delay, "events", target)
        onsets = onsets or [abs(s.first_after(run).onset - s.CHANGE) // s.STEP for run in runs]
    bench.row("A step change: onset off by", median(onsets), "steps", at_most=2)
    title = "A class with 2% of the traffic, recall 90% to 50%: delay"
    firsts = map(s.first_after, compare(bench, title, s.rare_class, median_delay, "events", 2000))
    named = [a is not None and (a.class_name or a.cause[0]) == "0" for a in firsts]
    bench.row("... the right class is named", 100 * mean(named), "% of runs", at_least=95)
    runs = [s.alarms(s.recovery(seed)) for seed in SEEDS]
    for title, share, signals in (
        ("`error`", 1, ("error",)),
        ("a class", 0.1, ("miss", "false_positive")),
    ):
        ends = [a.cleared or np.inf for run in runs for a in run if a.signal in signals]
        events = share * (median(ends) - 40_000)
        measure = f"Errors 10% to 5% again: {title} clears"
        bench.seeded(measure, events, "of its events", at_most=1500)


def harmless(bench):
    for title, make in (
        ("A hard class's share grows", s.harder_mix),
        ("The model gets better", lambda seed: s.step_change(seed, 0.05, 0.02)),
        ("A new class appears", s.new_class),
    ):
        compare(bench, f"{title}: pages", make, paged, "% of runs", 0)
    found = 0
    for seed in SEEDS[:2]:
        random, evaluator = np.random.default_rng(seed), Evaluator([], baseline_events=20_000_000)
        for step in range(60):
            events = s.draw(random, sized(1_000_000), 0.05 if step < 30 else 0.051)
            evaluator.update_many(*events, time=10 * step)
        found += len(evaluator.alarms)
    bench.row("5% to 5.1%, a million events a step: pages", found, at_most=0)


def daily(bench):
    counts = []
    for seed in SEEDS[:10]:  # each starts at another time of day
        evaluator = Evaluator([])
        for events, times in s.daily_cycle(seed, sized(31)):
            evaluator.update_many(*events, time=times)
        counts.append(len(s.pages(evaluator.alarms)))
    two_days = np.concatenate([events for events, _ in s.daily_cycle(FIRST, sized(2))], axis=1)
    theirs = rivals(lambda _: two_days, lambda runs: 15 * len(runs[0]), [FIRST])
    bench.row(
        "A daily cycle: false pages, at worst", max(counts), "in 30 days", at_most=1, beside=theirs
    )


def other_baselines(bench):
    for title, settings in (
        ("A provisional baseline", lambda _: {"baseline_events": 10**6}),
        ("A test set of 5,000", lambda n: {"baseline": s.report_of(s.stream([n, 1], (5000,)))}),
    ):
        runs = [s.alarms(s.step_change(seed, 0.05, 0.1), **settings(seed)) for seed in SEEDS]
        early = mean(any(alarm.detected <= s.CHANGE for alarm in run) for run in runs)
        bench.row(f"{title}: pages before the change", 100 * early, "% of runs")
        bench.row("... errors 5% to 10%: delay", median_delay(map(s.pages, runs)), "events")


def run(bench):
    for part in (false_pages, changes, harmless, daily, other_baselines):
        part(bench)
