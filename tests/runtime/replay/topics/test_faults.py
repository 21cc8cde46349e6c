"""Where the service would wait, a time range ends with an error and no report."""

import pytest

from streameval.kafka.protocol import KafkaClientError, MissingAclError, Topic
from tests.runtime.replay.topics.clusters import cluster, pair, written
from tests.services.waiting import free_port


def raising(error):
    def fail(*_):
        raise error

    return fail


def failure(outcome):
    assert (outcome.code, outcome.stdout) == (1, "")
    return outcome.stderr


@pytest.fixture
def two_partitions():
    return cluster(2, batch=10, events=[pair(ago, partition=ago % 2) for ago in range(200, 0, -1)])


DESCRIPTIONS = [
    (
        raising(KafkaClientError("refused")),
        "can't use Kafka at fake:9092 (refused); check --brokers",
    ),
    (lambda _: {"events": Topic("a", {0: True, 1: False})}, "partition 1 has no leader"),
    (
        lambda _: {"events": Topic("a", {0: True, 1: True}, frozenset(["Read"]))},
        "lacks the right Read on topic events",
    ),
]


@pytest.mark.parametrize(("describe", "text"), [*DESCRIPTIONS, (lambda _: {}, "does not exist")])
def test_at_the_start(stretch, two_partitions, describe, text):
    two_partitions.describe = describe
    assert text in failure(stretch(two_partitions, "--since", "1h"))
    assert two_partitions.clock.elapsed == 0


@pytest.mark.parametrize(
    ("describe", "text"),
    [
        *DESCRIPTIONS,
        (lambda _: {}, "was deleted while it was read"),
        (None, "topic events partition 1 has given nothing for 5 s, at offset 0 of 100"),
    ],
)
def test_while_reading(stretch, two_partitions, describe, text):
    def serve(waiting):
        two_partitions.describe = describe or two_partitions.describe
        return {each: 10 for each in waiting if each.number == 0}

    two_partitions.serve = serve
    assert text in failure(stretch(two_partitions, "--since", "1h", "--stall-timeout", "5s"))
    assert two_partitions.clock.elapsed < 9


def test_a_topic_that_is_made_again_is_noticed_although_all_was_read(stretch, two_partitions):
    ids = iter(["first"])
    two_partitions.describe = lambda _: {"events": Topic(next(ids, "second"), {0: True, 1: True})}
    assert "was deleted while it was read" in failure(stretch(two_partitions, "--since", "1h"))


def test_a_refused_fetch_ends_it_at_once(stretch, two_partitions):
    two_partitions.serve = raising(MissingAclError("Read", "topic events"))
    assert failure(stretch(two_partitions, "--since", "1h")) == (
        "this Kafka user lacks the right Read on topic events; grant it"
    )


def test_faults_that_pass_lose_and_double_nothing(stretch, two_partitions):
    polls = iter(range(1000))

    def serve(waiting):
        if next(polls) in (3, 18):
            raise KafkaClientError("a leader has moved")
        return dict.fromkeys(waiting, 5)

    two_partitions.serve = serve
    assert stretch(two_partitions, "--since", "1h").all["events"] == 200
    assert next(polls) > 18


def test_a_dead_registry(stretch):
    kafka = cluster(events=[pair(9), written(b"\0\0\0\0\1avro", 5)])
    url = f"http://127.0.0.1:{free_port()}"
    text = failure(stretch(kafka, "--since", "1h", "--schema-registry", url))
    assert f"can't use the schema registry at {url}" in text
    assert "wait" not in text
