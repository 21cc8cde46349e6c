import json
from functools import partial

import pytest
from click.testing import CliRunner

from streameval.cli.main import commands
from streameval.errors import StartError, UsageError
from streameval.runtime.replay import evaluation
from streameval.runtime.replay.topics.topics import TopicReplay
from tests.evaluating import Outcome
from tests.fake_kafka import FakeClock


@pytest.fixture
def stretch(monkeypatch):
    """Runs the command in this process, on a fake Kafka and a fake clock."""

    def run(kafka, *arguments, form="json", topic="events"):
        kafka.clock = FakeClock()
        topics = partial(TopicReplay, connect=lambda _: kafka, clock=kafka.clock)
        monkeypatch.setattr(evaluation, "TopicReplay", topics)
        line = ["evaluate", "--brokers", "fake", "--format", form, *arguments]
        line += ["--topic", topic] if topic else []
        result = CliRunner().invoke(commands, [*map(str, line)])
        if isinstance(result.exception, UsageError | StartError):
            code = 2 if isinstance(result.exception, UsageError) else 1
            return Outcome(code, result.stdout, str(result.exception))
        if not isinstance(result.exception, SystemExit | None):
            raise result.exception
        return Outcome(result.exit_code, result.stdout, result.stderr)

    return run


@pytest.fixture
def lines(save):
    """Saves events as a file."""
    return lambda events, name="events.jsonl": save("\n".join(map(json.dumps, events)), name)
