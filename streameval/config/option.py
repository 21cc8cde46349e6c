"""How a setting is defined, and how its text is parsed."""

from collections.abc import Callable
from dataclasses import field
from typing import Any, TypeVar

from streameval.counts.windows.span import Span, parse_duration
from streameval.errors import UsageError

Label = str | int | float | bool
T = TypeVar("T")


def option(group: str, metavar: str, text: str, default: T) -> T:
    """A setting with a flag. Each command takes the flags of some groups."""
    metadata = {"group": group, "metavar": metavar, "help": text}
    return field(default_factory=lambda: default, metadata=metadata)


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def seconds_of(name: str, text: str) -> int:
    """The value of a setting that is a duration."""
    return parsed(name, parse_duration, text)


def span_of(name: str, value: str | int | None) -> Span | None:
    """The value of a setting that is a duration or a number of events."""
    return None if value is None else parsed(name, Span.parse, value)


def parsed(name: str, parse: Callable[[Any], T], value: object) -> T:
    """An error names the setting's flag."""
    try:
        return parse(value)
    except UsageError as error:
        raise UsageError(f"{flag(name)}: {error}") from None
