"""The batch decoder for Avro and Protobuf: what the two formats have in common."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

from streameval.arrays import Ints
from streameval.decode.batches.byte_readers import JoinedMessages
from streameval.decode.batches.columns import UnsupportedError
from streameval.decode.batches.projection import Pass, Projection
from streameval.decode.diagnostics import NullDefaults
from streameval.decode.fields import Fields
from streameval.decode.messages.envelopes import Envelope, envelope_of, needs_one_by_one
from streameval.decode.messages.message_decoder import ParsedMessage, Row
from streameval.events.raw import RawColumns

#: Fewer messages are faster to decode one by one.
_MIN_MESSAGES = 16


class BinaryBatchDecoder:
    """Decodes together the messages that have the same schema as the message `first`."""

    def __init__(self, fields: Fields, defaults: NullDefaults, first: ParsedMessage) -> None:
        self.frame, schema = first.frame, first.frame.schema
        # Only the format at hand is imported, since the other one's packages may not be installed.
        name = "protobuf" if hasattr(schema, "descriptor") else "avro"
        self._format = import_module(f"{__package__}.{name}")
        self._projection: Projection | None = None
        with suppress(UnsupportedError):
            keys_at = partial(self._format.keys_at, schema)
            if not needs_one_by_one(keys := keys_at(())):
                if (envelope := envelope_of(keys)) is Envelope.CHANGE:
                    keys = list(dict.fromkeys([*keys_at(("after",)), *keys_at(("before",))]))
                self._projection = Projection(fields, defaults, envelope, keys)

    def learn(self, message: ParsedMessage, rows: Sequence[Row]) -> bool:
        """Return True: the schema fixes the layout, so a message has nothing to add to it."""
        return True

    def passes(self) -> list[Pass]:
        """Return the function that decodes a batch, unless the schema is unsupported."""
        return [partial(self._decode, self._projection)] if self._projection else []

    def _decode(
        self, projection: Projection, values: Sequence[Any], lengths: Ints
    ) -> RawColumns | None:
        if len(values) < _MIN_MESSAGES:
            return None
        messages = JoinedMessages(values)
        readers = messages.readers(lengths)
        origins = np.flatnonzero(readers.begin_with(self.frame.prefix))
        if len(origins) < _MIN_MESSAGES:
            return None
        readers = readers if len(origins) == len(values) else readers[origins]
        readers.at += len(self.frame.prefix)
        try:
            found = self._format.read(self.frame.schema, readers, projection.paths)
        except UnsupportedError:
            return None
        return projection.to_columns(found, origins, messages.failed[origins], may_have_lists=True)
