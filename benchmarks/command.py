"""Print the tables of docs/benchmarks.md. Exit with 1 on a regression or a broken promise."""

import argparse
import importlib
import re
import sys
import time
import traceback
from pathlib import Path

import psutil

from benchmarks import sizes
from benchmarks.bench import Bench
from benchmarks.results import Record, full_names, header

PAGE = Path(__file__).parents[1] / "docs" / "benchmarks.md"
GROUPS = {
    "core": ("models", "payloads", "fleet", "trickle", "latency", "memory"),
    "rest": (
        "jvm",
        "speed",
        "files",
        "join",
        "tallies",
        "library",
        "compression",
        "sizing",
        "probes",
    ),
    "alarms": ("drift", "verdicts", "incidents", "weeks", "late", "explain", "sampling"),
}
SECTIONS = (*GROUPS["core"], *GROUPS["rest"], *GROUPS["alarms"], "release")


def machine():
    name = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.M)
    return f"{name[1] if name else 'an unnamed processor'}, {psutil.cpu_count()} cores"


def _measure(bench, section, module):
    print(f"\n## {section}\n\n{header(getattr(module, 'COLUMNS', ()))}", flush=True)
    bench.rows, start = [], time.monotonic()
    module.run(bench)
    print(f"\n{section} took {time.monotonic() - start:.0f} s", flush=True)
    return bench.rows


def _failures(bench, section, record, is_recording):
    """Run one section, and give a sentence for each row that fails."""
    module = importlib.import_module(f"benchmarks.{section}")
    rows = _measure(bench, section, module)
    named = dict(zip(full_names(row.measure for row in rows), rows, strict=True))
    if sizes.IS_TINY:
        return []
    broken = [f"{name}: misses its limit" for name, row in named.items() if row.breaks_promise]
    if is_recording:
        record.write(section, getattr(module, "COLUMNS", ()), rows, machine())
        return broken
    if sizes.HAS_OTHER_SEEDS and section in GROUPS["alarms"]:
        return broken
    regressed = record.regressions(section, rows, machine())
    if any(named[name].is_timed for name in regressed):
        # A slow moment of the machine seldom hits the same row twice.
        print("Measuring again, because of:", *regressed.values(), sep="\n  ")
        again = record.regressions(section, _measure(bench, section, module), machine())
        regressed = {name: again[name] for name in regressed if name in again}
    return [*broken, *regressed.values()]


def main(arguments=None):
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    choices = ", ".join([*GROUPS, *SECTIONS])
    parser.add_argument("sections", nargs="*", default=["core", "rest"], help=choices)
    parser.add_argument("--record", action="store_true", help="write the results into the page")
    options = parser.parse_intermixed_args(arguments)
    sections = [each for name in options.sections for each in GROUPS.get(name, [name])]
    if unknown := set(sections) - set(SECTIONS):
        parser.error(f"no section {', '.join(sorted(unknown))}; choose from {choices}")
    if options.record and (sizes.IS_TINY or sizes.HAS_OTHER_SEEDS or "release" in sections):
        parser.error("--record doesn't go with TINY, DRIFT_SEED or release")
    print(machine())
    failures = []
    with Bench() as bench:
        for section in sections:
            try:
                found = _failures(bench, section, Record(PAGE), options.record)
            except Exception as error:  # The other sections are still worth their time.
                traceback.print_exc()
                found = [f"it ended with {type(error).__name__}"]
            failures += [f"FAILED {section}: {sentence}" for sentence in found]
    print("", *failures or ["Nothing failed."], sep="\n")
    sys.exit(1 if failures else 0)
