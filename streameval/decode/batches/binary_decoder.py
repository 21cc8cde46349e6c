"""The batch decoder for Avro and Protobuf: what the two formats have in common.

Each format's module has `keys_at`, which lists a schema's fields, and `read`, which decodes some
of them from many messages. The projection says which ones, and makes raw columns of their values.
"""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

from streameval.arrays import Ints
from streameval.decode.batches.byte_readers import ByteReaders
from streameval.decode.batches.columns import UnsupportedError
from streameval.decode.batches.projection import Attempt, Projection
from streameval.decode.diagnostics import NullDefaults
from streameval.decode.fields import Fields
from streameval.decode.messages.envelopes import Envelope, envelope_of, needs_one_by_one
from streameval.decode.messages.framing import ParsedMessage
from streameval.events.raw import RawColumns

#: Fewer messages are faster to decode one by one.
_MIN_MESSAGES = 16


class BinaryBatchDecoder:
    """Decodes together the messages that have the same schema as the message `first`."""

    def __init__(self, fields: Fields, defaults: NullDefaults, first: ParsedMessage) -> None:
        self.wire_format = first.wire_format
        # Only the format at hand is imported, since the other one's packages may not be installed.
        name = "protobuf" if self.wire_format.is_protobuf else "avro"
        self._format = import_module(f"{__package__}.{name}")
        self._projection: Projection | None = None
        with suppress(UnsupportedError):
            keys_at = partial(self._format.keys_at, self.wire_format.schema)
            if not needs_one_by_one(keys := keys_at(())):
                if (envelope := envelope_of(keys)) is Envelope.CHANGE:  # Debezium's two rows
                    keys = list(dict.fromkeys([*keys_at(("after",)), *keys_at(("before",))]))
                self._projection = Projection(fields, defaults, envelope, keys)

    def learn(self, message: ParsedMessage, rows: object) -> bool:
        """Accept a message of this schema. Unlike one in JSON, it has no new keys to teach."""
        return True

    def attempts(self) -> list[Attempt]:
        """Return the function that decodes a batch, unless the schema is unsupported."""
        return [self._decode] if self._projection else []

    def _decode(self, values: Sequence[Any], lengths: Ints) -> RawColumns | None:
        if not self._projection or len(values) < _MIN_MESSAGES:
            return None
        readers = ByteReaders.of(values, lengths)
        origins = np.flatnonzero(readers.begin_with(self.wire_format.prefix))
        if len(origins) < _MIN_MESSAGES:
            return None
        readers = readers if len(origins) == len(values) else readers[origins]
        readers.at += len(self.wire_format.prefix)
        try:
            by_path = self._format.read(self.wire_format.schema, readers, self._projection.paths)
        except UnsupportedError:
            return None
        return self._projection.to_columns(by_path, origins, readers.buffer.failed[origins])
