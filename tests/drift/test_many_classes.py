"""Past 2,048 classes, the detector folds them. The traffic is simulated."""

import numpy as np
import pytest

from streameval import Evaluator

pytestmark = pytest.mark.slow


class Traffic:
    """A few of its classes are common, and most are rare."""

    def __init__(self, classes, skew):
        self.evaluator = Evaluator([], max_classes=100_000, baseline_events=40_000)
        self._random, self._sent = np.random.default_rng(0), 0
        self._shares = 1 / np.arange(1, classes + 1) ** skew

    def send(self, size, errors=0.1, version=1, first_class=0, silent=0.0):
        random, shares = self._random, self._shares / self._shares.sum()
        truth, other = first_class + random.choice(len(shares), (2, size), p=shares)
        guess = np.where(random.random(size) < errors, other, truth)
        guess = np.where(random.random(size) < silent, None, guess)
        times, self._sent = (self._sent + np.arange(size)) / 50, self._sent + size
        self.evaluator.update_many(truth, guess, time=times, version=version)
        return self.evaluator.version(version)


@pytest.mark.parametrize(("classes", "skew"), [(3000, 0), (50_000, 0), (50_000, 1)])
def test_healthy_versions_are_quiet_and_a_fault_pages(classes, skew):
    traffic = Traffic(classes, skew)
    for version in (1, 2):
        found = traffic.send(50_000, version=version)
        assert found.alarms == found.shifts == []
    found = traffic.send(10_000, errors=0.2, version=2)
    assert ("error", False) in {(alarm.signal, alarm.provisional) for alarm in found.alarms}


def test_abstentions_are_seen_past_the_fold():
    traffic = Traffic(3000, 0)
    traffic.send(30_000)
    assert "abstention" in {shift.signal for shift in traffic.send(20_000, silent=0.3).shifts}


def test_versions_that_each_bring_new_classes_do_not_grow_the_baseline():
    traffic = Traffic(3000, 0)
    for version in range(5):
        traffic.send(5000, version=version, first_class=3000 * version)
    detector = traffic.evaluator._engine.models["default@4"].detector
    assert len(detector.snapshot().classes) <= 2 * 2049
    assert detector.nbytes < 30 << 20
