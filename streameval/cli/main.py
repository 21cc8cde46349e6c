"""The entry point. It exits with 1 for a missed limit or failed run, 2 for bad usage or input."""

import gc
import sys

import click

from streameval.cli.check import check
from streameval.cli.demo import demo
from streameval.cli.evaluate import evaluate
from streameval.cli.rules import rules
from streameval.cli.run import run
from streameval.cli.simulate import simulate
from streameval.cli.tally import tally
from streameval.errors import StartError, UsageError
from streameval.version import __version__


@click.group(
    commands=[demo, run, check, evaluate, rules, tally, simulate],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@click.version_option(__version__, prog_name="streameval")
def commands() -> None:
    """Live quality metrics for production classifiers. Start with: streameval demo"""


def tune_memory() -> None:
    # Reading makes thousands of objects that form no cycles, so collect garbage less often.
    gc.set_threshold(50_000)
    # Allocate and free 8 MiB. After that, glibc keeps the memory of one poll for the next.
    bytes(8 << 20)


def main() -> None:
    tune_memory()
    try:
        commands(prog_name="streameval")
    except (UsageError, StartError) as error:
        click.echo(f"streameval: {error}", err=True)
        sys.exit(2 if isinstance(error, UsageError) else 1)
