"""Does `streameval explain` name the cause that was put into simulated events, and only that?"""

import json
import subprocess
import sys
from statistics import mean

import numpy as np
from click.testing import CliRunner

from benchmarks.sizes import first_seed, sized
from streameval.cli.main import commands

START, DAY = 1_750_032_000, 86_400
#: The events span three days, and the incident is the last quarter of them.
SINCE = START + 9 * DAY // 4
#: For each kind of cause, the field, op and value of its conditions.
CAUSES = {
    "a value": {("country", "=", "c3")},
    "a pair of fields": {("os", "=", "android"), ("app_version", "=", "4.2.1")},
    "a range": {("amount", ">", 800)},
    "a new value": {("app_version", "=", "4.3.0")},
    "a field gone missing": {("x1", "missing", None)},
    "a hard slice that grew": {("channel", "=", "phone")},
}
NO_CAUSES = ("no change", "worse everywhere", "a daily cycle", "a shift in the mix of classes")


def simulate(kind, seed, size=8_000):
    """Give the columns of events with 30 fields beside the labels and the time.

    Calls and one class are always harder, `x0` goes with the class, and six fields are decoys.
    """
    random = np.random.default_rng([seed, [*CAUSES, *NO_CAUSES].index(kind)])
    time = np.linspace(START, START + 3 * DAY, size, endpoint=False).astype(int)
    during, hour = time >= SINCE, time % DAY // 3600

    def chance(share):
        return random.random(size) < share

    is_rare = chance(np.where(during & (kind == "a shift in the mix of classes"), 0.5, 0.15))
    truth = np.where(is_rare, 2, random.integers(2, size=size))
    is_call = chance(np.where(during & (kind == "a hard slice that grew"), 0.25, 0.05))
    fields = {
        "os": random.choice(["android", "ios", "web"], size, p=[0.3, 0.4, 0.3]),
        "app_version": random.choice(["4.1.0", "4.2.0", "4.2.1"], size, p=[0.3, 0.5, 0.2]),
        "country": np.char.add("c", random.integers(15, size=size).astype(str)),
        "channel": np.where(is_call, "phone", random.choice(["app", "shop"], size)),
        "amount": random.uniform(0, 900, size).round(2),
        **{f"x{n}": (random.normal(size=size) + truth * (n == 0)).round(3) for n in range(10)},
        **{f"k{n}": np.char.add("v", random.zipf(1.5 + n / 4, size).astype(str)) for n in range(9)},
    }
    broken = {
        "a value": fields["country"] == "c3",
        "a pair of fields": (fields["os"] == "android") & (fields["app_version"] == "4.2.1"),
        "a range": fields["amount"] > 800,
        "a new value": chance(0.06),
        "a field gone missing": chance(0.06),
    }.get(kind, False) & during
    if kind == "a new value":
        fields["app_version"][broken] = "4.3.0"
    if kind == "a field gone missing":
        fields["x1"] = np.where(broken, None, fields["x1"])
    rate = 0.03 + 0.1 * is_rare + 0.2 * is_call
    if kind == "worse everywhere":
        rate = np.where(during, 2.5 * rate if seed % 2 else rate + 0.1, rate)
    if kind == "a daily cycle":
        rate = rate * (1 - 0.7 * np.cos(2 * np.pi * (hour - 3) / 24))
    is_wrong = chance(np.where(broken, 0.4, rate))
    prediction = (truth + is_wrong * random.integers(1, 3, size)) % 3
    decoys = {
        "request": np.char.add("r", random.permutation(size).astype(str)),
        "n": np.arange(size),
        "h": hour,
        "logged": time.astype("datetime64[s]").astype(str),
        "confidence": (random.uniform(0.6, 1, size) - 0.25 * is_wrong).round(3),
        "decision": np.array(["allow", "review", "block"])[prediction],
    }
    return {"ts": time, "y_true": truth, "y_pred": prediction, **fields, **decoys}


def write(columns, path):
    """Write columns as CSV or as JSON Lines."""
    with path.open("w") as file:
        file.write(",".join(columns) + "\n" if path.suffix == ".csv" else "")
        for start in range(0, len(columns["y_true"]), 50_000):
            parts = (each[start : start + 50_000].tolist() for each in columns.values())
            for row in zip(*parts, strict=True):
                if path.suffix == ".csv":
                    file.write(",".join(map(str, row)).replace("None", "") + "\n")
                else:
                    file.write(json.dumps(dict(zip(columns, row, strict=True))) + "\n")
    return path


def explained(path, *flags):
    line = ["explain", path, "--format", "json", *flags]
    result = CliRunner().invoke(commands, [*map(str, line)], catch_exceptions=False)
    return json.loads(result.stdout)


def comes_first(kind, report):
    """Tell whether the first cause has just the right conditions. A bound may be 3% off."""
    found = report["causes"][0]["conditions"] if report["causes"] else []
    return CAUSES[kind] == {
        (field, op, 800 if op == ">" and abs(value - 800) <= 24 else value)
        for field, op, value in map(dict.values, found)
    }


def _time_and_memory(path):
    """Run the command in a process of its own, and give its CPU seconds, its MiB and its report."""
    script = (
        "import atexit, re, sys, time; from streameval.cli.main import main; atexit.register("
        "lambda: print(time.process_time(), re.search(r'VmHWM:\\s*(\\d+)', "
        "open('/proc/self/status').read())[1], file=sys.stderr)); main()"
    )
    line = [sys.executable, "-c", script, "explain", path, f"--since={SINCE}", "--format=json"]
    done = subprocess.run(line, capture_output=True, check=True, text=True)
    seconds, kibibytes = map(float, done.stderr.split()[-2:])
    return seconds, kibibytes / 1024, json.loads(done.stdout)


def quality(bench):
    seeds, path = (
        range(first_seed(1000), first_seed(1000) + sized(50, 1)),
        bench.directory / "a.csv",
    )
    for kind in (*CAUSES, *NO_CAUSES):
        reports = [explained(write(simulate(kind, s), path), "--since", SINCE) for s in seeds]
        if kind in CAUSES:
            first = 100 * mean(comes_first(kind, report) for report in reports)
            bench.row(f"{kind.capitalize()}: comes first", first, "% of runs", at_least=90)
        invented = 100 * mean(len(report["causes"]) > (kind in CAUSES) for report in reports)
        title = "... and a second cause" if kind in CAUSES else f"{kind.capitalize()}: a cause"
        bench.row(f"{title} is invented", invented, "% of runs", at_most=5)


def speed(bench):
    columns = simulate("a pair of fields", first_seed(1000), sized(1_000_000, 20_000))
    for name, ending in (("CSV", "csv"), ("JSON Lines", "jsonl")):
        seconds, memory, report = _time_and_memory(write(columns, bench.directory / f"a.{ending}"))
        assert comes_first("a pair of fields", report)
        bench.row(f"A million rows of {name}: CPU time", seconds, "s", at_most=30)
        bench.row("... peak memory", memory, "MiB", at_most=1024)


def run(bench):
    quality(bench)
    speed(bench)
