"""Reads the schema that Kafka Connect's JSON converter puts beside each payload."""

from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from streameval.decode.fields import MAX_PATH_DEPTH, Path
from streameval.decode.schemas.logical_types import Converter, connect_converter


@dataclass(frozen=True)
class ConnectTypes:
    """The parts of a payload that have logical types, such as a decimal written in base64."""

    convert: Converter | None = None
    #: For a struct, this has the fields that contain a logical type at any depth.
    fields: dict[str, "ConnectTypes"] = field(default_factory=dict)

    @classmethod
    def of(cls, schema: Any, depth: int = 0) -> "ConnectTypes":
        """Find the logical types in a schema. Anything that is no schema has none."""
        if not isinstance(schema, dict) or depth > MAX_PATH_DEPTH:
            return AS_WRITTEN
        if convert := connect_converter(schema.get("name"), schema.get("parameters")):
            return cls(convert)
        inner = cls.of(schema.get("items") or schema.get("values"), depth + 1)
        keys = schema.get("keys")
        if isinstance(keys, dict) and keys.get("type") != "string":
            return cls(inner.read_pairs)
        if inner is not AS_WRITTEN:
            return cls(inner.read_each)
        fields = {name: cls.of(part, depth + 1) for name, part in _fields_of(schema).items()}
        fields = {name: part for name, part in fields.items() if part is not AS_WRITTEN}
        return cls(fields=fields) if fields else AS_WRITTEN

    def read(self, value: Any) -> Any:
        if self.convert:
            return self.convert(value)
        if not (self.fields and isinstance(value, dict)):
            return value
        return value | {
            key: types.read(value[key]) for key, types in self.fields.items() if key in value
        }

    def read_each(self, values: Any) -> Any:
        if isinstance(values, dict):
            return {key: self.read(value) for key, value in values.items()}
        return list(map(self.read, values)) if isinstance(values, list) else values

    def read_pairs(self, pairs: Any) -> Any:
        """Convert a map whose keys aren't text, which is written as a list of pairs."""
        if isinstance(pairs, list):
            with suppress(TypeError, ValueError):
                return {str(key): self.read(value) for key, value in pairs}
        return pairs

    def along(self, path: Path) -> tuple[Path, Converter | None]:
        """Return the prefix of `path` whose value must be converted whole, and its converter."""
        types = self
        for depth, step in enumerate(path):
            if types.convert:
                return path[:depth], types.convert
            types = types.fields.get(step, AS_WRITTEN)
        return path, types.read if types.fields else types.convert


AS_WRITTEN = ConnectTypes()


class NullDefault(NamedTuple):
    """What a converter may write in place of null, and the setting that makes it keep nulls."""

    value: Any
    setting: str


def null_default(schema: Any, path: Path) -> NullDefault | None:
    """Return the default of a column that may be null, which the JSON converter writes for null."""
    for step in path:
        schema = _fields_of(schema).get(step)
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
