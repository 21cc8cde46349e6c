"""Reads the files or the time range of topics that a command names, and writes its output."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

import click

from streameval.cli.options import FILE_FORMAT, command_line, config_reader, given_flags
from streameval.config.config import Config
from streameval.config.option import flag
from streameval.config.time_range import has_time_range
from streameval.decode.suggest import Flags
from streameval.errors import UsageError
from streameval.files.opener import STANDARD_INPUT
from streameval.runtime.advice import Command
from streameval.runtime.replay.evaluation import Evaluation, evaluate_files, evaluate_topics


def reads_topics(config: Config, files: Sequence[str]) -> bool:
    return has_time_range(config) and not files and bool(config.has_topics or given_flags("kafka"))


def read_input(
    config: Config,
    files: Sequence[str],
    trend: bool = False,
    keep: ExitStack | None = None,
    adjust: Callable[[Config], Config] = lambda config: config,
) -> Evaluation:
    """Evaluate the input with a progress bar, and exit with 2 if all its numbers are withheld.

    With `keep`, the result has the events, whose whole rows can be read until that is closed. The
    bar stays until then. A command that reads otherwise than its flags say can `adjust` them.
    """
    with ExitStack() as stack:
        is_of_topics = reads_topics(config, files)
        update = (keep or stack).enter_context(progress(in_bytes=not is_of_topics))
        if is_of_topics:
            result = _evaluate_topics(adjust(config), update, trend, keep)
        else:
            result = _evaluate_files(files, adjust, update, trend, keep)
    snapshot = result.snapshot
    if snapshot.refusals and all(model.is_withheld for model in snapshot.models.values()):
        click.echo("\n".join([*result.replay.rejects.summary(), *refusals_of(result)]), err=True)
        sys.exit(2)
    return result


def refusals_of(result: Evaluation) -> list[str]:
    """Say why numbers are withheld, and with which command they would not be."""
    return [*(f"streameval: {caveat}" for caveat in result.snapshot.refusals), *result.advice]


def protect_inputs(files: Sequence[str], output: str | None, name: str = "--output") -> None:
    if output not in (None, "-") and Path(str(output)).resolve() in (
        Path(f).resolve() for f in files
    ):
        raise UsageError(f"{name} would overwrite the input {output}; choose another name")


def _evaluate_files(
    files: Sequence[str],
    adjust: Callable[[Config], Config],
    update: Callable[..., None],
    trend: bool,
    keep: ExitStack | None,
) -> Evaluation:
    for name in given_flags("kafka", "max_delay", "stall_timeout"):
        if name != "topic":
            fix = "drop it" if files else "say from when, such as --since 2d"
            raise UsageError(f"{flag(name)} is for reading a topic, and not files; {fix}")
    if not files and sys.stdin.isatty():
        raise UsageError(
            f"name a file, as in: {click.get_current_context().command_path} predictions.csv; "
            "or a stretch, as in: --brokers localhost:9092 --topic predictions --since 2d"
        )
    has_files = bool(files)
    command = Command(lambda more: adjust(_config_for_files(more, has_files)), command_line)
    config, files = command.config_with({}), files or [STANDARD_INPUT]
    if [*files, *config.reading.labels].count(STANDARD_INPUT) > 1:
        raise UsageError("standard input is named twice; give one of the two as a file")
    paths = [Path(file) for file in (*files, *config.reading.labels)]
    total = sum(p.stat().st_size for p in paths) if all(map(Path.is_file, paths)) else None
    total = 2 * total if total and keep else total  # Whole rows take a second reading.
    return evaluate_files(
        config, files, lambda size: update(advance=size, total=total), trend, command, keep
    )


def _config_for_files(more: Flags, has_files: bool) -> Config:
    """Make the settings for files. Here --topic picks a topic's table, and reads no topic."""
    config = config_reader(**more)()
    if not given_flags("topic"):
        return config.for_files(None)
    if len(config.reading.topic) != 1:
        raise UsageError("files are read as one topic's table says; give --topic once")
    (topic,), others = config.reading.topic, config_reader("topic", **more)()
    try:
        return others.for_files(topic)
    except UsageError as error:
        hint = "" if has_files else ". To read the topic itself, add --since 2d or the like"
        raise UsageError(f"{error}{hint}") from None


def _evaluate_topics(
    config: Config, update: Callable[..., None], trend: bool, keep: ExitStack | None
) -> Evaluation:
    for name in () if config.reading.labels else given_flags(*FILE_FORMAT):
        given = "--no-times" if name == "times" else flag(name)
        raise UsageError(f"{given} is for files, and this reads a topic; drop it")
    config = config.for_time_range(only_named=bool(given_flags("topic")))
    return evaluate_topics(
        config, lambda done, total: update(completed=done, total=total), trend, keep
    )


@contextmanager
def progress(in_bytes: bool) -> Iterator[Callable[..., None]]:
    """Show a progress bar, and give a function with the keywords of rich's `Progress.update`."""
    if not sys.stderr.isatty():
        yield lambda **_: None
        return
    from rich.console import Console
    from rich.progress import DownloadColumn, MofNCompleteColumn, Progress

    amount = DownloadColumn() if in_bytes else MofNCompleteColumn()
    columns = *Progress.get_default_columns(), amount
    with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        yield partial(bar.update, bar.add_task("reading", total=None))


def write_output(data: Iterable[bytes], output: str | None) -> None:
    if not output or output == "-":
        for batch in data:
            click.echo(batch, nl=False)
        return
    try:
        with Path(output).open("wb") as file:
            file.writelines(data)
    except OSError as error:
        raise UsageError(f"can't write {output}: {error.strerror}") from None
