"""The producer of simulated events, and the broker that the demo embeds."""

import logging
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from confluent_kafka import Producer


class DemoProducer:
    """Sends simulated events to a broker, and never blocks."""

    def __init__(self, properties: Mapping[str, Any]) -> None:
        self._producer = Producer({**properties, "logger": logging.getLogger("librdkafka")})

    def send(self, topic: str, value: bytes) -> None:
        with suppress(BufferError):  # While the broker is away, the events are dropped.
            self._producer.produce(topic, value)
        self._producer.poll(0)

    def flush(self) -> None:
        self._producer.flush(2)


class EmbeddedBroker(DemoProducer):
    """librdkafka's mock broker, which listens on loopback for as long as this object lives.

    It keeps only the last 5 MiB of a partition.
    """

    def __init__(self, *topics: str) -> None:
        super().__init__({"test.mock.num.brokers": 1})
        for topic in topics:
            self._producer.list_topics(topic, timeout=10)  # Asking for a topic creates it.
        (broker,) = self._producer.list_topics(timeout=10).brokers.values()
        self.address = f"{broker.host}:{broker.port}"
