"""Compiles the text of a .proto file with protoc, Protobuf's compiler."""

import base64
import copy
import re
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from importlib.resources import files
from pathlib import Path
from typing import Any

from google.protobuf.descriptor_pb2 import FileDescriptorProto, FileDescriptorSet
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message import DecodeError
from google.type import date_pb2

from streameval.decode.schemas.protobuf import ProtoFile
from streameval.errors import NotYetError, quote

_SECONDS = 10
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


class InvalidProtoError(Exception):
    """A schema doesn't compile. The text says why, with a line's number where there is one."""


def compiled(text: str, imports: Mapping[str, str], folders: Sequence[Path] = ()) -> ProtoFile:
    """Compile a text or a base64 descriptor, whose imports are in `imports` or in `folders`."""
    try:
        with tempfile.TemporaryDirectory() as folder:
            found = _run(Path(folder), {**imports, _MAIN: text}, folders)
    except subprocess.TimeoutExpired:
        raise NotYetError(f"protoc took over {_SECONDS} s for a schema; it is retried") from None
    except OSError as error:
        raise NotYetError(
            f"can't compile a Protobuf schema ({error.strerror}); "
            "it needs a temporary folder that can be written to, so check TMPDIR"
        ) from None
    declared, pool = copy.deepcopy(found.file[-1]), DescriptorPool()
    if not _as_descriptor(text):
        _drop_implied_entries(declared.message_type)
    for file in found.file:
        _restore_entries(file.message_type)
    try:
        descriptors = [pool.AddSerializedFile(file.SerializeToString()) for file in found.file]
    except TypeError as error:
        raise InvalidProtoError(str(error)[:200]) from None
    return ProtoFile(descriptors[-1], [found.file[-1], declared])


def _run(folder: Path, sources: Mapping[str, str], folders: Sequence[Path]) -> FileDescriptorSet:
    """Run protoc in a separate process, since it prints its errors, and may crash."""
    given, texts = FileDescriptorSet(), folder / "texts"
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
    places = ["texts", *folders, *(f"{name}={path}" for name, path in _KNOWN.items())]
    options = [f"--proto_path={place}" for place in places]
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


def _drop_implied_entries(messages: Any) -> None:
    """Drop the message that protoc adds for each map, which some serializers don't count."""
    for place in reversed(range(len(messages))):
        _drop_implied_entries(messages[place].nested_type)
        if messages[place].options.map_entry:
            del messages[place]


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
