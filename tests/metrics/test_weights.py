import numpy as np
import pytest

from streameval import Evaluator
from tests.fake_kafka import NOW
from tests.oracle import assert_equals_sklearn, close
from tests.rig import Rig


def weighted(truths, predictions, weights, **settings):
    rows = zip(truths, predictions, weights, strict=True)
    return Rig(weight_field="w", **settings).send(
        *({"true": t, "pred": p, "w": w} for t, p, w in rows)
    )


def test_a_small_case():
    report = weighted("aabb", "abbb", [3, None, 2, 4]).report()
    assert (report.accuracy, report.cohen_kappa, report.mcc) == pytest.approx(
        (0.9, 0.7826, 0.8018), abs=5e-5
    )
    assert (report.events, report.effective_events) == (4, close(100 / 30))
    assert weighted("aaaa", "aaaa", [-1, "heavy", 1e999, 0]).rejected == {"invalid_weight": 3}


@pytest.mark.parametrize("classes", [2, 7, 150])
def test_equal_to_sample_weight(classes):
    """The first batch has no weights, and one class has only weights of 0."""
    random = np.random.default_rng(classes)
    truth, prediction = random.integers(0, classes, (2, 3000)).astype(str)
    weight = np.append(np.ones(1000), random.lognormal(0, 3, 2000))
    truth[-1], weight[-1] = "z", 0
    evaluator = Evaluator(["1h", 3000])
    evaluator.update_many(truth[:1000], prediction[:1000])
    evaluator.update_many(truth[1000:], prediction[1000:], weight=weight[1000:])
    for window in ("all", "1h", 3000):
        report = evaluator.report(window)
        assert_equals_sklearn(report, truth, prediction, weight)
        assert report.effective_events == close(weight.sum() ** 2 / (weight**2).sum())


def test_scaling_changes_no_ratio_interval_or_alarm():
    random = np.random.default_rng(0)
    truth, weight = random.integers(0, 3, 12_000), random.choice([0, 0.1, 1, 5], 12_000)
    prediction = np.where(random.random(12_000) < np.repeat([0.05, 0.3], [8000, 4000]), 0, truth)
    results = []
    for scale in (1, 1000):
        evaluator = Evaluator(drift_step=100, baseline_events=4000)
        evaluator.update_many(
            truth, prediction, weight=weight * scale, time=np.arange(12_000) + 1e9
        )
        report, alarms = evaluator.report(), evaluator.alarms
        bounds = report.accuracy_lower_bound, report.per_class["0"].precision_upper_bound
        results.append(
            [report.mcc, *bounds, *(a.detected for a in alarms), *(a.onset for a in alarms)]
        )
        assert alarms
        assert min(alarm.detected for alarm in alarms) > 1e9 + 8000
    assert results[0] == close(results[1])


def test_weights_that_all_leave_a_window_leave_exactly_nothing():
    rig = weighted("ab" * 50, "aa" * 50, [0.1] * 100, window=("5m", 10))
    assert rig.report(window="5m").confusion.any()
    assert not rig.report(window="5m", now=NOW + 400).confusion.any()
    rig.send(*[{"true": "c", "pred": "c", "w": 0.1}] * 10)
    report = rig.report(window="last_10")
    assert (report.per_class["a"].fp, report.per_class["c"].tn, report.macro.f1) == (0, 0, 1)
