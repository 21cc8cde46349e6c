"""The default baseline learns a week, and guards it meanwhile. The traffic is simulated."""

import copy
import json
import logging

import numpy as np
import pytest

from benchmarks import scenarios as s
from benchmarks.weeks import DAY, HOUR, MONDAY, Weeks, month, pages
from streameval import Evaluator
from tests.fake_kafka import NOW
from tests.released import RELEASES
from tests.reports import differences, without_examples
from tests.rig import Rig
from tests.tally.rig import ReaderRig, tallied

pytestmark = pytest.mark.slow
#: Long steps keep the tests short.
COARSE = {"drift_step": "10m"}
STEADY, WEEKENDS = Weeks(20_000), Weeks(20_000, 0.075)


def feed(evaluator, traffic, start, end, errors=None, **more):
    """The traffic between two days, which are counted from a Monday."""
    random = np.random.default_rng(round(24 * start))
    events = traffic.events(random, MONDAY + start * DAY, (end - start) * DAY, errors)
    evaluator.update_many(**events, **more)
    return evaluator


def paged(found):
    """The days, from that Monday, on which pages began."""
    return [(time - MONDAY) / DAY for time in pages(found.alarms)]


def drift_of(evaluator):
    return evaluator._engine.models["default"].detector.snapshot()


def pages_soon(evaluator, day, errors, traffic=WEEKENDS):
    evaluator = feed(copy.deepcopy(evaluator), traffic, day, day + 0.5, errors)
    return any(day <= time for time in paged(evaluator))


def test_no_weekend_pages_with_the_defaults():
    evaluator = feed(Evaluator([]), Weeks(20_000, 0.07), 3, 14)
    assert [alarm.provisional for alarm in evaluator.alarms if alarm.signal == "error"] == [True]
    assert paged(evaluator) == []
    assert drift_of(evaluator).complete


def test_a_small_version_of_the_benchmark():
    """The service starts on a Saturday, so that 15% is only twice the errors that it knows."""
    runs = [month(20_000, 0.075, seed, days=3) for seed in (5, 12, 19)]
    assert sum(found for found, _, _ in runs) == 0
    assert np.median([delays for _, _, delays in runs]) <= 2000


@pytest.mark.parametrize(
    ("weekend", "start"), [(120, 0), (96, 4.3), (111, 5), (128, 6.5), (120, 4.5), (24, 3)]
)
def test_weekdays_are_told_from_the_weekend_wherever_that_is(weekend, start):
    traffic = Weeks(20_000, 0.075, weekend)
    evaluator = feed(Evaluator([], **COARSE), traffic, start, start + 6.5)
    assert not drift_of(evaluator).complete
    saturday = 21 + weekend / 24
    feed(evaluator, traffic, start + 6.5, saturday)
    assert pages_soon(evaluator, saturday, 0.15, traffic)
    feed(evaluator, traffic, saturday, saturday + 4)
    assert [day for day in paged(evaluator) if (day - saturday + 0.25) % 7 < 2.5] == []
    assert len(paged(evaluator)) <= 1  # chance may give one in a month
    assert pages_soon(evaluator, saturday + 4, 0.075, traffic)


@pytest.mark.parametrize(("start", "hours"), [(114, 60), (144, 24)])
def test_a_weekend_may_be_longer_or_shorter(start, hours):
    class Other(Weeks):
        def errors(self, times):
            is_weekend = (times - MONDAY - start * HOUR) % (7 * DAY) < hours * HOUR
            return np.where(is_weekend, 0.075, 0.05)

    assert paged(feed(Evaluator([], **COARSE), Other(50_000), 2, 15)) == []


def test_weekdays_may_be_the_worse_ones():
    traffic = Weeks(20_000, 0.035)
    evaluator = feed(Evaluator([], **COARSE), traffic, 5, 26.2)
    assert paged(evaluator) == []
    assert pages_soon(evaluator, 26.2, 0.055, traffic)


def test_bad_nights_and_bad_weekends_together():
    class Nights(Weeks):
        def errors(self, times):
            return super().errors(times) * np.where(times % DAY < 7 * HOUR, 2.4, 0.6)

    for start in (4.4, 5.4):
        assert paged(feed(Evaluator([], **COARSE), Nights(20_000, 0.075), start, 22)) == []


def test_a_weekend_also_covers_the_classes_that_have_no_hours():
    evaluator, times = Evaluator([], drift_step="1h"), MONDAY + np.arange(3 * DAY, 14 * DAY, 1.5)
    errors = 5 * WEEKENDS.errors(times)
    events = s.draw(np.random.default_rng(0), len(times), errors, np.full(150, 1 / 150))
    evaluator.update_many(*events, time=times)
    assert len(evaluator.alarms) > 50  # the first weekend's
    assert sum(not alarm.provisional for alarm in evaluator.alarms) <= 1  # of 300 signals


@pytest.mark.parametrize("start", [0.06, 0.5, 2.5])
def test_an_incident_is_not_learned_however_long_it_lasts(start):
    evaluator = feed(Evaluator([], **COARSE), STEADY, 0, start)
    feed(evaluator, STEADY, start, 10, 0.2)
    (error,) = (alarm for alarm in evaluator.alarms if alarm.signal == "error")
    assert (error.provisional, error.cleared) == (False, None)
    assert paged(evaluator) == [pytest.approx(max(start, 1), abs=0.1)]
    feed(evaluator, STEADY, 10, 21)
    assert drift_of(evaluator).complete
    assert pages_soon(evaluator, 21, 0.08)


def test_an_incident_on_the_first_day_of_thin_traffic_pages_on_the_second():
    evaluator = feed(feed(Evaluator([]), STEADY, 0, 0.5), STEADY, 0.5, 1.2, 0.15)
    assert 1 <= paged(evaluator)[0] < 1.15


def test_a_mild_incident_pages_once_it_has_outlasted_any_weekend():
    evaluator = feed(feed(Evaluator([], **COARSE), STEADY, 0, 2), STEADY, 2, 12, 0.075)
    assert paged(evaluator) == [pytest.approx(8.1, abs=0.2)]
    assert not drift_of(evaluator).complete
    feed(evaluator, STEADY, 12, 23)
    assert pages_soon(evaluator, 23, 0.075)


def test_a_mild_incident_of_a_few_hours_is_not_learned():
    traffic = Weeks(100_000)
    evaluator = feed(feed(Evaluator([], **COARSE), traffic, 0, 2), traffic, 2, 2.2, 0.075)
    feed(evaluator, traffic, 2.2, 9)
    assert paged(evaluator) == []
    assert paged(feed(evaluator, traffic, 9, 9.1, 0.075)) != []


def test_learning_waits_for_a_weekend_that_an_incident_has_hidden():
    evaluator = feed(feed(Evaluator([], **COARSE), WEEKENDS, 0, 4.9), WEEKENDS, 4.9, 7.1, 0.3)
    feed(evaluator, WEEKENDS, 7.1, 22)
    assert paged(evaluator) == [pytest.approx(4.9, abs=0.05)]
    assert drift_of(evaluator).complete


def test_a_warning_that_grows_pages_and_the_log_says_so(caplog):
    evaluator = feed(Evaluator([], **COARSE), WEEKENDS, 0, 6)
    (warning,) = (alarm for alarm in evaluator.alarms if alarm.signal == "error")
    with caplog.at_level(logging.WARNING):
        caplog.clear()
        feed(evaluator, WEEKENDS, 6, 6.1, 0.15)
    (alarm,) = (alarm for alarm in evaluator.alarms if alarm.signal == "error")
    assert (warning.provisional, alarm.provisional, alarm.onset) == (True, False, warning.onset)
    assert 0 < alarm.escalated - MONDAY - 6 * DAY < 0.1 * DAY
    assert any("accuracy fell" in line and line.endswith("it pages") for line in caplog.messages)


def test_versions_that_live_for_a_day_learn_the_week_together():
    evaluator = Evaluator([], **COARSE)
    for day in range(16):
        feed(evaluator, WEEKENDS, day, day + 1, version=day)
        assert paged(evaluator.version(day)) == []
    assert paged(feed(evaluator, WEEKENDS, 16, 17, 0.075, version=16).version(16)) != []


def test_a_bad_release_on_the_second_day_pages():
    evaluator = feed(Evaluator([], **COARSE), STEADY, 0, 1.1, version=1)
    assert paged(feed(evaluator, STEADY, 1.1, 1.2, 0.15, version=2).version(2)) != []


def test_a_new_baseline_learns_a_week_again():
    evaluator = feed(Evaluator([], **COARSE), STEADY, 0, 8)
    evaluator.relearn_baseline()
    assert paged(feed(evaluator, WEEKENDS, 8, 14)) == []
    assert pages_soon(evaluator, 14, 0.15)
    assert not drift_of(evaluator).complete


def test_one_day_is_still_one_day():
    evaluator = feed(Evaluator([], baseline_period="1d", **COARSE), WEEKENDS, 0, 1.1)
    assert drift_of(evaluator).complete
    assert paged(feed(evaluator, WEEKENDS, 1.1, 6)) == [pytest.approx(5.1, abs=0.15)]


def test_tags_page_from_the_second_day():
    random, evaluator = np.random.default_rng(0), Evaluator([], multi_label=True, **COARSE)
    times = MONDAY + np.arange(0, 2 * DAY, 20)
    is_missed = random.random(len(times)) < np.where(times < MONDAY + 1.5 * DAY, 0.05, 0.3)
    guesses = [["ham"] if missed else ["ham", "spam"] for missed in is_missed]
    evaluator.update_many([["ham", "spam"]] * len(times), guesses, time=times)
    assert paged(evaluator) == [pytest.approx(1.5, abs=0.05)]


def test_a_frozen_output_pages_at_once_and_is_not_learned():
    evaluator = feed(Evaluator([], **COARSE), STEADY, 0, 0.5)
    times = MONDAY + np.arange(0.5 * DAY, 10 * DAY, 10)
    evaluator.add_predictions(np.zeros(len(times), int), time=times)
    assert {(one.frozen, one.provisional, one.cleared) for one in evaluator.shifts} == {
        (True, False, None)
    }


def test_a_steady_fraud_model_has_no_alarm_in_its_first_hour():
    for seed in range(24):
        evaluator, is_fraud = Evaluator([]), np.random.default_rng(seed).random(10_000) < 0.01
        guesses = np.zeros(10_000, int)
        evaluator.update_many(is_fraud.astype(int), guesses, time=np.arange(10_000) * 0.36)
        assert evaluator.alarms == []


def messages(*parts, a_day=6000):
    """Each part has its days, its errors, and those of shop 0. The last ends at `NOW`."""
    random, found = np.random.default_rng(0), []
    time = NOW - sum(days for days, _, _ in parts) * DAY
    for days, errors, of_shop in parts:
        shops = random.integers(0, 20, round(days * a_day))
        sides = s.draw(random, len(shops), np.where(shops, errors, of_shop), [0.5, 0.5])
        for truth, guess, shop in zip(*sides.tolist(), shops.tolist(), strict=True):
            found.append({"y_true": truth, "y_pred": guess, "shop": shop, "ts": time})
            time += DAY / a_day
    return found


def alarms_of(document):
    (model,) = without_examples(document)["models"].values()
    return model["alarms"]


def test_restarts_tallies_and_a_file_give_the_same_page(tmp_path, evaluate):
    events = messages((1.5, 0.1, 0.1), (0.7, 0.15, 0.15), (0.2, 0.4, 0.4), a_day=3000)
    rig = Rig(**COARSE).send(*events)
    live = alarms_of(rig.document())
    assert [(a["provisional"], a["cleared"]) for a in live if not a["class"]] == [(False, None)]
    for start in range(0, len(events), 2300):
        with Rig(tmp_path / "state", **COARSE) as again:
            again.send(*events[start : start + 2300])
    reader = ReaderRig(**COARSE)
    for start in range(0, len(events), 1000):
        reader.send(*tallied(events[start : start + 1000], **COARSE))
    assert alarms_of(again.document()) == live
    rig.engine.finish()  # as a replay does
    text = "\n".join(map(json.dumps, events))
    replay = evaluate(text, "--drift-step", "10m", name="a.jsonl").report
    assert list(differences(alarms_of(replay), alarms_of(rig.document()), 1e-9)) == []
    found = [
        [a.get("escalated") for a in alarms] for alarms in (alarms_of(reader.document()), live)
    ]
    assert found[0] == pytest.approx(found[1], abs=600)


def test_a_learned_weekend_survives_restarts(tmp_path):
    events = messages(*[(5, 0.2, 0.2), (2, 0.3, 0.3)] * 2, a_day=2000)
    for start in range(0, len(events), 6100):
        with Rig(tmp_path, drift_step="30m") as rig:
            found = alarms_of(rig.send(*events[start : start + 6100]).document())
    assert found == alarms_of(Rig(drift_step="30m").send(*events).document())
    assert {alarm["provisional"] for alarm in found} == {True}
    assert rig.snapshot().models["events"].drift.complete


@pytest.mark.parametrize(("days", "is_complete"), [(1.2, True), (0.8, False)])
def test_a_baseline_that_began_as_one_of_a_day(tmp_path, days, is_complete):
    events = messages((3, 0.1, 0.1), a_day=1500)
    with Rig(tmp_path, baseline_period="1d", **COARSE) as rig:
        before = rig.send(*events[: round(1500 * days)]).document()["models"]["events"]["baseline"]
    with Rig(tmp_path, **COARSE) as rig:
        after = rig.send(*events[round(1500 * days) :]).document()["models"]["events"]["baseline"]
    assert (after["complete"], after == before) == (is_complete, is_complete)


def test_a_file_without_times_still_learns_from_its_first_86_400_rows(evaluate):
    rows = (f"{truth},{guess}" for truth, guess in s.stream(0, (90_000,)).T.tolist())
    (model,) = evaluate("\n".join(["y_true,y_pred", *rows])).report["models"].values()
    assert model["baseline"]["complete"]


@pytest.mark.parametrize(
    ("later", "firing"),
    [
        ([(1, 0.1, 0.1)], []),
        ([(1, 0.15, 0.15)], [("DriftDetected", "warning")]),
        ([(1, 0.3, 0.3)], [("DriftDetected", "critical")]),
        ([(1, 0.11, 0.9)], [("SegmentDrift", "critical")]),  # the whole model only warns
    ],
)
def test_the_rules_of_the_last_release_page_when_they_should(later, firing, promtool, tmp_path):
    events = messages((1.5, 0.1, 0.1), *later)
    rig = Rig(segment=("shop",), **COARSE).send(*events)
    assert bool(rig.snapshot().models["events"].drift.active) == bool(firing)
    lines = [line.rsplit(" ", 1) for line in rig.text().splitlines() if not line.startswith("#")]
    series = [
        {"series": name, "values": f"{value}+0x10"}
        for name, value in lines
        if "drift_active" in name or "baseline_complete" in name
    ]
    alerts = [
        {"labels": f'{{alertname="Streameval{name}", severity="{severity}"}}', "value": 1}
        for name, severity in firing
    ]
    query = 'count by (alertname, severity) (ALERTS{alertname=~".*Drift.*"})'
    test = {
        "input_series": series,
        "promql_expr_test": [{"expr": query, "eval_time": "5m", "exp_samples": alerts}],
    }
    rules = str(RELEASES[1] / "rules.yml")
    (tmp_path / "test.yml").write_text(json.dumps({"rule_files": [rules], "tests": [test]}))
    promtool("test", "rules", tmp_path / "test.yml")
