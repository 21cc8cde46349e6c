"""Recognises the wire format of a Kafka value or key: JSON, or a schema from the registry.

In the Confluent wire format, a schema id is the byte 0 and a 4-byte number, or the byte 1 and a
16-byte GUID. It comes before the body or in a header. A frame is that id with its schema.
"""

import re
import shlex
import threading
import uuid
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import partial
from importlib.util import find_spec
from typing import Any, NamedTuple, Protocol

from streameval.decode.fields import Path
from streameval.decode.messages.json_text import parse_json
from streameval.decode.messages.lookups import SchemaCache
from streameval.decode.schemas.connect import NullDefault
from streameval.errors import NotYetError, RejectError
from streameval.kafka.registry import Registry

ID_HEADER = "__value_schema_id"
#: Only one protoc runs at a time, since each is a process with its own memory.
_ONE_COMPILER = threading.Lock()
#: For each pip extra, the modules that it must provide, and the requirement that installs each.
_EXTRAS = {
    "avro": {"fastavro": "fastavro>=1.9"},
    "protobuf": {
        "grpc_tools": "grpcio-tools>=1.76",
        "google.type": "googleapis-common-protos>=1.70",
    },
}
_USE_CONFLUENTS = "have the producer use a Confluent-compatible serializer, or send JSON"
#: Apicurio's Confluent API expects content ids, but its version 2 serializer writes global ids.
_AS_CONFLUENT = "apicurio.registry.as-confluent=true and apicurio.registry.use-id=contentId"
#: These formats are not read. Each is known by how a value begins, and has its advice.
_UNSUPPORTED = {
    rb"\x03[\x00\x05].{16}": f"has the header of AWS Glue's schema registry; {_USE_CONFLUENTS}",
    rb"\x00{5}.{4}": f"has Apicurio's 8-byte schema id; set the producer's {_AS_CONFLUENT}",
    rb"Obj\x01": f"is a whole Avro file; {_USE_CONFLUENTS}",
    rb"\xc3\x01.{8}": f"is in Avro's single-object encoding; {_USE_CONFLUENTS}",
    rb"\x1f\x8b\x08": "is gzipped; send it as it is, with the producer's compression.type=gzip",
}
_APICURIO_HEADERS = ("apicurio.value.globalId", "apicurio.value.contentId")
_IN_HEADERS = (
    "has its schema's id in Apicurio's own headers; "
    f"set the producer's apicurio.registry.headers.enabled=false, {_AS_CONFLUENT}"
)
_NO_SCHEMA = (
    "is binary, and names no schema. If it is Protobuf, give its schema with --proto FILE and "
    "--proto-message NAME; Avro needs a registry's serializer"
)
_CONTROL = re.compile(rb"[\x00-\x08\x0e-\x1f]")
_TEXT = re.compile(rb"\s*[\[{]|\xff\xfe|\xfe\xff|\xef\xbb\xbf|\x00")


class Schema(Protocol):
    """The schema of a binary format, which decodes one value at a time."""

    name: str

    def read(self, body: bytes) -> Any: ...

    def null_default(self, path: Path, is_change: bool) -> NullDefault | None:
        """Return what Kafka Connect's converter may write at this path in place of null."""


class Frame(NamedTuple):
    """What names a message's schema, and that schema. Messages with equal frames are read alike."""

    prefix: bytes = b""
    id_header: bytes | None = None
    #: JSON has no schema.
    schema: Schema | None = None

    def read(self, data: bytes) -> Any:
        body = data[len(self.prefix) :]
        return self.schema.read(body) if self.schema else parse_json(body)


_PLAIN = Frame()
#: Given the bytes after a schema id, this returns the schema, and how many of those bytes are
#: Protobuf message indexes, which choose a type in the .proto file.
_SchemaChooser = Callable[[bytes], tuple[Schema | None, int]]


def lacking_extra(extra: str) -> str | None:
    """Return what to tell the user if an extra is not installed."""
    with suppress(ModuleNotFoundError):
        if all(map(find_spec, _EXTRAS[extra])):
            return None
    packages = shlex.join(_EXTRAS[extra].values())
    return f"{extra.title()} needs the extra `{extra}`: pip install {packages}"


class Framing:
    """Finds the frame of each message of a topic.

    `unnamed` is the schema of binary values that have no schema id, as given by --proto.
    """

    def __init__(
        self,
        registry: Registry | None = None,
        topic: str = "",
        unnamed: Schema | None = None,
        blocks: bool = True,
    ) -> None:
        self.registry, self._topic, self.unnamed = registry, topic, unnamed
        self.lookups = SchemaCache(self._look_up, blocks)

    def is_framed(self, data: bytes, id_header: bytes | None) -> bool:
        # Neither JSON nor Protobuf starts with a zero byte. UTF-16 may, which is no JSON here.
        return bool(id_header) or (len(data) >= 5 and data[0] == 0)

    def frame(self, data: bytes, id_header: bytes | None, part: str = "value") -> Frame:
        """Return the frame of a value or key, given the header with its schema id, if any."""
        if not self.is_framed(data, id_header):
            is_binary = self.unnamed and part == "value" and not _is_json(data)
            return Frame(schema=self.unnamed) if is_binary else _PLAIN
        if not self.registry:
            if id_header and data.lstrip()[:1] == b"{":
                return Frame(id_header=id_header)
            raise RejectError("malformed", "has a schema id; set --schema-registry URL to read it")
        named = id_header or data
        schema_id = named[: 17 if named[0] == 1 else 5]
        if (schema_id[0], len(schema_id)) not in ((0, 5), (1, 17)):
            raise RejectError("malformed", "has a schema id header of an unknown form")
        # Ids are Java's int. A registry can't parse a larger one, and so never calls it unknown.
        if schema_id[0] == 0 and schema_id[1] >= 0x80:
            raise RejectError("malformed", "has a negative schema id")
        schema, more = self.lookups.get((schema_id, part))(named[len(schema_id) :])
        if id_header:
            return Frame(b"", id_header, schema)
        return Frame(data[: len(schema_id) + more], None, schema)

    def explain_unreadable(self, value: bytes, headers: Collection[str]) -> str | None:
        """Return the rest of a sentence about a message, if its unsupported format is known."""
        if any(name in headers for name in _APICURIO_HEADERS):
            return _IN_HEADERS
        for start, text in _UNSUPPORTED.items():
            if re.match(start, value, re.DOTALL):
                return text
        is_binary = _CONTROL.search(value, 0, 256) and not _TEXT.match(value)
        return _NO_SCHEMA if is_binary and not self.unnamed else None

    def _look_up(self, schema_id: bytes, part: str) -> _SchemaChooser:
        assert self.registry
        body = schema_id[1:]
        path = f"guids/{uuid.UUID(bytes=body)}" if schema_id[0] else f"ids/{int.from_bytes(body)}"
        schema, references = self.registry.schema(path, f"{self._topic}-{part}")
        extra = (schema.schema_type or "avro").lower()
        if extra == "json":
            return lambda _: (None, 0)
        if extra not in _EXTRAS:
            raise RejectError("malformed", "has a schema that is not Avro, Protobuf or JSON Schema")
        if advice := lacking_extra(extra):
            raise NotYetError(f"{advice}, and start again")
        # These are imported here, since their packages may not be installed.
        if extra == "avro":
            from streameval.decode.schemas.avro import AvroSchema

            avro = AvroSchema(schema.schema, [text for _, text in references])
            return lambda _: (avro, 0)
        from streameval.decode.schemas.protoc import InvalidProtoError, compiled

        try:
            with _ONE_COMPILER:
                return partial(compiled(schema.schema, dict(references)).indexed, self.unnamed)
        except InvalidProtoError as error:
            raise RejectError("malformed", f"has an invalid Protobuf schema ({error})") from None


def _is_json(data: bytes) -> bool:
    """Tell JSON from Protobuf, which never begins with a bracket, but often with a line feed."""
    if data[:1].isspace() and data.lstrip()[:1] in (b"{", b"["):
        with suppress(RejectError):
            return parse_json(data) is not None
    return data.startswith((b"{", b"[", b"\xef\xbb\xbf"))
