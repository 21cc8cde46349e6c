"""The batch decoder for JSON. It learns the layout from messages that were decoded one by one.

The layout is the keys, label texts and class names seen so far. The projection is the paths to
read, and a pass is one attempt at a batch with one generated msgspec decoder.
"""

from collections.abc import Collection, Sequence
from contextlib import suppress
from functools import partial
from itertools import repeat
from typing import Any

import msgspec
import numpy as np

from streameval.arrays import Ints
from streameval.decode.batches.columns import UnsupportedError
from streameval.decode.batches.json_structs import CachedLayout, StructDecoder, has_few_values
from streameval.decode.batches.projection import Pass, Projection
from streameval.decode.diagnostics import NullDefaults
from streameval.decode.fields import Fields, can_cache, follow, unpacked
from streameval.decode.messages.envelopes import Envelope, envelope_of, needs_one_by_one
from streameval.decode.messages.message_decoder import ParsedMessage, Row
from streameval.decode.schemas.connect import AS_WRITTEN, ConnectTypes
from streameval.events.raw import MAY_BE_SETS, Field, RawColumns
from streameval.events.tags.parsing import MAX_TAGS

_MAX_TEXTS = 2048
#: New labels or scored classes need a new msgspec decoder, so such rebuilds are capped.
_MAX_REBUILDS = 50
#: New keys need a new projection, so they are learned at most this often in one batch.
_MAX_KEY_CHANGES = 16
#: A decoder that skips unknown keys could miss a model version or a weight, so one message in this
#: many is searched for those keys, in every spelling.
_SEARCH_EVERY = 32


class JsonBatchDecoder:
    """Decodes the JSON messages that have the envelope, prefix and suffix of a first message.

    The prefix and suffix are a schema id, or Kafka Connect's wrapper with its schema.
    """

    def __init__(self, fields: Fields, defaults: NullDefaults, first: ParsedMessage) -> None:
        self.frame, self._fields, self._defaults = first.frame, fields, defaults
        self._envelope, self._is_wrapped = envelope_of(first.payload), first.is_wrapped
        self._prefix, self._suffix = _around_payload(first)
        types = ConnectTypes.of(first.outer["schema"]) if first.is_wrapped else AS_WRITTEN
        self._layout, self._is_stale = CachedLayout(types), False
        self._keys: dict[str, None] = {}
        self._projection: Projection | None = None
        self._passes: list[Pass] = []
        self._text_rebuilds_left = self._class_rebuilds_left = _MAX_REBUILDS
        self._key_changes_left = _MAX_KEY_CHANGES

    def learn(self, message: ParsedMessage, rows: Sequence[Row]) -> bool:
        """Add a message's keys and labels to the layout. Return False if its wrapping differs."""
        payload, layout = message.payload, self._layout
        is_alike = message.is_wrapped == self._is_wrapped and self._fits(message.value)
        if not is_alike or envelope_of(payload) is not self._envelope:
            return False
        is_change = self._envelope is Envelope.CHANGE
        for event in (payload.get("after"), payload.get("before")) if is_change else (payload,):
            if isinstance(event, dict) and not event.keys() <= self._keys.keys():
                self._learn_keys(event)
        for path in self._projection.paths if self._projection else ():
            for depth in range(len(self._envelope.root) + 1, len(path)):
                if path[:depth] not in layout.json_strings:
                    value = follow(payload, path[:depth])
                    if isinstance(value, str) and isinstance(unpacked(value), dict):
                        layout.json_strings.add(path[:depth])
                        self._is_stale = True
        for row in rows if self._text_rebuilds_left else ():
            for name, value in row.items():
                is_set = self._fields.multi_label and type(value) is list and name in MAY_BE_SETS
                for text in value[:MAX_TAGS] if is_set else (value,):
                    if type(text) is str and text not in layout.texts and has_few_values(name):
                        layout.texts.add(text)
                        self._is_stale = True
        return True

    def passes(self) -> list[Pass]:
        """Return the functions to try in turn on a batch, rebuilt if the layout has grown."""
        self._key_changes_left = _MAX_KEY_CHANGES
        if self._is_stale:
            self._is_stale, self._passes = False, []
            self._text_rebuilds_left = max(0, self._text_rebuilds_left - 1)
            if not (self._text_rebuilds_left and can_cache(self._layout.texts, _MAX_TEXTS)):
                self._layout.texts, self._text_rebuilds_left = set(), 0
            with suppress(UnsupportedError):
                decoders = self._layout.decoders(self._projection) if self._projection else []
                self._passes = [partial(self._decode, decoder) for decoder in decoders]
        return self._passes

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
                    self._keys, self._is_stale = keys, True
                    return

    def _learn_classes(self, scores: Any) -> None:
        """Learn the classes of scores that came as maps, if the first and the last agree."""
        if not (self._class_rebuilds_left and isinstance(scores, list) and len(scores) > 1):
            return
        first, last = scores[0], scores[-1]
        if not (isinstance(first, dict) and isinstance(last, dict) and can_cache(first)):
            return
        if first.keys() == last.keys() != set(self._layout.classes):
            self._class_rebuilds_left -= 1
            self._layout.classes = list(first) if self._class_rebuilds_left else ()
            self._is_stale = True

    def _decode(
        self, decoder: StructDecoder, values: Sequence[Any], lengths: Ints
    ) -> RawColumns | None:
        if decoder.watched_keys:
            sample = (
                b"".join(filter(None, values[::-_SEARCH_EVERY])).lower().translate(None, b" _-")
            )
            if any(key in sample for key in decoder.watched_keys):
                return None
        found, origins = decoder.decode(self._payloads(values, lengths))
        is_unsure = np.zeros(len(origins), np.bool_)
        raw = decoder.projection.to_columns(found, origins, is_unsure, decoder.may_have_lists)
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


def _around_payload(message: ParsedMessage) -> tuple[bytes, bytes]:
    """Return the bytes before and after a payload. Any message that has them has its schema."""
    if not message.is_wrapped:
        return message.frame.prefix, b""
    value, start = message.value, len(message.frame.prefix)
    decode = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode
    with suppress(ValueError, RecursionError):
        prefix, _, suffix = value.rpartition(bytes(decode(value[start:])["payload"]))
        # The payload's text may occur in the schema too, so another is put in its place as a test.
        if bytes(decode(prefix[start:] + b"7" + suffix).get("payload", b"")) == b"7":
            return prefix, suffix
    raise UnsupportedError
