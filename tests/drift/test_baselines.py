"""The detector in the service: its settings, its series, and its saved state."""

import json

import numpy as np
import pytest

from benchmarks import scenarios as s
from streameval import Evaluator
from streameval.config.sources import load
from streameval.errors import UsageError
from tests.rig import Rig
from tests.services.topics import pairs
from tests.state import fixtures

SETTINGS = {"drift_step": "70", "baseline_events": 3000}


def events(seed, *parts, **more):
    return pairs(*s.stream(seed, *parts).tolist(), **more)


def baseline_file(path, **errors):
    rig = Rig()
    for model, error in errors.items():
        rig.send(*events(0, (4000, error), model=model))
    path.write_text(json.dumps(rig.document()))
    return str(path)


@pytest.mark.slow
def test_restarts_change_no_alarm(tmp_path):
    stream, steady = events(0, (4000,), (1500, 0.3), (4000,)), Rig(**SETTINGS)
    for start in range(0, len(stream), 650):
        with Rig(tmp_path, **SETTINGS) as rig:
            rig.send(*stream[start : start + 650])
            assert rig.text().count("drift_") > 40
            assert rig.document() == steady.send(*stream[start : start + 650]).document()
    assert steady.document()["models"]["events"]["alarms"][0]["cleared"]


def test_a_baseline_stays_until_its_tag_changes(tmp_path, caplog):
    with Rig(tmp_path, **SETTINGS) as rig:
        rig.send(*events(0, (4000,)))
    with Rig(tmp_path, baseline_period="1h", classes=tuple(range(9, -1, -1))) as rig:
        assert rig.scrape().value("baseline_events") == 3010
    with Rig(tmp_path, baseline_tag="v2") as rig:
        assert (rig.scrape().value("baseline_events"), rig.report().events) == (0, 4000)
    assert "the baseline tag is now 'v2'" in caplog.text


def test_the_series_of_an_alarm(promtool):
    rig = Rig(**SETTINGS).send(*events(0, (4000,)))
    assert rig.scrape().total("drift_active") == 0
    assert len(rig.scrape().find("drift_active")) == 21
    scrape = rig.send(*pairs(300 * [3], 300 * [7])).scrape()
    assert scrape.value("drift_active", signal="error", label="") == 1
    assert scrape.value("drift_score", signal="miss", label="3") >= 1
    assert scrape.value("drift_observed_ratio", signal="miss", label="3") > 0.9
    assert scrape.value("drift_cause_info", true_class="3", predicted_class="7") == 1
    assert scrape.value("baseline_accuracy") == pytest.approx(0.95, abs=0.01)
    assert scrape.value("baseline_class_recall", label="3") == pytest.approx(0.95, abs=0.03)
    promtool("check", "metrics", input=rig.text())


def test_many_classes_have_series_only_during_an_alarm():
    rig = Rig(**SETTINGS, max_series_classes=5).send(*events(0, (4000,)))
    assert len(rig.scrape().find("drift_active")) == 1
    assert rig.send(*pairs(300 * [3], 300 * [7])).scrape().value("drift_active", label="3") == 1


def test_drift_can_be_turned_off():
    rig = Rig(drift=False).send(*events(0, (100,)))
    assert "drift" not in rig.text()
    assert rig.document()["models"]["events"]["alarms"] == []


@pytest.mark.slow
def test_which_model_gets_which_test_set(tmp_path):
    baseline_file(tmp_path / "both.json", a=0.1, b=0.2)
    baseline_file(tmp_path / "own.json", whatever=0.3)
    config = tmp_path / "config.toml"
    config.write_text('baseline = "both.json"\n[models.b]\nbaseline = "own.json"\n')
    settings = load({}, {}, str(config))
    rig = Rig(baseline=settings.counting.baseline, models=settings.models).send(
        *pairs("x", "x", model="c")
    )
    found = [rig.scrape().value("baseline_accuracy", model=name) for name in "ab"]
    assert found == pytest.approx([0.9, 0.7], abs=0.02)
    assert rig.scrape().value("baseline_complete", model="c") == 0

    rig = Rig(baseline=baseline_file(tmp_path / "one.json", default=0.1)).send(*pairs("x", "x"))
    assert rig.scrape().value("baseline_accuracy") == pytest.approx(0.9, abs=0.02)
    assert rig.report().classes == ["x"]


@pytest.mark.parametrize(
    "text", ["", "[]", '{"models": {}}', '{"models": {"m": {"windows": {"all": {"events": 1}}}}}']
)
def test_a_file_that_is_no_baseline(tmp_path, text):
    (tmp_path / "file").write_text(text)
    with pytest.raises(UsageError, match=r"file: .*streameval evaluate"):
        Rig(baseline=str(tmp_path / "file"))


def test_the_higher_layer_says_how_long_to_learn():
    settings = load({"baseline_events": "9"}, {"STREAMEVAL_BASELINE_PERIOD": "1h"}, None)
    assert settings.engine_spec.default.drift.baseline_span.events == 9
    with pytest.raises(UsageError, match="not both"):
        Rig(baseline_events=9, baseline_period="1h")


def test_a_baseline_of_each_version_opens_and_a_newer_one_is_refused(tmp_path):
    path = fixtures.HERE / "baseline-v1.json"
    rig = Rig(baseline=str(path), score_field="p").send({"true": 1, "pred": 1, "p": 0.8})
    assert rig.document()["models"]["events"]["baseline"]["accuracy"] == 0.5
    assert rig.report().estimated_accuracy == pytest.approx(0.8 + (1 - 0.8) / 3)
    (tmp_path / "new.json").write_text(path.read_text().replace('"version":1', '"version":2'))
    with pytest.raises(UsageError, match="newer streameval"):
        Rig(baseline=str(tmp_path / "new.json"))


@pytest.mark.parametrize("has_test_set", [False, True])
def test_a_class_that_gets_its_name_late_keeps_its_baseline(has_test_set):
    """Below a threshold, the predicted class has no name until a truth gives it one."""
    random = np.random.default_rng(0)

    def update(evaluator, size, share, errors):
        is_spam = random.random(size) < share
        scores = np.where(is_spam ^ (random.random(size) < errors), 0.9, 0.1)
        evaluator.update_many(np.where(is_spam, "spam", "ham"), score=scores)

    settings = {"positive": "spam", "threshold": 0.5, "drift_step": 100}
    update(test_set := Evaluator(**settings), 5000, 0.5, 0.05)
    evaluator = Evaluator(**settings, baseline=test_set.report() if has_test_set else None)
    update(evaluator, 150, 1, 0.05)
    update(evaluator, 5000, 0.5, 0.05)
    assert evaluator.alarms == []
    update(evaluator, 1000, 0.5, 0.3)
    assert {alarm.class_name for alarm in evaluator.alarms} == {None, "ham", "spam"}
