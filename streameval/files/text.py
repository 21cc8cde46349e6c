"""A text file in blocks, with line numbers."""

import io
import json

from streameval.decode.messages.general import MAX_MESSAGE_BYTES
from streameval.errors import UsageError
from streameval.events.raw import Fault, Unit
from streameval.files.opener import Source

#: In characters. No line is longer, so only the last one of a block can be too long.
BLOCK = MAX_LINE = MAX_MESSAGE_BYTES
TOO_LARGE = Fault("too_large", Unit.ROW, "is over the limit of 1 MiB")


class Text:
    """Every kind of line end reads as a line feed."""

    def __init__(self, source: Source, encoding: str | None) -> None:
        #: The number of the line that is read next.
        self.line = 1
        self._encoding = encoding or json.detect_encoding(source.head)
        self._file = io.TextIOWrapper(source.stream, self._encoding, "surrogateescape")
        self._pending = self._checked(self._read(BLOCK), 1).lstrip("\ufeff")

    def peek(self) -> str:
        return self._pending

    def read(self) -> str:
        """The next characters; none at the end."""
        text, self._pending = self._pending, ""
        text = text or self._checked(self._read(BLOCK), self.line)
        self.line += text.count("\n")
        return text

    def lines(self) -> str:
        """Whole lines, each with its end. One that is too long is cut, but is still too long."""
        text = self.read()
        if not text or text.endswith("\n"):
            return text
        text += self._checked(rest := self._read(MAX_LINE + 1, line=True), self.line)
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
