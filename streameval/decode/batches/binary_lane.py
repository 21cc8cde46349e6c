"""The lane of one Avro or Protobuf schema."""

from collections.abc import Collection, Sequence
from typing import Any, Protocol

import numpy as np

from streameval.arrays import Ints
from streameval.decode.batches.columns import Found, UnfitError
from streameval.decode.batches.cursors import Buffer, Cursors
from streameval.decode.batches.lane import Pass, Taken, nothing_taken, taken
from streameval.decode.batches.recipe import Outline, Recipe
from streameval.decode.fields import Fields, Path
from streameval.decode.messages.defaults import Defaults
from streameval.decode.messages.envelopes import Envelope, envelope_of, is_foreign
from streameval.decode.messages.framing import Frame

#: Fewer messages are read faster the general way.
MIN_MESSAGES = 16


class Batch(Protocol):
    def keys(self, path: Path) -> list[str]:
        """Of the object at a path."""

    def read(self, cursors: Cursors, paths: Collection[Path]) -> Found:
        """Each cursor is one whole value. One that isn't certain to be good has failed."""


class BinaryLane:
    def __init__(self, fields: Fields, frame: Frame, defaults: Defaults) -> None:
        self._prefix = frame.prefix
        self.passes: list[Pass] = []
        try:
            self._batch = _batch_of(frame.schema)
            self._recipe = Recipe(fields, _outline(self._batch), defaults)
        except UnfitError:
            return
        self.passes = [self._read]

    def _read(self, values: Sequence[Any], lengths: Ints) -> Taken:
        if len(values) < MIN_MESSAGES:
            return nothing_taken(len(values))
        try:
            buffer = Buffer(values, lengths)
        except TypeError:
            buffer = Buffer([value or b"" for value in values], lengths)
            buffer.failed[[value is None for value in values]] = True
        cursors = buffer.cursors()
        has_row = cursors.begin_with(self._prefix)
        if np.count_nonzero(has_row) < MIN_MESSAGES:
            return nothing_taken(len(values))
        cursors = cursors if has_row.all() else cursors[has_row]
        cursors.at += len(self._prefix)
        try:
            found = self._batch.read(cursors, self._recipe.paths)
        except UnfitError:
            return nothing_taken(len(values))
        rows = self._recipe.rows(found, len(cursors), may_have_lists=True)
        rows.is_unsure[buffer.failed[has_row]] = True
        return taken(rows, has_row)


def _batch_of(schema: Any) -> Batch:
    """Only the module of the format at hand is imported, since the other may not be installed."""
    if hasattr(schema, "descriptor"):
        from streameval.decode.batches.protobuf import ProtobufBatch

        return ProtobufBatch(schema)
    from streameval.decode.batches.avro import AvroBatch

    return AvroBatch(schema)


def _outline(batch: Batch) -> Outline:
    keys = batch.keys(())
    if is_foreign(keys):
        raise UnfitError
    if (envelope := envelope_of(keys)) is Envelope.CHANGE:
        keys = list(dict.fromkeys([*batch.keys(("after",)), *batch.keys(("before",))]))
    return Outline(envelope, False, keys)
