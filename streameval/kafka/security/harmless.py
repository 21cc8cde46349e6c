"""The Java client's security properties that can be left out with no loss of security."""

import re

_ANY = ".*"
_KAFKAS = r"org\.apache\.kafka\.common\.security\.[a-z.]+"
#: Patterns of a name, and of the values with which it is harmless.
_HARMLESS = {
    # Only a broker reads these. The Java client ignores them too.
    r"ssl\.(client\.auth|principal\.mapping\.rules)|security\.inter\.broker\.protocol": _ANY,
    r"sasl\.(enabled\.mechanisms|mechanism\.inter\.broker\.protocol)": _ANY,
    r"sasl\.oauthbearer\.(allow\.unverified|clock|expected|jwks|scope\.claim)\..+": _ANY,
    # When to sign in anew, and how long to wait for it.
    r"sasl\.login\.(connect|read|refresh|retry)\..+|sasl\.kerberos\.ticket\.renew\..+": _ANY,
    # A truststore is taken only as PEM, which has no password. A store's bytes tell its type.
    r"ssl\.truststore\.password": _ANY,
    r"ssl\.(key|trust)store\.type": "PEM|JKS|JCEKS|PKCS12",
    # Java's stock parts, whose work OpenSSL and the clients here do.
    r"ssl\.(key|trust)manager\.algorithm": "PKIX|(Sun|NewSun|Ibm)?X509",
    r"ssl\.provider": "SunJSSE",
    r"ssl\.secure\.random\.implementation": r"DRBG|SHA1PRNG|NativePRNG\w*|Windows-PRNG",
    r"ssl\.engine\.factory\.class": _KAFKAS + "DefaultSslEngineFactory",
    r"sasl\.login\.class": _KAFKAS + "(Default|Kerberos|OAuthBearerRefreshing)Login",
    r"sasl\.client\.callback\.handler\.class": _KAFKAS + r"\w*ClientCallbackHandler",
    r"sasl\.oauthbearer\.jwt\.validator\.class": _KAFKAS + "(Default|Client)JwtValidator",
    r"sasl\.oauthbearer\.jwt\.retriever\.class": (
        _KAFKAS + "(Default|ClientCredentials)JwtRetriever"
    ),
    # In Java this is only where kinit is. librdkafka would run it as the whole command.
    r"sasl\.kerberos\.kinit\.cmd": r"\S*kinit",
}


def is_harmless(key: str, value: str) -> bool:
    return any(
        re.fullmatch(name, key) and re.fullmatch(values, value, re.IGNORECASE | re.DOTALL)
        for name, values in _HARMLESS.items()
    )
