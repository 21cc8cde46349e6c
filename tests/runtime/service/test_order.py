"""A backlog on several partitions gives what the same events give in order."""

import logging
from random import Random

import pytest

from streameval.kafka.protocol import Partition
from streameval.runtime.reading import ordering
from tests.fake_kafka import NOW, FakeKafka
from tests.rig import Rig
from tests.streams import DAY, backlog, incident, judged, steady, two_hours

SETTINGS = {"baseline_period": "30m", "window": ("5m", "1h", 1000)}


def in_order(events, **settings):
    return Rig(**SETTINGS | settings).send(*events)


@pytest.mark.slow
def test_partitions_with_their_own_error_rates_give_the_baseline_of_all():
    events = two_hours(steady)
    found = judged(Rig(cluster=backlog(12, events=events), **SETTINGS).catch_up())
    assert found["alarms"] == []
    assert found["baseline"]["accuracy"] == pytest.approx(0.92, abs=0.01)
    assert found == judged(in_order(events))


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_an_incident_is_found_at_its_time_however_the_partitions_are_served(seed):
    events, random = two_hours(incident), Random(seed)
    kafka = backlog(12, lambda each: {random.choice(each): random.randint(1, 900)}, events=events)
    found = judged(Rig(cluster=kafka, **SETTINGS).catch_up())
    assert found["alarms"][0]["onset"] == pytest.approx(NOW - 3600, abs=60)
    assert found == judged(in_order(events))


@pytest.mark.slow
def test_crashes_while_events_wait_lose_and_double_nothing(tmp_path):
    events = two_hours(incident)
    events[::50] = [event | {"y_true": None} for event in events[::50]]
    kafka = backlog(12, lambda waiting: dict.fromkeys(waiting, 100), events=events)
    counted = []
    for _ in range(4):
        with Rig(tmp_path, cluster=kafka, **SETTINGS) as rig:
            for _ in range(3):
                rig.step()
            counted.append(rig.report().events)
    assert counted == sorted(set(counted))
    assert 0 < counted[0] < counted[-1] < 14_000
    with Rig(tmp_path, cluster=kafka, **SETTINGS) as rig:
        assert judged(rig.catch_up()) == judged(in_order(events))
        assert rig.document()["rejected"] == {"missing_field": 288}


@pytest.mark.slow
def test_partitions_that_run_ahead_are_paused(monkeypatch):
    monkeypatch.setattr(ordering, "PAUSE_MESSAGES", 600)
    monkeypatch.setattr(ordering, "MAX_WAITING", 5000)
    events = two_hours(incident)
    kafka = backlog(12, lambda waiting: {waiting[0]: 100}, events=events)
    assert judged(Rig(cluster=kafka, **SETTINGS).catch_up()) == judged(in_order(events))
    assert len(kafka.paused) >= 11


def test_past_the_cap_events_are_counted_out_of_turn_and_the_log_says_so(monkeypatch, caplog):
    monkeypatch.setattr(ordering, "MAX_WAITING", 2000)
    events = two_hours(incident)
    rig = Rig(cluster=backlog(12, events=events), **SETTINGS).catch_up()
    assert caplog.text.count("counted out of turn") == 1
    assert judged(rig)["windows"]["1h"] == judged(in_order(events))["windows"]["1h"]


@pytest.mark.slow
@pytest.mark.parametrize("place", [100, 499])
def test_a_stray_from_the_future_moves_no_clock(place):
    """The second is the last message of a poll, where nothing tells yet that it is a stray."""
    events = two_hours(incident)
    stray = [event for event in events if event["partition"] == 3][place]
    expected = judged(in_order(events))
    stray["ts"] = NOW - 1
    found = judged(Rig(cluster=backlog(12, events=events), **SETTINGS).catch_up())
    assert found["baseline"]["complete"]
    onsets = [[alarm["onset"] for alarm in model["alarms"]] for model in (found, expected)]
    assert onsets[0] == pytest.approx(onsets[1], abs=10)


def test_a_partition_that_gives_nothing_holds_the_others_only_for_a_while(caplog):
    kafka = backlog(12, events=two_hours(steady))
    kafka.serve = lambda waiting: {each: 9999 for each in waiting if each.number != 7}
    rig = Rig(cluster=kafka).wait(5)
    assert rig.engine.models == {}
    assert rig.wait(10).report().events == 14_400 - len(kafka.values["events", 7])
    assert "topic events partition 7: its messages don't arrive" in caplog.text


def test_an_idle_partition_holds_nothing_and_is_named_once(caplog):
    caplog.set_level(logging.INFO)
    rig = Rig(cluster=FakeKafka(2))
    for second in range(1, 30):
        rig.send({"y_true": 1, "y_pred": 1, "ts": NOW + second}, now=NOW + second).step(1)
        assert rig.report().events == second
    assert caplog.text.count("idle") == 1
    assert "topic events partition 1: idle" in caplog.text


def test_a_busy_partition_with_a_wrong_clock_holds_nothing_for_long(caplog):
    """Each fetch of metadata finds that it has new messages."""
    rig = Rig(cluster=FakeKafka(2))
    for second in range(20):
        rig.kafka.write("events", [{"y_true": 1, "y_pred": 1, "ts": NOW + second}])
        rig.kafka.write("events", [{"y_true": 0, "y_pred": 0, "ts": NOW + second - DAY}], 1)
        rig.wait(1)
    assert rig.report().per_class["1"].support >= 17
    assert "topic events partition 1: events are up to 86400 s behind" in caplog.text


def test_old_events_that_are_written_one_partition_after_the_other_wait_a_moment():
    events = two_hours(incident)
    rig = Rig(cluster=FakeKafka(12), batch_seconds=0.25, **SETTINGS).wait(3)
    for partition in range(12):
        part = [event for event in events if event["partition"] == partition]
        rig.kafka.write("events", part, partition)
        rig.step(0.07)
    assert judged(rig.wait(5)) == judged(in_order(events))


def test_what_waits_counts_as_lag():
    rig = Rig(cluster=backlog(12, events=two_hours(steady)))
    for _ in range(5):
        rig.step()
    rig.service.publish()
    assert rig.service.status.pipeline.lag[Partition("events", 0)] == rig.kafka.end(("events", 0))


def test_the_last_step_closes_when_the_stream_falls_silent():
    events = two_hours(lambda *_: 0.05)
    events += [{"y_true": 0, "y_pred": 1, "ts": NOW + 1 + n / 10} for n in range(290)]
    rig = Rig(**SETTINGS).send(*events, now=NOW + 30)
    before = rig.snapshot().models["events"].drift
    assert rig.wait(5).snapshot().models["events"].drift is before
    after = rig.wait(20).snapshot().models["events"].drift
    assert after.scores[0] > before.scores[0]
