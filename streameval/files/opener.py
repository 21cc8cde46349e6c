"""Opening a file or standard input, gzipped or not, and reading it as bytes or blocks of text."""

import errno
import gzip
import io
import json
import shutil
import sys
import tempfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from pathlib import Path
from typing import IO, Any, NamedTuple

from streameval.decode.messages.message_decoder import MAX_MESSAGE_BYTES
from streameval.errors import UsageError, encodable
from streameval.events.raw import InvalidEvent, Unit

STANDARD_INPUT = "-"
#: The first bytes of a zip file (.xlsx, .ods) and of an OLE file (.xls).
WORKBOOK_MARKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_BUFFER = 1 << 16
#: Text is read in blocks of as many characters as a line may have, so only the line that crosses
#: the end of a block can be too long.
BLOCK = MAX_LINE = MAX_MESSAGE_BYTES
TOO_LARGE = InvalidEvent("too_large", Unit.ROW, "is over the limit of 1 MiB")


class OpenFile(NamedTuple):
    """An input file that is open for reading, with what tells its format."""

    stream: IO[bytes]
    #: The file's first bytes, after any decompression.
    head: bytes
    #: The file name's extension, in lower case and without `.gz`.
    suffix: str
    #: The same file for random access, or None if it is gzipped.
    seekable: IO[bytes] | None


class _Metered(io.RawIOBase):
    """A stream that reports how many bytes were read, for the progress bar."""

    def __init__(self, file: IO[bytes] | gzip.GzipFile, advance: Callable[[int], None]) -> None:
        self._file, self._advance = file, advance

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._file.read(len(buffer))
        buffer[: len(data)] = data
        self._advance(len(data))
        return len(data)


def shown_name(path: str) -> str:
    return "standard input" if path == STANDARD_INPUT else encodable(path)


class Opener(ExitStack):
    """Opens any input as often as need be. For that, it keeps a temporary copy of a pipe."""

    def __init__(self, advance: Callable[[int], None]) -> None:
        super().__init__()
        #: `advance` is called with the number of bytes just read, for the progress bar.
        self.advance = advance
        self._copies: dict[str, IO[bytes]] = {}

    @contextmanager
    def open(self, path: str) -> Iterator[OpenFile]:
        """Open a path. Any trouble, also while it is read, is a `UsageError` that names it."""
        name = shown_name(path)
        try:
            with self._seekable(path) as file:
                stream = io.BufferedReader(_Metered(file, self.advance), _BUFFER)
                if packed := stream.peek().startswith(b"\x1f\x8b"):
                    inner = gzip.GzipFile(fileobj=stream)
                    stream = io.BufferedReader(_Metered(inner, lambda _: None), _BUFFER)
                suffix = Path(path.lower().removesuffix(".gz")).suffix
                yield OpenFile(stream, stream.peek(), suffix, None if packed else file)
        except EOFError:
            raise UsageError(f"{name}: the gzip data is cut short; copy the file again") from None
        except (gzip.BadGzipFile, zlib.error) as error:
            raise UsageError(f"{name}: the gzip data is damaged ({error}); copy it again") from None
        except IsADirectoryError:
            raise UsageError(f"{name} is a directory; name its files, as in {name}/*.csv") from None
        except MemoryError:
            raise UsageError(
                f"{name}: there is too little memory to read it; allow more, or split the file"
            ) from None
        except OSError as error:
            is_full = error.errno == errno.ENOSPC
            fix = "; set TMPDIR to a directory with more room" if is_full else ""
            raise UsageError(f"can't read {name}: {error.strerror or error}{fix}") from None
        except UsageError as error:
            error.args = (f"{name}: {error}",)
            raise

    def _seekable(self, path: str) -> AbstractContextManager[IO[bytes]]:
        is_piped = path == STANDARD_INPUT
        if not is_piped and Path(path).is_file():
            return Path(path).open("rb")
        if path not in self._copies:
            self._copies[path] = self.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
            with nullcontext(sys.stdin.buffer) if is_piped else Path(path).open("rb") as pipe:
                shutil.copyfileobj(pipe, self._copies[path])
        self._copies[path].seek(0)
        return nullcontext(self._copies[path])


class Text:
    """Reads a text file in blocks, and counts its lines. Any line end reads as a line feed."""

    def __init__(self, source: OpenFile, encoding: str | None) -> None:
        #: The number of the line that is read next.
        self.line = 1
        self._encoding = encoding or json.detect_encoding(source.head)
        self._file = io.TextIOWrapper(source.stream, self._encoding, "surrogateescape")
        self._pending = self._checked(self._read(BLOCK), 1).lstrip("\ufeff")

    def peek(self) -> str:
        return self._pending

    def read(self) -> str:
        """Return the next block of characters, which is empty at the end."""
        text, self._pending = self._pending, ""
        text = text or self._checked(self._read(BLOCK), self.line)
        self.line += text.count("\n")
        return text

    def lines(self) -> str:
        """Return a block of whole lines. An overlong line is cut, but stays over the limit."""
        text = self.read()
        if not text or text.endswith("\n"):
            return text
        rest = self._read(MAX_LINE + 1, line=True)
        text += self._checked(rest, self.line)
        while rest and not rest.endswith("\n"):
            rest = self._read(MAX_LINE, line=True)
        self.line += 1
        return text if text.endswith("\n") else text + "\n"

    def unread(self, text: str) -> None:
        self._pending = text + self._pending
        self.line -= text.count("\n")

    def _read(self, size: int, line: bool = False) -> str:
        try:
            return self._file.readline(size) if line else self._file.read(size)
        except UnicodeError:
            raise self._misencoded("it") from None

    def _checked(self, text: str, first: int) -> str:
        """Fail on undecodable bytes, which were read as surrogates. `first` is the first line."""
        try:
            if not text.isascii():
                text.encode()
        except UnicodeEncodeError as error:
            line = first + text.count("\n", 0, error.start)
            raise self._misencoded(f"line {line}") from None
        return text

    def _misencoded(self, where: str) -> UsageError:
        return UsageError(
            f"{where} is not valid {self._encoding.removesuffix('-sig').upper()} text; name the "
            "file's encoding, such as --encoding cp1252 for Windows in Western languages"
        )
