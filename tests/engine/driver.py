"""An engine with production's decoders, join store and saved state, but without a service."""

from streameval.config.config import Config
from streameval.decode.receipt import all_rejected
from streameval.export import json_report
from streameval.join.spec import MAX_CACHE_BYTES
from streameval.kafka.protocol import Position
from streameval.runtime.pipeline import Pipeline
from streameval.runtime.reading.ledger import TopicQuality
from streameval.runtime.reading.metadata import OffsetRange
from streameval.runtime.reading.ordering import ReorderBuffer
from streameval.runtime.service.progress import Progress
from streameval.runtime.wiring import make_decoders
from streameval.state.checkpoint import Checkpoint, restore
from streameval.state.format import Head
from streameval.state.join_store import SqliteEntryStore, temporary_database
from streameval.state.store import Store
from streameval.tally.adder import TallyAdder
from streameval.tally.format import read_tally
from tests.fake_kafka import records
from tests.reports import without_examples
from tests.state.fixtures import stored


class Driver:
    """With a directory, it starts from the state that is there."""

    def __init__(self, settings, directory=None, cache_bytes=MAX_CACHE_BYTES):
        config = Config.of(topic=("events",), **settings)
        self._pipeline = Pipeline(config.engine_spec)
        self.engine = self._pipeline.engine
        self.engine.joins.cache_bytes = cache_bytes
        self._store = Store(directory) if directory else None
        self._written, self._entries = {}, None
        if self._store:
            restore(self._store, self.engine)
        if config.reading.labels_topic:
            database = self._store.connection() if self._store else temporary_database()
            self._entries = SqliteEntryStore(database)
        self._wire(config)

    def _wire(self, config):
        self._decoders = make_decoders(config, self._pipeline)
        if self._entries:
            specs = config.join_specs().items()
            self.engine.start_joins({name: (spec, self._entries) for name, spec in specs})

    def reconfigure(self, settings, now):
        config = Config.of(topic=("events",), **settings)
        self.engine.reconfigure(config.engine_spec, now)
        self._wire(config)

    def send(self, topic, events, now):
        poll = self._decoders[topic].decode(records(topic, events), now)
        self.engine.feed(poll.events, poll.receipt.rejected, now)

    def send_interleaved(self, partitions, random, now):
        """`partitions` has the events of each. They are read in any order, and in any parts."""
        read = dict.fromkeys(partitions, Position(0))
        ranges = {name: OffsetRange(0, len(events)) for name, events in partitions.items()}
        buffer = ReorderBuffer(read, 600, 0)
        while unread := [name for name, at in read.items() if at.offset < ranges[name].high]:
            name = random.choice(unread)
            start = read[name].offset
            events = partitions[name][start : start + random.randint(1, 15)]
            polled = records(name.topic, events, start, name.number)
            poll = self._decoders[name.topic].decode(polled, now)
            read[name] = Position(start + len(events))
            buffer.add([poll], read)
            batch = buffer.release(ranges, 0, now, is_busy=False)
            self.engine.feed(batch.events, all_rejected(batch.receipts), now)

    def add_tallies(self, tallies, now):
        checked = [read_tally(tally, now, now) for tally in tallies]
        self.engine.feed([], all_rejected(TallyAdder(self.engine).add(checked, now)), now)

    def save(self, now):
        if self._entries:
            self._entries.flush()
        progress = Progress(TopicQuality(lambda: now)).dump()
        head = Head(time=now, engine=self.engine.dump(), progress=progress)
        checkpoint = Checkpoint(head, self._written)
        checkpoint.write(self._store)
        self._written = checkpoint.parts

    def close(self):
        self._store.close()

    def document(self, now):
        return stored(without_examples(json_report.document(self.engine.snapshot(now))))
