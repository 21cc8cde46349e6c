"""Turns a file's rows into JSON messages, of which the service counts what `evaluate` would.

A time is rewritten in RFC 3339 only if a topic's reader would take it otherwise, as 03/04/2026.
"""

import json
import math
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime, tzinfo
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np

from streameval.decode.fields import Path, find, follow, unpacked
from streameval.errors import RejectError, quote
from streameval.events import times
from streameval.events.checks.ids import id_key
from streameval.events.raw import ABSENT, Field
from streameval.files.opener import MAX_LINE, TOO_LARGE
from streameval.runtime.send.rows import UNKNOWN_ZONE, RowReader

_YEAR_9999 = 253_370_764_800
_encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), default=str).encode


class Message(NamedTuple):
    """A row's key and value. A bad row has a `problem` in their place."""

    line: int
    key: bytes | None = None
    value: bytes = b""
    problem: str | None = None


def messages_of(reader: RowReader) -> Iterator[Message]:
    """Give a message for each row. One without a time gets that of the row before it."""
    last_time: Any = None
    paths: tuple[Path, ...] = ()
    for raw in reader.batches():
        yield from (Message(line, problem=f"the row {why.detail}") for line, why in raw.invalid)
        column = raw.columns.get(Field.TIME, np.full(len(raw), times.MISSING))
        parsed = list(zip(column, times.seconds(column, reader.zone).tolist(), strict=True))
        if last_time is None:
            texts = (_time_text(time, seconds, reader.zone) for time, seconds in parsed)
            last_time = next(filter(None, texts), None)
        rows = zip(raw.origins.tolist(), reader.events(raw), parsed, strict=True)
        for line, (row, text), (time, seconds) in rows:
            event = row if text else _plain(row)
            if Field.TIME in raw.columns:
                paths = reader.paths(event, Field.TIME) or paths
            written = find(event, paths)
            if seconds >= 0 and abs(times.one_time(written) - seconds) < 1e-6:
                last_time = written
            elif paths and list not in (type(event), type(written)):  # Lists are of several events.
                converted = _time_text(time, seconds, reader.zone)
                if converted is None and not math.isnan(seconds):
                    problem = f"{quote(written)} is no time; if its column has none, add --no-times"
                    yield Message(line, problem=problem)
                    continue
                last_time = converted or last_time
                _put(event, paths, last_time)
                text = None
            yield _message(line, event, text, reader)


def _time_text(time: Any, seconds: float, zone: tzinfo) -> str | None:
    """Write a time as a topic's reader takes it. Without --time-zone, a local time stays local."""
    if not 0 <= seconds < _YEAR_9999:
        return None
    if zone is UNKNOWN_ZONE and isinstance(time, str):
        return time
    is_local = isinstance(time, datetime) and time.tzname() == UNKNOWN_ZONE.tzname(None)
    moment = datetime.fromtimestamp(seconds, zone)
    return (moment.replace(tzinfo=None) if is_local else moment).isoformat()


def _message(line: int, event: Any, text: bytes | None, reader: RowReader) -> Message:
    value, key = text or _encode(event).encode(errors="backslashreplace"), None
    if len(value) > MAX_LINE:
        return Message(line, problem=f"as JSON, the row {TOO_LARGE.detail}")
    with suppress(RejectError):
        key = id_key(find(event, reader.paths(event, Field.ID))).encode()
    return Message(line, key, value)


def _put(event: Any, paths: tuple[Path, ...], value: object) -> None:
    """Replace the value that `find` gives, or else add it. JSON text on its way is unpacked."""
    present = (path for path in paths if follow(event, path) is not ABSENT)
    path = next(present, (".".join(paths[0]),))
    for depth, key in enumerate(path, 1):
        index = int(key) if isinstance(event, list) else key
        event[index] = value if depth == len(path) else unpacked(event[index])
        event = event[index]


def _plain(value: Any) -> Any:
    """Convert a table's row or cell to the types of JSON, with no loss of digits. NaN is null."""
    if isinstance(value, str):
        return value
    if isinstance(value, dict):
        return {str(_plain(key)): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    if isinstance(value, bytes):
        return value.decode(errors="surrogateescape")
    if isinstance(value, Decimal):
        return format(value, "f")
    if isinstance(value, datetime):
        return value.isoformat()
    value = value.item() if isinstance(value, np.generic) else value
    return None if value != value else value
