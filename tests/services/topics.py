"""Making topics and writing to them."""

import json
import logging
import uuid
from contextlib import closing

from confluent_kafka import Consumer, KafkaError, KafkaException, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewPartitions, NewTopic

from tests.services.waiting import wait_for

QUIET = logging.getLogger("librdkafka")
QUIET.addHandler(logging.NullHandler())


def encode(event):
    return event if event is None or isinstance(event, bytes) else json.dumps(event).encode()


def pairs(truths, predictions, **more):
    return [{"y_true": t, "y_pred": p, **more} for t, p in zip(truths, predictions, strict=True)]


class Topics:
    def __init__(self, address):
        self.address = address
        self.properties = {"bootstrap.servers": address, "logger": QUIET}
        self.admin = AdminClient(self.properties)

    def new_name(self):
        return f"events-{uuid.uuid4().hex[:8]}"

    def create(self, name=None, partitions=1, **config):
        name = name or self.new_name()
        self.admin.create_topics([NewTopic(name, partitions, config=config)])[name].result()
        wait_for(lambda: self.partitions(name) == partitions)
        return name

    def partitions(self, name):
        topic = self.admin.list_topics(timeout=30).topics.get(name)
        return sum(p.leader >= 0 for p in topic.partitions.values()) if topic else 0

    def delete(self, name):
        self.admin.delete_topics([name])[name].result()
        wait_for(lambda: not self.partitions(name))

    def grow(self, name, partitions):
        self.admin.create_partitions([NewPartitions(name, partitions)])[name].result()
        wait_for(lambda: self.partitions(name) == partitions)

    def expire(self, name, below):
        """Delete the first records of partition 0, as retention would."""
        for future in self.admin.delete_records([TopicPartition(name, 0, below)]).values():
            future.result()

    def committed(self, group):
        """By a consumer: the admin client's call crashes the process if the coordinator is new."""
        topics = self.admin.list_topics(timeout=30).topics
        asked = [TopicPartition(name, n) for name in topics for n in topics[name].partitions]
        with closing(Consumer(self.properties | {"group.id": group})) as consumer:
            try:
                found = consumer.committed(asked, 30) if asked else []
            except KafkaException as error:
                if error.args[0].code() != KafkaError.NOT_COORDINATOR:
                    raise
                return self.committed(group)
        return {(p.topic, p.partition): p.offset for p in found if p.offset >= 0}

    def producer(self, settings=None):
        defaults = {"message.max.bytes": 2**24, "enable.idempotence": True}
        return Producer({**self.properties, **defaults, **(settings or {})})

    def send(self, topic, events, settings=None, **record):
        """Write the events, and return once the broker has them all."""
        producer, failures = self.producer(settings), []

        def delivered(error, _):
            if error:
                failures.append(error)

        for event in events:
            while True:
                try:
                    producer.produce(topic, encode(event), on_delivery=delivered, **record)
                    break
                except BufferError:
                    producer.poll(0.05)
        assert producer.flush(120) == 0
        assert not failures
