import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streameval import Evaluator
from tests.oracle import TEXTBOOK, assert_equals_sklearn, close


def report(truth, prediction, **settings):
    evaluator = Evaluator(**settings)
    evaluator.update_many(list(truth), list(prediction))
    return evaluator.report()


def near(value):
    return pytest.approx(value, abs=5e-5)


def test_textbook():
    result = report(*TEXTBOOK)
    assert result.confusion.tolist() == [[5, 1], [2, 2]]
    assert result.accuracy == 0.7
    one, zero = result.per_class["1"], result.per_class["0"]
    assert (one.tp, one.fp, one.fn, one.tn) == (2, 1, 2, 5)
    assert (one.recall, one.precision, one.f1) == close((2 / 4, 2 / 3, 4 / 7))
    assert (one.specificity, one.false_positive_rate) == close((5 / 6, 1 / 6))
    assert one.false_negative_rate == 2 / 4
    assert (zero.recall, zero.precision, zero.f1) == close((5 / 6, 5 / 7, 10 / 13))


@given(st.lists(st.tuples(*[st.sampled_from("abcde")] * 2), min_size=1, max_size=30))
def test_small_streams_equal_sklearn(pairs):
    truth, prediction = zip(*pairs, strict=True)
    assert_equals_sklearn(report(truth, prediction, exact_labels=True), truth, prediction)


@pytest.mark.slow
@pytest.mark.parametrize("classes", [2, 7, 100, 101, 600])
def test_long_skewed_streams_equal_sklearn(classes):
    random = np.random.default_rng(classes)
    truth = random.choice(classes, 70_000, p=random.dirichlet(np.ones(classes)))
    prediction = np.where(random.random(70_000) < 0.8, truth, random.integers(0, classes, 70_000))
    evaluator = Evaluator(["1h", 5000])
    evaluator.update_many(truth, prediction)
    truth, prediction = truth.astype(str), prediction.astype(str)
    assert_equals_sklearn(evaluator.report(), truth, prediction)
    assert_equals_sklearn(evaluator.report("1h"), truth, prediction)
    assert_equals_sklearn(evaluator.report(5000), truth[-5000:], prediction[-5000:])
    assert evaluator.report().confusion is not None
    assert (evaluator.report("1h").confusion is None) == (classes > 100)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "classes", "mcc"),
    [
        ("census_ma_employment", 2, 0.6564739334),
        ("cifar10_test", 10, 0.9215771105),
        ("imagenet_val", 1000, 0.7270727933),
    ],
)
def test_real_predictions_equal_sklearn(real_data, name, classes, mcc):
    data = real_data(name)
    result = report(data["y_true"], data["y_pred"])
    assert len(result.classes) == classes
    assert result.mcc == close(mcc)
    assert_equals_sklearn(result, data["y_true"], data["y_pred"])


def test_a_class_that_is_never_predicted_stays():
    result = report("aabc", "aabb")
    assert result.macro.f1 == near(0.5556)
    assert result.to_dict()["per_class"]["c"]["precision"] is None
    assert result.per_class["c"].recall == 0


def test_a_class_that_is_never_true():
    result = report("aaabb", "aazbz")
    assert (result.balanced_accuracy, result.macro.recall) == near((0.5833, 0.3889))


def test_unused_declared_classes_do_not_lower_the_average():
    result = report("aabbb", "abbbb", classes=list("abcd"))
    assert result.macro.f1 == near(0.7619)
    assert result.confusion.shape == (4, 4)


@pytest.mark.filterwarnings("error")
def test_one_class():
    result = report("aaa", "aaa").to_dict()
    assert (result["accuracy"], result["mcc"], result["cohen_kappa"]) == (1, 0, None)
    assert result["per_class"]["a"]["specificity"] is None


def test_true_negatives_are_one_against_the_rest():
    assert report("abc", "acc").per_class["a"].tn == 2


def test_right_and_wrong_are_decided_before_folding():
    result = report("abxx", "abxy", max_classes=2)
    other = result.per_class["__other__"]
    assert (result.accuracy, other.tp, other.fp, other.fn) == (0.75, 1, 1, 1)
    assert result.classes == ["a", "b", "__other__"]


def test_billions_in_one_cell_stay_exact():
    evaluator = Evaluator([])
    evaluator.update_many(["a"] * 3, ["a"] * 3)
    for _ in range(30):
        evaluator += evaluator
    evaluator.update_many(list("abbb"), list("babb"))
    result, many = evaluator.report(), 3 * 2**30
    assert result.confusion.tolist() == [[many, 1], [1, 2]]
    assert result.events == many + 4
    assert (result.mcc, result.cohen_kappa) == close(((2 * many - 1) / (3 * many + 3),) * 2)


def test_every_ratio_of_an_empty_window_is_undefined():
    result = Evaluator(classes=["a", "b"]).report("5m")
    ratios = [result.accuracy, result.balanced_accuracy, result.mcc, result.cohen_kappa]
    ratios += [*vars(result.macro).values(), result.micro.f1, result.weighted.f1]
    assert all(map(math.isnan, [*ratios, result.per_class["a"].f1]))
    assert result.confusion.tolist() == [[0, 0], [0, 0]]
