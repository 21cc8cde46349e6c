"""The command `streameval explain`, which searches all fields for the cause of an incident."""

import json
import math
import re
import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial

import click

from streameval.cli.help import CommandWithHelp
from streameval.cli.inputs import (
    protect_inputs,
    read_input,
    reads_topics,
    refusals_of,
    write_output,
)
from streameval.cli.options import FILE_FORMAT, config_reader, given_flags, takes_config
from streameval.config.config import Config
from streameval.config.option import EVENT_GROUPS
from streameval.config.time_range import TimeRange
from streameval.errors import UsageError
from streameval.events.models import name_and_version
from streameval.events.times import Interval

_DAY = 86_400
#: A topic is searched so far back for an alarm. With late labels, alarms go by whole days.
_SEARCHED, _SEARCHED_WITH_JOIN = "7d", "60d"


@click.command(
    cls=CommandWithHelp,
    common="--brokers --topic --labels-topic --labels --since "
    "--until --truth-field --prediction-field --output --config",
)
@click.argument("files", nargs=-1, metavar="[FILE]...")
@click.option(
    "--format",
    "form",
    type=click.Choice(("table", "json"), case_sensitive=False),
    help="Default: table, or json if the name of --output ends so.",
)
@click.option("--output", "-o", metavar="FILE", help="Write there, and not to standard output.")
@takes_config(
    *("stretch", "kafka", "stall_timeout", "labels", *FILE_FORMAT),
    *("windows", *EVENT_GROUPS, "join", "drift"),
)
def explain(config: Config, files: Sequence[str], form: str | None, output: str | None) -> None:
    """Search all fields of the events for the cause of an incident.

    --since and --until mark the incident, which is compared with the time before it. Without them,
    it is the latest alarm. --model picks a model, as NAME or NAME@VERSION.

    \b
    streameval explain predictions.csv
    streameval explain --brokers localhost:9092 --topic predictions --since 2h
    """
    from streameval.export.explanation import as_dict, as_text
    from streameval.runtime.replay.explanation import explain_incident

    protect_inputs([*files, *config.reading.labels], output)
    model = config.reading.default_model("") if given_flags("model") else None
    # `reads_topics` wants a time range, which `explain` can choose by itself.
    is_topic = reads_topics(_with_service(config, since=0), files)
    numbers = None if is_topic else _event_numbers(config)
    unbounded: dict[str, str | int | None] = {"since": None, "until": None}
    times, bounds = (numbers, unbounded) if numbers else _times(config, is_topic)
    adjust = partial(_adjusted, bounds=bounds, model=model, is_topic=is_topic)
    with ExitStack() as keep:
        result = read_input(_with_service(config, **bounds), files, keep=keep, adjust=adjust)
        if numbers and result.snapshot.timed:
            raise UsageError(
                "these events have times, so give --since a time, or a span such as 2h"
            )
        finding = explain_incident(result, times, model)
    if (form or ("json" if str(output).lower().endswith(".json") else "table")) == "json":
        text = json.dumps(as_dict(finding), indent=2) + "\n"
    else:
        text = as_text(finding, config.reading.zone())
    write_output([text.encode()], output)
    warnings = [f"WARNING {caveat}" for caveat in result.snapshot.warnings]
    for line in (*result.notes, *result.replay.rejects.summary(), *warnings, *refusals_of(result)):
        click.echo(line, err=True)


def _with_service(config: Config, **settings: str | int | None) -> Config:
    return replace(config, service=replace(config.service, **settings))  # type: ignore[arg-type]


def _event_numbers(config: Config) -> Interval | None:
    """Read --since and --until as the numbers of events, which a file without times has instead."""
    since, until = str(config.service.since), str(config.service.until or "")
    if not (re.fullmatch(r"\d{1,9}", since) and re.fullmatch(r"\d{0,9}", until)):
        return None
    if re.fullmatch(r"20\d\d[01]\d[0-3]\d", since):  # This is a date.
        return None
    return Interval(int(since), int(until) if until else math.inf)


def _times(config: Config, is_topic: bool) -> tuple[Interval | None, dict[str, str | int | None]]:
    """Give the incident's times if they are marked, and the --since from which to read."""
    now, is_marked = time.time(), config.service.since is not None
    if not is_marked and config.service.until is None:
        searched = _SEARCHED_WITH_JOIN if is_topic and config.join_specs() else _SEARCHED
        return None, {"since": searched if is_topic else None}
    given = TimeRange.of(config if is_marked else _with_service(config, since=0), now)
    start, end = given.up_to(now)
    start = start - max(_DAY, end - start) if is_marked else end - 7 * _DAY
    since = int(start) if is_topic and start > 1e8 else 0
    return given.times if is_marked else None, {"since": since}


def _adjusted(
    config: Config, bounds: dict[str, str | int | None], model: str | None, is_topic: bool
) -> Config:
    """Read the time before too, and keep a --model from putting other models' events in it."""
    config = _with_service(config, **bounds)
    if model is None:
        return config
    name: str | None = name_and_version(model)[0]
    topics = config.reading.topic if given_flags("topic") else config.inputs
    if is_topic and sum(config.inputs[topic].has_predictions for topic in topics) > 1:
        name = config_reader("model")().reading.model
    return replace(config, reading=replace(config.reading, model=name))
