"""Writing the simulated models' events to any broker."""

import logging
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from confluent_kafka import Producer


class Writer:
    def __init__(self, properties: Mapping[str, Any]) -> None:
        self._producer = Producer({**properties, "logger": logging.getLogger("librdkafka")})

    def send(self, topic: str, value: bytes) -> None:
        with suppress(BufferError):  # while the broker is away, simulated events are dropped
            self._producer.produce(topic, value)
        self._producer.poll(0)

    def flush(self) -> None:
        self._producer.flush(2)
