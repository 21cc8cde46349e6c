"""`check` on a fake Kafka."""

import pytest

from streameval.config.config import Config
from streameval.errors import UsageError
from streameval.runtime.advice import Command
from streameval.runtime.check import check_messages
from tests.fake_kafka import FakeKafka


def checked(*events):
    def config(flags):
        return Config.of(topic=("events",), **flags)

    kafka = FakeKafka()
    kafka.write("events", events)
    return check_messages(config({}), kafka, 10, Command(config, str))


def test_it_describes_and_counts_each_message():
    lines = list(checked({"y_true": "cat", "y_pred": "dog"}, b"{"))
    assert "offset 0: model 'events', truth 'cat', prediction 'dog'" in "".join(lines)
    assert "  events counted: 1, rejected: 1" in lines
    assert any(
        line.startswith("WARNING") and "1 of 2 events are rejected" in line for line in lines
    )


def test_it_tries_its_advice_on_the_same_messages():
    lines = []
    with pytest.raises(UsageError, match="no message of events can be counted"):
        lines.extend(checked(*({"review": {"label": x}, "y_pred": x} for x in ["cat", "dog"] * 3)))
    assert "review.label" in lines[-1]
