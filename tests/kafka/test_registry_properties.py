"""The properties of Confluent's serializers, against a mock registry that wants a certificate."""

import ssl
from pathlib import Path

import pytest
import trustme

from streameval.errors import UsageError
from streameval.kafka.security.registry import registry_properties
from tests.rig import Rig
from tests.services.registry import record

PREFIX = "schema.registry."


def test_inline_pem_and_kafkas_own_password(registry):
    authority = trustme.CA()
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.verify_mode = ssl.CERT_REQUIRED
    authority.configure_trust(tls)
    authority.issue_cert("127.0.0.1").configure_cert(tls)

    def accept():
        connection, address = registry.socket.accept()
        return tls.wrap_socket(connection, server_side=True), address

    registry.get_request = accept
    registry.authorization = "Basic bWU6cEBzcw=="
    user = authority.issue_cert("user.example")
    inline = {
        "truststore.certificates": authority.cert_pem,
        "keystore.certificate.chain": user.cert_chain_pems[0],
        "keystore.key": user.private_key_pem,
    }
    properties = {
        **{
            f"{PREFIX}ssl.{k}": pem.bytes().decode().replace("\n", " ") for k, pem in inline.items()
        },
        f"{PREFIX}url": registry.url.replace("http:", "https:"),
        "basic.auth.credentials.source": "SASL_INHERIT",
        "sasl.jaas.config": "a.PlainLoginModule required username='me' password='p@ss';",
    }
    value = registry.writer(record(y_true="string", y_pred="string"))(
        {"y_true": "a", "y_pred": "b"}
    )
    assert Rig(kafka=properties).send(value).rejected == {}
    assert registry.requests == ["/schemas/ids/1?subject=events-value", "/schemas/ids/1"]


def test_javas_stores(tmp_path):
    (pem := tmp_path / "store.pem").touch()
    given = {
        **{f"{PREFIX}ssl.{store}store.location": str(pem) for store in ("trust", "key")},
        f"{PREFIX}ssl.truststore.password": "unused",
        f"{PREFIX}ssl.keystore.password": "a",
        f"{PREFIX}ssl.protocol": "TLSv1.2",
        f"{PREFIX}basic.auth.user.info": "me:b",
        "ssl.ca.location": "the brokers' own",
    }
    assert registry_properties(given) == {
        **{f"ssl.{part}.location": str(pem) for part in ("ca", "certificate", "key")},
        "ssl.key.password": "a",
        "basic.auth.user.info": "me:b",
    }


@pytest.mark.parametrize(
    ("name", "value", "says"),
    [
        ("bearer.auth.token", "hunter2", "not a token"),
        ("request.header.Authorization", "hunter2", "no header"),
        ("proxy.host", "a", "HTTPS_PROXY"),
        ("basic.auth.credentials.source", "SASL_INHERIT", "needs a password"),
        (f"{PREFIX}ssl.enabled.protocols", "TLSv1.3", "can't be applied"),
        (f"{PREFIX}ssl.cipher.suites", "TLS_AES_256_GCM_SHA384", "can't be applied"),
        (f"{PREFIX}ssl.truststore.location", "a.jks", f"-X {PREFIX}ssl.truststore.location=reg"),
    ],
)
def test_what_cannot_be_applied_is_refused(name, value, says, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("a.jks").write_bytes(b"\xfe\xed\xfe\xed")
    with pytest.raises(UsageError, match=says) as refusal:
        registry_properties({name: value})
    assert "hunter2" not in str(refusal.value)
