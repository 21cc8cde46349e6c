"""A client's call never returns, or the client goes silent. The service gets going by itself."""

import pytest

from tests.services.hangs import hanging
from tests.services.topics import pairs

SHORT_DEADLINE = "\nimport streameval.kafka.deadline as bounded; bounded.DEADLINE = 4"


@pytest.mark.parametrize(
    ("client", "call"),
    [
        ("librdkafka", "confluent_kafka.Consumer.consume"),
        ("librdkafka", "confluent_kafka.admin.AdminClient.list_offsets"),
        ("kafka-python", "kafka.KafkaConsumer.poll"),
        ("kafka-python", "kafka.KafkaAdminClient.describe_topics"),
    ],
)
def test_a_call_that_never_returns(kafka, service, tmp_path, client, call):
    topic, planted = kafka.create(), hanging(call, tmp_path / "hang")
    planted["prelude"] += SHORT_DEADLINE
    kafka.send(topic, pairs("aa", "aa"))
    run = service(topic, "--client", client, **planted).ready()
    (tmp_path / "hang").touch()
    run.wait(lambda: "planted" in run.log())
    kafka.send(topic, pairs("aaa", "bbb"))
    assert run.counted(topic, 5)["confusion"] == [[2, 3], [0, 0]]
    assert "the Kafka client hangs" in run.log()
    assert run.ready().stop() == 0


def test_clients_that_answer_and_fetch_nothing(kafka, service, tmp_path):
    topic = kafka.create()
    planted = hanging("confluent_kafka.Consumer.consume", tmp_path / "hang", 100, silent=True)
    run = service(topic, "--stall-timeout", "5s", **planted).ready()
    (tmp_path / "hang").touch()
    run.wait(lambda: "planted" in run.log())
    kafka.send(topic, pairs("aaa", "aab"))
    run.wait(lambda: run.scrape().value("stall_recoveries_total") == 1)
    run.wait(lambda: run.status("/healthz") == 503)
    assert run.scrape().value("stalled_seconds") >= 10
    (tmp_path / "hang").unlink()
    run.counted(topic, 3)
    run.wait(lambda: run.status("/healthz") == 200)
    assert run.scrape().value("stalled_seconds") == 0
