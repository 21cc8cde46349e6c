"""The schema that Kafka Connect's JSON converter puts beside each payload."""

from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from streameval.decode.fields import MAX_PATH_DEPTH, Path
from streameval.decode.schemas.meanings import Meaning, connect_meaning


@dataclass(frozen=True)
class ConnectTypes:
    """The parts of a payload that don't mean what they look like in JSON."""

    meaning: Meaning | None = None
    #: Of a struct, those of its fields that have such parts.
    fields: dict[str, "ConnectTypes"] = field(default_factory=dict)

    @classmethod
    def of(cls, schema: Any, depth: int = 0) -> "ConnectTypes":
        """Anything that is no schema says nothing."""
        if not isinstance(schema, dict) or depth > MAX_PATH_DEPTH:
            return AS_WRITTEN
        if meaning := connect_meaning(schema.get("name"), schema.get("parameters")):
            return cls(meaning)
        inner = cls.of(schema.get("items") or schema.get("values"), depth + 1)
        keys = schema.get("keys")
        if isinstance(keys, dict) and keys.get("type") != "string":
            return cls(inner.read_pairs)
        if inner is not AS_WRITTEN:
            return cls(inner.read_each)
        fields = {name: cls.of(own, depth + 1) for name, own in _fields_of(schema).items()}
        fields = {name: own for name, own in fields.items() if own is not AS_WRITTEN}
        return cls(fields=fields) if fields else AS_WRITTEN

    def read(self, value: Any) -> Any:
        if self.meaning:
            return self.meaning(value)
        if not (self.fields and isinstance(value, dict)):
            return value
        return value | {
            name: own.read(value[name]) for name, own in self.fields.items() if name in value
        }

    def read_each(self, values: Any) -> Any:
        if isinstance(values, dict):
            return {key: self.read(own) for key, own in values.items()}
        return list(map(self.read, values)) if isinstance(values, list) else values

    def read_pairs(self, pairs: Any) -> Any:
        """A map whose keys aren't text is written as a list of pairs."""
        if isinstance(pairs, list):
            with suppress(TypeError, ValueError):
                return {str(key): self.read(value) for key, value in pairs}
        return pairs

    def along(self, path: Path) -> tuple[Path, Meaning | None]:
        """The start of a path at which a value must be read whole, and how."""
        types = self
        for depth, step in enumerate(path):
            if types.meaning:
                return path[:depth], types.meaning
            types = types.fields.get(step, AS_WRITTEN)
        return path, types.read if types.fields else types.meaning


AS_WRITTEN = ConnectTypes()


class StandIn(NamedTuple):
    """What a converter may write in place of null, and the setting that makes it keep nulls."""

    value: Any
    setting: str


def null_as(schema: Any, path: Path) -> StandIn | None:
    """Return the default of a column that may be null, which the JSON converter writes for null."""
    for step in path:
        schema = _fields_of(schema).get(step)
    if isinstance(schema, dict) and schema.get("optional") and schema.get("default") is not None:
        return StandIn(schema["default"], "replace.null.with.default=false")
    return None


def _fields_of(schema: Any) -> dict[str, dict[str, Any]]:
    fields = schema.get("fields") if isinstance(schema, dict) else None
    return {
        own["field"]: own
        for own in (fields if isinstance(fields, list) else ())
        if isinstance(own, dict) and isinstance(own.get("field"), str)
    }
