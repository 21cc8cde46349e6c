"""Accuracy before the labels, on simulated models; and all further fields through the join."""

import numpy as np
import pytest

from streameval import Evaluator
from tests.fake_kafka import NOW
from tests.join.rig import JoinRig, label, prediction


def traffic(seed, spread, size=20_000):
    """The model is overconfident. With a smaller spread, the inputs are harder."""
    random = np.random.default_rng(seed)
    inputs = random.normal(0, spread, size)
    return random.random(size) < 1 / (1 + np.exp(-inputs)), 1 / (1 + np.exp(-2.5 * inputs))


@pytest.mark.parametrize("threshold", [0.5, 0.2])
@pytest.mark.parametrize("source", ["pairs", "baseline"])
def test_a_shift_of_the_inputs_is_followed(source, threshold):
    evaluator = Evaluator("5m", threshold=threshold)
    truth, score = traffic(0, 4)
    evaluator.update_many(truth, score=score, time=NOW - 3600)
    before = evaluator.report()
    if source == "baseline":
        evaluator = Evaluator("5m", threshold=threshold, baseline=before.to_dict())
    truth, score = traffic(1, 1)
    evaluator.add_predictions(score=score, time=NOW)
    report, measured = evaluator.report("5m", now=NOW), np.mean(truth == (score >= threshold))
    assert (report.events, report.estimated_accuracy) == (0, pytest.approx(measured, abs=0.02))
    assert before.accuracy - measured > 0.15


def test_it_is_blind_to_a_change_in_what_is_right():
    truth, score = traffic(0, 4)
    healthy = Evaluator(threshold=0.5)
    healthy.update_many(truth, score=score)
    evaluator = Evaluator(threshold=0.5, baseline=healthy.report())
    evaluator.update_many(truth[::-1], score=score)
    assert evaluator.report().accuracy < 0.55 < 0.85 < evaluator.report().estimated_accuracy


def test_through_the_join(tmp_path):
    settings = {
        "score_field": "p",
        "weight_field": "w",
        "segment": ("shop", "desk"),
        "window": ("5m", 9),
    }
    with JoinRig(tmp_path, threshold=0.5, **settings) as rig:
        rig.send({"id": 1, "p": 0.9, "shop": "a"}, prediction(2, 0, p=[0.7, 0.3], w=0.3))
        assert rig.scrape().value("estimated_accuracy", window="5m") == pytest.approx(0.8)
    with JoinRig(tmp_path, threshold=0.5, **settings) as rig:
        rig.label(label(1, 7, w=0.7, desk="y", ts=NOW - 1), label(2, 0, ts=NOW - 1))
        rig.label(label(1, 1, w=0.1, desk="x"))
    model = rig.document()["models"]["events"]
    for name, window in model["windows"].items():
        assert window["confusion"] == [[0.3, 0, 0], [0, 0.1, 0], [0, 0, 0]]
        assert (window["roc_auc"], window["macro"]["f1"]) == (1, 1)
        assert window["brier_score"] == pytest.approx((0.1 * 0.01 + 0.3 * 0.09) / 0.4)
        desks = {
            value: segment["windows"][name]["events"]
            for value, segment in model["segments"]["desk"].items()
        }
        assert desks == {"__missing__": 1, "x": 1}
        assert model["segments"]["shop"]["a"]["windows"][name]["events"] == 1
