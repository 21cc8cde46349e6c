"""Alarms over days: false pages, hours, late batches of labels, shifts and segments."""

from operator import attrgetter
from statistics import mean

import numpy as np

from benchmarks import days as d
from benchmarks import scenarios as s
from benchmarks.days import DAY, HOUR, Traffic
from benchmarks.sizes import first_seed, sized
from streameval import Evaluator
from tests.services import data

COLUMNS = ("ADWIN",)
FIRST = first_seed(2000)
ALARMS, SHIFTS = attrgetter("alarms"), attrgetter("shifts")
#: In the Zipf shares, these have 1% and 5% of the events.
SMALL, LARGE = 18, 3


def wrong(events):
    return events["y_true"] != events["y_pred"]


def positive(events):
    return events["y_pred"] == 1


def confidence(events):
    return events["confidence"]


def abstained(events):
    return np.isnan(events["y_pred"])


def month(bench, title, pages, days, rival):
    bench.row(title, pages * 30 / days, "a month", at_most=1, beside=[rival])


def default_settings(bench):
    traffic, kinds = Traffic(mean_confidence=0.86, regions={}), (ALARMS, SHIFTS, d.of_segments)
    found = sum(d.pages(traffic, FIRST + seed, 0, sized(50), kinds) for seed in range(sized(4)))
    title = "No change, default settings, 200 days: pages, shifts and segments included"
    month(bench, title, found.sum(), 200, d.adwin_pages(traffic, FIRST, wrong))
    month(bench, "... shifts alone", found[1], 200, d.adwin_pages(traffic, FIRST, confidence))


def nightly(bench):
    for title, bad in (("one night has 50% errors", [9]), ("all from the fourth on", range(3, 20))):
        found = []
        for seed in range(FIRST, FIRST + sized(20)):
            evaluator, random = Evaluator([]), np.random.default_rng(seed)
            for night in range(bad[0] + 1):
                times = night * DAY + seed % 10 + np.linspace(0, 5, 10_000)
                errors = 0.5 if night in bad else 0.05
                evaluator.update_many(*s.draw(random, 10_000, errors), time=times)
            found.append(s.pages(evaluator.alarms)[:1] >= [bad[0] * DAY])
        title = f"10,000 labels each night, {title}: an alarm within that batch"
        bench.row(title, 100 * mean(found), "% of runs", at_least=100)


def hours(bench):
    traffic = Traffic(cycle=True)
    starts = d.changes(traffic, range(FIRST, FIRST + sized(4)), sized(7) * DAY + HOUR, sized(24))
    for points, target in ((5, 1200), (2, 7500)):
        ours, theirs = d.delays(
            starts, traffic, traffic.but(errors=0.05 + points / 100), ALARMS, wrong
        )
        title = f"A cycle, seven days learned, errors +{points} points: delay"
        bench.seeded(title, ours, "events", at_most=target, beside=[theirs])
    factors = np.random.default_rng(FIRST).normal(1, 0.1, 100)

    def by_day(factor):
        """The cycle's errors times a factor, less what the cycle itself adds."""
        return lambda t: (
            (0.05 - 0.02 * d.wave(t)) * factor((t // DAY).astype(int)) + 0.02 * d.wave(t)
        )

    for title, errors in {
        "nights at 12%, days at 3%": lambda t: (
            np.where(d.wave(t) < -0.5, 0.12, 0.03) + 0.02 * d.wave(t)
        ),
        "weekends 1.5 times worse": by_day(lambda day: np.where(day % 7 >= 5, 1.5, 1)),
        "each day off by a random 10%": by_day(factors.take),
    }.items():
        changed = traffic.but(errors=errors)
        (found,) = d.pages(changed, FIRST, sized(8, 0), sized(30), [ALARMS])
        month(bench, f"... {title}: pages", found, 30, d.adwin_pages(changed, FIRST, wrong))


def shifts(bench):
    scored, rare = Traffic(mean_confidence=0.86, abstentions=0.01), Traffic(positives=0.03)
    faults = (
        ("a constant score", scored, {"frozen": {"confidence": 0.9}}, confidence, 500, 500),
        ("one class of ten", scored, {"frozen": {"y_pred": 1}}, positive, 500, 500),
        ("mean confidence 0.86 to 0.81", scored, {"mean_confidence": 0.81}, confidence, 850, 850),
        ("abstentions 1% to 10%", scored, {"abstentions": 0.1}, abstained, 500, 500),
        ("always negative, from 3% positives", rare, {"positives": 0}, positive, 1100, 1100),
        ("positives 3% to 6%", rare, {"positives": 0.06}, positive, 1800, 2800),
        ("positives 3% to 1.5%", rare, {"positives": 0.015}, positive, 4700, 12_000),
    )
    for cycle in (False, True):
        starts = {}
        for title, usual, change, series, *targets in faults:
            before = usual.but(cycle=cycle)
            if cycle and usual is rare:
                before = before.but(positives=lambda times: 0.03 - 0.01 * d.wave(times))
                after = change["positives"] / 0.03
                change = {"positives": lambda times, b=before, a=after: a * b.positives(times)}
            if usual.positives not in starts:
                seeds = range(FIRST, FIRST + sized(3))
                starts[usual.positives] = d.changes(before, seeds, DAY + 2 * HOUR, sized(8))
            most = max(3000, 4 * targets[cycle])
            ours, theirs = d.delays(
                starts[usual.positives], before, before.but(**change), SHIFTS, series, most
            )
            title = f"A shift{' in a cycle' * cycle}, {title}: delay"
            bench.seeded(title, ours, "events", at_most=targets[cycle], beside=[theirs])


def quiet_shifts(bench):
    traffic = Traffic(cycle=True, positives=lambda times: 0.03 - 0.01 * d.wave(times))
    found = sum(
        d.pages(traffic, FIRST + seed, 0, sized(30), [SHIFTS])[0] for seed in range(sized(4))
    )
    month(
        bench,
        "A cycle in the class mix: shifts",
        found,
        120,
        d.adwin_pages(traffic, FIRST, positive),
    )
    random, evaluator = np.random.default_rng(FIRST), Evaluator([], baseline_events=20_000_000)
    for step in range(60):
        guesses = random.random(sized(1_000_000)) < (0.03 if step < 30 else 0.0309)
        evaluator.add_predictions(guesses.astype(int), time=10 * step)
    bench.row("Positives 3% to 3.09%, a million a step: shifts", len(evaluator.shifts), at_most=0)


def segments(bench):
    usual, seeds = Traffic(regions={SMALL: 0.02}), range(FIRST, FIRST + sized(4))
    faults = (
        ("a 1% segment, 0.93 to 0.47", SMALL, 0.48, 3300, 4400),
        ("a 5% segment, 0.95 to 0.85", LARGE, 0.1, 5700, 10_000),
    )
    for place, (name, learned, settings) in enumerate(
        (("one day", DAY, {}), ("20,000 events", 2000, {"baseline_events": 20_000}))
    ):
        starts = d.changes(
            usual,
            seeds if learned == DAY else range(FIRST, FIRST + sized(16)),
            learned + 600,
            6 if learned == DAY else 2,
            **settings,
        )
        for title, value, more, *targets in faults:
            ours, theirs = d.delays(
                starts,
                usual,
                usual.but(regions=usual.regions | {value: more}),
                lambda evaluator, value=value: evaluator.segment_alarms("region").get(
                    str(value), []
                ),
                lambda events, value=value: wrong(events)[events["segments"]["region"] == value],
            )
            title = f"A baseline of {name}, {title}: delay"
            bench.seeded(title, ours, "events", at_most=targets[place], beside=[theirs])
        named = []
        for evaluator, now, seed in starts[::3]:
            doubled = usual.but(errors=0.1, regions={SMALL: 0.04})
            d.feed(evaluator, doubled, np.random.default_rng(seed), now, 6 * HOUR)
            named.append(
                len({each.segment for each in d.of_segments(evaluator) if each.detected >= now})
            )
        bench.row("... segments named in 6 hours when all errors double", mean(named), at_most=0.5)
    for title, traffic in (
        ("in a cycle", usual.but(cycle=True)),
        ("whose events err together", usual.but(correlation=0.1)),
    ):
        (found,) = d.pages(traffic, FIRST, 0, sized(30), [d.of_segments])
        month(bench, f"Segments {title}: pages", found, 30, d.adwin_pages(traffic, FIRST, wrong))


def census(bench):
    if not data.DATA.exists():
        return
    log = data.columns_of("census_ma_employment")
    guesses = np.array(log["y_pred"], int)

    def found(order):
        evaluator = Evaluator([], drift_step=100)
        evaluator.add_predictions(guesses[order], time=np.arange(1, len(order) + 1))
        return evaluator.shifts

    onsets = [shift.onset for shift in found(np.arange(len(guesses)))]
    nearest = min((abs(onset - 202_700) for onset in onsets), default=np.inf)
    bench.seeded(
        "The census log without its truth: a shift's onset from row 202,700",
        nearest,
        "rows",
        at_most=1000,
    )
    orders = (np.random.default_rng(FIRST + seed).permutation(len(guesses)) for seed in range(5))
    bench.row("... shifts in five shuffles", sum(len(found(order)) for order in orders), at_most=0)


def run(bench):
    for part in (default_settings, nightly, hours, shifts, quiet_shifts, segments, census):
        part(bench)
