"""Workers against the real broker."""

import re
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from random import Random

from tests.services.program import fetch
from tests.services.registry import record
from tests.services.topics import Topics, pairs
from tests.services.waiting import wait_for


def shares(*workers):
    return sorted(each.scrape().value("tally_assigned_partitions") for each in workers)


def test_workers_come_stop_hang_and_die_in_mid_stream(kafka, launch, worker, tmp_path):
    topic, done, start = kafka.create(partitions=12), threading.Event(), time.time()

    def produce():
        """With times such that `5m` holds some events, and has none near its end."""
        random, producer = Random(0), kafka.producer()
        sent = 0
        while not done.wait(0.02):
            for n in range(sent, sent := sent + 600):
                moment = start - random.choice([2400, 900, 20]) + n / 1_000_000
                values = random.randrange(10), random.randrange(10), moment
                producer.produce(topic, b'{"true":%d,"pred":%d,"ts":%f}' % values, partition=n % 12)
            producer.produce(topic, b"oops")
            producer.poll(0)
        assert producer.flush(60) == 0
        return sent

    def settled(*workers):
        wait_for(lambda: shares(*workers) == [12 / len(workers)] * len(workers), 90)
        for each in workers:
            before = each.scrape().total("consumed_messages_total")
            each.wait(lambda e=each, n=before: e.scrape().total("consumed_messages_total") > n)

    reading = ["--brokers", kafka.address, "--tallies-topic", f"{topic}-tallies"]
    reading += ["--state-dir", tmp_path / "state", "--checkpoint-interval", "1s"]
    reader = launch("run", *reading)
    with ThreadPoolExecutor(1) as pool:
        sending = pool.submit(produce)
        try:
            first, second = worker(topic), worker(topic)
            settled(first, second)
            settled(first, second, third := worker(topic))
            assert first.stop() == 0
            settled(second, third, fourth := worker(topic))
            second.process.send_signal(signal.SIGSTOP)
            settled(third, fourth)
            second.process.send_signal(signal.SIGCONT)
            reader.stop(signal.SIGKILL)
            reader = launch("run", *reading)
            settled(second, third, fourth)
            third.stop(signal.SIGKILL)
            settled(second, fourth)
        finally:
            done.set()
    single = launch("run", "--brokers", kafka.address, "--topic", topic).ready(90)
    single.counted(topic, events := sending.result())
    reader.counted(topic, events, 90)
    for window in ("5m", "1h", "1d", "all"):
        assert (
            reader.window(topic, window)["confusion"] == single.window(topic, window)["confusion"]
        )
    assert 0 < reader.window(topic, "5m")["events"] < events
    reader.wait(lambda: reader.report()["rejected"] == {"malformed": events // 600})
    assert not second.ready().scrape().find("accuracy")
    assert [second.status(path) for path in ("/healthz", "/readyz", "/api/v1/report")] == [
        200,
        200,
        404,
    ]


def test_a_small_size_limit_and_a_setting_that_does_not_fit(kafka, launch, worker):
    topic = kafka.create()
    kafka.create(f"{topic}-tallies", **{"max.message.bytes": 5000})
    labels = [f"{Random(n).random()}x" for n in range(900)]
    kafka.send(topic, pairs(labels, labels))
    worker(topic, "--ignore-case")
    reader = launch("run", "--brokers", kafka.address, "--tallies-topic", f"{topic}-tallies")
    assert len(reader.counted(topic, 900)["classes"]) == 900
    assert reader.scrape().value("tally_mismatches_total", setting="ignore-case") > 0
    assert "a setting `ignore-case` that doesn't fit" in reader.log()


def test_a_fenced_worker_and_a_broker_that_dies(own_broker, launch, worker):
    broker = own_broker()
    topics = Topics(broker.address)
    topic = topics.create(partitions=2)
    working = worker(topic, address=broker.address)
    reader = launch("run", "--brokers", broker.address, "--tallies-topic", f"{topic}-tallies")
    topics.send(topic, pairs("a" * 100, "a" * 100))
    reader.counted(topic, 100)
    name = re.search(r"worker (\S+) counts", working.log())[1]
    topics.producer({"transactional.id": f"{topic}-{name}"}).init_transactions(30)
    topics.send(topic, pairs("a" * 100, "b" * 100))
    reader.counted(topic, 200, 90)
    working.wait(lambda: working.scrape().value("tally_failed_transactions_total") > 0)
    topics.send(topic, pairs("b" * 100, "b" * 100))
    broker.stop(signal.SIGKILL)
    working.wait(lambda: working.status("/readyz") == 503)
    assert working.status("/healthz") == 200
    broker.start()
    assert reader.counted(topic, 300, 120)["confusion"] == [[100, 100], [0, 100]]
    assert working.ready(60).stop() == 0


def test_workers_take_over_from_a_single_run(kafka, launch, worker, tmp_path):
    topic = kafka.create(partitions=2)
    shared = ["--brokers", kafka.address, "--group", topic, "--state-dir", tmp_path / "state"]
    kafka.send(topic, pairs("a" * 100, "a" * 100))
    single = launch("run", *shared, "--topic", topic)
    single.counted(topic, 100)
    assert single.stop() == 0
    kafka.send(topic, pairs("a" * 50, "b" * 50))
    worker(topic)
    reader = launch("run", *shared, "--tallies-topic", f"{topic}-tallies")
    assert reader.counted(topic, 150)["confusion"] == [[100, 50], [0, 0]]
    assert f"this state has counted {topic} itself" in reader.log()


def test_topics_that_wait_hold_up_no_other(kafka, worker, reader, registry):
    good, held, missing = kafka.create(), kafka.create(), kafka.new_name()
    write = registry.writer(record(y_true="string", y_pred="string"))
    kafka.send(held, map(write, pairs("aab", "abb")))
    kafka.send(good, pairs("ab", "ab"))
    registry.failure = 503, b""
    working = worker(good, "--topic", held, "--topic", missing, "--schema-registry", registry.url)
    reading = reader(good)
    reading.counted(good, 2)
    working.wait(lambda: f"topic {held} waits".encode() in fetch(working.url + "/readyz")[1])
    assert working.status("/healthz") == 200
    registry.failure = None
    kafka.send(kafka.create(missing), pairs("a", "a"))
    for topic, events in ((missing, 1), (held, 3), (good, 2)):
        reading.counted(topic, events)
    assert working.ready().scrape().total("rejected_events_total") == 0
