"""Caches what the schema registry says about schema ids, and asks it on other threads.

A batch with new ids is read twice. The first reading only collects those ids, so that they can all
be looked up at once, and its result is thrown away.
"""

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

_MAX_SCHEMAS, _MAX_REJECTED_IDS = 1000, 10_000
#: An id that the registry lacks is asked for again after so many seconds.
_ASK_AGAIN_SECONDS = 300.0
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
        self._schemas: dict[Id, T] = {}
        #: Each id whose lookup failed has its error, and the monotonic time when that expires.
        self._rejected: dict[Id, tuple[RejectError, float]] = {}
        self._new_ids: Counter[Id] = Counter()
        self._threads: list[threading.Thread] = []
        self._failure: Exception | None = None

    def get(self, schema_id: Id) -> T:
        """Return an id's schema. A new id is noted, and its message is rejected for now."""
        if schema := self._schemas.get(schema_id):
            return schema
        if schema_id not in self._rejected:
            self._new_ids[schema_id] += 1
        rejection, _ = self._rejected.get(schema_id, (_UNASKED, 0))
        raise RejectError(rejection.reason, rejection.detail)

    def with_schemas(self, read: Callable[[], R]) -> R:
        """Read a batch. If that meets new ids, look them up and read the batch again."""
        if not self._threads:  # Nothing is forgotten between two readings of one batch.
            self._evict()
        while True:
            self._await_answers()
            result = read()
            if not self._new_ids:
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
        new_ids, self._new_ids = self._new_ids, Counter()
        suspects = [key for key, count in new_ids.items() if count == 1 and _is_huge(key)]
        if len(suspects) > _FLOOD and not any(map(_is_huge, self._schemas)):
            if sum(map(_is_huge, self._rejected)) >= _FLOOD:
                self._rejected |= dict.fromkeys(suspects, (_UNASKED, -math.inf))
            new_ids -= Counter(suspects[_FLOOD:])
        queue = deque(new_ids.keys() - self._rejected.keys() - self._schemas.keys())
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
                    self._schemas[schema_id] = self._look_up(*schema_id)
                except RejectError as error:
                    rejection = RejectError(error.reason, error.detail)  # Drops the traceback.
                    self._rejected[schema_id] = rejection, time.monotonic() + _ASK_AGAIN_SECONDS
                except Exception as error:
                    self._failure = error

    def _evict(self) -> None:
        newest = list(self._rejected.items())[-_MAX_REJECTED_IDS:]
        now = time.monotonic()
        self._rejected = {key: (error, expiry) for key, (error, expiry) in newest if expiry > now}
        self._schemas = dict(list(self._schemas.items())[-_MAX_SCHEMAS:])


def _is_huge(schema_id: Id) -> bool:
    """Tell whether an id is over 16 million. Registries count up from 1, or from 100,001."""
    id_bytes, _ = schema_id
    return len(id_bytes) == 5 and int.from_bytes(id_bytes) >= 2**24
