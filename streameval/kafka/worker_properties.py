"""The Kafka properties of a worker, which writes tallies (partial counts) in transactions."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from confluent_kafka import Consumer, Producer

from streameval.errors import UsageError
from streameval.kafka.librdkafka import MANUAL_OFFSETS, TUNING, check_properties

_PRODUCER_DEFAULTS = {
    # If a worker dies in a transaction, the tallies' reader is blocked until this time-out.
    "transaction.timeout.ms": 10_000,
    # The broker's size limit is on batches, so tallies that were split must not share one.
    "batch.size": 4096,
    "compression.type": "lz4",
}
_SESSION_MS = 15_000
_LIBRDKAFKA_HEARTBEAT_MS = 3000
#: The user can't override these, since counting each event once depends on them.
_REQUIRED = {**MANUAL_OFFSETS, "partition.assignment.strategy": "cooperative-sticky"}


class WorkerProperties(NamedTuple):
    """The properties of each of a tally worker's three librdkafka clients."""

    admin: dict[str, Any]
    consumer: dict[str, Any]
    producer: dict[str, Any]


def worker_properties(
    given: Mapping[str, Any], group: str, worker: str, stall_seconds: int
) -> WorkerProperties:
    if "transactional.id" in given:
        raise UsageError(
            "the Kafka property transactional.id can't be set: workers that share one fence each "
            "other. Remove it; each worker makes its own, which starts with the name of --group"
        )
    if given.get("group.protocol", "classic").lower() != "classic":
        raise UsageError("workers need the Kafka property group.protocol to be classic; remove it")
    if given.get("api.version.request", "true").lower() not in ("true", "t", "1"):
        raise UsageError("transactions need the Kafka property api.version.request; remove it")
    session = _milliseconds(given, "session.timeout.ms", _SESSION_MS)
    if _milliseconds(given, "heartbeat.interval.ms", _LIBRDKAFKA_HEARTBEAT_MS) >= session:
        raise UsageError(
            "the Kafka property heartbeat.interval.ms must be under session.timeout.ms, "
            "or the group drops the worker again and again"
        )
    timeouts = {
        "session.timeout.ms": session,
        # A consumer that hangs in a call keeps its partitions for this long.
        "max.poll.interval.ms": max(session, 1000 * stall_seconds),
    }
    consumer = {**TUNING, **timeouts, **given, **_REQUIRED, "group.id": group}
    producer = {**_PRODUCER_DEFAULTS, **given, "transactional.id": f"{group}-{worker}"}
    check_properties(Consumer, consumer)
    check_properties(Producer, producer)
    return WorkerProperties(dict(given), consumer, producer)


def _milliseconds(given: Mapping[str, Any], name: str, default: int) -> int:
    try:
        return int(given.get(name, default))
    except ValueError:
        raise UsageError(f"the Kafka property {name} must be a whole number") from None
