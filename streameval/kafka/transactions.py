"""Writes messages and a consumer group's offsets in one transaction.

After `AbortedError`, the caller may call `commit` again. After any other `KafkaClientError`, such
as being fenced, the outcome may be unknown: it must make a new producer, and resume at the group's
committed offsets. `UsageError` means a wrong setting, which no retry mends.

A call may never return, as `send_offsets_to_transaction` when the group's coordinator moves. Python
can't interrupt it, so use the producer on a daemon thread that the process can stop waiting for.
"""

import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from confluent_kafka import KafkaError, KafkaException, Producer, TopicPartition

from streameval.errors import UsageError
from streameval.kafka.protocol import KafkaClientError, MissingAclError, Partition

#: A call to librdkafka times out after `_CALL_SECONDS`, and is retried for `_RETRY_SECONDS`.
_CALL_SECONDS, _RETRY_SECONDS = 2.0, 20.0
#: After a failed delivery, `produce` raises only `_STATE`, so that code allows an abort too.
_ABORTABLE = (KafkaError._STATE, KafkaError.MSG_SIZE_TOO_LARGE)


class AbortedError(KafkaClientError):
    """A transaction was aborted. Nothing was committed, and the producer may be used again."""

    #: Whether a message was over the size limit, so that the next try needs smaller values.
    too_large = False


class TransactionalProducer:
    """A transactional producer, which writes to one topic and commits one group's offsets."""

    def __init__(
        self, properties: dict[str, Any], topic: str, group: str, waiting: Callable[[], None]
    ) -> None:
        """Fence any earlier producer of the same id, and settle the transaction that it left open.

        `waiting` is called between retries, and may raise to end them.
        """
        self._topic, self._group, self._waiting = topic, group, waiting
        self._delivery_errors: list[KafkaError] = []
        try:
            self._producer = Producer(properties)
            self._retry(self._producer.init_transactions)
        except KafkaException as error:
            if error.args[0].code() == KafkaError.INVALID_TRANSACTION_TIMEOUT:
                raise UsageError(
                    "the broker refuses this transaction.timeout.ms; "
                    "set one under its transaction.max.timeout.ms"
                ) from None
            raise self._translate(error.args[0]) from None

    def commit(
        self, values: Sequence[bytes], offsets: Mapping[Partition, int], member: Any
    ) -> None:
        """Write the values and commit the offsets. `member` is the consumer's group metadata."""
        positions = [TopicPartition(*partition, offset) for partition, offset in offsets.items()]
        self._delivery_errors.clear()
        try:
            self._producer.begin_transaction()
            for value in values:
                self._produce(value)
            self._retry(self._producer.send_offsets_to_transaction, positions, member)
        except KafkaException as error:
            raise self._abort(error.args[0]) from None
        try:
            self._retry(self._producer.commit_transaction)
        except KafkaException as error:
            cause = error.args[0]
            if self._delivery_errors:  # A delivery failed, so the commit was never requested.
                raise self._abort(cause) from None
            # The broker may have committed after all. Only the group's offsets can tell.
            raise self._translate(cause) from None

    def close(self) -> None:
        with suppress(KafkaException):
            self._producer.purge()
            self._producer.close()

    def _abort(self, cause: KafkaError) -> KafkaClientError:
        """Abort the transaction if `cause` allows that, and return the error to raise."""
        if not (cause.txn_requires_abort() or cause.code() in _ABORTABLE):
            return self._translate(cause)
        try:
            self._retry(self._producer.abort_transaction)
        except KafkaException as error:
            return self._missing_acl(cause) or KafkaClientError(error.args[0].str())
        causes = [*self._delivery_errors, cause]
        aborted = AbortedError(causes[0].str())
        aborted.too_large = any(error.code() == KafkaError.MSG_SIZE_TOO_LARGE for error in causes)
        return next(filter(None, map(self._missing_acl, causes)), aborted)

    def _translate(self, error: KafkaError) -> KafkaClientError:
        return self._missing_acl(error) or KafkaClientError(error.str())

    def _missing_acl(self, error: KafkaError) -> MissingAclError | None:
        ids = f"transactional id {self._group}-*"
        acls = {
            KafkaError.TOPIC_AUTHORIZATION_FAILED: ("Write", f"topic {self._topic}"),
            KafkaError.GROUP_AUTHORIZATION_FAILED: ("Read", f"group {self._group}"),
            KafkaError.TRANSACTIONAL_ID_AUTHORIZATION_FAILED: ("Write", ids),
        }
        return MissingAclError(*acls[error.code()]) if error.code() in acls else None

    def _produce(self, value: bytes) -> None:
        while True:  # A full queue empties within the transaction's time-out, one way or the other.
            with suppress(BufferError):
                return self._producer.produce(self._topic, value, on_delivery=self._delivered)
            self._producer.poll(0.1)
            self._waiting()

    def _delivered(self, error: KafkaError | None, _: object) -> None:
        if error:
            self._delivery_errors.append(error)

    def _retry(self, call: Callable[..., None], *arguments: Any) -> None:
        """Repeat a call while its error is retriable, and raise it after `_RETRY_SECONDS`.

        After a broker's restart, a call can keep failing that would work on a new producer. It is
        safe to stop retrying, since the new producer settles the transaction that is left open.
        """
        deadline = time.monotonic() + _RETRY_SECONDS
        while True:
            try:
                return call(*arguments, _CALL_SECONDS)
            except KafkaException as error:
                if not error.args[0].retriable() or time.monotonic() > deadline:
                    raise
            self._producer.poll(0.1)
            self._waiting()
