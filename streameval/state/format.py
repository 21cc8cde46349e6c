"""How a state is stored. Any change to it needs a new `VERSION`, a migration, and a fixture.

A state is rows of (key, value). The row `head` is a `Head`, in which each `Part` is the key of a
row of its own, and so on down, so that a checkpoint rewrites only the parts that have changed. Each
value is MessagePack under zlib, whose checksum finds damage that SQLite itself would not.

A join has tables of its own, which `join_format.py` describes. A default state directory also has
an `Owner` as JSON, which `runtime/service/default_state.py` describes.
"""

import math
import zlib
from collections.abc import Mapping
from typing import Any, TypedDict, TypeVar, get_args, get_origin

import msgspec
import numpy as np

from streameval.arrays import Array
from streameval.caveat import Caveat
from streameval.counts.bucket import FrozenTable, Sparse, dense, filled, narrowed
from streameval.engine.engine import SavedEngine
from streameval.errors import Reason
from streameval.parts import Part

VERSION = 12
#: The formats that releases have written, and that therefore open.
FORMATS = (4, 8, 10, 11, VERSION)
HEAD = "head"
T = TypeVar("T")


class SavedQuality(TypedDict):
    """Which topics seem to be read correctly, and which seem misread."""

    #: The checksum of the settings under which the topics were judged.
    settings: int
    read_cleanly: list[str]
    #: The warnings that are serious enough to withhold metrics.
    refusals: list[Caveat]
    #: By topic, the models that have had its events.
    models: dict[str, list[str]]
    #: The topics whose metrics are withheld, and those that must therefore be counted again.
    in_doubt: list[str]
    to_read_again: list[str]
    #: The models whose baselines were learned from misread events.
    misread_models: list[str]


class SavedProgress(TypedDict):
    """Which Kafka topics the counts came from, and how far each has been counted."""

    #: None in a state of format 4, which adopts the first cluster that it meets.
    cluster_id: str | None
    topics: list[str]
    #: Whether `topics` holds the counts that `tally` workers write, instead of events.
    of_tallies: bool
    topic_ids: dict[str, str | None]
    #: Topic, partition, next offset, leader epoch.
    positions: list[tuple[str, int, int, int]]
    #: Topic, partition, and the offset at which counting began. It is -1 if that was elsewhere.
    first_offsets: list[tuple[str, int, int]]
    #: Topic, partition, timestamp in ms, messages since: a position that also holds in a mirror.
    bookmarks: list[tuple[str, int, int, int]]
    #: How many messages were rejected, by topic and reason.
    rejected: dict[str, dict[Reason, int]]
    #: For each topic that has had events, when the last of them was read.
    last_read: dict[str, float]
    #: For each topic that has had events or rejected messages, whether any event was counted.
    has_counted: dict[str, bool]
    complete_since: float
    #: By topic of labels, the name of its join's store.
    joins: dict[str, str]
    quality: SavedQuality
    #: Topics first counted by a release that didn't guess the fields of model name and version.
    keep_names: list[str]


class Head(TypedDict):
    """The root of a saved state: when it was saved, the engine's counts, and the Kafka offsets."""

    time: float
    engine: SavedEngine
    progress: SavedProgress


def pack(value: object) -> bytes:
    return zlib.compress(msgspec.msgpack.encode(value, enc_hook=_from_numpy), 1)


def unpack(data: bytes, kind: type[T], rows: Mapping[str, bytes] | None = None) -> T:
    """Decode a row. Each `Part` in it is read from `rows` only when it is asked for."""

    def convert(wanted: Any, stored: Any) -> object:
        if get_origin(wanted) is Part:
            return Part(None, lambda: unpack((rows or {})[stored], get_args(wanted)[0], rows))
        return _to_table(stored) if wanted is FrozenTable else _to_numpy(stored)

    return msgspec.msgpack.decode(zlib.decompress(data), type=kind, dec_hook=convert)


def _from_numpy(value: Array | FrozenTable | np.generic) -> object:
    """Encode numpy values. A column becomes its numpy type string and its bytes.

    Any other array or table is its shape, and two columns: the row-major places of the entries
    that aren't zero, and their values.
    """
    if isinstance(value, np.generic):  # any sum of an array is one
        return value.item()
    if len(value.shape) > 1:
        shape, places, values = filled(value)
        places = places.astype(np.min_scalar_type(math.prod(shape)))
        return shape, places, narrowed(values) if isinstance(value, FrozenTable) else values
    column = dense(value)
    return column.dtype.str, column.tobytes()


def _to_table(stored: Any) -> FrozenTable:
    if len(stored) == 2:  # a column
        return FrozenTable.of(_to_numpy(stored))
    shape, places, values = stored
    return FrozenTable.of(Sparse(tuple(shape), _to_numpy(places), _to_numpy(values))).merged()


def _to_numpy(stored: Any) -> Array:
    if len(stored) == 2:  # a column
        kind, data = stored
        return np.frombuffer(data, kind).copy()
    shape, places, values = stored[0], _to_numpy(stored[1]), _to_numpy(stored[2])
    array = np.zeros(shape, values.dtype)
    array.ravel()[places] = values
    return array
