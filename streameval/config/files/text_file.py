"""Reads a settings file of any kind as UTF-8 text, up to a limit."""

from pathlib import Path

from streameval.errors import UsageError

MAX_CHARACTERS = 4 << 20


def read_text(path: Path, limit: int = MAX_CHARACTERS) -> str:
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(limit + 1)
    except OSError as error:
        raise UsageError(f"can't read {path}: {error.strerror}") from None
    except UnicodeError:
        text = "\0"
    if "\0" in text:  # UTF-16 without a byte order mark passes as UTF-8 with many zeros.
        raise UsageError(f"{path} is not UTF-8 text; save it as UTF-8")
    if len(text) > limit:
        raise UsageError(f"{path} is over the limit of {limit >> 20} MiB; is it the right file?")
    return text
