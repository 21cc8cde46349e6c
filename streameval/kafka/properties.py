"""Checks the user's Kafka properties, and translates the Java client's names to librdkafka's."""

import re
from collections.abc import Mapping

from streameval.errors import UsageError
from streameval.kafka.security.harmless import is_harmless
from streameval.kafka.security.sasl import translate_sasl
from streameval.kafka.security.stores import translate_stores
from streameval.kafka.security.tls import translate_tls, uses_tls

#: Exact counting rests on these properties, so they are refused, with this advice.
_RESERVED = {
    "bootstrap.servers": "use --brokers",
    "metadata.broker.list": "use --brokers",
    "group.id": "use --group",
    "auto.offset.reset": "use --start",
    "enable.auto.commit": "streameval keeps its own offsets",
    "enable.partition.eof": "streameval relies on it",
    "allow.auto.create.topics": "streameval never creates a topic by reading it",
}
PROTOCOLS = ("PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL")
#: These are other names of a property, mostly Java's, and the name that is used here.
_RENAMED = {
    "sasl.mechanisms": "sasl.mechanism",
    "fetch.max.wait.ms": "fetch.wait.max.ms",
    "fetch.message.max.bytes": "max.partition.fetch.bytes",
    "receive.buffer.bytes": "socket.receive.buffer.bytes",
    "send.buffer.bytes": "socket.send.buffer.bytes",
}
#: These properties name Java code. They are refused, unless `is_harmless` accepts their value.
_JAVA_ONLY = re.compile(
    r"security\.providers|(ssl|sasl)\..+\.class"
    r"|ssl\.(provider|(key|trust)(manager\.algorithm|store\.type)|secure\.random\.implementation)"
)
_SECRET_NAME = re.compile(r"password|passphrase|secret|jaas|user\.info|key\.pem|bearer\.config")


def standardise(properties: Mapping[str, str], for_librdkafka: bool) -> dict[str, str]:
    """Check the properties, and return them under librdkafka's names, for either client."""
    if key := next((key for key in properties if key in _RESERVED), None):
        raise UsageError(f"the Kafka property {key} can't be set: {_RESERVED[key]}")
    if properties.get("security.protocol", "PLAINTEXT").upper() not in PROTOCOLS:
        raise UsageError(f"security.protocol must be one of {', '.join(PROTOCOLS)}, unquoted")
    standard = {
        _RENAMED.get(key, key): text
        for key, text in properties.items()
        if (uses_tls(properties) or not key.startswith("ssl.")) and not is_harmless(key, text)
    }
    standard = translate_sasl(standard)
    if key := next(filter(_JAVA_ONLY.fullmatch, standard), None):
        raise UsageError(
            f"the Kafka property {key} names a part that runs only in Java. If TLS with PEM files "
            f"and the standard ways to sign in will do, leave it out with -X {key}="
        )
    if not uses_tls(standard):
        return standard
    if standard.get("ssl.endpoint.identification.algorithm") == "":
        standard["ssl.endpoint.identification.algorithm"] = "none"
    standard = translate_stores(standard, takes_pkcs12=for_librdkafka)
    return translate_tls(standard, can_set_versions=not for_librdkafka)


def switched_off(properties: Mapping[str, str]) -> list[str]:
    """List the TLS or SASL properties that are given, though `security.protocol` disables them."""
    parts = properties.get("security.protocol", "").lower().split("_")
    off = tuple(f"{layer}." for layer in ("ssl", "sasl") if layer not in parts)
    return [key for key in properties if key.startswith(off)]


def require_read_committed(properties: Mapping[str, str]) -> None:
    """Refuse an isolation level at which the records of aborted transactions would be counted."""
    if properties.get("isolation.level", "read_committed").lower() != "read_committed":
        raise UsageError(
            "with tallies, the Kafka property isolation.level must be read_committed, "
            "or events count twice; remove it, or add -X isolation.level=read_committed"
        )


def secrets(properties: Mapping[str, str]) -> list[str]:
    return [value for key, value in properties.items() if value and _SECRET_NAME.search(key)]
