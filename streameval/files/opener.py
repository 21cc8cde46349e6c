"""Opening a file or standard input, gzipped or not."""

import errno
import gzip
import io
import shutil
import sys
import tempfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from pathlib import Path
from typing import IO, Any, NamedTuple

from streameval.errors import UsageError, encodable

STANDARD_INPUT = "-"
_BUFFER = 1 << 16


class Source(NamedTuple):
    stream: IO[bytes]
    #: Its first bytes, after any decompression.
    head: bytes
    #: Its name's ending, in lower case and without `.gz`.
    suffix: str
    #: The same bytes, to be read at any place. A gzipped file has none.
    seekable: IO[bytes] | None


class _Metered(io.RawIOBase):
    """Tells how much was read."""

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
        #: It is told of the bytes that are read.
        self.advance = advance
        self._copies: dict[str, IO[bytes]] = {}

    @contextmanager
    def open(self, path: str) -> Iterator[Source]:
        """Any trouble with the file, also while it is read, is a `UsageError` that names it."""
        name = shown_name(path)
        try:
            with self._seekable(path) as file:
                stream = io.BufferedReader(_Metered(file, self.advance), _BUFFER)
                if packed := stream.peek().startswith(b"\x1f\x8b"):
                    inner = gzip.GzipFile(fileobj=stream)
                    stream = io.BufferedReader(_Metered(inner, lambda _: None), _BUFFER)
                suffix = Path(path.lower().removesuffix(".gz")).suffix
                yield Source(stream, stream.peek(), suffix, None if packed else file)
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
            fix = "; set TMPDIR to a directory with more room" * (error.errno == errno.ENOSPC)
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
