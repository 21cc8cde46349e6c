"""Writes messages to a topic a batch at a time, and counts what the broker has taken."""

from collections.abc import Iterable, Iterator
from contextlib import closing

from streameval.errors import StartError
from streameval.kafka.protocol import Client, KafkaClientError, MissingAclError, Writer
from streameval.runtime.send.messages import Message

_BATCH_MESSAGES, _BATCH_BYTES = 5000, 4 << 20
#: Any topic is expected to take a message of this size.
_SMALL_BYTES = 1024
_PROBLEMS_SHOWN = 10


class Delivery:
    """One sending to a topic. Its `summary` is true whenever that ends, also by an error."""

    def __init__(self, topic: str) -> None:
        self._topic, self._largest_taken = topic, _SMALL_BYTES
        self.taken = self.unkeyed = self.bad = self.unacknowledged = 0
        #: What is wrong with the first few bad rows.
        self.problems: list[str] = []

    def send(self, client: Client, messages: Iterable[Message], seconds: int) -> None:
        """Skip bad rows, and stop at any other failure. A message times out after `seconds`."""
        with closing(client.cluster()) as cluster:
            topic = cluster.describe([self._topic]).get(self._topic)
        if topic is None:
            raise StartError(f"topic {self._topic} doesn't exist; create it, or check --topic")
        if "Write" in topic.denied:
            raise MissingAclError("Write", f"topic {self._topic}")
        with closing(client.writer(self._topic, seconds)) as writer:
            for batch in filter(None, self._batches(messages)):
                self._write(writer, batch)

    def summary(self) -> str:
        parts = {
            "of them without an id for a key": self.unkeyed,
            "bad rows, not sent": self.bad,
            "not acknowledged, so they may or may not be there": self.unacknowledged,
        }
        counts = (f"{text}: {count:,}" for text, count in parts.items() if count)
        return "; ".join([f"rows that topic {self._topic} took: {self.taken:,}", *counts])

    def _batches(self, messages: Iterable[Message]) -> Iterator[list[Message]]:
        """A row that is larger than any taken so far goes alone, so its refusal costs no other."""
        batch, size = list[Message](), 0
        for message in messages:
            if message.problem:
                self._skip(message.line, message.problem)
            elif len(message.value) > self._largest_taken:
                yield from (batch, [message])
                batch, size = [], 0
            else:
                batch.append(message)
                size += len(message.value)
                if len(batch) == _BATCH_MESSAGES or size >= _BATCH_BYTES:
                    yield batch
                    batch, size = [], 0
        yield batch

    def _write(self, writer: Writer, batch: list[Message]) -> None:
        self.unacknowledged, failure = len(batch), None
        answers = writer.write([(message.key, message.value) for message in batch])
        for message, answer in zip(batch, answers, strict=True):
            if answer is None:
                self.taken += 1
                self.unkeyed += message.key is None
                self._largest_taken = max(self._largest_taken, len(message.value))
            elif answer.is_too_large and len(batch) == 1:
                limit = "the topic's max.message.bytes allows"
                self._skip(message.line, f"its {len(message.value):,} bytes are more than {limit}")
            else:
                failure = failure or f"stopped at line {message.line}: {answer.cause}"
                continue
            self.unacknowledged -= 1
        if failure:
            raise KafkaClientError(failure)

    def _skip(self, line: int, problem: str) -> None:
        self.bad += 1
        if self.bad <= _PROBLEMS_SHOWN:
            self.problems.append(f"line {line}: {problem}")
