"""Compiles the text of a .proto file with protoc, and finds the message types in it.

For each map field, protoc adds a nested message type for the map's entries. Some serializers count
these entry types when they number a file's types, and some don't.
"""

import base64
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any

from google.protobuf.descriptor_pb2 import FileDescriptorProto, FileDescriptorSet
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message import DecodeError
from google.type import date_pb2

from streameval.decode.schemas.protobuf import ProtoMessage, from_zigzag, read_varint
from streameval.errors import NotYetError, RejectError, UsageError, quote

#: protoc is stopped after this long.
_SECONDS = 10
_MAX_NESTING = 32
_MAIN = "streameval-schema.proto"
#: A registry chooses these names, and each becomes a file in a temporary folder.
_SAFE_NAME = re.compile(r"(?:[\w+@-][\w.+@-]{0,99}/){0,16}[\w+@-][\w.+@-]{0,99}")
#: Confluent's registry may write a map as a nested message with `option map_entry`, which protoc
#: refuses. So the option is swapped for `_MARK` before compiling, and put back afterwards.
_MAP_ENTRY = re.compile(r"\boption\s+map_entry\s*=\s*true\s*;")
_MARK_NAME = "streameval_map_entry"
_MARK = f'reserved "{_MARK_NAME}";'
#: Connect's converter uses these options without importing their file.
_CONFLUENTS_OPTION = re.compile(r"\(\s*\.?(confluent\.\w+_meta)\s*\)")
_META = "confluent/meta.proto"
#: Schemas import these without naming them as references. protoc itself adds google/protobuf.
_KNOWN = {
    "google/type": Path(date_pb2.__file__).parent,
    "confluent": files("streameval.decode.schemas") / "confluent",
}
#: A type's message indexes: (1, 0) is the first type nested in the file's second message.
_Indexes = tuple[int, ...]


class InvalidProtoError(Exception):
    """A schema doesn't compile. The text says why, with a line's number where there is one."""


class ProtoFile:
    """A compiled .proto file, in which a message type is found by its indexes or its name.

    Each of the `numberings` maps indexes to full names. The first counts protoc's entry types.
    """

    def __init__(self, pool: DescriptorPool, numberings: Sequence[dict[_Indexes, str]]) -> None:
        self._numberings = numberings
        # Batch decoders are matched to messages by schema object, so each name must give only one.
        self._by_name = cache(lambda name: ProtoMessage(pool.FindMessageTypeByName(name)))

    def indexed(self, preferred: Any, body: bytes) -> tuple[ProtoMessage, int]:
        """Return the type named by the indexes that begin `body`, and their length in bytes.

        The Confluent wire format has a count and then the indexes, or just 0 for the first type.
        If the two numberings disagree, `preferred`, the type from --proto-message, decides.
        """
        names: set[str] = set()
        with suppress(IndexError):
            count, at = read_varint(body, 0)
            if 0 <= from_zigzag(count) <= _MAX_NESTING:
                indexes = []
                for _ in range(from_zigzag(count)):
                    index, at = read_varint(body, at)
                    indexes.append(from_zigzag(index))
                key = tuple(indexes or [0])
                names = {numbering[key] for numbering in self._numberings if key in numbering}
        if not names:
            raise RejectError("malformed", "names no message of its Protobuf schema")
        types = list(map(self._by_name, sorted(names)))
        for message in types:
            if len(types) == 1 or (preferred and preferred.name == message.name):
                return message, at
        raise RejectError(
            "malformed",
            f"is a {types[0].name} or a {types[1].name}, since serializers number the messages "
            "after a map in two ways; say which with --proto FILE and --proto-message NAME",
        )

    def named(self, name: str | None) -> ProtoMessage:
        """Find a type by name, with or without its package. A file with only one needs no name."""
        numbering, wanted = self._numberings[0], (name or "").lstrip(".")
        names = [numbering[indexes] for indexes in sorted(numbering, key=len)]
        matches = [wanted] if wanted in names else [n for n in names if n.endswith(f".{wanted}")]
        if not name and (1,) not in numbering:  # There is no second type at the top level.
            matches = names[:1]
        if not names:
            raise UsageError("the file of --proto has no message; name the one with the events")
        if len(matches) != 1:
            asked = f"--proto-message {quote(name)}: choose" if name else "set --proto-message to"
            raise UsageError(f"{asked} one of {', '.join((matches or names)[:20])}")
        return self._by_name(matches[0])


def _numbered(messages: Any, scope: str, counts_entries: bool) -> Iterator[tuple[_Indexes, str]]:
    """Yield the indexes and the full name of each message that can be sent, at any depth."""
    counted = [message for message in messages if counts_entries or not message.options.map_entry]
    for index, message in enumerate(counted):
        if not (message.options.map_entry or _MARK_NAME in message.reserved_name):
            name = f"{scope}.{message.name}".lstrip(".")
            yield (index,), name
            for inner, inner_name in _numbered(message.nested_type, name, counts_entries):
                yield (index, *inner), inner_name


def compiled(text: str, imports: Mapping[str, str], folders: Sequence[Path] = ()) -> ProtoFile:
    """Compile a text or a base64 descriptor, whose imports are in `imports` or in `folders`."""
    try:
        with tempfile.TemporaryDirectory() as folder:
            output = _run(Path(folder), {**imports, _MAIN: text}, folders)
    except subprocess.TimeoutExpired:
        raise NotYetError(f"protoc took over {_SECONDS} s for a schema; it is retried") from None
    except OSError as error:
        raise NotYetError(
            f"can't compile a Protobuf schema ({error.strerror}); "
            "it needs a temporary folder that can be written to, so check TMPDIR"
        ) from None
    main, pool = output.file[-1], DescriptorPool()
    # A descriptor has its entry types written out, so all serializers count them.
    ways = [True] if _as_descriptor(text) else [True, False]
    numberings = [dict(_numbered(main.message_type, main.package, way)) for way in ways]
    try:
        for file in output.file:
            _restore_entries(file.message_type)
            pool.AddSerializedFile(file.SerializeToString())
    except TypeError as error:
        raise InvalidProtoError(str(error)[:200]) from None
    return ProtoFile(pool, numberings)


def _run(folder: Path, sources: Mapping[str, str], folders: Sequence[Path]) -> FileDescriptorSet:
    """Run protoc in a separate process, since it prints its errors, and may crash."""
    given = FileDescriptorSet()  # This has the sources that are descriptors rather than text.
    texts = folder / "texts"
    texts.mkdir()
    for name, text in sources.items():
        if not _SAFE_NAME.fullmatch(name) or any(key.startswith(f"{name}/") for key in sources):
            raise InvalidProtoError(f"it imports {quote(name)}, which is no plain path")
        if descriptor := _as_descriptor(text):
            descriptor.name = name
            given.file.append(descriptor)
        else:
            (texts / name).parent.mkdir(parents=True, exist_ok=True)
            (texts / name).write_text(_compilable(text), "utf-8", "replace")
    roots = ["texts", *folders, *(f"{name}={path}" for name, path in _KNOWN.items())]
    options = [f"--proto_path={root}" for root in roots]
    if given.file:
        (folder / "given").write_bytes(given.SerializeToString())
        options.append("--descriptor_set_in=given")
    options += ["--include_imports", "--descriptor_set_out=found", _MAIN]
    command = [sys.executable, "-P", "-m", "grpc_tools.protoc", *options]
    done = subprocess.run(command, cwd=folder, capture_output=True, timeout=_SECONDS)
    if done.returncode:
        raise InvalidProtoError(_first_error(done.stderr.decode(errors="replace")))
    return FileDescriptorSet.FromString((folder / "found").read_bytes())


def _compilable(text: str) -> str:
    """Turn a schema as Confluent's registry has it into one that protoc accepts."""
    # Without the dot, protoc would look for the option inside a package such as io.confluent.
    text, options = _CONFLUENTS_OPTION.subn(r"(.\1)", _MAP_ENTRY.sub(_MARK, text))
    return f'{text}\nimport "{_META}";' if options and _META not in text else text


def _restore_entries(messages: Any) -> None:
    for message in messages:
        _restore_entries(message.nested_type)
        if _MARK_NAME in message.reserved_name:
            message.options.map_entry = True


def _as_descriptor(text: str) -> FileDescriptorProto | None:
    """Parse a schema that is a descriptor in base64, as some registries give it back."""
    with suppress(ValueError, DecodeError):
        return FileDescriptorProto.FromString(base64.b64decode(text.strip(), validate=True))
    return None


def _first_error(output: str) -> str:
    lines = (line for line in output.splitlines() if "warning" not in line.lower())
    line = next(lines, "the compiler gave up").removeprefix("texts/")
    return re.sub(rf"^{_MAIN}:(\d+):\d+", r"line \1", line)[:200]
