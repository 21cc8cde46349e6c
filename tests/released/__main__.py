"""Writes a release's folder with the code of this checkout, on a real broker."""

import json
import shutil
import subprocess
import sys
import tempfile
from contextlib import ExitStack, closing
from pathlib import Path

from confluent_kafka import Consumer, TopicPartition

from tests.golden import ROOT
from tests.released import cases, surface, use
from tests.services.broker import Broker
from tests.services.program import Program
from tests.services.topics import Topics


def write_json(path, document):
    path.write_text(json.dumps(document) + "\n")


def tallies(kafka, launch, case, events, scratch):
    topic, output = kafka.create(), kafka.create()
    kafka.send(topic, events)
    where = ["--brokers", kafka.address, "--topic", topic, "--tallies-topic", output]
    flags = [*where, "--group", topic, *case.arguments(), *use.config_flags(case, scratch)]
    worker = launch("tally", *flags, prelude="import socket; socket.gethostname = lambda: 'worker'")
    worker.wait(lambda: kafka.committed(topic) == {(topic, 0): len(events)})
    assert worker.stop() == 0
    settings = {"group.id": "unused", "enable.partition.eof": True}
    with closing(Consumer(kafka.properties | settings)) as consumer:
        consumer.assign([TopicPartition(output, 0, 0)])
        while not (message := consumer.poll(30)).error():
            yield message.value() + b"\n"


def write_case(kafka, launch, case, folder, scratch):
    """The state, the report that it gives, and the report after it has read on."""
    folder.mkdir()
    for name, messages in zip(use.TALLIES, (case.before, case.after), strict=True):
        if events := messages.get("--tallies-topic"):
            (folder / name).write_bytes(b"".join(tallies(kafka, launch, case, events, scratch)))
    case, state = use.with_tallies(case, folder), scratch / case.name
    use.fill(kafka, case, case.before)
    assert use.start(launch, case, state, kafka.address).ready().stop() == 0
    shutil.copy(state / "state.db", folder)
    opened = use.start(launch, case, state)
    write_json(folder / "report.json", opened.report())
    opened.stop()
    later = use.read_on(launch, case, state, kafka)
    write_json(folder / "later-report.json", later.report())
    later.stop()


def write_release(release, docs, scratch, stack):
    def launch(*arguments, **more):
        program = Program(scratch / "log", *arguments, **more)
        stack.callback(program.process.kill)
        return program

    broker = Broker(scratch)
    stack.callback(broker.stop)
    kafka = Topics(broker.start().address)
    for case in cases.cases(release):
        write_case(kafka, launch, case, release / case.name, scratch)

    baseline = release / "baseline.json"
    write_json(baseline, use.evaluated(cases.held_out_lines()))
    write_json(release / "report.json", use.judged_against(baseline))

    offered = surface.offered(use.start(launch, cases.cases(release)[0], scratch / "empty"))
    lines = sorted(line for line in offered if surface.is_shown(line, docs))
    (release / "surface.txt").write_text("".join(f"{line}\n" for line in lines))


def main(commit):
    if subprocess.run(["git", "diff", "--quiet", commit, "--", "streameval"], cwd=ROOT).returncode:
        sys.exit(f"The package is not that of {commit}. Run: git checkout {commit} -- streameval")
    folder = Path(__file__).parent / commit
    folder.mkdir()
    with tempfile.TemporaryDirectory() as directory, ExitStack() as cleanup:
        scratch = Path(directory)
        archive = subprocess.check_output(["git", "archive", commit, "README.md", "docs"], cwd=ROOT)
        subprocess.run(["tar", "-x"], input=archive, cwd=scratch, check=True)
        write_release(folder, surface.user_docs(scratch), scratch, cleanup)


if __name__ == "__main__":
    main(sys.argv[1])
