"""Picks the properties to use from the file of `--kafka-config`, which other programs may share.

A property that affects reading or security is kept, and is later applied or refused. The others are
ignored: they belong to producers, groups, Streams, serializers or the file's own program.
"""

import difflib
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from streameval.config.files.properties_file import providers_of, read_properties, with_secrets
from streameval.errors import UsageError
from streameval.kafka.security.harmless import is_harmless

#: These properties affect how a consumer reads.
_READING = re.compile(
    # The Java consumer has these, and so has librdkafka.
    r"bootstrap\.servers|check\.crcs|client\.(id|rack|dns\.lookup)|connections\.max\.idle\.ms"
    r"|enable\.metrics\.push|fetch\..+|heartbeat\.interval\.ms|isolation\.level"
    r"|max\.partition\.fetch\.bytes|metadata\.(max\.age\.ms|recovery\..+)"
    r"|(receive|send)\.buffer\.bytes|(reconnect|retry)\.backoff\..+"
    r"|(request|session|socket\.connection\.setup)\.timeout\.ms|schema\.registry\.url"
    # Only librdkafka has these.
    r"|api\.version\..+|broker\.(address|version)\..+|builtin\.features|client\.software\..+"
    r"|coordinator\.query\.interval\.ms|debug|log_level|log\.(connection\.close|thread\.name)"
    r"|(receive\.)?message\.(copy\.)?max\.bytes|metadata\.broker\.list|plugin\.library\.paths"
    r"|queued\.(min|max)\.messages.*|socket\.(timeout|send|receive|keepalive|nagle|max)\..+"
    r"|topic\.metadata\..+"
)
_SECURITY = re.compile(
    r"(schema\.registry\.)?"
    r"(enable\.)?(ssl|sasl|security|https|basic\.auth|bearer\.auth|proxy|request\.header)\..+"
)
#: These are for other connections and Java's plugins, whose security is not this client's.
_FOR_OTHERS = re.compile(
    r"(producer|admin|(restore|global)\.consumer|confluent\.(monitoring|metrics)|rule|config)\..+"
)
_SOUNDS_LIKE_SECURITY = re.compile(
    r"ssl|tls|sasl|secur|jaas|kerberos|auth(?!or\b)|crypt|cert|(key|trust).?store"
    r"|user.?name|password|secret|credential",
    re.IGNORECASE,
)
#: A typo in one of these would change what is read, or how safely.
_VITAL = ("bootstrap.servers", "isolation.level", "security.protocol", "schema.registry.url")
#: Streams and Connect put these prefixes on their consumers' properties. The later prefix wins.
_CONSUMER_PREFIXES = ("consumer.", "main.consumer.")
#: An empty value counts only for these. Any other empty property is treated as not set.
_MAY_BE_EMPTY = ("ssl.endpoint.identification.algorithm", "security.protocol")
_MINUS_ONE_IS_DEFAULT = ("receive.buffer.bytes", "send.buffer.bytes", "connections.max.idle.ms")


class MergedProperties(dict[str, str]):
    """The Kafka properties of all sources, ordered so that those that take priority come later."""

    #: These properties of the file were left out.
    ignored: tuple[str, ...] = ()
    #: These are the file's bootstrap servers, as it writes them.
    brokers = ""


def merged(
    path: Path | None, layers: Iterable[Mapping[str, str]], environment: Mapping[str, str]
) -> MergedProperties:
    """Merge the file and the `layers`. Each layer beats all before it, property by property."""
    in_file = _for_consumers(read_properties(path)) if path else {}
    providers = providers_of(in_file)
    given: dict[str, str] = {}
    for layer in layers:
        given = _without(given, layer) | dict(layer)
    offered = {key: text for key, text in _without(in_file, given).items() if _is_set(key, text)}
    kept = {key: text for key, text in offered.items() if _screen(key, text, path)}
    brokers = kept.pop("metadata.broker.list", "")
    brokers = kept.pop("bootstrap.servers", brokers)

    properties = MergedProperties()
    for key, text in (kept | given).items():
        if _is_set(key, text):
            properties[key] = with_secrets(text, environment, providers if key in kept else None)
    properties.brokers = with_secrets(brokers, environment, providers)
    unused = offered.keys() - kept.keys() - {"bootstrap.servers", "metadata.broker.list"}
    properties.ignored = tuple(sorted(k for k in unused if not k.startswith("config.providers")))
    return properties


def _without(properties: Mapping[str, str], others: Mapping[str, str]) -> dict[str, str]:
    return {key: text for key, text in properties.items() if key not in others}


def _is_set(key: str, text: str) -> bool:
    return bool(text) or key in _MAY_BE_EMPTY


def _for_consumers(properties: dict[str, str]) -> dict[str, str]:
    flat = {key: text for key, text in properties.items() if not key.startswith(_CONSUMER_PREFIXES)}
    for prefix in _CONSUMER_PREFIXES:
        layer = {k.removeprefix(prefix): v for k, v in properties.items() if k.startswith(prefix)}
        flat = _without(flat, layer) | layer
    return flat


def _screen(key: str, text: str, path: Path | None) -> bool:
    """Tell whether to keep a property. Refuse an unknown one that seems too important to ignore."""
    if _SECURITY.fullmatch(key):
        return not is_harmless(key.removeprefix("schema.registry."), text)
    if _READING.fullmatch(key):
        return not (key in _MINUS_ONE_IS_DEFAULT and text == "-1")
    if _FOR_OTHERS.fullmatch(key):
        return False
    if close := difflib.get_close_matches(key.lower(), _VITAL, n=1, cutoff=0.85):
        raise UsageError(f"{path}: {key} is no Kafka property; did you mean {close[0]}?")
    if _SOUNDS_LIKE_SECURITY.search(key):
        raise UsageError(
            f"{path}: {key} is no Kafka property, but may bear on security. Give it Kafka's own "
            f"name, or leave it out with -X {key}="
        )
    return False
