"""Reads the schema that Kafka Connect's JSON converter puts beside each payload.

A message is then {"schema": ..., "payload": ...}. A logical type is a value that the schema says
is something else than it looks: a decimal written in base64, or a date as a count of days.
"""

from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from streameval.decode.fields import MAX_PATH_DEPTH, Path
from streameval.decode.schemas.logical_types import Converter, connect_converter

#: A value's logical types: its converter, or for a struct the fields that have any. {} has none.
ConnectTypes = Converter | dict[str, "ConnectTypes"]
#: A schema without any of these keys is that of a plain value, as most are.
_TELLING_KEYS = frozenset({"name", "items", "values", "keys", "fields"})


def types_of(schema: Any, depth: int = 0) -> ConnectTypes:
    """Find the logical types in a schema. Anything that is no schema has none."""
    if not isinstance(schema, dict) or _TELLING_KEYS.isdisjoint(schema) or depth > MAX_PATH_DEPTH:
        return {}
    if converter := connect_converter(schema.get("name"), schema.get("parameters")):
        return converter
    item_types = types_of(schema.get("items") or schema.get("values"), depth + 1)
    keys = schema.get("keys")
    if isinstance(keys, dict) and keys.get("type") != "string":
        return partial(_convert_pairs, item_types)
    if item_types:
        return partial(_convert_items, item_types)
    fields = {name: types_of(part, depth + 1) for name, part in _fields_of(schema).items()}
    return {name: types for name, types in fields.items() if types}


def converted(types: ConnectTypes, value: Any) -> Any:
    if callable(types):
        return types(value)
    if not (types and isinstance(value, dict)):
        return value
    return value | {key: converted(types[key], value[key]) for key in types if key in value}


def _convert_items(types: ConnectTypes, items: Any) -> Any:
    if isinstance(items, dict):
        return {key: converted(types, item) for key, item in items.items()}
    return [converted(types, item) for item in items] if isinstance(items, list) else items


def _convert_pairs(types: ConnectTypes, pairs: Any) -> Any:
    """Convert a map whose keys aren't text, which is written as a list of pairs."""
    if isinstance(pairs, list):
        with suppress(TypeError, ValueError):
            return {str(key): converted(types, value) for key, value in pairs}
    return pairs


def converter_along(types: ConnectTypes, path: Path) -> tuple[Path, Converter | None]:
    """Return the start of `path` whose value must be converted whole, and its converter."""
    for depth, key in enumerate(path):
        if callable(types):
            return path[:depth], types
        types = types.get(key, {})
    if callable(types):
        return path, types
    return path, partial(converted, types) if types else None


class NullDefault(NamedTuple):
    """What a converter may write in place of null, and the setting that makes it keep nulls."""

    value: Any
    setting: str


def null_default(schema: Any, path: Path) -> NullDefault | None:
    """Return the default of a column that may be null, which the JSON converter writes for null."""
    for key in path:
        schema = _fields_of(schema).get(key)
    if isinstance(schema, dict) and schema.get("optional") and schema.get("default") is not None:
        return NullDefault(schema["default"], "replace.null.with.default=false")
    return None


def _fields_of(schema: Any) -> dict[str, dict[str, Any]]:
    fields = schema.get("fields") if isinstance(schema, dict) else None
    return {
        part["field"]: part
        for part in (fields if isinstance(fields, list) else ())
        if isinstance(part, dict) and isinstance(part.get("field"), str)
    }
