"""The entry point. It exits with 1 for a missed limit or failed run, 2 for bad usage or input."""

import atexit
import gc
import os
import sys
from collections.abc import Iterator, Mapping
from importlib import import_module

import click

from streameval.errors import StartError, UsageError
from streameval.version import __version__


class _LazyCommands(Mapping[str, click.Command]):
    """The commands by name. Each is imported from the module of its name when it is looked up."""

    _NAMES = ("check", "demo", "evaluate", "rules", "run", "send", "simulate", "tally")

    def __getitem__(self, name: str) -> click.Command:
        if name not in self._NAMES:
            raise KeyError(name)
        command: click.Command = getattr(import_module(f"streameval.cli.{name}"), name)
        return command

    def __iter__(self) -> Iterator[str]:
        return iter(self._NAMES)

    def __len__(self) -> int:
        return len(self._NAMES)


@click.group(
    commands=_LazyCommands(),
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@click.version_option(__version__, prog_name="streameval")
def commands() -> None:
    """Live quality metrics for production classifiers. Start with: streameval demo"""


def tune_memory() -> None:
    # Importing and reading make thousands of objects that are no garbage, so collect less often.
    gc.set_threshold(50_000)
    # Allocate and free 2 MiB. After that, glibc keeps the memory of one poll for the next. It keeps
    # twice this much for each thread, so more would raise the peak size.
    bytes(2 << 20)
    # At exit, Python would search all objects for garbage several times. It skips frozen ones.
    atexit.register(gc.freeze)


def main() -> None:
    # Importing numpy starts a busy thread for each core, and no matrix here is worth sharing out.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    tune_memory()
    try:
        commands(prog_name="streameval")
    except (UsageError, StartError) as error:
        click.echo(f"streameval: {error}", err=True)
        sys.exit(2 if isinstance(error, UsageError) else 1)
