"""What the service needs from a Kafka client."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import NamedTuple, Protocol, Self

from streameval.engine.watermark import Partition as Partition
from streameval.errors import NotYetError
from streameval.kafka.records import Records

#: For `Cluster.offsets`, in place of a time. The numbers are Kafka's own.
EARLIEST = -2
LATEST = -1
#: Seconds that any one request may take.
TIMEOUT = 8.0
#: Seconds after which a call is given up, though the client has not timed it out.
DEADLINE = 15.0
#: A poll ends once its values have about this many bytes.
POLL_BYTES = 4 << 20


class KafkaFaultError(Exception):
    """Kafka failed or refused. Either may pass, so the caller waits and tries again."""

    topic: str | None = None

    def of(self, topic: str | None) -> Self:
        """Mark it as the fault of one topic, so that the others needn't wait."""
        self.topic = topic
        return self

    def advice(self, brokers: str) -> str:
        cause = str(self)
        # librdkafka puts the protocol before each address, as in sasl_ssl://host.
        if re.search(r"(?i)authenticat|sasl(?!_\w+://)", cause):
            fix = "check sasl.username, sasl.password, sasl.mechanism and security.protocol"
        elif re.search("(?i)authoriz", cause):
            fix = "check this user's rights against the docs on security"
        elif re.search("(?i)certificate|handshake", cause):
            fix = "check security.protocol, ssl.ca.location, and the client's certificate"
        else:
            fix = "check --brokers, the addresses that the broker advertises, and security.protocol"
        return f"can't use Kafka at {brokers} ({cause}); {fix}"


class HangError(KafkaFaultError):
    """A call to the client did not return by its deadline."""


class MissingRightError(KafkaFaultError, NotYetError):
    """The broker's authorizer has refused."""

    def __init__(self, right: str, resource: str, otherwise: str = "") -> None:
        super().__init__(
            f"this Kafka user lacks the right {right} on {resource}; grant it{otherwise}"
        )

    def advice(self, brokers: str) -> str:
        return str(self)


def denied_rights(operations: Collection[str] | None) -> frozenset[str]:
    """Which of Read and Write are not among the operations that a broker says it allows.

    A broker that has just described something allows Describe. If it doesn't say so, it can't tell.

    >>> denied_rights(["DESCRIBE", "READ"]), denied_rights([]), denied_rights(None)
    (frozenset({'Write'}), frozenset(), frozenset())
    """
    if not operations or "DESCRIBE" not in operations or "ALL" in operations:
        return frozenset()
    return frozenset(right for right in ("Read", "Write") if right.upper() not in operations)


class Position(NamedTuple):
    """The next offset to read, and the leader epoch of the record before it (-1: unknown)."""

    offset: int
    epoch: int = -1


class Found(NamedTuple):
    offset: int
    #: The record's time in milliseconds, in answer to a time; otherwise negative.
    time: int


@dataclass(frozen=True)
class Topic:
    #: None on brokers before Kafka 2.8.
    id: str | None
    #: Whether each partition has a leader.
    partitions: Mapping[int, bool]
    #: The rights that this user is known to lack on it.
    denied: frozenset[str] = frozenset()


class Cluster(Protocol):
    """Questions about topics. Each call blocks for up to `TIMEOUT`."""

    def id(self) -> str | None:
        """The cluster's own, as of the last `describe` or later. None if the broker gives none."""

    def describe(self, topics: Collection[str]) -> dict[str, Topic]:
        """Those of the topics that exist. Never creates one."""

    def offsets(self, partitions: Collection[Partition], at: int) -> dict[Partition, Found]:
        """The first offset at or after a time in milliseconds, where there is one."""

    def check_group(self, group: str) -> None:
        """Raise `MissingRightError` unless this user may use a group."""

    def commit(self, group: str, offsets: Mapping[Partition, int]) -> None:
        """Set the offsets of a group that has no members."""

    def close(self) -> None: ...


class Reader(Protocol):
    """Reads committed records from given positions. It joins no group, and never skips."""

    def poll(self, limit: int, timeout: float) -> list[Records]: ...

    def pause(self, partitions: Collection[Partition]) -> None:
        """From now on, read all partitions but these."""

    def positions(self) -> dict[Partition, Position]:
        """Just past all that `poll` has returned, and past any transaction markers after that."""

    def stranded(self) -> dict[Partition, int | None]:
        """Partitions whose position the log doesn't hold, so that reading them has stopped.

        The value is the offset at which a truncated log parts from what was read, if that is known.
        """

    def close(self) -> None: ...


class Client(Protocol):
    name: str

    def cluster(self) -> Cluster: ...

    def reader(self, positions: Mapping[Partition, Position]) -> Reader: ...
