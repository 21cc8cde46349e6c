"""The command `streameval evaluate`, which reports once on files or on a time range of topics."""

import io
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import click

from streameval.cli.options import (
    FILE_FORMAT,
    command_line,
    config_reader,
    given_flags,
    takes_config,
)
from streameval.config.config import Config
from streameval.config.option import flag
from streameval.config.time_range import has_time_range
from streameval.decode.suggest import Flags
from streameval.errors import UsageError
from streameval.files.opener import STANDARD_INPUT
from streameval.runtime.advice import Command
from streameval.runtime.replay.evaluation import Evaluation, evaluate_files, evaluate_topics
from streameval.runtime.replay.gate import Gate, failures, reject_failures, verdicts

_FORMATS = ("table", "json", "csv", "html", "prometheus")
_ENDINGS = {"": "table", "txt": "table", "log": "table", "htm": "html", "prom": "prometheus"}
_PIPE_WIDTH = 400


@click.command()
@click.argument("files", nargs=-1, metavar="[FILE]...")
@click.option(
    "--format",
    "form",
    type=click.Choice(_FORMATS, case_sensitive=False),
    help="Default: table, or what the name of --output ends in.",
)
@click.option("--output", "-o", metavar="FILE", help="Write there, and not to standard output.")
@takes_config(
    *("stretch", "kafka", "stall_timeout", "files"),
    *("windows", "events", "join", "drift", "series"),
)
def evaluate(config: Config, files: Sequence[str], form: str | None, output: str | None) -> None:
    """The service's metrics and alarms, for files or for a stretch of a topic.

    FILE is CSV, TSV, JSON, Parquet or a spreadsheet. It may be gzipped, or - for standard input.
    With files, --topic reads them as [topics.TOPIC] says. Without, --since reads the topic itself.

    \b
    streameval evaluate test.csv --fail-under accuracy=0.9
    streameval evaluate test.csv --format json > baseline.json
    streameval evaluate --brokers localhost:9092 --topic predictions --since 2d
    streameval evaluate predictions.csv --labels labels.csv --every 1w
    """
    from streameval.runtime.replay.output import render

    bytes(8 << 20)  # As in `tune_memory`, but to keep the arrays of a file's large batches.
    form, counting = form or _format_of(output), config.counting
    gates = [Gate.parse(text, least=True) for text in counting.fail_under]
    gates += [Gate.parse(text, least=False) for text in counting.fail_over]
    _protect_inputs([*files, *config.reading.labels], output)
    if has_time_range(config) and not files and (config.has_topics or given_flags("kafka")):
        result = _evaluate_topics(config, trend=form == "html")
    else:
        result = _evaluate_files(files, trend=form == "html")
    snapshot, replay = result.snapshot, result.replay
    refusals = [f"streameval: {caveat}" for caveat in snapshot.refusals] + [*result.advice]
    if refusals and all(model.is_withheld for model in snapshot.models.values()):
        click.echo("\n".join([*replay.rejects.summary(), *refusals]), err=True)
        sys.exit(2)
    for caveat in snapshot.warnings:
        if caveat.code == "unknown_champion":
            raise UsageError(caveat.message)
    if form == "table":
        data: Iterable[bytes] = [_table(result, to_terminal=not output and sys.stdout.isatty())]
    else:
        data = render(form, result)
    _write(data, output)
    causes = list(failures(gates, snapshot, result.config.engine_spec))
    causes += verdicts(snapshot) if counting.fail_if_worse else ()
    if gates or counting.fail_if_worse:
        causes += [*reject_failures(gates, replay.rejects.worst_ratio), *replay.objections]
    is_shown = form == "table" and output in (None, "-")
    warnings = [] if is_shown else [f"WARNING {caveat}" for caveat in snapshot.warnings]
    failed = [f"FAILED: {text}" for text in causes]
    for line in (*result.notes, *replay.rejects.summary(), *warnings, *(refusals or failed)):
        click.echo(line, err=True)
    sys.exit(2 if refusals else 1 if failed else 0)


def _format_of(output: str | None) -> str:
    ending = Path(output or "").suffix[1:].lower()
    if ending not in (*_FORMATS, *_ENDINGS):
        click.echo(
            f"WARNING: .{ending} is no format here, so {output} gets a table of text; the formats "
            f"are {', '.join(_FORMATS)}",
            err=True,
        )
    return ending if ending in _FORMATS else _ENDINGS.get(ending, "table")


def _protect_inputs(files: Sequence[str], output: str | None) -> None:
    if output not in (None, "-") and Path(str(output)).resolve() in (
        Path(f).resolve() for f in files
    ):
        raise UsageError(f"--output would overwrite the input {output}; choose another name")


def _evaluate_files(files: Sequence[str], trend: bool) -> Evaluation:
    for name in given_flags("kafka", "max_delay", "stall_timeout"):
        if name != "topic":
            fix = "drop it" if files else "say from when, such as --since 2d"
            raise UsageError(f"{flag(name)} is for reading a topic, and not files; {fix}")
    if not files and sys.stdin.isatty():
        raise UsageError(
            "name a file, as in: streameval evaluate predictions.csv; "
            "or a stretch, as in: --brokers localhost:9092 --topic predictions --since 2d"
        )
    command = Command(partial(_config_for_files, has_files=bool(files)), command_line)
    config, files = command.config_with({}), files or [STANDARD_INPUT]
    if [*files, *config.reading.labels].count(STANDARD_INPUT) > 1:
        raise UsageError("standard input is named twice; give one of the two as a file")
    paths = [Path(file) for file in (*files, *config.reading.labels)]
    total = sum(p.stat().st_size for p in paths) if all(map(Path.is_file, paths)) else None
    with progress(in_bytes=True) as update:
        return evaluate_files(
            config, files, lambda size: update(advance=size, total=total), trend, command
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


def _evaluate_topics(config: Config, trend: bool) -> Evaluation:
    for name in () if config.reading.labels else given_flags(*FILE_FORMAT):
        given = "--no-times" if name == "times" else flag(name)
        raise UsageError(f"{given} is for files, and this reads a topic; drop it")
    config = config.for_time_range(only_named=bool(given_flags("topic")))
    with progress(in_bytes=False) as update:
        return evaluate_topics(
            config, lambda done, total: update(completed=done, total=total), trend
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


def _table(result: Evaluation, to_terminal: bool) -> bytes:
    from rich.console import Console

    from streameval.export.terminal.text_report import show

    snapshot, zone = result.snapshot, result.config.reading.zone()
    if to_terminal:
        show(snapshot, Console(highlight=False), zone)
        return b""
    text = io.StringIO()
    show(snapshot, Console(file=text, width=_PIPE_WIDTH, highlight=False), zone)
    return "".join(f"{line.rstrip()}\n" for line in text.getvalue().splitlines()).encode()


def _write(data: Iterable[bytes], output: str | None) -> None:
    if not output or output == "-":
        for batch in data:
            click.echo(batch, nl=False)
        return
    try:
        with Path(output).open("wb") as file:
            file.writelines(data)
    except OSError as error:
        raise UsageError(f"can't write {output}: {error.strerror}") from None
