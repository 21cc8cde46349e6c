"""Compiles the Protobuf schema that `--proto` and `--proto-message` name."""

from pathlib import Path

from streameval.config.files.text_file import read_text
from streameval.decode.messages.framing import Schema, lacking_extra
from streameval.errors import NotYetError, UsageError


def read_proto(file: str | None, message: str | None) -> Schema | None:
    if file is None:
        if message is not None:
            raise UsageError("--proto-message needs the file that has it; add --proto FILE")
        return None
    if advice := lacking_extra("protobuf"):
        raise UsageError(f"--proto: {advice}")
    from streameval.decode.schemas.protoc import InvalidProtoError, compiled

    path = Path(file)
    # An import's path begins at the root of its project, which is one of the folders above.
    folders = [folder for folder in path.absolute().parents if not {":", "="} & set(str(folder))]
    try:
        return compiled(read_text(path), {}, folders).named(message)
    except (InvalidProtoError, NotYetError) as error:
        raise UsageError(f"can't use --proto {file}: {error}") from None
