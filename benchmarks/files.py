"""`evaluate` against pandas and scikit-learn: whole processes, by the wall clock."""

import json
import os
import subprocess
import sys
import time
from statistics import median

import numpy as np

from benchmarks import models, scenarios
from benchmarks.bench import in_turn, median_ratio
from benchmarks.sizes import sized

MILLION = sized(1_000_000, 1000)
USUAL = """
import sys, pandas, sklearn.metrics
table = pandas.read_csv(sys.argv[1])
print(sklearn.metrics.classification_report(table.y_true, table.y_pred))
"""
# A child's peak size starts at its parent's, so a small process stands between.
METER = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss, file=sys.stderr)
"""


def write(path, millions):
    """Simulated rows. Integer labels, since scikit-learn is far slower on text."""
    random = np.random.default_rng(0)
    truth = random.integers(0, 10, MILLION)
    prediction = np.where(random.random(MILLION) < 0.9, truth, random.integers(0, 10, MILLION))
    pairs = zip(truth.tolist(), prediction.tolist(), strict=True)
    rows = "".join(f"{n},{t},{p}\n" for n, (t, p) in enumerate(pairs))
    with path.open("w") as file:
        file.writelines(["id,y_true,y_pred\n", *[rows] * millions])
    return path


def measure(*command):
    """Seconds, the peak size in MB, and the output."""
    start = time.perf_counter()
    done = subprocess.run([sys.executable, "-c", METER, *command], capture_output=True, check=True)
    unit = 1 if os.uname().sysname == "Darwin" else 1024
    return time.perf_counter() - start, int(done.stderr.split()[-1]) * unit / 1e6, done.stdout


def ours(bench, path, millions):
    seconds, size, output = measure(*bench.program, "evaluate", path, "--format", "json")
    assert json.loads(output)["models"]["default"]["windows"]["all"]["events"] == millions * MILLION
    return seconds, size


def run(bench):
    path = write(bench.directory / "events.csv", 10)
    rounds = [
        (*ours(bench, path, 10), measure(sys.executable, "-c", USUAL, path)[0])
        for _ in range(sized(3, 1))
    ]
    seconds, size, _ = map(median, zip(*rounds, strict=True))
    bench.row("`evaluate`, 10 million CSV rows", seconds, "s")
    share = median(ours / usual for ours, _, usual in rounds)
    bench.ratio("... of the time of `read_csv` and `classification_report`", share, at_most=0.5)
    bench.row("... peak size", size, "MB", at_most=400)
    larger = ours(bench, write(path, 20), 20)[1]
    bench.row("... more for 20 million", 100 * (larger / size - 1), "%", at_most=5)
    path.unlink()
    _thin_steps(bench)


def _thin_steps(bench):
    """Drift has the most to do for each event when there are many classes and few events."""
    path, count = bench.directory / "thin.csv", sized(models.DAY)
    truth, guess = scenarios.stream(0, (count, 0.05, np.full(1000, 0.001)))
    rows = np.column_stack([truth, guess, models.START + np.arange(count)])
    np.savetxt(path, rows, "%d", ",", header="y_true,y_pred,ts", comments="")
    seconds = in_turn(
        3,
        alarms=lambda: models.cpu_seconds(bench.program, path),
        none=lambda: models.cpu_seconds(bench.program, path, "--no-drift"),
    )
    measure = "1,000 classes, a row a second for a day: CPU time against no alarms"
    bench.ratio(measure, median_ratio(seconds["alarms"], seconds["none"]), at_most=2)
