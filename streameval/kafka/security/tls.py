"""TLS versions and cipher suites: Java's properties in OpenSSL's terms, and Python's context.

Neither client goes below TLS 1.2, and neither can choose among the suites of TLS 1.3.
"""

import re
import ssl
from collections.abc import Mapping
from pathlib import Path

from streameval.errors import UsageError
from streameval.kafka.security.stores import PEM_PROPERTIES, as_files

TLS_1_2, TLS_1_3 = "TLSv1.2", "TLSv1.3"
#: `ssl_context` applies these properties.
CONTEXT_PROPERTIES = {
    *PEM_PROPERTIES,
    *("ssl.key.password", "ssl.cipher.suites", "ssl.enabled.protocols"),
    *("ssl.endpoint.identification.algorithm", "enable.ssl.certificate.verification"),
}
_VERSIONS = {TLS_1_2: ssl.TLSVersion.TLSv1_2, TLS_1_3: ssl.TLSVersion.TLSv1_3}
_OLDER = {"SSLv2Hello", "SSLv3", "TLSv1", "TLSv1.1"}
_SUITES_OF_1_3 = (
    "TLS_AES_128_GCM_SHA256",
    "TLS_AES_256_GCM_SHA384",
    "TLS_CHACHA20_POLY1305_SHA256",
)
_JAVA_SUITE = re.compile(r"(TLS|SSL)_\w+")
_SUITE_OF_1_2 = re.compile(
    r"TLS_(?:(?P<exchange>ECDHE_ECDSA|ECDHE_RSA|DHE_RSA)|RSA)_WITH_"
    r"(?:AES_(?P<bits>128|256)_(?:CBC_)?(?P<rest>(?:GCM_)?SHA\d*)|CHACHA20_POLY1305_SHA256)"
)
#: librdkafka has no setting for TLS versions. This suite needs a pre-shared key, which librdkafka
#: never has. Allowing only this suite therefore turns TLS 1.2 off.
_NO_SUITE_OF_1_2 = "PSK-AES256-GCM-SHA384"


def uses_tls(properties: Mapping[str, str]) -> bool:
    return properties.get("security.protocol", "").upper().endswith("SSL")


def translate_tls(properties: Mapping[str, str], can_set_versions: bool) -> dict[str, str]:
    """Translate versions and suites. Unless `can_set_versions`, suites must rule out TLS 1.2."""
    standard = dict(properties)
    versions = enabled_versions(properties)
    standard.pop("ssl.protocol", None)
    standard.pop("ssl.enabled.protocols", None)
    suites = _listed(properties.get("ssl.cipher.suites", ""))
    if suites and all(map(_JAVA_SUITE.fullmatch, suites)):  # Otherwise the list is OpenSSL's.
        suites_of_1_2 = [name for name in map(_openssl_name, suites) if name]
        if not suites_of_1_2:
            versions.discard(TLS_1_2)
        if not set(suites) & set(_SUITES_OF_1_3):
            versions.discard(TLS_1_3)
        if not versions:
            raise UsageError(
                "ssl.cipher.suites has no suite for the enabled versions of TLS that this client "
                "knows; add one with AES or ChaCha20"
            )
        if TLS_1_3 in versions or not can_set_versions:
            _require_all_of_1_3(suites)
        standard["ssl.cipher.suites"] = ":".join(suites_of_1_2) or _NO_SUITE_OF_1_2
    if can_set_versions:
        standard["ssl.enabled.protocols"] = ",".join(sorted(versions))
    elif TLS_1_2 not in versions:
        standard["ssl.cipher.suites"] = _NO_SUITE_OF_1_2
    return standard


def enabled_versions(properties: Mapping[str, str]) -> set[str]:
    enabled = set(_listed(properties.get("ssl.enabled.protocols", ""))) or {TLS_1_2, TLS_1_3}
    newest = properties.get("ssl.protocol", TLS_1_3).lower()
    if newest == TLS_1_2.lower():
        enabled.discard(TLS_1_3)
    elif newest not in ("default", "ssl", "tls", TLS_1_3.lower()):
        raise UsageError(f"ssl.protocol must be {TLS_1_2} or {TLS_1_3}; older ones are not spoken")
    versions = enabled - _OLDER
    if not versions or versions - {TLS_1_2, TLS_1_3}:
        raise UsageError(
            f"ssl.enabled.protocols must list {TLS_1_2} or {TLS_1_3}, and none newer than "
            "ssl.protocol allows; older ones are not spoken"
        )
    return versions


def _listed(text: str) -> list[str]:
    return text.replace(",", " ").split()


def _openssl_name(suite: str) -> str | None:
    """Return OpenSSL's name for a suite, or None if it is of TLS 1.3, or too old to be offered.

    >>> _openssl_name("TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256")
    'ECDHE-RSA-AES128-GCM-SHA256'
    """
    if not (match := _SUITE_OF_1_2.fullmatch(suite)):
        return None
    cipher = f"AES{match['bits']}_{match['rest']}" if match["bits"] else "CHACHA20_POLY1305"
    name = f"{match['exchange']}_{cipher}" if match["exchange"] else cipher
    return name.replace("_", "-")


def _require_all_of_1_3(suites: list[str]) -> None:
    if missing := [suite for suite in _SUITES_OF_1_3 if suite not in suites]:
        raise UsageError(
            "this client can't keep to ssl.cipher.suites: it always offers all three suites of "
            "TLS 1.3, and only the broker can limit those. To accept that, add "
            f"-X ssl.cipher.suites={','.join(suites + missing)}"
        )


def ssl_context(properties: Mapping[str, str]) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    verifies = properties.get("enable.ssl.certificate.verification", "").lower() != "false"
    checks_name = properties.get("ssl.endpoint.identification.algorithm", "").lower() != "none"
    context.check_hostname = verifies and checks_name
    if not verifies:
        context.verify_mode = ssl.CERT_NONE
    versions = [_VERSIONS[name] for name in enabled_versions(properties)]
    context.minimum_version, context.maximum_version = min(versions), max(versions)
    if suites := properties.get("ssl.cipher.suites"):
        try:
            context.set_ciphers(suites)
        except ssl.SSLError:
            raise UsageError("ssl.cipher.suites names no suite that OpenSSL has") from None
    _load_stores(context, properties)
    return context


def _load_stores(context: ssl.SSLContext, properties: Mapping[str, str]) -> None:
    name = "ssl.ca.location or ssl.truststore.*"  # An error blames the properties in this name.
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
