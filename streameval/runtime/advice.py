"""Suggests flags that make an input readable. Each suggestion is first tried on a sample."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NamedTuple

from streameval.config.config import Config
from streameval.decode.fields import Fields
from streameval.decode.suggest import Flags, Sample, candidates
from streameval.errors import UsageError

#: At most this many sets of flags are tried from each group of equally likely ones.
_MOST_TRIED = 6


class Command(NamedTuple):
    """The running command: its settings and its command line, if some flags were added."""

    config_with: Callable[[Flags], Config]
    line_with: Callable[[Flags], str]


def advice(
    command: Command, fields: Fields, samples: Sequence[Sample], works: Callable[[Config], bool]
) -> list[str]:
    """Return lines that suggest the likeliest sets of flags for which `works` is true, if any."""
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
