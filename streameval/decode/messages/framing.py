"""How the bytes of a value or key are to be read: as JSON, or by a schema that they name."""

import shlex
import threading
import uuid
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from importlib.util import find_spec
from typing import Any, NamedTuple, Protocol

from streameval.decode.fields import Path
from streameval.decode.messages.json_text import parse_json
from streameval.decode.messages.lookups import Lookups
from streameval.decode.schemas.connect import StandIn
from streameval.errors import NotYetError, RejectError
from streameval.kafka.registry import Registry

#: Each run of protoc is a process, with the memory that that takes.
_ONE_COMPILER = threading.Lock()
#: By extra, the modules that it brings, each with its package.
_EXTRAS = {
    "avro": {"fastavro": "fastavro>=1.9"},
    "protobuf": {
        "grpc_tools": "grpcio-tools>=1.76",
        "google.type": "googleapis-common-protos>=1.70",
    },
}


class Schema(Protocol):
    """Of a binary format."""

    #: For the user.
    name: str

    def read(self, body: bytes) -> Any: ...

    def null_as(self, path: Path, is_change: bool) -> StandIn | None:
        """Return what Kafka Connect's converter may write at this path in place of null."""


class Frame(NamedTuple):
    """All messages that have this prefix and this header are read alike."""

    prefix: bytes = b""
    id_header: bytes | None = None
    #: None for JSON.
    schema: Schema | None = None

    def read(self, data: bytes) -> Any:
        body = data[len(self.prefix) :]
        return self.schema.read(body) if self.schema else parse_json(body)


_PLAIN = Frame()
#: From what follows a schema's id to the schema, and to how many of those bytes belong to the id.
_Choice = Callable[[bytes], tuple[Schema | None, int]]


def lacking_extra(extra: str) -> str | None:
    """What to tell the user, unless it is installed."""
    with suppress(ModuleNotFoundError):
        if all(map(find_spec, _EXTRAS[extra])):
            return None
    packages = shlex.join(_EXTRAS[extra].values())
    return f"{extra.title()} needs the extra `{extra}`: pip install {packages}"


class Framing:
    def __init__(
        self,
        registry: Registry | None = None,
        topic: str = "",
        unnamed: Schema | None = None,
        blocks: bool = True,
    ) -> None:
        """`unnamed` is the schema of values that name none, and are no JSON."""
        self._registry, self._topic, self.unnamed = registry, topic, unnamed
        self.lookups = Lookups(self._look_up, blocks)

    def is_framed(self, data: bytes, id_header: bytes | None) -> bool:
        # Neither JSON nor Protobuf starts with a zero byte. UTF-16 may, which is no JSON here.
        return bool(id_header) or (len(data) >= 5 and data[0] == 0)

    def frame(self, data: bytes, id_header: bytes | None, part: str = "value") -> Frame:
        """`id_header` is the record's `__value_schema_id` or `__key_schema_id`, if it has one."""
        if not self.is_framed(data, id_header):
            is_binary = self.unnamed and part == "value" and not _is_json(data)
            return Frame(schema=self.unnamed) if is_binary else _PLAIN
        if not self._registry:
            if id_header and data.lstrip()[:1] == b"{":
                return Frame(id_header=id_header)
            raise RejectError("malformed", "has a schema id; set --schema-registry URL to read it")
        named = id_header or data
        schema_id = named[: 17 if named[0] == 1 else 5]
        schema, more = self.lookups.get((_checked(schema_id), part))(named[len(schema_id) :])
        if id_header:
            return Frame(b"", id_header, schema)
        return Frame(data[: len(schema_id) + more], None, schema)

    def _look_up(self, schema_id: bytes, part: str) -> _Choice:
        assert self._registry
        body = schema_id[1:]
        path = f"guids/{uuid.UUID(bytes=body)}" if schema_id[0] else f"ids/{int.from_bytes(body)}"
        return _choice(self._registry, path, f"{self._topic}-{part}", self.unnamed)


def _is_json(data: bytes) -> bool:
    """No Protobuf message begins with a bracket, but many begin with a line feed."""
    if data[:1].isspace() and data.lstrip()[:1] in (b"{", b"["):
        with suppress(RejectError):
            return parse_json(data) is not None
    return data.startswith((b"{", b"[", b"\xef\xbb\xbf"))


def _checked(schema_id: bytes) -> bytes:
    if (schema_id[0], len(schema_id)) not in ((0, 5), (1, 17)):
        raise RejectError("malformed", "has a schema id header of an unknown form")
    # Ids are Java's int. A registry can't parse a larger one, and so never calls it unknown.
    if schema_id[0] == 0 and schema_id[1] >= 0x80:
        raise RejectError("malformed", "has a negative schema id")
    return schema_id


def _choice(registry: Registry, path: str, subject: str, preferred: Schema | None) -> _Choice:
    schema, references = registry.schema(path, subject)
    extra = (schema.schema_type or "avro").lower()
    if extra == "json":
        return lambda _: (None, 0)
    if extra not in _EXTRAS:
        raise RejectError("malformed", "has a schema that is not Avro, Protobuf or JSON Schema")
    if advice := lacking_extra(extra):
        raise NotYetError(f"{advice}, and start again")
    # Imported here, since they may not be installed.
    if extra == "avro":
        from streameval.decode.schemas.avro import AvroSchema

        avro = AvroSchema(schema.schema, [text for _, text in references])
        return lambda _: (avro, 0)
    from streameval.decode.schemas.protoc import InvalidProtoError, compiled

    try:
        with _ONE_COMPILER:
            return partial(compiled(schema.schema, dict(references)).indexed, preferred=preferred)
    except InvalidProtoError as error:
        raise RejectError("malformed", f"has an invalid Protobuf schema ({error})") from None
