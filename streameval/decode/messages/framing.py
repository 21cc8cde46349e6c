"""Recognises the wire format of a Kafka value or key, and parses it: JSON, Avro or Protobuf.

In the Confluent wire format, a schema id is the byte 0 and a 4-byte number, or the byte 1 and a
16-byte GUID. It comes before the body or in a header, and the schema registry has its schema.
"""

import re
import shlex
import threading
import uuid
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from importlib.util import find_spec
from typing import Any, NamedTuple, Protocol

from streameval.decode.fields import Path
from streameval.decode.messages import envelopes, kserve
from streameval.decode.messages.envelopes import Envelope, envelope_of
from streameval.decode.messages.json_text import parse_json
from streameval.decode.messages.lookups import SchemaCache
from streameval.decode.schemas.connect import NullDefault
from streameval.errors import NotYetError, RejectError
from streameval.kafka.records import Headers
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
#: A value is binary if it has a control character, and doesn't begin as JSON or UTF-16 text does.
_CONTROL = re.compile(rb"[\x00-\x08\x0e-\x1f]")
_TEXT = re.compile(rb"\s*[\[{]|\xff\xfe|\xfe\xff|\xef\xbb\xbf|\x00")


class Schema(Protocol):
    """The schema of a binary format, which decodes one value at a time."""

    name: str

    def read(self, body: bytes) -> Any: ...

    def null_default(self, path: Path, is_change: bool) -> NullDefault | None:
        """Return what Kafka Connect's converter may write at this path in place of null."""


class WireFormat(NamedTuple):
    """A message's schema, and the prefix or header that names it. JSON has no schema."""

    prefix: bytes = b""
    id_header: bytes | None = None
    schema: Schema | None = None

    @property
    def is_protobuf(self) -> bool:
        return hasattr(self.schema, "descriptor")

    def read(self, data: bytes) -> Any:
        body = data[len(self.prefix) :]
        return self.schema.read(body) if self.schema else parse_json(body)


class ParsedMessage(NamedTuple):
    """A message's value at each stage, from its bytes to its data."""

    value: bytes
    wire_format: WireFormat
    #: This is what the bytes decode to. It `is_wrapped` if it is Connect's schema and payload.
    outer: Any
    is_wrapped: bool
    #: This is the payload with any second encoding undone, and with its logical types converted.
    data: Any

    @property
    def payload(self) -> Any:
        return self.outer["payload"] if self.is_wrapped else self.outer

    def describe(self) -> str:
        """Name the format in words, such as "Avro with Debezium"."""
        schema, data = self.wire_format.schema, self.data
        name = schema.name if schema else "JSON Schema" if self.wire_format.prefix else "JSON"
        is_change = isinstance(data, dict) and envelope_of(data) is not Envelope.NONE
        name += " with Connect's wrapper" if self.is_wrapped else ""
        name += " with KServe" if kserve.in_value(data) else ""
        return f"{name} with Debezium" if is_change else name


_PLAIN_JSON = WireFormat()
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
    """Parses the values and keys of one topic, each by its own wire format.

    `unnamed` is the schema of binary values that have no schema id, as given by --proto. `blocks`
    says whether to wait for the registry, rather than raise an error that asks to be called again.
    """

    def __init__(
        self,
        registry: Registry | None = None,
        topic: str = "",
        unnamed: Schema | None = None,
        blocks: bool = True,
    ) -> None:
        self.registry, self._topic, self.unnamed = registry, topic, unnamed
        self.schemas = SchemaCache(self._look_up, blocks)

    def parse(self, value: bytes, headers: Headers) -> ParsedMessage:
        id_header = headers.get(ID_HEADER)
        try:
            wire_format = self._wire_format(value, id_header, "value")
            data = outer = wire_format.read(value)
        except RejectError as error:
            detail = None if id_header else self._unsupported_format(value, headers)
            raise RejectError(error.reason, detail or error.detail) from None
        if isinstance(outer, str) and outer.lstrip().startswith(("{", "[")):
            data = parse_json(outer.encode(errors="surrogatepass"))  # It was encoded twice.
        data = envelopes.decode_capture(envelopes.unwrap_connect(data))
        return ParsedMessage(value, wire_format, outer, envelopes.is_wrapper(outer), data)

    def parse_key(self, key: bytes, headers: Headers, otherwise: bytes) -> Any:
        """Parse a key that is JSON or has a schema id. For any other, return `otherwise`."""
        id_header = headers.get("__key_schema_id")
        if key[:1] in b'{["' or id_header or _has_schema_id(key):
            with suppress(RejectError):
                return envelopes.unwrap_connect(self._wire_format(key, id_header, "key").read(key))
        return otherwise

    def _wire_format(self, data: bytes, id_header: bytes | None, part: str) -> WireFormat:
        """Find the wire format of a message's `part`, which is "key" or "value"."""
        if not (id_header or _has_schema_id(data)):
            is_binary = self.unnamed and part == "value" and not _is_json(data)
            return WireFormat(schema=self.unnamed) if is_binary else _PLAIN_JSON
        if not self.registry:
            if id_header and data.lstrip()[:1] == b"{":
                return WireFormat(id_header=id_header)
            raise RejectError("malformed", "has a schema id; set --schema-registry URL to read it")
        source = id_header or data
        schema_id = source[: 17 if source[0] == 1 else 5]
        if (schema_id[0], len(schema_id)) not in ((0, 5), (1, 17)):
            raise RejectError("malformed", "has a schema id header of an unknown form")
        # Ids are Java's int. A registry can't parse a larger one, and so never calls it unknown.
        if schema_id[0] == 0 and schema_id[1] >= 0x80:
            raise RejectError("malformed", "has a negative schema id")
        choose_schema = self.schemas.get((schema_id, part))
        schema, index_bytes = choose_schema(source[len(schema_id) :])
        prefix = b"" if id_header else data[: len(schema_id) + index_bytes]
        return WireFormat(prefix, id_header or None, schema)

    def _unsupported_format(self, value: bytes, headers: Headers) -> str | None:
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


def _has_schema_id(data: bytes) -> bool:
    """Neither JSON nor Protobuf starts with a zero byte. UTF-16 may, but that isn't read."""
    return len(data) >= 5 and data[0] == 0


def _is_json(data: bytes) -> bool:
    """Tell JSON from Protobuf, which never begins with a bracket, but often with a line feed."""
    if data[:1].isspace() and data.lstrip()[:1] in (b"{", b"["):
        with suppress(RejectError):
            return parse_json(data) is not None
    return data.startswith((b"{", b"[", b"\xef\xbb\xbf"))
