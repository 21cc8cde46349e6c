"""Alarms on simulated days whose labels come in nightly batches, days or weeks late."""

import logging
from statistics import median

from benchmarks.sizes import sized
from tests.join.days import DELAYS, SETTINGS, live, simulate
from tests.join.rig import DAY, JoinRig

SEEDS, DAYS, BAD_DAY = range(100, 100 + sized(10, 1)), 60, 33


def pages(stream):
    """By onset, when the model first had an alarm that pages."""
    rig, first = JoinRig(**SETTINGS), {}
    for now in live(rig, stream):
        for alarm in rig.snapshot(now).models["m"].drift.active:
            if not alarm.provisional:
                first.setdefault(alarm.onset, now)
    return first


def run(bench):
    logging.disable(logging.WARNING)
    for delays in list(DELAYS)[: sized(len(DELAYS), 1)]:
        healthy = [simulate(delays, seed=seed, labelled=1 - seed % 2 / 2) for seed in SEEDS]
        a_month = sum(len(pages(stream)) for stream in healthy) * 30 / DAYS / len(SEEDS)
        bench.row(f"{delays.capitalize()}: false pages", a_month, "a month", at_most=1)
        waits = []
        for stream in (simulate(delays, errors={BAD_DAY: 0.36}, seed=seed) for seed in SEEDS):
            if paged_at := pages(stream).get(stream.day(BAD_DAY)):
                waits.append((paged_at - stream.day(BAD_DAY + 1)) / DAY)
        share = 100 * len(waits) / len(SEEDS)
        bench.row("... a bad day pages, and is the onset", share, "% of runs", at_least=100)
        bench.seeded("... so long after its end", median(waits), "days")
    logging.disable(logging.NOTSET)
