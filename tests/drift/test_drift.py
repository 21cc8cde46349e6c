"""The detector on small seeded versions of the benchmark's scenarios, and on real predictions."""

import json
import logging
import pickle
from itertools import pairwise
from statistics import median

import numpy as np
import pytest

from benchmarks import scenarios as s
from streameval import Evaluator

SEEDS = range(9)


@pytest.mark.parametrize(
    ("before", "after", "target"), [(0.05, 0.1, 800), (0.05, 0.07, 4000), (0.2, 0.3, 700)]
)
def test_a_rise_in_errors_is_found_soon(before, after, target):
    runs = [s.alarms(s.step_change(seed, before, after, 10_000)) for seed in SEEDS]
    assert median(map(s.delay, map(s.pages, runs))) <= target
    assert not any(a.provisional or a.detected <= s.CHANGE for run in runs for a in run)


def test_the_onset_and_the_rates():
    runs = [s.alarms(s.step_change(seed, 0.05, 0.1, 10_000)) for seed in SEEDS]
    errors = [next(a for a in run if a.signal == "error") for run in runs]
    assert median(abs(a.onset - s.CHANGE) for a in errors) <= 2 * s.STEP + 1
    assert [(a.expected, a.observed) for a in errors] == 9 * [pytest.approx((0.05, 0.1), abs=0.012)]


def test_a_rare_class_is_named():
    firsts = [s.alarms(s.rare_class(seed))[0] for seed in SEEDS]
    assert {(a.signal, a.class_name, a.cause[0]) for a in firsts} == {("miss", "0", "0")}
    assert median(a.detected - s.CHANGE for a in firsts) <= 2000


@pytest.mark.parametrize(
    "make",
    [
        lambda seed: s.stream(seed, (200_000,)),
        s.harder_mix,
        s.new_class,
        lambda seed: s.step_change(seed, 0.05, 0.02),
        lambda seed: s.stream(seed, (s.CHANGE,), (100, 1.0), (10_000,)),
        lambda seed: s.stream(seed, (60_000, 0.0)),
        lambda seed: s.stream(seed, (60_000, 1.0)),
    ],
    ids=["steady", "mix", "new class", "better", "one bad step", "perfect", "hopeless"],
)
def test_harmless_changes_raise_no_alarm(make):
    assert [s.alarms(make(seed)) for seed in range(3)] == [[], [], []]


@pytest.mark.slow
def test_a_tiny_change_in_huge_steps_raises_no_alarm():
    random, evaluator = np.random.default_rng(0), Evaluator([], baseline_events=2_000_000)
    for step in range(14):
        evaluator.update_many(
            *s.draw(random, 1_000_000, 0.05 if step < 4 else 0.051), time=10 * step
        )
    assert evaluator.alarms == []


@pytest.mark.slow
@pytest.mark.parametrize("seed", [0, 1003, 1007, 1010])  # all but the first begin at a good hour
def test_a_daily_cycle_raises_no_alarm(seed):
    evaluator = Evaluator([])
    for events, times in s.daily_cycle(seed, 2):
        evaluator.update_many(*events, time=times)
    assert evaluator.alarms == []
    evaluator.update_many(*s.stream(1, (20_000, 0.25)), time=2 * 86_400 + np.arange(20_000) / 10)
    assert not evaluator.alarms[0].provisional


def test_errors_that_come_in_bursts_raise_no_alarm():
    random = np.random.default_rng(0)
    rates = random.beta(5, 95, 600).repeat(2000)
    assert (
        s.alarms(s.draw(random, len(rates), rates), drift_step=2000, baseline_events=400_000) == []
    )


@pytest.mark.slow
def test_alarms_clear_once_and_soon():
    runs = [s.alarms(s.recovery(seed)) for seed in SEEDS]
    errors = [alarm for run in runs for alarm in run if alarm.signal == "error"]
    assert len(errors) == len(runs)
    assert 0 < median(alarm.cleared for alarm in errors) - 40_000 <= 1500
    assert all(len(s.pages(run)) == 1 for run in runs)


def test_a_fault_is_not_learned():
    events = s.stream(0, (6000,), (100_000, 0.15), (30_000,))
    (error,) = (a for a in s.alarms(events) if a.signal == "error")
    assert (error.provisional, error.expected) == (True, pytest.approx(0.05, abs=0.01))
    assert 106_000 < error.cleared < 108_000


def test_a_new_class_gets_a_baseline_of_its_own():
    eleven = np.full(11, 1 / 11)
    events = s.stream(0, (s.CHANGE,), (10_000, 0.05, eleven), (5000, [*[0.05] * 10, 0.5], eleven))
    found = s.alarms(events)
    assert found[0].detected > 40_000
    assert ("miss", "10") in {(alarm.signal, alarm.class_name) for alarm in found}


def test_a_new_class_that_is_always_missed_counts_as_errors():
    first = s.alarms(s.stream(0, (s.CHANGE,), (3000, [*[0.05] * 10, 1.0], np.full(11, 1 / 11))))[0]
    assert (first.signal, first.cause[0]) == ("error", "10")


@pytest.mark.parametrize("form", ["report", "dict", "file"])
def test_a_test_set_is_a_baseline_from_the_first_event(form, tmp_path):
    report, path = s.report_of(s.stream(99, (5000,))), tmp_path / "baseline.json"
    path.write_text(json.dumps({"models": {"other": {"windows": {"all": report.to_dict()}}}}))
    baseline = {"report": report, "dict": report.to_dict(), "file": path}[form]
    first = s.alarms(s.stream(0, (3000, 0.15)), baseline=baseline)[0]
    assert (first.signal, first.provisional, first.detected <= 1000) == ("error", False, True)
    assert s.alarms(s.stream(0, (50_000,)), baseline=baseline) == []


@pytest.mark.slow
@pytest.mark.parametrize("step", [70, "7s"])
def test_batch_cuts_change_nothing(step):
    random, eleven = np.random.default_rng(1), np.full(11, 1 / 11)
    events = s.stream(1, (4000,), (1500, 0.3), (16_000,), (4000, 0.05, eleven), (1500, 0.4, eleven))
    times = np.arange(events.shape[1]) / 10 + random.uniform(0, 20, events.shape[1])

    def run(cuts):
        evaluator = Evaluator([], drift_step=step, baseline_events=6000)
        for start, end in pairwise([0, *sorted(cuts), len(times)]):
            evaluator.update_many(*events[:, start:end], time=times[start:end])
        return evaluator.alarms

    whole = run([])
    assert {(a.provisional, a.cleared is None) for a in whole} >= {(True, False), (False, True)}
    assert whole == run(random.integers(0, len(times), 9)) == run(range(0, len(times), 23))


def test_late_events_count_in_the_open_step():
    evaluator = Evaluator([], baseline_events=5000)
    evaluator.update_many(*s.stream(0, (6000,)), time=1000 + np.arange(6000) / 10)
    for step in range(6):
        evaluator.update(0, 0, time=1600 + 10 * step)
        evaluator.update_many(*s.stream(step, (100, 0.5)), time=5)
    assert 1600 <= evaluator.alarms[0].detected <= 1630


def test_the_log_line(caplog):
    random, evaluator = np.random.default_rng(0), Evaluator([], model="pets", baseline_period="5m")
    caplog.set_level(logging.INFO)
    for step in range(45):
        missed = 480 if 36 <= step < 40 else 100
        truth = np.repeat(["cat", "fox"], 1000)
        prediction = np.where(random.permutation(1000) < missed, "fox", "cat").tolist()
        evaluator.update_many(truth, prediction + 1000 * ["fox"], time=50_340 + 10 * step)
    lines = [line for line in caplog.messages if "recall" in line]
    assert lines == [
        'pets: recall of "cat" fell from 90.0% to 52.0% since 14:05 UTC; 1,440 missed of 3,000, '
        'notably "cat" predicted as "fox"',
        'pets: recall of "cat" is back to normal; it fell from 90.0% to 52.0% between 14:05 UTC and'
        ' 14:05 UTC; 1,920 missed of 4,000, notably "cat" predicted as "fox"',
    ]


def test_relearning_pickling_and_adding():
    evaluator = Evaluator([], drift_step=100, baseline_events=5000)
    evaluator.update_many(*s.stream(0, (6000,), (2000, 0.3)))
    alarms = evaluator.alarms
    assert alarms == pickle.loads(pickle.dumps(evaluator)).alarms == (evaluator + evaluator).alarms
    assert alarms
    evaluator.relearn_baseline()
    evaluator.update_many(*s.stream(1, (20_000, 0.3)))
    assert {alarm.ending for alarm in evaluator.alarms} == {"relearned"}
    assert len(evaluator.alarms) == len(alarms)


@pytest.mark.slow
@pytest.mark.parametrize("settings", [{}, {"baseline_events": None}], ids=["20000", "default"])
def test_real_predictions(real_data, settings):
    def found(name):
        data = real_data(name)
        return s.alarms(np.array([data["y_true"], data["y_pred"]], int), **settings)

    census = found("census_ma_employment")
    assert min(s.pages(census)) > 200_000
    (miss,) = (a for a in census if (a.signal, a.class_name) == ("miss", "1"))
    assert 200_000 < miss.onset < miss.detected < miss.cleared < 225_000
    assert found("cifar10_test") == []
