"""The only decisions that rest on the text of a Kafka client's error, for lack of a code."""

import re
from collections.abc import Sequence
from typing import Any


def likely_fix(cause: str) -> str:
    """Say which settings to check after a connection has failed.

    Both clients can report a failure of SASL or TLS under their general error for a connection.
    """
    # librdkafka puts the protocol before each address, as in sasl_ssl://host.
    if re.search(r"(?i)authenticat|sasl(?!_\w+://)", cause):
        return "check sasl.username, sasl.password, sasl.mechanism and security.protocol"
    if re.search("(?i)authoriz", cause):
        return "check this user's rights against the docs on security"
    if re.search("(?i)certificate|handshake", cause):
        return "check security.protocol, ssl.ca.location, and the client's certificate"
    return "check --brokers, the addresses that the broker advertises, and security.protocol"


def is_disconnect(cause: str) -> bool:
    """Tell whether the broker hung up on kafka-python, which has one type for all socket errors."""
    return "disconnected" in cause


def clearest(causes: Sequence[str]) -> str:
    """Choose the most telling of kafka-python's errors. The last is often a mere time-out."""
    return min(
        causes, key=lambda text: ("Timeout" in text or "TimedOut" in text, is_disconnect(text))
    )


def has_code(error: Any, code: int) -> bool:
    """Test a `KafkaError` of librdkafka, whose fatal errors give their true code only in words."""
    return error.code() == code or type(error)(code).str() in error.str()
