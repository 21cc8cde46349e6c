"""`evaluate` against pandas and scikit-learn: whole processes, by the wall clock."""

import json
import os
import subprocess
import sys
import time
from statistics import median

import numpy as np

MILLION = 1_000_000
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
    return time.perf_counter() - start, int(done.stderr.split()[-1]) * unit / MILLION, done.stdout


def ours(bench, path, millions):
    seconds, size, output = measure(*bench.program, "evaluate", path, "--format", "json")
    assert json.loads(output)["models"]["default"]["windows"]["all"]["events"] == millions * MILLION
    return seconds, size


def run(bench):
    path = write(bench.directory / "events.csv", 10)
    rounds = [
        (*ours(bench, path, 10), measure(sys.executable, "-c", USUAL, path)[0]) for _ in range(3)
    ]
    seconds, size, _ = map(median, zip(*rounds, strict=True))
    bench.row("`evaluate`, 10 million CSV rows", seconds, "s")
    share = median(ours / usual for ours, _, usual in rounds)
    bench.row("... of the time of `read_csv` and `classification_report`", share, "x", at_most=0.5)
    bench.row("... peak size", size, "MB", at_most=400)
    larger = ours(bench, write(path, 30), 30)[1]
    bench.row("... more for 30 million", 100 * (larger / size - 1), "%", at_most=5)
    path.unlink()
