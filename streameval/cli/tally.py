"""The command `streameval tally`, which starts a worker."""

import logging

import click

from streameval.cli.help import CommandWithHelp
from streameval.cli.options import takes_config
from streameval.cli.process import on_hangup, run_until_signalled
from streameval.config.config import Config
from streameval.config.option import EVENT_GROUPS
from streameval.config.tallies import tallies_topic
from streameval.errors import UsageError
from streameval.runtime.http import server
from streameval.runtime.http.pages import Pages
from streameval.runtime.wiring import make_librdkafka

log = logging.getLogger(__name__)


@click.command(
    cls=CommandWithHelp,
    common="--brokers --topic --tallies-topic --group --truth-field "
    "--prediction-field --score-field --segment --listen --kafka-config --config",
)
@takes_config("kafka", "reading", "http", "windows", *EVENT_GROUPS)
def tally(config: Config) -> None:
    """Count a share of a topic, for `run --tallies-topic` to add up.

    \b
    streameval tally --brokers localhost:9092 --topic predictions \\
        --tallies-topic tallies --group workers
    """
    if not (output := tallies_topic(config)) or not config.service.group:
        raise UsageError("a worker needs --tallies-topic to write to, and the workers' --group")
    make_librdkafka(config, "tally")
    from streameval.runtime.worker.worker import Worker

    on_hangup(lambda: log.warning("a worker does not reload; it has no state, so restart it"))
    worker = Worker(config, config.service.group, output)
    listener = server.listen(*config.service.listen_address())
    server.Server(Pages(lambda: worker.status, reports=False), listener)
    log.info(
        "worker %s counts %s into %s; its own metrics are at %s/metrics",
        *(worker.name, ", ".join(config.topic_list()), output, server.url(listener)),
    )
    run_until_signalled(worker.run)
