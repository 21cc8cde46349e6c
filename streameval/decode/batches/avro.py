"""Decodes some fields of many Avro messages at once, with numpy, and skips the other fields.

The schema is walked once, while `readers` has a position in every message. At a union or an array
the messages part ways, and each group is read on with readers of its own. A path is a tuple of
field names, and `ByPath` has a column of values for each wanted path.
"""

from collections.abc import Iterator
from functools import lru_cache
from itertools import count

import numpy as np

from streameval.arrays import Ints, Rows, groups
from streameval.decode.batches import columns
from streameval.decode.batches.byte_readers import FAR, ByteReaders, ValueSpans, unzigzag, widened
from streameval.decode.batches.columns import ByPath, UnsupportedError
from streameval.decode.fields import Path, Paths
from streameval.decode.schemas.avro import AvroSchema, AvroType
from streameval.events.raw import ABSENT, Coded, Values

_FLOATS = {"float": "f", "double": "d"}
#: The empty path asks for a value as a whole.
_WHOLE: Path = ()
_MAX_DEPTH = 32


def keys_at(schema: AvroSchema, path: Path) -> list[str]:
    """Return the field names at a path, which must hold only records or null."""
    records = _records(schema.root)
    for key in path:
        types = [record.fields[key] for record in records if key in record.fields]
        records = [record for node in types for record in _records(node)]
    return list({name: None for record in records for name in record.fields})


def read(schema: AvroSchema, readers: ByteReaders, paths: Paths) -> ByPath:
    """Read some paths from whole messages. A doubtful message is marked as failed in `readers`."""
    if schema.root.kind == "union":
        for rows, branch, _ in _branches(schema.root, readers[np.arange(len(readers))]):
            if branch.kind == "null":  # A null is no event.
                readers.fail(rows)
    by_path = _read(schema.root, readers, paths, 0)
    readers.fail_where(readers.at != readers.end)
    return by_path


def _records(node: AvroType) -> list[AvroType]:
    branches = node.inner if node.kind == "union" else [node]
    types = [option for option in branches if option.kind != "null"]
    if any(option.kind != "record" or option.convert for option in types):
        raise UnsupportedError
    return types


def _read(node: AvroType, readers: ByteReaders, paths: Paths, depth: int) -> ByPath:
    """Advance past a value of the schema's type `node`, and return what it has at these paths."""
    readers.count_read()
    if depth > _MAX_DEPTH:
        readers.fail()
        return dict.fromkeys(paths, columns.repeated(ABSENT, len(readers)))
    if not paths and _skip_at_once(node, readers):
        return {}
    if node.kind == "union":
        return _read_union(node, readers, paths, depth + 1)
    if node.kind == "record" and not (paths and (node.convert or _WHOLE in paths)):
        return _read_record(node, readers, paths, depth + 1)
    if not paths:
        _skip(node, readers, depth + 1)
        return {}
    whole = columns.mapped(_read_whole(node, readers, depth + 1), node.convert)
    return {path: columns.followed(whole, path) for path in paths}


def _read_record(node: AvroType, readers: ByteReaders, paths: Paths, depth: int) -> ByPath:
    by_path: ByPath = dict.fromkeys(paths, columns.repeated(ABSENT, len(readers)))
    wanted = {path[0] for path in paths}
    unused_bytes = 0  # A run of unused fields of fixed widths is skipped in one addition.
    for name, field in node.fields.items():
        if name not in wanted and field.width is not None:
            unused_bytes += field.width
            continue
        if unused_bytes:
            readers.at += min(unused_bytes, FAR)
            unused_bytes = 0
        below = [path[1:] for path in paths if path[0] == name]
        for path, values in _read(field, readers, below, depth).items():
            by_path[name, *path] = values
    readers.at += min(unused_bytes, FAR)
    return by_path


def _read_union(node: AvroType, readers: ByteReaders, paths: Paths, depth: int) -> ByPath:
    parts = []
    for rows, branch, inner in _branches(node, readers):
        parts.append((rows, _read(branch, inner, paths, depth)))
        readers.at[rows] = inner.at
    return {
        path: columns.scattered([(rows, by_path[path]) for rows, by_path in parts], len(readers))
        for path in paths
    }


def _branches(
    union: AvroType, readers: ByteReaders
) -> Iterator[tuple[Rows, AvroType, ByteReaders]]:
    """Read a union's index, and yield each type that occurs with its rows and their readers."""
    if not union.inner:
        raise UnsupportedError
    for index, rows in groups(_index(readers, len(union.inner))):
        yield rows, union.inner[index], readers[rows]


def _index(readers: ByteReaders, choices: int) -> Ints:
    indexes = unzigzag(readers.varints())
    if (wrong := (indexes < 0) | (indexes >= choices)).any():
        readers.fail(wrong)
        indexes[wrong] = 0
    return indexes


def _skip_at_once(node: AvroType, readers: ByteReaders) -> bool:
    """Skip a value if its first byte tells its length, as with a number that may be null."""
    if node.width is not None:
        readers.at += min(node.width, FAR)
        return True
    widths = tuple(branch.width for branch in node.inner)
    if node.kind != "union" or None in widths:
        return False
    readers.at += _lengths_by_first_byte(widths).take(readers.next_bytes())
    return True


@lru_cache(64)
def _lengths_by_first_byte(widths: tuple[int, ...]) -> Ints:
    lengths = np.full(256, FAR)
    for index, width in enumerate(widths[:64]):
        lengths[2 * index] = 1 + min(width, FAR)  # An index below 64 is one byte, zigzag encoded.
    return lengths


def _skip(node: AvroType, readers: ByteReaders, depth: int) -> None:
    if node.kind in ("array", "map"):
        _pass_items(node, readers, depth, keep=False)
    elif node.kind in ("string", "bytes"):
        _sized_bytes(readers)
    elif node.kind == "enum":
        _index(readers, len(node.symbols))
    else:
        readers.skip_varints()


def _read_whole(node: AvroType, readers: ByteReaders, depth: int) -> Values:
    match node.kind:
        case "null":
            return columns.repeated(None, len(readers))
        case "boolean":
            return Coded((readers.fixed("B") > 0).astype(np.int32), [False, True])
        case "int" | "long":
            return unzigzag(readers.varints())
        case "float" | "double":
            return widened(readers.fixed(_FLOATS[node.kind]))
        case "enum":
            return Coded(_index(readers, len(node.symbols)), node.symbols or [None])
        case "string":
            return _sized_bytes(readers).texts()
        case "bytes":
            return _sized_bytes(readers).blobs()
        case "fixed":
            return readers.spans(np.full(len(readers), node.width)).blobs()
        case "record":
            by_path = _read_record(node, readers, [(name,) for name in node.fields], depth)
            return columns.as_dicts({name: by_path[name,] for name in node.fields}, len(readers))
    owners, items = readers.inside(_pass_items(node, readers, depth, keep=True))
    keys = _sized_bytes(items).texts() if node.kind == "map" else None
    values = _read(node.inner[0], items, [_WHOLE], depth)[_WHOLE] if len(items) else []
    return columns.containers(owners, values, keys, len(readers))


def _sized_bytes(readers: ByteReaders) -> ByteReaders:
    return readers.spans(unzigzag(readers.varints()))


def _pass_items(node: AvroType, readers: ByteReaders, depth: int, keep: bool) -> list[ValueSpans]:
    """Advance past an array or a map, and if `keep`, return where its items are.

    Avro writes the items in blocks, each after its count, and then a count of zero.
    """
    spans: list[ValueSpans] = []
    rows, rounds = np.arange(len(readers)), count(1)
    width = node.inner[0].width if node.kind == "array" else None
    items_left = np.zeros(len(rows), np.int64)
    while len(rows):
        active = readers[rows]
        active.count_read(next(rounds))
        if not items_left.all():
            items_left[items_left == 0] = _block_counts(active, np.flatnonzero(items_left == 0))
        goes_on = (items_left > 0) & (active.at < active.end)
        if not goes_on.all():
            active.fail_where((items_left > 0) & ~goes_on)
            readers.at[rows] = active.at
            rows, items_left, active = rows[goes_on], items_left[goes_on], active[goes_on]
        if width:
            block = active.spans(items_left * width)
            items_left = np.zeros_like(items_left)
            spans += [block.items(rows, width)] if keep else []
        elif len(rows):
            spans += [ValueSpans(rows, active.at.copy(), active.end)] if keep else []
            if node.kind == "map":
                _sized_bytes(active)
            _read(node.inner[0], active, (), depth)
            items_left = items_left - 1
        readers.at[rows] = active.at
    return spans


def _block_counts(readers: ByteReaders, rows: Ints) -> Ints:
    """Read the blocks' item counts. A negative one is followed by the block's length in bytes."""
    at_block = readers[rows]
    counts = unzigzag(at_block.varints())
    if len(negative := np.flatnonzero(counts < 0)):
        sized = at_block[negative]
        sized.skip_varints()
        at_block.at[negative] = sized.at
    readers.at[rows] = at_block.at
    return abs(counts.clip(-FAR, FAR))
