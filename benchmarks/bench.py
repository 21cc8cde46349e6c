"""What the sections share: a real broker, filled topics, and the table of results."""

import tempfile
import time
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path
from statistics import median

import psutil

from benchmarks import traffic
from benchmarks.results import RATIO_MARGIN, SEEDED_MARGIN, WIDE_MARGIN, Row
from benchmarks.sizes import sized
from tests.services.broker import Broker
from tests.services.program import COMMAND, Program, fetch
from tests.services.topics import Topics
from tests.services.waiting import is_listening


def cpu_seconds(process):
    return sum(process.cpu_times()[:2])


def peak_megabytes(program):
    """The largest resident size so far, as Linux has recorded it."""
    lines = Path(f"/proc/{program.process.pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if "VmHWM" in line) * 1024 / 1e6


def in_turn(rounds, **measures):
    """Take the measures one after the other, in several rounds, and give the values of each."""
    values = {name: [] for name in measures}
    for _ in range(sized(rounds, 1)):
        for name, measure in measures.items():
            values[name].append(measure())
    return values


def median_ratio(values, references):
    """The machine's speed drifts, so this is steadier than the ratio of the two medians."""
    return median(value / reference for value, reference in zip(values, references, strict=True))


class Bench(ExitStack):
    def __init__(self):
        super().__init__()
        self.directory = Path(self.enter_context(tempfile.TemporaryDirectory()))
        #: The results of the section that is running.
        self.rows = []
        #: What starts the program under test.
        self.program = COMMAND
        self._topics = {}

    def row(self, measure, value, unit="", **more):
        """Add a result. Its target, if it has one, is a promise: the run fails if it is missed."""
        self.rows.append(Row(measure, value, unit, **more))
        print(self.rows[-1], flush=True)

    def ratio(self, measure, value, **more):
        """Add a ratio of two times. Like the next two kinds, it fails only if it has regressed."""
        self.row(measure, value, "x", margin=RATIO_MARGIN, is_timed=True, **more)

    def timed(self, measure, value, unit, **more):
        """Add a result that follows the machine's speed of the moment."""
        self.row(measure, value, unit, margin=WIDE_MARGIN, is_timed=True, **more)

    def seeded(self, measure, value, unit, **more):
        """Add the result of a simulation, which only depends on its seeds."""
        self.row(measure, value, unit, margin=SEEDED_MARGIN, **more)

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

    def fill(self, topic, messages, codec="none"):
        """Write encoded messages. This does less for each one than the tests' `send`."""
        failures = []
        settings = {
            "linger.ms": 50,
            "compression.type": codec,
            "delivery.report.only.error": True,
            "on_delivery": lambda error, _: failures.append(error),
        }
        producer = self.kafka.producer(settings)
        producer.list_topics(topic, 30)  # Otherwise it may wait a second to learn of the topic.
        for message in messages:
            while True:
                try:
                    producer.produce(topic, message)
                    break
                except BufferError:
                    producer.poll(0.01)
        assert producer.flush(120) == 0
        assert not failures, failures[0]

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

    def cpu_until(self, program, done=None, is_scraped=True):
        """The CPU-seconds that it spends from now until `done()`, or else until it is ready."""
        process = psutil.Process(program.process.pid)
        before = cpu_seconds(process)
        # Told by the log: asking /readyz this often would be a load of its own.
        done = done or (lambda: " ready: " in program.log())
        if is_scraped:
            self.until(program, done)
        else:
            program.wait(done, 900)
        return max(cpu_seconds(process) - before, 0.01)  # A tiny run may take less than a tick.

    def service_rate(self, topic, events, *arguments, peaks=None, is_scraped=True):
        """Events per CPU-second of the whole process, from its first answer until it is ready.

        It adds the process's peak size to the list `peaks`.
        """
        with self.service(topic, *arguments) as program:
            spent = self.cpu_until(program, is_scraped=is_scraped)
            program.ready()  # the log is a moment ahead of the report
            assert program.total("consumed_messages_total") >= events
            assert program.total("evaluated_events_total") >= 0.98 * events, program.log()
            if peaks is not None:
                peaks.append(peak_megabytes(program))
        return events / spent
