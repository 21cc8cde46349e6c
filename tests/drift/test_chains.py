"""An unfinished baseline goes on learning across versions. The traffic is simulated."""

import json

import numpy as np
import pytest

from benchmarks import scenarios as s
from streameval import Evaluator
from tests.drift.test_versions import judged, model, releases
from tests.join.rig import JoinRig
from tests.reports import differences, without_examples
from tests.rig import Rig
from tests.tags.streams import sides, tagged
from tests.tally.rig import ReaderRig, tallied

#: The period has 3,000 events, and no version has so many.
SETTINGS = {"version_field": "v", "baseline_period": "5m", "segment": ("shop",)}
CHAIN = releases(*((n, 450, 0.05) for n in range(8)), (8, 1000, 0.25))
HOUR, DAY = 3600, 86_400


def assert_pages(found):
    assert found["baseline"]["complete"]
    assert found["baseline"]["inherited_from"] == "m@0"
    assert found["baseline"]["accuracy"] == pytest.approx(0.95, abs=0.01)
    assert {alarm["provisional"] for alarm in found["alarms"]} == {False}


@pytest.mark.slow
def test_short_lived_versions_complete_one_baseline():
    rig = Rig(**SETTINGS).send(*CHAIN)
    assert_pages(model(rig, "m@8"))
    assert not any(model(rig, f"m@{n}")["alarms"] for n in range(8))


@pytest.mark.slow
@pytest.mark.parametrize("way", ["tallies", "join"])
def test_the_other_ways_in(way):
    if way == "tallies":
        rig = ReaderRig(**SETTINGS).send(*tallied(CHAIN, **SETTINGS))
    else:
        rig = JoinRig(**SETTINGS).send(*CHAIN).label(*CHAIN)
    assert_pages(model(rig, "m@8"))


@pytest.mark.slow
def test_live_restarts_and_a_replay_give_what_a_backlog_does(tmp_path, evaluate):
    events = [
        event | {"ts": event["ts"] + 30 * event["v"]} for event in CHAIN
    ]  # a pause at each release
    whole, live = judged(Rig(**SETTINGS).send(*events).document()), Rig(**SETTINGS)
    for start in range(0, len(events), 450):
        live.send(*events[start : start + 450])
        for seconds in (0, 20) if start < 3600 else ():
            live.engine.advance(events[start + 449]["ts"] + seconds)
    assert list(differences(judged(live.document()), whole, 1e-9)) == []
    for start in range(0, len(events), 777):
        with Rig(tmp_path, **SETTINGS) as rig:
            rig.send(*events[start : start + 777])
    assert list(differences(judged(rig.document()), whole, 1e-9)) == []
    flags = "--version-field", "v", "--baseline-period", "5m"
    replay = evaluate("\n".join(map(json.dumps, events)), *flags, name="a.jsonl").report
    live.engine.finish()  # as a replay does
    found = judged(without_examples(replay))
    assert list(differences(found["m@8"], judged(live.document())["m@8"], 1e-9)) == []


def test_segments_and_shifts_go_on_learning_too():
    events = releases(*((n, 450, 0.05) for n in range(8)), (8, 3000, 0.05))
    events[:450] = [event | {"shop": 0} for event in events[:450]]  # the first version has no other
    events[3601::10] = [event | {"y_pred": 9} for event in events[3601::10]]
    found = model(Rig(**SETTINGS).send(*events), "m@8")
    alarms = {shop: entry["alarms"] for shop, entry in found["segments"]["shop"].items()}
    assert [(shop, one["provisional"]) for shop in alarms for one in alarms[shop]] == [("1", False)]
    assert {shift["provisional"] for shift in found["shifts"]} == {False}


def test_tags_go_on_learning():
    evaluator = Evaluator(multi_label=True, drift_step=100, baseline_events=3000)
    for version in range(4):
        evaluator.update_many(*sides(list(tagged(1000, seed=version))), version=version)
    evaluator.update_many(*sides(list(tagged(1000, missed={"spam": 0.6}))), version=4)
    assert {alarm.provisional for alarm in evaluator.version(4).alarms} == {False}


def test_versions_that_last_one_step_each():
    evaluator = Evaluator([], baseline_period="2d")
    for night in range(6):
        evaluator.update_many(*s.stream(night, (1000,)), time=night * DAY, version=night)
    evaluator.update_many(*s.stream(9, (1000, 0.3)), time=6 * DAY + np.arange(1000), version="bad")
    assert {alarm.provisional for alarm in evaluator.version("bad").alarms} == {False}


@pytest.mark.slow
def test_bad_releases_never_pass_their_level_on():
    bad = [(n, 1500, 0.2) for n in range(1, 5)]
    rig = Rig(**SETTINGS).send(*releases((0, 1650, 0.05), *bad, (5, 2000, 0.05), (6, 1000, 0.2)))
    for version, _, _ in bad:
        found = model(rig, f"m@{version}")
        assert found["alarms"][0]["cleared"] is None
        assert not found["baseline"]["complete"]
    assert_pages(model(rig, "m@6"))


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_nor_does_a_slightly_worse_one(seed):
    evaluator = Evaluator([], baseline_period="3h")
    for hour, errors in enumerate([0.05, 0.07, 0.07, 0.07]):
        times = hour * HOUR + np.arange(36_000) / 10
        evaluator.update_many(
            *s.stream(10 * seed + hour, (36_000, errors)), time=times, version=hour
        )
    error = next(alarm for alarm in evaluator.version(3).alarms if alarm.signal == "error")
    assert (error.cleared, error.expected) == (None, pytest.approx(0.05, abs=0.004))


@pytest.mark.slow
def test_nor_do_their_hours_pass_for_a_weekend():
    evaluator = Evaluator([], baseline_period="7d", drift_step="10m")
    for day, errors in enumerate([0.05, 0.05, 0.09, 0.09, 0.09]):
        times = day * DAY + np.arange(DAY)
        evaluator.update_many(*s.stream(day, (DAY, errors)), time=times, version=day)
    for day in (2, 3, 4):
        (error,) = (alarm for alarm in evaluator.version(day).alarms if alarm.signal == "error")
        assert (error.cleared, error.expected) == (None, pytest.approx(0.05, abs=0.005))


@pytest.mark.parametrize("last", [1, "canary"])
def test_a_bad_canary_does_not_hold_the_baseline_back(last):
    good, bad = releases((1, 4500, 0.05)), releases(("canary", 4500, 0.3))
    pairs = zip(good[1000:3500], bad[1000:3500], strict=True)
    events = good[:1000] + [event for pair in pairs for event in pair]
    events += [good[3500] | {"v": last}, *(event | {"v": 2} for event in bad[3501:])]
    rig = Rig(**SETTINGS).send(*events)
    assert {alarm["provisional"] for alarm in model(rig, "m@canary")["alarms"]} == {True}
    assert {alarm["provisional"] for alarm in model(rig, "m@2")["alarms"]} == {False}


def test_versions_that_start_together_each_learn_for_the_whole_period():
    events = [event | {"v": event["id"] % 2} for event in releases((0, 3500, 0.05))]
    rig = Rig(**SETTINGS).send(*events[:2500])
    for name in ("m@0", "m@1"):
        baseline = model(rig, name)["baseline"]
        assert not baseline["complete"]
        assert "inherited_from" not in baseline
    rig.send(*events[2500:])
    assert [model(rig, name)["baseline"]["complete"] for name in ("m@0", "m@1")] == [True, True]
