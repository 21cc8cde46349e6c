"""Advice on how to read an input. A command is tried on a sample before it is suggested."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NamedTuple

from streameval.config.config import Config
from streameval.decode.fields import Fields
from streameval.decode.suggest import Flags, Sample, candidates
from streameval.errors import UsageError

#: At most so many of a group of equally likely readings are tried.
_MOST_TRIED = 6


class Command(NamedTuple):
    """Gives the settings and the command line that the running command has with further flags."""

    config_with: Callable[[Flags], Config]
    line_with: Callable[[Flags], str]


def advice(
    command: Command, fields: Fields, samples: Sequence[Sample], works: Callable[[Config], bool]
) -> list[str]:
    """Return lines that give each of the likeliest readings that `works`, or none."""
    kept = () if command.config_with({}).counting.threshold is None else ("threshold",)
    for group in candidates(fields, samples):
        lines = []
        for candidate in group[:_MOST_TRIED]:
            flags = {name: value for name, value in candidate.items() if name not in kept}
            with suppress(UsageError):
                line = command.line_with(flags)
                if flags and line.isprintable() and works(command.config_with(flags)):
                    lines.append(f"  {line}")
        if len(lines) == 1:
            return ["this works on a sample of the events:", *lines]
        if lines:
            return ["each of these works on a sample; choose the one that you mean:", *lines]
    return []
