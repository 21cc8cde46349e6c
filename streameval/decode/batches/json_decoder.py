"""The batch decoder for JSON. It learns the layout from messages that were decoded one by one.

The layout is the keys, label texts and class names seen so far. From the keys comes the projection,
which is the paths to read, and from both come generated msgspec structs. A message that doesn't
fit them is left to be decoded one by one, and the layout then learns from it.
"""

from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from functools import partial
from itertools import repeat
from typing import Any

import msgspec
import numpy as np

from streameval.arrays import Ints
from streameval.decode.batches.columns import UnsupportedError
from streameval.decode.batches.json_structs import CachedLayout, Structs, has_few_values
from streameval.decode.batches.projection import Attempt, Projection
from streameval.decode.diagnostics import NullDefaults
from streameval.decode.fields import Fields, can_cache, follow, unpacked
from streameval.decode.messages.envelopes import Envelope, envelope_of, needs_one_by_one
from streameval.decode.messages.framing import ParsedMessage
from streameval.decode.messages.message_decoder import Row
from streameval.decode.schemas.connect import types_of
from streameval.events.raw import MAY_BE_SETS, Field, RawColumns
from streameval.events.tags.parsing import MAX_TAGS

#: Past this many label texts, the structs take any string instead of listing the known ones.
_MAX_TEXTS = 2048
#: New labels or scored classes need new structs, which are slow to make, so that is capped.
_MAX_REBUILDS = 50
#: New keys need a new projection, so they are learned at most this often in one batch.
_MAX_KEY_CHANGES = 16
#: Structs that skip unknown keys could miss a model version or a weight, so one message in this
#: many is searched for those keys, in every spelling.
_SEARCH_EVERY = 32
#: Structs are freed after about this many values, while they are still in the CPU cache.
_VALUES_AT_ONCE = 4096
_DECODE_ERRORS = (ValueError, TypeError, RecursionError)


class JsonBatchDecoder:
    """Decodes the JSON messages that have the envelope, prefix and suffix of a first message.

    The prefix and suffix are a schema id, or Kafka Connect's wrapper with its schema.
    """

    def __init__(self, fields: Fields, defaults: NullDefaults, first: ParsedMessage) -> None:
        self.wire_format, self._fields, self._defaults = first.wire_format, fields, defaults
        self._envelope, self._is_wrapped = envelope_of(first.payload), first.is_wrapped
        self._prefix, self._suffix = _around_payload(first)
        self._layout = CachedLayout(types_of(first.outer["schema"]) if first.is_wrapped else {})
        self._keys: dict[str, None] = {}
        self._projection: Projection | None = None
        #: None means that the layout has grown, so that the structs must be made again.
        self._attempts: list[Attempt] | None = []
        self._text_rebuilds_left = self._class_rebuilds_left = _MAX_REBUILDS
        self._key_changes_left = _MAX_KEY_CHANGES

    def learn(self, message: ParsedMessage, rows: Sequence[Row]) -> bool:
        """Add a message's keys and labels to the layout. Return False if its wrapping differs."""
        payload, layout = message.payload, self._layout
        is_alike = message.is_wrapped == self._is_wrapped and self._fits(message.value)
        if not is_alike or envelope_of(payload) is not self._envelope:
            return False
        is_change = self._envelope is Envelope.CHANGE  # Debezium's envelope has two rows.
        for event in (payload.get("after"), payload.get("before")) if is_change else (payload,):
            if isinstance(event, dict) and not event.keys() <= self._keys.keys():
                self._learn_keys(event)
        for path in self._projection.paths if self._projection else ():
            for depth in range(len(self._envelope.root) + 1, len(path)):
                outer = path[:depth]
                value = None if outer in layout.json_strings else follow(payload, outer)
                if isinstance(value, str) and isinstance(unpacked(value), dict):
                    layout.json_strings.add(outer)
                    self._attempts = None
        if rows and self._text_rebuilds_left:
            self._learn_texts(rows)
        return True

    def attempts(self) -> list[Attempt]:
        """Begin a batch, and return the functions to try on it in turn."""
        self._key_changes_left = _MAX_KEY_CHANGES
        if self._attempts is None:
            self._attempts = []
            self._text_rebuilds_left = max(0, self._text_rebuilds_left - 1)
            if not (self._text_rebuilds_left and can_cache(self._layout.texts, _MAX_TEXTS)):
                self._layout.texts.clear()
                self._text_rebuilds_left = 0
            with suppress(UnsupportedError):
                generated = self._layout.generate(self._projection) if self._projection else []
                self._attempts = [partial(self._decode, structs) for structs in generated]
        return self._attempts

    def _learn_keys(self, new_keys: Collection[str]) -> None:
        """Add keys to the known ones, or replace those if both can't be read together."""
        if not self._key_changes_left:
            return
        self._key_changes_left -= 1
        for keys in (self._keys | dict.fromkeys(new_keys), dict.fromkeys(new_keys)):
            # A message of another envelope must not be able to pass with some of these keys.
            is_distinct = envelope_of(keys) is self._envelope and not needs_one_by_one(keys)
            if can_cache(keys) and (is_distinct or self._envelope is Envelope.CHANGE):
                with suppress(UnsupportedError):
                    self._projection = Projection(
                        self._fields, self._defaults, self._envelope, list(keys), self._is_wrapped
                    )
                    self._keys, self._attempts = keys, None
                    return

    def _learn_texts(self, rows: Sequence[Row]) -> None:
        """Learn the labels and names in one message's rows, which all have the same fields."""
        for name in filter(has_few_values, rows[0]):
            may_be_set = self._fields.multi_label and name in MAY_BE_SETS
            for row in rows:
                value = row[name]
                for text in value[:MAX_TAGS] if may_be_set and type(value) is list else (value,):
                    if type(text) is str and text not in self._layout.texts:
                        self._layout.texts.add(text)
                        self._attempts = None

    def _learn_classes(self, scores: Any) -> None:
        """Learn the classes of scores that came as maps, if the first and the last agree."""
        if not (self._class_rebuilds_left and isinstance(scores, list) and len(scores) > 1):
            return
        first, last = scores[0], scores[-1]
        are_maps = isinstance(first, dict) and isinstance(last, dict) and can_cache(first)
        if are_maps and first.keys() == last.keys() != set(self._layout.classes):
            self._class_rebuilds_left -= 1
            self._layout.classes = list(first) if self._class_rebuilds_left else ()
            self._attempts = None

    def _decode(self, structs: Structs, values: Sequence[Any], lengths: Ints) -> RawColumns | None:
        if structs.watched_keys:
            sample = b"".join(filter(None, values[::-_SEARCH_EVERY]))
            loosely_spelled = sample.lower().translate(None, b" _-")
            if any(key in loosely_spelled for key in structs.watched_keys):
                return None
        payloads = self._payloads(values, lengths)
        decoded: dict[Any, Any] = {path: [] for path in structs.getters}
        misfits: list[int] = []
        at_once = max(32, _VALUES_AT_ONCE // max(1, structs.members))
        for start in range(0, len(values), at_once):
            events, failed = _decode_all(structs.decode, payloads[start : start + at_once])
            misfits += [start + index for index in failed] if failed else ()
            for path, getter in structs.getters.items():
                decoded[path] += getter(events)
        by_path = decoded | {path: derive(decoded) for path, derive in structs.derived.items()}
        origins = np.delete(np.arange(len(values)), misfits) if misfits else np.arange(len(values))
        is_unsure = np.zeros(len(origins), np.bool_)
        raw = structs.projection.to_columns(by_path, origins, is_unsure, structs.may_have_lists)
        self._learn_classes(raw.columns.get(Field.SCORE))
        return raw

    def _fits(self, value: bytes) -> bool:
        return value.startswith(self._prefix) and value.endswith(self._suffix)

    def _payloads(self, values: Sequence[Any], lengths: Ints) -> Sequence[Any]:
        """Cut the prefix and the suffix off each value. One that lacks them becomes None."""
        prefix, suffix = self._prefix, self._suffix
        if not (prefix or suffix):
            return values
        with suppress(TypeError):  # One of the values is None.
            cut = list(map(bytes.removeprefix, values, repeat(prefix)))
            cut = list(map(bytes.removesuffix, cut, repeat(suffix))) if suffix else cut
            if lengths.sum() - sum(map(len, cut)) == len(prefix + suffix) * len(values):
                return cut
        inner = slice(len(prefix), -len(suffix) or None)
        return [value[inner] if value and self._fits(value) else None for value in values]


def _decode_all(decode: Callable[[Any], Any], values: Sequence[Any]) -> tuple[list[Any], list[int]]:
    """Return the structs of the values that fit, and the indices of the others.

    A value with a bare NaN, which is not JSON but which Python writes, is tried again with a tab
    and 1e999 in its place. That passes in a skipped field, but fails as out of range in a field
    that is read, and the tab makes it fail in a string. So no used value is altered.
    """
    events: list[Any] = []
    failed: list[int] = []
    remaining = iter(values)
    while len(events) + len(failed) < len(values):
        try:
            events.extend(map(decode, remaining))  # This keeps what precedes an error.
        except _DECODE_ERRORS:
            index = len(events) + len(failed)
            if b"NaN" in (values[index] or b""):
                with suppress(*_DECODE_ERRORS):
                    events.append(decode(values[index].replace(b"NaN", b"\t1e999")))
                    continue
            failed.append(index)
    return events, failed


def _around_payload(message: ParsedMessage) -> tuple[bytes, bytes]:
    """Return the bytes before and after a payload. Any message that has them has its schema."""
    if not message.is_wrapped:
        return message.wire_format.prefix, b""
    value, start = message.value, len(message.wire_format.prefix)
    decode = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode
    with suppress(ValueError, RecursionError):
        prefix, _, suffix = value.rpartition(bytes(decode(value[start:])["payload"]))
        # The payload's text may occur in the schema too, so another is put in its place as a test.
        if bytes(decode(prefix[start:] + b"7" + suffix).get("payload", b"")) == b"7":
            return prefix, suffix
    raise UnsupportedError
