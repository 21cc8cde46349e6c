"""Using the program in one way, both to write a release's files and to check them."""

import json
from dataclasses import replace

from tests.released.cases import ALL_FIELDS, NOW, log_lines
from tests.services.program import call
from tests.services.waiting import free_port

#: A reader's tallies: those that its state has counted, and later ones.
TALLIES = ("tallies.jsonl", "later-tallies.jsonl")


def with_tallies(case, folder):
    """The case with the messages that its service reads, which for a reader are stored tallies."""
    if not case.is_reader:
        return case
    before, after = ((folder / name).read_bytes().splitlines() for name in TALLIES)
    return replace(case, before={"--tallies-topic": before}, after={"--tallies-topic": after})


def config_flags(case, scratch):
    (scratch / "config.toml").write_text(case.config)
    return ["--config", scratch / "config.toml"]


def start(launch, case, state, address=None, *more, now=None):
    """Without an address, it finds no broker and only shows its state."""
    where = ["--brokers", address or f"127.0.0.1:{free_port()}", "--state-dir", state]
    where += [part for flag in case.before for part in (flag, case.topic(flag))]
    stopped_clock = f"import time; time.time = lambda: {now or case.saved_at}.0"
    flags = [*where, *case.arguments(), *config_flags(case, state.parent), *more]
    return launch("run", *flags, prelude=stopped_clock)


def read_on(launch, case, state, kafka):
    """The state may come from another cluster, and the later messages are newer than it."""
    fill(kafka, case, case.after)
    return start(launch, case, state, kafka.address, "--resume-by-time", now=NOW).ready()


def fill(kafka, case, messages):
    """The topics are new, so that a state's offsets mean nothing there and all is read."""
    for flag, values in messages.items():
        if kafka.partitions(case.topic(flag)):
            kafka.delete(case.topic(flag))
        kafka.send(kafka.create(case.topic(flag)), values)


def evaluated(lines, *flags):
    flags = [*ALL_FIELDS, "--model", "pets", "--format", "json", *flags]
    done = call("evaluate", "-", *flags, input=lines)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def judged_against(baseline):
    return evaluated(log_lines(), "--baseline", baseline, "--every", "2m")
