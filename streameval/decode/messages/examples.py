"""Reads the id and fields that an alarm shows of an example message, once an alarm needs them."""

import json
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from streameval.decode.fields import EVENT_ID, Fields, find
from streameval.decode.messages.framing import Framing
from streameval.decode.messages.message_decoder import MessageDecoder
from streameval.errors import RejectError
from streameval.events.raw import ABSENT, Attribute, Column, Field
from streameval.events.samples import Example, bounded
from streameval.kafka.records import Records

#: A message over this size is decoded at once, so that its bytes need not be kept.
_KEPT_BYTES = 2048


class ExampleReader:
    """Decodes sampled messages a second time, for the fields that are only `shown`."""

    def __init__(self, shown: Fields, framing: Framing) -> None:
        self._shown, self._decoder = shown, MessageDecoder(shown, framing)
        self._outside = {Field.ID: EVENT_ID} | shown.outside

    def meet_keys(self, records: Records) -> None:
        """Request the Kafka keys' schema now, since an example can't wait for the registry."""
        for path in self._shown.outside.values():
            self._decoder.key_or_header(records, -1, path)

    def describer(self, records: Records, index: int, place: Example) -> Callable[[], Example]:
        """Return a function that adds a message's id and fields to its `place` in the topic."""
        message = Records(records.topic, [records.messages[index]], records.get)
        tell = partial(self._tell, message, place)
        return tell if len(records.values[index] or b"") <= _KEPT_BYTES else tell().copy

    def _tell(self, message: Records, place: Example) -> Example:
        """Return the example. For an array of events, it has only the message's place."""
        try:
            event = self._decoder.only_event(message, 0)
            values = {name: find(event, paths) for name, paths in self._shown.plan(event).items()}
        except RejectError:
            return place
        for name, path in self._outside.items():
            if values.get(name, ABSENT) is ABSENT or name in self._shown.outside:
                values[name] = self._decoder.key_or_header(message, 0, path)
        return place | shown(values)


def shown(values: Mapping[Column, Any]) -> Example:
    """Return an event's id and attributes as an example shows them, as short texts."""
    example = Example()
    for name, value in values.items():
        if value is ABSENT or value is None:
            continue
        if name is Field.ID:
            example = Example(id=_text(value)) | example
        elif isinstance(name, Attribute):
            example.setdefault("fields", {})[bounded(name.name)] = _text(value)
    return example


def _text(value: object) -> str:
    try:
        return bounded(
            value if isinstance(value, str) else json.dumps(value, default=str, ensure_ascii=False)
        )
    except (RecursionError, TypeError, ValueError):
        return "…"
