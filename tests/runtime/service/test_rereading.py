"""Mended settings apply to what was read before them."""

import shutil
from random import Random

import pytest
from sklearn.metrics import accuracy_score, roc_auc_score

from streameval.config.config import Config
from streameval.kafka.protocol import Partition
from streameval.runtime.service import rereading
from tests.fake_kafka import NOW, FakeKafka
from tests.rig import Rig

JOIN = {"labels_topic": ("labels",)}


def events(count, seed=0, errors=0.1, start=NOW - 3000, **more):
    """Simulated events whose `y_pred` is a code, and whose `answer` is the prediction."""
    random, made = Random(seed), []
    for number in range(count):
        truth = random.choice(["cat", "dog"])
        is_cat = (truth == "cat") != (random.random() < errors)
        score = round(random.uniform(0, 0.49) + 0.5 * is_cat, 2)
        event = {"id": f"{seed}-{number}", "y_true": truth, "y_pred": random.randrange(5, 9)}
        event |= {"answer": "cat" if is_cat else "dog", "p": score, "ts": start + number / 2}
        made.append(event | more)
    return made


def clean(made):
    return [event | {"y_pred": event["answer"]} for event in made]


def accuracy_of(made):
    return accuracy_score(*([event[key] for event in made] for key in ("y_true", "answer")))


def shown(rig, model="events"):
    return rig.status().snapshot.models[model].windows["all"].report()


def refusals(rig):
    return {caveat.code for caveat in rig.status().snapshot.refusals}


@pytest.fixture
def start(tmp_path):
    """Starts services on one state and one cluster."""
    kafka = FakeKafka()

    def rig(directory=tmp_path / "state", **settings):
        return Rig(directory, kafka, **settings)

    rig.kafka = kafka
    return rig


def reload(rig, **settings):
    common = {"brokers": ("fake",), "topic": ("events",), "start": "earliest", "state": False}
    rig.service.reloads.append(lambda: Config.of(**common | settings))
    return rig.catch_up()


@pytest.mark.parametrize("start_at", ["earliest", "latest"])
@pytest.mark.parametrize("wrong", [{"truth_field": "nope"}, {"where": ("id=none",)}], ids=str)
def test_a_topic_of_which_nothing_was_counted_is_read_again(start, wrong, start_at):
    made = clean(events(300))
    with start(start=start_at, **wrong) as rig:
        assert not rig.catch_up().send(*made).engine.has_events("events")
    with start(start=start_at, **wrong) as rig:
        assert rig.catch_up().consumed == 0
    with start(start=start_at) as rig:
        assert (shown(rig).events, shown(rig).accuracy) == (300, accuracy_of(made))
        assert (rig.document()["rejected"], rig.status().snapshot.caveats) == ({}, [])


@pytest.mark.parametrize(
    ("wrong", "code"),
    [
        ({}, "disjoint_classes"),
        ({"prediction_field": "answer", "time_field": "nope"}, "field_never_found"),
    ],
)
def test_the_counts_of_a_withheld_topic_are_replaced_after_a_restart(start, wrong, code):
    made = events(400)
    with start(**wrong) as rig:
        assert code in refusals(rig.send(*made[:300]))
    start.kafka.write("events", made[300:])
    with start(prediction_field="answer") as rig:
        assert (shown(rig).events, shown(rig).accuracy) == (400, accuracy_of(made))
        assert (shown(rig).classes, refusals(rig)) == (["cat", "dog"], set())
        assert rig.status().pipeline.not_ready is None
    with start(prediction_field="answer") as rig:
        assert (shown(rig).events, rig.consumed) == (400, 0)


def test_they_are_replaced_after_a_reload_and_without_a_state():
    rig = Rig().send(*(made := events(300)))
    assert shown(reload(rig, prediction_field="answer")).accuracy == accuracy_of(made)


def test_a_change_that_mends_nothing_leaves_the_refusal_for_the_next(start):
    with start(prediction_field="answer", time_field="nope") as rig:
        rig.send(*(made := events(300)))
    with start(prediction_field="answer", time_field="still_not") as rig:
        assert "field_never_found" in refusals(rig)
    with start(prediction_field="answer") as rig:
        assert shown(rig).accuracy == accuracy_of(made)


def test_a_crash_while_reading_again_loses_nothing_and_shows_no_wrong_number(start, tmp_path):
    with start(prediction_field="answer", time_field="nope") as rig:
        rig.send(*(made := events(300)))
    with start(prediction_field="answer") as rig:
        rig.step()
        assert rig.service.rereading.round
        rig.save().service.publish()
        assert rig.service.status.snapshot.models["events"].is_withheld
        assert "reading events again" in rig.service.status.pipeline.not_ready
        crashed = shutil.copytree(tmp_path / "state", tmp_path / "crashed")
    with start(crashed, prediction_field="answer") as rig:
        assert (shown(rig).events, shown(rig).accuracy) == (300, accuracy_of(made))


def test_other_topics_go_on_during_a_long_reading(start, monkeypatch):
    monkeypatch.setattr(rereading, "LAST_MESSAGES", 100)
    made, both = events(700), {"topic": ("events", "other")}
    with start(**both) as rig:
        rig.send(*made[:600]).send(*clean(events(10, 1)), topic="other")
    with start(**both, prediction_field="answer") as rig:
        rig.step()
        first_round = rig.service.rereading.round
        start.kafka.write("events", made[600:])
        start.kafka.write("other", made[:50])
        with monkeypatch.context() as patch:
            patch.setattr(first_round, "done", lambda: False)
            for _ in range(5):
                rig.step()
            assert (rig.report("other").events, rig.service.rereading.topics) == (60, {"events"})
        assert (shown(rig).events, shown(rig).accuracy) == (700, accuracy_of(made))


def incident(**more):
    return clean(events(2000, **more) + events(1500, 1, 0.6, NOW - 2000, **more))


def test_withheld_scores_are_counted_again_and_the_baseline_and_the_alarm_stay(start):
    made, common = incident(), {"score_field": "p", "baseline_events": 2000}
    with start(**common) as rig:
        assert refusals(rig.send(*made)) == {"no_positive_class"}
        before = rig.document()["models"]["events"]
    assert any(alarm["cleared"] is None for alarm in before["alarms"])
    common["baseline_events"] = 3500  # a baseline that is learned again would take in the incident
    with start(**common, positive="cat") as rig:
        truths, scores = [e["y_true"] == "cat" for e in made], [e["p"] for e in made]
        assert shown(rig).roc_auc == pytest.approx(roc_auc_score(truths, scores), abs=1e-3)
        after = rig.document()["models"]["events"]
    assert (after["baseline"], after["alarms"]) == (before["baseline"], before["alarms"])


@pytest.mark.parametrize("expired", [0, 3000])
def test_a_clean_model_of_the_same_topic_loses_nothing(start, expired):
    good, misread = incident(model="good"), events(300, 2, start=NOW - 500, model="new")
    with start(baseline_events=2000) as rig:
        before = rig.send(*good, *misread).document()["models"]["good"]
    start.kafka.expire(Partition("events", 0), expired)
    with start(baseline_events=2000, prediction_field="answer") as rig:
        assert (shown(rig, "new").events, shown(rig, "new").accuracy) == (300, accuracy_of(misread))
        assert rig.document()["models"]["good"] == before


def test_a_clean_topic_is_not_read_again(start):
    with start(topic=("events", "clean")) as rig:
        rig.send(*events(300)).send(*clean(events(200)), topic="clean")
    start.kafka.values[Partition("clean", 0)][:] = [b"junk"] * 200
    with start(topic=("events", "clean"), prediction_field="answer") as rig:
        assert (shown(rig).events, shown(rig, "clean").events) == (300, 200)
        assert rig.document()["rejected"] == {}


def test_all_topics_of_a_model_are_read_again(start):
    first, second = events(300), clean(events(200, 1))
    with start(topic=("events", "more"), model="m", time_field="nope") as rig:
        rig.send(*first).send(*second, topic="more")
    with start(topic=("events", "more"), model="m", prediction_field="answer") as rig:
        assert (shown(rig, "m").events, shown(rig, "m").accuracy) == (
            500,
            accuracy_of(first + second),
        )


def test_counts_that_aliases_mend_stay_if_kafka_no_longer_has_them(start):
    made = [{"y_true": name, "y_pred": code} for name, code in [("cat", 5), ("dog", 6)] * 150]
    with start() as rig:
        assert refusals(rig.send(*made))
    start.kafka.expire(Partition("events", 0), 200)
    with start(prediction_alias=("5=cat", "6=dog")) as rig:
        assert (shown(rig).events, shown(rig).accuracy) == (300, 1)


def sides(made):
    keys = ("id", "ts", "y_pred", "answer"), ("id", "ts", "y_true")
    return ([{key: event[key] for key in side} for event in made] for side in keys)


@pytest.mark.parametrize(
    "wrong",
    [{}, {"prediction_field": "answer", "truth_field": "nope"}, {"id_field": "nope"}],
    ids=str,
)
def test_a_join_is_read_again_with_what_waits_in_it(start, wrong):
    predictions, labels = sides(made := events(400))
    with start(**JOIN, **wrong) as rig:
        rig.send(*predictions).send(*labels[:300], topic="labels")
    with start(**JOIN, prediction_field="answer") as rig:
        assert (shown(rig).events, shown(rig).accuracy) == (300, accuracy_of(made[:300]))
    with start(**JOIN, prediction_field="answer") as rig:
        made[0]["y_true"] = labels[0]["y_true"] = {"cat": "dog", "dog": "cat"}[made[0]["y_true"]]
        rig.send(*labels[300:], labels[0] | {"ts": NOW - 10}, topic="labels")
        assert (shown(rig).events, shown(rig).accuracy) == (400, accuracy_of(made))


def test_predictions_that_kafka_has_deleted_still_meet_their_mended_labels(start):
    predictions, labels = sides(clean(events(300)))
    with start(**JOIN, truth_field="nope") as rig:
        rig.send(*predictions).send(*labels, topic="labels")
    start.kafka.expire(Partition("events", 0), 200)
    with start(**JOIN) as rig:
        assert shown(rig).events == 300


def test_a_join_that_would_lose_a_clean_models_predictions_is_left_as_it_is(start, caplog):
    made = clean(events(300)) + events(300, 1)
    predictions, labels = sides(made)
    named = [event | {"model": "good" if n < 300 else "new"} for n, event in enumerate(predictions)]
    with start(**JOIN) as rig:
        rig.send(*named).send(*labels[100:], topic="labels")
    start.kafka.expire(Partition("events", 0), 200)
    with start(**JOIN, prediction_field="answer") as rig:
        assert shown(rig.send(*labels[:100], topic="labels"), "good").events == 300
        assert refusals(rig) == {"disjoint_classes"}
    assert "can't be read again" in caplog.text


def test_a_refusal_of_a_topic_of_labels_withholds_only_its_join(start):
    tables = {"events": JOIN | {"labels_time_field": "nope"}, "other": {}}
    predictions, labels = sides(clean(events(300)))
    with start(topics=tables) as rig:
        rig.send(*predictions).send(*labels, topic="labels")
        models = rig.send(*clean(events(300)), topic="other").status().snapshot.models
        assert (models["events"].is_withheld, models["other"].is_withheld) == (True, False)


def test_a_failure_is_tried_again(start, monkeypatch, caplog):
    with start() as rig:
        rig.send(*(made := events(300)))
    with start(prediction_field="answer") as rig:
        with monkeypatch.context() as patch:
            patch.setattr(rereading.Recount, "read", _fail)
            rig.wait(3)
        assert "will start anew" in caplog.text
        assert shown(rig.wait(31)).accuracy == accuracy_of(made)


def _fail(*_):
    raise rereading.KafkaClientError("the broker is away")


def test_a_wrong_field_and_then_the_right_one_on_real_kafka(kafka, service, client):
    topic = kafka.create(partitions=3)
    kafka.send(topic, made := [event | {"ts": None} for event in events(3000)])
    for wrong in (["--truth-field", "nope"], []):
        run = service(topic, "--client", client, *wrong).ready()
        assert run.window(topic).get("accuracy") is None
        assert run.stop() == 0
    run = service(topic, "--client", client, "--prediction-field", "answer").ready()
    assert (run.window(topic)["events"], run.window(topic)["accuracy"]) == (3000, accuracy_of(made))


@pytest.mark.parametrize(("waiting", "free"), [("a", "b"), ("b", "a")])
def test_a_missing_topic_does_not_keep_unrelated_ones_from_being_read_again(
    start, monkeypatch, waiting, free
):
    made = events(300)
    settings = {"topic": ("a", "a2", "b", "b2")}
    settings["topics"] = {name: {"model": name[0]} for name in settings["topic"]}
    with start(**settings) as rig:
        for topic in settings["topic"]:
            rig.send(*made, topic=topic)
    describe = start.kafka.describe
    monkeypatch.setattr(start.kafka, "describe", lambda names: describe({*names} - {waiting + "2"}))
    with start(prediction_field="answer", **settings) as rig:
        rig.wait(5)
        assert rig.service.rereading.topics == {waiting, waiting + "2"}
        assert rig.report(free).accuracy == pytest.approx(accuracy_of(made))


def test_counting_does_not_wait_for_checkpoints_while_a_topic_is_missing(start, monkeypatch):
    with start() as rig:
        rig.send(*events(300))
    monkeypatch.setattr(start.kafka, "describe", lambda names: {})
    with start(prediction_field="answer") as rig:
        with monkeypatch.context() as patch:
            patch.setattr(rig.service.checkpoints, "wait", _fail)
            rig.step()
        assert rig.service.rereading.topics == {"events"}
