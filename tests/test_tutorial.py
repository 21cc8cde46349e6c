"""docs/tutorial.md, followed as a reader would: its commands are run, and print what it shows."""

import os
import re
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from tests.golden import ROOT
from tests.services.program import fetch
from tests.services.waiting import free_port, is_listening, wait_for

_TIME = r"\d{4}-\d\d-\d\d|\d\d:\d\d(?::\d\d)?|\d{10}(?:\.\d+)?"
_NUMBER = r"\d+(?:\.\d+)?"


def lacking(shown, output, varying):
    """The excerpts, between `...`, that the output doesn't have in this order."""
    shown, output = (re.sub(varying, "#", " ".join(text.split())) for text in (shown, output))
    missing, place = [], 0
    for excerpt in map(str.strip, shown.split("...")):
        if (found := output.find(excerpt, place)) < 0:
            missing.append(excerpt)
        else:
            place = found + len(excerpt)
    return missing


class Reader:
    """Goes through the page's blocks in order, in a directory that stands for a clone."""

    def __init__(self, directory, broker):
        self.clone = directory / "clone"
        (self.clone / ".venv").mkdir(parents=True)
        (self.clone / ".venv" / "bin").symlink_to(Path(sys.executable).parent)
        for name in ("Makefile", "examples"):
            (self.clone / name).symlink_to(ROOT / name)
        for name in ("pyproject.toml", ".venv/.installed"):  # so that make installs nothing
            (self.clone / name).touch()
        self.port, self.prometheus_port = free_port(), free_port()
        page = (ROOT / "docs" / "tutorial.md").read_text()
        ours = {
            "localhost:9092": broker,
            ":8464": f":{self.port}",
            ":9091": f":{self.prometheus_port}",
        }
        page = re.sub("|".join(ours), lambda match: ours[match[0]], page)
        self.blocks = re.findall(r"^```(\w+)\n(.*?)^```", page, re.S | re.M)
        self.terminals = []
        self._logs = directory
        self._shell = {
            "cwd": self.clone,
            "env": {**os.environ, "STREAMEVAL_LISTEN": f"127.0.0.1:{self.port}"},
            "stdin": subprocess.DEVNULL,
        }
        self._activation = ""

    def take(self, language, about=""):
        found, text = self.blocks.pop(0)
        assert (found, about in text) == (language, True), f"the page goes on with:\n{text}"
        return text

    def run(self, about, code=0):
        return self.output_of(self.take("sh", about), code)

    def output_of(self, commands, code=0):
        """In the second terminal, which stays in the venv once the page has activated it."""
        shell = ["bash", "-eo", "pipefail", "-c", self._activation + commands]
        done = subprocess.run(shell, capture_output=True, text=True, timeout=60, **self._shell)
        assert done.returncode == code, commands + done.stdout + done.stderr
        if commands.startswith("source "):
            self._activation = commands.splitlines(keepends=True)[0]
        return done.stdout + done.stderr

    def start(self, about):
        """In a new terminal. Gives a function that reads all that it has printed."""
        log = self._logs / f"terminal-{len(self.terminals)}"
        shell = ["bash", "-ec", self.take("sh", about)]
        with log.open("w") as output:
            self.terminals.append(
                subprocess.Popen(
                    shell, stdout=output, stderr=output, start_new_session=True, **self._shell
                )
            )
        return log.read_text

    def sees(self, output, varying=_TIME):
        assert not lacking(self.take("text"), output, varying), output

    def waits_to_see(self, read, varying=_TIME):
        shown = self.take("text")
        wait_for(
            lambda: not lacking(shown, read(), varying),
            40,
            lambda: f"{lacking(shown, read(), varying)} in:\n{read()}",
        )

    def stop(self, how):
        """Signals what runs in each terminal, as a key pressed there does."""
        for terminal in self.terminals:
            if terminal.poll() is None:
                with suppress(ProcessLookupError):
                    os.killpg(terminal.pid, how)
        for terminal in self.terminals:
            terminal.wait(20)


@pytest.fixture
def reader(tmp_path, kafka, prometheus):
    """`prometheus` only requires that it is installed, since the page's own command starts it."""
    reader = Reader(tmp_path, kafka.address)
    yield reader
    reader.stop(signal.SIGKILL)


def test_from_the_demo_to_an_alert_its_cause_and_a_verdict(reader):
    reader.waits_to_see(reader.start("make demo"))
    # Not SIGINT, which a process ignores if a shell started these tests in the background.
    reader.stop(signal.SIGTERM)
    wait_for(lambda: not is_listening(reader.port))

    assert reader.take("sh") == "make kafka\n"  # the fixture's broker stands in for it
    reader.sees(reader.run("tickets.py history"))
    service_log = reader.start("streameval run")
    reader.waits_to_see(service_log)

    reader.run("streameval rules")
    prometheus_log = reader.start("prometheus --config.file")
    wait_for(lambda: "Server is ready" in prometheus_log(), what=prometheus_log)
    assert "WARNING" not in service_log()
    reader.run("tickets.py incident")
    reader.waits_to_see(service_log, _NUMBER)
    ask = reader.take("sh", "/api/v1/alerts")
    reader.waits_to_see(lambda: reader.output_of(ask), _NUMBER)
    assert fetch(f"http://localhost:{reader.port}/")[0] == 200

    explained = reader.run("streameval explain")
    reader.sees(explained, _NUMBER)
    assert "app = 4.2.1:" in explained
    reader.run("--output tutorial/incident.html")
    report = (reader.clone / "tutorial" / "incident.html").read_text()
    assert report.lower().startswith("<!doctype html")
    assert (reader.clone / "tutorial" / "wrong.csv").read_text().count("4.2.1") > 300
    reader.sees(reader.run("--champion v1", code=1), _NUMBER)

    reader.stop(signal.SIGTERM)
    reader.run("rm -r")
    assert not (reader.clone / "tutorial").exists()
    assert not reader.blocks
