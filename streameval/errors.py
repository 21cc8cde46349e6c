"""The exceptions that all layers share, and the reasons for which an event is rejected."""

import re
from typing import Literal, get_args

Reason = Literal[
    "malformed",
    "missing_field",
    "invalid_label",
    "invalid_time",
    "future_time",
    "invalid_score",
    "invalid_weight",
    "too_large",
    "too_many_models",
    "tombstone",
]
REASONS: tuple[Reason, ...] = get_args(Reason)
#: These are part of how text is written, though `str.isprintable` denies it: the joiners of Persian
#: and of emoji, the tags of a regional flag, and emoji that are newer than Python's tables.
_AS_WRITTEN = re.compile(
    r"((?<=[^\x00-\x7f])[\u200c\u200d]|\U0001f3f4[\U000e0020-\U000e007f]+|[\U0001f000-\U0001faff])"
)


class UsageError(ValueError):
    """A setting or an input can't be used. The message names the cause and the fix."""


class StartError(Exception):
    """Something outside the settings prevents a start, such as another process that runs."""


class NotYetError(Exception):
    """A message can't be read until something else is mended. The caller waits, and tries again."""


class RejectError(Exception):
    """One event is invalid. `detail` ends a sentence about the bad field, such as "is null"."""

    def __init__(self, reason: Reason, detail: str, misplaced: bool = False) -> None:
        self.reason = reason
        self.detail = detail
        #: Whether the field's path seems wrong, as when it is absent or leads to an object.
        self.misplaced = misplaced


def quote(value: object, limit: int = 60) -> str:
    """Show a user's value on one short line that is safe to print.

    >>> quote("two\\nlines")
    "'two\\\\nlines'"
    """
    text = repr(value[: limit + 1] if isinstance(value, str | bytes) else value)
    if isinstance(value, str) and not value.isprintable():
        mark, body = text[-1], value[: limit + 1].replace("\\", "\\\\")
        text = mark + escaped(body.replace(mark, "\\" + mark)) + mark
    return text if len(text) <= limit else text[:limit] + "..."


def escaped(text: str) -> str:
    """Escape what would hide or move text, such as control characters and direction overrides."""
    if text.isprintable():
        return text
    parts = _AS_WRITTEN.split(text)
    parts[::2] = ("".join(c if c.isprintable() else repr(c)[1:-1] for c in p) for p in parts[::2])
    return "".join(parts)


def encodable(text: str) -> str:
    """Replace each lone surrogate, which JSON and UTF-8 can't carry, with `?`."""
    return text.encode(errors="replace").decode()
