"""What the sections share: a real broker, filled topics, and the table of results."""

import tempfile
import time
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path

import psutil

from benchmarks import traffic
from tests.services.broker import Broker
from tests.services.program import COMMAND, Program, fetch
from tests.services.topics import Topics
from tests.services.waiting import is_listening


def cpu_seconds(process):
    return sum(process.cpu_times()[:2])


def shown(value):
    if value == float("inf"):
        return "never"
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


class Bench(ExitStack):
    def __init__(self):
        super().__init__()
        self.directory = Path(self.enter_context(tempfile.TemporaryDirectory()))
        self.missed = 0
        #: What starts the program under test.
        self.program = COMMAND
        self._topics = {}

    def row(self, measure, value, unit="", *, at_least=None, at_most=None, beside=()):
        target = verdict = ""
        if at_least is not None or at_most is not None:
            met = value >= at_least if at_most is None else value <= at_most
            target = f"≥ {at_least:,}" if at_most is None else f"≤ {at_most:,}"
            verdict = "met" if met else "MISSED"
            self.missed += not met
        cells = [measure, f"{shown(value)} {unit}".strip(), target, verdict, *map(shown, beside)]
        print(f"| {' | '.join(cells)} |", flush=True)

    @cached_property
    def kafka(self):
        broker = Broker(self.directory)
        self.callback(broker.stop)
        return Topics(broker.start().address)

    def topic(self, kind, events, codec="none"):
        """A topic of four partitions with this many simulated events of a kind."""
        if (kind, events, codec) not in self._topics:
            name = self._topics[kind, events, codec] = self.kafka.create(partitions=4)
            self.fill(name, getattr(traffic, kind)(events), codec)
        return self._topics[kind, events, codec]

    def fill(self, topic, events, codec="none"):
        self.kafka.send(
            topic,
            events,
            {"linger.ms": 50, "compression.type": codec, "delivery.report.only.error": True},
        )

    @contextmanager
    def service(self, topic, *arguments, command="run"):
        where = ["--brokers", self.kafka.address, "--topic", topic, "--start", "earliest"]
        home = {"XDG_STATE_HOME": tempfile.mkdtemp(dir=self.directory)}
        log = self.directory / "service.log"
        program = Program(log, command, *where, *arguments, command=self.program, env=home)
        try:
            while not is_listening(program.port):  # closely: the measuring starts here
                assert program.process.poll() is None, program.log()
                time.sleep(0.002)
            yield program
        finally:
            program.stop()

    def until(self, program, done):
        """Scrape once a second, as an eager Prometheus would, until `done()`."""
        scraped = time.monotonic()

        def scraping():
            nonlocal scraped
            if time.monotonic() >= scraped + 1:
                scraped = time.monotonic()
                fetch(program.url + "/metrics", headers={"Accept-Encoding": "gzip"})
            return done()

        program.wait(scraping, 900)

    def cpu_until(self, program, done=None):
        """The CPU-seconds that it spends from now until `done()`, or else until it is ready."""
        process = psutil.Process(program.process.pid)
        before = cpu_seconds(process)
        # Told by the log: asking /readyz this often would be a load of its own.
        self.until(program, done or (lambda: " ready: " in program.log()))
        return cpu_seconds(process) - before

    def service_rate(self, topic, events, *arguments):
        """Events per CPU-second of the whole process, from its first answer until it is ready."""
        with self.service(topic, *arguments) as program:
            spent = self.cpu_until(program)
            scrape = program.ready().scrape()  # the log is a moment ahead of the report
            assert scrape.total("consumed_messages_total") >= events
            assert scrape.total("evaluated_events_total") >= 0.98 * events, program.log()
        return events / spent
