"""A member of a consumer group. It is given partitions, which a `Reader` then reads."""

import time
from collections.abc import Callable, Collection
from typing import Any

from confluent_kafka import OFFSET_END, Consumer, KafkaError, KafkaException, TopicPartition

from streameval.errors import UsageError
from streameval.kafka.librdkafka import fault_of, faults
from streameval.kafka.protocol import KafkaFaultError, Partition

#: Errors that no retry can mend, and what can.
_WRONG_SETTINGS = {
    KafkaError.INVALID_SESSION_TIMEOUT: (
        "the broker refuses this session.timeout.ms; set one between its "
        "group.min.session.timeout.ms and group.max.session.timeout.ms"
    ),
    KafkaError.FENCED_INSTANCE_ID: (
        "another worker has this group.instance.id; give each its own, or set none"
    ),
}


class Member:
    def __init__(
        self,
        properties: dict[str, Any],
        topics: Collection[str],
        start: Callable[[Partition, int | None], int],
        hand_over: Callable[[], None],
        waiting: Callable[[], None],
    ) -> None:
        """`start` turns a partition's committed offset, if any, into the one to read from.

        `hand_over` must commit all that was read. `waiting` is called during long waits.
        """
        #: Of the partitions that it has. The caller moves them on as it reads.
        self.positions: dict[Partition, int] = {}
        #: Whether the group has given it its share, which may be none.
        self.joined = False
        self._start, self._hand_over, self._waiting = start, hand_over, waiting
        self._group = properties["group.id"]
        self._rebalanced = self._closing = False
        self._trouble: BaseException | None = None
        with faults():
            self._consumer = Consumer(properties)
            callbacks = map(self._guarded, (self._assigned, self._revoked, self._lost))
            self._consumer.subscribe(list(topics), *callbacks)

    def poll(self) -> bool:
        """Answer the group, and tell whether the partitions have changed.

        After any error, close it: a new member resumes at the committed offsets.
        """
        self._rebalanced = False
        with faults(self._group):
            messages = self._consumer.consume(1, 0)
        if self._trouble:
            raise self._trouble
        for message in messages:
            if (error := message.error()) and error.code() != KafkaError._PARTITION_EOF:
                raise self._fault(error, message.topic())
        return self._rebalanced

    def metadata(self) -> Any:
        """With this, the broker refuses the offsets of a member that has been replaced."""
        return self._consumer.consumer_group_metadata()

    def close(self) -> None:
        self._closing = True
        self._consumer.close()

    def _fault(self, error: KafkaError, topic: str | None = None) -> Exception:
        for code, advice in _WRONG_SETTINGS.items():
            # A consumer's fatal errors all have one code, and give the true one only in words.
            if error.code() == code or KafkaError(code).str() in error.str():
                return UsageError(advice)
        return fault_of(error, topic, self._group)

    def _guarded(self, step: Callable[[list[Any]], None]) -> Callable[[Any, list[Any]], None]:
        def callback(_: Any, partitions: list[Any]) -> None:
            self._rebalanced = True
            try:
                if not (self._closing or self._trouble):
                    step(partitions)
            except Exception as error:  # raised from `poll`, once the client's own step is done
                self._trouble = error

        return callback

    def _assigned(self, partitions: list[Any]) -> None:
        starts = {}
        for each in self._committed(partitions) if partitions else ():
            partition = Partition(each.topic, each.partition)
            starts[partition] = self._start(partition, each.offset if each.offset >= 0 else None)
        with faults():  # this client fetches nothing
            self._consumer.incremental_assign([TopicPartition(*p, OFFSET_END) for p in starts])
            self._consumer.pause(partitions)
        self.positions |= starts
        self.joined = True

    def _committed(self, partitions: list[Any]) -> list[Any]:
        """The broker answers only once the last owner's transaction has ended."""
        while True:
            try:
                found: list[Any] = self._consumer.committed(partitions, 2)
            except KafkaException as error:
                if error.args[0].code() != KafkaError._TIMED_OUT:
                    raise self._fault(error.args[0]) from None
            else:
                if not any(each.error for each in found):
                    return found
                time.sleep(0.1)
            self._waiting()

    def _revoked(self, partitions: list[Any]) -> None:
        self._hand_over()
        for each in partitions:
            self.positions.pop(Partition(each.topic, each.partition), None)

    def _lost(self, _: list[Any]) -> None:
        raise KafkaFaultError("the group gave this worker's partitions to others")
