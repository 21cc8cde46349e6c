"""Operating points, against scikit-learn's exact curves. The scores are simulated."""

import math

import numpy as np
import pytest
from sklearn import metrics

from streameval import Evaluator
from streameval.metrics.bins import FINE_BINS
from tests.oracle import close
from tests.rig import Rig
from tests.tally.rig import ReaderRig, tallied

RATES, PRECISIONS = (0, 1e-4, 0.001, 0.01, 0.1), (0.2, 0.5, 0.8, 0.9)


def sigmoid(log_odds):
    return 1 / (1 + np.exp(-log_odds))


#: From the truth and standard normal noise.
SCORES = {
    "calibrated": lambda y, noise: sigmoid(3 * (noise + 3 * y) - 9.1),
    "timid": lambda y, noise: sigmoid(noise + 2.5 * y - 5),
    "near 0": lambda y, noise: sigmoid(noise + 3 * y - 60),
    "near 1": lambda y, noise: sigmoid(noise + 3 * y + 18),
    "overconfident": lambda y, noise: sigmoid(6 * (noise + 3 * y) - 9),
    "linear": lambda y, noise: (0.3 + 0.3 * y + 0.1 * noise).clip(0, 1),
    "a forest's votes": lambda y, noise: sigmoid(2 * (noise + 3 * y) - 6).round(2),
}


def exact(truth, score, weight=None):
    rate, recall, _ = metrics.roc_curve(truth, score, sample_weight=weight, drop_intermediate=False)
    precision, found, _ = metrics.precision_recall_curve(truth, score, sample_weight=weight)
    at_rates = [recall[rate <= most].max() for most in RATES]
    return at_rates + [found[precision >= least].max() for least in PRECISIONS]


def points_of(report):
    return [*report.recall_at_fpr.values(), *report.recall_at_precision.values()]


@pytest.mark.parametrize("kind", SCORES)
def test_within_half_a_point_for_a_rare_class(kind):
    random = np.random.default_rng(0)
    truth = random.random(200_000) < 0.01
    score = SCORES[kind](truth, random.normal(size=len(truth)))
    evaluator = Evaluator("5m", threshold=0.5, at_fpr=RATES, at_precision=PRECISIONS, drift=False)
    evaluator.update_many(truth, score=score)
    points = points_of(evaluator.report("5m"))
    assert [each.recall for each in points] == pytest.approx(exact(truth, score), abs=0.005)
    for point in points:
        flagged = score >= point.threshold
        assert point.recall == close(flagged[truth].mean())
        assert point.false_positive_rate == close(flagged[~truth].mean())


def test_each_edge_is_the_least_score_of_its_bin():
    scores = np.append(sigmoid(np.random.default_rng(0).uniform(-100, 37, 2000)), [0, 0.5, 1])
    bins = FINE_BINS.of(scores)
    edges = np.array([FINE_BINS.edge(each) for each in bins.tolist()])
    assert (FINE_BINS.of(edges) == bins).all()
    assert (FINE_BINS.of(np.nextafter(edges, 0)) < bins)[bins > 0].all()


def simulated(count):
    random = np.random.default_rng(1)
    truth = random.random(count) < 0.3
    score = sigmoid(random.normal(size=count) + 2 * truth).round(2)
    columns = truth.tolist(), score.tolist(), random.choice([0.5, 2], count).tolist()
    return [
        {"y_true": y, "p": p, "w": w, "shop": "xy"[n % 2]}
        for n, (y, p, w) in enumerate(zip(*columns, strict=True))
    ]


SCORED = {"score_field": "p", "threshold": 0.5, "weight_field": "w", "segment": ("shop",)}
WANTED = SCORED | {"at_fpr": RATES, "at_precision": PRECISIONS}


def assert_exact(report, events):
    columns = ([each[key] for each in events] for key in ("y_true", "p", "w"))
    assert [each.recall for each in points_of(report)] == close(exact(*columns))


def test_in_windows_and_segments_and_as_gauges():
    events = simulated(600)
    rig = Rig(window=("5m", 100), **WANTED).send(*events)
    assert_exact(rig.report(window="5m"), events)
    assert_exact(rig.report(window="last_100"), events[-100:])
    of_y = rig.snapshot().models["events"].windows["all"].segment("shop")["y"].report()
    assert_exact(of_y, events[1::2])
    scrape, point = rig.scrape(), rig.report().recall_at_fpr["0.01"]
    assert scrape.value("recall_at_fpr", window="5m", fpr="0.01") == point.recall
    assert scrape.value("recall_at_fpr_threshold", window="5m", fpr="0.01") == point.threshold
    where = {"window": "all", "segment_value": "y", "precision": "0.8"}
    wanted = of_y.recall_at_precision["0.8"].recall
    assert scrape.value("segment_recall_at_precision", **where) == wanted


@pytest.mark.parametrize("workers", [WANTED, SCORED], ids=["alike", "without"])
def test_through_tallies(workers):
    events = simulated(300)
    assert_exact(ReaderRig(**WANTED).send(*tallied(events, **workers)).report(), events)


def test_they_cover_what_was_saved_before_they_were_asked_for(tmp_path):
    events = simulated(300)
    with Rig(tmp_path, **SCORED) as rig:
        rig.send(*events[:200])
    with Rig(tmp_path, **WANTED) as rig:
        assert_exact(rig.send(*events[200:]).report(), events)


def test_a_point_that_no_threshold_reaches():
    evaluator = Evaluator(threshold=0.5, at_precision=0.9, at_fpr=0.1)
    evaluator.update_many([0, 1], score=[0.9, 0.2])
    for point in points_of(evaluator.report()):
        assert (point.recall, math.isnan(point.threshold)) == (0, True)


def test_without_positives_there_is_no_recall():
    evaluator = Evaluator(threshold=0.5, at_precision=0.9, at_fpr=0.1)
    evaluator.update_many([0, 0], score=[0.9, 0.2])
    assert all(math.isnan(point.recall) for point in points_of(evaluator.report()))


FILE = "y_true,y_pred,p\n0,0,0.1\n0,1,0.6\n1,0,0.4\n1,1,0.8\n"


def test_keys_are_as_they_were_typed(evaluate, save):
    config = save("at-precision = [0.80, 1]", "points.toml")
    flags = "--score-field", "p", "--at-fpr", "1e-2", "--at-fpr", ".5", "--config", config
    window = evaluate(FILE, *flags).all
    assert {key: each["recall"] for key, each in window["recall_at_fpr"].items()} == {
        "1e-2": 0.5,
        ".5": 1,
    }
    assert list(window["recall_at_precision"]) == ["0.80", "1"]
    assert "recall_at_fpr_threshold:1e-2" in evaluate(FILE, *flags, form="csv").stdout
    assert "false positive rate up to 1e-2" in evaluate(FILE, *flags, form="table").stdout


@pytest.mark.parametrize(
    ("flags", "code", "words"),
    [
        ("--at-fpr 0.01", 2, "needs the scores"),
        ("--score-field p --at-fpr 5", 2, "1% is 0.01"),
        ("--score-field p --at-precision nan", 2, "use a share"),
        ("--score-field p --at-fpr 1e-2 --fail-under recall_at_fpr:0.01=0.5", 0, ""),
        ("--score-field p --at-fpr 1e-2 --fail-under recall_at_fpr:0.01=0.6", 1, "0.5, under 0.6"),
        ("--score-field p --fail-under recall_at_fpr:0.01=0.5", 1, "add --at-fpr 0.01"),
        ("--score-field p --fail-under recall_at_fpr=0.5", 2, "say at which rate"),
    ],
)
def test_gates_and_refusals(evaluate, flags, code, words):
    outcome = evaluate(FILE, *flags.split())
    assert (outcome.code, words in outcome.stderr) == (code, True)


def test_a_model_of_many_classes_is_told_that_it_has_none():
    evaluator = Evaluator(at_fpr=0.01)
    evaluator.update_many([0, 1, 2], score=np.eye(3))
    assert [each.code for each in evaluator.report().warnings] == ["unused_setting"]
