"""Caches what the schema registry says about schema ids, and asks it on other threads."""

import math
import threading
import time
from collections import Counter, deque
from collections.abc import Callable
from contextlib import suppress
from typing import Generic, TypeVar

from streameval.errors import NotYetError, RejectError

T = TypeVar("T")
R = TypeVar("R")
#: A schema id's bytes, and the part of the message that has it: "key" or "value".
Id = tuple[bytes, str]

MAX_SCHEMAS, _MAX_REFUSALS, _REMEMBER_REFUSALS = 1000, 10_000, 300.0
#: The most lookups that run at once, and the number of unknown ids that counts as a flood.
_THREADS = _FLOOD = 32
_UNASKED = RejectError(
    "malformed",
    "has one of a flood of schema ids that the registry lacks; "
    "check that the producer uses the registry's serializer",
)


class PendingError(NotYetError):
    """The registry is being asked. Call again with the same messages."""


class SchemaCache(Generic[T]):
    """The schemas of one topic, by id.

    Unless it `blocks`, it raises `PendingError` where it would wait for the registry.
    """

    def __init__(self, look_up: Callable[[bytes, str], T], blocks: bool) -> None:
        self._look_up, self._blocks = look_up, blocks
        self._found: dict[Id, T] = {}
        #: Ids whose lookup was rejected: (error, monotonic expiry). None expires within a batch.
        self._refused: dict[Id, tuple[RejectError, float]] = {}
        self._missed: Counter[Id] = Counter()
        self._threads: list[threading.Thread] = []
        self._failure: Exception | None = None

    def get(self, schema_id: Id) -> T:
        """Return an id's schema. A new id is noted, and its message is rejected for now."""
        if found := self._found.get(schema_id):
            return found
        if schema_id not in self._refused:
            self._missed[schema_id] += 1
        refusal, _ = self._refused.get(schema_id, (_UNASKED, 0))
        raise RejectError(refusal.reason, refusal.detail)

    def with_schemas(self, read: Callable[[], R]) -> R:
        """Read a batch. If that meets new ids, look them up and read the batch again."""
        if not self._threads:
            self._evict()
        while True:
            self._await_answers()
            result = read()
            if not self._missed:
                self._threads = []
                return result
            self._ask()

    def _await_answers(self) -> None:
        for thread in self._threads:
            thread.join(None if self._blocks else 0)
            if thread.is_alive():
                raise PendingError("the schema registry is slow to answer; check it")
        if failure := self._failure:
            self._failure = None
            raise failure

    def _ask(self) -> None:
        """Start threads that look up the new ids.

        If a producer doesn't use the registry's serializer, its data is misread as ids, mostly huge
        and all different. In such a flood, `_FLOOD` of the ids that occur once are looked up, and
        if those are rejected, so are the rest, without asking.
        """
        missed, self._missed = self._missed, Counter()
        suspects = [key for key, count in missed.items() if count == 1 and _is_huge(key)]
        if len(suspects) > _FLOOD and not any(map(_is_huge, self._found)):
            if sum(map(_is_huge, self._refused)) >= _FLOOD:
                self._refused |= dict.fromkeys(suspects, (_UNASKED, -math.inf))
            missed -= Counter(suspects[_FLOOD:])
        queue = deque(missed.keys() - self._refused.keys() - self._found.keys())
        self._threads = [
            threading.Thread(target=self._work, args=[queue], name="registry", daemon=True)
            for _ in range(min(len(queue), _THREADS))
        ]
        for thread in self._threads:
            thread.start()

    def _work(self, queue: deque[Id]) -> None:
        with suppress(IndexError):  # The queue is empty.
            while not self._failure:
                schema_id = queue.popleft()
                try:
                    self._found[schema_id] = self._look_up(*schema_id)
                except RejectError as error:
                    refusal = RejectError(error.reason, error.detail)  # Drops the traceback.
                    self._refused[schema_id] = refusal, time.monotonic() + _REMEMBER_REFUSALS
                except Exception as error:
                    self._failure = error

    def _evict(self) -> None:
        now, refused = time.monotonic(), list(self._refused.items())[-_MAX_REFUSALS:]
        self._refused = {key: refusal for key, refusal in refused if refusal[1] > now}
        self._found = dict(list(self._found.items())[-MAX_SCHEMAS:])


def _is_huge(schema_id: Id) -> bool:
    """Tell whether an id is over 16 million. Registries count up from 1, or from 100,001."""
    return len(schema_id[0]) == 5 and schema_id[0][1] > 0
