"""How a setting is declared, and how an error names the flag or the TOML key that caused it.

A setting is a field of a dataclass. The field `max_classes` has the flag `--max-classes`, and
the key `max-classes` in the config file.
"""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

from streameval.counts.windows.span import Span, parse_duration
from streameval.errors import UsageError, quote

Label = str | int | float | bool
T = TypeVar("T")
#: Few people need these settings, so they are only keys of the config file, and variables.
WITHOUT_FLAG = "exact_labels", "truth_alias", "prediction_alias", "logits", "alertmanager_url"
#: These groups say how an event is read and counted. Every command that reads events takes them.
EVENT_GROUPS = "fields", "classes", "scores", "breakdowns", "limits"


@dataclass(frozen=True)
class FlagGroup:
    """Related flags, such as those of "join". Call it to declare a setting in the group."""

    name: str

    def __call__(self, metavar: str, text: str, default: T = None) -> T:  # type: ignore[assignment]
        """`metavar` is the value's placeholder in the help. A switch or a `Literal` has none."""
        metadata = {"group": self.name, "metavar": metavar, "help": text}
        return field(default_factory=lambda: default, metadata=metadata)


def key_of(name: str) -> str:
    return name.replace("_", "-")


def flag(name: str) -> str:
    """Name a setting in a message: by its flag, or by its key if it has none."""
    return key_of(name) if name in WITHOUT_FLAG else f"--{key_of(name)}"


def seconds_of(name: str, text: str) -> int:
    """Parse the value of a setting that is a duration."""
    return parsed(name, parse_duration, text)


def span_of(name: str, value: str | int | None) -> Span | None:
    """Parse the value of a setting that is a duration or a number of events."""
    return None if value is None else parsed(name, Span.parse, value)


def parsed(name: str, parse: Callable[[Any], T], value: object) -> T:
    """Parse a setting's value, and put its flag before any error."""
    try:
        return parse(value)
    except UsageError as error:
        raise UsageError(f"{flag(name)}: {error}") from None


def table_location(file: str, kind: str, name: str) -> str:
    """Name a table of the config file, for an error.

    >>> print(table_location("fleet.toml", "models", "spam-*"))
    fleet.toml: [models."spam-*"]
    """
    if not re.fullmatch(r"[\w-]+", name):  # Change `quote`'s single quotes to TOML's double ones.
        name = '"' + quote(name)[1:].removesuffix("'") + '"'
    return f"{file}: [{kind}.{name}]"


def blame_keys(
    location: str, table: Mapping[str, Any], build: Callable[[Mapping[str, Any]], T]
) -> T:
    """Return `build(table)`. If that fails, name each key whose removal changes the error."""

    def error_without(key: str) -> str:
        try:
            build({name: value for name, value in table.items() if name != key})
        except UsageError as error:
            return str(error)
        return ""

    try:
        return build(table)
    except UsageError as error:
        keys = [key for key in table if error_without(key) != str(error)]
        named = "".join(f" {key_of(key)}" for key in keys)
        raise UsageError(f"{location}{named}: {error}") from None
