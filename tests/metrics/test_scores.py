import math

import numpy as np
import pytest
from sklearn import metrics
from sklearn.calibration import calibration_curve

from streameval import Evaluator
from streameval.metrics import bins
from tests.oracle import close
from tests.rig import Rig


def scored(truths, scores, **settings):
    events = [{"y_true": t, "p": s} for t, s in zip(truths, scores, strict=True)]
    return Rig(score_field="p", **{"threshold": 0.5, **settings}).send(*events)


def assert_like_sklearn(truth, score, weight=None):
    evaluator = Evaluator([len(truth)], threshold=0.5)
    for part in np.array_split(np.arange(len(truth)), 3):
        weights = None if weight is None else weight[part]
        evaluator.update_many(truth[part], score=score[part], weight=weights)
    both, how = (truth, score), {"sample_weight": weight}
    auc, precision = (
        metrics.roc_auc_score(*both, **how),
        metrics.average_precision_score(*both, **how),
    )
    for report in (evaluator.report(), evaluator.report(len(truth))):
        assert abs(report.roc_auc - auc) <= min(0.001, report.roc_auc_error_bound + 1e-12)
        assert report.average_precision == pytest.approx(precision, abs=0.005)
        assert report.log_loss == close(metrics.log_loss(*both, **how))
        assert report.brier_score == close(metrics.brier_score_loss(*both, **how))
        assert report.accuracy == close(metrics.accuracy_score(truth, score >= 0.5, **how))
    best = metrics.f1_score(truth, score >= report.best_f1_threshold, **how)
    precisions, recalls, _ = metrics.precision_recall_curve(*both, **how)
    assert report.best_f1 == close(best)
    assert best >= (2 * precisions * recalls / (precisions + recalls + 1e-300)).max() - 0.01
    return report


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    ("share", "centre", "spread"),
    [(0.3, 0, 1), (0.001, -8, 1.5), (0.3, -13, 0.5), (0.3, 13, 0.5), (0.3, -25, 2), (0.5, 0, 15)],
)
def test_simulated_scores(share, centre, spread, weighted):
    random = np.random.default_rng(0)
    truth = (random.random(100_000) < share).astype(int)
    score = 1 / (1 + np.exp(-centre - spread * random.normal(2 * truth - 1)))
    assert_like_sklearn(truth, score, random.exponential(size=len(truth)) if weighted else None)


@pytest.mark.slow
def test_real_scores(real_data):
    data = real_data("census_ma_employment")
    truth, score = np.array(data["y_true"], int), np.array(data["probability"], float)
    report = assert_like_sklearn(truth, score)
    observed, mean = calibration_curve(truth, score, n_bins=10)
    curve = report.reliability_curve
    assert (curve["observed"], curve["score"]) == (close(observed), close(mean))
    assert report.calibration_error == close(
        np.average(abs(observed - mean), weights=curve["weight"])
    )
    sweep = report.threshold_curve
    assert 50 < len(sweep["recall"]) <= 200
    assert sweep["recall"][40] == close(
        metrics.recall_score(truth, score >= sweep["threshold"][40])
    )


def test_small_cases():
    assert scored([0, 0, 1, 0, 1], [1e-6, 2e-6, 3e-5, 4e-4, 5e-3]).report().roc_auc == close(5 / 6)
    report = scored([1, 1], [0.8, 0.4]).report()
    assert (report.log_loss, report.brier_score) == pytest.approx((0.5697, 0.2), abs=5e-5)
    assert report.to_dict()["roc_auc"] is None
    assert scored([1], [0]).report().log_loss == close(metrics.log_loss([1], [0.0], labels=[0, 1]))


def test_the_positive_class():
    case = ["fraud", "ok", "ok", "fraud"], [0.35, 0.1, 0.4, 0.8]
    rig = scored(case[0][:1], case[1][:1], positive="fraud")
    rig.send(*({"y_true": t, "p": s} for t, s in zip(case[0][1:], case[1][1:], strict=True)))
    assert (rig.report().roc_auc, rig.report().classes) == (0.75, ["fraud", "ok"])
    assert rig.report().confusion.tolist() == [[1, 1], [0, 2]]
    assert rig.engine.take_warnings() == []
    rig = Rig(score_field="p").send(
        *({"true": t, "pred": t, "p": s} for t, s in zip(*case, strict=True))
    )
    assert math.isnan(rig.report().log_loss)
    assert "--positive" in rig.snapshot().caveats[0].message


def test_bad_and_missing_scores():
    scores = [1.2, -0.1, "high", [0.5, "x"], {"1": 2}, [], math.inf, None, math.nan, "0.25"]
    rig = Rig(score_field="p").send(
        *({"true": 1, "pred": 1, "p": s} for s in scores), {"true": 1, "pred": 1}
    )
    assert (rig.rejected, rig.report().events) == ({}, 11)
    assert "50.0% of the scores" in rig.status().snapshot.refusals[0].message
    rig.send(*[{"true": 1, "pred": 1, "p": 0.25}] * 700)
    assert rig.report().brier_score == 0.75**2
    assert "--threshold" in scored([1], [0.5], threshold=None).examples[0].detail


def test_a_prediction_beats_the_threshold():
    assert (
        Rig(score_field="p", threshold=0.5).send({"true": 1, "pred": 1, "p": 0}).report().accuracy
        == 1
    )


@pytest.mark.parametrize("form", ["matrix", "maps", "declared", "labelled"])
@pytest.mark.parametrize("classes", [2, 6])
def test_a_score_for_each_class(form, classes):
    random = np.random.default_rng(0)
    truth, weight = random.integers(0, classes, 3000), random.random(3000)
    odds = np.exp(random.normal(np.eye(classes)[truth])).round(1) + 0.1  # with ties
    matrix, names = odds / odds.sum(axis=1, keepdims=True), list("abcdef"[:classes])
    maps = [dict(zip(names[::-1], row[::-1], strict=True)) for row in matrix.tolist()]
    labelled = [[{"label": k, "score": v} for k, v in row.items()] for row in maps]
    scores = {"matrix": matrix, "maps": maps, "declared": matrix.tolist(), "labelled": labelled}
    evaluator = Evaluator(classes=names if form == "declared" else ())
    labels = truth if form == "matrix" else np.take(names, truth)
    evaluator.update_many(labels, score=scores[form], weight=weight)
    report, how = evaluator.report(), {"sample_weight": weight}
    both = truth, matrix if classes > 2 else matrix[:, 1]
    assert report.accuracy == close(metrics.accuracy_score(truth, matrix.argmax(axis=1), **how))
    assert report.log_loss == close(metrics.log_loss(*both, **how))
    assert report.brier_score == close(metrics.brier_score_loss(*both, **how))
    auc = metrics.roc_auc_score(*both, multi_class="ovr", **how)
    assert report.roc_auc == pytest.approx(auc, abs=0.001)
    for k in (1, 2, 3, 5) if classes > 2 else ():
        assert report.top_k_accuracy[str(k)] == close(
            metrics.top_k_accuracy_score(*both, k=k, **how)
        )


def test_a_list_needs_its_order_and_a_partial_map_has_no_auc():
    rig = Rig(score_field="p").send({"true": "a", "pred": "a", "p": [0.9, 0.1]})
    assert "--classes" in rig.status().snapshot.caveats[0].message
    rig = Rig(score_field="p")
    rig.send({"true": "c", "p": {"a": 0.5, "b": 0.2}}, {"true": "a", "p": {"a": 0.5, "c": 0.2}})
    assert (rig.report().top_k_accuracy["3"], rig.report().to_dict()["roc_auc"]) == (0.5, None)


def test_confidences(real_data):
    data, evaluator = real_data("cifar10_test"), Evaluator()
    evaluator.update_many(data["y_true"], data["y_pred"], confidence=data["confidence"])
    right = np.equal(data["y_true"], data["y_pred"])
    observed, _ = calibration_curve(right, np.array(data["confidence"], float), n_bins=10)
    assert evaluator.report().reliability_curve["observed"] == close(observed)
    assert evaluator.report().estimated_accuracy == pytest.approx(right.mean(), abs=0.002)


def test_the_gauges(promtool):
    rig = scored([0, 1, 1], [0.2, 0.4, 0.9], window=("5m",), segment=("region",))
    promtool("check", "metrics", input=rig.text())
    assert rig.scrape().value("roc_auc", window="5m") == 1
    assert rig.scrape().value("segment_roc_auc", window="all", segment_value="__missing__") == 1
    assert math.isnan(rig.scrape(2e9).value("log_loss", window="5m"))
    assert not Rig().send({"true": 1, "pred": 1}).scrape().find("roc_auc")


@pytest.mark.parametrize(
    "histogram",
    [bins.RANKING_BINS, bins.CLASS_RANKING_BINS, bins.CONFIDENCE_BINS, bins.RELIABILITY_BINS],
)
def test_looking_a_bin_up_equals_searching_for_it(histogram):
    edges = histogram.edges
    near = [edges, np.nextafter(edges, 0), np.nextafter(edges, 1), np.linspace(0, 1, 2**15 + 1)]
    anywhere = 1 / (1 + np.exp(np.random.default_rng(0).uniform(-40, 120, 50_000)))
    scores = np.concatenate([*near, anywhere, [-0.0, 5e-324]])
    assert (histogram.of(scores) == edges.searchsorted(scores, "right") - 1).all()
