"""The portable client: kafka-python."""

import base64
import logging
import uuid
from collections import deque
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from operator import attrgetter
from typing import Any

from kafka import KafkaAdminClient, KafkaConsumer, OffsetAndMetadata, TopicPartition, errors

from streameval.kafka.kafka_python_options import options
from streameval.kafka.protocol import (
    POLL_BYTES,
    TIMEOUT,
    Found,
    KafkaFaultError,
    MissingRightError,
    Partition,
    Position,
    Topic,
    denied_rights,
)
from streameval.kafka.records import Getters, Records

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
_RECORDS_PER_CALL = 50
_bootstrap_causes: deque[str] = deque(maxlen=16)
_READING = {
    "enable_auto_commit": False,
    "auto_offset_reset": "none",
    "metrics_enabled": False,
}


def _note_cause(record: logging.LogRecord) -> bool:
    """Why a first connection failed, such as a wrong password, is told only to the log."""
    if str(record.msg).startswith("Bootstrap connection") and isinstance(record.args, tuple):
        _bootstrap_causes.append(str(record.args[1]))
    return logging.getLogger("kafka").isEnabledFor(record.levelno)


def clearest(causes: Sequence[str]) -> str:
    """The last attempt is cut short by the deadline, and its time-out must not hide the cause."""
    return min(
        causes,
        key=lambda cause: ("Timeout" in cause or "TimedOut" in cause, "disconnected" in cause),
    )


@contextmanager
def _faults(group: str | None = None) -> Iterator[None]:
    try:
        yield
    except errors.GroupAuthorizationFailedError:
        raise MissingRightError("Read", f"group {group}") from None
    except (errors.KafkaError, OSError) as error:
        raise KafkaFaultError(str(error)) from None


class KafkaPython:
    name = "kafka-python"

    def __init__(self, properties: Mapping[str, str]) -> None:
        self._options = {**_DEFAULTS, **options(properties)}
        connections = logging.getLogger("kafka.net.manager")
        connections.setLevel(logging.WARNING)
        connections.addFilter(_note_cause)

    def cluster(self) -> "_Cluster":
        with _faults():
            return _Cluster(self._options)

    def reader(self, positions: Mapping[Partition, Position]) -> "_Reader":
        with _faults():
            return _Reader({**self._options, **_READING}, positions)


class _Cluster:
    def __init__(self, settings: Mapping[str, Any]) -> None:
        self._isolation = settings["isolation_level"]
        known = {key: settings[key] for key in settings.keys() & KafkaAdminClient.DEFAULT_CONFIG}
        _bootstrap_causes.clear()
        self._admin = KafkaAdminClient.__new__(KafkaAdminClient)
        try:
            self._admin.__init__(**{**known, "request_timeout_ms": TIMEOUT * 1000})
        except errors.KafkaError as error:
            # A constructor that fails leaves its thread and sockets behind, at each attempt.
            self._admin._client.close()
            cause = clearest([*_bootstrap_causes] or [str(error)])
            # The broker hangs up right after refusing a password, and its answer is often lost.
            if "sasl_mechanism" in settings and "disconnected" in cause:
                cause += " during the SASL sign-in"
            raise KafkaFaultError(cause) from None

    def id(self) -> str | None:
        with _faults():
            return self._admin.describe_cluster().get("cluster_id") or None

    def describe(self, topics: Collection[str]) -> dict[str, Topic]:
        with _faults():
            answers = self._admin.describe_topics(list(topics))
        found = {}
        for topic in answers:
            name, error = topic["name"], errors.for_code(topic["error_code"])
            if error is errors.NoError:
                led = {p["partition_index"]: p["leader_id"] >= 0 for p in topic["partitions"]}
                denied = denied_rights(topic.get("authorized_operations"))
                found[name] = Topic(_id_text(topic.get("topic_id")), led, denied)
            elif error is errors.TopicAuthorizationFailedError:
                raise MissingRightError("Describe", f"topic {name}").of(name)
            elif error is not errors.UnknownTopicOrPartitionError:
                raise KafkaFaultError(f"topic {name}: {error.message}").of(name)
        return found

    def offsets(self, partitions: Collection[Partition], at: int) -> dict[Partition, Found]:
        if not partitions:
            return {}
        asked = {TopicPartition(*partition): at for partition in partitions}
        with _faults():
            answers = self._admin.list_partition_offsets(asked, self._isolation, TIMEOUT * 1000)
        return {
            Partition(*partition): Found(answer.offset, answer.timestamp)
            for partition, answer in answers.items()
            if answer.offset >= 0
        }

    def check_group(self, group: str) -> None:
        with _faults(group):
            found = self._admin.describe_groups([group], include_authorized_operations=True)
        if "Read" in denied_rights(found[group].get("authorized_operations")):
            raise MissingRightError("Read", f"group {group}")

    def commit(self, group: str, offsets: Mapping[Partition, int]) -> None:
        request = {TopicPartition(*p): OffsetAndMetadata(n, "", -1) for p, n in offsets.items()}
        with _faults(group):
            for error in self._admin.alter_group_offsets(group, request).values():
                if error is not errors.NoError:
                    raise error()

    def close(self) -> None:
        self._admin.close()


def _id_text(text: str | None) -> str | None:
    """A topic's id as Kafka's tools print it, so that a state is good for either client."""
    if not text or not uuid.UUID(text).int:
        return None
    return base64.urlsafe_b64encode(uuid.UUID(text).bytes).decode().rstrip("=")


class _Reader:
    def __init__(self, settings: dict[str, Any], positions: Mapping[Partition, Position]) -> None:
        self._stranded: dict[Partition, int | None] = {}
        self._consumer = KafkaConsumer(**settings)
        # The consumer has this option too, but doesn't pass it on to where it is read.
        self._consumer._cluster.config["allow_auto_create_topics"] = False
        self._consumer.assign([TopicPartition(*partition) for partition in positions])
        # The public seek() and position() drop the leader epoch, and position() may block.
        self._states = self._consumer._subscription.assignment
        for partition, (offset, epoch) in positions.items():
            self._states[TopicPartition(*partition)].seek(OffsetAndMetadata(offset, "", epoch))

    def poll(self, limit: int, timeout: float) -> list[Records]:
        """The client unpacks only as many records as are asked for, so ask for a few at a time."""
        polled, size = dict[str, list[Any]](), 0
        more = self._take(limit, timeout)
        while more:
            for at, messages in more.items():
                polled.setdefault(at.topic, []).extend(messages)
                size += sum(map(attrgetter("serialized_value_size"), messages))
                limit -= len(messages)
            more = limit and size < POLL_BYTES and self._take(limit, None)
        return [Records(topic, messages, _GETTERS) for topic, messages in polled.items()]

    def _take(self, limit: int, timeout: float | None) -> Any:
        """Without a time-out, take only what has been fetched: a whole poll costs far more."""
        limit = min(limit, _RECORDS_PER_CALL)
        with _faults():
            try:
                if timeout is None:
                    return self._consumer._fetcher.fetched_records(limit)[0]
                return self._consumer.poll(timeout * 1000, limit)
            except errors.LogTruncationError as error:
                for partition, fork in error.divergent_offsets.items():
                    self._strand(partition, fork.offset if fork else None)
            except errors.OffsetOutOfRangeError as error:
                for partition in error.args[0]:
                    self._strand(partition, None)
            except errors.TopicAuthorizationFailedError as error:
                topic = min(error.args[0])
                raise MissingRightError("Read", f"topic {topic}").of(topic) from None
        return {}

    def pause(self, partitions: Collection[Partition]) -> None:
        paused = {TopicPartition(*partition) for partition in (*partitions, *self._stranded)}
        self._consumer.resume(*self._consumer.paused() - paused)
        self._consumer.pause(*paused)

    def _strand(self, partition: TopicPartition, fork: int | None) -> None:
        self._consumer.pause(partition)
        self._stranded[Partition(*partition)] = fork

    def stranded(self) -> dict[Partition, int | None]:
        return dict(self._stranded)

    def positions(self) -> dict[Partition, Position]:
        return {
            Partition(*partition): Position(state.position.offset, state.position.leader_epoch)
            for partition, state in self._states.items()
        }

    def close(self) -> None:
        self._consumer.close(autocommit=False, timeout_ms=1000)
