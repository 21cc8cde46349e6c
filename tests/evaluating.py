"""Fixtures that run `streameval evaluate` in the test's own process."""

import json
import os
from typing import NamedTuple

import pytest
from click.testing import CliRunner

from streameval.cli.main import commands
from streameval.errors import UsageError


class Outcome(NamedTuple):
    code: int
    stdout: str
    stderr: str

    @property
    def report(self):
        assert self.code == 0, self.stderr
        return json.loads(self.stdout)

    @property
    def model(self):
        (model,) = self.report["models"].values()
        return model

    @property
    def all(self):
        return self.model["windows"]["all"]

    @property
    def rejects(self):
        return [(each["line"], each["reason"]) for each in self.report["latest_rejects"]]


@pytest.fixture
def save(tmp_path):
    def write(content, name="events.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return write


@pytest.fixture
def evaluate(save):
    """Runs the command in this process, on a path or on a file's content."""

    def run(content, *arguments, name="events.csv", form="json", stdin=None):
        path = content if isinstance(content, os.PathLike) else save(content, name)
        line = ["evaluate", "-" if stdin else path, "--format", form, *arguments]
        result = CliRunner().invoke(commands, [*map(str, line)], stdin)
        if isinstance(result.exception, UsageError):
            return Outcome(2, "", str(result.exception))
        if not isinstance(result.exception, SystemExit | None):
            raise result.exception
        return Outcome(result.exit_code, result.stdout, result.stderr)

    return run
