"""Gathers the outputs of two commits, and prints their differences."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from itertools import groupby
from operator import methodcaller
from pathlib import Path
from unittest.mock import patch

from tests.compare import cases
from tests.compare.outputs import differences, state_rows
from tests.golden import ROOT
from tests.released.cases import NOW
from tests.services.broker import Broker
from tests.services.program import Program, fetch
from tests.services.registry import MockRegistry
from tests.services.topics import Topics

_STOPPED_CLOCK = f"import time; time.time = lambda: {NOW}.0"
_SHOWN = 4


class Commit:
    """One commit's package, and the outputs that it has given."""

    def __init__(self, revision, folder):
        self.folder, self.outputs = folder, {}
        folder.mkdir()
        if revision:
            command = ["git", "archive", revision, "streameval"]
            archive = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, check=True).stdout
            subprocess.run(["tar", "-x"], input=archive, cwd=folder, check=True)
        else:
            (folder / "streameval").symlink_to(ROOT / "streameval")
        self._environment = {"PYTHONPATH": str(folder), "OPENBLAS_NUM_THREADS": "1"}

    def run_commands(self, lines, *flags):
        command = [sys.executable, "-P", Path(__file__).with_name("record.py"), str(NOW), *flags]
        self.outputs |= json.loads(
            subprocess.run(
                command,
                input=json.dumps(lines),
                env=os.environ | self._environment,
                stdout=subprocess.PIPE,
                text=True,
                check=True,
            ).stdout
        )

    def run_service(self, kafka, case):
        """Record `run`. If the case is of a reader of tallies, a worker makes those first."""
        topics = _topic_flags(case)
        if case.is_reader:
            group = kafka.new_name()
            tallies = ["--tallies-topic", self._new_topic_of_tallies(kafka, case)]
            with self._started("tally", kafka, case, *topics, *tallies, "--group", group) as worker:
                done = {(topics[1], 0): len(case.before["--tallies-topic"])}
                worker.wait(lambda: kafka.committed(group) == done)
            topics = tallies
        state = self.folder / case.name
        with self._started("run", kafka, case, *topics, "--state-dir", state) as run:
            models = list(run.ready().report()["models"])
            routes = ["/api/v1/report", "/metrics", "/page.json"]
            routes += [f"/page.json?model={name}" for name in models[:2]]
            answers = {route: fetch(run.url + route)[1].decode() for route in routes}
        self.outputs[f"{case.name} in run"] = answers | {"state": state_rows(state / "state.db")}

    def _new_topic_of_tallies(self, kafka, case):
        if kafka.partitions(name := f"{case.name}-tallies"):
            kafka.delete(name)
        return kafka.create(name)

    @contextmanager
    def _started(self, command, kafka, case, *flags):
        flags = [*_shared_flags(kafka, case, self.folder), *case.arguments(), *flags]
        more = {"prelude": _STOPPED_CLOCK, "env": self._environment, "cwd": self.folder}
        program = Program(self.folder / "log", command, *flags, **more)
        try:
            yield program.listening()
        finally:
            program.stop()


def _shared_flags(kafka, case, folder):
    (config := folder / f"{case.name}.toml").write_text(case.config)
    return ["--brokers", kafka.address, "--config", str(config)]


def _topic_flags(case):
    flags = {flag.replace("tallies-", ""): case.topic(flag) for flag in case.before}
    return [word for pair in flags.items() for word in pair]


def on_both(commits, action):
    with ThreadPoolExecutor() as pool:
        list(pool.map(action, commits))


def read_topics(commits, folder, stack):
    broker = Broker(folder)
    stack.callback(broker.stop)
    kafka, registry = Topics(broker.start().address), stack.enter_context(MockRegistry())
    with patch("time.time", lambda: NOW):
        every = [*cases.of_json(), *cases.of_payloads(registry)]
    lines = {}
    for case in every:
        for flag, messages in case.before.items():
            topic = kafka.create(case.topic(flag), **{"retention.ms": "-1"})
            kafka.send(topic, messages, timestamp=1000 * NOW - 500)
        flags = [*_shared_flags(kafka, case, folder), *_topic_flags(case), *map(str, case.flags)]
        lines[f"{case.name} in check"] = ["check", *flags]
        lines[f"{case.name} since"] = ["evaluate", *flags, "--since", "9d", "--format", "json"]
        if case.is_reader:  # the two would share their topic of tallies
            for commit in commits:
                commit.run_service(kafka, case)
        else:
            on_both(commits, methodcaller("run_service", kafka, case))
    on_both(commits, methodcaller("run_commands", lines))


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.compare")
    parser.add_argument("base")
    parser.add_argument("other", nargs="?", help="by default, this checkout as it stands")
    parser.add_argument("--only", choices=["files", "topics"])
    arguments = parser.parse_args()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        commits = Commit(arguments.base, folder / "base"), Commit(arguments.other, folder / "other")
        if arguments.only != "topics":
            on_both(commits, methodcaller("run_commands", cases.commands(folder), "--python"))
        if arguments.only != "files":
            read_topics(commits, folder, stack)
    before, after = (commit.outputs for commit in commits)
    found = {name: list(differences(before[name], after[name], name)) for name in before}
    every = (line for lines in found.values() for line in lines)
    # Each output has its own share of the lines, so that one that differs much hides no other.
    for _, of_output in groupby(every, lambda line: line.partition(": ")[0].split(" > ")[:2]):
        lines = list(of_output)
        print(*lines[:_SHOWN], sep="\n")
        if len(lines) > _SHOWN:
            print(f"  and {len(lines) - _SHOWN} more")
    print(f"{sum(map(bool, found.values()))} of {len(found)} cases differ")
    sys.exit(any(found.values()))


main()
