"""Ready means caught up, and alive means progress. On a clock that the test moves."""

from types import SimpleNamespace

import pytest

from streameval.kafka.protocol import KafkaClientError, Partition, Topic
from streameval.runtime.reading import health
from streameval.runtime.reading.metadata import ClusterMetadata, OffsetRange
from streameval.runtime.reading.troubles import Trouble

PARTITIONS = Partition("t", 0), Partition("t", 1)
TOPICS = {"t": Topic("id", {0: True, 1: True})}


@pytest.fixture
def after():
    """Lets seconds pass, with functions from the time to the positions and the ends."""
    now = 0
    clock = SimpleNamespace(time=lambda: now, monotonic=lambda: now)
    watched = health.Health("broker:9092", ["t"], stall_timeout=30, clock=clock)

    def run(seconds, positions, ends, trouble=None, held=(), problem=None):
        nonlocal now
        for _ in range(seconds):
            now += 1
            ranges = {p: OffsetRange(0, end) for p, end in zip(PARTITIONS, ends(now), strict=True)}
            metadata = (
                ClusterMetadata(now, problem)
                if problem
                else ClusterMetadata(now, None, TOPICS, ranges)
            )
            counted = positions and dict(zip(PARTITIONS, positions(now), strict=True))
            watched.update(metadata, counted, trouble, held)
        return watched

    return run


def fixed(*offsets):
    return lambda _: offsets


def test_it_is_not_ready_before_the_first_backlog_is_counted(after):
    assert after(5, lambda now: (now, 0), fixed(9, 0)).not_ready == "catching up: 4 messages to go"
    assert after(4, lambda now: (now, 0), fixed(9, 0)).not_ready is None


def test_a_steady_stream_is_ready_though_it_always_has_some_lag(after):
    found = after(300, lambda now: (now - 1, 0), lambda now: (now, 0))
    assert found.not_ready is None
    assert found.complete_until == 300


def test_falling_behind_ends_readiness_and_not_liveness(after):
    after(1, fixed(0, 0), fixed(0, 0))
    assert after(40, lambda now: (now, 0), lambda now: (2 * now, 0)).not_ready is None
    found = after(559, lambda now: (now, 0), lambda now: (2 * now, 0))
    assert found.not_ready.startswith("catching up: 600 messages to go")
    assert 200 < found.complete_until <= 300
    assert found.not_alive is None
    assert after(1, fixed(1200, 0), fixed(1200, 0)).not_ready is None


def test_an_idle_topic_is_no_stall(after):
    assert after(300, fixed(5, 5), fixed(5, 5)).stalled == 0


def test_one_partition_stalls_while_another_flows(after):
    streams = (lambda now: (now, 0)), (lambda now: (now, 7))
    assert not after(29, *streams).is_stuck
    assert after(1, *streams).is_stuck
    assert after(29, *streams).not_alive is None
    assert after(1, *streams).not_alive.startswith("no progress for 60 s")


def test_a_partition_that_waits_its_turn_on_a_backlog_is_no_stall(after):
    assert after(300, lambda now: (now, 0), fixed(1000, 1000)).stalled <= 1


def test_a_partition_that_the_join_holds_back_is_no_stall(after):
    assert after(300, fixed(5, 0), fixed(5, 9), held=[PARTITIONS[1]]).stalled == 0


def test_a_cause_outside_shows_as_a_stall_but_asks_for_no_restart(after):
    found = after(300, fixed(0, 0), fixed(9, 0), Trouble("the registry is down", outside=True))
    assert found.stalled == 300
    assert found.not_ready == "the registry is down"
    assert found.not_alive is None
    assert not after(1, fixed(0, 0), fixed(9, 0)).is_stuck


def test_another_topics_trouble_excuses_no_stall(after):
    trouble = Trouble("topic other waits", outside=True, topics=["other"])
    assert after(30, fixed(0, 0), fixed(9, 0), trouble).is_stuck


def test_an_outage_pauses_the_clock_of_a_stall(after):
    after(20, fixed(0, 0), fixed(9, 0))
    assert after(300, fixed(0, 0), fixed(9, 0), problem=KafkaClientError("down")).not_alive is None
    assert after(10, fixed(0, 0), fixed(9, 0)).is_stuck


def test_a_worker_that_never_gets_into_its_group(after):
    assert after(30, None, fixed(0, 0)).is_stuck
    assert after(30, None, fixed(0, 0)).not_alive


def test_too_many_calls_that_never_returned(after, monkeypatch):
    monkeypatch.setattr(health, "threads_left_behind", lambda: health.MAX_LEFT_BEHIND + 1)
    assert "never returned" in after(1, fixed(0, 0), fixed(0, 0)).not_alive


def test_a_partition_whose_offsets_are_unknown_is_not_taken_as_read():
    clock = SimpleNamespace(time=lambda: 1, monotonic=lambda: 1)
    watched = health.Health("broker:9092", ["t"], stall_timeout=30, clock=clock)
    watched.update(ClusterMetadata(1, None, TOPICS, ranges={}), {}, None)
    assert "has a partition without a leader" in watched.not_ready
