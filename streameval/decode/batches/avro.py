"""Some fields of many Avro values. The others are only stepped over."""

from collections.abc import Collection, Iterator
from functools import lru_cache

import numpy as np

from streameval.arrays import Ints, Rows, groups
from streameval.decode.batches import columns
from streameval.decode.batches.columns import Found, UnfitError
from streameval.decode.batches.cursors import FAR, Cursors, Places, unzigzag, widened
from streameval.decode.fields import Path
from streameval.decode.schemas.avro import AvroSchema, AvroType
from streameval.events.raw import ABSENT, Coded, Values

_FLOATS = {"float": "f", "double": "d"}
_WHOLE: Path = ()
_MAX_DEPTH = 32


class AvroBatch:
    def __init__(self, schema: AvroSchema) -> None:
        self._root = schema.root

    def keys(self, path: Path) -> list[str]:
        """Of all the records that can be at a path. It is unfit if anything else but null can."""
        types = _records(self._root)
        for step in path:
            types = [r for own in types if step in own.fields for r in _records(own.fields[step])]
        return list({name: None for own in types for name in own.fields})

    def read(self, cursors: Cursors, paths: Collection[Path]) -> Found:
        if self._root.kind == "union":  # a null is no event
            for rows, branch, _ in _branches(self._root, cursors[np.arange(len(cursors))]):
                if branch.kind == "null":
                    cursors.fail(rows)
        found = _read(self._root, cursors, paths, 0)
        cursors.fail_where(cursors.at != cursors.end)
        return found


def _records(own: AvroType) -> list[AvroType]:
    types = [each for each in (own.inner if own.kind == "union" else [own]) if each.kind != "null"]
    if any(each.kind != "record" or each.meaning for each in types):
        raise UnfitError
    return types


def _read(own: AvroType, cursors: Cursors, paths: Collection[Path], depth: int) -> Found:
    """Move past a value, and give what it has at these paths."""
    cursors.count_step()
    if depth > _MAX_DEPTH:
        cursors.fail()
        return dict.fromkeys(paths, columns.alike(ABSENT, len(cursors)))
    if not paths and _skip_at_once(own, cursors):
        return {}
    if own.kind == "union":
        return _read_union(own, cursors, paths, depth + 1)
    if own.kind == "record" and not (paths and (own.meaning or _WHOLE in paths)):
        return _read_record(own, cursors, paths, depth + 1)
    if not paths:
        _skip(own, cursors, depth + 1)
        return {}
    whole = columns.mapped(_whole(own, cursors, depth + 1), own.meaning)
    return {path: columns.followed(whole, path) for path in paths}


def _read_record(own: AvroType, cursors: Cursors, paths: Collection[Path], depth: int) -> Found:
    found: Found = dict.fromkeys(paths, columns.alike(ABSENT, len(cursors)))
    wanted, unused_bytes = {path[0] for path in paths}, 0
    for name, field in own.fields.items():
        if name not in wanted and field.width is not None:
            unused_bytes += field.width
            continue
        if unused_bytes:
            cursors.at += min(unused_bytes, FAR)
            unused_bytes = 0
        below = [path[1:] for path in paths if path[0] == name]
        for path, values in _read(field, cursors, below, depth).items():
            found[name, *path] = values
    cursors.at += min(unused_bytes, FAR)
    return found


def _read_union(own: AvroType, cursors: Cursors, paths: Collection[Path], depth: int) -> Found:
    parts = []
    for rows, branch, inner in _branches(own, cursors):
        parts.append((rows, _read(branch, inner, paths, depth)))
        cursors.at[rows] = inner.at
    return {
        path: columns.scattered([(rows, found[path]) for rows, found in parts], len(cursors))
        for path in paths
    }


def _branches(union: AvroType, cursors: Cursors) -> Iterator[tuple[Rows, AvroType, Cursors]]:
    if not union.inner:
        raise UnfitError
    for index, rows in groups(_index(cursors, len(union.inner))):
        yield rows, union.inner[index], cursors[rows]


def _index(cursors: Cursors, count: int) -> Ints:
    indexes = unzigzag(cursors.varints())
    if (wrong := (indexes < 0) | (indexes >= count)).any():
        cursors.fail(wrong)
        indexes[wrong] = 0
    return indexes


def _skip_at_once(own: AvroType, cursors: Cursors) -> bool:
    """If its first byte tells its length, as with a number that may be null."""
    if own.width is not None:
        cursors.at += min(own.width, FAR)
        return True
    widths = tuple(branch.width for branch in own.inner)
    if own.kind != "union" or None in widths:
        return False
    cursors.at += _lengths_by_first_byte(widths).take(cursors.next_bytes())
    return True


@lru_cache(64)
def _lengths_by_first_byte(widths: tuple[int, ...]) -> Ints:
    lengths = np.full(256, FAR)
    for index, width in enumerate(widths[:64]):
        lengths[2 * index] = 1 + min(width, FAR)
    return lengths


def _skip(own: AvroType, cursors: Cursors, depth: int) -> None:
    if own.kind in ("array", "map"):
        _items(own, cursors, depth, keeps=False)
    elif own.kind in ("string", "bytes"):
        _span(cursors)
    elif own.kind == "enum":
        _index(cursors, len(own.symbols))
    else:
        cursors.pass_varints()


def _whole(own: AvroType, cursors: Cursors, depth: int) -> Values:
    match own.kind:
        case "null":
            return columns.alike(None, len(cursors))
        case "boolean":
            return Coded((cursors.fixed("B") > 0).astype(np.int32), [False, True])
        case "int" | "long":
            return unzigzag(cursors.varints())
        case "float" | "double":
            return widened(cursors.fixed(_FLOATS[own.kind]))
        case "enum":
            return Coded(_index(cursors, len(own.symbols)), own.symbols or [None])
        case "string":
            return _span(cursors).texts()
        case "bytes":
            return _span(cursors).blobs()
        case "fixed":
            return cursors.spans(np.full(len(cursors), own.width)).blobs()
        case "record":
            found = _read_record(own, cursors, [(name,) for name in own.fields], depth)
            return columns.records({name: found[name,] for name in own.fields}, len(cursors))
    owners, items = cursors.inside(_items(own, cursors, depth, keeps=True))
    keys = _span(items).texts() if own.kind == "map" else None
    values = _read(own.inner[0], items, [_WHOLE], depth)[_WHOLE] if len(items) else []
    return columns.containers(owners, values, keys, len(cursors))


def _span(cursors: Cursors) -> Cursors:
    return cursors.spans(unzigzag(cursors.varints()))


def _items(own: AvroType, cursors: Cursors, depth: int, keeps: bool) -> list[Places]:
    """Move past an array or a map. It is blocks of items, each after its count, and then a zero."""
    places: list[Places] = []
    rows, steps = np.arange(len(cursors)), 0
    width = own.inner[0].width if own.kind == "array" else None
    left = np.zeros(len(rows), np.int64)
    while len(rows):
        going = cursors[rows]
        going.count_step(steps := steps + 1)
        if not left.all():
            left[left == 0] = _block_counts(going, np.flatnonzero(left == 0))
        goes_on = (left > 0) & (going.at < going.end)
        if not goes_on.all():
            going.fail_where((left > 0) & ~goes_on)
            cursors.at[rows] = going.at
            rows, left, going = rows[goes_on], left[goes_on], going[goes_on]
        if width:
            block, left = going.spans(left * width), np.zeros_like(left)
            places += [block.items(rows, width)] if keeps else []
        elif len(rows):
            places += [Places(rows, going.at.copy(), going.end)] if keeps else []
            if own.kind == "map":
                _span(going)
            _read(own.inner[0], going, (), depth)
            left = left - 1
        cursors.at[rows] = going.at
    return places


def _block_counts(cursors: Cursors, rows: Ints) -> Ints:
    """A negative count is followed by the block's length in bytes."""
    own = cursors[rows]
    counts = unzigzag(own.varints())
    if len(negative := np.flatnonzero(counts < 0)):
        (sized := own[negative]).pass_varints()
        own.at[negative] = sized.at
    cursors.at[rows] = own.at
    return abs(counts.clip(-FAR, FAR))
