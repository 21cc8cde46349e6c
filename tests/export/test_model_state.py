"""A model's state is the same in the report, the gauges and the page's data."""

import json
from dataclasses import replace

import pytest

from streameval import Evaluator
from streameval.engine.model_state import STATES
from streameval.export import json_report
from streameval.export.gauges import prometheus
from streameval.export.page import feed
from tests.export.page.streams import events
from tests.fake_kafka import NOW, FakeKafka
from tests.rig import Rig
from tests.services.program import Scrape, call

QUICK = {"drift_step": "1s", "baseline_period": "30s"}


def states(status):
    """By model, once all outputs are seen to agree."""
    report = json_report.document(status.snapshot)["models"]
    found = {name: model["state"] for name, model in report.items()}
    gauges = Scrape(b"".join(prometheus.Scraper().render(status)).decode()).find("model_state")
    assert {(each.labels["model"], each.labels["state"]): each.value for each in gauges} == {
        (name, state): state == found[name] for name in found for state in STATES
    }
    page = json.loads(b"".join(feed.render(status, feed.Choice(window="all"))))
    for rows in (page["models"], page["fleet"]["rows"]):
        assert {row["name"]: row["state"] for row in rows} == found
    return found


def second(cats=50, missed=5, **more):
    """A hundred simulated events, with every fox right."""
    right = events("cat", "cat", cats - missed, **more) + events("fox", "fox", 100 - cats, **more)
    return right + events("cat", "fox", missed, **more)


def minute(rig, last, **more):
    """Forty healthy seconds, and twenty with the events `last`."""
    for age in range(59, -1, -1):
        batch = second(**more) if age >= 20 else last
        rig.send(*(event | {"timestamp": NOW - age} for event in batch))
    return rig


def unlabelled(prediction, count):
    return [{"model": "pets", "y_pred": prediction}] * count


@pytest.mark.parametrize(
    ("settings", "last", "state"),
    [
        (QUICK, second(), "ok"),
        (QUICK, second(missed=30), "degraded"),
        (QUICK, second(cats=20, missed=2), "shifted"),
        (QUICK, unlabelled("cat", 100), "degraded"),
        ({"drift_step": "1s"}, second(), "learning"),
        ({"drift_step": "1s"}, second(missed=30), "shifted"),
        ({"drift_step": "1s"}, unlabelled("cat", 100), "degraded"),
        ({"drift": False}, second(missed=30), "ok"),
    ],
    ids=[
        *("healthy", "an alarm", "a shift", "frozen"),
        *("learning", "a provisional alarm", "frozen while learning", "no drift detection"),
    ],
)
def test_alarms_and_shifts(settings, last, state):
    assert states(minute(Rig(**settings, allow_unlabelled=True), last).status()) == {"pets": state}


def test_a_segments_alarm_alone_is_degraded():
    rig = Rig(**QUICK, segment=("shop",))
    for age in range(59, -1, -1):
        large, small = (4, 12) if age < 20 else (5, 1)
        batch = [*second(missed=large, shop="a") * 8, *second(missed=small, shop="b")]
        rig.send(*(event | {"timestamp": NOW - age} for event in batch))
    assert not rig.snapshot().models["pets"].drift.active
    assert states(rig.status()) == {"pets": "degraded"}


def test_an_open_incident_is_degraded_at_once_after_a_restart(tmp_path):
    with Rig(tmp_path, **QUICK) as rig:
        minute(rig, second(missed=30))
    status = Rig(tmp_path, FakeKafka(), **QUICK).service.status
    assert status.pipeline.not_ready
    assert states(status) == {"pets": "degraded"}


def test_only_the_model_that_is_misread_is_marked():
    rig = Rig().send(*second(), *events("a", "0", 20, model="m"), *events("b", "1", 20, model="m"))
    assert states(rig.status()) == {"m": "misread", "pets": "learning"}


def test_withheld_scores_count_only_if_they_were_asked_for():
    rig = Rig(score_field="p").send(*events(0, 0, 100, p=0.9), *events(1, 1, 100, p=0.1))
    status = rig.status()
    assert states(status) == {"pets": "misread"}
    guessed = replace(status.snapshot, guessed={"events": {"score": "p"}})
    assert not guessed.refusals
    assert states(replace(status, snapshot=guessed)) == {"pets": "learning"}


@pytest.mark.parametrize("bad", [b"not JSON", events([[1]], "cat", model="m")[0]])
def test_a_bad_topic_marks_only_its_models(bad):
    rig = Rig(topic=("good", "bad")).send(*second())
    rig.send(*second(model="m"), *[bad] * 200, topic="bad")
    assert states(rig.status()) == {"m": "misread", "pets": "learning"}


def test_no_data():
    rig = Rig(allow_unlabelled=True, models={"named": {}, "brief": {"window": ("1m",)}})
    rig.send(*second(model="brief"), *second(model="quiet"), *unlabelled("cat", 9))
    none = dict.fromkeys(["brief", "named", "pets", "quiet"], "no_data")
    assert states(rig.status()) == none | {"brief": "learning", "quiet": "learning"}
    assert states(rig.status(NOW + 899)) == none | {"quiet": "learning"}
    assert states(rig.status(NOW + 901)) == none


def test_an_incident_outlasts_silence():
    assert states(minute(Rig(**QUICK), second(missed=30)).status(NOW + 1000))["pets"] == "degraded"


def test_a_version_that_was_rolled_back_is_no_incident_except_in_a_final_report():
    rig = minute(Rig(**QUICK, version_field="v"), second(missed=30, v=2), v=2)
    status = rig.send(*second(v=1, timestamp=NOW + 700), now=NOW + 700).status(NOW + 700)
    assert states(status)["pets@2"] == "no_data"
    final = replace(status.snapshot, is_final=True, time=NOW + 10**6)
    assert states(replace(status, snapshot=final))["pets@2"] == "degraded"
    assert final.states["pets@1"].state != "no_data"


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"min_accuracy": 0.99}, "accuracy in window 5m is below its target of 0.99"),
        ({"min_accuracy": 0.96}, None),  # it measures 0.95, on too few events to be sure
        ({"min_recall": 0.99, "alert_window": "1h"}, "recall of 'cat' in window 1h is below"),
        ({"min_precision": 0.99}, "precision of 'fox' in window 5m is below"),
        ({"min_recall": 0.99, "models": {"p.ts*": {"min_recall": {"cat": 0.5}}}}, None),
        ({"models": {"p.t?": {"min_recall": {"cat": 0.99}}}}, "recall of 'cat'"),
        ({"models": {"pets": {"min_accuracy": 0.99}}}, None),
    ],
)
def test_a_target_that_is_surely_missed_is_degraded(settings, reason):
    status = Rig(**settings).send(*second(model="p.ts")).status()
    assert states(status)["p.ts"] == ("degraded" if reason else "learning")
    assert (status.snapshot.states["p.ts"].reason or "").startswith(reason or "")


def test_a_model_whose_events_come_hours_late_is_not_silent():
    rig = Rig().send(*second(timestamp=NOW - 7200))
    assert states(rig.status()) == states(rig.status(NOW + 899)) == {"pets": "learning"}
    assert states(rig.status(NOW + 901)) == {"pets": "no_data"}


@pytest.mark.parametrize(("target", "state"), [(0.5, "learning"), (0.99, "degraded")])
def test_the_report_of_a_file(tmp_path, target, state):
    (file := tmp_path / "events.jsonl").write_text("\n".join(map(json.dumps, second())))
    (config := tmp_path / "config.toml").write_text(f"min-accuracy = {target}")
    done = call("evaluate", file, "--config", config, "--format", "json")
    assert json.loads(done.stdout)["models"]["pets"]["state"] == state


def test_in_python():
    clean, misread = Evaluator(drift=True), Evaluator()
    assert clean.state == "no_data"
    clean.update_many(["a", "b"] * 50, ["a", "b"] * 50)
    misread.update_many(["a", "b"] * 50, [0, 1] * 50)
    assert (clean.state, misread.state) == ("learning", "misread")
