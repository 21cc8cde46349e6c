"""How a join's predictions and labels are stored. Any change here needs a new `format.VERSION`.

An *entry* is one prediction or label. Entries are only appended, since updating a row per id is
several times slower. A *block* is one SQLite row of up to `BLOCK` entries: a CRC-32, then
MessagePack of its texts and the three arrays of `Entries`. A *run* is `RUN` consecutive positions,
stored as a bit for each that tells whether its entry is still current.
"""

import hashlib
import math
import sqlite3
import zlib
from collections.abc import Iterator, Sequence

import msgspec
import numpy as np

from streameval.arrays import Array, Floats, Ints, Objects, numbered
from streameval.events.events import Extras
from streameval.events.labels import MISSING
from streameval.events.raw import Vocabulary
from streameval.events.vectors import Vectors
from streameval.join.entries import Entries

#: An entry's position is its block's number times this, plus its index in the block.
BLOCK = 1024
RUN = 1 << 20
SCHEMA = (
    "CREATE TABLE IF NOT EXISTS {}_blocks (number INTEGER PRIMARY KEY, data BLOB)",
    "CREATE TABLE IF NOT EXISTS {}_runs (number INTEGER PRIMARY KEY, current_bits BLOB)",
    "CREATE TABLE IF NOT EXISTS {}_salt AS SELECT randomblob(16) AS salt",
)
#: In the JSON of an entry's optional fields, this prefix marks an attribute such as a region.
_ATTRIBUTE = "segment:"
_encode_json = msgspec.json.Encoder().encode
#: The stored dtype and the number of columns of `Entries.keys`, `.numbers` and `.texts`.
_ARRAYS = (("<i8", 2), ("<f8", 4), ("<u2", 5))
_decode = msgspec.msgpack.Decoder(tuple[list[str], memoryview, memoryview, memoryview]).decode


def prefix_of(name: str) -> str:
    """Return the prefix of a store's tables. It hashes the name, since SQLite ignores case."""
    return f"join_{hashlib.sha256(name.encode()).hexdigest()[:16]}" if name else "join"


def keys_of(ids: Sequence[str], salt: bytes) -> Ints:
    """Hash zero-padded ids to 128 bits, by multilinear hashing (Carter and Wegman 1979)."""
    words = _words(ids)
    width = words.shape[1]
    factors = np.frombuffer(hashlib.shake_128(salt).digest(16 * width), "<i8").reshape(-1, 2)
    return words.astype(np.int64) @ factors  # type: ignore[no-any-return]


def _words(ids: Sequence[str]) -> Array:
    """Return a row of 32-bit words for each id, padded with zeros. No id contains a zero."""
    # Ids of one length, the usual case, are quickest to pad by joining them.
    length = len(ids[0].encode()) if ids else 0
    size, padding = length // 4 + 1, "\0" * (4 - length % 4)
    if len(data := (padding.join(ids) + padding).encode()) == 4 * size * len(ids):
        words = np.frombuffer(data, "<u4").reshape(-1, size)
        if not (words[:, -1] >> 8 * (length % 4)).any():  # so all are equally long
            return words
    try:
        padded = np.array(ids, np.bytes_)
    except UnicodeError:
        padded = np.array([text.encode() for text in ids], np.bytes_)
    width = math.ceil(padded.itemsize / 4)
    return padded.astype(f"S{4 * width}").view("<u4").reshape(-1, width)


def pack_extras(extras: Extras) -> Iterator[str]:
    """Yield each event's optional fields, such as its score and weight, as a JSON object."""
    attributes = {_ATTRIBUTE + name: texts for name, texts in extras.attributes.items()}
    columns = extras.by_name() | attributes
    for name in columns.keys() & {"score", "confidence"}:  # JSON has no infinity
        columns[name] = np.clip(getattr(extras, name), -1e300, 1e300)
    for row in zip(*(column.tolist() for column in columns.values()), strict=True):
        yield _encode_json(dict(zip(columns, row, strict=True))).decode()


def unpack_extras(texts: Sequence[str]) -> Extras:
    rows = msgspec.json.decode(f"[{','.join(text or '{}' for text in texts)}]")
    names = set().union(*rows)

    def objects(name: str, blank: str | None = None) -> Objects:
        return np.fromiter((row.get(name, blank) for row in rows), object, len(rows))

    def floats(name: str) -> Floats | None:
        return objects(name).astype(np.float64) if name in names else None

    return Extras(
        score=floats("score"),
        vector=Vectors.of([row.get("vector") for row in rows]) if "vector" in names else None,
        confidence=floats("confidence"),
        weight=floats("weight"),
        value=floats("value"),
        attributes={
            name.removeprefix(_ATTRIBUTE): objects(name, MISSING)
            for name in names
            if name.startswith(_ATTRIBUTE)
        },
    )


def pack_block(entries: Entries, texts: Vocabulary) -> bytes:
    used, codes = numbered(np.append(0, entries.texts), len(texts.names))
    arrays = zip((entries.keys, entries.numbers, codes[1:]), _ARRAYS, strict=True)
    data = (np.ascontiguousarray(array, kind).data for array, (kind, _) in arrays)
    return with_checksum(msgspec.msgpack.encode(([texts.names[n] for n in used.tolist()], *data)))


def unpack_block(stored: bytes) -> tuple[Entries, list[str]]:
    """Return a block's entries, and the texts that their codes stand for."""
    names, *parts = _decode(checked(stored))
    pairs = zip(parts, _ARRAYS, strict=True)
    return Entries(*(np.frombuffer(part, kind).reshape(-1, n) for part, (kind, n) in pairs)), names


def with_checksum(data: bytes) -> bytes:
    return zlib.crc32(data).to_bytes(4) + data


def checked(stored: bytes) -> memoryview:
    if zlib.crc32(data := memoryview(stored)[4:]) != int.from_bytes(stored[:4]):
        raise sqlite3.DatabaseError("a block of the join fails its checksum")
    return data
