"""OAUTHBEARER tokens, from an OAuth server or Amazon's IAM, for a client that can't fetch them."""

import base64
import http.client
import os
import re
import ssl
import threading
import time
import urllib.parse
import urllib.request
from collections.abc import Callable, Mapping
from importlib import import_module
from typing import NamedTuple

import msgspec

from streameval.errors import UsageError
from streameval.kafka.protocol import KafkaClientError
from streameval.kafka.security import sasl

_TIMEOUT = 5.0
_MAX_ANSWER_BYTES = 1 << 20
_REGION = re.compile(r"\.kafka(?:-serverless)?\.([a-z0-9-]+)\.amazonaws\.com")


class Token(NamedTuple):
    """A bearer token, and its expiry in epoch seconds."""

    text: str
    expiry: float


class TokenCache:
    """Keeps a token for the first half of its life, so that not every connection fetches one."""

    def __init__(self, fetch: Callable[[], Token]) -> None:
        self._fetch = fetch
        self._lock = threading.Lock()
        self._token, self._renewal = Token("", 0), 0.0

    def current(self) -> Token:
        with self._lock:
            if time.time() >= self._renewal:
                self._token = self._fetch()
                self._renewal = (time.time() + self._token.expiry) / 2
            return self._token


class _Grant(msgspec.Struct):
    access_token: str
    expires_in: float = 0


def oauth_tokens(properties: Mapping[str, str]) -> TokenCache:
    """Fetch tokens with OAuth's client credentials grant (RFC 6749, section 4.4)."""
    form = {"grant_type": "client_credentials"}
    if scope := properties.get("sasl.oauthbearer.scope"):
        form["scope"] = scope
    user = f"{properties[sasl.CLIENT_ID]}:{properties[sasl.CLIENT_SECRET]}"
    try:
        tls = ssl.create_default_context(
            cafile=properties.get("https.ca.location"), cadata=properties.get("https.ca.pem")
        )
    except OSError as error:
        raise UsageError(f"can't use https.ca.location or https.ca.pem: {error}") from None

    def fetch() -> Token:
        try:
            body = urllib.parse.urlencode(form).encode()
            request = urllib.request.Request(properties[sasl.TOKEN_URL], body)
            # The secret must not follow a redirect to another host.
            basic = base64.b64encode(user.encode()).decode()
            request.add_unredirected_header("Authorization", f"Basic {basic}")
            with urllib.request.urlopen(request, timeout=_TIMEOUT, context=tls) as answer:
                text = answer.read(_MAX_ANSWER_BYTES)
            grant = msgspec.json.decode(text, type=_Grant, strict=False)
        except OSError as error:
            raise KafkaClientError(f"no token from {sasl.TOKEN_URL}: {error}") from None
        except (ValueError, http.client.HTTPException):
            raise KafkaClientError(f"{sasl.TOKEN_URL} does not answer with a token") from None
        return Token(grant.access_token, time.time() + grant.expires_in)

    return TokenCache(fetch)


def msk_tokens(properties: Mapping[str, str]) -> TokenCache:
    """Make the signed URLs that Amazon MSK takes as tokens. The first is made now, as a check."""
    try:
        signer = import_module("aws_msk_iam_sasl_signer.MSKAuthTokenProvider")
    except ImportError:
        raise UsageError(
            "Amazon's IAM needs a package: pip install 'aws-msk-iam-sasl-signer-python>=1.0.2'"
        ) from None
    region = _region_of(properties["bootstrap.servers"])
    profile, role = properties.get(sasl.AWS_PROFILE), properties.get(sasl.AWS_ROLE)
    if profile and role:
        raise UsageError(
            "sasl.jaas.config has both awsProfileName and awsRoleArn; keep the role, and name "
            "the profile in the variable AWS_PROFILE"
        )

    def fetch() -> Token:
        try:
            if role:
                session = properties.get(sasl.AWS_SESSION, "streameval")
                text, expiry_ms = signer.generate_auth_token_from_role_arn(region, role, session)
            elif profile:
                text, expiry_ms = signer.generate_auth_token_from_profile(region, profile)
            else:
                text, expiry_ms = signer.generate_auth_token(region)
        except Exception as error:  # Without credentials, the signer raises AttributeError.
            raise KafkaClientError(
                f"no AWS credentials to sign in with ({type(error).__name__})"
            ) from None
        return Token(text, expiry_ms / 1000)

    tokens = TokenCache(fetch)
    try:
        tokens.current()
    except KafkaClientError as error:
        raise UsageError(f"{error}; `aws sts get-caller-identity` must work here") from None
    return tokens


def _region_of(brokers: str) -> str:
    if match := _REGION.search(brokers):
        return match[1]
    if region := os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION"):
        return region
    raise UsageError("the brokers' names don't tell their region; set the variable AWS_REGION")
