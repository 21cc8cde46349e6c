"""Chooses between librdkafka and kafka-python, and makes a `Client` from the user's properties."""

import logging
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from typing import Any, cast

from streameval.errors import UsageError
from streameval.kafka.deadline import DeadlineProxy
from streameval.kafka.properties import standardise, switched_off
from streameval.kafka.protocol import Client, Cluster, Partition, Position, Reader

log = logging.getLogger(__name__)


@dataclass(repr=False)  # A repr would show passwords.
class _ClientWithDeadlines:
    name: str
    settings: dict[str, Any]
    make_cluster: Callable[[dict[str, Any]], Cluster]
    make_reader: Callable[[dict[str, Any], Mapping[Partition, Position]], Reader]

    def cluster(self) -> Cluster:
        return cast(Cluster, DeadlineProxy(lambda: self.make_cluster(self.settings)))

    def reader(self, positions: Mapping[Partition, Position]) -> Reader:
        return cast(Reader, DeadlineProxy(lambda: self.make_reader(self.settings, positions)))


def has_librdkafka() -> bool:
    return find_spec("confluent_kafka") is not None


def choose_client(
    name: str, brokers: str, properties: Mapping[str, str], ignored: Collection[str] = ()
) -> Client:
    """Make the client that `--client` names, and log the names of the `ignored` properties."""
    if name != "kafka-python" and has_librdkafka():
        return librdkafka_client(brokers, properties, ignored)[0]
    if name == "librdkafka":
        raise UsageError(
            "--client librdkafka needs confluent-kafka; install it, or use --client kafka-python"
        )
    # Each library is imported late, since only one is used and the other may not be installed.
    from streameval.kafka import kafka_python as library

    settings = library.client_settings(_standard(brokers, properties, for_librdkafka=False))
    _log_unused(properties, [*ignored, *library.UNSUPPORTED_TUNING & properties.keys()])
    cluster, reader = library.KafkaPythonCluster, library.KafkaPythonReader
    return _ClientWithDeadlines("kafka-python", settings, cluster, reader)


def librdkafka_client(
    brokers: str, properties: Mapping[str, str], ignored: Collection[str] = ()
) -> tuple[Client, dict[str, Any]]:
    """Return a client on librdkafka, and its properties, from which a producer can be made."""
    from streameval.kafka import librdkafka as library

    settings = library.client_settings(_standard(brokers, properties, for_librdkafka=True))
    _log_unused(properties, ignored)
    cluster, reader = library.LibrdkafkaCluster, library.LibrdkafkaReader
    return _ClientWithDeadlines("librdkafka", settings, cluster, reader), settings


def _standard(brokers: str, properties: Mapping[str, str], for_librdkafka: bool) -> dict[str, str]:
    standard = standardise(properties, for_librdkafka)
    return {"client.id": "streameval", **standard, "bootstrap.servers": brokers}


def _log_unused(properties: Mapping[str, str], ignored: Collection[str]) -> None:
    if ignored:
        names = ", ".join(sorted(ignored))
        _log_once(logging.INFO, f"ignoring Kafka properties that have no bearing here: {names}")
    if idle := switched_off(properties):
        protocol = properties.get("security.protocol", "PLAINTEXT")
        _log_once(
            logging.WARNING,
            f"security.protocol is {protocol}, so these have no effect: {', '.join(idle)}. "
            "SSL encrypts the connection, and SASL_SSL also signs in",
        )


@cache
def _log_once(level: int, text: str) -> None:
    """Log a line only once, even where a command makes several clients."""
    log.log(level, "%s", text)
