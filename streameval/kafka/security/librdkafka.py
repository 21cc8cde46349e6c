"""The ways to sign in for which librdkafka needs help, or another build."""

import logging
from collections.abc import Mapping
from functools import partial
from typing import Any

from confluent_kafka import KafkaException, Producer

from streameval.errors import UsageError
from streameval.kafka.protocol import KafkaFaultError
from streameval.kafka.security import sasl
from streameval.kafka.security.tokens import Tokens, amazons

log = logging.getLogger(__name__)


def with_sign_in(properties: Mapping[str, str]) -> dict[str, Any]:
    mechanism = properties.get("sasl.mechanism")
    if mechanism == "GSSAPI" and not has_kerberos():
        raise UsageError(
            "Kerberos needs a librdkafka that is built with it, which that of confluent-kafka's "
            "wheels is not. Install conda-forge's python-confluent-kafka in its place, or install "
            "librdkafka with Cyrus SASL and run "
            "`pip install --force-reinstall --no-binary confluent-kafka confluent-kafka`"
        )
    if mechanism != sasl.MSK_IAM:
        return dict(properties)
    callback = partial(_token, amazons(properties))
    others = {key: text for key, text in properties.items() if not key.startswith("sasl.")}
    return others | {"sasl.mechanism": "OAUTHBEARER", "oauth_cb": callback}


def _token(tokens: Tokens, _: str | None) -> tuple[str, float]:
    try:
        text, expiry = tokens.current()
    except KafkaFaultError as fault:
        log.error("%s. Retrying.", fault)  # librdkafka would only fall silent
        raise
    return text, expiry


def has_kerberos() -> bool:
    try:
        Producer({"builtin.features": "sasl_gssapi", "log_level": 0})
    except KafkaException:
        return False
    return True
