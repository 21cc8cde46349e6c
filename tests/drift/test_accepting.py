"""A new baseline tag accepts the present level, and an earlier one undoes it. All is simulated."""

import copy
from dataclasses import replace

import numpy as np
import pytest

from benchmarks import scenarios as s
from benchmarks.weeks import DAY, HOUR, MONDAY
from streameval import Evaluator
from streameval.config.config import Config
from streameval.drift.snapshot import active
from tests.fake_kafka import NOW
from tests.join import days
from tests.join.rig import JoinRig
from tests.rig import Rig

SETTINGS = {"drift_step": "100", "baseline_events": 3000}
REGIONS = np.array(["eu", "us", "asia"])


def detector_of(evaluator):
    return evaluator._engine.models["default"].detector


def retag(evaluator, tag):
    """Reload the settings of an evaluator's engine, as a service does."""
    with evaluator._counted() as engine:
        spec = engine.spec.mapped(lambda each: replace(each, drift=each.drift._replace(tag=tag)))
        engine.reconfigure(spec, now=0)
    return evaluator


def feed(evaluator, seed, start, end, harm=lambda errors, truth, region: errors, a_day=40_000):
    """Four classes, with 4% to 6% errors by the hour, and 1.4 times that at the weekend."""
    random = np.random.default_rng([seed, round(start * 1000)])
    times = MONDAY + np.arange(start * DAY, end * DAY, DAY / a_day)
    since = times - MONDAY
    errors = (0.05 + 0.01 * np.cos(2 * np.pi * since / DAY)) * (1 + 0.4 * (since // DAY % 7 >= 5))
    truth, region = random.integers(0, 4, len(times)), random.integers(0, 3, len(times))
    wrong = random.random(len(times)) < harm(errors, truth, region)
    prediction = (truth + wrong * random.integers(1, 4, len(times))) % 4
    evaluator.update_many(truth, prediction, time=times, segments={"region": REGIONS[region]})
    return evaluator


def raised(evaluator, day):
    """The alarms and shifts beyond warnings, from that day on."""
    with evaluator._counted():
        alarms = detector_of(evaluator).snapshot().every_alarm
    return [each for each in alarms if each.detected > MONDAY + day * DAY and not each.provisional]


def fresh(step="5m"):
    return Evaluator([], drift_step=step, segments="region")


HARMS = {
    "doubled": lambda errors, truth, region: 2 * errors,
    "added": lambda errors, truth, region: errors + 0.08,
    "class": lambda errors, truth, region: errors + 0.4 * (truth == 1),
    "segment": lambda errors, truth, region: errors + 0.2 * (region == 1),
}
FALLS = {
    "model": lambda truth, region: 0.1,
    "class": lambda truth, region: 0.2 * (truth == 2),
    "segment": lambda truth, region: 0.2 * (region == 2),
}


def delay(evaluator, seed, day, harm, fall):
    """The hours until a further fall pages."""
    worse = feed(
        copy.deepcopy(evaluator), seed, day, day + 0.25, lambda e, *by: harm(e, *by) + fall(*by)
    )
    return (
        min((each.detected - MONDAY - day * DAY for each in raised(worse, day)), default=DAY) / HOUR
    )


@pytest.fixture(scope="module")
def learned():
    return feed(fresh(), 0, 0, 8.4)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["doubled", "class"])
def test_the_week_after_accepting_is_quiet_and_guarded(learned, kind):
    harm = HARMS[kind]
    evaluator = feed(copy.deepcopy(learned), 0, 8.4, 8.6, harm)
    assert raised(evaluator, 8.4)
    retag(evaluator, "accepted")
    assert {each.ending for each in raised(evaluator, 8.4)} <= {"relearned", "recovered"}
    always = feed(fresh(), 0, 0, 8.6, harm)
    for fall in FALLS.values():
        assert delay(evaluator, 0, 8.6, harm, fall) <= delay(always, 0, 8.6, harm, fall) + 0.25
    assert raised(feed(evaluator, 0, 8.6, 17, harm), 8.6) == []
    assert detector_of(evaluator)._mistakes.successor is None, "it has learned the new week"
    assert raised(feed(retag(evaluator, ""), 0, 17, 17.2, harm), 17)


def test_an_incident_that_grew_is_accepted_as_it_is_now(learned):
    evaluator = feed(copy.deepcopy(learned), 0, 8.4, 8.8, HARMS["doubled"])
    feed(evaluator, 0, 8.8, 8.9, lambda errors, *_: 5 * errors)
    assert (
        raised(feed(retag(evaluator, "a"), 0, 8.9, 9.5, lambda errors, *_: 5 * errors), 8.9) == []
    )


def test_without_an_alarm_the_recent_level_is_taken(learned):
    evaluator = feed(copy.deepcopy(learned), 0, 8.4, 9, lambda errors, *_: errors / 5)
    assert raised(feed(retag(evaluator, "a"), 0, 9, 9.2), 9)


def test_an_unfinished_baseline_goes_on_paging():
    harm = HARMS["class"]
    evaluator = retag(feed(feed(fresh(), 0, 0, 2.4), 0, 2.4, 2.6, harm), "a")
    assert delay(evaluator, 0, 2.6, harm, lambda *_: 0.3) < 1
    assert raised(feed(evaluator, 0, 2.6, 4, harm), 2.6) == []


def test_tags_are_accepted_too():
    def add(seed, size, missed):
        random = np.random.default_rng(seed)
        truth = random.random((size, 3)) < 0.5
        evaluator.update_many(truth * 1, (truth & (random.random((size, 3)) > missed)) * 1)
        return {(each.signal, each.class_name) for each in active(evaluator.alarms)}

    evaluator = Evaluator([], multi_label=True, drift_step=100, baseline_events=3000)
    assert not add(0, 4000, [0.05, 0.05, 0.05])
    assert add(1, 2000, [0.4, 0.05, 0.05])
    retag(evaluator, "a")
    assert not add(2, 1000, [0.4, 0.05, 0.05])
    assert ("miss", "1") in add(3, 600, [0.4, 0.3, 0.05])


def events(seed, size, errors, **more):
    rows = enumerate(s.stream(seed, (size, errors)).T.tolist())
    return [
        {"y_true": t, "y_pred": p, "region": "eu" if at % 2 else "us"} | more for at, (t, p) in rows
    ]


def drift(rig, name="events"):
    return rig.engine.models[name].detector.snapshot()


def test_going_back_restores_the_baseline_across_restarts_and_other_settings(tmp_path):
    settings = SETTINGS | {"segment": ("region",)}
    with Rig(tmp_path, **settings) as rig:
        before = drift(rig.send(*events(0, 4000, 0.05), *events(1, 2000, 0.3)))
    assert before.pages
    with Rig(tmp_path, **settings, baseline_tag="a") as rig:
        assert drift(rig).baseline[0]["accuracy"] == pytest.approx(0.7, abs=0.03)
        detector = rig.engine.models["events"].detector
        assert detector.nbytes > sum(monitor.nbytes for monitor in detector._monitors())
        assert not drift(rig.send(*events(2, 4000, 0.3))).pages
    with Rig(tmp_path, **SETTINGS, baseline_tag="b", classes=(9, 8, 7), max_classes=3) as rig:
        assert drift(rig.send(*events(3, 500, 0.3))).earlier_tags == ("a", "")
    with Rig(tmp_path, **settings) as rig:
        after = drift(rig)
        assert after.baseline[0] == pytest.approx(before.baseline[0])
        assert (after.baseline[1], after.events) == (before.baseline[1], before.events)
        assert (after.tag, after.earlier_tags, after.pages) == ("", ("b", "a"), False)
    with Rig(tmp_path, **settings) as rig:
        assert drift(rig.send(*events(4, 1000, 0.3))).pages


def test_five_tags_are_kept():
    evaluator = Evaluator([], drift_step=100, baseline_events=1000)
    for seed, tag in enumerate("abcdefg"):
        evaluator.update_many(*s.stream(seed, (1200,)))
        retag(evaluator, tag)
    assert detector_of(evaluator).earlier_tags == list("fedcb")


def test_a_second_tag_without_traffic_keeps_the_accepted_level():
    evaluator = Evaluator([], drift_step=100, baseline_events=3000)
    evaluator.update_many(*s.stream(0, (4000,), (2000, 0.3)))
    retag(retag(evaluator, "a"), "b").update_many(*s.stream(1, (2000, 0.3)))
    assert not active(evaluator.alarms)


def test_a_test_set_is_accepted_and_restored():
    evaluator = Evaluator([], drift_step=100, baseline=s.report_of(s.stream(9, (5000,))))
    for seed, (tag, errors, alarms) in enumerate(
        [("", 0.2, True), ("a", 0.2, False), ("a", 0.4, True), ("b", 0.4, False), ("", 0.2, True)]
    ):
        retag(evaluator, tag).update_many(*s.stream(seed, (2000, errors)))
        assert bool(active(evaluator.alarms)) == alarms


def test_a_tag_is_for_the_models_that_its_table_names():
    def tags(key):
        spec = Config.of(
            topic=("events",),
            version_field="v",
            challenger_field="q",
            models={key: {"baseline_tag": "a"}},
        ).engine_spec
        names = "m", "m@1", "m@2", "m/q", "m/q@1", "n"
        return [name for name in names if spec.of(name).drift.tag]

    assert tags("m") == ["m", "m@1", "m@2"]
    assert tags("m@1") == ["m@1"]
    assert tags("m/q") == ["m/q", "m/q@1"]
    assert tags("m*") == ["m", "m@1", "m@2", "m/q", "m/q@1"]


def test_other_versions_keep_their_alarms(tmp_path):
    settings = SETTINGS | {"version_field": "v", "model": "m"}
    with Rig(tmp_path, **settings) as rig:
        rig.send(
            *events(0, 4000, 0.05, v=1), *events(1, 1000, 0.3, v=2), *events(2, 1000, 0.3, v=3)
        )
        before = [drift(rig, name).alarms for name in ("m@1", "m@3")]
    with Rig(tmp_path, **settings, models={"m@2": {"baseline_tag": "a"}}) as rig:
        assert [drift(rig, name).alarms for name in ("m@1", "m@3")] == before
        rig.send(*events(3, 1000, 0.3, v=2), *events(4, 1000, 0.3, v=4))
        assert [drift(rig, f"m@{each}").pages for each in (2, 3)] == [False, True]


@pytest.mark.slow
@pytest.mark.parametrize("delays", ["next night", "mistakes early"])
def test_days_are_guarded_at_once_and_restored(tmp_path, delays):
    errors = dict.fromkeys(range(35, 45), 0.25) | dict.fromkeys(range(45, 54), 0.6)
    stream = days.simulate(delays, days=54, errors=errors)
    times = [-np.inf, *(stream.day(day) + 3 * HOUR for day in (43, 44, 51, 51.1))]

    def onsets(part, **settings):
        with JoinRig(tmp_path, **days.SETTINGS, **settings) as rig:
            found = days.model(days.read(rig, stream, *times[part : part + 2]), times[part + 1])
        alarms = [each for each in found["alarms"] if each["signal"] == "error"]
        paging = [each for each in alarms if not (each["cleared"] or each["provisional"])]
        return [(each["onset"] - stream.day(0)) / DAY for each in paging], len(alarms)

    assert onsets(0) == ([35], 1)
    assert onsets(1, baseline_tag="a") == ([], 1)
    assert onsets(2, baseline_tag="a") == ([45], 2)
    assert onsets(3)[0] == [35]


def test_an_evicted_class_gets_its_baseline_back(tmp_path):
    def send(rig, classes, start):
        rows = range(3000)
        pairs = ((classes[at % 2], classes[(at + (at % 25 == 0)) % 2]) for at in rows)
        made = [{"y_true": t, "y_pred": p, "ts": start + at} for at, (t, p) in enumerate(pairs)]
        return rig.send(*made, now=start + 3000)

    settings = SETTINGS | {"retire_after": "20m"}
    with Rig(tmp_path, **settings) as rig:
        before = drift(send(rig, ("cat", "dog"), NOW - 6000)).baseline
    with Rig(tmp_path, **settings, baseline_tag="a") as rig:
        assert not send(rig, ("owl", "dog"), NOW - 3000).engine.models["events"].classes.find("cat")
    with Rig(tmp_path, **settings) as rig:
        assert drift(rig).baseline == before
