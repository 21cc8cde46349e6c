"""The schema registry's properties among Kafka's, under the names that `Registry` takes."""

from collections.abc import Mapping

from streameval.errors import UsageError
from streameval.kafka.security.handshake import TLS_1_2, versions_of
from streameval.kafka.security.harmless import is_harmless
from streameval.kafka.security.sasl import password_of
from streameval.kafka.security.stores import with_stores

_PREFIX = "schema.registry."
#: Confluent's serializers read these, also where they lack the first.
REGISTRY_PREFIXES = (_PREFIX, "basic.auth.", "bearer.auth.", "proxy.", "request.header.")
_USER_INFO = "basic.auth.user.info"
_APPLIED = {
    *("url", _USER_INFO, "ssl.key.password"),
    *(
        f"ssl.{part}.{form}"
        for part in ("ca", "certificate", "key")
        for form in ("location", "pem")
    ),
}
#: These can only make the checks laxer than they are here, once `versions_of` has TLS 1.2.
_LAXER = {"ssl.protocol", "ssl.enabled.protocols", "ssl.endpoint.identification.algorithm"}
#: How the names of properties that can't be applied begin, and what to do about them.
_REFUSED = {
    "bearer.": f"the registry is read with {_USER_INFO} or a certificate, not a token",
    "request.header.": f"no header is sent to the registry but that of {_USER_INFO}",
    "proxy.": "name the proxy in the variable HTTPS_PROXY or HTTP_PROXY",
    "ssl.": "the registry is read with OpenSSL's own suites, and TLS 1.2 or 1.3",
}


def registry_properties(properties: Mapping[str, str]) -> dict[str, str]:
    """It may have inline PEM, which `stores.as_files` turns into locations."""
    names = {
        key.removeprefix(_PREFIX): key for key in properties if key.startswith(REGISTRY_PREFIXES)
    }
    own = {name: properties[key] for name, key in names.items()}
    own = {name: text for name, text in own.items() if not is_harmless(name, text)}
    own = with_stores(own, takes_pkcs12=False, prefix=_PREFIX)
    source = own.pop("basic.auth.credentials.source", "USER_INFO").upper()
    if source == "SASL_INHERIT":
        own[_USER_INFO] = _kafkas_user(properties)
    elif source == "URL":
        own.pop(_USER_INFO, None)
    elif source != "USER_INFO":
        raise UsageError("basic.auth.credentials.source must be USER_INFO, URL or SASL_INHERIT")
    harmless = _LAXER if TLS_1_2 in versions_of(own) else set()
    for name in sorted(own.keys() - _APPLIED - harmless):
        for start, advice in _REFUSED.items():
            if name.startswith(start):
                raise UsageError(
                    f"{names[name]} can't be applied: {advice}. Leave it out with -X {names[name]}="
                )
    return {name: text for name, text in own.items() if name in _APPLIED}


def _kafkas_user(properties: Mapping[str, str]) -> str:
    if not (user := password_of(properties)):
        raise UsageError("basic.auth.credentials.source=SASL_INHERIT needs a password for Kafka")
    return ":".join(user)
