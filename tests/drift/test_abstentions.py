"""A baseline that was learned without the events that have no prediction is used without them."""

import numpy as np
import pytest

from benchmarks import scenarios as s
from streameval import Evaluator
from streameval.drift.detector import Detector
from tests.drift.test_versions import model, releases
from tests.join.rig import JoinRig
from tests.rig import Rig
from tests.tags.streams import sides, tagged
from tests.tally.rig import ReaderRig, tallied

SETTINGS = {"version_field": "v", "baseline_events": 2000, "segment": ("shop",)}


def silent(events):
    """Two of the ten shops get no answer."""
    return [event | {"y_pred": None} if event["shop"] < 2 else event for event in events]


def signals(found):
    """Those of the model's alarms, of its segments' and of its shifts."""
    of_shops = [alarm for shop in found["segments"]["shop"].values() for alarm in shop["alarms"]]
    return [
        {alarm["signal"] for alarm in part} for part in (found["alarms"], of_shops, found["shifts"])
    ]


def test_a_clean_model_that_starts_to_answer_nothing_alarms():
    events = releases((1, 4000, 0.05))
    rig = Rig(**SETTINGS).send(*events[:2500], *silent(events[2500:]))
    assert signals(model(rig, "m@1")) == [{"error", "miss"}, {"error"}, {"abstention"}]


@pytest.fixture
def upgraded(tmp_path, monkeypatch):
    """A directory whose baseline is marked as the migration marks it, and the events to come."""
    events, dump = releases((1, 4000, 0.05), (2, 3000, 0.05), (2, 1000, 0.3)), Detector.dump
    with monkeypatch.context() as patch:
        patch.setattr(
            Detector, "dump", lambda detector: dump(detector) | {"judges_abstentions": False}
        )
        with Rig(tmp_path, **SETTINGS) as rig:
            rig.send(*events[:2500])
    return tmp_path, silent(events[2500:])


def test_an_upgrade_pages_nobody_and_a_bad_release_still_does(upgraded):
    directory, events = upgraded
    with Rig(directory, **SETTINGS) as rig:
        assert signals(model(rig.send(*events[:1500]), "m@1")) == [set(), set(), {"abstention"}]
    with Rig(directory, **SETTINGS) as rig:
        assert signals(model(rig.send(*events[1500:4500]), "m@2"))[:2] == [set(), set()]
        assert "error" in signals(model(rig.send(*events[4500:]), "m@2"))[0]


def test_a_new_baseline_starts_afresh(upgraded):
    directory, events = upgraded
    with Rig(directory, **SETTINGS, baseline_tag="new") as rig:
        found = model(rig.send(*events[:1500]), "m@1")
    assert found["baseline"]["accuracy"] == pytest.approx(0.76, abs=0.03)


def abstaining(seed, size, every):
    truth, prediction = s.stream(seed, (size,))
    return truth, np.where(np.arange(size) % every, prediction, None)


@pytest.mark.parametrize(
    ("test_set", "alarms"), [(s.stream(9, (5000,)), False), (abstaining(9, 5000, 50), True)]
)
def test_a_test_set_decides_by_whether_it_has_any(test_set, alarms):
    evaluator = Evaluator([], drift_step=100, baseline=s.report_of(test_set))
    evaluator.update_many(*abstaining(0, 3000, 4))
    assert bool(evaluator.alarms) == alarms


def test_tags_are_judged_without_them_too():
    test_set = Evaluator(multi_label=True)
    test_set.update_many(*sides(list(tagged(4000, seed=9))))
    evaluator = Evaluator(multi_label=True, drift_step=100, baseline=test_set.report())
    truth, prediction = sides(list(tagged(2000)))
    prediction[1::3] = [None] * len(prediction[1::3])
    evaluator.update_many(truth, prediction)
    assert (evaluator.report().events, evaluator.alarms) == (2000, [])


@pytest.mark.slow
@pytest.mark.parametrize("more", [{}, {"classes": (0, 1, 2, 3)}, {"multi_label": True}])
@pytest.mark.parametrize("learned", ["reject", "wrong"])
@pytest.mark.parametrize("way", [Rig, JoinRig, ReaderRig])
def test_the_setting_that_it_was_learned_under_decides(tmp_path, way, learned, more):
    events = releases((1, 4000, 0.05))
    for part, setting in ((events[:2500], learned), (silent(events[2500:]), "wrong")):
        settings = SETTINGS | more | {"missing_prediction": setting}
        with way(tmp_path, **settings) as rig:
            rig.send(*tallied(part, **settings) if way is ReaderRig else part)
            if way is JoinRig:
                rig.label(*part)
            alarms, of_shops, shifts = signals(model(rig, "m@1"))
    assert ("error" in alarms, bool(alarms), bool(of_shops)) == (learned == "wrong",) * 3
    assert "abstention" in shifts
