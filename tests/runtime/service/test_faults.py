"""Faults of topics, the disk and the registry, against the real broker."""

import json
import resource
import signal

import psutil
import pytest

from tests.services.program import fetch
from tests.services.registry import record
from tests.services.topics import encode, pairs

GOOD = {"y_true": 1, "y_pred": 1}


@pytest.fixture
def saving(service, tmp_path):
    flags = ["--state-dir", tmp_path / "state", "--checkpoint-interval", "1s"]
    return lambda topic, *more: service(topic, *flags, *more)


def test_an_aborted_transaction(kafka, service):
    topic = kafka.create()
    run = service(topic).ready()
    producer = kafka.producer({"transactional.id": topic})
    producer.init_transactions(30)
    for count, end in ((5, producer.commit_transaction), (3, producer.abort_transaction)):
        producer.begin_transaction()
        for _ in range(count):
            producer.produce(topic, encode(GOOD))
        producer.flush()
        end()
    for each in (service(topic).ready(), run):
        each.counted(topic, 5)
        each.wait(lambda each=each: each.scrape().total("kafka_consumer_lag_messages") == 0)
    kafka.send(topic, [GOOD])
    run.counted(topic, 6)


@pytest.mark.parametrize("down", [False, True])
def test_a_topic_is_deleted_and_made_again(kafka, saving, down):
    topic = kafka.create()
    kafka.send(topic, [GOOD] * 5)
    run = saving(topic)
    run.counted(topic, 5)
    if down:
        assert run.stop() == 0
    kafka.delete(topic)
    kafka.send(kafka.create(topic), pairs(range(8), range(8)))
    run = saving(topic) if down else run
    assert len(run.counted(topic, 13)["classes"]) == 8
    assert "deleted and made again" in run.log()


def test_a_partition_is_added_and_written_to_at_once(kafka, service):
    topic = kafka.create()
    run = service(topic, "--start", "latest").ready()
    kafka.grow(topic, 2)
    kafka.send(topic, [GOOD] * 7, partition=1)
    run.counted(topic, 7)


def test_expired_offsets_are_counted_as_skipped(kafka, saving):
    topic = kafka.create()
    kafka.send(topic, [GOOD] * 10)
    assert saving(topic).ready().stop() == 0
    kafka.send(topic, [GOOD] * 35)
    kafka.expire(topic, 40)
    run = saving(topic).ready()
    assert run.window(topic)["events"] == 15
    assert run.scrape().value("kafka_skipped_messages_total", partition="0") == 30


def test_without_a_state_a_restart_rebuilds_the_windows(kafka, service):
    topic = kafka.create()
    kafka.send(topic, [GOOD] * 4)
    service(topic).ready().stop(signal.SIGKILL)
    assert service(topic).ready().window(topic, "5m")["events"] == 4


def test_changed_topics_and_client(kafka, saving):
    first, second = kafka.create(), kafka.create()
    for topic in (first, second):
        kafka.send(topic, [GOOD | {"model": "m"}] * 2)
    assert saving(first).ready().stop() == 0
    run = saving(first, "--topic", second).ready()
    assert f"{second} is new to this state" in run.log()
    assert run.stop() == 0
    run = saving(second, "--client", "kafka-python").ready()
    assert f"{first} is no longer read" in run.log()
    assert run.stop() == 0
    assert saving(first, "--topic", second).ready().window("m")["events"] == 4


def test_a_second_process_on_one_state(kafka, saving):
    topic = kafka.create()
    saving(topic).ready()
    second = saving(topic)
    assert second.exit_code() == 1
    assert "another streameval is using" in second.log()


def test_the_group_shows_what_is_saved(kafka, saving):
    topic = kafka.create()
    kafka.send(topic, [GOOD] * 6)
    run = saving(topic, "--group", topic).ready()
    run.wait(lambda: kafka.committed(topic) == {(topic, 0): 6})


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux")
def test_a_full_disk_keeps_the_last_good_state(kafka, saving):
    topic = kafka.create()
    kafka.send(topic, [GOOD] * 3)
    run = saving(topic, "--group", topic).ready()
    run.wait(lambda: kafka.committed(topic) == {(topic, 0): 3})
    # Writes past this size fail. The log stays under it, and SQLite's files don't.
    resource.prlimit(run.process.pid, resource.RLIMIT_FSIZE, (4096, resource.RLIM_INFINITY))
    kafka.send(topic, [GOOD] * 4)
    run.counted(topic, 7)
    run.wait(lambda: run.scrape().value("checkpoint_failures_total") > 1)
    assert "free space" in run.log()
    assert (run.stop(), kafka.committed(topic)) == (1, {(topic, 0): 3})
    again = saving(topic).ready()
    assert again.window(topic)["events"] == 7
    assert again.scrape().value("evaluated_events_total") == 4


@pytest.mark.parametrize(
    "failure", [(503, b""), (404, b"<html>no such upstream</html>")], ids=["down", "proxy"]
)
def test_reading_waits_for_the_registry(kafka, service, registry, failure):
    topic, write = kafka.create(), registry.writer(record(y_true="int", y_pred="int"))
    kafka.send(topic, [GOOD, write(GOOD), GOOD, write(GOOD)])
    registry.failure = failure
    run = service(topic, "--schema-registry", registry.url).listening()
    run.wait(lambda: len(registry.requests) >= 3)
    run.wait(lambda: run.total("kafka_consumer_lag_messages") > 0)  # it is published now and then
    assert (run.status("/readyz"), run.status("/healthz")) == (503, 200)
    assert run.scrape().value("kafka_consumer_lag_messages") == 4
    registry.failure = None
    run.counted(topic, 4)
    assert run.ready().report()["rejected"] == {}


def test_huge_input_leaves_memory_bounded(kafka, launch):
    topic = kafka.create()
    labels = (b'{"y_true":"label-%d","y_pred":"label-%d"}' % (n, n) for n in range(1_000_000))
    kafka.send(topic, labels, {"linger.ms": 50})
    deep = b"[" * 100_000 + b"]" * 100_000
    inside = b'{"y_true":1,"y_pred":1,"x":%s}' % deep
    kafka.send(topic, [GOOD | {"x": "x" * 10_000_000}, deep, inside, GOOD | {"model": "next"}])
    run = launch("run", "--brokers", kafka.address, "--topic", topic).ready(400)
    assert psutil.Process(run.process.pid).memory_info().rss < 300e6
    scrape, report = run.scrape(), json.loads(fetch(run.url + "/api/v1/report?model=next")[1])
    assert scrape.value("window_events", model=topic, window="all") == 1_000_000
    assert scrape.value("accuracy", model=topic, window="all") == 1
    assert scrape.value("numbers_withheld", model=topic, code="classes_folded") == 1
    assert len(scrape.find("class_recall", model=topic)) <= 1001
    assert report["models"]["next"]["windows"]["all"]["events"] == 1
    places = [
        (r["topic"], r["partition"], r["offset"], r["reason"]) for r in report["latest_rejects"]
    ]
    reasons = enumerate(["too_large", "malformed", "malformed"], 1_000_000)
    assert places == [(topic, 0, *each) for each in reasons]
