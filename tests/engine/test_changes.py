"""Changes of settings, and batches cut in other places, lose nothing and misread nothing."""

from random import Random

import numpy as np
import pytest

from streameval import Evaluator
from tests.fake_kafka import NOW
from tests.join.rig import JoinRig, label, prediction
from tests.reports import differences
from tests.rig import Rig
from tests.services.topics import pairs

WATCHED = {"drift_step": 50, "baseline_events": 1000}


def healthy(cat, count=1000):
    return pairs(count // 2 * [cat, "dog"], count // 2 * [cat, "dog"])


def with_an_alarm(rig, cat="Cat"):
    rig.send(*healthy(cat), *pairs(200 * [cat, "dog"], 400 * ["dog"]))
    assert ("miss", cat) in active(rig)
    return rig


def alarms(rig):
    return rig.document()["models"]["events"]["alarms"]


def active(rig):
    return {(alarm["signal"], alarm["class"]) for alarm in alarms(rig) if not alarm["cleared"]}


@pytest.mark.parametrize(
    "change", [{"ignore_case": True}, {"aliases": {"Cat": "cat"}}], ids=["case", "alias"]
)
class TestWhenAClassIsSpelledAnew:
    def test_waiting_predictions_pair_with_the_new_spelling(self, tmp_path, change):
        with JoinRig(tmp_path) as rig:
            rig.send(*(prediction(key, "Cat") for key in range(100)))
        with JoinRig(tmp_path, **change) as rig:
            report = rig.label(*(label(key, "cat") for key in range(100))).report()
        assert report.classes == ["cat"]
        assert report.events == 100
        assert report.accuracy == 1

    def test_waiting_labels_do_too(self, tmp_path, change):
        with JoinRig(tmp_path) as rig:
            rig.label(*(label(key, "Cat") for key in range(100)))
        with JoinRig(tmp_path, **change) as rig:
            assert rig.send(*(prediction(key, "cat") for key in range(100))).report().accuracy == 1

    def test_waiting_scores_do_too(self, tmp_path, change):
        with JoinRig(tmp_path, score_field="p") as rig:
            rig.send(prediction(1, "Cat", p={"Cat": 0.5, "dog": 0.3, "fox": 0.2}))
        with JoinRig(tmp_path, score_field="p", **change) as rig:
            assert rig.label(label(1, "cat")).report().log_loss == pytest.approx(np.log(2))

    def test_an_alarm_follows_its_class_and_can_clear(self, tmp_path, change):
        with Rig(tmp_path, **WATCHED) as rig:
            with_an_alarm(rig)
        with Rig(tmp_path, **WATCHED, **change) as rig:
            assert ("miss", "cat") in active(rig)
            assert ("miss", "Cat") not in active(rig)
            rig.send(*healthy("cat", 2000))
            assert active(rig) == set()
            assert {alarm["ending"] for alarm in alarms(rig)} == {"recovered"}


def test_of_two_alarms_whose_classes_merge_one_goes_on(tmp_path):
    truths = 150 * ["Cat", "cat", "dog"]
    with Rig(tmp_path, **WATCHED) as rig:
        rig.send(*pairs(3 * truths, 3 * truths), *pairs(truths, 450 * ["dog"]))
        assert {("miss", "Cat"), ("miss", "cat")} <= active(rig)
    with Rig(tmp_path, **WATCHED, ignore_case=True) as rig:
        endings = [alarm["ending"] for alarm in alarms(rig) if alarm["signal"] == "miss"]
    assert sorted(endings, key=str) == [None, "merged"]


def test_an_alarm_on_a_class_that_stops_coming_ends_and_says_why(caplog):
    caplog.set_level("INFO")
    rig = with_an_alarm(Rig(**WATCHED))
    rig.send(*pairs(2000 * ["dog"], 2000 * ["dog"])).status()
    (alarm,) = (alarm for alarm in alarms(rig) if alarm["signal"] == "miss")
    assert alarm["cleared"]
    assert alarm["ending"] == "stopped"
    assert 'recall of "Cat" can\'t be watched any more' in caplog.text


@pytest.mark.slow
def test_an_alarm_on_a_rare_class_outlasts_its_usual_gaps():
    usual = ["rare", *999 * ["dog"]]
    rig = Rig(drift_step=50, baseline_events=100_000).send(*pairs(100 * usual, 100 * usual))
    rig.send(*pairs(30 * usual[:10], 300 * ["dog"]), *pairs(3000 * ["dog"], 3000 * ["dog"]))
    assert ("miss", "rare") in active(rig)


@pytest.mark.parametrize("times", [("later", "prediction"), ("prediction", "later")])
def test_corrections_after_another_join_time(tmp_path, times):
    settings = {"window": ("1h", "1d", 1000)}
    with JoinRig(tmp_path, join_time=times[0], **settings) as rig:
        rig.send(*(prediction(key, "a", ts=NOW - 3000) for key in range(10)))
        rig.label(*(label(key, "b", ts=NOW - 600) for key in range(10)))
    with JoinRig(tmp_path, join_time=times[1], **settings) as rig:
        rig.label(*(label(key, "a", ts=NOW) for key in range(10)))
        for window in ("all", "1h", "1d", "last_1000"):
            assert rig.report(window=window).confusion.tolist() == [[10, 0], [0, 0]]


@pytest.mark.slow
@pytest.mark.parametrize("k", [3, 5, 8])
def test_maps_of_top_k_scores_give_one_result_in_any_batches(k):
    random, names = Random(k), [f"class {number}" for number in range(30)]
    falling = np.arange(k, 0, -1) / 40
    scores = [dict(zip(random.sample(names, k), falling, strict=True)) for _ in range(300)]
    truths = [random.choice([*scored, random.choice(names)]) for scored in scores]
    reports = []
    for size in (1, 7, 300):
        evaluator = Evaluator(max_classes=8)
        for start in range(0, 300, size):
            evaluator.update_many(truths[start : start + size], score=scores[start : start + size])
        reports.append(evaluator.report().to_dict())
    assert len(reports[0]["classes"]) == 9
    assert list(differences(reports[0], reports[1], 1e-9)) == []
    assert list(differences(reports[0], reports[2], 1e-9)) == []


@pytest.mark.parametrize("values", [(True, "True", "true", 1, "1"), (1, "1", "true", "True", True)])
@pytest.mark.parametrize("size", [1, 5])
def test_true_and_one_are_one_segment_value_as_they_are_one_label(values, size):
    rig = Rig(segment=("new",))
    for start in range(0, 5, size):
        rig.send(
            *({"true": value, "pred": 1, "new": value} for value in values[start : start + size])
        )
    model = rig.document()["models"]["events"]
    assert model["windows"]["all"]["classes"] == ["1"]
    assert list(model["segments"]["new"]) == ["1"]
    assert model["segments"]["new"]["1"]["windows"]["all"]["events"] == 5


def test_a_baseline_calibrates_the_estimate_without_drift_alarms():
    test_set = Evaluator()
    test_set.update_many(500 * [1, 0], 1000 * [1], score=1000 * [0.9])
    estimates = []
    for drift in (True, False):
        evaluator = Evaluator(baseline=test_set.report(), drift=drift)
        evaluator.add_predictions(100 * [1], score=100 * [0.9])
        estimates.append(evaluator.report().estimated_accuracy)
    assert estimates[0] == pytest.approx(0.5, abs=0.01)
    assert estimates[1] == estimates[0]


def test_predictions_without_labels_are_counted_by_segment():
    evaluator = Evaluator(segments="region")
    evaluator.add_predictions([1, 1], score=[0.9, 0.6], segments={"region": ["eu", "us"]})
    reports = evaluator.segment_reports("region")
    estimates = {value: report.estimated_accuracy for value, report in reports.items()}
    assert estimates == pytest.approx({"eu": 0.9, "us": 0.6})


def test_a_lower_cap_keeps_the_models_and_lets_no_new_one_in(tmp_path, caplog):
    with Rig(tmp_path) as rig:
        rig.send(*({"true": 1, "pred": 1, "model": name} for name in "abc"))
    with Rig(tmp_path, max_models=2) as rig:
        rig.send(*({"true": 1, "pred": 1, "model": name} for name in "cd")).status()
        assert list(rig.snapshot().models) == ["a", "b", "c"]
        assert rig.report("c").events == 2
        assert rig.rejected == {"too_many_models": 1}
    assert "there are 3 models, and --max-models is 2" in caplog.text
