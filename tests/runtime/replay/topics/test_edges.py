"""Which events are in a time range."""

import pytest

from streameval.kafka.protocol import Partition
from streameval.runtime.replay.topics import time_filter
from tests.fake_kafka import GAP, NOW
from tests.runtime.replay.topics.clusters import cluster, pair, warnings, written

HOUR_BEFORE_LAST = "--since", "2h", "--until", "1h"
FIRST = Partition("events", 0)


def classes(outcome):
    return {name for name, row in outcome.all["per_class"].items() if row["support"]}


@pytest.mark.parametrize("batch", [1, 100])
def test_events_go_by_their_own_times(stretch, batch):
    values = [
        written(pair(7200, "at since, and ahead of its record"), 7400),
        written(pair(7200.001, "before"), 7000),
        written(pair(10, "from a wrong clock"), 10),
        written({"y_true": "timed by its record", "y_pred": 1}, 5000),
        written([pair(4000, "first of two"), pair(9000, "second of two")], 4000),
        pair(3600.001, "last"),
        written(pair(3600, "at until"), 3700),
        written({"y_true": "untimed and after", "y_pred": 1}, 3600),
        written(pair(5000, "very late"), 5),
    ]
    assert classes(stretch(cluster(batch=batch, events=values), *HOUR_BEFORE_LAST)) == {
        *("at since, and ahead of its record", "timed by its record", "first of two"),
        *("last", "very late"),
    }


def test_windows_end_with_the_time_range(stretch):
    kafka = cluster(events=[pair(ago) for ago in range(9000, 0, -10) if not 3600 < ago <= 3900])
    outcome = stretch(kafka, *HOUR_BEFORE_LAST)
    windows = outcome.model["windows"]
    assert outcome.report["time"] == NOW - 3600
    assert outcome.report["stretch"] == {"since": NOW - 7200, "until": NOW - 3600}
    assert [windows[name]["events"] for name in ("5m", "1h", "all")] == [0, 330, 330]
    assert windows["1h"]["coverage"] == pytest.approx(1)
    assert windows["1d"]["coverage"] == pytest.approx(1 / 24, abs=0.001)


def test_gaps_and_empty_partitions_hold_nothing_up(stretch):
    kafka = cluster(3, batch=2, events=[GAP, pair(50), GAP, GAP, GAP, pair(40), GAP, GAP, GAP])
    kafka.write("events", [GAP], partition=2)
    assert stretch(kafka, "--since", "1m").all["events"] == 2


def test_it_ends_where_the_topic_did_while_producers_go_on(stretch):
    kafka = cluster(2, events=[pair(50)] * 100)

    def serve(waiting):
        for number in (0, 1):
            kafka.write("events", [written(pair(20), 0), b"bad"] * 10, number)
        return dict.fromkeys(waiting, 7)

    kafka.serve = serve
    outcome = stretch(kafka, "--since", "1m")
    assert outcome.all["events"] == 100
    assert outcome.report["rejected"] == {}


def test_an_event_just_ahead_of_the_clock_is_in_the_windows(stretch):
    outcome = stretch(cluster(events=[written(pair(-100), 1)]), "--since", "1m")
    assert outcome.model["windows"]["5m"]["events"] == 1


@pytest.mark.parametrize("batch", [1, 100])
def test_rejects_go_by_their_records_or_with_late_events(stretch, batch):
    values = [written(b"before", 7300), written(b"inside", 7200), pair(4000)]
    values += [written(b"after", 3600), written(pair(5000), 100), written(b"late", 100)]
    values += [pair(90), written(b"after", 80)]
    outcome = stretch(cluster(batch=batch, events=values), *HOUR_BEFORE_LAST)
    assert [reject["offset"] for reject in outcome.report["latest_rejects"]] == [1, 5]
    assert outcome.report["rejected"] == {"malformed": 2}
    assert "topic events partition 0 offset 5: malformed" in outcome.stderr


@pytest.mark.parametrize("batch", [3, 1000])
def test_max_delay_ends_the_search_but_a_stray_record_does_not(stretch, monkeypatch, batch):
    monkeypatch.setattr(time_filter, "OVERDUE_RECORDS", 10)
    values = [pair(5000, "a"), *[pair(10)] * 9, written(pair(5000, "b"), 3100), *[pair(900)] * 10]
    kafka = cluster(batch=batch, events=[*values, written(pair(5000, "c"), 800)])
    assert classes(stretch(kafka, *HOUR_BEFORE_LAST)) == {"a", "b", "c"}
    kafka.write("events", [b"never read"] * 2000)
    kafka.serve = lambda _: {FIRST: batch} if kafka.clock.elapsed < 0.5 else {}
    assert classes(stretch(kafka, *HOUR_BEFORE_LAST, "--max-delay", "10m")) == {"a", "b"}


def test_retention_is_told_only_if_it_may_have_reached_the_time_range(stretch):
    kafka = cluster(events=[pair(ago) for ago in (9000, 8000, 1800, 60)])
    assert warnings(stretch(kafka, "--since", "1d")) == []
    kafka.expire(FIRST, 1)
    assert warnings(stretch(kafka, "--since", "2h")) == []
    kafka.expire(FIRST, 2)
    outcome = stretch(kafka, "--since", "2h")
    ((code, message),) = warnings(outcome)
    assert code == "incomplete_stretch"
    assert "whole only from 2025-12-31T23:30:00Z on" in message
    assert outcome.model["windows"]["1h"]["coverage"] == pytest.approx(0.5, abs=0.01)
    kafka.expire(FIRST, 4)
    assert "retention has deleted" in stretch(kafka, "--since", "2h").stderr


def test_retention_that_overtakes_the_reading_is_told(stretch):
    kafka = cluster(events=[pair(ago) for ago in range(100, 0, -1)])
    reader = kafka.reader
    kafka.reader = lambda positions: kafka.expire(FIRST, 30) or reader(positions)
    outcome = stretch(kafka, "--since", "1h")
    assert outcome.all["events"] == 70
    assert warnings(outcome) == [
        ("incomplete_stretch", "retention has overtaken the reading of partition 0")
    ]


def test_events_far_ahead_of_their_records_are_told(stretch):
    kafka = cluster(events=[written(pair(ago), ago + 1800) for ago in range(9000, 0, -100)])
    ((_, message),) = warnings(stretch(kafka, *HOUR_BEFORE_LAST))
    assert "1,800 s ahead of their records" in message
    assert warnings(stretch(kafka, "--since", "1d")) == []


@pytest.mark.parametrize(
    "since",
    [
        "1d",
        "23h60m",
        "2025-12-31",
        "20251231",
        "2025-12-31 00:00",
        "2025-12-31T01:00:00+01:00",
        "2025-12-31t00:00:00z",
        "1767139200",
        "1767139200000",
    ],
)
def test_ways_to_give_a_time(stretch, since):
    outcome = stretch(cluster(events=[pair(5)]), "--since", since, "--until", "2030-01-01")
    assert outcome.report["stretch"] == {"since": NOW - 86_400, "until": NOW}


@pytest.mark.parametrize(
    ("flags", "text"),
    [
        *((["--since", bad], "write a span") for bad in ("90", "-2d", "02:00", "nan", "1e400", "")),
        (["--since", "2026-01-01T02:00"], "is in the future"),
        (["--since", "1h", "--until", "2h"], "must be before --until"),
        (["--until", "2h"], "say where the stretch begins"),
        (["--since", "1h", "--max-delay", "1m"], "no effect without --until"),
    ],
)
def test_bad_times(stretch, flags, text):
    outcome = stretch(cluster(events=[pair(5)]), *flags)
    assert outcome.code == 2
    assert text in outcome.stderr
