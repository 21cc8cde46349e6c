"""Kafka's standard property names, as kafka-python's options."""

import ssl
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from kafka.errors import SaslAuthenticationFailedError
from kafka.net.sasl.oauth import AbstractTokenProvider

from streameval.errors import UsageError
from streameval.kafka.protocol import KafkaFaultError
from streameval.kafka.security import sasl
from streameval.kafka.security.handshake import TLS_1_2, TLS_1_3, versions_of
from streameval.kafka.security.stores import as_files
from streameval.kafka.security.tokens import Tokens, amazons, client_credentials


def _boolean(text: str) -> bool:
    if text.lower() not in ("true", "false"):
        raise ValueError(text)
    return text.lower() == "true"


def _version(text: str) -> tuple[int, ...]:
    return tuple(map(int, text.split(".")[:3]))


def _one_of(*choices: str) -> Callable[[str], str]:
    return lambda text: choices[[choice.lower() for choice in choices].index(text.lower())]


_NUMBERS = (
    *("fetch.min.bytes", "fetch.max.bytes", "max.partition.fetch.bytes"),
    *("request.timeout.ms", "retry.backoff.ms", "reconnect.backoff.ms", "reconnect.backoff.max.ms"),
    *("metadata.max.age.ms", "connections.max.idle.ms", "receive.message.max.bytes"),
    "session.timeout.ms",
)
#: Tuning that the Java client and librdkafka have. kafka-python reads as well without it.
LACKING = {
    *("enable.metrics.push", "heartbeat.interval.ms", "retry.backoff.max.ms"),
    *("metadata.recovery.strategy", "metadata.recovery.rebootstrap.trigger.ms"),
    "socket.connection.setup.timeout.ms",
}
_TLS = {
    *(
        f"ssl.{part}.{form}"
        for part in ("ca", "certificate", "key")
        for form in ("location", "pem")
    ),
    *("ssl.key.password", "ssl.cipher.suites", "ssl.enabled.protocols"),
    *("ssl.endpoint.identification.algorithm", "enable.ssl.certificate.verification"),
}
_TOKENS = {
    *(sasl.TOKEN_URL, sasl.CLIENT_ID, sasl.CLIENT_SECRET, "https.ca.location", "https.ca.pem"),
    *(f"sasl.oauthbearer.{name}" for name in ("method", "scope", "extensions", "sub.claim.name")),
    *(sasl.AWS_PROFILE, sasl.AWS_ROLE, sasl.AWS_SESSION),
}
_VERSIONS = {TLS_1_2: ssl.TLSVersion.TLSv1_2, TLS_1_3: ssl.TLSVersion.TLSv1_3}
_OPTIONS: dict[str, tuple[str, Callable[[str], Any]]] = {
    **{key: (key.replace(".", "_"), int) for key in _NUMBERS},
    "bootstrap.servers": ("bootstrap_servers", lambda text: text.split(",")),
    "broker.version.fallback": ("api_version", _version),
    "check.crcs": ("check_crcs", _boolean),
    "client.id": ("client_id", str),
    "client.rack": ("client_rack", str),
    "client.dns.lookup": ("client_dns_lookup", str),
    "fetch.wait.max.ms": ("fetch_max_wait_ms", int),
    "isolation.level": ("isolation_level", _one_of("read_committed", "read_uncommitted")),
    "security.protocol": (
        "security_protocol",
        _one_of("PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"),
    ),
    "sasl.mechanism": (
        "sasl_mechanism",
        _one_of("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER"),
    ),
    "sasl.username": ("sasl_plain_username", str),
    "sasl.password": ("sasl_plain_password", str),
    "socket.receive.buffer.bytes": ("receive_buffer_bytes", int),
    "socket.send.buffer.bytes": ("send_buffer_bytes", int),
}


def _tls(properties: Mapping[str, str]) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    verifies = properties.get("enable.ssl.certificate.verification", "").lower() != "false"
    checks_name = properties.get("ssl.endpoint.identification.algorithm", "").lower() != "none"
    context.check_hostname = verifies and checks_name
    if not verifies:
        context.verify_mode = ssl.CERT_NONE
    versions = [_VERSIONS[name] for name in versions_of(properties)]
    context.minimum_version, context.maximum_version = min(versions), max(versions)
    if suites := properties.get("ssl.cipher.suites"):
        try:
            context.set_ciphers(suites)
        except ssl.SSLError:
            raise UsageError("ssl.cipher.suites names no suite that OpenSSL has") from None
    _load_stores(context, properties)
    return context


def _load_stores(context: ssl.SSLContext, properties: Mapping[str, str]) -> None:
    name = "ssl.ca.location or ssl.truststore.*"
    try:
        with as_files(properties) as located:
            ca = located.get("ssl.ca.location")
            if not ca:
                context.load_default_certs()
            elif Path(ca).is_dir():
                context.load_verify_locations(capath=ca, cadata=located.get("ssl.ca.pem"))
            else:
                context.load_verify_locations(cafile=ca, cadata=located.get("ssl.ca.pem"))
            name = "ssl.certificate.location, ssl.key.location, ssl.keystore.* or ssl.key.password"
            if certificate := located.get("ssl.certificate.location"):
                # With no password at all, OpenSSL would ask on the terminal.
                password = located.get("ssl.key.password", "")
                context.load_cert_chain(certificate, located.get("ssl.key.location"), password)
    except OSError as error:
        raise UsageError(f"can't use {name}: {error.strerror}; the files must be PEM") from None


class _TokenProvider(AbstractTokenProvider):  # type: ignore[misc]
    def __init__(self, tokens: Tokens, extensions: str = "") -> None:
        self._tokens = tokens
        pairs = [pair.partition("=") for pair in extensions.split(",") if pair]
        self._extensions = {name.strip(): text.strip() for name, _, text in pairs}

    def token(self) -> str:
        try:
            return self._tokens.current().text
        except KafkaFaultError as fault:
            raise SaslAuthenticationFailedError(str(fault)) from None

    def extensions(self) -> dict[str, str]:
        return self._extensions


def _token_provider(properties: Mapping[str, str]) -> _TokenProvider:
    if properties["sasl.mechanism"] == sasl.MSK_IAM:
        return _TokenProvider(amazons(properties))
    if not properties.keys() >= {sasl.TOKEN_URL, sasl.CLIENT_ID, sasl.CLIENT_SECRET}:
        raise UsageError(
            f"with kafka-python, OAUTHBEARER needs {sasl.TOKEN_URL}, {sasl.CLIENT_ID} and "
            f"{sasl.CLIENT_SECRET}; give them, or use --client librdkafka"
        )
    extensions = properties.get("sasl.oauthbearer.extensions", "")
    return _TokenProvider(client_credentials(properties), extensions)


def options(properties: Mapping[str, str]) -> dict[str, Any]:
    properties = dict(properties)
    translated: dict[str, Any] = {}
    if properties.get("security.protocol", "").upper().endswith("SSL"):
        translated["ssl_context"] = _tls(properties)
    if properties.get("sasl.mechanism") == "GSSAPI":
        raise UsageError("Kerberos needs --client librdkafka; see the docs on security")
    if properties.get("sasl.mechanism") in ("OAUTHBEARER", sasl.MSK_IAM):
        translated["sasl_oauth_token_provider"] = _token_provider(properties)
        properties["sasl.mechanism"] = "OAUTHBEARER"
    for key, text in properties.items():
        if key in _TLS | _TOKENS | LACKING:
            continue
        if key not in _OPTIONS:
            raise UsageError(
                f"kafka-python has no Kafka property {key}; remove it, or use --client librdkafka"
            )
        option, convert = _OPTIONS[key]
        try:
            translated[option] = convert(text)
        except ValueError:
            raise UsageError(f"the Kafka property {key} has a value that it can't take") from None
    return translated
