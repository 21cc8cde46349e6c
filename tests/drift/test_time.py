"""Hours of the day, batches of labels, thin steps, and alarms that return."""

import pickle
from itertools import pairwise

import numpy as np
import pytest

from benchmarks import scenarios as s
from streameval import Evaluator
from tests.fake_kafka import NOW
from tests.rig import Rig
from tests.services.topics import pairs

DAY, HOUR, STEP = 86_400, 3600, 600
DAYS = {"baseline_period": "3d", "drift_step": f"{STEP}s"}


def nights(start, end, more=0.0, shift=0):
    """12% errors from 22:00 to 6:00, and else 3%. A step has 300 events."""
    times = np.arange(start, end, STEP).repeat(300)
    is_night = (times + shift + 2 * HOUR) % DAY < 8 * HOUR
    events = s.draw(np.random.default_rng(start), len(times), np.where(is_night, 0.12, 0.03) + more)
    return {"y_true": events[0], "y_pred": events[1], "time": times}


@pytest.fixture(scope="module")
def learned():
    evaluator = Evaluator([], **DAYS)
    evaluator.update_many(**nights(8 * HOUR, 6 * DAY))
    return pickle.dumps(evaluator)


def firm(evaluator):
    return [alarm for alarm in evaluator.alarms if not alarm.provisional]


@pytest.mark.parametrize("shift", [0, HOUR, -HOUR])
def test_nights_are_normal_also_when_the_clocks_change(learned, shift):
    evaluator = pickle.loads(learned)
    evaluator.update_many(**nights(6 * DAY, 9 * DAY, shift=shift))
    assert firm(evaluator) == []


def test_a_day_that_is_half_as_bad_as_a_night_pages(learned):
    evaluator = pickle.loads(learned)
    evaluator.update_many(**nights(6 * DAY, 6 * DAY + 12 * HOUR))
    evaluator.update_many(**nights(6 * DAY + 12 * HOUR, 6 * DAY + 15 * HOUR, more=0.03))
    assert firm(evaluator)[0].expected == pytest.approx(0.03, abs=0.01)


def test_a_lasting_fault_on_the_first_day_is_not_learned():
    evaluator, events = Evaluator([], **DAYS), s.stream(0, (12_000,), (250_000, 0.3))
    evaluator.update_many(*events, time=2 * np.arange(events.shape[1]))
    error = [alarm for alarm in evaluator.alarms if alarm.signal == "error"]
    assert [(alarm.provisional, alarm.cleared) for alarm in error] == [(False, None)]


@pytest.mark.slow
def test_hours_survive_restarts(tmp_path):
    columns = nights(8 * HOUR, 3 * DAY)
    times = (NOW - 4 * DAY + columns["time"][::4]).tolist()
    events = pairs(columns["y_true"][::4].tolist(), columns["y_pred"][::4].tolist())
    events = [event | {"ts": time} for event, time in zip(events, times, strict=True)]
    for start in range(0, len(events), 7000):
        with Rig(tmp_path, **DAYS) as rig:
            found = rig.send(*events[start : start + 7000]).document()["models"]["events"]
    steady = Rig(**DAYS).send(*events).document()["models"]["events"]
    assert (found["alarms"], found["baseline"]) == (steady["alarms"], steady["baseline"])
    assert len(s.pages(rig.snapshot().models["events"].drift.alarms)) == 1  # the first night


@pytest.mark.parametrize("seconds", [0, 5])
def test_one_bad_night_of_batched_labels(seconds):
    evaluator = Evaluator([])
    for night, errors in enumerate([*[0.05] * 8, 0.5]):
        assert evaluator.alarms == []
        times = night * DAY + 8 + np.linspace(0, seconds, 10_000)
        evaluator.update_many(*s.stream(night, (10_000, errors)), time=times)
    assert not evaluator.alarms[0].provisional


def test_one_bad_step_in_steady_traffic_does_not_page():
    evaluator, events = Evaluator([]), s.stream(0, (300_000,), (5000, 1.0), (50_000,))
    evaluator.update_many(*events, time=np.arange(events.shape[1]) // 5000 * 10)
    assert evaluator.alarms == []


def test_with_many_classes_an_outage_is_found_as_soon_however_it_is_batched():
    shares = np.full(300, 1 / 300)
    events = s.stream(0, (12_000, 0.05, shares), (300, 0.9, shares), (3000, 0.05, shares))
    times = np.arange(events.shape[1])

    def run(cuts):
        evaluator = Evaluator([], baseline_events=10_000)
        for start, end in pairwise([*cuts, len(times)]):
            evaluator.update_many(*events[:, start:end], time=times[start:end])
        return evaluator.alarms

    assert 12_000 < run([0])[0].detected <= 12_080
    assert run([0]) == run(range(0, len(times), 77))


@pytest.mark.parametrize(("pause", "incidents"), [(5000, 1), (25_000, 3)])
def test_an_alarm_that_returns_shortly_is_one_incident(pause, incidents):
    events = s.stream(0, (s.CHANGE,), *[(2000, 0.3), (pause,)] * 3)
    errors = [alarm for alarm in s.alarms(events) if alarm.signal == "error"]
    assert len(errors) == incidents
    assert errors[0].onset == pytest.approx(s.CHANGE, abs=200)
    assert sum(alarm.count for alarm in errors) == pytest.approx(1800, rel=0.1)


@pytest.mark.parametrize(("after", "pages"), [(0.07, 0), (0.15, 1)])
def test_the_least_change_that_matters(after, pages):
    assert len(s.pages(s.alarms(s.step_change(0, 0.05, after), min_change=0.05))) == pages


def test_the_misses_of_a_class_come_before_what_it_is_taken_for():
    for seed in range(5):
        events = s.stream(seed, (40_000,))
        later = events[:, s.CHANGE :]
        later[1, (later[0] == 3) & (np.random.default_rng(seed).random(10_000) < 0.15)] = 7
        named = [(alarm.signal, alarm.class_name) for alarm in s.alarms(events) if alarm.class_name]
        assert named == [("miss", "3"), ("false_positive", "7")]


def test_a_baseline_may_be_complete_before_any_step_was_tested():
    """Its 500th event, from which on steps are tested, comes after more than a week."""
    evaluator = Evaluator([])
    evaluator.update_many(*s.stream(0, (600,)), time=HOUR * np.arange(600))
    assert evaluator.alarms == []
