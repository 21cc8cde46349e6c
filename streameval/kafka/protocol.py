"""The interface of a Kafka client, which librdkafka and kafka-python both have, and its errors."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple, Protocol, Self

from streameval.engine.watermark import Partition as Partition
from streameval.errors import NotYetError
from streameval.kafka.error_text import likely_fix
from streameval.kafka.records import Records

#: `Cluster.offsets` takes these in place of a time, as Kafka's ListOffsets request does.
EARLIEST = -2
LATEST = -1
#: Any one request may take this many seconds.
TIMEOUT = 8.0
#: A poll ends once its values have about this many bytes.
POLL_BYTES = 4 << 20


class KafkaClientError(Exception):
    """Kafka failed or refused a request. That may be temporary, so the caller waits and retries."""

    topic: str | None = None

    def of(self, topic: str | None) -> Self:
        """Mark the error as that of one topic, so that the other topics needn't wait."""
        self.topic = topic
        return self

    def advice(self, brokers: str) -> str:
        return f"can't use Kafka at {brokers} ({self}); {likely_fix(str(self))}"


class HangError(KafkaClientError):
    """A call to the client did not return by its deadline."""


class MissingAclError(KafkaClientError, NotYetError):
    """The user lacks an ACL. As a `NotYetError`, this tells the caller to wait and try again."""

    def __init__(self, operation: str, resource: str, otherwise: str = "") -> None:
        """`otherwise` ends the message with another remedy: ", or create the topic yourself"."""
        super().__init__(
            f"this Kafka user lacks the right {operation} on {resource}; grant it{otherwise}"
        )

    def advice(self, brokers: str) -> str:
        return str(self)


def denied_operations(operations: Collection[str] | None) -> frozenset[str]:
    """Return those of Read and Write that are not among the operations that a broker allows.

    The list comes from a Describe request that succeeded. If it lacks even DESCRIBE, the broker
    isn't reporting ACLs, so nothing counts as denied.

    >>> denied_operations(["DESCRIBE", "READ"]), denied_operations([]), denied_operations(None)
    (frozenset({'Write'}), frozenset(), frozenset())
    """
    if not operations or "DESCRIBE" not in operations or "ALL" in operations:
        return frozenset()
    return frozenset(name for name in ("Read", "Write") if name.upper() not in operations)


class Position(NamedTuple):
    """The next offset to read, and the leader epoch of the record before it (-1: unknown)."""

    offset: int
    epoch: int = -1


class OffsetAndTime(NamedTuple):
    """An offset, and its record's time in milliseconds (negative for `EARLIEST` and `LATEST`)."""

    offset: int
    time: int


class Topic(NamedTuple):
    """The metadata of a topic."""

    #: Brokers before Kafka 2.8 give no id.
    id: str | None
    #: For each partition, this tells whether it has a leader.
    partitions: Mapping[int, bool]
    #: The ACLs are known to deny this user these operations on the topic.
    denied: frozenset[str] = frozenset()


class Cluster(Protocol):
    """An admin client, for metadata and offsets. Each call blocks for up to `TIMEOUT`."""

    def id(self) -> str | None:
        """Return the cluster's id, as of the last `describe` or later, if the broker gives one."""

    def describe(self, topics: Collection[str]) -> dict[str, Topic]:
        """Describe those of the topics that exist. This never creates one."""

    def offsets(self, partitions: Collection[Partition], at: int) -> dict[Partition, OffsetAndTime]:
        """Find each partition's first offset at or after a time in milliseconds, if it has one."""

    def check_group(self, group: str) -> None:
        """Raise `MissingAclError` unless this user may use a group."""

    def commit(self, group: str, offsets: Mapping[Partition, int]) -> None:
        """Set the offsets of a group that has no members."""

    def close(self) -> None: ...


class Reader(Protocol):
    """A groupless consumer of committed records. It never resets an offset that is out of range."""

    # Return up to `limit` records, in batches. Wait up to `timeout` seconds for any.
    def poll(self, limit: int, timeout: float) -> list[Records]: ...

    def pause(self, partitions: Collection[Partition]) -> None:
        """From now on, read all partitions but these."""

    def positions(self) -> dict[Partition, Position]:
        """Return the positions past all polled records and any transaction markers after them."""

    def out_of_range(self) -> dict[Partition, int | None]:
        """Return the partitions whose position is not in the log, so that reading has stopped.

        The value is the offset at which a truncated log diverges from what was read, if known.
        """

    def close(self) -> None: ...


class Undelivered(NamedTuple):
    """Why the broker has not acknowledged a message. It may have the message all the same."""

    cause: str
    is_too_large: bool = False


#: This stands for a message on which the client never reported.
UNANSWERED = Undelivered("no answer in time")


class Writer(Protocol):
    """An idempotent producer for one topic: its retries neither repeat nor reorder messages."""

    def write(self, messages: Sequence[tuple[bytes | None, bytes]]) -> list[Undelivered | None]:
        """Send keys with values, and wait for them all. The answer is None for each one taken."""

    def close(self) -> None: ...


class Client(NamedTuple):
    """One of the client libraries, with the user's settings. Each call opens a new connection."""

    name: str
    cluster: Callable[[], Cluster]
    reader: Callable[[Mapping[Partition, Position]], Reader]
    #: This takes the topic, and the seconds after which a message times out.
    writer: Callable[[str, int], Writer]
