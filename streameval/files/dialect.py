"""The user's settings for how input files are written."""

import io
from dataclasses import dataclass
from datetime import UTC, tzinfo
from typing import Literal

from streameval.errors import UsageError, quote

DateOrder = Literal["day-first", "month-first"]


@dataclass(frozen=True)
class Dialect:
    """A file's encoding, delimiter and the like. What is unset is detected in each file."""

    encoding: str | None = None
    delimiter: str | None = None
    date_order: DateOrder | None = None
    #: Whether `1,0` is a label of its own, and not the number 1.
    commas_in_labels: bool = False
    sheet: str | None = None
    header: Literal["auto", "yes", "no"] = "auto"
    #: The zone of the times that are written without one.
    zone: tzinfo = UTC

    def __post_init__(self) -> None:
        try:
            io.TextIOWrapper(io.BytesIO(), "utf-8" if self.encoding is None else self.encoding)
        except (LookupError, ValueError):
            raise UsageError(
                f"--encoding {quote(self.encoding)} is unknown; use a name such as cp1252"
            ) from None
        mark = self.delimiter
        if mark is not None and (len(mark) != 1 or not mark.isascii() or mark in '"\r\n\0'):
            raise UsageError("--delimiter takes one ASCII character, such as ';', or the word tab")
