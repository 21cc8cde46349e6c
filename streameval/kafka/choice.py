"""Chooses between librdkafka and kafka-python, and makes a `Client` from the user's properties."""

import logging
from collections.abc import Callable, Collection, Mapping
from functools import cache, partial
from importlib.util import find_spec
from typing import Any, TypeVar, cast

from streameval.errors import UsageError
from streameval.kafka.deadline import DeadlineProxy
from streameval.kafka.properties import standardise, switched_off
from streameval.kafka.protocol import Client

log = logging.getLogger(__name__)
T = TypeVar("T")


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
    cluster = _with_deadlines(library.KafkaPythonCluster, settings)
    reader = _with_deadlines(library.KafkaPythonReader, settings)
    return Client("kafka-python", cluster, reader, partial(library.KafkaPythonWriter, settings))


def librdkafka_client(
    brokers: str, properties: Mapping[str, str], ignored: Collection[str] = ()
) -> tuple[Client, dict[str, Any]]:
    """Return a client on librdkafka, and its properties, from which a producer can be made."""
    from streameval.kafka import librdkafka as library

    settings = library.client_settings(_standard(brokers, properties, for_librdkafka=True))
    _log_unused(properties, ignored)
    cluster = _with_deadlines(library.LibrdkafkaCluster, settings)
    reader = _with_deadlines(library.LibrdkafkaReader, settings)
    writer = partial(library.LibrdkafkaWriter, settings)
    return Client("librdkafka", cluster, reader, writer), settings


def _with_deadlines(kind: Callable[..., T], settings: dict[str, Any]) -> Callable[..., T]:
    """Return a constructor of a cluster or a reader, whose calls raise `HangError` if they hang."""
    return lambda *arguments: cast(T, DeadlineProxy(partial(kind, settings, *arguments)))


def _standard(brokers: str, properties: Mapping[str, str], for_librdkafka: bool) -> dict[str, str]:
    standard = standardise(properties, for_librdkafka)
    return {"client.id": "streameval", **standard, "bootstrap.servers": brokers}


def _log_unused(properties: Mapping[str, str], ignored: Collection[str]) -> None:
    if ignored:
        names = ", ".join(sorted(ignored))
        _log_once(logging.INFO, f"ignoring Kafka properties that have no bearing here: {names}")
    if unused := switched_off(properties):
        protocol = properties.get("security.protocol", "PLAINTEXT")
        _log_once(
            logging.WARNING,
            f"security.protocol is {protocol}, so these have no effect: {', '.join(unused)}. "
            "SSL encrypts the connection, and SASL_SSL also signs in",
        )


@cache
def _log_once(level: int, text: str) -> None:
    """Log a line only once, even where a command makes several clients."""
    log.log(level, "%s", text)
