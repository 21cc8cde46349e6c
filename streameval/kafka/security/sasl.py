"""SASL: translates a Java client's login module and its options to librdkafka's properties.

In Java, `sasl.jaas.config=...PlainLoginModule required username="me" password="x";` signs in. Here
that becomes `sasl.username=me` and `sasl.password=x`. What needs Java code to run is refused.
"""

import re
import urllib.parse
from collections.abc import Mapping

from streameval.errors import UsageError
from streameval.kafka.security.stores import translate_stores

#: This is Amazon MSK's mechanism. The three properties after it choose the AWS credentials.
MSK_IAM = "AWS_MSK_IAM"
AWS_PROFILE, AWS_ROLE, AWS_SESSION = "sasl.aws.profile", "sasl.aws.role", "sasl.aws.session"
TOKEN_URL = "sasl.oauthbearer.token.endpoint.url"
CLIENT_ID, CLIENT_SECRET = "sasl.oauthbearer.client.id", "sasl.oauthbearer.client.secret"

_OPTION = re.compile(r"""([\w.$-]+)\s*=\s*("(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|[^\s;"']+)""")
_MODULE = re.compile(r"\s*(?:(?:[\w$]+\.)*(\w+)\s+[A-Za-z]+)?[\s;]*")
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r"}
_PASSWORD = {"username": "sasl.username", "password": "sasl.password", "serviceName": None}
#: For each login module, this maps an option to the property that it sets, or to None if ignored.
_MODULES: dict[str, Mapping[str, str | None]] = {
    "PlainLoginModule": _PASSWORD,
    "ScramLoginModule": _PASSWORD,
    "Krb5LoginModule": {
        "principal": "sasl.kerberos.principal",
        "keyTab": "sasl.kerberos.keytab",
        "serviceName": "sasl.kerberos.service.name",
        **dict.fromkeys(("useKeyTab", "useTicketCache", "storeKey", "renewTGT", "renewTicket")),
        **dict.fromkeys(("doNotPrompt", "refreshKrb5Config", "isInitiator", "client", "debug")),
    },
    "OAuthBearerLoginModule": {
        "clientId": CLIENT_ID,
        "clientSecret": CLIENT_SECRET,
        "scope": "sasl.oauthbearer.scope",
        "ssl.protocol": None,
        # These are Strimzi's names for the options.
        "oauth.client.id": CLIENT_ID,
        "oauth.client.secret": CLIENT_SECRET,
        "oauth.scope": "sasl.oauthbearer.scope",
        "oauth.token.endpoint.uri": TOKEN_URL,
    },
    "IAMLoginModule": {
        "awsProfileName": AWS_PROFILE,
        "awsRoleArn": AWS_ROLE,
        "awsRoleSessionName": AWS_SESSION,
        **dict.fromkeys(("awsDebugCreds", "awsMaxRetries", "awsMaxBackOffTimeMs", "awsStsRegion")),
    },
}
_HANDLERS = ("sasl.login.callback.handler.class", "sasl.client.callback.handler.class")
_OAUTH_HANDLERS = {"OAuthBearerLoginCallbackHandler", "JaasClientOauthLoginCallbackHandler"}
_AWS_HANDLERS = {"IAMClientCallbackHandler", "IAMOAuthBearerLoginCallbackHandler"}
#: These prefixes are of other ways to sign in than OAuth's client secret.
_NOT_FOR_A_SECRET = ("sasl.oauthbearer.assertion.", "sasl.kerberos.")
_SUPPORTED = (
    "sign in with a password (PLAIN or SCRAM), OAuth's client credentials, Amazon's IAM, "
    "Kerberos or a certificate, as the docs on security show"
)


def translate_sasl(properties: Mapping[str, str]) -> dict[str, str]:
    standard = dict(properties)
    protocol = standard.get("security.protocol", "").upper()
    if not protocol.startswith("SASL"):
        if sign_in := standard.keys() & {"sasl.username", "sasl.jaas.config", CLIENT_ID}:
            raise UsageError(f"{min(sign_in)} has no effect without -X security.protocol=SASL_SSL")
        return {key: text for key, text in standard.items() if not key.startswith("sasl.")}
    handlers = {key: standard.pop(key).rpartition(".")[2] for key in _HANDLERS if key in standard}
    for key, handler in handlers.items():
        if handler not in _OAUTH_HANDLERS | _AWS_HANDLERS:
            raise UsageError(f"{key} names a class that runs only in Java; {_SUPPORTED}")
    for_aws = bool(_AWS_HANDLERS & set(handlers.values()))
    if jaas := standard.pop("sasl.jaas.config", None):
        standard = _from_jaas(jaas, for_aws) | standard
    is_kerberos = "sasl.kerberos.service.name" in standard  # GSSAPI is Java's default mechanism.
    mechanism = standard.get("sasl.mechanism", "GSSAPI" if is_kerberos else "").upper()
    standard["sasl.mechanism"] = MSK_IAM if for_aws else mechanism
    if not mechanism:
        raise UsageError(
            "say how to sign in: -X sasl.mechanism=PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512"
        )
    if standard["sasl.mechanism"] == MSK_IAM and protocol != "SASL_SSL":
        raise UsageError("Amazon's IAM needs -X security.protocol=SASL_SSL")
    if standard["sasl.mechanism"] == "OAUTHBEARER":
        return _translate_oauth(standard)
    if mechanism.startswith(("PLAIN", "SCRAM")) and not credentials(standard):
        raise UsageError("this sasl.mechanism needs both sasl.username and sasl.password")
    unused = ("sasl.oauthbearer.", *(() if mechanism == "GSSAPI" else ("sasl.kerberos.",)))
    return {key: text for key, text in standard.items() if not key.startswith(unused)}


def credentials(properties: Mapping[str, str]) -> tuple[str, str] | None:
    """Return the user's name and password, if both are given."""
    jaas = properties.get("sasl.jaas.config")
    given = {**(_from_jaas(jaas, for_aws=False) if jaas else {}), **properties}
    name, password = given.get("sasl.username"), given.get("sasl.password")
    return (name, password) if name and password else None


def _from_jaas(jaas: str, for_aws: bool) -> dict[str, str]:
    options = {name: _unquoted(value) for name, value in _OPTION.findall(jaas)}
    if not (match := _MODULE.fullmatch(_OPTION.sub("", jaas))):
        raise UsageError(
            "sasl.jaas.config must be one login module, as in ...PlainLoginModule required "
            'username="me" password="secret"; with straight quotes around each value'
        )
    module = "IAMLoginModule" if for_aws else match[1]
    if module not in _MODULES and not options.keys() >= {"username", "password"}:
        raise UsageError(
            f"sasl.jaas.config has a login module that runs only in Java; {_SUPPORTED}"
        )
    known = _MODULES.get(module, _PASSWORD)
    properties = _pop_oauth_options(options) if module == "OAuthBearerLoginModule" else {}
    if options.pop("tokenauth", "").lower() == "true":
        raise UsageError(f"sasl.jaas.config: neither client takes a delegation token; {_SUPPORTED}")
    for name, value in options.items():
        if name not in known and not name.startswith("user_"):  # `user_*` is only for brokers.
            raise UsageError(
                f"sasl.jaas.config: the option {name} works only in Java; remove it, or give "
                "another sasl.jaas.config with -X"
            )
        if key := known.get(name):
            properties[key] = value
    if module == "Krb5LoginModule":
        properties["sasl.mechanism"] = "GSSAPI"
        if "sasl.kerberos.keytab" not in properties:  # Another program renews the ticket.
            properties["sasl.kerberos.min.time.before.relogin"] = "0"
    return properties


def _unquoted(value: str) -> str:
    if value[0] not in "\"'":
        return value
    return re.sub(r"\\(.)", lambda escape: _ESCAPES.get(escape[1], escape[1]), value[1:-1])


def _pop_oauth_options(options: dict[str, str]) -> dict[str, str]:
    """Take the extensions and the token server's truststore out of `options`, as properties."""
    extensions, trust = [], {}
    for name in list(options):
        if name.startswith("extension_"):
            extensions.append(f"{name.removeprefix('extension_')}={options.pop(name)}")
        elif name.removeprefix("oauth.").startswith("ssl.truststore."):
            trust[name.removeprefix("oauth.")] = options.pop(name)
    stores = translate_stores(trust, takes_pkcs12=False, prefix="sasl.jaas.config's ")
    properties = {
        key.replace("ssl.", "https."): text for key, text in stores.items() if "ssl.ca." in key
    }
    if extensions:
        properties["sasl.oauthbearer.extensions"] = ",".join(extensions)
    return properties


def _translate_oauth(standard: dict[str, str]) -> dict[str, str]:
    for key in (CLIENT_ID, CLIENT_SECRET):
        if text := standard.pop(key.replace(".client.", ".client.credentials.client."), None):
            standard[key] = text
    is_encoded = standard.pop("sasl.oauthbearer.header.urlencode", "").lower() == "true"
    if standard.keys() & {"sasl.oauthbearer.method", "enable.sasl.oauthbearer.unsecure.jwt"}:
        return standard  # These properties are already librdkafka's.
    has_url = standard.get(TOKEN_URL, "").lower().startswith(("http://", "https://"))
    if not (has_url and standard.get(CLIENT_ID) and standard.get(CLIENT_SECRET)):
        raise UsageError(
            f"OAUTHBEARER needs {TOKEN_URL} (http or https), {CLIENT_ID} and {CLIENT_SECRET}. For "
            "a signed assertion, use librdkafka's own properties, with sasl.oauthbearer.method=oidc"
        )
    if is_encoded:
        standard |= {k: urllib.parse.quote_plus(standard[k]) for k in (CLIENT_ID, CLIENT_SECRET)}
    if standard.keys() & {f"sasl.oauthbearer.assertion.{n}" for n in ("file", "private.key.file")}:
        raise UsageError(
            "OAUTHBEARER has both a client secret and sasl.oauthbearer.assertion.*; remove one"
        )
    kept = {k: text for k, text in standard.items() if not k.startswith(_NOT_FOR_A_SECRET)}
    return kept | {"sasl.oauthbearer.method": "oidc"}
