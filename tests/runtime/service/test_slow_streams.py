"""Without a backlog, the service polls and counts once for each status that it publishes."""

import pytest

from tests.fake_kafka import NOW, FakeKafka
from tests.rig import Rig

EVENT = {"y_true": 0, "y_pred": 1, "ts": NOW}


@pytest.fixture
def rig(monkeypatch):
    """Polls take their whole time, and the cluster answers each request for metadata at once."""
    rig = Rig(cluster=FakeKafka(), batch_seconds=0.25).wait(1)
    rig.kafka.clock = rig.clock

    def answer():
        rig.clock.sleep(0.001)
        rig.service.watcher.look(rig.kafka)

    monkeypatch.setattr(rig.service.watcher.is_wanted, "set", answer)
    return rig


def step(rig):
    """Step as `Service.run` does, and tell how long that took."""
    begun = rig.clock.elapsed
    rig.service.step(deadline=rig.service.status.published + 0.5)
    return rig.clock.elapsed - begun


def test_an_event_is_in_the_next_status(rig):
    for events in range(1, 4):
        rig.kafka.write("events", [EVENT])
        assert step(rig) == pytest.approx(0.5, abs=0.01)
        assert rig.service.status.pipeline.consumed == {"events": events}


def test_nothing_counts_before_the_cluster_answers_and_the_status_does_not_wait(rig, monkeypatch):
    monkeypatch.setattr(rig.service.watcher.is_wanted, "set", lambda: None)
    rig.kafka.write("events", [EVENT])
    assert step(rig) < 0.8
    assert (rig.consumed, rig.service.status.published) == (0, rig.clock.elapsed)
    rig.step()
    assert rig.consumed == 1


def test_a_backlog_is_read_in_short_polls(rig):
    rig.kafka.serve = lambda waiting: dict.fromkeys(waiting, 1)
    rig.kafka.write("events", [EVENT] * 20_000)
    step(rig)
    assert max(step(rig) for _ in range(20)) < 0.1
