"""A time range gives the same as a file of its events, and as the service. All is simulated."""

from random import Random

import pytest
from msgspec import json

from streameval.runtime.reading import ordering
from tests.fake_kafka import NOW
from tests.reports import differences, without_examples
from tests.rig import Rig
from tests.runtime.replay.topics.clusters import cluster
from tests.streams import HOUR, incident, judged, two_hours

FLAGS = "--baseline-period", "30m", "--window", "5m,1h,1000"


def comparable(model):
    """A file's windows end at its newest event, so they cover a little less."""
    found = without_examples(model)
    for windows in (found, *found["segments"].get("region", {}).values()):
        for window in windows["windows"].values():
            del window["coverage"]
    return found


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(2))
def test_it_equals_a_file_of_the_same_events(stretch, evaluate, lines, seed):
    random = Random(seed)
    events = [
        event | {"region": random.choice("ab"), "shadow": event["y_true"] ^ (random.random() < 0.1)}
        for event in two_hours(incident)
    ]
    kafka = cluster(12, events=events)
    kafka.serve = lambda waiting: {random.choice(waiting): random.randint(1, 900)}
    flags = *FLAGS, "--every", "10m", "--segment", "region", "--challenger-field", "shadow"
    found = stretch(kafka, "--since", "110m", "--until", "20m", *flags).report["models"]
    inside = [event for event in events if NOW - 6600 <= event["ts"] < NOW - 1200]
    expected = evaluate(lines(inside), *flags, "--model", "events").report["models"]
    assert found["events"]["windows"]["all"]["events"] == 10_800
    assert found["events"]["alarms"][0]["onset"] == pytest.approx(NOW - HOUR, abs=60)
    assert found["events/shadow"]["comparison"]["paired"]
    assert found.keys() == expected.keys()
    for name in expected:
        assert not list(differences(comparable(found[name]), comparable(expected[name]), 1e-9))


def test_it_equals_the_service_and_pauses_what_runs_ahead(stretch, monkeypatch):
    events = two_hours(incident)
    service = Rig(baseline_period="30m", window=("5m", "1h", 1000)).send(*events).wait(30)
    monkeypatch.setattr(ordering, "PAUSE_MESSAGES", 600)
    kafka = cluster(12, batch=100, events=events)
    found = without_examples(stretch(kafka, "--since", "2h", *FLAGS).model)
    assert found["alarms"]
    assert not list(differences(found, json.decode(json.encode(judged(service)))))
    assert len(kafka.paused) >= 11


def test_a_slow_partition_is_waited_for(stretch):
    events = two_hours(incident, partitions=2)
    kafka = cluster(2, events=events)
    expected = without_examples(stretch(kafka, "--since", "2h", *FLAGS).model)
    kafka.serve = lambda waiting: {
        each: 500 for each in waiting if each.number == 0 or kafka.clock.elapsed > 20
    }
    assert without_examples(stretch(kafka, "--since", "2h", *FLAGS).model) == expected


def test_an_alarms_examples_tell_where_they_are(stretch):
    kafka = cluster(3, events=two_hours(incident, partitions=3))
    examples = stretch(kafka, "--since", "2h", *FLAGS).model["alarms"][0]["examples"]
    assert examples
    for example in examples:
        event = kafka.values[example["topic"], example["partition"]][example["offset"]].value
        assert event["ts"] == example["time"]
        assert event["y_true"] != event["y_pred"]
