"""Expiry and default labels follow the event clock: live, on a backlog and in a replay."""

import json

import pytest

from streameval.config.config import Config
from streameval.export import json_report
from streameval.runtime.replay.evaluation import evaluate_files
from streameval.state import join_store
from tests.fake_kafka import NOW, FakeKafka
from tests.join.rig import JoinRig, label, prediction
from tests.streams import DAY, HOUR, backlog, week_with_rare_labels

STEP = 600
SETTINGS = {"default_label": 0, "join_horizon": "1h", "drift_step": f"{STEP}s"}


def judged(document):
    (model,) = document["models"].values()
    return model["windows"]["all"]["confusion"], model["baseline"], model["alarms"]


def assert_same(found, live):
    """Live, a rare label may be counted before the clock trusts its time, which moves a step."""
    assert found[:2] == live[:2]
    for alarm, expected in zip(found[2], live[2], strict=True):
        for key in ("signal", "class", "cause", "cleared"):
            assert alarm[key] == expected[key]
        for key in ("onset", "detected"):
            assert alarm[key] == pytest.approx(expected[key], abs=STEP)


@pytest.fixture(scope="module")
def live():
    """Each event is read within an hour of its time."""
    sides, rig = week_with_rare_labels(), JoinRig(**SETTINGS)
    for now in range(int(NOW) - 7 * DAY - HOUR, int(NOW) + 1, HOUR):
        for topic, events in zip(("events", "labels"), sides, strict=True):
            rig.kafka.write(topic, [each for each in events if now - HOUR <= each["ts"] < now])
        rig.send(now=now).step(5)
    return judged(rig.wait(30).document())


@pytest.mark.slow
def test_live_the_baseline_has_both_classes_and_the_fall_is_found(live):
    _, baseline, alarms = live
    assert baseline["per_class"].keys() == {"0", "1"}
    assert min(alarm["onset"] for alarm in alarms) == pytest.approx(NOW - 3 * DAY, abs=3 * HOUR)


@pytest.mark.slow
def test_a_backlog_gives_the_same(live, monkeypatch):
    monkeypatch.setattr(join_store, "BLOCK", 16)
    predictions, labels = week_with_rare_labels()
    kafka = backlog(1, lambda waiting: {waiting[0]: 4000}, events=predictions, labels=labels)
    assert_same(judged(JoinRig(cluster=kafka, **SETTINGS).catch_up().wait(30).document()), live)


def evaluated(directory, predictions, labels):
    for name, events in (("predictions", predictions), ("labels", labels)):
        (directory / name).write_text("\n".join(map(json.dumps, events)))
    config = Config.of(labels=(str(directory / "labels"),), **SETTINGS)
    evaluation = evaluate_files(config, [str(directory / "predictions")], lambda _: None, False)
    return json_report.document(evaluation.snapshot)


@pytest.mark.slow
def test_a_replay_gives_the_same(live, tmp_path):
    assert_same(judged(evaluated(tmp_path, *week_with_rare_labels())), live)


@pytest.mark.slow
def test_a_replay_of_unsorted_labels_gives_no_default_too_early(live, tmp_path):
    predictions, labels = week_with_rare_labels()
    document = evaluated(tmp_path, predictions, labels[::-1])
    assert judged(document)[0] == live[0]
    assert document["models"]["default"]["join"]["corrections"] == 0


@pytest.mark.parametrize("join_time", ["later", "prediction"])
def test_labels_that_were_held_up_replace_the_defaults(tmp_path, join_time):
    settings = SETTINGS | {"window": ("1d", 50), "join_time": join_time}
    with JoinRig(tmp_path, **settings) as rig:
        rig.send(*(prediction(n, 1, ts=NOW - 1.9 * HOUR) for n in range(50)))
        assert rig.wait(30).report().accuracy == 0
    with JoinRig(tmp_path, **settings) as rig:
        rig.wait(30).label(*(label(n, 1, ts=NOW - 1.5 * HOUR) for n in range(50)))
        for window in ("all", "1d", "last_50"):
            assert (rig.report(window=window).events, rig.report(window=window).accuracy) == (50, 1)
        assert rig.scrape().value("join_labelled_ratio", window="all") == 1
        assert rig.scrape().value("join_matches_total") == 50


def test_a_label_past_the_horizon_leaves_the_default():
    rig = JoinRig(**SETTINGS).send(prediction(1, 1, ts=NOW - 1.5 * HOUR)).wait(30)
    assert rig.label(label(1, 1, ts=NOW)).report().confusion.tolist() == [[0, 1], [0, 0]]


@pytest.mark.slow
def test_a_full_store_gives_up_defaults_before_waiting_predictions():
    rig = JoinRig(**SETTINGS, join_max_events=70)
    for minute in range(300):
        rig.send(prediction(minute, 1, ts=NOW + 60 * minute), now=NOW + 60 * minute)
    assert rig.report().events == 300 - 61
    assert rig.dropped() == {}


@pytest.mark.slow
def test_a_backlog_fits_a_store_that_holds_a_horizon():
    times = [NOW - DAY + 10 * number for number in range(8000)]
    predictions = [prediction(n, 1, ts=time) | {"partition": n % 3} for n, time in enumerate(times)]
    labels = [label(n, 1, ts=time + 600) | {"partition": n % 2} for n, time in enumerate(times)]
    kafka = backlog(3, events=predictions, labels=labels)
    rig = JoinRig(cluster=kafka, join_horizon="1h", join_max_events=720).catch_up()
    assert rig.report().events == 8000


@pytest.mark.parametrize("topic", ["events", "labels"])
def test_expiry_goes_on_with_a_clock_that_is_a_day_behind(topic, caplog):
    rig = JoinRig(cluster=FakeKafka(2), join_horizon="10s", default_label=0)
    for second in range(60):
        rig.kafka.write("events", [prediction(second, 1, ts=NOW + second, model="right")])
        wrong = {"id": f"w{second}", "y_pred": 1, "label": 1, "ts": NOW + second - DAY}
        rig.kafka.write(topic, [wrong], 1)
        rig.wait(1)
    assert rig.report("right").events >= 35
    assert rig.activity().stored < 50
    assert f"topic {topic} partition 1: events are up to 86400 s behind" in caplog.text


def test_a_backfill_of_labels_holds_the_clock_for_as_long_as_it_takes():
    rig = JoinRig(join_horizon="1h", default_label=0)
    times = [NOW - DAY + 1200 * number for number in range(60)]
    rig.step()
    for number, time in enumerate(times):
        rig.kafka.write("labels", [label(number, 1, ts=time + 1)])
        if number == 1:
            rig.kafka.write("events", [prediction(n, 1, ts=time) for n, time in enumerate(times)])
        rig.wait(1)
    assert (rig.wait(1).report().events, rig.scrape().value("join_defaults_total")) == (60, 0)
