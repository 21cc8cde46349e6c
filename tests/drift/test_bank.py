"""The CUSUM bank tests any signals, also those that have nothing to do with mistakes."""

import numpy as np

from streameval.counts.indexed import IndexedEvents
from streameval.counts.tables import Sizes
from streameval.drift.alarm import Signal
from streameval.drift.bank import CusumBank
from streameval.drift.cusum import Observed, Tolerance
from streameval.drift.mistakes.baseline import ConfusionSteps
from streameval.drift.signals import SignalSet
from streameval.drift.spec import DriftSpec
from streameval.events.events import Kind

STEP = 100


class ShareOfOnes:
    """One signal: the share of events whose truth is class 1, which should be a tenth."""

    is_provisional = False
    group, confirms, cause = SignalSet.group, SignalSet.confirms, SignalSet.cause
    adapted = SignalSet.adapted

    def prepare(self, steps):
        return len(steps)

    def observe(self, steps):
        n, one = steps.events[:, None].astype(float), np.ones(1)
        tolerance = Tolerance(0.01 * one, 0.2 * one, 0 * one, one, 0 * one, 0 * one, 0 * one, one)
        return Observed(steps.support[:, 1:2], n, 0.1 + 0 * n, 0 * n, n, 1 + 0 * n, tolerance)

    def learn(self, steps, observed, calm, paged):
        pass

    def signal(self, number):
        return Signal("error", "ones")


def alarms_of(*shares):
    """Each share lasts for 100 steps. An event's number is its time."""
    truth = np.random.default_rng(0).binomial(1, np.repeat(shares, 100 * STEP))
    time = np.arange(len(truth), dtype=float)
    pairs = IndexedEvents(Kind.PAIRS, Sizes(2, {}), time, truth, truth, truth == truth)
    bank, cuts = CusumBank(ShareOfOnes(), DriftSpec()), np.arange(0, len(time) + 1, STEP)
    bank.add(ConfusionSteps.of_pairs(pairs, time, cuts, size=2), np.ones(len(cuts) - 1))
    return bank.alarms()


def test_a_steady_signal_gives_no_alarm():
    assert alarms_of(0.1, 0.1, 0.1) == []


def test_a_rise_gives_one_alarm_that_clears():
    (alarm,) = alarms_of(0.1, 0.3, 0.1)
    assert alarm.class_name == "ones"
    assert 10_000 < alarm.detected < 10_500
    assert 20_000 < alarm.cleared < 21_000
    assert round(alarm.observed, 1) == 0.3
