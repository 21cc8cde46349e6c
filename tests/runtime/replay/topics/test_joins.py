"""A join counts the pairs whose time is in the time range, wherever their two sides are."""

from random import Random

import pytest

from streameval.kafka.protocol import Partition
from tests.fake_kafka import NOW
from tests.reports import differences, without_examples
from tests.runtime.replay.topics.clusters import cluster, written
from tests.streams import DAY, week_with_rare_labels

JOIN = "--labels-topic", "labels", "--join-horizon", "10m"
HOUR_BEFORE_LAST = "--since", "2h", "--until", "1h"


def prediction(name, ago, **more):
    return {"id": name, "y_pred": name, "ts": NOW - ago, **more}


def label(name, ago, truth=None):
    return {"id": name, "label": truth or name, "ts": NOW - ago}


def pairs(outcome):
    names, cells = outcome.all["classes"], outcome.all["confusion"]
    return {
        (names[column], names[row]): count
        for row, counts in enumerate(cells)
        for column, count in enumerate(counts)
        if count
    }


@pytest.fixture(params=[1, 100])
def around(request):
    ages = {"over": 7700, "unlabelled": 7600, "early": 7300, "inside": 5000, "late": 3700}
    predictions = [prediction("preceded", 7750), *map(prediction, ages, ages.values())]
    predictions += [prediction("unanswered", 3650), prediction("after", 3500)]
    labels = [label("preceded", 7900), label("over", 7500), label("over", 7150, "corrected")]
    labels += [label("early", 7100), label("inside", 4900), label("inside", 4800, "corrected")]
    labels += [label("late", 3500), label("after", 3400)]
    return cluster(batch=request.param, events=predictions, labels=labels)


def test_pairs_at_the_later_time(stretch, around):
    flags = "--default-label", "none", "--join-time", "later"
    outcome = stretch(around, *HOUR_BEFORE_LAST, *JOIN, *flags)
    expected = ("unlabelled", "none"), ("early", "early"), ("inside", "corrected")
    assert pairs(outcome) == dict.fromkeys(expected, 1)
    assert outcome.all["predictions"]["events"] == 3
    assert outcome.all["predictions"]["labelled_ratio"] == pytest.approx(1 / 3)
    assert [outcome.model["join"][key] for key in ("predictions", "matches")] == [3, 2]


@pytest.mark.parametrize("join_time", ["auto", "prediction"])
def test_pairs_at_the_predictions_time(stretch, around, join_time):
    flags = "--default-label", "none", "--join-time", join_time
    outcome = stretch(around, *HOUR_BEFORE_LAST, *JOIN, *flags)
    expected = ("inside", "corrected"), ("late", "late"), ("unanswered", "none")
    assert pairs(outcome) == dict.fromkeys(expected, 1)


@pytest.mark.parametrize("join_time", ["later", "prediction"])
def test_a_time_range_equals_that_period_of_the_whole(stretch, evaluate, lines, join_time):
    """Of a simulated stream with a challenger, corrections, and records out of order."""
    random, predictions, labels = Random(1), [], []
    for number in range(3000):
        ago, guesses = 3 * (3500 - number) + random.uniform(-20, 20), random.choices("ab", k=2)
        predictions.append(prediction(number, ago, y_pred=guesses[0], shadow=guesses[1]))
        for _ in range(random.randrange(3)):
            labels.append(label(number, ago - random.uniform(-60, 700), random.choice("ab")))
    labels.sort(key=lambda event: event["ts"] + random.uniform(0, 20))
    flags = "--join-horizon", "10m", "--join-time", join_time, "--default-label", "a"
    flags += "--challenger-field", "shadow", "--every", "1h", "--model", "m", "--window", "50"
    kafka = cluster(batch=150, events=predictions, labels=labels)
    found = stretch(kafka, *HOUR_BEFORE_LAST, "--labels-topic", "labels", *flags).report["models"]
    known = [event for event in labels if join_time == "prediction" or event["ts"] < NOW - 3600]
    whole = evaluate(lines(predictions), "--labels", lines(known, "labels.jsonl"), *flags)
    for name, model in whole.report["models"].items():
        (period,) = (each for each in model["periods"] if each["start"] == NOW - 7200)
        assert period["events"] > 1000
        assert found[name]["windows"]["all"]["confusion"] == period["confusion"]
    assert found["m/shadow"]["comparison"]["events"] == period["events"]


@pytest.mark.slow
@pytest.mark.parametrize(("join_time", "batch"), [("later", 2000), ("prediction", 300)])
def test_the_alarms_of_a_join_are_those_of_files(stretch, evaluate, lines, join_time, batch):
    predictions, labels = week_with_rare_labels()
    flags = "--join-horizon", "1h", "--default-label", "0", "--join-time", join_time, "--model", "m"
    kafka = cluster(batch=batch, events=predictions, labels=labels)
    found = stretch(kafka, "--since", "8d", "--labels-topic", "labels", *flags).model
    expected = evaluate(lines(predictions), "--labels", lines(labels, "labels.jsonl"), *flags).model
    assert min(alarm["onset"] for alarm in found["alarms"]) == pytest.approx(
        NOW - 3 * DAY, abs=10_800
    )
    for key in ("alarms", "shifts", "baseline", "join"):
        assert not list(differences(found[key], without_examples(expected[key]), 1e-9))


def test_one_topic_with_both_sides(stretch):
    values = [prediction("early", 7300), label("early", 7100), prediction("late", 3700)]
    kafka = cluster(events=[*values, written(label("late", 3500), 3500)])
    flags = *HOUR_BEFORE_LAST, "--labels-topic", "events"
    assert pairs(stretch(kafka, *flags)) == {("late", "late"): 1}
    assert pairs(stretch(kafka, *flags, "--join-time", "later")) == {("early", "early"): 1}


def test_predictions_without_any_label_give_a_report_and_fail_a_gate(stretch):
    kafka = cluster(events=[prediction("a", 5000)])
    assert "no pair falls in the stretch" in stretch(kafka, *HOUR_BEFORE_LAST, *JOIN).stderr
    assert stretch(kafka, *HOUR_BEFORE_LAST, *JOIN, "--fail-under", "accuracy=0").code == 1


def test_default_labels_alone_pass_no_gate(stretch):
    flags = "--default-label", "a", "--fail-under", "accuracy=0.9"
    outcome = stretch(cluster(events=[prediction("a", 5000)]), *HOUR_BEFORE_LAST, *JOIN, *flags)
    assert outcome.code == 1
    assert outcome.stderr.endswith("FAILED: topic labels has no event in the stretch\n")


def test_a_full_store_is_refused(stretch):
    kafka = cluster(events=[prediction(f"p{number}", 30) for number in range(20)])
    outcome = stretch(kafka, "--since", "1m", *JOIN, "--join-max-events", "5")
    assert outcome.code == 2
    assert "the join's store was full, and lost 15 events" in outcome.stderr


def test_deleted_labels_are_not_taken_for_the_default(stretch):
    ages = {"a": 6000, "b": 5000}
    kafka = cluster(
        events=[prediction(*pair) for pair in ages.items()],
        labels=[label(name, ago - 10) for name, ago in ages.items()],
    )
    kafka.expire(Partition("labels", 0), 1)
    assert stretch(kafka, *HOUR_BEFORE_LAST, *JOIN).all["events"] == 1
    refused = stretch(kafka, *HOUR_BEFORE_LAST, *JOIN, "--default-label", "b")
    assert (refused.code, "give a later --since" in refused.stderr) == (2, True)
