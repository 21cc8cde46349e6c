"""The real service, on a fake Kafka and a fake clock. The test's own thread turns its loop."""

from collections import Counter

from streameval.config.config import Config
from streameval.export import json_report
from streameval.export.gauges import prometheus
from streameval.runtime.service.service import Service
from tests.fake_kafka import NOW, FakeClock, FakeKafka
from tests.reports import without_examples
from tests.services.program import Scrape

_TICK = 0.001
_PATIENCE = 3


class WaitingError(Exception):
    """The service doesn't read on. The text is that of `/readyz`."""


class Rig:
    """With a directory, it is restored from there, and saved at the end of a `with`."""

    def __init__(self, directory=None, cluster=None, batch_seconds=0, **settings):
        defaults = {"brokers": ("fake",), "topic": ("events",), "start": "earliest"}
        defaults |= {"state": directory is not None}
        config = Config.of(**defaults | settings, state_dir=directory and str(directory))
        self.start(config, cluster, batch_seconds)

    def start(self, config, cluster=None, batch_seconds=0, cluster_id=None):
        self.config = config
        self.clock, self.kafka = FakeClock(), cluster or FakeKafka()
        self.service = Service(self.config, self.kafka, self.clock, batch_seconds, cluster_id)
        self._scraper = prometheus.Scraper()
        self.engine, self.progress = self.service.engine, self.service.progress
        if not cluster:
            self.kafka.first = {each: at.offset for each, at in self.progress.positions.items()}

    def send(self, *values, topic=None, now=NOW):
        """Write events, raw values or `Message`s, and let the service count them."""
        self.clock.now = now
        self.kafka.write(topic or self.service.topics[0], values)
        return self.catch_up()

    def catch_up(self):
        deadline = self.clock.elapsed + _PATIENCE
        self.step()
        while self.progress.quality.to_read_again or any(self.lags().values()):
            if self.clock.elapsed > deadline:
                self.service.publish()
                raise WaitingError(self.service.status.pipeline.not_ready)
            self.step()
        return self

    def lags(self):
        ranges, positions = self.service.watcher.metadata.ranges, self.progress.positions
        return {p: max(0, ranges[p].high - at.offset) for p, at in positions.items() if p in ranges}

    def wait(self, seconds):
        """Let so much time pass, on both clocks."""
        for _ in range(seconds):
            self.clock.now += 1
            self.step(1)
        return self

    def step(self, seconds=_TICK):
        self.clock.sleep(seconds)
        self.service.watcher.look(self.kafka)
        self.service.step()
        self._finish_reading_again()

    def _finish_reading_again(self):
        """That thread's batches end by the clock, so its polls must take time."""
        if reading := self.service.rereading.round:
            clock, elapsed, self.kafka.clock = self.kafka.clock, self.clock.elapsed, self.clock
            reading.exception(timeout=60)
            self.kafka.clock, self.clock.elapsed = clock, elapsed

    def save(self):
        self.service.checkpoints.begin().result()
        return self

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.service.close()

    @property
    def rejected(self):
        by_reason = Counter()
        for (_, reason), count in self.service.ledger.rejected.items():
            by_reason += {reason: count}
        return by_reason

    @property
    def examples(self):
        return list(self.service.ledger.latest)

    @property
    def consumed(self):
        return sum(self.service.ledger.consumed.values())

    @property
    def ignored(self):
        return sum(self.service.ledger.ignored.values())

    def snapshot(self, now=NOW):
        return self.engine.snapshot(now)

    def report(self, model="events", window="all", now=NOW):
        return self.snapshot(now).models[model].windows[window].report()

    def document(self, now=NOW, examples=False):
        document = json_report.document(self.snapshot(now))
        return document if examples else without_examples(document)

    def status(self, now=NOW):
        self.send(now=now).service.publish()
        return self.service.status

    def text(self, now=NOW):
        return b"".join(self._scraper.render(self.status(now))).decode()

    def scrape(self, now=NOW):
        return Scrape(self.text(now))
