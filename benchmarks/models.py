"""What many models and segment values cost `evaluate`, in CPU time of the whole process."""

import resource
import subprocess
import sys
from functools import partial

import numpy as np

from benchmarks.bench import in_turn, median_ratio
from benchmarks.sizes import sized
from tests.golden import ROOT

REFERENCE = "c954aab"
ROWS, DAY, START = sized(500_000, 500), 86_400, 1_790_000_000
SEGMENT, JSON = ("--segment", "region"), ("--format", "json")


def write(directory, rows, models, values):
    """Simulated rows over a day, of ten classes and 90% right."""
    random = np.random.default_rng(0)
    truth = random.integers(0, 10, rows)
    prediction = np.where(random.random(rows) < 0.9, truth, random.integers(0, 10, rows))
    times = START + DAY * np.sort(random.random(rows))
    model, region = random.integers(0, models, rows), random.integers(0, values, rows)
    columns = (column.tolist() for column in (times, model, region, truth, prediction))
    path = directory / f"{rows}-{models}-{values}.csv"
    with path.open("w") as file:
        file.write("timestamp,model,region,y_true,y_pred\n")
        file.writelines(map("{:.3f},m{},r{},c{},c{}\n".format, *columns))
    return path


def program_of(commit, directory):
    """The command that runs a commit's source, with this environment's libraries."""
    (folder := directory / commit).mkdir(exist_ok=True)
    archive = subprocess.check_output(["git", "archive", commit, "streameval"], cwd=ROOT)
    subprocess.run(["tar", "-x"], input=archive, cwd=folder, check=True)
    subprocess.run([sys.executable, "-m", "compileall", "-q", folder], check=True)
    return ["env", f"PYTHONPATH={folder}", sys.executable, "-P", "-m", "streameval"]


def cpu_seconds(program, path, *flags):
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    done = subprocess.run(
        [*program, "evaluate", path, *flags], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
    )
    assert done.returncode == 0, done.stderr.decode()
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def run(bench):
    file, old = partial(write, bench.directory), program_of(REFERENCE, bench.directory)
    one, many = file(ROWS, 1, 100), file(ROWS, 100, 100)

    def ours(path, *flags):
        return partial(cpu_seconds, bench.program, path, *flags)

    seconds = in_turn(
        5,
        many=ours(many),
        reference=partial(cpu_seconds, old, one),
        no_drift=ours(many, "--no-drift"),
        segment=ours(many, *SEGMENT),
        models=ours(file(ROWS, 10, 100), *SEGMENT),
        rows=ours(file(ROWS // 10, 100, 100), *SEGMENT),
        values=ours(file(ROWS, 100, 10), *SEGMENT),
        many_json=ours(many, *JSON),
        reference_json=partial(cpu_seconds, old, one, *JSON),
        segment_json=ours(many, *SEGMENT, *JSON),
    )
    for measure, name, reference, target in (
        (f"100 models, against {REFERENCE} on one model", "many", "reference", 3),
        ("... with `--no-drift`", "no_drift", "reference", 3),
        ("... as JSON", "many_json", "reference_json", 3),
        ("... with a segment of 100 values", "segment", "reference", 8),
        ("... with that segment, as JSON", "segment_json", "reference_json", 8),
        ("Ten times the models: 100 against 10", "segment", "models", 10),
        ("Ten times the segment values: 100 against 10", "segment", "values", 10),
        ("Ten times the rows: 500,000 against 50,000", "segment", "rows", 10),
    ):
        bench.ratio(measure, median_ratio(seconds[name], seconds[reference]), at_most=target)
