"""Counting some topics a second time, apart from the service's own counts."""

import math
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace

from streameval.config.config import Config
from streameval.decode.receipt import Receipt
from streameval.engine.engine import Engine
from streameval.errors import Reason
from streameval.events.times import Interval
from streameval.kafka.protocol import Client
from streameval.runtime.clock import Clock
from streameval.runtime.reading.quality import TopicQuality
from streameval.runtime.reading.survey import Survey
from streameval.runtime.replay.topics.bounds import Bounds, Wanted
from streameval.runtime.replay.topics.reading import Reading
from streameval.runtime.wiring import make_decoders
from streameval.state.join_store import SqliteEntryStore, temporary_database

_ALWAYS = Interval(-math.inf, math.inf)
_EVERYTHING = Wanted(_ALWAYS, _ALWAYS, _ALWAYS, _ALWAYS, needed_from=-math.inf)


class Recount:
    """A second count of some topics. Only one thread at a time may use it."""

    def __init__(
        self, config: Config, topics: Collection[str], stores: Mapping[str, str], clock: Clock
    ) -> None:
        """`stores` has the name of each join's store."""
        self.topics, self.engine = topics, Engine(config.engine_spec)
        self.quality = TopicQuality(clock.monotonic, logs=False)
        self.rejected: dict[str, Counter[Reason]] = {topic: Counter() for topic in topics}
        #: The topics that have given events.
        self.counted: set[str] = set()
        self.is_cancelled = False
        self._config, self._clock, self._is_first_round = config, clock, True
        self.quality.configure(config)
        joins = {config.inputs[topic].join for topic in topics}
        specs = {join: spec for join, spec in config.join_specs().items() if join in joins}
        #: By join.
        self.stores = {join: SqliteEntryStore(temporary_database(), stores[join]) for join in specs}
        self.engine.start_joins(
            {join: (replace(specs[join], saves_memory=True), self.stores[join]) for join in specs}
        )

    def read(self, client: Client, survey: Survey, keep_names: Collection[str]) -> None:
        """Count the messages from the survey's `starts` to the ends of its `extents`."""
        decoders = make_decoders(self._config, self.engine, keep_names=keep_names)
        reading = Reading(
            *(client, self._clock, Bounds(survey, self._clock.time(), {})),
            {topic: decoders[topic] for topic in self.topics},
            dict.fromkeys(self.topics, _EVERYTHING),
            max_delay=math.inf,
        )
        for release in reading.releases(self._config.service.stall_seconds(), lambda *_: None):
            if self.is_cancelled:
                return
            if release.reached is not None:
                # The service may be behind, so the last message doesn't stand for the present.
                newest = max(sieve.times.end for sieve in reading.sieves.values())
                watermark, now = min(release.reached, newest), self._clock.time()
                self.engine.feed(release.batches(), now=now, reached=watermark)
                self.engine.add_samples(release.samples)
                self.engine.advance(watermark, now)
                self._note(release.receipts)
        self._is_first_round = False

    def _note(self, receipts: Iterable[Receipt]) -> None:
        for receipt in receipts:
            self.rejected[receipt.topic] += receipt.rejected
            if receipt.events:
                self.counted.add(receipt.topic)
            if self._is_first_round:  # the service itself has judged the later messages
                self.quality.note(receipt)
