"""What a worker writes for some events, and a service that adds such tallies up."""

from streameval.config.config import Config
from streameval.runtime.pipeline import Pipeline
from streameval.runtime.wiring import make_decoders
from streameval.tally.writer import TallyWriter
from tests.fake_kafka import NOW, records
from tests.rig import Rig


def tallied(events, max_bytes=None, now=NOW, progress=(), **settings):
    config = Config.of(topic=("events",), **settings)
    decoder = make_decoders(config, Pipeline(config.engine_spec))["events"]
    batch = decoder.decode(records("events", events), now).batch()
    writer = TallyWriter(config.engine_spec, "worker-1")
    writer.max_bytes = max_bytes or writer.max_bytes
    of_topics = {"events": list(progress)}
    return list(writer.tallies(batch.events, batch.receipts, of_topics, batch.samples))


class ReaderRig(Rig):
    def __init__(self, directory=None, **settings):
        super().__init__(directory, tallies_topic="tallies", **settings)

    def mismatches(self):
        found = self.scrape().find("tally_mismatches_total")
        return {each.labels["setting"]: each.value for each in found if each.value}
