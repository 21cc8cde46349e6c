"""`streameval demo`: runs the service on simulated models and an embedded broker."""

import logging
import threading
import time
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait
from functools import partial
from tempfile import TemporaryDirectory

import click

from streameval.cli.help import CommandWithHelp
from streameval.cli.options import takes_config
from streameval.cli.process import run_until_signalled
from streameval.cli.run import Serving
from streameval.config.config import Config
from streameval.errors import UsageError
from streameval.kafka.choice import has_librdkafka

#: The models degrade for the middle third of each cycle.
_CYCLE_SECONDS = 60


@click.command(cls=CommandWithHelp, common="--listen")
@takes_config("http")
def demo(config: Config) -> None:
    """Watch simulated models. It needs no broker, Docker or Java.

    \b
    streameval demo
    streameval demo --listen 127.0.0.1:9000
    """
    if not has_librdkafka():
        raise UsageError("the demo's broker is part of confluent-kafka; install that package")
    from streameval.runtime.demo import late_labels, screen, simulation
    from streameval.runtime.demo.broker import EmbeddedBroker

    logging.getLogger("streameval").setLevel(logging.ERROR)  # Log lines would tear the live table.
    topics = simulation.TOPIC, simulation.LABELS_TOPIC
    late_topics = late_labels.TOPIC, late_labels.LABELS_TOPIC
    broker = EmbeddedBroker(*topics, *late_topics)
    late = late_labels.LateLabels(broker.send, late_topics, time.time())
    late.write_until(time.time())  # The service then reads these weeks as a backlog.
    broker.flush()
    directory = TemporaryDirectory(prefix="streameval-demo-")
    serving = Serving(
        Config.of(
            brokers=(broker.address,),
            topic=(simulation.TOPIC,),
            labels_topic=(simulation.LABELS_TOPIC,),
            join_horizon="20s",
            topics={
                late_labels.TOPIC: {
                    "labels_topic": (late_labels.LABELS_TOPIC,),
                    "join_horizon": "90d",
                }
            },
            score_field="scores",
            value_field="amount",
            segment=("region",),
            models={
                "fraud": {
                    "positive": "fraud",
                    "costs": {"fraud": {"ok": 100}, "ok": {"fraud": 5}},
                    "at_fpr": ("0.01",),
                    "at_precision": ("0.8",),
                },
                simulation.TAGGER.name: {"multi_label": True},
                "triage": {"champion": "v1"},
                "churn": {"positive": "leaves"},
                late_labels.MODEL.name: {"positive": "returned", "baseline_period": "7d"},
            },
            start="earliest",
            window=("30s", "5m"),
            drift_step="1s",
            baseline_period="15s",
            state_dir=directory.name,
            listen=config.service.listen,
        )
    )
    simulate = partial(simulation.stream, more=[simulation.TAGGER], on_tick=late.write_until)

    def job(stop: threading.Event) -> None:
        with directory, ThreadPoolExecutor() as pool:
            parts = [
                pool.submit(simulate, broker.send, topics, _CYCLE_SECONDS, stop),
                pool.submit(serving.run, stop),
                pool.submit(screen.show, lambda: serving.service.status, serving.url, stop),
            ]
            wait(parts, return_when=FIRST_COMPLETED)
            stop.set()
            for part in parts:
                part.result()

    run_until_signalled(job)
