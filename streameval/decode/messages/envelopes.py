"""Takes events out of the envelopes of Kafka Connect, Debezium and SageMaker.

A change is Debezium's report on one database row, with the row `before` and `after` it. Its `op` is
c(reate), r(ead in a snapshot), u(pdate), d(elete), t(runcate) or m(essage). Debezium's
flattening transform replaces a change by its row, with a column `__deleted` added.
"""

import base64
from collections.abc import Collection
from contextlib import suppress
from enum import Enum
from functools import cached_property
from typing import Any, NamedTuple

from streameval.decode.fields import MAX_PATH_DEPTH, Fields, Path, follow, unpacked
from streameval.decode.schemas import connect
from streameval.decode.schemas.logical_types import MILLIS, EpochTime
from streameval.errors import RejectError
from streameval.events.labels import UNAVAILABLE
from streameval.events.raw import ABSENT, Field

_CONNECT = frozenset({"schema", "payload"})
DELETED = "__deleted"
#: These keys mark a CloudEvent and a change in MongoDB, which no batch decoder reads.
ONE_BY_ONE_KEYS = ("specversion", "updateDescription")
UPDATE = "u"
ROW_OPERATIONS = ("c", "r", UPDATE)
OTHER_OPERATIONS = ("d", "t", "m")
#: This is when the database changed. The outer `ts_ms` is only when the connector read it.
CHANGE_TIME = ("source", "ts_ms")
#: A row with one of these values has no label yet. In Protobuf, a null text reads as empty.
NO_LABELS = (None, "", UNAVAILABLE)
#: Debezium writes these for a large text, text[] or int[] that an update has left as it was.
UNCHANGED = (UNAVAILABLE, [UNAVAILABLE], list(UNAVAILABLE.encode()))
#: SageMaker's data capture has this key, and each of its parts says how its `data` is encoded.
CAPTURE, BASE64 = "captureData", "BASE64"


class Envelope(Enum):
    """How Debezium has wrapped a row, if at all. The value is the path of the row's fields."""

    NONE = None
    CHANGE = ("after",)
    FLATTENED = ()

    @cached_property
    def root(self) -> Path:
        return self.value or ()


class RowChange(NamedTuple):
    """A row that Debezium saw. `after` is None where the change carries no event."""

    before: dict[str, Any] | None
    after: dict[str, Any] | None
    time: Any = ABSENT


def needs_one_by_one(keys: Collection[str]) -> bool:
    """Tell whether a message with some of these keys might be one that no batch decoder reads."""
    return _CONNECT.issubset(keys) or any(key in keys for key in ONE_BY_ONE_KEYS)


def envelope_keys(known: Collection[str]) -> list[str]:
    """Return the keys that, beside the known ones, could make a message an envelope."""
    change_keys = ("after", "before") if "op" in known else ("op",)
    return [*change_keys, "payload" if "schema" in known else "schema", "specversion", DELETED]


def envelope_of(keys: Collection[str]) -> Envelope:
    if "op" in keys and ("after" in keys or "before" in keys):
        return Envelope.CHANGE
    return Envelope.FLATTENED if DELETED in keys else Envelope.NONE


def is_wrapper(data: Any) -> bool:
    """Tell whether this is Kafka Connect's object with a schema and a payload."""
    return isinstance(data, dict) and data.keys() == _CONNECT


def unwrap_connect(data: Any) -> Any:
    """Return Connect's payload, with its decimals and dates converted, or other data as it is."""
    if not is_wrapper(data):
        return data
    if (payload := follow(data, ("payload",))) is None:
        raise RejectError("tombstone", "has a null payload")
    payload = connect.converted(connect.types_of(data["schema"]), payload)
    # The key `payload` is kept too, so that a flag may say either `payload.y` or `y`.
    return {"payload": payload, **payload} if isinstance(payload, dict) else payload


def decode_capture(data: Any) -> Any:
    """Decode in place the parts of SageMaker's capture that are in base64."""
    parts = data.get(CAPTURE) if isinstance(data, dict) else None
    for part in parts.values() if isinstance(parts, dict) else ():
        if isinstance(part, dict) and part.get("encoding") == BASE64:
            try:
                part["data"] = base64.b64decode(part["data"]).decode(errors="surrogateescape")
            except (KeyError, TypeError, ValueError):
                part.pop("data", None)
    return data


def deciding_labels(fields: Fields) -> tuple[Field, ...]:
    """Return the fields of which a changed row must have one to be an event: mostly the truth."""
    return tuple(name for name in fields.labels if name in fields.needed)[:1] or fields.labels


def changed_row_or(event: dict[str, Any]) -> dict[str, Any]:
    """Return the new row if this is a change that has one, or else the event itself."""
    with suppress(RejectError):
        if (change := as_change(event)) and change.after:
            return change.after
    return event


def bare_row(event: dict[str, Any]) -> dict[str, Any]:
    """Do as `changed_row_or`, without the second paths by which a flag may name the fields."""
    row = changed_row_or(event)
    if row is not event and envelope_of(event) is Envelope.CHANGE:
        return _row_at(event, "after") or row
    inner = row.get("payload")
    return inner if isinstance(inner, dict) and row == {"payload": inner, **inner} else row


def as_change(event: dict[str, Any]) -> RowChange | None:
    """Read an object as a change, or return None if it is none."""
    envelope = envelope_of(event)
    if envelope is Envelope.FLATTENED:
        return RowChange(None, None if follow(event, (DELETED,)) in ("true", True) else event)
    if envelope is Envelope.NONE:
        return None
    if event["op"] in OTHER_OPERATIONS:
        return RowChange(None, None)
    if event["op"] not in ROW_OPERATIONS or (after := _row_at(event, "after")) is None:
        return None
    before = _earlier_row(event, after) if event["op"] == UPDATE else None

    def with_outer_paths(row: dict[str, Any]) -> dict[str, Any]:
        """Let a flag name a column as `y`, `after.y` or `payload.after.y`."""
        outer = {"source": event.get("source", ABSENT), "after": row}
        return {"payload": outer, **outer, **row}

    earlier = None if before is None else with_outer_paths(before)
    return RowChange(earlier, with_outer_paths(after), follow(event, CHANGE_TIME))


def _row_at(event: dict[str, Any], key: str) -> dict[str, Any] | None:
    """Return a change's row before or after it. MongoDB's is JSON in a string."""
    row = follow(event, (key,))
    row = _from_mongodb(unpacked(row)) if isinstance(row, str) else row
    return row if isinstance(row, dict) else None


def _earlier_row(event: dict[str, Any], after: dict[str, Any]) -> dict[str, Any] | None:
    """Return the row before an update. MongoDB has none by default, but lists what has changed."""
    before = _row_at(event, "before")
    updated = unpacked(follow(event, ("updateDescription", "updatedFields")))
    if before is None and isinstance(updated, dict):
        changed = {path.partition(".")[0] for path in updated}
        return {key: value for key, value in after.items() if key not in changed}
    return before


def _from_mongodb(value: Any, depth: int = 0) -> Any:
    """Unwrap the values that MongoDB's extended JSON puts in an object that names their type.

    >>> _from_mongodb({"_id": {"$oid": "ab"}, "y": [{"$numberLong": "7"}]})
    {'_id': 'ab', 'y': ['7']}
    """
    if depth > MAX_PATH_DEPTH or not isinstance(value, dict | list):
        return value
    if isinstance(value, list):
        return [_from_mongodb(item, depth + 1) for item in value]
    plain = {key: _from_mongodb(item, depth + 1) for key, item in value.items()}
    if len(plain) == 1 and (kind := next(iter(plain))).startswith(("$number", "$oid", "$date")):
        return EpochTime(MILLIS)(plain[kind]) if kind == "$date" else plain[kind]
    return plain
