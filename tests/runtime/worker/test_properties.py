"""Kafka properties under which tallies would be wrong, or never come."""

import pytest

from tests.services.program import call

NOWHERE = ["--brokers=127.0.0.1:1", "--topic=t", "--tallies-topic=u", "--group=g"]


@pytest.mark.parametrize(
    "given",
    [
        "isolation.level=read_uncommitted",
        "isolation.level=READ_UNCOMMITTED",
        "transactional.id=shared",
        "group.protocol=consumer",
        "delivery.timeout.ms=60000",
        "enable.idempotence=false",
        "acks=1",
        "max.in.flight=6",
        "heartbeat.interval.ms=20000",
        "max.poll.interval.ms=1000",
        "api.version.request=false",
    ],
)
def test_a_worker_refuses_it_at_start(given):
    done = call("tally", *NOWHERE, "-X", given)
    assert done.returncode == 2
    assert given.partition("=")[0] in done.stderr


def test_the_reader_refuses_uncommitted_tallies():
    done = call("run", *NOWHERE, "-X", "isolation.level=read_uncommitted")
    assert done.returncode == 2
    assert "isolation.level must be read_committed" in done.stderr


@pytest.mark.parametrize("given", ["transaction.timeout.ms=9000000", "session.timeout.ms=1000"])
def test_what_only_the_broker_can_refuse(kafka, worker, given):
    working = worker(kafka.create(), "-X", given)
    assert working.exit_code(40) == 2
    assert f"the broker refuses this {given.partition('=')[0]}" in working.log()


def test_two_workers_with_one_instance_id(kafka, worker):
    topic, shared = kafka.create(), ["-X", "group.instance.id=same"]
    first = worker(topic, *shared).ready()
    second = worker(topic, *shared)
    assert first.exit_code(40) == 2
    assert "another worker has this group.instance.id" in first.log()
    second.ready()
