"""Alarms and shifts of a multi-label model, on simulated traffic."""

import json

import pytest

from streameval import Evaluator
from tests.fake_kafka import NOW
from tests.reports import differences
from tests.rig import Rig
from tests.tags.streams import TAGS, sides, tagged
from tests.tally.rig import ReaderRig, tallied


def watched(*parts, **settings):
    """After a baseline of healthy events, unless it is given one."""
    settings = settings or {"baseline_events": 10_000}
    evaluator = Evaluator(multi_label=True, drift_step=100, **settings)
    for events in ([] if "baseline" in settings else [tagged(10_000, seed=99)]) + list(parts):
        evaluator.update_many(*sides(list(events)))
    return evaluator


def active(alarms):
    return {(alarm.signal, alarm.class_name) for alarm in alarms if alarm.cleared is None}


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_healthy_traffic_raises_nothing(seed):
    evaluator = watched(tagged(40_000, seed))
    assert (evaluator.alarms, evaluator.shifts) == ([], [])


def test_a_tag_that_is_missed():
    evaluator = watched(tagged(3000, missed={"scam": 0.6}))
    assert active(evaluator.alarms) - {("error", None)} == {("miss", "scam")}
    (alarm,) = (each for each in evaluator.alarms if each.signal == "miss")
    assert alarm.expected == pytest.approx(0.1, abs=0.04)
    assert alarm.observed == pytest.approx(0.6, abs=0.12)


def test_false_alarms_of_a_tag_and_their_end():
    evaluator = watched(tagged(2000, added={"nsfw": 0.2}))
    assert active(evaluator.alarms) == {("error", None), ("false_positive", "nsfw")}
    assert active(evaluator.shifts) == {("prediction_share", "nsfw")}
    evaluator.update_many(*sides(list(tagged(5000, seed=1))))
    assert active(evaluator.alarms) == active(evaluator.shifts) == set()


def test_a_tag_that_gets_more_common_is_a_shift_and_no_alarm():
    evaluator = watched(tagged(5000, shares=TAGS | {"scam": 0.15}))
    assert evaluator.alarms == []
    assert active(evaluator.shifts) == {("prediction_share", "scam")}


@pytest.mark.parametrize("always", [[], ["spam", "nsfw"]])
def test_a_model_that_always_gives_one_set_is_frozen_before_any_label(always):
    evaluator = watched()
    evaluator.add_predictions([always] * 1000)
    assert ("prediction_share", "spam") in active(evaluator.shifts)
    assert all(alarm.frozen for alarm in evaluator.shifts)


def test_a_tag_that_comes_after_the_baseline_gets_its_own():
    shares = TAGS | {"new": 0.1}
    evaluator = watched(tagged(5000, shares=shares, missed={"new": 0.02}, added={"new": 0.002}))
    assert evaluator.alarms == []
    evaluator.update_many(*sides(list(tagged(3000, 1, {"new": 0.7}, {"new": 0.2}, shares))))
    assert active(evaluator.alarms) >= {("miss", "new"), ("false_positive", "new")}


def test_a_test_set_is_a_baseline_from_the_first_event():
    baseline = watched().report()
    assert watched(tagged(20_000), baseline=baseline).alarms == []
    alarms = watched(tagged(1000, missed={"spam": 0.6}), baseline=baseline).alarms
    assert ("miss", "spam") in active(alarms)
    assert not any(alarm.provisional for alarm in alarms)


def test_a_baseline_of_the_other_kind_is_refused():
    single = Evaluator()
    single.update("a", "a")
    with pytest.raises(ValueError, match="make it with --multi-label"):
        Evaluator(multi_label=True, baseline=single.report())
    with pytest.raises(ValueError, match="make it without --multi-label"):
        Evaluator(baseline=watched().report())


def test_a_new_version_is_judged_by_the_old_ones_baseline():
    evaluator = Evaluator(multi_label=True, drift_step=100, baseline_events=5000)
    evaluator.update_many(*sides(list(tagged(5000))), version=1)
    evaluator.update_many(*sides(list(tagged(1000, missed={"spam": 0.6}))), version=2)
    assert ("miss", "spam") in active(evaluator.version(2).alarms)


SETTINGS = {"multi_label": True, "baseline_period": "5m", "segment": ("shop",)}


def incident():
    events = [*tagged(6000), *tagged(2000, missed={"spam": 0.7})]
    return [event | {"ts": NOW - 800 + n / 10, "shop": n % 2} for n, event in enumerate(events)]


@pytest.mark.slow
def test_live_in_one_batch_after_restarts_and_through_tallies(tmp_path):
    events, live, reader = incident(), Rig(**SETTINGS), ReaderRig(**SETTINGS)
    for start in range(0, len(events), 250):
        live.send(*events[start : start + 250])
        reader.send(*tallied(events[start : start + 250], **SETTINGS))
    for start in range(0, len(events), 1730):
        with Rig(tmp_path, **SETTINGS) as restarted:
            saved = restarted.send(*events[start : start + 1730]).document()
    expected = live.document()
    assert "spam" in [alarm["class"] for alarm in expected["models"]["events"]["alarms"]]
    for found in (Rig(**SETTINGS).send(*events).document(), saved, reader.document()):
        assert list(differences(found["models"], expected["models"], 1e-9)) == []


@pytest.mark.slow
def test_examples_gauges_and_the_baseline():
    rig, events = Rig(**SETTINGS), incident()
    for start in range(0, len(events), 250):
        rig.send(*events[start : start + 250])
    model = rig.document(examples=True)["models"]["events"]
    (alarm,) = (each for each in model["alarms"] if each["signal"] == "miss")
    assert len(alarm["examples"]) == 5
    for example in alarm["examples"]:
        assert "spam" in events[example["offset"]]["y_true"]
        assert "spam" in example["true_class"]
        assert "spam" not in example["predicted_class"]
    assert rig.scrape().value("drift_active", signal="miss", **{"class": "spam"}) == 1
    baseline = Rig(multi_label=True).send(*events[: model["baseline"]["events"]]).report()
    assert model["baseline"]["accuracy"] == pytest.approx(baseline.accuracy)
    assert model["baseline"]["macro_f1"] == pytest.approx(baseline.macro.f1)
    assert model["baseline"]["mcc"] is None


@pytest.mark.slow
def test_a_baseline_file_survives_a_restart(evaluate, save, tmp_path):
    lines = "\n".join(map(json.dumps, tagged(3000, seed=5)))
    report = evaluate(lines, "--multi-label", name="test.jsonl").stdout
    settings = SETTINGS | {"baseline": str(save(report, "baseline.json"))}
    for part in (incident()[:500], incident()[500:]):
        with Rig(tmp_path / "state", **settings) as rig:
            drift = rig.send(*part).snapshot().models["events"].drift
    assert (drift.complete, drift.events) == (True, 3000)
    assert ("miss", "spam") in active(drift.alarms)
