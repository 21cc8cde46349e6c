"""A batch that doesn't fit its checksum is an error, and gives no record."""

from contextlib import closing

import pytest
from kafka import KafkaProducer
from kafka.consumer import fetcher
from kafka.record import MemoryRecords
from kafka.record.default_records import DefaultRecordBatchBuilder

from streameval.kafka.choice import choose_client
from streameval.kafka.protocol import KafkaClientError, Partition, Position
from streameval.runtime.demo.broker import EmbeddedBroker
from tests.services.waiting import wait_for


def flipped(batch):
    return batch.replace(b"label 0", b"label 1")


def expect_an_error(client, address, topic):
    reader = choose_client(client, address, {}).reader({Partition(topic, 0): Position(0)})
    with closing(reader), pytest.raises(KafkaClientError, match=r"(?i)crc"):
        wait_for(lambda: reader.poll(10, 0.1))


@pytest.mark.slow
def test_with_librdkafka(monkeypatch):
    """A real broker wouldn't take such a batch, and the mock does."""
    broker, build = EmbeddedBroker("events"), DefaultRecordBatchBuilder.build
    monkeypatch.setattr(DefaultRecordBatchBuilder, "build", lambda self: flipped(build(self)))
    settings = {"api_version": (2, 1), "enable_idempotence": False}
    with closing(KafkaProducer(bootstrap_servers=broker.address, **settings)) as producer:
        producer.send("events", b"label 0", partition=0).get(10)
    expect_an_error("librdkafka", broker.address, "events")


def test_with_kafka_python(kafka, monkeypatch):
    """The bit flips as the batch arrives."""
    kafka.send(topic := kafka.create(), [b"label 0"])
    monkeypatch.setattr(fetcher, "MemoryRecords", lambda data: MemoryRecords(flipped(bytes(data))))
    expect_an_error("kafka-python", kafka.address, topic)
