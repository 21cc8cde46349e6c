"""Large states, with saving on: memory, series and scrape time against the rule in the docs."""

import time
import urllib.error
import urllib.request
import zlib
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil

from benchmarks import traffic
from benchmarks.bench import cpu_seconds, peak_megabytes
from benchmarks.sizes import sized
from tests.services.program import fetch

MILLION, GIB = 1_000_000, 2**30 / 1e6
IDLE_SECONDS, REQUEST_MB = sized(10, 1), 250
#: Enough for the last step to close, and to be saved.
SETTLING_SECONDS = sized(12, 0)
#: In seconds. Every bucket of the default windows gets events, since that takes the most memory.
AGES = (*range(86_000, 3600, -1440), *range(3600, 300, -60), *range(300, 0, -5))


class Fleet(NamedTuple):
    name: str
    models: int
    classes: int
    events: int
    segments: int = 0
    values: int = 0

    @property
    def flags(self):
        segments = [f"--segment=s{number}" for number in range(self.segments)]
        limits = [f"--max-classes={self.classes}"] * (self.classes > 1000)
        limits += [f"--max-segment-values={self.values}"] * (self.values > 100)
        return [*segments, *limits, *["--score-field=score"] * self.has_scores]

    @property
    def has_scores(self):
        return bool(self.segments) and self.classes == 2

    def traffic(self, count, ages=AGES, seed=0):
        """90% right, and spread evenly over these ages."""
        random, times = np.random.default_rng(seed), round(time.time()) - np.array(ages)
        for first in range(0, count, 10_000):
            truth, guess = random.integers(0, self.classes, (2, 10_000))
            guess = np.where(random.random(10_000) < 0.9, truth, guess)
            columns = {
                "model": random.integers(0, self.models, 10_000),
                "y_true": truth,
                "y_pred": guess,
                "ts": times[(first + np.arange(10_000)) * len(times) // count],
            }
            if self.has_scores:
                columns["score"] = ((guess + random.random(10_000)) / 2).round(5)
            for number in range(self.segments):
                columns[f"s{number}"] = random.integers(0, self.values, 10_000)
            for row in zip(*(column.tolist() for column in columns.values()), strict=True):
                yield traffic.encode(dict(zip(columns, row, strict=True)))

    # The rule of docs/sizing.md, for the default windows and limits on series.

    @property
    def series(self):
        classes, values = self.classes, self.segments * self.values
        if classes > 100:
            by_class = 15 * classes
        else:
            by_class = 4 * (15 * classes + (classes**2 if classes <= 20 else 0)) + 7 * classes
        return self.models * (125 + by_class + 29 * values)

    @property
    def megabytes(self):
        state = 0.6 + 0.0045 * self.classes + 0.035 * self.segments * self.values
        return 200 + 1.3 * self.models * state + 200e-6 * self.series

    @property
    def scrape_seconds(self):
        by_model = 0.015 + 100e-6 * self.segments * self.values
        return 0.1 + 2e-6 * self.series + self.models * by_model


FLEETS = [
    Fleet("100 models of 1,000 classes", 100, 1000, 3 * MILLION),
    Fleet("20 scored models, 8 segments of 100 values", 20, 2, 2 * MILLION, 8, 100),
]
#: Each of these has a report or a page that is far larger than its state.
UNWIELDY = [
    Fleet("10 models, 100 classes, 8 segments of 100 values", 10, 100, MILLION, 8, 100),
    Fleet("100,000 classes", 1, 100_000, MILLION),
    Fleet("100 classes, a segment of 10,000 values", 1, 100, 300_000, 1, 10_000),
]


def download(program, path, encoding="identity", most=None):
    """Read an answer, or its first `most` MB, and keep nothing: the MB, or 0 if it is refused."""
    request = urllib.request.Request(program.url + path, headers={"Accept-Encoding": encoding})
    try:
        with urllib.request.urlopen(request, timeout=60) as answer:
            parts = islice(iter(lambda: answer.read(MILLION), b""), most)
            return sum(map(len, parts)) / MILLION
    except urllib.error.HTTPError as error:
        if error.code != 503:
            raise
        return 0


def scrape(program):
    """As Prometheus asks for it: the seconds, and the series."""
    start = time.perf_counter()
    _, packed = fetch(program.url + "/metrics", headers={"Accept-Encoding": "gzip"})
    seconds = time.perf_counter() - start
    return seconds, zlib.decompress(packed, 31).count(b"\nstreameval_")


def evaluated(program, events):
    return lambda: (
        " ready: " in program.log() and total(program, "evaluated_events_total") >= events
    )


def total(program, name):
    lines = fetch(program.url + "/metrics")[1].split(f"\nstreameval_{name}".encode())[1:]
    return sum(float(line[:200].split(b"\n")[0].split()[-1]) for line in lines)


def fetch_reports(bench, program, fleet, topic):
    """Ask for four reports at once, while events come and are scraped."""
    with ThreadPoolExecutor(4) as pool:
        whole = pool.submit(download, program, "/api/v1/report")
        paths = (f"/api/v1/report?model={number}" for number in range(fleet.models))
        each = [pool.submit(download, program, path, "gzip") for path in paths]
        while not (whole.done() and each[-1].done()):
            bench.fill(topic, fleet.traffic(10_000, [0]))
            time.sleep(2)
            scrape(program)
    assert all(report.result() for report in each)
    whole.result()


def requests(bench, fleet):
    """How far the largest requests lift the resident size. A client leaves after 200 MB."""
    bench.fill(topic := bench.kafka.create(partitions=4), fleet.traffic(fleet.events, AGES[::10]))
    with bench.service(topic, "--state-dir", bench.directory / topic, *fleet.flags) as program:
        program.wait(lambda: " ready: " in program.log(), 900)
        time.sleep(SETTLING_SECONDS)
        before = psutil.Process(program.process.pid).memory_info().rss / MILLION
        # This resets the peak.
        Path(f"/proc/{program.process.pid}/clear_refs").write_text("5")
        page, report = "/page.json?model=0&window=all&class=1", "/api/v1/report?model=0"
        for paths in (["/metrics"], [page], [report] * sized(16, 2)):
            with ThreadPoolExecutor(len(paths)) as pool:
                assert any(list(pool.map(lambda path: download(program, path, most=200), paths)))
        more = peak_megabytes(program) - before
    bench.row(f"{fleet.name}: more memory for requests", more, "MB", at_most=REQUEST_MB)


def measure(bench, fleet):
    topic = bench.kafka.create(partitions=4)
    bench.fill(topic, fleet.traffic(fleet.events))
    state = bench.directory / topic
    with bench.service(topic, "--state-dir", state, *fleet.flags) as program:
        program.wait(evaluated(program, fleet.events), 900)
        changed = []
        for seed in range(1, 4):  # every model changes before each of these
            bench.fill(topic, fleet.traffic(10_000, [0], seed))
            time.sleep(2)
            changed.append(scrape(program))
        seconds, series = max(changed)
        time.sleep(SETTLING_SECONDS)
        scrape(program)
        process = psutil.Process(program.process.pid)
        before = cpu_seconds(process)
        time.sleep(IDLE_SECONDS)
        idle = 100 * (cpu_seconds(process) - before) / IDLE_SECONDS
        unchanged = scrape(program)[0]
        start = time.perf_counter()
        assert fetch(program.url + "/api/v1/report?model=0")[0] == 200
        report = time.perf_counter() - start
        assert total(program, "evaluated_events_total") == fleet.events + 30_000
        fetch_reports(bench, program, fleet, topic)
        assert total(program, "state_budget_exceeded") == 0
        size, counted = peak_megabytes(program), total(program, "state_size_bytes") / MILLION
    bench.row(f"{fleet.name}: peak size", size, "MB", at_most=round(GIB), beside=[fleet.megabytes])
    bench.row("... the state in it", counted, "MB")
    bench.row("... series", series, beside=[fleet.series])
    bench.timed("... a scrape", seconds, "s", at_most=2, beside=[fleet.scrape_seconds])
    bench.row("... a scrape when no event has come", unchanged, "s")
    bench.row("... the report of one model", report, "s")
    bench.timed("... idle", idle, "% of a core", at_most=5)
    shares = size / fleet.megabytes, series / fleet.series, seconds / fleet.scrape_seconds
    bench.row("... the most of what the rule allows", max(shares), "x", at_most=1)


def _sized(fleet):
    return fleet._replace(models=sized(fleet.models, 1), events=sized(fleet.events, 10_000))


def run(bench):
    for fleet in FLEETS:
        measure(bench, _sized(fleet))
    for fleet in UNWIELDY:
        requests(bench, _sized(fleet))


COLUMNS = ("Rule",)
