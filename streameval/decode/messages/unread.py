"""What a value is that can't be read, and what to do about it."""

import re
from collections.abc import Collection

_USE_CONFLUENTS = "have the producer use a Confluent-compatible serializer, or send JSON"
#: The registry's Confluent API takes an id for a content id, and version 2 writes global ids.
_AS_CONFLUENT = "apicurio.registry.as-confluent=true and apicurio.registry.use-id=contentId"
#: By how a value begins.
_KNOWN = {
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


def diagnosis(value: bytes, headers: Collection[str], has_schema: bool) -> str | None:
    """The rest of a sentence about a message, if it is of a format that is known."""
    if any(name in headers for name in _APICURIO_HEADERS):
        return _IN_HEADERS
    for start, text in _KNOWN.items():
        if re.match(start, value, re.DOTALL):
            return text
    is_binary = _CONTROL.search(value, 0, 256) and not _TEXT.match(value)
    return _NO_SCHEMA if is_binary and not has_schema else None
