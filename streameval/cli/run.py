"""The command `streameval run`, which starts the service and its HTTP server."""

import logging
import threading

import click

from streameval.cli.help import CommandWithHelp
from streameval.cli.options import SERVICE_GROUPS, config_reader, takes_config
from streameval.cli.process import on_hangup, run_until_signalled
from streameval.config.config import Config
from streameval.runtime.http import server
from streameval.runtime.http.pages import Pages
from streameval.runtime.service.default_state import OtherStateError
from streameval.runtime.service.service import Reloads, Service
from streameval.runtime.wiring import make_client

log = logging.getLogger(__name__)


@click.command(
    cls=CommandWithHelp,
    common="--brokers --topic --labels-topic --truth-field --prediction-field --score-field "
    "--segment --window --listen --kafka-config --config",
    keys="targets",
)
@takes_config(*SERVICE_GROUPS)
def run(config: Config) -> None:
    """Serve live metrics, drift alarms and a page for a topic.

    SIGHUP reloads the settings.

    \b
    streameval run --brokers localhost:9092 --topic predictions
    streameval run --brokers localhost:9092 --topic predictions \\
        --labels-topic labels --segment region --listen 0.0.0.0:8464
    """
    read, reloads = config_reader(), Reloads(maxlen=1)
    on_hangup(lambda: reloads.append(read))  # Set early: a large state takes long to load.
    serving = Serving(config)
    serving.service.reloads = reloads
    run_until_signalled(serving.run)


class Serving:
    """A service that is ready to run, and that already answers at `url`."""

    def __init__(self, config: Config) -> None:
        address = config.service.listen_address()
        self._client = make_client(config)
        self.service = Service(config, self._client)
        listener = server.listen(*address)
        server.Server(Pages(lambda: self.service.status), listener)
        self.url = server.url(listener)

    def run(self, stop: threading.Event) -> None:
        try:
            self._run_service(stop)
        except OtherStateError as error:
            log.info("this is cluster %s, which may have another state", error.cluster_id)
            first = self.service
            first.close()
            self.service = Service(first.config, self._client, cluster_id=error.cluster_id)
            self.service.reloads = first.reloads
            self._run_service(stop)

    def _run_service(self, stop: threading.Event) -> None:
        service, directory = self.service, self.service.state_directory
        log.info(
            "reading %s from %s with %s; %smetrics at %s/metrics",
            *(", ".join(service.topics), service.config.service.broker_list(), self._client.name),
            *(f"saving the state in {directory}; " if directory else "", self.url),
        )
        service.run(stop)
