"""The file of `--kafka-config`, up to the client that is made from it. It needs no broker."""

import base64
import logging
import socket
import ssl
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest
import trustme
from confluent_kafka.admin import AdminClient

from streameval.config.files.properties_file import read_properties
from streameval.config.sources import load
from streameval.errors import UsageError
from streameval.kafka import choice
from streameval.kafka.kafka_python import client_settings
from streameval.kafka.librdkafka import has_kerberos
from streameval.kafka.properties import standardise
from streameval.kafka.security.tokens import Token, TokenCache, msk_tokens
from streameval.kafka.worker_properties import worker_properties
from streameval.runtime.wiring import make_client, make_librdkafka
from tests.conftest import require
from tests.services import maven

SASL = "security.protocol=SASL_SSL\n"
TLS = "security.protocol=SSL\n"
JAAS = "sasl.jaas.config=org.apache.kafka.common.security."
OAUTH = SASL + "sasl.mechanism=OAUTHBEARER\n"


@pytest.fixture
def file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write(text):
        Path("client.properties").write_bytes(text.encode())
        return Path("client.properties")

    return write


@pytest.fixture
def settings(file):
    def read(text, *given, client="auto", environment=None):
        flags = {"kafka_config": str(file(text)), "kafka": given, "client": client}
        return load(flags | {"brokers": "127.0.0.1:1"}, environment or {}, None)

    return read


@pytest.fixture
def logged(caplog):
    choice._log_once.cache_clear()
    caplog.set_level(logging.INFO, "streameval")
    return lambda: caplog.messages


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("\ufeffa.b=c\r\n", "c"),
        ("! note\r  a.b : c \r", "c"),
        ("a.b\tc=d", "c=d"),
        ("a.b=first\na.b=last", "last"),
        ("# a comment does not go on \\\na.b=c", "c"),
        ("a.b=c\\\n   #d\\\n!e", "c#d!e"),
        ("a.b=c\\\\\n", "c\\"),
        ("a.b=c\\", "c"),
        ("a.b=http\\://c\\=d # no comment", "http://c=d # no comment"),
        ("a.b=é\\u00e9\\ud83d\\ude00", "éé😀"),
    ],
)
def test_javas_syntax(file, text, value):
    assert read_properties(file(text)) == {"a.b": value}


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ("a.b=c\\\nd\nssl.keystore.key=-----BEGIN\nhunter2\n", "line 4: this is not name=value"),
        ("a.b=c \\ \nhunter2+/==", "line 2: this is not name=value"),
        ("[default]\na.b=c", "line 1: this is not name=value"),
        ("\na.b=C:\\users\\hunter2", "line 2: .* write each backslash twice"),
        ("a.b=\\ud83dhunter2", "line 1: "),
        ("a.b=" + "hunter2\\\n" * 1001, "over 1000 continued lines"),
    ],
    ids=range(6),
)
def test_a_broken_line_is_numbered_and_not_shown(file, text, says):
    with pytest.raises(UsageError, match=says) as refusal:
        read_properties(file(text))
    assert "hunter2" not in str(refusal.value)


def test_what_has_no_bearing_is_named_in_one_line(settings, client, logged):
    names = [
        *("acks", "application.id", "auto.offset.reset", "auto.register.schemas", "buffer.memory"),
        *("confluent.monitoring.interceptor.sasl.jaas.config", "default.value.serde", "group.id"),
        *("group.instance.id", "input.topic", "max.poll.records", "producer.sasl.jaas.config"),
        *("specific.avro.reader", "ssl.client.auth", "ssl.truststore.password"),
    ]
    text = "".join(f"{name}=hunter2\n" for name in names) + "client.rack=a"
    config = settings(text, client=client)
    make_client(config)
    make_client(config)
    assert config.service.kafka == {"client.rack": "a"}
    assert logged() == [f"ignoring Kafka properties that have no bearing here: {', '.join(names)}"]


@pytest.mark.services
def test_every_setting_of_the_java_clients_at_its_default(settings, client):
    require(maven.can_run("kafka"), maven.NEEDS)
    java = [
        "java",
        "-cp",
        maven.classpath("kafka"),
        Path(__file__).with_name("ClientDefaults.java"),
    ]
    text = subprocess.run(java, capture_output=True, text=True, check=True).stdout
    assert text.count("\n") > 300
    given = ["security.protocol=SASL_SSL", "sasl.mechanism=PLAIN", "sasl.username=a"]
    config = settings(text, *given, "sasl.password=b", client=client)
    assert make_client(config).name == client
    if client == "librdkafka":
        assert worker_properties(make_librdkafka(config, "tally")[1], "group", "worker", 30)


def test_a_consumers_prefix_beats_the_shared_name(settings):
    text = "main.consumer.client.id=c\nconsumer.client.id=b\nclient.id=a\nconsumer.client.rack=r"
    assert settings(text).service.kafka == {"client.id": "c", "client.rack": "r"}


def test_an_empty_flag_leaves_a_property_out(settings):
    assert (
        settings("db.password=a\nssl.provider=b", "db.password=", "ssl.provider=").service.kafka
        == {}
    )


def test_a_flag_beats_the_file_in_either_spelling(settings):
    Path("ca.pem").touch()
    for in_file, given in [
        ("ssl.truststore.location=absent.jks", "ssl.ca.location=ca.pem"),
        ("ssl.ca.location=absent.pem", "ssl.truststore.location=ca.pem"),
    ]:
        standard = standardise(settings(TLS + in_file, given).service.kafka, True)
        assert standard["ssl.ca.location"] == "ca.pem"


def test_javas_config_providers(settings):
    Path("vault").write_text("user=me\npassword=hunter2")
    Path("rack").write_text("r\n")
    classes = {"file": "File", "dir": "Directory", "vars": "EnvVar"}
    text = "config.providers=file, dir,vars\n" + "".join(
        f"config.providers.{name}.class=org.apache.kafka.common.config.provider.{kind}ConfigProvider\n"
        for name, kind in classes.items()
    )
    text += "sasl.password=${file:vault:password}\nclient.rack=${dir:.:rack}\nclient.id=${vars:ID}"
    assert settings(text, environment={"ID": "i"}).service.kafka == {
        "sasl.password": "hunter2",
        "client.rack": "r",
        "client.id": "i",
    }


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ("securty.protocol=SSL", "did you mean security.protocol"),
        ("isolation-level=read_committed", "did you mean isolation.level"),
        ("spring.kafka.ssl.key-password=hunter2", "may bear on security"),
        (JAAS + "plain.PlainLoginModule required\n  password='hunter2';", "may bear on security"),
        ("security.protocol=", "protocol must be one of"),
        ('security.protocol="SASL_SSL"\nsasl.username=a', "unquoted"),
        ("config.providers=vault\nsasl.password=${vault:hunter2}", "vault runs only in Java"),
        (TLS + "ssl.no.such=hunter2", r"ssl\.no\.such"),
        (TLS + "ssl.engine.factory.class=a.B", "runs only in Java"),
        (TLS + "ssl.trustmanager.algorithm=SPIFFE", "runs only in Java"),
        (TLS + "ssl.keystore.type=PKCS11", "runs only in Java"),
        (TLS + "security.providers=a.B", "runs only in Java"),
        (TLS + "ssl.protocol=TLSv1.1", "must be TLSv1.2 or TLSv1.3"),
        (TLS + "ssl.enabled.protocols=TLSv1,TLSv1.1", "must list TLSv1.2 or TLSv1.3"),
        (TLS + "ssl.enabled.protocols=TLSv1.3\nssl.protocol=TLSv1.2", "none newer"),
        (TLS + "ssl.cipher.suites=TLS_AES_256_GCM_SHA384", "-X ssl.cipher.suites=.*CHACHA20"),
        (TLS + "ssl.cipher.suites=SSL_RSA_WITH_3DES_EDE_CBC_SHA", "add one with AES"),
        (TLS + "ssl.truststore.location=absent.pem", "can't read ssl.truststore.location"),
        (TLS + "ssl.keystore.key=-----BEGIN PRIVATE KEY----- hunter2", "must be PEM text"),
        (TLS + "ssl.key.location=a.key", "needs its certificate"),
        (JAAS + "plain.PlainLoginModule required username=a password=hunter2;", "no effect"),
        (SASL + JAAS + "plain.PlainLoginModule required password='hunter2;", "one login module"),
        (SASL + JAAS + "scram.ScramLoginModule required tokenauth=true;", "delegation token"),
        (SASL + "sasl.jaas.config=a.OwnLoginModule required key=hunter2;", "runs only in Java"),
        (OAUTH + "sasl.login.callback.handler.class=a.B", "runs only in Java"),
        (OAUTH + "sasl.oauthbearer.client.secret=hunter2", "needs .*token.endpoint.url"),
        (OAUTH + JAAS + "OAuthBearerLoginModule required oauth.refresh.token=hunter2;", "option"),
        ("security.protocol=SASL_PLAINTEXT\nsasl.mechanism=AWS_MSK_IAM", "SASL_SSL"),
    ],
)
def test_what_bears_on_security_is_never_ignored(settings, client, text, says):
    with pytest.raises(UsageError, match=says) as refusal:
        make_client(settings(text, client=client))
    assert "hunter2" not in str(refusal.value)


def test_a_store_without_tls_gets_a_warning(settings, client, logged):
    make_client(settings("ssl.truststore.location=ca.jks", client=client))
    (line,) = logged()
    assert "PLAINTEXT, so these have no effect: ssl.truststore.location" in line


def test_only_kafka_python_can_keep_to_the_suites_of_tls_1_2():
    suites = "TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305_SHA256,TLS_RSA_WITH_AES_256_CBC_SHA"
    given = {"security.protocol": "SSL", "ssl.cipher.suites": suites}
    context = client_settings(standardise(given, for_librdkafka=False))["ssl_context"]
    older = [each["name"] for each in context.get_ciphers() if each["protocol"] != "TLSv1.3"]
    assert older == ["ECDHE-RSA-CHACHA20-POLY1305", "AES256-SHA"]
    assert context.maximum_version == ssl.TLSVersion.TLSv1_2
    with pytest.raises(UsageError, match="always offers all three"):
        standardise(given, for_librdkafka=True)


@pytest.mark.filterwarnings("ignore:ssl.TLSVersion")
@pytest.mark.parametrize(("newest", "agreed"), [("TLSv1_1", None), ("TLSv1_2", "TLSv1.2")])
def test_librdkafka_speaks_nothing_older_than_tls_1_2(newest, agreed):
    """It has no setting for that, so leaving `ssl.enabled.protocols` out rests on this."""
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.set_ciphers("ALL:@SECLEVEL=0")
    tls.minimum_version, tls.maximum_version = ssl.TLSVersion.TLSv1, ssl.TLSVersion[newest]
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    given = {"security.protocol": "SSL", "ssl.ca.pem": authority.cert_pem.bytes().decode()}
    with socket.create_server(("127.0.0.1", 0)) as server:
        where = {"bootstrap.servers": f"127.0.0.1:{server.getsockname()[1]}", "log_level": 0}
        admin = AdminClient(standardise(given, True) | where)
        admin.describe_cluster()
        version = None
        with suppress(ssl.SSLError), tls.wrap_socket(server.accept()[0], True) as connection:
            version = connection.version()
    assert version == agreed


def test_strimzis_oauth_and_kafka_4s(settings):
    url = "https://127.0.0.1:1/token"
    strimzi = (
        f"{JAAS}oauthbearer.OAuthBearerLoginModule required oauth.client.id='me' "
        f"oauth.client.secret='a%2Bb' oauth.token.endpoint.uri='{url}';\n"
        "sasl.login.callback.handler.class=io.strimzi.JaasClientOauthLoginCallbackHandler"
    )
    kafka_4 = (
        f"sasl.oauthbearer.token.endpoint.url={url}\nsasl.oauthbearer.header.urlencode=true\n"
        "sasl.oauthbearer.client.credentials.client.id=me\n"
        "sasl.oauthbearer.client.credentials.client.secret=a+b"
    )
    for text in (strimzi, kafka_4):
        assert standardise(settings(OAUTH + text).service.kafka, True) == {
            "security.protocol": "SASL_SSL",
            "sasl.mechanism": "OAUTHBEARER",
            "sasl.oauthbearer.method": "oidc",
            "sasl.oauthbearer.token.endpoint.url": url,
            "sasl.oauthbearer.client.id": "me",
            "sasl.oauthbearer.client.secret": "a%2Bb",
        }


def test_kerberos(settings):
    text = SASL + (
        "sasl.jaas.config=com.sun.security.auth.module.Krb5LoginModule required useKeyTab=true "
        'keyTab="me.keytab" principal="me@TEST" serviceName=kafka;'
    )
    assert standardise(settings(text).service.kafka, True) == {
        "security.protocol": "SASL_SSL",
        "sasl.mechanism": "GSSAPI",
        "sasl.kerberos.keytab": "me.keytab",
        "sasl.kerberos.principal": "me@TEST",
        "sasl.kerberos.service.name": "kafka",
    }
    with pytest.raises(UsageError, match="needs --client librdkafka"):
        make_client(settings(text, client="kafka-python"))
    if not has_kerberos():
        with pytest.raises(UsageError, match="--no-binary confluent-kafka"):
            make_client(settings(text))


def test_a_token_is_kept_for_half_of_its_life(monkeypatch):
    now = 0
    monkeypatch.setattr("time.time", lambda: now)
    tokens = TokenCache(lambda: Token(f"from {now}", now + 100))
    seen = []
    for now in (10, 59, 60):  # noqa: B007 - the clock reads it
        seen.append(tokens.current().text)
    assert seen == ["from 10", "from 10", "from 60"]


def test_amazons_signer(monkeypatch, tmp_path):
    """It signs by itself, with made-up credentials, and has no other place to look for any."""
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG"):
        monkeypatch.setenv(name, str(tmp_path / "absent"))
    monkeypatch.delenv("AWS_PROFILE", raising=False)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "simulated")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "simulated")
    brokers = {"bootstrap.servers": "b-1.simulated.c2.kafka.eu-north-1.amazonaws.com:9098"}
    url = base64.urlsafe_b64decode(msk_tokens(brokers).current().text + "==").decode()
    assert "%2Feu-north-1%2Fkafka-cluster%2F" in url
    with pytest.raises(UsageError, match="no AWS credentials"):
        msk_tokens(brokers | {"sasl.aws.profile": "absent"})
    monkeypatch.setitem(sys.modules, "aws_msk_iam_sasl_signer.MSKAuthTokenProvider", None)
    with pytest.raises(UsageError, match="pip install 'aws-msk-iam-sasl-signer-python"):
        msk_tokens(brokers)


def test_inline_pem_without_files_in_memory(monkeypatch):
    monkeypatch.delattr("os.memfd_create", raising=False)
    one_line = trustme.CA().cert_pem.bytes().decode().replace("\n", " ")
    given = {"security.protocol": "SSL", "ssl.truststore.certificates": one_line}
    assert len(client_settings(standardise(given, False))["ssl_context"].get_ca_certs()) == 1
