"""A reader judges tallies in the order of their events, and knows how far its workers are."""

import math

import pytest

from streameval.drift import pending
from streameval.tally.format import PartitionProgress
from tests.fake_kafka import NOW, Message
from tests.rig import Rig
from tests.streams import incident, judged, two_hours
from tests.tally.rig import ReaderRig, tallied

SETTINGS = {"baseline_period": "30m"}
EVENTS = two_hours(incident, partitions=3, events=3000)
PARTITIONS = [[event for event in EVENTS if event["partition"] == n] for n in range(3)]


def worked(number, start=0, end=None):
    """What the worker of one partition writes for some of its events."""
    events = PARTITIONS[number][start:end]
    progress = [PartitionProgress(other, len(part)) for other, part in enumerate(PARTITIONS)]
    progress[number].offset, progress[number].reached = start + len(events), events[-1]["ts"]
    return tallied(events, progress=progress, **SETTINGS)


@pytest.mark.slow
def test_workers_one_after_the_other_give_the_alarms_of_the_events(tmp_path):
    for parts in ([worked(0), worked(1, 0, 400)], [worked(2, 0, 700)], [worked(1, 400)]):
        with ReaderRig(tmp_path, **SETTINGS) as rig:
            for tallies in parts:
                rig.send(*tallies)
    with ReaderRig(tmp_path, **SETTINGS) as rig:
        done = [PartitionProgress(n, len(part), len(part)) for n, part in enumerate(PARTITIONS)]
        found = judged(rig.send(*worked(2, 700), *tallied([b"{"], progress=done)))
    assert found["alarms"]
    assert found == judged(Rig(**SETTINGS).send(*EVENTS))


@pytest.mark.slow
def test_the_lag_includes_the_workers():
    rig = ReaderRig(**SETTINGS).send(*worked(0), *worked(1, 0, 400))
    lags = rig.scrape().find("kafka_consumer_lag_messages", topic="events")
    assert [each.value for each in lags[:2]] == [0, len(PARTITIONS[1]) - 400]
    assert math.isnan(lags[2].value)
    assert "for the workers" in rig.status().pipeline.not_ready
    assert rig.send(*worked(1, 400), *worked(2)).status().pipeline.not_ready is None
    assert rig.scrape(now=NOW + 90).value("tally_silence_seconds") == 90


@pytest.mark.slow
def test_a_partition_that_its_worker_calls_held_holds_no_alarm():
    held = [PartitionProgress(2, len(PARTITIONS[2]), offset=0, is_held=True)]
    rig = ReaderRig(**SETTINGS).send(*tallied([b"{"], progress=held), *worked(0), *worked(1))
    assert judged(rig)["baseline"]["complete"]


@pytest.mark.slow
def test_a_partition_without_a_worker_holds_the_alarms_only_for_a_while(caplog):
    rig = ReaderRig(**SETTINGS).send(*worked(0), *worked(1, 0, 900))
    assert judged(rig)["baseline"]["events"] == 0
    later = [Message(tally, time=int(1000 * (NOW + 130))) for tally in worked(1, 900)]
    assert judged(rig.send(*later, now=NOW + 130))["baseline"]["complete"]
    assert "topic events partition 2: its messages don't arrive" in caplog.text


@pytest.mark.slow
def test_what_waits_is_bounded(monkeypatch, caplog):
    monkeypatch.setattr(pending, "MAX_BYTES", 100_000)
    rig = ReaderRig(**SETTINGS).send(*worked(0))
    assert rig.status().snapshot.models["events"].nbytes < 500_000
    assert "judged out of turn" in caplog.text
