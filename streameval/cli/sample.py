"""The command `streameval sample`, which chooses the predictions that are worth labelling."""

import secrets
import shutil
import sys
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import click

from streameval.cli.help import CommandWithHelp
from streameval.cli.inputs import protect_inputs, read_input, reads_topics, refusals_of
from streameval.cli.options import FILE_FORMAT, takes_config
from streameval.config.config import Config
from streameval.config.option import EVENT_GROUPS
from streameval.errors import UsageError, quote
from streameval.files.opener import STANDARD_INPUT
from streameval.files.writer import check_name, write_rows
from streameval.metrics.sampling import Design
from streameval.runtime.replay.evaluation import Evaluation
from streameval.runtime.replay.sample import candidates, for_sampling, rows_to_label, unread_score

#: The chosen rows are held in memory, to be shuffled.
_MAX_SIZE = 100_000


@click.command(
    cls=CommandWithHelp,
    common="--size --output --seed --score-field --prediction-field "
    "--labels --brokers --topic --labels-topic --since --config",
)
@click.argument("files", nargs=-1, metavar="[FILE]...")
@click.option(
    "--size", type=click.IntRange(1, _MAX_SIZE), required=True, metavar="N", help="How many rows."
)
@click.option(
    "--output", "-o", required=True, metavar="FILE", help="A .csv, .jsonl or .parquet file."
)
@click.option("--seed", type=click.IntRange(0), metavar="N", help="Repeats a draw.")
@takes_config("stretch", "kafka", "stall_timeout", "labels", *FILE_FORMAT, *EVENT_GROUPS, "join")
def sample(config: Config, files: Sequence[str], size: int, output: str, seed: int | None) -> None:
    """Choose which unlabelled predictions are worth a person's time.

    It reads what evaluate reads, and writes whole rows with an empty y_true and a sample_weight.
    Fill in y_true from the top, and evaluate gives the metrics of all those predictions.

    \b
    streameval sample predictions.csv --size 500 --output to-label.csv
    streameval sample --brokers localhost:9092 --topic predictions --since 1d \\
        --size 500 -o day.csv
    """
    check_name(output, "--output")
    protect_inputs([*files, *config.reading.labels], output)
    has_tags = any(model.labels.multi_label for model in config.engine_spec.every)
    if has_tags and output.lower().endswith(".csv"):
        raise UsageError(
            "in a table, a row that is yet to be labelled would count as an empty set of tags; "
            "write a .jsonl or .parquet file"
        )
    seed = secrets.randbelow(1_000_000) if seed is None else seed
    with ExitStack() as keep:
        result, score = _read(config, files, keep)
        design = Design(candidates(result), size)
        if not design.size:
            raise UsageError(
                "every prediction has a label, so there is nothing to choose; "
                "if that field is no truth, name another with --truth-field"
            )
        write_rows(output, rows_to_label(result, design.draw(candidates(result), seed)))
    how = "; or ".join(dict.fromkeys(design.rules.values()))
    how += "".join(f", by the field {quote(path)}" for path in score.values())
    drew = f"{design.size:,} of {design.events:,} unlabelled predictions to {output}"
    drew += f", {how} (--seed {seed})" if design.size < design.events else ""
    for line in (*result.notes, *result.replay.rejects.summary(), *result.replay.gaps):
        click.echo(line, err=True)
    click.echo(f"wrote {drew}")


def _read(
    config: Config, files: Sequence[str], keep: ExitStack
) -> tuple[Evaluation, dict[str, str]]:
    """Read the input, and again if that shows a field of scores. Return the setting for that."""
    is_piped = not (files or reads_topics(config, files) or sys.stdin.isatty())
    files = [_rereadable(file, keep) for file in ([STANDARD_INPUT] if is_piped else files)]
    with ExitStack() as first:
        result = read_input(config, files, keep=first, adjust=for_sampling)
        if any(model.is_withheld for model in result.snapshot.models.values()):
            click.echo("\n".join(refusals_of(result)), err=True)
            sys.exit(2)
        can_reread = not any(map(_is_pipe, config.reading.labels))
        if not (score := unread_score(result) if can_reread else {}):
            keep.enter_context(first.pop_all())
            return result, score
    adjust = partial(for_sampling, more=score)
    return read_input(config, files, keep=keep, adjust=adjust), score


def _is_pipe(file: str) -> bool:
    return file == STANDARD_INPUT or Path(file).is_fifo()


def _rereadable(file: str, keep: ExitStack) -> str:
    """Copy a pipe to a temporary file, and give that file's name."""
    if not _is_pipe(file):
        return file
    path = Path(keep.enter_context(tempfile.TemporaryDirectory()), "input")
    with click.open_file(file, "rb") as source, path.open("wb") as copy:
        shutil.copyfileobj(source, copy)
    return str(path)
