"""The Java client's security properties that can be left out with no loss of security."""

import re

_ANY = ".*"
_KAFKA_PACKAGE = r"org\.apache\.kafka\.common\.security\.[a-z.]+"
#: Each key is a pattern of names, and its value a pattern of the values that are harmless.
_HARMLESS = {
    # Only a broker reads these. The Java client ignores them too.
    r"ssl\.(client\.auth|principal\.mapping\.rules)|security\.inter\.broker\.protocol": _ANY,
    r"sasl\.(enabled\.mechanisms|mechanism\.inter\.broker\.protocol)": _ANY,
    r"sasl\.oauthbearer\.(allow\.unverified|clock|expected|jwks|scope\.claim)\..+": _ANY,
    # These only say when to authenticate again, and how long to wait for it.
    r"sasl\.login\.(connect|read|refresh|retry)\..+|sasl\.kerberos\.ticket\.renew\..+": _ANY,
    # A truststore is taken only as PEM, which has no password. A store's bytes tell its type.
    r"ssl\.truststore\.password": _ANY,
    r"ssl\.(key|trust)store\.type": "PEM|JKS|JCEKS|PKCS12",
    # These name Java's standard classes, whose work OpenSSL and the Python clients do.
    r"ssl\.(key|trust)manager\.algorithm": "PKIX|(Sun|NewSun|Ibm)?X509",
    r"ssl\.provider": "SunJSSE",
    r"ssl\.secure\.random\.implementation": r"DRBG|SHA1PRNG|NativePRNG\w*|Windows-PRNG",
    r"ssl\.engine\.factory\.class": _KAFKA_PACKAGE + "DefaultSslEngineFactory",
    r"sasl\.login\.class": _KAFKA_PACKAGE + "(Default|Kerberos|OAuthBearerRefreshing)Login",
    r"sasl\.client\.callback\.handler\.class": _KAFKA_PACKAGE + r"\w*ClientCallbackHandler",
    r"sasl\.oauthbearer\.jwt\.validator\.class": _KAFKA_PACKAGE + "(Default|Client)JwtValidator",
    r"sasl\.oauthbearer\.jwt\.retriever\.class": (
        _KAFKA_PACKAGE + "(Default|ClientCredentials)JwtRetriever"
    ),
    # In Java this is only where kinit is. librdkafka would run it as the whole command.
    r"sasl\.kerberos\.kinit\.cmd": r"\S*kinit",
}


def is_harmless(key: str, value: str) -> bool:
    return any(
        re.fullmatch(name, key) and re.fullmatch(values, value, re.IGNORECASE | re.DOTALL)
        for name, values in _HARMLESS.items()
    )
