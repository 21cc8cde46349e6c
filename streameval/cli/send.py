"""The command `streameval send`, which writes the rows of a file to a topic."""

import sys
from pathlib import Path

import click

from streameval.cli.help import CommandWithHelp
from streameval.cli.inputs import progress
from streameval.cli.options import FILE_FORMAT, takes_config
from streameval.config.config import Config
from streameval.config.option import EVENT_GROUPS
from streameval.config.reading import checked_topic
from streameval.errors import UsageError
from streameval.files.opener import STANDARD_INPUT, Opener, shown_name
from streameval.runtime.send.delivery import Delivery
from streameval.runtime.send.messages import messages_of
from streameval.runtime.send.rows import RowReader
from streameval.runtime.wiring import explaining_kafka_errors, make_client


@click.command(
    cls=CommandWithHelp,
    common="--brokers --topic --id-field --truth-field "
    "--time-field --time-zone --kafka-config --config",
)
@click.argument("file", default=STANDARD_INPUT)
@takes_config(
    *("kafka", "stall_timeout"),
    *FILE_FORMAT,
    *(*EVENT_GROUPS, "id_field", "labels_id_field", "labels_time_field"),
)
def send(config: Config, file: str) -> None:
    """Write a file's rows to a topic as JSON events, keyed by id.

    FILE is any file that evaluate reads, or - for standard input. Name its fields as you would
    there, so that dates and decimal commas are converted. The topic must exist.

    \b
    streameval send labels.csv --brokers localhost:9092 --topic labels
    """
    if len(config.reading.topic) != 1:
        raise UsageError("say which one topic to write to, such as --topic labels")
    if file == STANDARD_INPUT and sys.stdin.isatty():
        raise UsageError("name a file, as in: streameval send labels.csv --topic labels")
    topic, client = checked_topic(config.reading.topic[0]), make_client(config)
    config, delivery = config.for_files(topic), Delivery(topic)
    total = Path(file).stat().st_size if Path(file).is_file() else None
    try:
        with (
            progress(in_bytes=True) as update,
            Opener(lambda size: update(advance=size, total=total, description="sending")) as opener,
            explaining_kafka_errors(config),
        ):
            reader = RowReader(config, opener, file)
            update(completed=0)
            delivery.send(client, messages_of(reader), config.service.stall_seconds())
    finally:
        for problem in delivery.problems:
            click.echo(f"{shown_name(file)} {problem}", err=True)
        click.echo(delivery.summary())
    if not (delivery.taken or delivery.bad):
        raise UsageError(f"{shown_name(file)}: there are no rows, only a header or an empty list")
    sys.exit(2 if delivery.bad else 0)
