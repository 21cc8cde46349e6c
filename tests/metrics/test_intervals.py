import math

import pytest
from scipy.stats import binomtest

from streameval import Evaluator
from tests.oracle import TEXTBOOK, close


def scipy_interval(right, events, level):
    return close(tuple(binomtest(right, events).proportion_ci(level, "wilson")))


@pytest.mark.parametrize("level", [0.5, 0.95, 0.999])
def test_the_textbook(level):
    evaluator = Evaluator(confidence_level=level)
    evaluator.update_many(*TEXTBOOK)
    report = evaluator.report()
    one = report.per_class["1"]
    assert (report.accuracy_lower_bound, report.accuracy_upper_bound) == scipy_interval(
        7, 10, level
    )
    assert (one.recall_lower_bound, one.recall_upper_bound) == scipy_interval(2, 4, level)
    assert (one.precision_lower_bound, one.precision_upper_bound) == scipy_interval(2, 3, level)


def test_the_ends_and_no_events():
    evaluator = Evaluator(classes=["a", "b", "c"])
    assert math.isnan(evaluator.report().accuracy_upper_bound)
    evaluator.update_many(["a", "a", "a", "b"], ["a", "a", "a", "a"])
    a, b, c = evaluator.report().per_class.values()
    assert (a.recall_lower_bound, a.recall_upper_bound) == scipy_interval(3, 3, 0.95)
    assert (a.recall_upper_bound, b.recall_lower_bound) == (1, 0)
    assert math.isnan(b.precision_upper_bound)
    assert math.isnan(c.recall_lower_bound)


def test_a_percentage_is_refused():
    with pytest.raises(ValueError, match="between 0 and 1"):
        Evaluator(confidence_level=95)
