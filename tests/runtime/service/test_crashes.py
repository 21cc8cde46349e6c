"""Nothing is lost or counted twice, whenever the process or the broker dies."""

import signal
import time
from concurrent.futures import ThreadPoolExecutor
from random import Random

import numpy as np
import pytest

from tests.services.topics import Topics


def stream(count, classes=10):
    """Simulated events, and their matrix."""
    cells = np.random.default_rng(0).integers(0, classes * classes, count)
    values = [b'{"y_true":%d,"y_pred":%d}' % divmod(n, classes) for n in range(classes * classes)]
    return [values[n] for n in cells.tolist()], np.bincount(cells).reshape(classes, -1).tolist()


def test_kill_9_at_twenty_moments_of_a_million_events(kafka, service, tmp_path):
    (events, matrix), random = stream(1_000_000), Random(1)
    topic, resumed_at = kafka.create(partitions=4), []
    flags = ["--state-dir", tmp_path / "state", "--checkpoint-interval", "1s"]
    with ThreadPoolExecutor(1) as pool:
        for start in range(0, len(events), 50_000):
            run = service(topic, *flags).listening()
            first = run.scrape()
            total = first.total("window_events", window="all")
            resumed_at.append(total - first.total("evaluated_events_total"))
            sending = pool.submit(kafka.send, topic, events[start : start + 50_000])
            if start % 200_000 == 0:  # so that some runs get this far on a slow machine too
                run.saved()
            time.sleep(random.uniform(0.3, 1.6))  # the moment of the crash, around a checkpoint
            run.stop(signal.SIGKILL)
            sending.result()
    run = service(topic, *flags).ready(120)
    assert run.window(topic)["confusion"] == run.window(topic, "1h")["confusion"] == matrix
    assert len(set(resumed_at)) > 3, "too few of the runs resumed from a checkpoint"


def counted_here(run):
    return run.scrape().total("evaluated_events_total")


@pytest.fixture(scope="module")
def broker(own_broker):
    return own_broker()


def test_the_broker_is_late_stops_and_comes_back(broker, launch, tmp_path):
    """Both clients at once, since each start of a broker takes its time."""
    (events, matrix), topics = stream(200_000), Topics(broker.address)
    topic = topics.create(partitions=3)
    topics.send(topic, events[:100_000])
    broker.stop(signal.SIGTERM)

    def start(client):
        where = ["--brokers", broker.address, "--topic", topic, "--client", client]
        return launch("run", *where, "--state-dir", tmp_path / client).listening()

    clients = ["librdkafka", "kafka-python"]
    runs = [start(client) for client in clients]
    for run in runs:
        run.wait(lambda run=run: "can't use Kafka" in run.log())
    broker.start()
    for run in runs:
        run.counted(topic, 100_000)
    with ThreadPoolExecutor(1) as pool:
        sending = pool.submit(topics.send, topic, events[100_000:])
        runs[0].wait(lambda: counted_here(runs[0]) > 100_000)
        broker.stop(signal.SIGKILL)
        for run in runs:
            run.wait(lambda run=run: run.status("/readyz") == 503, 30, is_promised=True)
            run.wait(lambda run=run: run.scrape().value("kafka_up") == 0, 30, is_promised=True)
            assert np.isnan(run.scrape().total("kafka_consumer_lag_messages"))
            assert run.status("/healthz") == 200
        broker.start()
        sending.result()
    for run in runs:
        assert run.counted(topic, 200_000)["confusion"] == matrix
        assert run.ready().scrape().total("kafka_skipped_messages_total") == 0

    broker.stop(signal.SIGKILL)
    assert [run.stop() for run in runs] == [0, 0]
    for client in clients:  # the state serves without any broker
        assert start(client).window(topic)["confusion"] == matrix
    broker.start()


def test_a_broker_that_hangs(broker, launch):
    topic = Topics(broker.address).create()
    where = ["--brokers", broker.address, "--topic", topic, "--client"]
    runs = [launch("run", *where, client).ready() for client in ("librdkafka", "kafka-python")]
    broker.signal(signal.SIGSTOP)
    try:
        for run in runs:
            run.wait(lambda run=run: run.scrape().value("kafka_up") == 0, 30, is_promised=True)
            assert run.status("/readyz") == 503
    finally:
        broker.signal(signal.SIGCONT)
    Topics(broker.address).send(topic, stream(1000)[0])
    for run in runs:
        run.counted(topic, 1000)
