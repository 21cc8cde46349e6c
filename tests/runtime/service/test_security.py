"""Every way to sign in, on each client, against a real broker."""

import re
import subprocess
from contextlib import closing
from types import SimpleNamespace

import pytest
import trustme
from aws_msk_iam_sasl_signer import MSKAuthTokenProvider
from confluent_kafka.admin import ScramCredentialInfo, ScramMechanism, UserScramCredentialUpsertion
from cryptography.hazmat.primitives import serialization
from kafka.errors import KafkaConnectionError, RequestTimedOutError, SaslAuthenticationFailedError

from streameval.config.sources import load
from streameval.errors import UsageError
from streameval.kafka.kafka_python import clearest
from streameval.kafka.protocol import KafkaClientError
from streameval.runtime.wiring import make_client
from tests.services.oauth import MockIssuer, unsigned_token
from tests.services.program import fetch
from tests.services.topics import Topics, pairs
from tests.services.waiting import free_port

PASSWORD, WRONG = "s3cret-pa55", "wr0ng-pa55"
MECHANISMS = ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"]
SUITE = "TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384"
SUITES_OF_1_3 = "TLS_AES_128_GCM_SHA256,TLS_AES_256_GCM_SHA384,TLS_CHACHA20_POLY1305_SHA256"
SECURITY = "org.apache.kafka.common.security"


def private_key(certificate, encryption):
    key = serialization.load_pem_private_key(certificate.private_key_pem.bytes(), None)
    return key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, encryption
    )


@pytest.fixture(scope="module")
def secured(own_broker, tmp_path_factory):
    files, authority = tmp_path_factory.mktemp("tls"), trustme.CA()
    authority.cert_pem.write_to_path(files / "ca.pem")
    trustme.CA().cert_pem.write_to_path(files / "other-ca.pem")
    server, user = authority.issue_cert("127.0.0.1"), authority.issue_cert("user.example")
    key = private_key(server, serialization.NoEncryption())
    (files / "server.pem").write_bytes(key + server.cert_chain_pems[0].bytes())
    user.cert_chain_pems[0].write_to_path(files / "user.pem")
    locked = serialization.BestAvailableEncryption(PASSWORD.encode())
    (files / "user.key").write_bytes(private_key(user, locked))

    protocols = dict.fromkeys(["TLS", "MUTUAL", "OLDER", "NEWER"], "SSL") | {"SASL": "SASL_SSL"}
    addresses = {name: f"127.0.0.1:{free_port()}" for name in protocols}
    protocols |= {"PLAINTEXT": "PLAINTEXT", "CONTROLLER": "PLAINTEXT"}
    login = "org.apache.kafka.common.security.{}LoginModule required {};"
    jaas = "listener.name.sasl.{}.sasl.jaas.config"
    broker = own_broker(
        {
            "listeners": [f"{name}://{address}" for name, address in addresses.items()],
            "listener.security.protocol.map": ",".join(map(":".join, protocols.items())),
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": files / "server.pem",
            "ssl.truststore.type": "PEM",
            "ssl.truststore.location": files / "ca.pem",
            "listener.name.mutual.ssl.client.auth": "required",
            "listener.name.older.ssl.enabled.protocols": "TLSv1.2",
            "listener.name.older.ssl.cipher.suites": SUITE,
            "listener.name.newer.ssl.enabled.protocols": "TLSv1.3",
            "sasl.enabled.mechanisms": ",".join([*MECHANISMS, "OAUTHBEARER"]),
            # It takes tokens without a signature, and checks their times and their scope.
            jaas.format("oauthbearer"): login.format(
                "oauthbearer.OAuthBearer",
                'unsecuredLoginStringClaim_sub="broker" unsecuredValidatorRequiredScope="kafka"',
            ),
            # With this, a client must sign in anew before its token expires.
            "listener.name.sasl.oauthbearer.connections.max.reauth.ms": 3_600_000,
            jaas.format("plain"): login.format("plain.Plain", f'user_me="{PASSWORD}"'),
            **{jaas.format(m.lower()): login.format("scram.Scram", "") for m in MECHANISMS[1:]},
        }
    )
    topics = Topics(broker.address)
    for mechanism in (ScramMechanism.SCRAM_SHA_256, ScramMechanism.SCRAM_SHA_512):
        info = ScramCredentialInfo(mechanism, 4096)
        change = UserScramCredentialUpsertion("me", info, PASSWORD.encode())
        topics.admin.alter_user_scram_credentials([change])["me"].result()
    topics.send(topics.create("events"), pairs("ab", "ab"))
    return SimpleNamespace(files=files, addresses=addresses, server=server)


@pytest.fixture
def connect(secured, launch, client):
    def start(listener, *properties, **more):
        where = ["--brokers", secured.addresses[listener], "--topic", "events", "--client", client]
        protocol = "SASL_SSL" if listener == "SASL" else "SSL"
        given = [f"security.protocol={protocol}", "ssl.ca.location=ca.pem", *properties]
        flags = [part for each in given for part in ("-X", each)]
        return launch("run", *where, *flags, "--log-level", "debug", cwd=secured.files, **more)

    return start


def assert_refused(run, advice):
    run.listening().wait(lambda: advice in run.log())
    assert (run.status("/readyz"), run.scrape().value("kafka_up")) == (503, 0)
    pages = [fetch(run.url + path)[1].decode() for path in ("/readyz", "/api/v1/report")]
    assert "pa55" not in run.log() + "".join(pages)


def test_tls(connect):
    connect("TLS").counted("events", 2)
    assert_refused(connect("TLS", "ssl.ca.location=other-ca.pem"), "ssl.ca.location")


def test_mutual_tls(connect):
    mine = ["ssl.certificate.location=user.pem", "ssl.key.location=user.key"]
    connect("MUTUAL", *mine, f"ssl.key.password={PASSWORD}").counted("events", 2)
    assert_refused(connect("MUTUAL"), "can't use Kafka")
    wrong = connect("MUTUAL", *mine, f"ssl.key.password={WRONG}")
    assert wrong.exit_code() == 2
    assert ("ssl.key" in wrong.log(), WRONG in wrong.log()) == (True, False)


@pytest.mark.parametrize("mechanism", MECHANISMS)
def test_sasl(connect, mechanism):
    given = [f"sasl.mechanism={mechanism}", "sasl.username=me", "sasl.password=${env:SECRET}"]
    right, wrong = (connect("SASL", *given, env={"SECRET": each}) for each in (PASSWORD, WRONG))
    right.counted("events", 2)
    assert PASSWORD not in right.log()
    assert_refused(wrong, "check sasl.username, sasl.password")


def test_a_last_attempt_that_times_out_does_not_hide_the_cause():
    causes = [
        KafkaConnectionError("socket disconnected"),
        SaslAuthenticationFailedError("invalid credentials"),
        RequestTimedOutError("Request timed out after 56 ms"),
    ]
    lost, refused, late = map(str, causes)
    assert (clearest([lost, refused, late]), clearest([lost, late])) == (refused, lost)


def test_a_java_clients_properties_file(secured, launch, client, tmp_path):
    (tmp_path / "password").write_text(PASSWORD + "\n")
    (tmp_path / "client.properties").write_text(
        f"# For all our clients\nbootstrap.servers={secured.addresses['SASL']}\n"
        "security.protocol = SASL_SSL\nsasl.mechanism: PLAIN\nacks=all\ngroup.id=theirs\n"
        "! Java's own\nbuffer.memory 33554432\nmax.poll.records=5\nssl.protocol=TLSv1.3\n"
        f"ssl.truststore.password={PASSWORD}\nsend.buffer.bytes=65536\n"
        f"ssl.truststore.type=PEM\nssl.truststore.location={secured.files}/ca.pem\n"
        "sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required \\\n"
        "   username='me' password=\"${file:password}\";\n",
        newline="\r\n",
    )
    flags = ["--topic", "events", "--client", client, "--kafka-config", "client.properties"]
    run = launch("run", *flags, cwd=tmp_path)
    run.counted("events", 2)
    assert re.findall("INFO ignoring .*: (.*)", run.log()) == [
        "acks, buffer.memory, group.id, max.poll.records, ssl.truststore.password, "
        "ssl.truststore.type"
    ]
    assert PASSWORD not in run.log()


@pytest.fixture
def reaches(secured, client, tmp_path, monkeypatch):
    """Whether the client sees the topic with these lines in its file, and `given` as by -X."""
    monkeypatch.chdir(secured.files)

    def try_it(listener, *lines, given=()):
        protocol = "SASL_SSL" if listener == "SASL" else "SSL"
        usual = [f"security.protocol={protocol}", "ssl.truststore.location=ca.pem"]
        file = tmp_path / "client.properties"
        file.write_text("\n".join([*usual, *lines]))
        flags = {"brokers": secured.addresses[listener], "client": client, "kafka": tuple(given)}
        config = load(flags | {"kafka_config": str(file)}, {}, None)
        with closing(make_client(config).cluster()) as cluster:
            return "events" in cluster.describe(["events"])

    return try_it


@pytest.mark.parametrize("line_end", [" \\\n  ", "\\\n", "\\n"])
def test_inline_pem(reaches, secured, line_end):
    def inline(*names):
        text = "".join((secured.files / name).read_text() for name in names)
        return text.strip().replace("\n", line_end)

    assert reaches(
        "MUTUAL",
        "ssl.truststore.location=",
        f"ssl.truststore.certificates={inline('other-ca.pem', 'ca.pem')}",
        f"ssl.keystore.certificate.chain={inline('user.pem')}",
        f"ssl.keystore.key={inline('user.key')}",
        f"ssl.key.password={PASSWORD}",
    )


def shell(command, directory):
    """The tools ask for passwords. With no terminal, they read them from their input."""
    answers = f"{PASSWORD}\n" * 3
    more = {"input": answers, "text": True, "capture_output": True, "start_new_session": True}
    done = subprocess.run(command, shell=True, cwd=directory, **more)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.fixture(scope="module")
def java_stores(secured):
    for command in (
        f"openssl pkcs12 -export -in user.pem -inkey user.key -out user.p12 "
        f"-passin pass:{PASSWORD} -passout pass:{PASSWORD}",
        "keytool -importkeystore -srckeystore user.p12 -destkeystore user.jks -deststoretype JKS",
        "keytool -importcert -noprompt -file ca.pem -keystore 'our ca.jks' -storetype PKCS12",
    ):
        shell(command, secured.files)


def test_the_advice_for_javas_stores_works(reaches, secured, java_stores):
    lines = [
        *("ssl.truststore.location=our ca.jks", f"ssl.truststore.password={PASSWORD}"),
        *("ssl.keystore.location=user.jks", f"ssl.keystore.password={PASSWORD}"),
        "ssl.keystore.type=JKS",
    ]
    given = []
    for kind in ("PKCS #12", "JKS"):
        with pytest.raises(UsageError, match=f"is a {kind} store") as refusal:
            reaches("MUTUAL", *lines, given=given)
        given.append(str(refusal.value).rpartition("-X ")[2])
        if not (secured.files / given[-1].partition("=")[2]).exists():  # from the other client
            for command in re.findall("`(.*?)`", str(refusal.value)):
                shell(command, secured.files)
    assert reaches("MUTUAL", *lines, given=given)


def test_librdkafka_reads_a_pkcs12_keystore(reaches, java_stores, client):
    lines = ["ssl.keystore.location=user.p12", f"ssl.keystore.password={PASSWORD}"]
    if client == "librdkafka":
        assert reaches("MUTUAL", *lines)
    else:
        with pytest.raises(UsageError, match=r"`openssl pkcs12 -nodes -in user\.p12"):
            reaches("MUTUAL", *lines)


def test_only_tls_1_3(reaches):
    assert reaches("NEWER", "ssl.enabled.protocols=TLSv1.3")
    assert reaches("OLDER", "ssl.enabled.protocols=TLSv1.2,TLSv1.1,TLSv1", "ssl.protocol=TLSv1.2")
    with pytest.raises(KafkaClientError):
        reaches("OLDER", "ssl.enabled.protocols=TLSv1.3")


def test_javas_names_of_cipher_suites(reaches):
    assert reaches("OLDER", f"ssl.cipher.suites={SUITE}, {SUITES_OF_1_3}")
    with pytest.raises(KafkaClientError):
        reaches(
            "OLDER", f"ssl.cipher.suites=TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256,{SUITES_OF_1_3}"
        )


@pytest.fixture
def issuer(secured):
    with MockIssuer(secured.server, "me", PASSWORD) as mock:
        yield mock


def oauth_lines(issuer, secret):
    return [
        "sasl.mechanism=OAUTHBEARER",
        f"sasl.oauthbearer.token.endpoint.url={issuer.url}",
        f"sasl.login.callback.handler.class={SECURITY}.oauthbearer.OAuthBearerLoginCallbackHandler",
        f"sasl.jaas.config={SECURITY}.oauthbearer.OAuthBearerLoginModule required clientId='me' "
        f"clientSecret='{secret}' scope='kafka' extension_pool='a' "
        "ssl.truststore.location='ca.pem';",
    ]


def test_oauths_client_credentials(reaches, issuer):
    assert reaches("SASL", *oauth_lines(issuer, PASSWORD))
    with pytest.raises(KafkaClientError, match="token") as fault:
        reaches("SASL", *oauth_lines(issuer, WRONG))
    assert "pa55" not in str(fault.value)


IAM_LINES = [
    "sasl.mechanism=AWS_MSK_IAM",
    "sasl.jaas.config=software.amazon.msk.auth.iam.IAMLoginModule required awsProfileName=ours;",
    "sasl.client.callback.handler.class=software.amazon.msk.auth.iam.IAMClientCallbackHandler",
]


def test_the_signers_token_reaches_the_broker(reaches, monkeypatch):
    """This broker is not Amazon's, so the signer is replaced by one whose tokens it takes."""
    asked = []

    def sign(region, profile):
        asked.append((region, profile))
        text, expiry = unsigned_token("kafka")
        return text, expiry * 1000

    monkeypatch.setattr(MSKAuthTokenProvider, "generate_auth_token_from_profile", sign)
    monkeypatch.setenv("AWS_REGION", "eu-west-1")
    assert reaches("SASL", *IAM_LINES)
    assert asked == [("eu-west-1", "ours")]


def test_a_worker_takes_a_producers_file(secured, issuer, launch, tmp_path):
    lines = [
        *(f"bootstrap.servers={secured.addresses['SASL']}", "security.protocol=SASL_SSL"),
        *("ssl.truststore.location=ca.pem", *oauth_lines(issuer, PASSWORD)),
        # A worker would refuse each of these.
        *("acks=1", "enable.idempotence=false", "transactional.id=theirs"),
        *("delivery.timeout.ms=120000", "group.protocol=consumer"),
    ]
    (tmp_path / "client.properties").write_text("\n".join(lines))
    flags = ["--kafka-config", tmp_path / "client.properties", "--tallies-topic", "tallies"]
    worker = launch("tally", *flags, "--topic", "events", "--group", "ours", cwd=secured.files)
    launch("run", *flags, cwd=secured.files).counted("events", 2)
    assert worker.log().count("ignoring") == 1
    assert worker.stop() == 0
