"""The command `streameval check`, which shows how the newest messages would be read."""

import shlex

import click

from streameval.cli.help import CommandWithHelp
from streameval.cli.options import SERVICE_GROUPS, config_reader, flag_words, takes_config
from streameval.config.config import Config
from streameval.errors import NotYetError, StartError
from streameval.kafka.protocol import Client
from streameval.runtime.acls import missing_acls
from streameval.runtime.advice import Command
from streameval.runtime.check import check_messages
from streameval.runtime.wiring import explaining_kafka_errors, make_client


@click.command(
    cls=CommandWithHelp,
    common="--brokers --topic --labels-topic --messages --truth-field --prediction-field "
    "--score-field --time-field --model-field --schema-registry --kafka-config --config",
)
@click.option(
    "--messages",
    "-n",
    default=10,
    type=click.IntRange(1, 1000),
    metavar="N",
    help="How many to show. Default: 10.",
)
@takes_config(*SERVICE_GROUPS)
def check(config: Config, messages: int) -> None:
    """Show how run would read a topic's newest messages.

    It takes every flag of run, and changes nothing. It also names each right that the Kafka user
    lacks. With --tallies-topic and --group, it tries a worker's.

    \b
    streameval check --brokers localhost:9092 --topic predictions
    streameval check --brokers localhost:9092 --topic predictions -n 100
    """
    client = make_client(config)
    # The user's own flags may have secrets, so the advice shows only the flags to add.
    command = Command(
        lambda more: config_reader(**more)(), lambda more: f"add {shlex.join(flag_words(more))}"
    )
    try:
        with explaining_kafka_errors(config):
            _check_acls(config, client)
            if config.has_topics:
                for line in check_messages(config, client, messages, command):
                    click.echo(line)
    except NotYetError as error:
        raise StartError(str(error)) from None


def _check_acls(config: Config, client: Client) -> None:
    if missing := missing_acls(config, client):
        raise StartError("\n  ".join(["Kafka refuses:", *map(str, missing)]))
    if config.service.group or config.service.tallies_topic:
        click.echo("rights: none is missing")
