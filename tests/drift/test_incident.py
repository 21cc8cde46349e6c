"""Overlapping alarms are one incident, which ends when the simulated trouble did."""

import logging
import shlex
import tomllib
from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from streameval import Alarm, Evaluator
from streameval.config.explain_command import explain_flags
from streameval.config.sources import load
from streameval.drift.incident import incidents_of
from streameval.export.next_steps import accepting_lines
from streameval.export.terminal.table import alarm_lines
from tests.drift import incidents
from tests.fake_kafka import NOW
from tests.join.days import backlog, model, simulate
from tests.rig import Rig

START = NOW - 2000
#: The seconds in which the class "sick" is missed six times in ten, and not once.
BAD = (600, 800), (1200, 1400)
STEP = 10
ODD = "a 'b' \"c\" \\ $(x) \x7f é\n*"


@cache
def stream():
    random, seconds = np.random.default_rng(0), np.arange(9000) / 5
    is_sick = random.random(len(seconds)) < 0.4
    is_bad = np.any([(start <= seconds) & (seconds < end) for start, end in BAD], axis=0)
    is_wrong = random.random(len(seconds)) < np.where(is_bad & is_sick, 0.6, 0.1)
    names = np.array(["well", "sick"])
    return names[is_sick * 1], names[(is_sick ^ is_wrong) * 1], START + seconds


def events(**more):
    rows = zip(*(column.tolist() for column in stream()), strict=True)
    return [{"y_true": y, "y_pred": guess, "ts": time, **more} for y, guess, time in rows]


@cache
def live():
    return Rig(baseline_events=2500).send(*events())


def incidents_in(rig):
    return rig.document()["models"]["events"]["incidents"]


def test_it_keeps_its_earlier_end_and_both_ends_are_when_the_rate_recovered():
    (incident,) = incidents_in(live())
    (pause,) = incident["pauses"]
    times = [incident["start"], pause["end"], pause["returned"], incident["end"]]
    assert np.array(times) - START == pytest.approx(np.ravel(BAD), abs=2 * STEP)
    alarms = live().document()["models"]["events"]["alarms"]
    assert min(alarm["cleared"] for alarm in alarms) > incident["end"] + STEP
    truth, prediction, time = stream()
    during = (time >= times[0]) & (time < times[1]) | (time >= times[2]) & (time < times[3])
    sick = during & (truth == "sick")
    assert incident["events"] == pytest.approx(sick.sum(), rel=0.08)
    assert incident["count"] == pytest.approx((prediction[sick] == "well").sum(), rel=0.05)
    assert incident["pages"]


@pytest.mark.parametrize("size", [137, 9000])
def test_batches_change_nothing(size):
    evaluator = Evaluator(baseline_events=2500)
    for start in range(0, 9000, size):
        truth, prediction, time = (column[start : start + size] for column in stream())
        evaluator.update_many(truth, prediction, time=time)
    (incident,), (expected,) = (
        evaluator.incidents,
        live().snapshot().models["events"].drift.incidents,
    )
    assert replace(incident, findings=()) == replace(expected, findings=())


def test_restarts_during_a_recovery_and_a_pause_change_nothing(tmp_path):
    every = events()
    for start, end in (0, 4100), (4100, 5500), (5500, 7100), (7100, None):
        with Rig(tmp_path, baseline_events=2500) as rig:
            found = incidents_in(rig.send(*every[start:end]))
    assert found == incidents_in(live())


def test_a_binary_model_tells_each_mistake_once(caplog):
    with caplog.at_level(logging.WARNING):
        rig = Rig(baseline_events=2500).send(*events()[:3900], {"y_true": "sick", "y_pred": None})
        rig.status()
    report = rig.document()["models"]["events"]
    assert [len(report[key]) for key in ("alarms", "shifts")] == [3, 2]
    findings = [(each["signal"], each["class"]) for each in report["incidents"][0]["findings"]]
    assert findings == [("miss", "sick"), ("error", None), ("prediction_share", "well")]
    assert len(alarm_lines(rig.snapshot(), 10)) == 1 + 3
    assert len([r for r in caplog.records if r.name.endswith("alarm_text")]) == 3


def test_a_segment_comes_before_the_overall_errors():
    rows = [*incidents.events(5000), *incidents.events(2000, 5000, broken="us")]
    (incident,) = incidents_in(Rig(**incidents.SETTINGS).send(*rows))
    first, *others = incident["findings"]
    assert (first["segment"], first["segment_value"], incident["end"]) == ("region", "us", None)
    assert "error" in [finding["signal"] for finding in others]


def test_bad_days_end_with_their_last_predictions():
    days = simulate("next night", days=30, per_day=1000, errors={18: 0.4, 21: 0.4})
    found = [(each["start"], each["end"]) for each in model(backlog(days))["incidents"]]
    assert found == [(days.day(18), days.day(19)), (days.day(21), days.day(22))]


def test_alarms_are_one_incident_if_a_chain_of_overlaps_joins_them():
    def alarm(onset, cleared, signal="error"):
        return Alarm(signal, None, onset, onset, cleared, False, 0.1, 0.2, None)

    alarms = [alarm(30, 40), alarm(1, 10), alarm(8, 32, "score"), alarm(50, None, "score")]
    found = [(each.start, each.end, each.pages) for each in incidents_of(alarms)]
    assert found == [(1, 40, True), (50, None, False)]


def test_the_command_has_the_flags_and_the_name_as_one_word():
    name = ODD.replace("\x7f", "").replace("\n", "")
    rig = Rig(baseline_events=2500, model_field="m", where=("kind=a b",))
    scrape = rig.send(*events(m=name, kind="a b")[:3900]).scrape()
    (info,) = scrape.find("incident_info")
    *words, since = shlex.split(info.labels["command"])
    assert words == [
        *("streameval", "explain", "--brokers", "fake", "--topic", "events"),
        *("--model-field", "m", "--where", "kind=a b", "--model", name, "--since"),
    ]
    assert np.datetime64(since[:-1]).astype(int) == pytest.approx(START + 600, abs=2 * STEP)


def test_the_command_has_no_secret_from_any_source(tmp_path):
    file = tmp_path / "streameval.toml"
    file.write_text('topic = "a"\nschema-registry = "https://me:hunter2@registry.example"')
    flags = {"kafka": ("sasl.password=hunter2", "security.protocol=SASL_SSL"), "ignore_case": True}
    variables = {"STREAMEVAL_BROKERS": "b:1", "STREAMEVAL_KAFKA": "ssl.key.password=hunter2"}
    assert explain_flags(load(flags, variables, str(file))) == (
        *("--brokers", "b:1", "--topic", "a", "--ignore-case"),
        *("-X", "security.protocol=SASL_SSL", "--config", str(file)),
    )


def test_the_lines_to_accept_are_toml_for_any_name_and_have_a_new_tag():
    drift = replace(live().snapshot().models["events"].drift, earlier_tags=["1970-01-01"])
    table = tomllib.loads(accepting_lines(ODD, drift, now=0))
    assert table == {"models": {ODD: {"baseline-tag": "1970-01-01+"}}}
