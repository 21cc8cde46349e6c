"""examples/flink/join.sql, between the real broker and the real streameval, on simulated events.

`make flink` runs these. They take minutes, so the file has a name that pytest doesn't look for.
"""

import time
from collections import Counter
from datetime import UTC, datetime, timedelta, timezone
from random import Random

import pytest
from sklearn import metrics

from tests.conftest import require
from tests.flink.job import PARTITIONS, Job
from tests.oracle import close
from tests.services import maven

pytestmark = pytest.mark.timeout(600)

HOUR, DAY = 3600, 86_400
DEFAULT_LABEL = {"default label": {"NULL": "'0'"}}
SCORES = {"more fields": {"-- ": ""}}
TWO_DAYS = {"horizon": {"'7'": "'2'", "21 d": "6 d"}}


@pytest.fixture
def job(kafka, tmp_path):
    require(maven.can_run("flink"), maven.NEEDS)
    made = Job(kafka, tmp_path)
    yield made
    made.close()


@pytest.fixture
def run(kafka, launch):
    def start(*flags):
        return launch("run", "--brokers", kafka.address, "--start", "earliest", *flags)

    return start


def prediction(key, value, moment=None, model="a", **more):
    return {"id": key, "model": model, "y_pred": value, "timestamp": moment, **more}


def label(key, value, moment=None):
    return {"id": key, "label": value, "timestamp": moment}


def seconds(pair):
    return datetime.fromisoformat(pair["timestamp"]).timestamp()


def send_by_time(kafka, topic, events):
    """As a live producer with the id as its key would have left them."""
    events = sorted(events, key=lambda event: event["timestamp"])
    for number in range(PARTITIONS):
        values = [event for event in events if event["id"] % PARTITIONS == number]
        kafka.send(topic, values, partition=number)


def assert_equals_sklearn(window, truths, guesses):
    assert window["confusion"] == metrics.confusion_matrix(truths, guesses).tolist()
    assert window["mcc"] == close(metrics.matthews_corrcoef(truths, guesses))


def test_the_rules_with_no_edit_but_the_places(kafka, job, run):
    then = int(time.time()) - 20 * DAY
    cases = [
        ([prediction("after", "x", then)], [label("after", "y", then + DAY)]),
        ([prediction("before", "x", then + DAY)], [label("before", "y", then)]),
        ([prediction("edge", "x", then)], [label("edge", "y", then + 7 * DAY)]),
        ([prediction("too late", "x", then)], [label("too late", "y", then + 7 * DAY + 1)]),
        ([prediction("too early", "x", then)], [label("too early", "y", then - 7 * DAY - 1)]),
        ([prediction("no label", "x", then)], [label("no prediction", "y", then)]),
        ([prediction("again", v, then) for v in "xxz"], [label("again", "y", then)] * 2),
        ([prediction("changed", "x", then)], [label("changed", v, then) for v in "yz"]),
        ([prediction("both", "x", then, m) for m in "ab"], [label("both", "y", then)]),
        ([prediction("no model", "x", then, None)] * 2, [label("no model", "y", then)]),
        ([prediction(7, 1, then)], [label(" 7", True, then)]),
        ([prediction(12345678.0, "1", then)], [label("12345678", 1.0, then)]),
        ([prediction(2**63 + 1, "x", then)], [label(2**63, "y", then)]),
        ([prediction("008", "x", then)], [label(8, "y", then)]),
    ]
    # Partition 1 stays empty, which holds up no pair.
    kafka.send(job.predictions, [each for sent, _ in cases for each in sent], partition=0)
    kafka.send(job.labels, [each for _, sent in cases for each in sent], partition=0)
    aborted = kafka.producer({"transactional.id": job.labels})
    aborted.init_transactions()
    aborted.begin_transaction()
    aborted.produce(job.labels, b'{"id": "no label", "label": "y", "timestamp": %d}' % then)
    aborted.flush()
    aborted.abort_transaction()
    job.start()
    expected = [
        ("after", "a", "y", "x", DAY),
        ("before", "a", "y", "x", DAY),
        ("edge", "a", "y", "x", 7 * DAY),
        ("again", "a", "y", "x", 0),
        ("changed", "a", "y", "x", 0),
        ("both", "a", "y", "x", 0),
        ("both", "b", "y", "x", 0),
        ("no model", None, "y", "x", 0),
        ("7", "a", "true", "1", 0),
        ("12345678", "a", "1.0", "1", 0),
    ]
    found = [
        (pair["id"], pair.get("model"), pair["y_true"], pair["y_pred"], seconds(pair) - then)
        for pair in job.settled(len(expected))
    ]
    assert Counter(found) == Counter(expected)
    service = run("--topic", job.pairs)
    assert service.counted("a", 8)["accuracy"] == 2 / 8
    assert service.counted(job.pairs, 1)["accuracy"] == 0


def test_times_and_bad_messages(kafka, job, run):
    then = int(time.time()) - DAY
    written = then + HOUR
    india = timezone(timedelta(hours=5, minutes=30))
    times = [
        (then + 0.25, then + 0.25),
        (str(then), then),
        (f"{then / 1e9:.9f}E9", then),
        (then * 10**3 + 250, then + 0.25),
        (then * 10**6, then),
        (then * 10**9, then),
        (f"{datetime.fromtimestamp(then, UTC):%FT%T}.25Z", then),
        (f"{datetime.fromtimestamp(then, UTC):%F %T}", then),
        (datetime.fromtimestamp(then, india).isoformat(), then),
        (None, written),
        (then + 400 * DAY, written),
    ]
    wrong_times = ["soon", "", 0, -5, 1e300, "NaN", True, [1], "2026-13-45T25:61:61Z"]
    wrong_values = [None, "", " ", [1, 2], {"a": 1}, "x" * 257, "x" * 900_000]
    bad = [None, b"", b"{oops", b"\xff\x00\x01", b"42", b"null", b"{}", b"[" * 100_000]
    bad += [b'{"id": "cut", "y_pred": 1, "label": 1', b'{"id": "cut", "y_pred": 1, "label": "']
    bad += [b'{"id": "deep", "more": ' + b"[" * 100_000]
    bad += [prediction("time", 1, moment) | {"label": 1} for moment in wrong_times]
    bad += [prediction(value, 1) | {"label": 1} for value in wrong_values]
    bad += [prediction("value", value) | {"label": value} for value in wrong_values]
    good = [prediction(n, 1, moment) | {"label": 1} for n, (moment, _) in enumerate(times)]
    # A bad message doesn't use up its id.
    good += [prediction(key, 1, then) | {"label": 1} for key in ("cut", "time", "value")]
    for topic in (job.predictions, job.labels):
        kafka.send(topic, bad + good, partition=0, timestamp=written * 1000)
    job.start()
    output = job.settled(len(good))
    places = [f"{topic}/0/{n}" for topic in (job.predictions, job.labels) for n in range(len(bad))]
    assert Counter(each["rejected"] for each in output if "rejected" in each) == Counter(places)
    expected = [(str(n), moment) for n, (_, moment) in enumerate(times)]
    expected += [("cut", then), ("time", then), ("value", then)]
    assert Counter((p["id"], seconds(p)) for p in output if "id" in p) == Counter(expected)
    service = run("--topic", job.pairs).ready()
    service.counted("a", len(good))
    assert service.scrape().total("rejected_events_total", reason="missing_field") == len(places)


@pytest.mark.parametrize("empty_partitions", [0, 1])
def test_a_backlog_equals_sklearn_and_our_own_join(kafka, job, run, launch, empty_partitions):
    """Twenty days of two models, with a horizon of two days, a default label and scores."""
    random, size, start = Random(0), 20_000, int(time.time()) - 30 * DAY
    predictions, labels, truths, times, scores = [], [], [], [], {"a": [], "b": []}
    for n in range(size):
        moment, truth = start + n * 20 * DAY // size, random.randrange(2)
        for model, values in scores.items():
            values.append(round(0.3 * truth + 0.7 * random.random(), 2))
            sent = prediction(n, int(values[-1] > 0.5), moment, model, score=values[-1])
            predictions.append(sent)
            if n % 10 == 0:
                predictions.append(sent | {"timestamp": moment + HOUR})
        delay = random.choice([None, -60 * HOUR, -47 * HOUR, 5, HOUR, 47 * HOUR, 60 * HOUR])
        if delay is not None:
            labels += [label(n, truth, moment + delay)] * (2 if n % 7 == 0 else 1)
        in_time = delay is not None and abs(delay) <= 2 * DAY
        truths.append(truth if in_time else 0)
        times.append(moment + (max(delay, 0) if in_time else 2 * DAY))
    # Newer messages on every partition end the last horizons.
    newer = range(size, size + PARTITIONS)
    predictions += [prediction(n, 0, start + 29 * DAY, "newer") for n in newer]
    labels += [label(n, 0, start + 29 * DAY) for n in newer]
    send_by_time(kafka, job.predictions, predictions)
    send_by_time(kafka, job.labels, labels)
    if empty_partitions:
        kafka.grow(job.predictions, PARTITIONS + empty_partitions)
    job.start(DEFAULT_LABEL | SCORES | TWO_DAYS)
    output = job.settled(2 * size + PARTITIONS)
    job.kill()
    assert len(output) == 2 * size + PARTITIONS
    found = {int(pair["id"]): seconds(pair) for pair in output if pair["model"] == "a"}
    assert found == dict(enumerate(times))

    counting = ["--score-field", "score", "--window", "15d", "--window", "60d"]
    join = ["--labels-topic", job.labels, "--join-horizon", "2d", "--default-label", 0]
    ours = run("--topic", job.predictions, *join, *counting)
    plain = run("--topic", job.pairs, *counting)
    tallies = kafka.create()
    where = ["--brokers", kafka.address, "--topic", job.pairs, "--tallies-topic", tallies]
    launch("tally", *where, "--group", tallies, "--start", "earliest", *counting[:2])
    reader = run("--tallies-topic", tallies, *counting[2:])
    for model, values in scores.items():
        guesses = [int(score > 0.5) for score in values]
        for service in (ours, plain, reader):
            window = service.counted(model, size, 200)
            assert_equals_sklearn(window, truths, guesses)
            assert window["brier_score"] == close(metrics.brier_score_loss(truths, values))
    # Both joins give a pair the same time, so a window that cuts the backlog has the same pairs.
    plain.wait(
        lambda: plain.window("a", "15d")["confusion"] == ours.window("a", "15d")["confusion"]
    )
    assert 0 < plain.window("a", "15d")["events"] < size


def test_default_labels_come_while_the_labels_are_silent(kafka, job):
    then = int(time.time()) - 8 * DAY
    sent = [prediction("old", 1, then), prediction("new", 1)]
    kafka.send(job.predictions, sent, partition=0)
    job.start(DEFAULT_LABEL)
    (pair,) = job.settled(1)
    assert (pair["id"], pair["y_true"], seconds(pair)) == ("old", "0", then + 7 * DAY)
    # The default is final, even for a label whose own time is within the horizon.
    kafka.send(job.labels, [label("old", 1, then + DAY), label("new", 1)])
    assert sorted((p["id"], p["y_true"]) for p in job.settled(2)) == [("new", "1"), ("old", "0")]


def test_kill_9_loses_no_pair_and_doubles_none(kafka, job, run):
    random, size = Random(1), 9000
    truths, guesses = ([random.randrange(5) for _ in range(size)] for _ in range(2))
    predictions = [prediction(n, guess) for n, guess in enumerate(guesses)]
    labels = [label(n, truth) for n, truth in enumerate(truths)]
    service = run("--topic", job.pairs)
    kafka.send(job.predictions, predictions)
    kafka.send(job.labels, labels[::3])
    job.start()
    job.settled(size // 3)
    kafka.send(job.labels, labels[1::3])
    job.wait(lambda: job.uncommitted() > 0)
    job.kill()
    assert job.uncommitted() > 0, "the crash left no transaction open"
    kafka.send(job.predictions, predictions[::2])
    kafka.send(job.labels, labels)
    job.start(restore=True)
    assert sorted(int(pair["id"]) for pair in job.settled(size)) == list(range(size))
    assert_equals_sklearn(service.counted("a", size), truths, guesses)
