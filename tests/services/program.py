"""streameval as users run it: a process of its own, watched over HTTP."""

import json
import os
import signal
import subprocess
import sys
import time
import urllib.error
import urllib.request
from unittest.mock import patch

import pytest
from click.testing import CliRunner
from prometheus_client.parser import text_string_to_metric_families

from streameval.cli.main import main
from tests.services.waiting import free_port, is_listening, wait_for

COMMAND = [sys.executable, "-m", "streameval"]
_THEN_MAIN = "\nimport runpy; runpy.run_module('streameval', run_name='__main__')"


def fetch(url, **request):
    """The status and body of an answer."""
    try:
        with urllib.request.urlopen(urllib.request.Request(url, **request), timeout=20) as answer:
            return answer.status, answer.read()
    except urllib.error.HTTPError as error:
        return error.code, error.read()


def invoke(*arguments, env=None, **more):
    """Run a command to its end, as a process of its own."""
    command = [*COMMAND, *map(str, arguments)]
    env = {**os.environ, **(env or {})}
    return subprocess.run(command, capture_output=True, text=True, timeout=90, env=env, **more)


def call(*arguments, env=None, input=None):
    """As `invoke`, but in this process, which is far quicker. Log lines go to pytest's `caplog`."""
    line = ["streameval", *map(str, arguments)]
    with CliRunner().isolation(input, env) as streams, patch.object(sys, "argv", line):
        with pytest.raises(SystemExit) as ending:
            main()
        sys.stdout.flush()
        stdout, stderr = (stream.getvalue().decode() for stream in streams[:2])
    return subprocess.CompletedProcess(line, ending.value.code, stdout, stderr)


class Scrape:
    def __init__(self, text):
        families = text_string_to_metric_families(text)
        self.samples = [sample for family in families for sample in family.samples]

    def find(self, name, **labels):
        """Series of this name that have these labels. Write `class` as `label`."""
        wanted = {"class" if key == "label" else key: value for key, value in labels.items()}
        return [
            sample
            for sample in self.samples
            if sample.name == f"streameval_{name}" and wanted.items() <= sample.labels.items()
        ]

    def value(self, name, **labels):
        (sample,) = self.find(name, **labels)
        return sample.value

    def total(self, name, **labels):
        return sum(sample.value for sample in self.find(name, **labels))


class Program:
    def __init__(self, log, *arguments, env=None, prelude=None, command=COMMAND, port=0, **more):
        """`prelude` is Python code to run in the process first, such as one that plants a fault."""
        if prelude is not None:
            command = [sys.executable, "-c", prelude + _THEN_MAIN]
        self.port = port or free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self._log = log
        with log.open("w") as output:
            self.process = subprocess.Popen(
                [*command, *map(str, arguments), "--listen", f"127.0.0.1:{self.port}"],
                stdout=output,
                stderr=output,
                env={**os.environ, **(env or {})},
                **more,
            )

    def log(self):
        return self._log.read_text()

    def wait(self, condition, timeout=40, is_promised=False):
        def holds():
            assert self.process.poll() is None, f"it exited:\n{self.log()}"
            return condition()

        return wait_for(holds, timeout, lambda: self.log()[-3000:], is_promised)

    def exit_code(self, timeout=30):
        """Wait until it ends by itself."""
        wait_for(lambda: self.process.poll() is not None, timeout, lambda: self.log()[-3000:])
        return self.process.returncode

    def listening(self):
        self.wait(lambda: is_listening(self.port))
        return self

    def status(self, path):
        return fetch(self.url + path)[0]

    def ready(self, timeout=40):
        self.listening().wait(lambda: self.status("/readyz") == 200, timeout)
        return self

    def scrape(self):
        return Scrape(fetch(self.url + "/metrics")[1].decode())

    def total(self, name, **labels):
        """As that of a scrape, but it parses only this name's lines, so it is cheap to poll."""
        lines = fetch(self.url + "/metrics")[1].decode().split("\n")
        wanted = (line for line in lines if line.startswith(f"streameval_{name}"))
        return Scrape("\n".join(wanted)).total(name, **labels)

    def report(self):
        status, body = fetch(self.listening().url + "/api/v1/report")
        assert status == 200, (body, self.log()[-3000:])
        return json.loads(body)

    def window(self, model, window="all"):
        return self.report()["models"].get(model, {}).get("windows", {}).get(window, {})

    def counted(self, model, events, timeout=40):
        """Wait for this many events in all, and give that window."""
        self.listening().wait(lambda: self.window(model).get("events", 0) >= events, timeout)
        window = self.window(model)
        assert window["events"] == events
        return window

    def saved(self):
        """Wait until this process has counted something, and a checkpoint has begun since."""
        self.wait(lambda: self.total("evaluated_events_total"), 90)
        since = time.time()
        self.wait(lambda: self.total("checkpoint_last_success_timestamp_seconds") > since)

    def stop(self, how=signal.SIGTERM):
        """The exit code. The service promises to take no more than five seconds."""
        self.process.send_signal(how)
        return self.process.wait(5)
