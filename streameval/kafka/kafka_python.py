"""The `Cluster`, `Reader` and `Writer` on kafka-python, which runs where librdkafka has no wheels.

It uses some of that library's private names. tests/kafka runs them at the lowest version allowed.
"""

import base64
import logging
import uuid
from collections import deque
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from operator import attrgetter
from typing import Any

from kafka import (
    KafkaAdminClient,
    KafkaConsumer,
    KafkaProducer,
    OffsetAndMetadata,
    TopicPartition,
    errors,
)
from kafka.net.sasl.oauth import AbstractTokenProvider

from streameval.errors import UsageError
from streameval.kafka.error_text import clearest, is_disconnect
from streameval.kafka.properties import PROTOCOLS
from streameval.kafka.protocol import (
    POLL_BYTES,
    TIMEOUT,
    UNANSWERED,
    KafkaClientError,
    MissingAclError,
    OffsetAndTime,
    Partition,
    Position,
    Topic,
    Undelivered,
    denied_operations,
)
from streameval.kafka.records import Getters, Records
from streameval.kafka.security import sasl
from streameval.kafka.security.tls import CONTEXT_PROPERTIES, ssl_context, uses_tls
from streameval.kafka.security.tokens import TokenCache, msk_tokens, oauth_tokens

_GETTERS = Getters(
    value=attrgetter("value"),
    key=attrgetter("key"),
    headers=attrgetter("headers"),
    partition=attrgetter("partition"),
    offset=attrgetter("offset"),
    times=lambda messages: [message.timestamp or -1 for message in messages],
)
_DEFAULTS = {
    "isolation_level": "read_committed",
    "fetch_max_bytes": 4 << 20,
    "fetch_max_wait_ms": 250,
    "reconnect_backoff_max_ms": 2000,
    "bootstrap_timeout_ms": 3000,
}
_NUMBERS = (
    *("fetch.min.bytes", "fetch.max.bytes", "max.partition.fetch.bytes"),
    *("request.timeout.ms", "retry.backoff.ms", "reconnect.backoff.ms", "reconnect.backoff.max.ms"),
    *("metadata.max.age.ms", "connections.max.idle.ms", "receive.message.max.bytes"),
    "session.timeout.ms",
)
#: kafka-python lacks these tuning properties. It reads well without them, so they are ignored.
UNSUPPORTED_TUNING = {
    *("enable.metrics.push", "heartbeat.interval.ms", "retry.backoff.max.ms"),
    *("metadata.recovery.strategy", "metadata.recovery.rebootstrap.trigger.ms"),
    "socket.connection.setup.timeout.ms",
}
_MECHANISMS = ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER")
_TOKEN_PROPERTIES = {
    *(sasl.TOKEN_URL, sasl.CLIENT_ID, sasl.CLIENT_SECRET, "https.ca.location", "https.ca.pem"),
    *(f"sasl.oauthbearer.{name}" for name in ("method", "scope", "extensions", "sub.claim.name")),
    *(sasl.AWS_PROFILE, sasl.AWS_ROLE, sasl.AWS_SESSION),
}
#: A poll asks for this many records at a time, so that it can stop near `POLL_BYTES`.
_RECORDS_PER_CALL = 50
#: These are the latest errors of first connections, which `_note_bootstrap_error` collects.
_bootstrap_causes: deque[str] = deque(maxlen=16)
_READING = {"enable_auto_commit": False, "auto_offset_reset": "none", "metrics_enabled": False}
_WRITING = {
    "enable_idempotence": True,
    "allow_auto_create_topics": False,
    "max_request_size": 2 << 20,
    "max_block_ms": TIMEOUT * 1000,
    "linger_ms": 5,
    "metrics_enabled": False,
}


def _version(text: str) -> tuple[int, ...]:
    return tuple(map(int, text.split(".")[:3]))


def _one_of(*choices: str) -> Callable[[str], str]:
    """Return a parser that takes a choice in any case, and raises `ValueError` for other text."""
    return lambda text: choices[[choice.lower() for choice in choices].index(text.lower())]


#: For each property, this has kafka-python's option and the parser of its value.
_OPTIONS: dict[str, tuple[str, Callable[[str], Any]]] = {
    **{key: (key.replace(".", "_"), int) for key in _NUMBERS},
    "bootstrap.servers": ("bootstrap_servers", lambda text: text.split(",")),
    "broker.version.fallback": ("api_version", _version),
    "check.crcs": ("check_crcs", lambda text: _one_of("true", "false")(text) == "true"),
    "client.id": ("client_id", str),
    "client.rack": ("client_rack", str),
    "client.dns.lookup": ("client_dns_lookup", str),
    "fetch.wait.max.ms": ("fetch_max_wait_ms", int),
    "isolation.level": ("isolation_level", _one_of("read_committed", "read_uncommitted")),
    "security.protocol": ("security_protocol", _one_of(*PROTOCOLS)),
    "sasl.mechanism": ("sasl_mechanism", _one_of(*_MECHANISMS)),
    "sasl.username": ("sasl_plain_username", str),
    "sasl.password": ("sasl_plain_password", str),
    "socket.receive.buffer.bytes": ("receive_buffer_bytes", int),
    "socket.send.buffer.bytes": ("send_buffer_bytes", int),
}


class _TokenProvider(AbstractTokenProvider):  # type: ignore[misc]
    def __init__(self, tokens: TokenCache, extensions: str = "") -> None:
        self._tokens = tokens
        pairs = [pair.partition("=") for pair in extensions.split(",") if pair]
        self._extensions = {name.strip(): text.strip() for name, _, text in pairs}

    def token(self) -> str:
        try:
            return self._tokens.current().text
        except KafkaClientError as error:
            raise errors.SaslAuthenticationFailedError(str(error)) from None

    def extensions(self) -> dict[str, str]:
        return self._extensions


def _token_provider(properties: Mapping[str, str]) -> _TokenProvider:
    if properties["sasl.mechanism"] == sasl.MSK_IAM:
        return _TokenProvider(msk_tokens(properties))
    if not properties.keys() >= {sasl.TOKEN_URL, sasl.CLIENT_ID, sasl.CLIENT_SECRET}:
        raise UsageError(
            f"with kafka-python, OAUTHBEARER needs {sasl.TOKEN_URL}, {sasl.CLIENT_ID} and "
            f"{sasl.CLIENT_SECRET}; give them, or use --client librdkafka"
        )
    extensions = properties.get("sasl.oauthbearer.extensions", "")
    return _TokenProvider(oauth_tokens(properties), extensions)


def client_settings(properties: Mapping[str, str]) -> dict[str, Any]:
    """Translate Kafka's standard properties into kafka-python's keyword arguments."""
    properties = dict(properties)
    translated: dict[str, Any] = dict(_DEFAULTS)
    if uses_tls(properties):
        translated["ssl_context"] = ssl_context(properties)
    if properties.get("sasl.mechanism") == "GSSAPI":
        raise UsageError("Kerberos needs --client librdkafka; see the docs on security")
    if properties.get("sasl.mechanism") in ("OAUTHBEARER", sasl.MSK_IAM):
        translated["sasl_oauth_token_provider"] = _token_provider(properties)
        properties["sasl.mechanism"] = "OAUTHBEARER"
    for key, text in properties.items():
        if key in CONTEXT_PROPERTIES | _TOKEN_PROPERTIES | UNSUPPORTED_TUNING:
            continue
        if key not in _OPTIONS:
            raise UsageError(
                f"kafka-python has no Kafka property {key}; remove it, or use --client librdkafka"
            )
        option, convert = _OPTIONS[key]
        try:
            translated[option] = convert(text)
        except ValueError:
            raise UsageError(f"the Kafka property {key} has a value that it can't take") from None
    return translated


def _note_bootstrap_error(record: logging.LogRecord) -> bool:
    """Keep the error of a first connection, such as a wrong password. kafka-python only logs it."""
    if record.funcName == "_do_bootstrap":
        causes = (part for part in record.args or () if isinstance(part, Exception))
        _bootstrap_causes.extend(map(str, causes))
    return logging.getLogger("kafka").isEnabledFor(record.levelno)


# The filter must see these warnings even while kafka-python's log is off.
logging.getLogger("kafka.net.manager").setLevel(logging.WARNING)
logging.getLogger("kafka.net.manager").addFilter(_note_bootstrap_error)


@contextmanager
def _translated_errors(group: str | None = None) -> Iterator[None]:
    try:
        yield
    except errors.GroupAuthorizationFailedError:
        raise MissingAclError("Read", f"group {group}") from None
    except (errors.KafkaError, OSError) as error:
        raise KafkaClientError(str(error)) from None


class KafkaPythonCluster:
    """A `Cluster` on kafka-python's admin client."""

    @_translated_errors()
    def __init__(self, settings: Mapping[str, Any]) -> None:
        self._isolation = settings["isolation_level"]
        known = {key: settings[key] for key in settings.keys() & KafkaAdminClient.DEFAULT_CONFIG}
        _bootstrap_causes.clear()
        # The object is made in two steps, so that it can be closed if the second fails.
        self._admin = KafkaAdminClient.__new__(KafkaAdminClient)
        try:
            self._admin.__init__(**{**known, "request_timeout_ms": TIMEOUT * 1000})
        except errors.KafkaError as error:
            # A constructor that fails leaves its thread and sockets behind, at each attempt.
            self._admin._client.close()
            cause = clearest([*_bootstrap_causes] or [str(error)])
            # The broker hangs up right after refusing a password, and its answer is often lost.
            if "sasl_mechanism" in settings and is_disconnect(cause):
                cause += " during the SASL sign-in"
            raise KafkaClientError(cause) from None

    @_translated_errors()
    def id(self) -> str | None:
        return self._admin.describe_cluster().get("cluster_id") or None

    def describe(self, topics: Collection[str]) -> dict[str, Topic]:
        with _translated_errors():
            answers = self._admin.describe_topics(list(topics))
        existing = {}
        for topic in answers:
            name, error = topic["name"], errors.for_code(topic["error_code"])
            if error is errors.NoError:
                leaders = {p["partition_index"]: p["leader_id"] >= 0 for p in topic["partitions"]}
                denied = denied_operations(topic.get("authorized_operations"))
                existing[name] = Topic(_id_text(topic.get("topic_id")), leaders, denied)
            elif error is errors.TopicAuthorizationFailedError:
                raise MissingAclError("Describe", f"topic {name}").of(name)
            elif error is not errors.UnknownTopicOrPartitionError:
                raise KafkaClientError(f"topic {name}: {error.message}").of(name)
        return existing

    def offsets(self, partitions: Collection[Partition], at: int) -> dict[Partition, OffsetAndTime]:
        if not partitions:
            return {}
        asked = {TopicPartition(*partition): at for partition in partitions}
        with _translated_errors():
            answers = self._admin.list_partition_offsets(asked, self._isolation, TIMEOUT * 1000)
        return {
            Partition(*partition): OffsetAndTime(answer.offset, answer.timestamp)
            for partition, answer in answers.items()
            if answer.offset >= 0
        }

    def check_group(self, group: str) -> None:
        with _translated_errors(group):
            groups = self._admin.describe_groups([group], include_authorized_operations=True)
        if "Read" in denied_operations(groups[group].get("authorized_operations")):
            raise MissingAclError("Read", f"group {group}")

    def commit(self, group: str, offsets: Mapping[Partition, int]) -> None:
        request = {TopicPartition(*p): OffsetAndMetadata(n, "", -1) for p, n in offsets.items()}
        with _translated_errors(group):
            for error in self._admin.alter_group_offsets(group, request).values():
                if error is not errors.NoError:
                    raise error()

    def close(self) -> None:
        self._admin.close()


def _id_text(text: str | None) -> str | None:
    """Write a topic's id as Kafka's tools do, so that a saved state fits either library."""
    if not text or not uuid.UUID(text).int:
        return None
    return base64.urlsafe_b64encode(uuid.UUID(text).bytes).decode().rstrip("=")


class KafkaPythonReader:
    """A `Reader` on kafka-python's consumer."""

    @_translated_errors()
    def __init__(self, settings: dict[str, Any], positions: Mapping[Partition, Position]) -> None:
        self._out_of_range: dict[Partition, int | None] = {}
        self._consumer = KafkaConsumer(**settings | _READING)
        # `KafkaConsumer` takes this option, but doesn't pass it on to its cluster metadata.
        self._consumer._cluster.config["allow_auto_create_topics"] = False
        self._consumer.assign([TopicPartition(*partition) for partition in positions])
        # The public seek() and position() drop the leader epoch, and position() may block.
        self._states = self._consumer._subscription.assignment
        for partition, (offset, epoch) in positions.items():
            self._states[TopicPartition(*partition)].seek(OffsetAndMetadata(offset, "", epoch))

    def poll(self, limit: int, timeout: float) -> list[Records]:
        """Gather records in small calls, since each call unpacks only as many as it asks for."""
        by_topic: dict[str, list[Any]] = {}
        size = 0
        by_partition = self._take(limit, timeout)
        while by_partition:
            for partition, messages in by_partition.items():
                by_topic.setdefault(partition.topic, []).extend(messages)
                size += sum(map(attrgetter("serialized_value_size"), messages))
                limit -= len(messages)
            by_partition = self._take(limit, None) if limit and size < POLL_BYTES else {}
        return [Records(topic, messages, _GETTERS) for topic, messages in by_topic.items()]

    def _take(self, limit: int, timeout: float | None) -> Any:
        """Return messages by partition. With no `timeout`, skip the costly poll for new ones."""
        limit = min(limit, _RECORDS_PER_CALL)
        with _translated_errors():
            try:
                if timeout is None:
                    return self._consumer._fetcher.fetched_records(limit)[0]
                return self._consumer.poll(timeout * 1000, limit)
            except errors.LogTruncationError as error:
                for partition, diverges in error.divergent_offsets.items():
                    self._stop_reading(partition, diverges.offset if diverges else None)
            except errors.OffsetOutOfRangeError as error:
                for partition in error.args[0]:
                    self._stop_reading(partition, None)
            except errors.TopicAuthorizationFailedError as error:
                topic = min(error.args[0])
                raise MissingAclError("Read", f"topic {topic}").of(topic) from None
        return {}

    def pause(self, partitions: Collection[Partition]) -> None:
        """Pause exactly these partitions and those that are out of range, and resume the others."""
        paused = {TopicPartition(*partition) for partition in (*partitions, *self._out_of_range)}
        self._consumer.resume(*self._consumer.paused() - paused)
        self._consumer.pause(*paused)

    def _stop_reading(self, partition: TopicPartition, diverges_at: int | None) -> None:
        self._consumer.pause(partition)
        self._out_of_range[Partition(*partition)] = diverges_at

    def out_of_range(self) -> dict[Partition, int | None]:
        return dict(self._out_of_range)

    def positions(self) -> dict[Partition, Position]:
        return {
            Partition(*partition): Position(state.position.offset, state.position.leader_epoch)
            for partition, state in self._states.items()
        }

    def close(self) -> None:
        self._consumer.close(autocommit=False, timeout_ms=1000)


class KafkaPythonWriter:
    """A `Writer` on kafka-python's producer."""

    def __init__(self, settings: Mapping[str, Any], topic: str, seconds: int) -> None:
        known = {key: settings[key] for key in settings.keys() & KafkaProducer.DEFAULT_CONFIG}
        request_ms = min(500 * seconds, settings.get("request_timeout_ms", 30_000))
        timeouts = {"delivery_timeout_ms": 1000 * seconds, "request_timeout_ms": request_ms}
        self._settings, self._topic, self._seconds = known | timeouts | _WRITING, topic, seconds
        self._producer: Any = None

    @_translated_errors()
    def write(self, messages: Sequence[tuple[bytes | None, bytes]]) -> list[Undelivered | None]:
        self._producer = self._producer or KafkaProducer(**self._settings)
        futures = [self._producer.send(self._topic, value, key) for key, value in messages]
        with suppress(errors.KafkaTimeoutError):
            self._producer.flush(self._seconds + 2)
        answers = list(map(_undelivered, futures))
        if any(answers):  # After a refusal, this producer would fail every later message too.
            self.close()
        return answers

    def close(self) -> None:
        producer, self._producer = self._producer, None
        with suppress(errors.KafkaError):
            if producer:
                producer.close(0)


def _undelivered(future: Any) -> Undelivered | None:
    if not future.failed():
        return None if future.is_done else UNANSWERED
    error = future.exception
    return Undelivered(str(error), isinstance(error, errors.MessageSizeTooLargeError))
