"""Picks the schema registry's properties out of Kafka's, under the names that `Registry` takes."""

from collections.abc import Mapping

from streameval.errors import UsageError
from streameval.kafka.security.harmless import is_harmless
from streameval.kafka.security.sasl import credentials
from streameval.kafka.security.stores import PEM_PROPERTIES, translate_stores
from streameval.kafka.security.tls import TLS_1_2, enabled_versions

_PREFIX = "schema.registry."
#: The registry's properties start with these. The last four may also follow `schema.registry.`.
REGISTRY_PREFIXES = (_PREFIX, "basic.auth.", "bearer.auth.", "proxy.", "request.header.")
_USER_INFO = "basic.auth.user.info"
_APPLIED = {"url", _USER_INFO, "ssl.key.password", *PEM_PROPERTIES}
#: If TLS 1.2 is enabled, these could only loosen our checks, so they are ignored.
_LAXER = {"ssl.protocol", "ssl.enabled.protocols", "ssl.endpoint.identification.algorithm"}
#: A property with one of these prefixes can't be applied, and is refused with this advice.
_REFUSED = {
    "bearer.": f"the registry is read with {_USER_INFO} or a certificate, not a token",
    "request.header.": f"no header is sent to the registry but that of {_USER_INFO}",
    "proxy.": "name the proxy in the variable HTTPS_PROXY or HTTP_PROXY",
    "ssl.": "the registry is read with OpenSSL's given suites, and TLS 1.2 or 1.3",
}


def registry_properties(properties: Mapping[str, str]) -> dict[str, str]:
    """Return the registry's properties. Any inline PEM still needs `stores.as_files`."""
    names = {
        key.removeprefix(_PREFIX): key for key in properties if key.startswith(REGISTRY_PREFIXES)
    }
    given = {name: properties[key] for name, key in names.items()}
    given = {name: text for name, text in given.items() if not is_harmless(name, text)}
    given = translate_stores(given, takes_pkcs12=False, prefix=_PREFIX)
    source = given.pop("basic.auth.credentials.source", "USER_INFO").upper()
    if source == "SASL_INHERIT":
        if not (user := credentials(properties)):
            raise UsageError(
                "basic.auth.credentials.source=SASL_INHERIT needs a password for Kafka"
            )
        given[_USER_INFO] = ":".join(user)
    elif source == "URL":
        given.pop(_USER_INFO, None)
    elif source != "USER_INFO":
        raise UsageError("basic.auth.credentials.source must be USER_INFO, URL or SASL_INHERIT")
    ignored = _LAXER if TLS_1_2 in enabled_versions(given) else set()
    for name in sorted(given.keys() - _APPLIED - ignored):
        for start, advice in _REFUSED.items():
            if name.startswith(start):
                raise UsageError(
                    f"{names[name]} can't be applied: {advice}. Leave it out with -X {names[name]}="
                )
    return {name: text for name, text in given.items() if name in _APPLIED}
