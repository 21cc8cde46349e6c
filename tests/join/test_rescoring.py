"""An id may be scored again, as a customer is each month. All data is simulated."""

from collections import Counter
from itertools import groupby
from random import Random

import pytest
from sklearn.metrics import accuracy_score

from streameval.join import joiner
from streameval.state import join_store
from tests.fake_kafka import NOW, Message
from tests.join.days import HOUR, history
from tests.join.rig import DAY, JoinRig, label, prediction
from tests.join.test_properties import cells


def scored_daily(errors=0.0, days=4, delay=HOUR, customers=50, **more):
    """Each customer's truth changes every day. Return the predictions, and a label for each."""
    random, predictions, labels = Random(0), [], []
    for day in range(days):
        for key in range(customers):
            time, truth = NOW - (20 - day) * DAY + key, (key + day) % 2
            predicted = truth ^ (random.random() < errors)
            predictions.append(prediction(key, predicted, ts=time, **more))
            labels.append(label(key, truth, ts=time + delay))
    return predictions, labels


def accuracy_of(predictions, labels):
    return accuracy_score([x["label"] for x in labels], [x["y_pred"] for x in predictions])


def refusals(rig):
    return [caveat.code for caveat in rig.status().snapshot.refusals]


def deliver(rig, events):
    for is_label, run in groupby(events, lambda event: "label" in event):
        (rig.label if is_label else rig.send)(*run)
    return rig


@pytest.mark.parametrize("order", ["by time", "predictions first", "labels first", "backwards"])
def test_customers_who_are_scored_each_day(order):
    predictions, labels = scored_daily()
    events = labels + predictions if order == "labels first" else predictions + labels
    if "first" not in order:
        events.sort(key=lambda event: event["ts"], reverse=order == "backwards")
    rig = deliver(JoinRig(), events)
    assert (rig.report().events, rig.report().accuracy, refusals(rig)) == (200, 1, [])
    assert [day["events"] for day in history(rig, model="events")] == [50] * 4


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(12))
def test_any_order_with_repeats_corrections_and_restarts(seed, tmp_path, monkeypatch):
    monkeypatch.setattr(join_store, "BLOCK", 8)
    random, events, expected = Random(seed), [], Counter()
    for key in range(6):
        for day in range(5):
            time, truths = NOW - (9 - day) * DAY, random.choices("abc", k=random.randint(1, 3))
            events += [label(key, x, ts=time + HOUR * (1 + n)) for n, x in enumerate(truths)]
            for model in "mn":
                predicted = random.choice("abc")
                events.append(prediction(key, predicted, model=model, ts=time))
                expected[model, truths[-1], predicted] += 1
    events += random.choices(events, k=20)
    events.sort(key=lambda event: event["ts"] + random.uniform(0, DAY * (seed % 4) ** 3))
    for start in range(0, len(events), 50):
        with JoinRig(tmp_path) as rig:
            deliver(rig, events[start : start + 50])
    assert cells(rig, "all") == expected
    assert not +rig.engine.joins.ambiguous


def test_labels_that_fit_several_predictions_are_refused_until_the_horizon_tells(tmp_path):
    predictions, labels = scored_daily(errors=0.2)
    with JoinRig(tmp_path) as rig:
        assert refusals(deliver(rig, predictions + labels[50:])) == ["repeated_ids"]
    with JoinRig(tmp_path, cluster=rig.kafka) as rig:
        (refusal,) = rig.status().snapshot.refusals
        assert "--join-horizon" in refusal.message
        assert rig.status().snapshot.models["events"].is_withheld
    with JoinRig(tmp_path, cluster=rig.kafka, join_horizon="12h") as rig:
        assert refusals(rig.catch_up()) == []
        assert rig.report().accuracy == accuracy_of(predictions[50:], labels[50:])


def test_a_few_such_labels_go_to_the_newest():
    predictions, labels = scored_daily(days=2, customers=60)
    rig = deliver(JoinRig(), predictions + labels[1:])
    assert (rig.report().events, rig.report().accuracy, refusals(rig)) == (119, 1, [])


def test_a_retry_that_differs_only_in_its_kafka_time_is_a_duplicate():
    def sent(event, ago):
        return Message(event, time=int(1000 * (NOW - ago)))

    rig = JoinRig(default_label="z", join_horizon="1h")
    rig.send(sent(prediction(1, "a"), 900), sent(prediction(1, "a"), 895))
    rig.label(sent(label(1, "b"), 600), sent(label(1, "b"), 595), sent(label(1, "a"), 300))
    rig.reach(NOW + DAY)
    assert (rig.report().events, rig.report().accuracy) == (1, 1)
    assert rig.activity().of("events").predictions == 1
    assert rig.dropped() == {("prediction", "duplicate"): 1, ("label", "duplicate"): 1}


def test_it_was_no_retry_if_a_label_came_in_between():
    rig = JoinRig().send(*(prediction(1, "a", ts=NOW - ago) for ago in (50, 30, 10)))
    for truth, ago in (("a", 5), ("b", 40), ("a", 20)):
        rig.label(label(1, truth, ts=NOW - ago))
    assert (rig.report().events, rig.report().accuracy, refusals(rig)) == (3, 2 / 3, [])


def test_a_new_version_takes_over_the_ids():
    predictions, labels = scored_daily(errors=0.2)
    for number, event in enumerate(predictions):
        event["model_version"] = 1 + (number >= 50)
    rig = deliver(JoinRig(), sorted(predictions + labels[:150], key=lambda event: event["ts"]))
    for name, rows in (("events@1", slice(50)), ("events@2", slice(50, 150))):
        assert rig.report(name).accuracy == accuracy_of(predictions[rows], labels[rows])


@pytest.mark.parametrize("limit", ["horizon", "store", "id"])
def test_what_is_left_of_old_pairs_does_not_pair_again(limit, monkeypatch):
    monkeypatch.setattr(joiner, "_PER_ID", 5 if limit == "id" else 200)
    settings = {"horizon": {"join_horizon": "2d"}, "store": {"join_max_events": 15}, "id": {}}
    predictions, labels = scored_daily(errors=0.3, days=8, customers=4)
    rig = JoinRig(**settings[limit])
    for day in range(8):
        rig.send(*predictions[4 * day : 4 * day + 4]).label(*labels[4 * day : 4 * day + 4])
        rig.reach(labels[4 * day]["ts"])
    assert (rig.report().events, rig.report().accuracy) == (32, accuracy_of(predictions, labels))
    assert rig.activity().stored <= 24
    assert rig.activity().of("events").corrections == 0
