"""When a model's events stop, the reason of its state names the true cause."""

import pytest

from streameval.errors import NotYetError
from streameval.kafka.protocol import KafkaClientError, MissingAclError
from streameval.runtime.reading.metadata import ClusterMetadata
from tests.fake_kafka import NOW
from tests.join.rig import JoinRig, label, prediction
from tests.rig import Rig

PAIRS = [{"y_true": name, "y_pred": name} for name in "ab" * 500]
#: After the first, only the window 5m is empty. After the second, the state is `no_data`.
each_delay = pytest.mark.parametrize("later", [NOW + 400, NOW + 4000])


def reason(rig, now, model="events"):
    rig.service.publish()  # This notes when the last events arrived.
    rig.clock.now = now
    rig.step(1)
    rig.service.publish()
    return rig.service.status.snapshot.states[model].reason


def timed(events, time):
    return [event | {"ts": time} for event in events]


@each_delay
def test_the_producer_stops(later):
    rig = Rig().send(*PAIRS)
    assert reason(rig, NOW + 100) is None
    minutes = round((later - NOW) / 60)
    assert reason(rig, later) == f"it has had no event for {minutes} minutes; check its producer"


@each_delay
@pytest.mark.parametrize(
    ("error", "words"),
    [
        (KafkaClientError("all brokers are down"), "can't use Kafka at fake"),
        (MissingAclError("Describe", "topic events"), "lacks the right Describe"),
    ],
)
def test_kafka_fails(later, error, words, monkeypatch):
    rig = Rig().send(*PAIRS)
    watcher = rig.service.watcher
    monkeypatch.setattr(watcher, "look", lambda _: None)
    watcher.metadata = ClusterMetadata(problem=error)
    assert words in reason(rig, later)


def test_only_the_models_of_a_topic_that_may_not_be_read_are_told_so(monkeypatch):
    rig = Rig(topic=("events", "other")).send(*PAIRS).send(*PAIRS, topic="other")
    topics = rig.kafka.describe(["events", "other"])
    topics["other"] = topics["other"]._replace(denied=frozenset(["Read"]))
    monkeypatch.setattr(rig.kafka, "describe", lambda _: topics)
    assert "lacks the right Read on topic other; grant it" in reason(rig, NOW + 400, "other")
    assert "check its producer" in reason(rig, NOW + 400)


def test_a_topic_waits_for_the_registry(monkeypatch):
    def wait(*_):
        raise NotYetError("the schema registry doesn't answer")

    rig = Rig().send(*PAIRS)
    monkeypatch.setattr(type(rig.service._setup.decoders["events"]), "decode", wait)
    rig.kafka.write("events", PAIRS)
    assert "the schema registry doesn't answer" in reason(rig, NOW + 400)


@each_delay
def test_all_is_rejected(later):
    rig = Rig().send(*PAIRS).send(*[{"y_pred": "a"}] * 20, now=later)
    assert "20 of 20 events are rejected" in reason(rig, later)
    assert "--allow-unlabelled" in reason(rig, later)


def test_earlier_rejects_are_not_the_cause():
    rig = Rig().send(*[b"junk"] * 20).send(*PAIRS)
    assert "check its producer" in reason(rig, NOW + 400)


@each_delay
def test_only_the_labels_stop(later):
    rig = Rig(allow_unlabelled=True).send(*PAIRS)
    rig.send(*timed([{"y_pred": "a"}, {"y_pred": "b"}], later), now=later)
    assert "no true labels for them; check what adds the labels" in reason(rig, later)


@pytest.mark.parametrize(("strays", "fix"), [(0, "producer of the labels"), (5, "--id-field")])
def test_only_the_labels_of_a_join_stop(strays, fix):
    rig, later = JoinRig(), NOW + 4000
    rig.send(*(prediction(n, n % 2, ts=NOW) for n in range(200)))
    rig.label(*(label(n, n % 2, ts=NOW) for n in range(200)))
    rig.send(*(prediction(n, n % 2, ts=later) for n in range(200, 210)), now=later)
    rig.send(*(label(f"x{n}", 1, ts=later) for n in range(strays)), topic="labels", now=later)
    assert "its predictions come, but no true labels" in reason(rig, later + 5)
    assert fix in reason(rig, later + 5)


def test_the_events_are_old():
    rig = Rig().send(*timed(PAIRS, NOW - 7200))
    assert reason(rig, NOW).startswith("its events come 120 minutes late")
