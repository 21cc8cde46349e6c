"""Parses an Avro schema into a tree of types, and decodes single values of it with fastavro."""

import io
import json
import uuid
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any, cast

import fastavro
from fastavro import _read_py
from fastavro.read import LOGICAL_READERS

from streameval.decode.fields import Path
from streameval.decode.schemas import logical_types
from streameval.decode.schemas.connect import NullDefault
from streameval.decode.schemas.logical_types import (
    MICROS,
    MILLIS,
    NANOS,
    Converter,
    EpochTime,
    local_time,
)
from streameval.errors import RejectError

#: This caps the zero-byte values in a record, or a few bytes could decode to billions of nulls.
MAX_EMPTY_VALUES = 100
_WIDTHS = {"null": 0, "boolean": 1, "float": 4, "double": 8}
#: Only these schema keys are kept. Avro defaults and aliases are not needed, and may be invalid.
_NEEDED = ("name", "namespace", "symbols", "size", "connect.default")
_UNITS = {"millis": MILLIS, "micros": MICROS, "nanos": NANOS}


def _uuid(value: Any) -> Any:
    with suppress(ValueError, TypeError, AttributeError):
        return str(uuid.UUID(bytes=value) if isinstance(value, bytes) else uuid.UUID(value))
    return value


_LOGICAL: dict[str, Converter] = {
    "date": logical_types.day,
    "uuid": _uuid,
    **{f"time-{name}": partial(logical_types.time_of_day, unit) for name, unit in _UNITS.items()},
    **{f"timestamp-{name}": EpochTime(unit) for name, unit in _UNITS.items()},
    **{f"local-timestamp-{name}": partial(local_time, unit) for name, unit in _UNITS.items()},
}


def _convert(value: Any, schema: Any, _reader_schema: Any) -> Any:
    return schema["convert"](value)


# fastavro's own logical types raise for a value out of range, so each is replaced by this one.
_OUR_LOGICAL_TYPE = "streameval"
for _kind in ("int", "long", "string", "bytes", "fixed", "record"):
    LOGICAL_READERS[f"{_kind}-{_OUR_LOGICAL_TYPE}"] = _convert


@dataclass(eq=False)
class AvroType:
    """One node of a schema, as the batch decoder walks it."""

    #: The kind is Avro's name for the type, or `union`.
    kind: str
    convert: Converter | None = None
    #: The size of a value in bytes, or None if it varies.
    width: int | None = None
    #: How many values that take no bytes, such as nulls, one value of this type always has.
    empty_values: int = 0
    fields: dict[str, "AvroType"] = field(default_factory=dict)
    #: A union's branches, or the one type of an array's or a map's items.
    inner: list["AvroType"] = field(default_factory=list)
    symbols: Sequence[str] = ()
    #: The SQL column's default, if Kafka Connect's converter wrote this schema.
    default: Any = None


class AvroSchema:
    """A writer's schema. `references` are the schemas that it imports, dependencies first."""

    name = "Avro"

    def __init__(self, text: str, references: Sequence[str]) -> None:
        self._named: dict[str, Any] = {}
        self._types: dict[str, AvroType] = {}
        #: A record that is named while its own fields are being parsed makes the schema recursive.
        self._unfinished: set[str] = set()
        self._is_recursive = False
        try:
            for reference in references:
                fastavro.parse_schema(_bare(json.loads(reference)), self._named)
            # fastavro keeps the names only with a record, and a topic's schema may be a union.
            fields = [{"name": "value", "type": _bare(json.loads(text))}]
            wrapper = {"type": "record", "name": "_Streameval", "fields": fields}
            self._parsed = parsed = cast(Any, fastavro.parse_schema(wrapper, self._named))
            self.root = self._type_of(parsed["fields"][0]["type"])
        except RejectError:
            raise
        except Exception as error:  # fastavro has no one type for a bad schema.
            detail = f"has an invalid Avro schema ({error!r:.100})"
            raise RejectError("malformed", detail) from None

    def read(self, body: bytes) -> Any:
        # The compiled reader has no limit on depth, so a long enough chain would crash the process.
        read: Any = (_read_py if self._is_recursive else fastavro).schemaless_reader
        stream = io.BytesIO(body)
        try:
            wrapper = read(stream, self._parsed, None, handle_unicode_errors="surrogateescape")
        except Exception as error:  # fastavro has no one type for bad data.
            detail = f"does not fit its Avro schema ({type(error).__name__})"
            raise RejectError("malformed", detail) from None
        if stream.tell() != len(body):
            raise RejectError("malformed", "is longer than its Avro schema says")
        return wrapper["value"]

    def null_default(self, path: Path, is_change: bool) -> NullDefault | None:
        """Return the column's default, which Connect's converter writes in place of null."""
        branches = self.root.inner or [self.root]
        for key in path:
            types = [branch.fields[key] for branch in branches if key in branch.fields]
            branches = [branch for kind in types for branch in kind.inner or [kind]]
        defaults = [branch.default for branch in branches if branch.default is not None]
        if defaults and any(branch.kind == "null" for branch in branches):
            return NullDefault(defaults[0], "ignore.default.for.nullables=true")
        return None

    def _type_of(self, schema: Any) -> AvroType:
        if isinstance(schema, list):
            return AvroType("union", inner=list(map(self._type_of, schema)))
        if isinstance(schema, str):
            self._is_recursive |= schema in self._unfinished
            if schema in self._types:
                return self._types[schema]
            schema = self._named.get(schema, {"type": schema})
        kind = schema["type"]
        node = AvroType(kind, schema.get("convert"), symbols=schema.get("symbols", ()))
        node.default = schema.get("connect.default")
        node.width = schema["size"] if kind == "fixed" else _WIDTHS.get(kind)
        if node.width is not None and (type(node.width) is not int or not 0 <= node.width < 2**31):
            raise ValueError("a size is no whole number")
        node.empty_values = int(node.width == 0)
        if kind == "record":
            self._add_fields(node, schema)
        elif kind in ("array", "map"):
            node.inner = [self._type_of(schema["items" if kind == "array" else "values"])]
            if kind == "array" and node.inner[0].width == 0:
                detail = "has an Avro array of empty items, which is not read"
                raise RejectError("malformed", detail)
        return node

    def _add_fields(self, record: AvroType, schema: dict[str, Any]) -> None:
        self._types[schema["name"]] = record
        self._unfinished.add(schema["name"])
        record.fields = {part["name"]: self._type_of(part["type"]) for part in schema["fields"]}
        self._unfinished.remove(schema["name"])
        if len(record.fields) < len(schema["fields"]):
            raise ValueError("a record has a field twice")
        widths = [part.width for part in record.fields.values()]
        record.width = None if None in widths else sum(filter(None, widths))
        record.empty_values = sum(part.empty_values for part in record.fields.values())
        record.empty_values += record.width == 0
        if record.empty_values > MAX_EMPTY_VALUES:
            detail = f"has an Avro record with over {MAX_EMPTY_VALUES} values that are always empty"
            raise RejectError("too_large", detail)


def _bare(schema: Any) -> Any:
    """Strip a schema to what it takes to read a value, and add each logical type's converter."""
    if isinstance(schema, list):
        return list(map(_bare, schema))
    if not isinstance(schema, dict):
        return schema
    kind = schema["type"]
    if not isinstance(kind, str):
        return _bare(kind)
    bare = {key: schema[key] for key in _NEEDED if key in schema}
    bare["type"] = kind = "record" if kind == "error" else kind
    if kind == "record":
        bare["fields"] = [
            {"name": part["name"], "type": _bare(part["type"])} for part in schema["fields"]
        ]
    bare |= {key: _bare(schema[key]) for key in ("items", "values") if key in schema}
    if f"{kind}-{_OUR_LOGICAL_TYPE}" in LOGICAL_READERS and (convert := _converter_of(schema)):
        bare |= {"logicalType": _OUR_LOGICAL_TYPE, "convert": convert}
    return kind if len(bare) == 1 else bare


def _converter_of(schema: dict[str, Any]) -> Converter | None:
    """Return a type's converter. Connect gives Debezium's types only a name, no logical type."""
    logical, scale = str(schema.get("logicalType")), schema.get("scale", 0)
    if logical == "decimal" and schema["type"] in ("bytes", "fixed") and type(scale) is int:
        return partial(logical_types.decimal, scale)
    name, parameters = schema.get("connect.name"), schema.get("connect.parameters")
    return _LOGICAL.get(logical) or logical_types.connect_converter(name, parameters)
