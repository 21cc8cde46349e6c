"""python -m benchmarks [SECTION ...]: prints Markdown, and exits with 1 if a target is missed."""

import importlib
import platform
import sys

import psutil

from benchmarks.bench import Bench

SECTIONS = (
    *("speed", "payloads", "compression", "measures", "production", "fleet", "files", "join"),
    "tallies",
    *("library", "memory", "sizing", "latency", "probes", "drift", "incidents", "verdicts"),
    "weeks",
)
#: Only when it is named.
ON_REQUEST = ("release",)


def main(sections):
    if unknown := set(sections) - {*SECTIONS, *ON_REQUEST}:
        sys.exit(f"no section {', '.join(unknown)}; choose from {', '.join(SECTIONS + ON_REQUEST)}")
    print(f"{platform.machine()}, {psutil.cpu_count()} cores, Python {platform.python_version()}")
    with Bench() as bench:
        for section in sections or SECTIONS:
            module = importlib.import_module(f"benchmarks.{section}")
            columns = ["Measure", "Result", "Target", "", *getattr(module, "COLUMNS", ())]
            print(f"\n### {section}\n\n| {' | '.join(columns)} |\n{'|---' * len(columns)}|")
            module.run(bench)
    sys.exit(bench.missed > 0)


main(sys.argv[1:])
