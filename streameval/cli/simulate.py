"""`streameval simulate`: writes simulated predictions to the user's broker."""

import logging
import threading
import time

import click

from streameval.cli.help import CommandWithHelp
from streameval.cli.options import takes_config
from streameval.cli.process import run_until_signalled
from streameval.config.config import Config
from streameval.counts.windows.span import parse_duration
from streameval.runtime.demo import late_labels, simulation
from streameval.runtime.wiring import explaining_kafka_errors, make_librdkafka

log = logging.getLogger(__name__)


@click.command(
    cls=CommandWithHelp, common="--brokers --topic --labels-topic --cycle --kafka-config"
)
@click.option(
    "--cycle",
    default="10m",
    metavar="SPAN",
    help="One class of one model degrades in the middle third of each cycle. Default: 10m.",
)
@takes_config("kafka", "join_horizon")
def simulate(config: Config, cycle: str) -> None:
    """Write the demo's simulated models to your own broker.

    The model whose labels take days goes to the first topic whose join waits that long.

    \b
    streameval simulate --brokers localhost:9092 --topic predictions
    """
    seconds, topic = parse_duration(cycle), config.topic_list()[0]
    labels = next(iter(config.inputs[topic].reading.labels_topic), None)
    client, properties = make_librdkafka(config, "simulate")
    from streameval.kafka.creation import ensure_writable
    from streameval.runtime.demo.broker import DemoProducer

    with explaining_kafka_errors(config):
        for name in config.topic_list():
            ensure_writable(client, properties, name)
    producer = DemoProducer(properties)
    log.info("writing simulated events to %s at %s", topic, config.service.broker_list())
    on_tick = None
    for name, source in config.inputs.items():
        if source.has_predictions and source.join and source.horizon() >= late_labels.HORIZON:
            late = late_labels.LateLabels(producer.send, (name, source.join), time.time())
            on_tick = late.write_until
            break

    def job(stop: threading.Event) -> None:
        simulation.stream(producer.send, (topic, labels), seconds, stop, on_tick=on_tick)
        producer.flush()

    run_until_signalled(job)
