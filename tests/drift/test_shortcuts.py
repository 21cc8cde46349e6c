"""A thin stream is tested several hours at once, and only where a signal has events."""

import math

import numpy as np
import pytest

from streameval import Evaluator
from streameval.drift import cusum, learning

DAY, EVENTS = 86_400, 9000


def outcome(is_weighted):
    """Return the alarms and the tests' sums after three days, in which one region goes bad."""
    random = np.random.default_rng(0)
    time = np.sort(random.random(EVENTS)) * 3 * DAY
    truth, region = random.integers(0, 3, EVENTS), random.integers(0, 12, EVENTS)
    is_bad = (region == 3) & (time > 1.2 * DAY) & (time < 2 * DAY)
    prediction = truth + (random.random(EVENTS) < np.where(is_bad, 0.9, 0.1))
    weight = random.integers(1, 4, EVENTS) if is_weighted else None
    evaluator = Evaluator([], segments=["region"])
    evaluator.update_many(truth, prediction, time=time, weight=weight, segments={"region": region})
    evaluator.report()
    detector = evaluator._engine.models["default"].detector
    banks = [monitor.bank for monitor in detector._monitors()]
    sums = [array.ravel() for bank in banks for array in vars(bank.dump()["cusums"]).values()]
    alarms = [alarm.to_dict() for alarm in detector.snapshot().every_alarm]
    return alarms, np.concatenate([*sums, *(bank.scores for bank in banks)])


@pytest.mark.parametrize("is_weighted", [False, True])
def test_the_shortcuts_agree_with_testing_every_step_of_one_hour(monkeypatch, is_weighted):
    alarms, sums = outcome(is_weighted)
    monkeypatch.setattr(cusum, "_MANY_STEPS", math.inf)
    monkeypatch.setattr(learning, "_HOURS_AT_ONCE", 1)
    expected_alarms, expected_sums = outcome(is_weighted)
    assert alarms
    assert alarms == expected_alarms
    assert sums == pytest.approx(expected_sums, rel=1e-9, abs=1e-9)
