"""librdkafka's mock broker, inside this process. It keeps only the last 5 MiB of a partition."""

from streameval.runtime.demo.writer import Writer


class EmbeddedBroker(Writer):
    """Listens on loopback for as long as this object lives."""

    def __init__(self, *topics: str) -> None:
        super().__init__({"test.mock.num.brokers": 1})
        for topic in topics:
            self._producer.list_topics(topic, timeout=10)  # asking creates it
        (broker,) = self._producer.list_topics(timeout=10).brokers.values()
        self.address = f"{broker.host}:{broker.port}"
