"""A worker gets itself going again, and is alive for as long as it makes progress."""

import time

import pytest

from tests.services.hangs import hanging
from tests.services.topics import pairs

IMPATIENT = ["--stall-timeout", "5s"]


@pytest.mark.parametrize(
    "call",
    [
        "confluent_kafka.Producer.send_offsets_to_transaction",
        "confluent_kafka.Producer.commit_transaction",
        "confluent_kafka.Consumer.consume",
    ],
)
def test_a_call_that_blocks_loses_nothing_and_doubles_nothing(
    kafka, worker, reader, tmp_path, call
):
    topic, trigger = kafka.create(partitions=2), tmp_path / "hang"
    working, reading = worker(topic, *IMPATIENT, **hanging(call, trigger)), reader(topic)
    kafka.send(topic, pairs("a" * 100, "a" * 100))
    reading.counted(topic, 100)
    trigger.touch()
    kafka.send(topic, pairs("a" * 50, "b" * 50))
    working.wait(lambda: "planted" in working.log())
    reading.counted(topic, 150)
    working.ready().wait(lambda: working.scrape().value("stall_recoveries_total") >= 1)

    trigger.unlink()  # the call goes on after all, long after it was given up
    kafka.send(topic, pairs("b" * 25, "b" * 25))
    assert reading.counted(topic, 175)["confusion"] == [[100, 50], [0, 25]]
    assert working.stop() == 0
    assert reader(topic).ready().window(topic)["events"] == 175


def test_a_call_that_blocks_inside_a_rebalance(kafka, worker, reader, tmp_path):
    topic, trigger = kafka.create(partitions=2), tmp_path / "hang"
    trigger.touch()
    kafka.send(topic, pairs("a" * 100, "a" * 100))
    working = worker(topic, *IMPATIENT, **hanging("confluent_kafka.Consumer.committed", trigger))
    reader(topic).counted(topic, 100)
    assert "planted" in working.log()


def test_liveness_fails_while_every_new_client_hangs_too(kafka, worker, reader, tmp_path):
    topic, trigger = kafka.create(), tmp_path / "hang"
    trigger.touch()
    kafka.send(topic, pairs("a" * 100, "a" * 100))
    call = "confluent_kafka.Producer.send_offsets_to_transaction"
    working = worker(topic, *IMPATIENT, **hanging(call, trigger, times=100))
    working.wait(lambda: working.status("/healthz") == 503)
    assert working.status("/readyz") == 503
    trigger.unlink()
    reader(topic).counted(topic, 100)
    assert working.ready().status("/healthz") == 200


@pytest.mark.parametrize("per_message", [1, 500])
def test_a_long_thin_backlog_is_committed_bit_by_bit(kafka, worker, reader, per_message):
    """Each event has a second of its own, which is the most work that events can make."""
    size, topic = 30_000, kafka.create()
    events = [{"y_true": 1, "y_pred": 1, "ts": time.time() - size + n} for n in range(size)]
    kafka.send(topic, [events[n : n + per_message] for n in range(0, size, per_message)])
    working, seen = worker(topic), set()

    def caught_up():
        assert working.status("/healthz") == 200
        ready = working.status("/readyz") == 200
        seen.add(consumed := working.scrape().total("consumed_messages_total"))
        assert not ready or consumed == size / per_message
        return ready

    working.wait(caught_up, 120)
    assert len(seen) > 5
    assert working.scrape().value("stall_recoveries_total") == 0
    reader(topic, "--no-drift").counted(topic, size, 120)


LOST_ANSWER = """
import confluent_kafka as kafka

class Producer(kafka.Producer):
    lost = []

    def commit_transaction(self, timeout):
        super().commit_transaction(timeout)
        if not self.lost:
            self.lost.append(True)
            raise kafka.KafkaException(kafka.KafkaError(-1, "lost", txn_requires_abort=True))

    def abort_transaction(self, timeout):
        pass

kafka.Producer = Producer
"""


def test_a_commit_that_worked_and_is_told_as_failed(kafka, worker, reader):
    topic = kafka.create()
    kafka.send(topic, pairs("a" * 100, "a" * 100))
    working = worker(topic, prelude=LOST_ANSWER)
    working.wait(lambda: "lost" in working.log())
    assert working.ready().stop() == 0
    assert reader(topic).ready().window(topic)["events"] == 100
