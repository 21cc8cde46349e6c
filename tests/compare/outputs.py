"""Bringing outputs into a form in which they can be compared, and finding their differences."""

import json
import math
import re
import sqlite3
import zlib
from contextlib import closing, suppress

import msgspec
import numpy as np

#: Sums of floats depend on where batches are cut.
_TOLERANCE = 1e-9
#: These depend on chance, on the machine, or on where batches are cut.
_UNSTABLE_KEYS = {"examples", "last_checkpoint", "recent", "topic_ids", "bookmarks"}
_UNSTABLE_SERIES = re.compile(
    r"(# \w+ )?(process_|python_|streameval_(checkpoint_last|state_size))"
)
_NUMBER = re.compile(r"(-?\d+\.\d+(?:e[-+]?\d+)?)")


def state_rows(path):
    """The rows of a state's file, unpacked."""
    with closing(sqlite3.connect(path)) as connection:
        rows = connection.execute("SELECT key, value FROM parts").fetchall()
    return {key: _plain(msgspec.msgpack.decode(zlib.decompress(value))) for key, value in rows}


def _plain(value):
    """With each stored column as a list of numbers."""
    match value:
        case [str(kind), bytes(content)]:
            return np.frombuffer(content, kind).tolist()
        case list():
            return list(map(_plain, value))
        case dict():
            return {str(key): _plain(each) for key, each in value.items()}
    return value


def differences(before, after, path):
    """Describe each place at which two outputs differ. A text may hold JSON."""
    if before == after:
        return
    if isinstance(before, str) and isinstance(after, str):
        yield from _in_texts(before, after, path)
    elif isinstance(before, dict) and isinstance(after, dict):
        for key in {**before, **after}:
            if key not in _UNSTABLE_KEYS:
                both = (side.get(key, "(absent)") for side in (before, after))
                yield from differences(*both, f"{path} > {key}")
    elif isinstance(before, list) and isinstance(after, list) and len(before) == len(after):
        for place, both in enumerate(zip(before, after, strict=True)):
            yield from differences(*both, f"{path}[{place}]")
    elif not _is_close(before, after):
        yield f"{path}: {before!r:.200} became {after!r:.200}"


def _in_texts(before, after, path):
    with suppress(ValueError):
        if before.startswith("{"):
            yield from differences(json.loads(before), json.loads(after), path)
            return
    old, new = (
        [line for line in text.splitlines() if not _UNSTABLE_SERIES.match(line)]
        for text in (before, after)
    )
    if len(old) != len(new):
        yield from (f"{path}: lost {line!r:.200}" for line in sorted(set(old) - set(new)))
        yield from (f"{path}: gained {line!r:.200}" for line in sorted(set(new) - set(old)))
        yield f"{path}: {len(old)} lines became {len(new)}"
        return
    for first, second in zip(old, new, strict=True):
        if first != second and not _differ_in_last_digits(first, second):
            at = next((n for n, (a, b) in enumerate(zip(first, second, strict=False)) if a != b), 0)
            shown = slice(max(0, at - 100), at + 100)
            yield f"{path}: {first[shown]!r} became {second[shown]!r}"


def _differ_in_last_digits(first, second):
    old, new = _NUMBER.split(first), _NUMBER.split(second)
    numbers = zip(map(float, old[1::2]), map(float, new[1::2]), strict=True)
    return old[::2] == new[::2] and all(_is_close(*both) for both in numbers)


def _is_close(before, after):
    if not (isinstance(before, float) and isinstance(after, float)):
        return False
    is_undefined = math.isnan(before) and math.isnan(after)
    return is_undefined or math.isclose(before, after, rel_tol=_TOLERANCE, abs_tol=1e-12)
