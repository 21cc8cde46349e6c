"""The command `streameval evaluate`, which reports once on files or on a time range of topics."""

import io
import sys
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from pathlib import Path

import click

from streameval.cli.help import CommandWithHelp
from streameval.cli.inputs import protect_inputs, read_input, refusals_of, write_output
from streameval.cli.options import takes_config
from streameval.config.config import Config
from streameval.config.option import EVENT_GROUPS
from streameval.errors import UsageError
from streameval.runtime.replay.evaluation import Evaluation
from streameval.runtime.replay.gate import Gate, failures, reject_failures, verdicts

_FORMATS = ("table", "json", "csv", "html", "prometheus")
_ENDINGS = {"": "table", "txt": "table", "log": "table", "htm": "html", "prom": "prometheus"}
_PIPE_WIDTH = 400


@click.command(
    cls=CommandWithHelp,
    common="--truth-field --prediction-field --score-field --labels --segment --every "
    "--champion --fail-under --output --brokers --topic --since",
)
@click.argument("files", nargs=-1, metavar="[FILE]...")
@click.option(
    "--format",
    "form",
    type=click.Choice(_FORMATS, case_sensitive=False),
    help="Default: table, or what the name of --output ends in.",
)
@click.option("--output", "-o", metavar="FILE", help="Write to a .html, .json, .csv or .txt file.")
@click.option(
    "--mistakes",
    metavar="FILE",
    help="Also write the wrong events whole, to a .csv, .jsonl or .parquet file.",
)
@takes_config(
    *("stretch", "kafka", "stall_timeout", "files"),
    *("windows", *EVENT_GROUPS, "join", "drift", "series"),
)
def evaluate(
    config: Config, files: Sequence[str], form: str | None, output: str | None, mistakes: str | None
) -> None:
    """Report metrics and alarms for files, or for a topic's past.

    FILE is CSV, TSV, JSON, Parquet or a spreadsheet. It may be gzipped, or - for standard input.
    With files, --topic reads them as [topics.TOPIC] says.

    \b
    streameval evaluate test.csv --fail-under accuracy=0.9
    streameval evaluate test.csv -o report.html
    streameval evaluate predictions.csv --labels labels.csv --every 1w
    streameval evaluate --brokers localhost:9092 --topic predictions --since 2d
    """
    from streameval.runtime.replay.output import render

    bytes(8 << 20)  # As in `tune_memory`, but to keep the arrays of a file's large batches.
    form, counting = form or _format_of(output), config.counting
    gates = [Gate.parse(text, least=True) for text in counting.fail_under]
    gates += [Gate.parse(text, least=False) for text in counting.fail_over]
    protect_inputs([*files, *config.reading.labels], output)
    if mistakes:
        protect_inputs([*files, *config.reading.labels, output or "-"], mistakes, "--mistakes")
        result = _with_mistakes(config, files, form == "html", mistakes)
    else:
        result = read_input(config, files, trend=form == "html")
    snapshot, replay, refusals = result.snapshot, result.replay, refusals_of(result)
    for caveat in snapshot.warnings:
        if caveat.code == "unknown_champion":
            raise UsageError(caveat.message)
    if form == "table":
        data: Iterable[bytes] = [_table(result, files, not output and sys.stdout.isatty())]
    else:
        data = render(form, result)
    write_output(data, output)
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


def _with_mistakes(config: Config, files: Sequence[str], trend: bool, path: str) -> Evaluation:
    from streameval.files.writer import check_name, write_rows
    from streameval.runtime.replay.mistakes import mistakes

    check_name(path, "--mistakes")
    with ExitStack() as keep:
        result = read_input(config, files, trend, keep)
        count = write_rows(path, mistakes(result))
    result.notes.append(f"wrote {count:,} wrong event{'s' * (count != 1)} to {path}")
    return result


def _format_of(output: str | None) -> str:
    ending = Path(output or "").suffix[1:].lower()
    if ending not in (*_FORMATS, *_ENDINGS):
        click.echo(
            f"WARNING: .{ending} is no format here, so {output} gets a table of text; the formats "
            f"are {', '.join(_FORMATS)}",
            err=True,
        )
    return ending if ending in _FORMATS else _ENDINGS.get(ending, "table")


def _table(result: Evaluation, files: Sequence[str], to_terminal: bool) -> bytes:
    from rich.console import Console

    from streameval.export.terminal.text_report import show

    snapshot, zone = result.snapshot, result.config.reading.zone()
    if to_terminal:
        show(snapshot, Console(highlight=False), zone, files)
        return b""
    text = io.StringIO()
    show(snapshot, Console(file=text, width=_PIPE_WIDTH, highlight=False), zone, files)
    return "".join(f"{line.rstrip()}\n" for line in text.getvalue().splitlines()).encode()
