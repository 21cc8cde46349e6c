"""The `Cluster`, `Reader` and `Writer` on confluent-kafka (librdkafka), the faster library."""

import logging
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from itertools import groupby
from typing import Any

from confluent_kafka import (
    Consumer,
    ConsumerGroupTopicPartitions,
    IsolationLevel,
    KafkaError,
    KafkaException,
    Message,
    Producer,
    TopicCollection,
    TopicPartition,
)
from confluent_kafka.admin import AdminClient, OffsetSpec  # type: ignore[attr-defined]

from streameval.errors import UsageError
from streameval.kafka.fetch_size import SMALLEST, FetchSize
from streameval.kafka.properties import secrets
from streameval.kafka.protocol import (
    EARLIEST,
    LATEST,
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
from streameval.kafka.security.tokens import msk_tokens

log = logging.getLogger(__name__)

_GETTERS = Getters(
    value=Message.value,
    key=Message.key,
    headers=Message.headers,
    partition=Message.partition,  # type: ignore[arg-type]
    offset=Message.offset,  # type: ignore[arg-type]
    times=lambda messages: [message.timestamp()[1] for message in messages],
)
TUNING = {
    # Without this check, a bit that has flipped on a broker's disk would change a label.
    "check.crcs": True,
    # The default waits a whole second whenever a backlog has filled the local queue.
    "fetch.queue.backoff.ms": 2,
    # No fetch begins while the queue is over either limit. `FetchSize` bounds what one fetch adds.
    "queued.min.messages": 10_000,
    "queued.max.messages.kbytes": 8192,
    "fetch.max.bytes": 1 << 20,
    "fetch.wait.max.ms": 250,
}
#: With these, the client never stores, commits or resets an offset, and reports a partition's end.
MANUAL_OFFSETS = {
    "enable.auto.commit": False,
    "enable.auto.offset.store": False,
    "auto.offset.reset": "error",
    "enable.partition.eof": True,
    # This limits only what is produced, but librdkafka refuses a fetch.max.bytes below it.
    "message.max.bytes": SMALLEST,
}
#: librdkafka requires a group, but the reader never joins it or commits to it.
_READING = {**MANUAL_OFFSETS, "group.id": "streameval"}
#: This maps a property's alias to the name that librdkafka's errors use.
_ALIASES = {
    "delivery.timeout.ms": "message.timeout.ms",
    "queue.buffering.max.ms": "linger.ms",
    "request.required.acks": "acks",
    "message.send.max.retries": "retries",
    "max.in.flight.requests.per.connection": "max.in.flight",
}
#: A poll is cut into this many calls, and checks after each how many bytes it has.
_CALLS_PER_POLL = 5
#: Fetching goes on during a call, so a longer one could return any number of bytes.
_CALL_SECONDS = 0.01
_OUT_OF_RANGE = (KafkaError._AUTO_OFFSET_RESET, KafkaError._LOG_TRUNCATION)
_WRITING = {
    # These two are Java's defaults. A key then goes to the partition that other producers choose,
    # and a batch stays under the size limit of nearly any topic.
    "partitioner": "murmur2_random",
    "batch.size": 16_384,
    "message.max.bytes": 2 << 20,
}


def translate_error(
    error: KafkaError, topic: str | None, group: str | None = None
) -> KafkaClientError:
    """Turn librdkafka's error from reading a topic, or from using a group, into streameval's."""
    if topic and error.code() == KafkaError.TOPIC_AUTHORIZATION_FAILED:
        return MissingAclError("Read", f"topic {topic}").of(topic)
    if group and error.code() == KafkaError.GROUP_AUTHORIZATION_FAILED:
        return MissingAclError("Read", f"group {group}")
    return KafkaClientError(f"topic {topic}: {error.str()}" if topic else error.str()).of(topic)


@contextmanager
def translated_errors(group: str | None = None) -> Iterator[None]:
    try:
        yield
    except KafkaException as error:
        raise translate_error(error.args[0], None, group) from None


def check_properties(kind: Callable[[dict[str, Any]], Any], properties: Mapping[str, Any]) -> None:
    """Make a client without an address, so that it checks the settings and connects nowhere."""
    try:
        kind({**properties, "bootstrap.servers": ""}).close()
    except KafkaException as error:
        cause = error.args[0].str()
        for secret in secrets(properties):
            cause = cause.replace(secret, "...")
        for alias in _ALIASES.keys() & properties.keys():
            cause = cause.replace(_ALIASES[alias], alias)
        raise UsageError(f"librdkafka refuses a Kafka property: {cause}") from None


def _denied(description: Any) -> frozenset[str]:
    return denied_operations([acl.name for acl in description.authorized_operations or ()])


def client_settings(properties: Mapping[str, str]) -> dict[str, Any]:
    """Return the checked properties that consumers, producers and admin clients all get."""
    settings = {
        **_with_authentication(properties),
        "allow.auto.create.topics": False,
        "logger": logging.getLogger("librdkafka"),
    }
    check_properties(Consumer, {**TUNING, **settings, **_READING})
    return settings


def _with_authentication(properties: Mapping[str, str]) -> dict[str, Any]:
    """Check that librdkafka is built for the SASL mechanism, and supply Amazon MSK's tokens."""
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
    tokens = msk_tokens(properties)

    def oauth_callback(_: str | None) -> tuple[object, ...]:
        try:
            return tuple(tokens.current())
        except KafkaClientError as error:
            log.error("%s. Retrying.", error)  # librdkafka would only fall silent.
            raise

    others = {key: text for key, text in properties.items() if not key.startswith("sasl.")}
    return others | {"sasl.mechanism": "OAUTHBEARER", "oauth_cb": oauth_callback}


def has_kerberos() -> bool:
    try:
        Producer({"builtin.features": "sasl_gssapi", "log_level": 0})
    except KafkaException:
        return False
    return True


class LibrdkafkaCluster:
    """A `Cluster` on librdkafka's admin client."""

    def __init__(self, properties: Mapping[str, Any]) -> None:
        self._errors: list[KafkaError] = []
        self._committed_only = properties.get("isolation.level") != "read_uncommitted"
        self._connected = False
        self._id: str | None = None
        #: The topics that the last `describe_topics` request found.
        self._described: set[str] = set()
        settings: dict[str, Any] = {**properties, "error_cb": self._errors.append}
        with translated_errors():
            self._admin = AdminClient(settings)

    def id(self) -> str | None:
        return self._id

    def describe(self, topics: Collection[str]) -> dict[str, Topic]:
        existing = {}
        has_controller = False
        for name in topics:
            metadata = self._metadata(name)
            self._id = metadata.cluster_id
            has_controller = metadata.controller_id in metadata.brokers
            topic = metadata.topics[name]
            if topic.error is None:
                has_leader = {number: p.leader >= 0 for number, p in topic.partitions.items()}
                existing[name] = Topic(None, has_leader)
            elif topic.error.code() == KafkaError.TOPIC_AUTHORIZATION_FAILED:
                raise MissingAclError("Describe", f"topic {name}").of(name)
            elif topic.error.code() != KafkaError.UNKNOWN_TOPIC_OR_PART:
                raise KafkaClientError(f"topic {name}: {topic.error.str()}").of(name)
            if has_controller and self._described == set(topics):
                # They were all there last time, so one request can describe the others too.
                return self._describe_with_ids(list(topics))
        # Only `describe_topics` gives ids. It needs a controller, which the mock broker lacks.
        return self._describe_with_ids(list(existing)) if existing and has_controller else existing

    def _metadata(self, topic: str) -> Any:
        """Fetch metadata. Until connected, use short tries: only `error_cb` hears of failures."""
        attempts = 1 if self._connected else int(TIMEOUT)
        for _ in range(attempts):
            try:
                metadata = self._admin.list_topics(topic, timeout=TIMEOUT / attempts)
            except KafkaException as error:
                problem = error.args[0]
                self._admin.poll(0)
                if any(seen.code() == KafkaError._ALL_BROKERS_DOWN for seen in self._errors):
                    break
            else:
                self._admin.poll(0)
                self._errors.clear()
                self._connected = True
                return metadata
        causes = [seen for seen in self._errors if seen.code() != KafkaError._ALL_BROKERS_DOWN]
        raise KafkaClientError((causes or [problem])[-1].str())

    @translated_errors()
    def _describe_with_ids(self, names: list[str]) -> dict[str, Topic]:
        self._described = set()  # After an error, asking for each topic tells which one has it.
        futures = self._admin.describe_topics(
            TopicCollection(names), include_authorized_operations=True, request_timeout=TIMEOUT
        )
        topics = {}
        for name, future in futures.items():
            error = future.exception()
            if error is None or error.args[0].code() != KafkaError.UNKNOWN_TOPIC_OR_PART:
                topic = future.result()
                # Kafka's tools write the id in URL-safe base64. All zeros, "AAA...", is no id.
                text = str(topic.topic_id).replace("+", "-").replace("/", "_")
                has_leader = {p.id: p.leader is not None for p in topic.partitions}
                topics[name] = Topic(text if text.strip("A") else None, has_leader, _denied(topic))
        self._described = set(topics)
        return topics

    @translated_errors()
    def offsets(self, partitions: Collection[Partition], at: int) -> dict[Partition, OffsetAndTime]:
        if not partitions:
            return {}
        specs: dict[int, Any] = {EARLIEST: OffsetSpec.earliest, LATEST: OffsetSpec.latest}
        spec = specs[at]() if at in specs else OffsetSpec.for_timestamp(at)
        level = IsolationLevel["READ_COMMITTED" if self._committed_only else "READ_UNCOMMITTED"]
        request = {TopicPartition(*partition): spec for partition in partitions}
        futures = self._admin.list_offsets(request, isolation_level=level, request_timeout=TIMEOUT)
        offsets = {}
        for asked, future in futures.items():
            if (answer := future.result()).offset >= 0:
                partition = Partition(asked.topic, asked.partition)
                offsets[partition] = OffsetAndTime(answer.offset, answer.timestamp)
        return offsets

    def check_group(self, group: str) -> None:
        with translated_errors(group):
            futures = self._admin.describe_consumer_groups(
                [group], include_authorized_operations=True, request_timeout=TIMEOUT
            )
            if "Read" in _denied(futures[group].result()):
                raise MissingAclError("Read", f"group {group}")

    def commit(self, group: str, offsets: Mapping[Partition, int]) -> None:
        partitions = [TopicPartition(*partition, offset) for partition, offset in offsets.items()]
        request = [ConsumerGroupTopicPartitions(group, partitions)]
        with translated_errors(group):
            futures = self._admin.alter_consumer_group_offsets(request, request_timeout=TIMEOUT)
            for partition in futures[group].result().topic_partitions:
                if partition.error:
                    raise translate_error(partition.error, partition.topic, group)

    def close(self) -> None:
        del self._admin


class LibrdkafkaReader:
    """A `Reader` on librdkafka's consumer."""

    def __init__(self, properties: dict[str, Any], positions: Mapping[Partition, Position]) -> None:
        self._out_of_range: dict[Partition, int | None] = {}
        self._positions = dict(positions)
        self._topics = {partition.topic for partition in positions}
        self._properties = {**properties, **_READING}
        self._fetch_size = FetchSize()
        with translated_errors():
            self._connect(paused=())

    def _connect(self, paused: Collection[Partition]) -> None:
        self._fetch_bytes = self._fetch_size.bytes
        partitions = len(self._positions)
        fetching = {
            "fetch.max.bytes": self._fetch_bytes,
            # A broker fills a fetch from its first partition on, so each gets only a share.
            "max.partition.fetch.bytes": max(16 << 10, (512 << 10) // partitions),
        }
        # Statistics are costly, and only a limit that may have to shrink needs them quickly.
        interval = partitions + (100 if self._fetch_bytes > SMALLEST else 400)
        stats = {"statistics.interval.ms": interval, "stats_cb": self._fetch_size.update}
        self._assigned: dict[Partition, TopicPartition] = {}
        self._consumer = Consumer({**TUNING, **fetching, **self._properties, **stats})
        self.pause(paused)

    def pause(self, partitions: Collection[Partition]) -> None:
        """Unassign the partitions, since librdkafka's `pause` doesn't say where it will resume."""
        wanted = {
            partition: TopicPartition(*partition, offset, leader_epoch=epoch)
            for partition, (offset, epoch) in self.positions().items()
            if partition not in partitions
        }
        with translated_errors():
            if ended := [start for name, start in self._assigned.items() if name not in wanted]:
                self._consumer.incremental_unassign(ended)
            if begun := [start for name, start in wanted.items() if name not in self._assigned]:
                self._consumer.incremental_assign(begun)
        self._assigned = wanted

    def poll(self, limit: int, timeout: float) -> list[Records]:
        with translated_errors():
            if self._fetch_bytes != self._fetch_size.bytes:  # A new limit needs a new consumer.
                paused = self.positions().keys() - self._assigned.keys()
                self.close()
                self._connect(paused)
            messages = self._consume(limit, timeout)
        # Errors are tested for truth, since comparing one with None raises SystemError.
        if any(map(Message.error, messages)):
            for message in filter(Message.error, messages):
                self._handle_error(message)
            messages = [message for message in messages if not message.error()]
        if len(self._topics) == 1:  # This saves asking each message for its topic.
            return [Records(topic, messages, _GETTERS) for topic in self._topics if messages]
        by_topic: dict[str, list[Message]] = {}
        for topic, run in groupby(messages, Message.topic):
            by_topic.setdefault(str(topic), []).extend(run)
        return [Records(topic, of_topic, _GETTERS) for topic, of_topic in by_topic.items()]

    def _consume(self, limit: int, timeout: float) -> list[Message]:
        """Gather messages. A long poll mostly sleeps, since each message would wake a call up."""
        seconds = min(_CALL_SECONDS, timeout / _CALLS_PER_POLL)
        pause = (timeout - _CALLS_PER_POLL * seconds) / (_CALLS_PER_POLL - 1)
        messages = self._consumer.consume(limit, seconds)
        for _ in range(_CALLS_PER_POLL - 1):
            if len(messages) == limit or sum(map(len, messages)) > POLL_BYTES:
                break
            time.sleep(max(0.0, pause))
            messages += self._consumer.consume(limit - len(messages), seconds)
        return messages

    def _handle_error(self, message: Any) -> None:
        error, partition = message.error(), Partition(message.topic(), message.partition())
        if error.code() == KafkaError._PARTITION_EOF:
            self._advance(partition, message.offset(), None)
        elif error.code() in _OUT_OF_RANGE:
            truncated = error.code() == KafkaError._LOG_TRUNCATION and message.offset() is not None
            self._out_of_range[partition] = message.offset() if truncated else None
        # The client looks for its group's coordinator even though it never joins. Reading from
        # given offsets works all the same, so that takes no ACL on any group.
        elif error.code() != KafkaError.GROUP_AUTHORIZATION_FAILED:
            raise translate_error(error, partition.topic)

    def out_of_range(self) -> dict[Partition, int | None]:
        return dict(self._out_of_range)

    def positions(self) -> dict[Partition, Position]:
        with translated_errors():
            for now in self._consumer.position(list(self._assigned.values())):
                self._advance(Partition(now.topic, now.partition), now.offset, now.leader_epoch)
        return dict(self._positions)

    def _advance(self, partition: Partition, offset: int, epoch: int | None) -> None:
        """Move a position only forward, as librdkafka gives a negative one before it reads."""
        known = self._positions[partition]
        newest_epoch = known.epoch if epoch is None else max(epoch, known.epoch)
        self._positions[partition] = Position(max(offset, known.offset), newest_epoch)

    def close(self) -> None:
        self._consumer.close()


class LibrdkafkaWriter:
    """A `Writer` on librdkafka's producer."""

    def __init__(self, properties: Mapping[str, Any], topic: str, seconds: int) -> None:
        required = {"enable.idempotence": True, "message.timeout.ms": 1000 * seconds}
        settings = {**_WRITING, **properties, **required}
        check_properties(Producer, settings)
        self._producer, self._topic, self._seconds = Producer(settings), topic, seconds

    def write(self, messages: Sequence[tuple[bytes | None, bytes]]) -> list[Undelivered | None]:
        answers: list[Undelivered | None] = [UNANSWERED] * len(messages)

        def note(index: int, error: KafkaError | None, _: object = None) -> None:
            is_too_large = bool(error and error.code() == KafkaError.MSG_SIZE_TOO_LARGE)
            answers[index] = Undelivered(error.str(), is_too_large) if error else None

        for index, (key, value) in enumerate(messages):
            try:
                self._producer.produce(self._topic, value, key, on_delivery=partial(note, index))
            except KafkaException as error:
                note(index, error.args[0])
            except BufferError:
                answers[index] = Undelivered("the queue.buffering limits are too low")
        with suppress(KafkaException):  # A fatal error also fails each message that is waiting.
            self._producer.flush(self._seconds + 2)
        return answers

    def close(self) -> None:
        with suppress(KafkaException):
            self._producer.purge()
            self._producer.close()
