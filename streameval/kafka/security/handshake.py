"""Java's limits on the versions and cipher suites of TLS, in OpenSSL's terms.

Neither client goes below TLS 1.2, and neither can choose among the suites of TLS 1.3.
"""

import re
from collections.abc import Mapping

from streameval.errors import UsageError

TLS_1_2, TLS_1_3 = "TLSv1.2", "TLSv1.3"
_OLDER = {"SSLv2Hello", "SSLv3", "TLSv1", "TLSv1.1"}
_SUITES_OF_1_3 = (
    "TLS_AES_128_GCM_SHA256",
    "TLS_AES_256_GCM_SHA384",
    "TLS_CHACHA20_POLY1305_SHA256",
)
_JAVAS_NAME = re.compile(r"(TLS|SSL)_\w+")
_SUITE_OF_1_2 = re.compile(
    r"TLS_(?:(?P<exchange>ECDHE_ECDSA|ECDHE_RSA|DHE_RSA)|RSA)_WITH_"
    r"(?:AES_(?P<bits>128|256)_(?:CBC_)?(?P<rest>(?:GCM_)?SHA\d*)|CHACHA20_POLY1305_SHA256)"
)
#: librdkafka has no setting for versions. This suite needs a shared key, which it never has. So
#: when it is the only one allowed for TLS 1.2, no such handshake can succeed.
_NO_SUITE_OF_1_2 = "PSK-AES256-GCM-SHA384"


def with_handshake(properties: Mapping[str, str], can_set_versions: bool) -> dict[str, str]:
    """A client that `can_set_versions` finds them in `ssl.enabled.protocols`."""
    standard = dict(properties)
    versions = versions_of(properties)
    standard.pop("ssl.protocol", None)
    standard.pop("ssl.enabled.protocols", None)
    suites = _listed(properties.get("ssl.cipher.suites", ""))
    if suites and all(map(_JAVAS_NAME.fullmatch, suites)):  # otherwise it is OpenSSL's own list
        older = [name for name in map(_in_openssl, suites) if name]
        if not older:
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
        standard["ssl.cipher.suites"] = ":".join(older) or _NO_SUITE_OF_1_2
    if can_set_versions:
        standard["ssl.enabled.protocols"] = ",".join(sorted(versions))
    elif TLS_1_2 not in versions:
        standard["ssl.cipher.suites"] = _NO_SUITE_OF_1_2
    return standard


def versions_of(properties: Mapping[str, str]) -> set[str]:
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


def _in_openssl(suite: str) -> str | None:
    """None for a suite of TLS 1.3, and for one that is too old to be offered.

    >>> _in_openssl("TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256")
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
