"""Simulated late labels that once gave wrong numbers under the default settings."""

import json
from random import Random

import pytest
from sklearn.metrics import recall_score

from streameval.config.config import Config
from streameval.errors import UsageError
from streameval.export import json_report
from streameval.runtime.replay.evaluation import evaluate_files
from streameval.state import join_store
from tests.fake_kafka import NOW
from tests.join.days import history
from tests.join.rig import DAY, JoinRig, label, prediction
from tests.join.test_rescoring import scored_daily
from tests.reports import without_examples
from tests.streams import backlog


def evaluated(directory, predictions, labels, **settings):
    for name, events in (("predictions", predictions), ("labels", labels)):
        (directory / name).write_text("\n".join(map(json.dumps, events)))
    config = Config.of(labels=(str(directory / "labels"),), model="events", **settings)
    return evaluate_files(config, [str(directory / "predictions")], lambda _: None, False).snapshot


def counted(way, directory, predictions, labels, **settings):
    if way == "files":
        return evaluated(directory, predictions, labels, **settings)
    return JoinRig(**settings).label(*labels).send(*predictions).status().snapshot


def report_of(snapshot):
    return snapshot.models["events"].windows["all"].report()


@pytest.mark.parametrize(("way", "days"), [("service", 25), ("files", 25), ("files", 300)])
@pytest.mark.parametrize("key", ["ts", "reviewed_at"])
def test_missed_frauds_are_labelled_last(way, days, key, tmp_path):
    random, predictions, labels = Random(0), [], []
    for number in range(300):
        truth, time = random.random() < 0.3, NOW - (days + random.uniform(1, 80)) * DAY
        is_missed = truth and random.random() < 0.25
        delay = random.uniform(10, days) if is_missed else random.uniform(0, 3)
        predictions.append(prediction(number, int(truth and not is_missed), ts=time))
        labels.append(label(number, int(truth), **{key: time + delay * DAY}))
    report = report_of(counted(way, tmp_path, predictions, labels))
    recall = recall_score([x["label"] for x in labels], [x["y_pred"] for x in predictions])
    assert (report.events, report.per_class["1"].recall) == (300, recall)


def test_a_predictions_time_is_never_that_of_its_review():
    rig = JoinRig().send(prediction(1, "a", reviewed_at=NOW - 100 * DAY)).label(label(1, "a"))
    assert rig.report().events == 1


def test_customers_who_are_scored_each_day_in_files(tmp_path):
    predictions, labels = scored_daily()
    report = report_of(evaluated(tmp_path, predictions, labels))
    assert (report.events, report.accuracy) == (200, 1)
    untimed = evaluated(tmp_path, predictions, labels, times=False)
    assert [caveat.code for caveat in untimed.refusals] == ["repeated_ids"]


@pytest.mark.parametrize(("weight", "rejected"), [(1e9, 0), (1e12, 1), (1e18, 1)])
def test_a_heavy_pair_is_corrected_exactly_or_rejected(weight, rejected):
    rig = JoinRig(weight_field="w")
    rig.send(*(prediction(n, "a", w=1 if n else weight) for n in range(5)))
    rig.label(*(label(n, "b", ts=NOW - 9) for n in range(5))).label(label(0, "a"))
    assert rig.report().confusion.tolist() == [[0 if rejected else weight, 0], [4, 0]]
    assert rig.rejected["invalid_weight"] == rejected


def test_a_default_label_needs_a_horizon():
    with pytest.raises(UsageError, match="--default-label needs --join-horizon"):
        JoinRig(default_label="ok")


@pytest.mark.parametrize("way", ["service", "files"])
@pytest.mark.parametrize("times", [True, False])
def test_the_weights_are_on_the_predictions_and_the_labels_are_read_first(way, times, tmp_path):
    predictions = [prediction(n, "a", w=2, ts=NOW - 50) for n in range(300)]
    labels = [label(n, "a", ts=NOW - 90) for n in range(300)]
    assert counted(way, tmp_path, predictions, labels, weight_field="w", times=times).caveats == []


def test_labels_that_are_wrong_for_15_seconds_and_corrected_3_seconds_later(tmp_path):
    random, predictions, labels = Random(0), [], []
    start = NOW - 120
    for number in range(5000):
        time, truth = start + number / 50, random.randrange(2)
        predictions.append(prediction(number, truth ^ (random.random() < 0.1), ts=time))
        is_spoilt = 60 <= time - start < 75
        labels.append(label(number, truth ^ is_spoilt, ts=time + 1))
        labels += [label(number, truth, ts=time + 4)] * is_spoilt
    labels.sort(key=lambda event: event["ts"])
    settings = {"baseline_events": 1000, "drift_step": "2s"}

    live = JoinRig(**settings)
    for now in range(int(start), int(NOW) + 1, 2):
        for topic, events in (("events", predictions), ("labels", labels)):
            live.kafka.write(topic, [each for each in events if now - 2 <= each["ts"] < now])
        live.send(now=now).step(2)
    behind = JoinRig(cluster=backlog(1, events=predictions, labels=labels), **settings).catch_up()
    replay = json_report.document(evaluated(tmp_path, predictions, labels, **settings))
    documents = live.wait(30).document(), behind.wait(30).document(), without_examples(replay)
    first, *others = (document["models"]["events"] for document in documents)
    assert {alarm["ending"] for alarm in first["alarms"]} == {"corrected"}
    for other in others:
        assert other["alarms"] == first["alarms"]
        assert other["join"]["corrections"] == first["join"]["corrections"] == 750


def test_a_day_whose_predictions_a_full_store_has_dropped_is_withheld(tmp_path):
    times = [NOW - (5 - number // 100) * DAY for number in range(300)]
    with JoinRig(tmp_path, join_max_events=250) as rig:
        rig.send(*(prediction(number, "a", ts=time) for number, time in enumerate(times)))
        rig.label(*(label(number, "a") for number in range(1000)))
    with JoinRig(tmp_path, join_max_events=250) as rig:
        assert [day["accuracy"] for day in history(rig, model="events")] == [None, 1, 1]


def test_a_full_store_gives_up_pairs_and_lone_labels_first_and_stays_small(monkeypatch):
    monkeypatch.setattr(join_store, "BLOCK", 8)
    monkeypatch.setattr(join_store, "_BLOCKS_AT_ONCE", 2)
    rig = JoinRig(join_max_events=60)
    for start in range(0, 400, 10):
        time = NOW - DAY + start
        rig.send(*(prediction(start + n, "a", ts=time) for n in range(10)))
        rig.label(*(label(start + n, "a", ts=time + 1) for n in range(1, 10)))
        rig.label(label(f"lone{start}", "a", ts=time + 1))
    (join,) = rig.engine.joins.joiners.values()
    (blocks,) = join.store.database.execute("SELECT count(*) FROM join_blocks").fetchone()
    assert blocks <= 2 * 60 / 8 + 3
    rig.label(*(label(start, "b") for start in range(0, 400, 10)))
    assert (rig.report().events, rig.report().accuracy) == (400, 0.9)
