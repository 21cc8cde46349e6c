"""Backlogs on the real broker, which serves partitions as it likes."""

import json
import time

import pytest

from tests.fake_kafka import NOW
from tests.join.rig import DAY, label, prediction
from tests.services.program import call
from tests.services.topics import encode
from tests.streams import incident, two_hours

FLAGS = ("--baseline-period", "30m", "--model", "m")
#: Makes the service pause partitions often, and tell that it does.
EAGER_TO_PAUSE = """
import sys
from streameval.runtime.reading import ordering
ordering.PAUSE_MESSAGES, hold = 300, ordering.ReorderBuffer._hold
def told(self, until):
    hold(self, until)
    if self.paused:
        print("some partitions are paused", file=sys.stderr)
ordering.ReorderBuffer._hold = told
"""


def write(kafka, events, partitions):
    topic, producer = kafka.create(partitions=partitions), kafka.producer({"batch.size": 8000})
    for event in events:
        producer.produce(topic, encode(event), partition=event["partition"])
    assert producer.flush(60) == 0
    return topic


def recent(events):
    shift = (time.time() - NOW) // 10 * 10
    return [event | {"ts": event["ts"] + shift} for event in events]


def judged(report):
    model = report["models"]["m"]
    alarms = [(each["signal"], each["class"], each["onset"]) for each in model["alarms"]]
    return model["baseline"], alarms


@pytest.fixture(scope="module")
def events():
    return recent(two_hours(incident, events=72_000))


@pytest.fixture(scope="module")
def replayed(events):
    done = call("evaluate", "-", "--format=json", *FLAGS, input="\n".join(map(json.dumps, events)))
    baseline, alarms = judged(json.loads(done.stdout))
    assert alarms
    return baseline, alarms


def test_a_backlog_gives_the_alarms_of_a_replay(kafka, service, events, replayed):
    small_fetches = ["-X", "max.partition.fetch.bytes=20000", "-X", "fetch.wait.max.ms=20"]
    run = service(write(kafka, events, 12), *FLAGS, *small_fetches, prelude=EAGER_TO_PAUSE)
    run.counted("m", len(events), 90)
    assert judged(run.report()) == replayed
    assert "paused" in run.log()


def test_workers_give_the_alarms_of_a_replay(kafka, launch, events, replayed):
    topic = write(kafka, events, 12)
    where = ["--brokers", kafka.address, "--tallies-topic", f"{topic}-tallies"]
    for _ in range(2):
        launch("tally", *where, "--topic", topic, "--group", topic, "--model", "m")
    reader = launch("run", *where, *FLAGS[:2])
    reader.counted("m", len(events), 90)
    reader.wait(lambda: judged(reader.report())[1] == replayed[1])
    assert reader.report()["models"]["m"]["baseline"] == replayed[0]

    def lags():
        found = reader.scrape().find("kafka_consumer_lag_messages", topic=topic)
        return [lag.value for lag in found]

    reader.wait(lambda: lags() == [0] * 12)  # a worker's offsets may come after its counts


def test_600_partitions(kafka, service, replayed, events):
    spread = [event | {"partition": number % 600} for number, event in enumerate(events)]
    run = service(topic := write(kafka, spread, 600), *FLAGS)
    run.counted("m", len(events), 90)
    assert judged(run.report()) == replayed
    kafka.delete(topic)  # it would slow down the broker for all later tests


def test_a_replay_of_800_000_pairs_fits_a_store_that_holds_a_horizon(kafka, launch):
    size, start = 800_000, time.time() - 11 * DAY
    times = [start + number * 10 * DAY / size for number in range(size)]
    topic, other = kafka.create(partitions=6), kafka.create(partitions=3)
    kafka.send(topic, (prediction(n, 1, ts=ts) for n, ts in enumerate(times)))
    kafka.send(other, (label(n, 1, ts=ts + DAY / 2) for n, ts in enumerate(times)))
    where = ["--brokers", kafka.address, "--topic", topic, "--labels-topic", other]
    store = ["--join-horizon", "1d", "--join-max-events", 2 * size // 10]
    run = launch("run", *where, *store, "--start", "earliest").ready(120)
    assert run.window(topic)["events"] == size
