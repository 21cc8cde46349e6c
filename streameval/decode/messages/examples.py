"""What an alarm's example shows of its message. It is read only when an alarm takes it."""

import json
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from streameval.decode.fields import EVENT_ID, Fields, find
from streameval.decode.messages.framing import Framing
from streameval.decode.messages.general import MessageReader
from streameval.errors import RejectError
from streameval.events.raw import ABSENT, Attribute, Column, Field
from streameval.events.samples import Example, bounded
from streameval.kafka.records import Records

#: A larger message is read at once, so that it needn't be kept.
_KEPT_BYTES = 2048


class ExampleReader:
    def __init__(self, shown: Fields, framing: Framing) -> None:
        self._shown, self._reader = shown, MessageReader(shown, framing)
        self._outside = {Field.ID: EVENT_ID} | shown.outside()

    def meet_keys(self, records: Records) -> None:
        """Have the keys' schema looked up with the batch, since no example can wait for it."""
        for path in self._shown.outside().values():
            self._reader.outside(records, -1, path)

    def teller(self, records: Records, index: int, place: Example) -> Callable[[], Example]:
        own = Records(records.topic, [records.messages[index]], records.get)
        tell = partial(self._tell, own, place)
        return tell if len(records.values[index] or b"") <= _KEPT_BYTES else tell().copy

    def _tell(self, message: Records, place: Example) -> Example:
        """Of a message that is an array of events, only the place can be told."""
        try:
            event = self._reader.only_event(message, 0)
            values = {name: find(event, paths) for name, paths in self._shown.plan(event).items()}
        except RejectError:
            return place
        for name, path in self._outside.items():
            if values.get(name, ABSENT) is ABSENT or name in self._shown.outside():
                values[name] = self._reader.outside(message, 0, path)
        return place | shown(values)


def shown(values: Mapping[Column, Any]) -> Example:
    texts = {
        name: _text(own) for name, own in values.items() if own is not ABSENT and own is not None
    }
    example = Example()
    if Field.ID in texts:
        example["id"] = texts[Field.ID]
    if fields := {
        bounded(name.name): own for name, own in texts.items() if isinstance(name, Attribute)
    }:
        example["fields"] = fields
    return example


def _text(value: object) -> str:
    try:
        return bounded(
            value if isinstance(value, str) else json.dumps(value, default=str, ensure_ascii=False)
        )
    except (RecursionError, TypeError, ValueError):
        return "…"
