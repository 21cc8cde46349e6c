"""Membership of a consumer group, for a worker that counts a share of a topic's partitions."""

import time
from collections.abc import Callable, Collection
from typing import Any

from confluent_kafka import OFFSET_END, Consumer, KafkaError, KafkaException, TopicPartition

from streameval.errors import UsageError
from streameval.kafka.error_text import has_code
from streameval.kafka.librdkafka import translate_error, translated_errors
from streameval.kafka.protocol import KafkaClientError, Partition

#: No retry can mend these errors, so the worker stops with this advice.
_WRONG_SETTINGS = {
    KafkaError.INVALID_SESSION_TIMEOUT: (
        "the broker refuses this session.timeout.ms; set one between its "
        "group.min.session.timeout.ms and group.max.session.timeout.ms"
    ),
    KafkaError.FENCED_INSTANCE_ID: (
        "another worker has this group.instance.id; give each its own, or set none"
    ),
}
_Handler = Callable[[list[TopicPartition]], None]


class GroupMember:
    """A consumer that is assigned partitions and fetches none. A separate `Reader` reads them."""

    def __init__(
        self,
        properties: dict[str, Any],
        topics: Collection[str],
        start: Callable[[Partition, int | None], int],
        hand_over: Callable[[], None],
        waiting: Callable[[], None],
    ) -> None:
        """`start` turns a partition's committed offset, if any, into the one to read from.

        `hand_over` is called before partitions are revoked, and must commit all that was read.
        `waiting` is called during long waits.
        """
        #: These are the next offsets of the assigned partitions. The caller moves them on.
        self.positions: dict[Partition, int] = {}
        #: This is true once the group has made an assignment, which may be empty.
        self.joined = False
        self._start, self._hand_over, self._waiting = start, hand_over, waiting
        self._group = properties["group.id"]
        self._rebalanced = self._closing = False
        self._callback_error: BaseException | None = None
        with translated_errors():
            self._consumer = Consumer(properties)
            callbacks = map(self._callback, (self._on_assign, self._on_revoke, self._on_lost))
            self._consumer.subscribe(list(topics), *callbacks)

    def poll(self) -> bool:
        """Run any rebalance callbacks, and tell whether the assigned partitions have changed.

        After any error, close this member. A new one resumes at the committed offsets.
        """
        self._rebalanced = False
        with translated_errors(self._group):
            messages = self._consumer.consume(1, 0)
        if self._callback_error:
            raise self._callback_error
        for message in messages:
            if (error := message.error()) and error.code() != KafkaError._PARTITION_EOF:
                raise self._translate(error, message.topic())
        return self._rebalanced

    def metadata(self) -> Any:
        """Return the group metadata, by which the broker fences a member that was replaced."""
        return self._consumer.consumer_group_metadata()

    def close(self) -> None:
        self._closing = True
        self._consumer.close()

    def _translate(self, error: KafkaError, topic: str | None = None) -> Exception:
        for code, advice in _WRONG_SETTINGS.items():
            if has_code(error, code):
                return UsageError(advice)
        return translate_error(error, topic, self._group)

    def _callback(self, handle: _Handler) -> Callable[[Consumer, list[TopicPartition]], None]:
        def callback(_: Consumer, partitions: list[TopicPartition]) -> None:
            self._rebalanced = True
            try:
                if not (self._closing or self._callback_error):
                    handle(partitions)
            except Exception as error:  # `poll` raises it, once librdkafka has returned.
                self._callback_error = error

        return callback

    def _on_assign(self, partitions: list[TopicPartition]) -> None:
        starts = {}
        for committed in self._committed(partitions) if partitions else ():
            partition = Partition(committed.topic, committed.partition)
            offset = committed.offset if committed.offset >= 0 else None
            starts[partition] = self._start(partition, offset)
        with translated_errors():  # This consumer must fetch nothing.
            self._consumer.incremental_assign([TopicPartition(*p, OFFSET_END) for p in starts])
            self._consumer.pause(partitions)
        self.positions |= starts
        self.joined = True

    def _committed(self, partitions: list[TopicPartition]) -> list[TopicPartition]:
        """Wait for the committed offsets, which come once the last owner's transaction ends."""
        while True:
            try:
                offsets = self._consumer.committed(partitions, 2)
            except KafkaException as error:
                if error.args[0].code() != KafkaError._TIMED_OUT:
                    raise self._translate(error.args[0]) from None
            else:
                if not any(offset.error for offset in offsets):
                    return offsets
                time.sleep(0.1)
            self._waiting()

    def _on_revoke(self, partitions: list[TopicPartition]) -> None:
        self._hand_over()
        for revoked in partitions:
            self.positions.pop(Partition(revoked.topic, revoked.partition), None)

    def _on_lost(self, _: list[TopicPartition]) -> None:
        raise KafkaClientError("the group gave this worker's partitions to others")
