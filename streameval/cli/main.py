"""The entry point. It exits with 1 for a missed limit or failed run, 2 for bad usage or input."""

import os
import sys
from collections.abc import Iterator, Mapping
from importlib import import_module

import click

from streameval.errors import StartError, UsageError
from streameval.runtime.memory import tune_memory
from streameval.version import __version__


class _LazyCommands(Mapping[str, click.Command]):
    """The commands by name. Each is imported from the module of its name when it is looked up."""

    #: This is the order in which a new user needs them.
    _NAMES = (
        *("demo", "check", "run", "rules", "evaluate"),
        *("explain", "sample", "send", "simulate", "tally"),
    )

    def __getitem__(self, name: str) -> click.Command:
        if name not in self._NAMES:
            raise KeyError(name)
        command: click.Command = getattr(import_module(f"streameval.cli.{name}"), name)
        return command

    def __iter__(self) -> Iterator[str]:
        return iter(self._NAMES)

    def __len__(self) -> int:
        return len(self._NAMES)


class _UnsortedGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)


@click.group(
    cls=_UnsortedGroup,
    epilog="streameval COMMAND -h shows examples and the common flags, and --help all.",
    commands=_LazyCommands(),
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@click.version_option(__version__, prog_name="streameval")
def commands() -> None:
    """Live quality metrics for production classifiers. Start with: streameval demo"""


def main() -> None:
    # Importing numpy starts a busy thread for each core, and no matrix here is worth sharing out.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    tune_memory()
    try:
        commands(prog_name="streameval")
    except (UsageError, StartError) as error:
        click.echo(f"streameval: {error}", err=True)
        sys.exit(2 if isinstance(error, UsageError) else 1)
