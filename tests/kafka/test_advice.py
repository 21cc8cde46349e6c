import pytest

from streameval.kafka.protocol import KafkaClientError


@pytest.mark.parametrize(
    ("cause", "setting"),
    [
        ("sasl_ssl://b:9093/1: SSL handshake failed: certificate verify failed", "ssl.ca.location"),
        ("sasl_ssl://b:9093/1: SASL authentication error", "sasl.password"),
        ("sasl_plaintext://b:9093/1: Connection refused", "--brokers"),
    ],
)
def test_the_advice_is_for_the_cause_and_not_for_the_protocol(cause, setting):
    assert setting in KafkaClientError(cause).advice("b:9093")
