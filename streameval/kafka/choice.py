"""Which client to use, and the properties as that one takes them."""

import logging
from collections.abc import Collection, Mapping
from functools import cache
from importlib.util import find_spec
from typing import Any

from streameval.errors import UsageError
from streameval.kafka.bounded import BoundedClient
from streameval.kafka.properties import standardise, switched_off
from streameval.kafka.protocol import Client

log = logging.getLogger(__name__)


def has_librdkafka() -> bool:
    return find_spec("confluent_kafka") is not None


def choose_client(
    name: str, brokers: str, properties: Mapping[str, str], ignored: Collection[str] = ()
) -> Client:
    """`ignored` names the properties that were left out before, for the log."""
    # Imported here, since only one is used and the other may not be installed.
    if name == "kafka-python" or (name == "auto" and not has_librdkafka()):
        from streameval.kafka.kafka_python import KafkaPython
        from streameval.kafka.kafka_python_options import LACKING

        client = KafkaPython(_standard(brokers, properties, for_librdkafka=False))
        _tell(properties, [*ignored, *LACKING & properties.keys()])
        return BoundedClient(client)
    if not has_librdkafka():
        raise UsageError(
            "--client librdkafka needs confluent-kafka; install it, or use --client kafka-python"
        )
    return librdkafka_client(brokers, properties, ignored)[0]


def librdkafka_client(
    brokers: str, properties: Mapping[str, str], ignored: Collection[str] = ()
) -> tuple[Client, dict[str, Any]]:
    """The client, and the properties from which to make others."""
    from streameval.kafka.librdkafka import Librdkafka
    from streameval.kafka.security.librdkafka import with_sign_in

    client = Librdkafka(with_sign_in(_standard(brokers, properties, for_librdkafka=True)))
    _tell(properties, ignored)
    return BoundedClient(client), client.properties


def _standard(brokers: str, properties: Mapping[str, str], for_librdkafka: bool) -> dict[str, str]:
    standard = standardise(properties, for_librdkafka)
    return {"client.id": "streameval", **standard, "bootstrap.servers": brokers}


def _tell(properties: Mapping[str, str], ignored: Collection[str]) -> None:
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
    """A command may make several clients."""
    log.log(level, "%s", text)
