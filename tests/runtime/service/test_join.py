"""The join against the real broker."""

import resource
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from random import Random

import numpy as np

from tests.join.rig import DAY, label, prediction
from tests.services.program import call


def test_kill_9_loses_no_pair_and_doubles_none(kafka, service, tmp_path):
    random, size = Random(0), 120_000
    truths, guesses = ([random.randrange(5) for _ in range(size)] for _ in range(2))
    predictions = [prediction(n, guess) for n, guess in enumerate(guesses)]
    order = random.sample(range(size), size)
    # A tenth of the labels are wrong at first, and a tenth come twice.
    labels = [label(n, 0) for n in order[::10]] + [
        label(n, truths[n]) for n in order + order[1::10]
    ]
    start = time.time() - 100
    labels = [each | {"ts": start + n / 10_000} for n, each in enumerate(labels)]
    topic, other, resumed = kafka.create(partitions=3), kafka.create(partitions=2), set()
    flags = [
        "--labels-topic",
        other,
        "--state-dir",
        tmp_path / "state",
        "--checkpoint-interval",
        "1s",
    ]
    with ThreadPoolExecutor(2) as pool:
        for part in range(8):
            run = service(topic, *flags).listening()
            resumed.add(run.scrape().value("join_stored_events"))
            sending = [
                pool.submit(kafka.send, to, events[part::8])
                for to, events in ((topic, predictions), (other, labels))
            ]
            if part in (2, 5):  # so that some runs get this far on a slow machine too
                run.saved()
            time.sleep(random.uniform(0.5, 2.5))  # the moment of the crash, around a checkpoint
            run.stop(signal.SIGKILL)
            assert [each.result() for each in sending] == [None, None]
    run = service(topic, *flags).ready(120)
    matrix = np.bincount(np.array(truths) * 5 + guesses).reshape(5, 5).tolist()
    assert run.window(topic)["confusion"] == run.window(topic, "1h")["confusion"] == matrix
    assert run.scrape().total("join_pending_events") == 0
    assert len(resumed) > 2, "too few of the runs resumed from a checkpoint"


def test_a_replay_with_one_topic_far_ahead_fits_a_small_store(kafka, launch):
    """The labels are large, so they are read far more slowly. Every tenth is past the horizon."""
    size, start = 400_000, time.time() - 39 * DAY
    times = (start + np.arange(size) * 30 * DAY / size).tolist()
    labels = [
        label(n, 1, ts=times[n] + (DAY if n % 500 else 8 * DAY), note="x" * 20_000)
        for n in range(0, size, 50)
    ]
    topic, other = kafka.create(), kafka.create()
    kafka.send(topic, (prediction(n, 1, ts=moment) for n, moment in enumerate(times)))
    kafka.send(other, sorted(labels, key=lambda each: each["ts"]))
    where = ["--brokers", kafka.address, "--topic", topic, "--labels-topic", other]
    where += ["--no-state", "--join-horizon", "7d"]
    run = launch("run", *where, "--start", "earliest", "--join-max-events", 300_000).ready(120)
    assert run.window(topic)["events"] == 7200
    assert run.scrape().total("join_dropped_events_total", reason="capacity") == 0
    assert "the join's store is temporary" in run.log()


def test_predictions_expire_when_the_labels_go_quiet(kafka, service):
    topic, other = kafka.create(partitions=2), kafka.create(partitions=2)
    run = service(topic, "--labels-topic", other, "--join-horizon", "2s", "--default-label", 0)
    kafka.send(other, [label("unknown", 1)])
    kafka.send(topic, [prediction(n, 1) for n in range(100)])
    assert run.counted(topic, 100)["confusion"] == [[0, 100], [0, 0]]
    run.wait(lambda: run.scrape().value("join_stored_events") == 0)
    assert run.scrape().value("join_dropped_events_total", side="label", reason="expired") == 1


def test_a_full_disk_stops_the_join_and_loses_nothing(kafka, launch, tmp_path):
    topic, other = kafka.create(), kafka.create()
    kafka.send(topic, [prediction(n, 1) for n in range(50_000)])
    kafka.send(other, [label(n, 1) for n in range(50_000)])
    flags = ["--brokers", kafka.address, "--topic", topic, "--labels-topic", other]
    flags += ["--state-dir", tmp_path / "state", "--checkpoint-interval", "1s"]
    small_disk = partial(resource.setrlimit, resource.RLIMIT_FSIZE, (2**20, 2**20))
    run = launch("run", *flags, preexec_fn=small_disk)
    assert run.exit_code(60) == 1
    assert "check the disk's free space" in run.log()
    assert launch("run", *flags).ready().window(topic)["events"] == 50_000


def test_check(kafka):
    topic, other = kafka.create(), kafka.create()
    kafka.send(topic, [prediction(7, "a"), prediction(8, "a")])
    kafka.send(other, [label("7", "b")])
    done = call("check", "--brokers", kafka.address, "--topic", topic, "--labels-topic", other)
    assert "id '7', truth 'b', at" in done.stdout
    assert "join: 1 pairs; still waiting: 1 predictions, 0 labels" in done.stdout
