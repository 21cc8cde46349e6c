"""What a worker writes for some events, and a service that adds such tallies up."""

from streameval.config.config import Config
from streameval.engine.engine import Engine
from streameval.runtime.wiring import make_decoders
from streameval.tally.writer import TallyWriter
from tests.fake_kafka import NOW, records
from tests.rig import Rig


def tallied(events, max_bytes=None, now=NOW, stands=(), **settings):
    config = Config.of(topic=("events",), **settings)
    decoder = make_decoders(config, Engine(config.engine_spec))["events"]
    delivery = decoder.decode(records("events", events), now)
    writer = TallyWriter(config.engine_spec, "worker-1")
    writer.max_bytes = max_bytes or writer.max_bytes
    samples, stands = [own for _, own in delivery.samples], {"events": list(stands)}
    return list(writer.tallies(delivery.events, [delivery.receipt], stands, samples))


class ReaderRig(Rig):
    def __init__(self, directory=None, **settings):
        super().__init__(directory, tallies_topic="tallies", **settings)

    def misfits(self):
        found = self.scrape().find("tally_mismatches_total")
        return {each.labels["setting"]: each.value for each in found if each.value}
