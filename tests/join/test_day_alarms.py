"""Alarms and baselines where labels take days."""

import logging

import numpy as np
import pytest

from tests.fake_kafka import NOW
from tests.join.days import DELAYS, HOUR, SETTINGS, backlog, live, model, nightly, read, simulate
from tests.join.rig import DAY, JoinRig

LATE = ("alike", "mistakes early", "mistakes late")


def of_errors(alarms):
    return [alarm for alarm in alarms if alarm["signal"] == "error"]


def active(rig, now):
    return [alarm for alarm in model(rig, now)["alarms"] if not alarm["cleared"]]


@pytest.mark.parametrize("delays", DELAYS)
def test_one_bad_day_pages_and_is_the_onset_live_and_on_a_backlog(delays):
    stream, rig = simulate(delays, errors={33: 0.4}), JoinRig(**SETTINGS)
    paged = [now for now in live(rig, stream) if model(rig, now)["state"] == "degraded"]
    (alarm,) = of_errors(model(rig)["alarms"])
    assert (alarm["onset"], alarm["until"]) == (stream.day(33), stream.day(34))
    assert {each["onset"] for each in model(rig)["alarms"]} == {stream.day(33)}
    assert alarm["observed"] == pytest.approx(0.4, abs=0.07)
    assert alarm["expected"] == pytest.approx(0.1, abs=0.02)
    assert paged[0] < stream.day(33 + 25), "it doesn't wait for the day to settle"
    assert paged[0] <= alarm["detected"] + DAY
    assert paged[-1] - paged[0] < 7 * DAY
    replayed = model(backlog(stream))
    assert [replayed[key] for key in ("alarms", "baseline")] == [
        model(rig)[key] for key in ("alarms", "baseline")
    ]


@pytest.mark.parametrize("labelled", [1, 0.4])
@pytest.mark.parametrize("delays", LATE)
def test_nothing_is_raised_without_a_bad_day(delays, labelled):
    stream, rig = simulate(delays, labelled=labelled, seed=1), JoinRig(**SETTINGS)
    assert not [now for now in live(rig, stream) if model(rig, now)["alarms"]]
    baseline = model(rig)["baseline"]
    assert baseline["complete"]
    assert baseline["accuracy"] == pytest.approx(0.9, abs=0.02)


def test_early_mistakes_show_a_bad_day_within_days():
    stream = simulate("mistakes early", errors={55: 0.4})
    (alarm,) = of_errors(active(backlog(stream), NOW))
    assert (alarm["onset"], alarm["provisional"]) == (stream.day(55), False)


def test_a_bad_day_in_the_first_week_is_not_learned_and_pages_once_that_can_be_known():
    stream, rig = simulate(errors={2: 0.28}), JoinRig(**SETTINGS)
    assert [now for now in live(rig, stream) if model(rig, now)["state"] == "degraded"]
    assert of_errors(model(rig)["alarms"])[0]["onset"] == stream.day(2)
    assert model(rig)["baseline"]["accuracy"] == pytest.approx(0.9, abs=0.02)


def test_a_small_lasting_rise_is_one_alarm_that_stays():
    stream = simulate(
        "next night", days=40, per_day=1000, errors=dict.fromkeys(range(20, 40), 0.16)
    )
    (alarm,) = of_errors(model(backlog(stream))["alarms"])
    assert stream.day(20) <= alarm["onset"] <= stream.day(22)
    assert alarm["cleared"] is None


def test_weekends_that_are_half_as_bad_again_are_normal():
    weekends = {day: 0.15 for day in range(30) if day % 7 in (3, 4)}
    stream = simulate("next night", days=30, per_day=3000, errors=weekends)
    assert model(backlog(stream))["alarms"] == []


@pytest.mark.parametrize("horizon", ["1h", "5d"])
def test_the_baseline_is_not_learned_from_complaints(horizon):
    stream = simulate("next night", days=20, batch=lambda times: times + 1)
    wrong = stream.truth != stream.prediction
    stream = stream._replace(  # Every prediction is c0, and a complaint tells that it was c1.
        prediction=0 * stream.prediction,
        truth=wrong.astype(int),
        labelled_at=np.where(wrong, stream.labelled_at, np.inf),
    )
    settings = {"join_horizon": horizon, "default_label": "c0", "baseline_events": 500}
    rig = JoinRig(**SETTINGS | settings)
    for now in live(rig, stream):
        baseline = model(rig, now)["baseline"]
        assert not active(rig, now)
        if baseline["complete"] and now > stream.day(2):
            assert baseline["accuracy"] == pytest.approx(0.9, abs=0.04)
    assert baseline["complete"]


def test_mistakes_that_are_labelled_half_an_hour_later_raise_nothing():
    def delays(_random, wrong):
        return np.where(wrong, 1800, 1) / DAY

    stream = simulate(delays, days=1, per_day=40_000, batch=lambda times: times)
    found = model(backlog(stream, baseline_period="2h"))
    assert (found["alarms"], found["baseline"]["complete"]) == ([], True)
    assert found["baseline"]["accuracy"] == pytest.approx(0.9, abs=0.02)


def test_the_onset_of_prompt_labels_is_a_time_of_prediction():
    stream = simulate(
        "next night", days=2, per_day=20_000, errors={1: 0.6}, batch=lambda t: t + HOUR
    )
    (alarm,) = of_errors(model(backlog(stream, baseline_period="12h"))["alarms"])
    assert alarm["onset"] == pytest.approx(stream.day(1), abs=60)
    assert alarm["detected"] > stream.day(1) + HOUR


def test_wrong_labels_of_a_day_that_are_mended_end_its_alarms_as_corrected(caplog):
    stream = simulate("next night", days=20)
    is_of_day = (stream.day(17) <= stream.time) & (stream.time < stream.day(18))
    rig = JoinRig(**SETTINGS)
    read(rig, stream._replace(truth=(stream.truth + is_of_day) % 3), end=stream.day(19) + 3 * HOUR)
    assert model(rig, stream.day(19) + 3 * HOUR)["state"] == "degraded"
    rig.status(stream.day(19) + 3 * HOUR)
    mended_at = stream.day(19) + 4 * HOUR
    with caplog.at_level(logging.INFO):
        labels = stream._replace(labelled_at=0 * stream.time + mended_at).labels(is_of_day)
        rig.send(*labels, topic="labels", now=mended_at).status(mended_at)
    alarms = model(rig, mended_at)["alarms"]
    assert len(alarms) > 1
    assert {(each["ending"], each["cleared"]) for each in alarms} == {("corrected", mended_at)}
    assert "now that its labels are corrected" in caplog.text


def test_a_new_version_is_judged_by_the_days_of_the_one_before():
    stream = simulate("mistakes early", errors=dict.fromkeys(range(50, 60), 0.3))
    rig = JoinRig(**SETTINGS, version_field="v")
    made = [each | {"v": 1 + (each["ts"] >= stream.day(50))} for each in stream.predictions()]
    rig.kafka.write("events", made)
    models = rig.label(*stream.labels()).document()["models"]
    assert models["m@1"]["alarms"] == []
    assert models["m@2"]["baseline"]["inherited_from"] == "m@1"
    (alarm,) = of_errors(models["m@2"]["alarms"])
    assert (alarm["onset"], alarm["cleared"]) == (stream.day(50), None)


def test_a_segments_bad_day_names_its_value():
    stream, rig = (
        simulate("next night", days=15, per_day=2000),
        JoinRig(**SETTINGS, segment=("shop",)),
    )
    shops = np.arange(len(stream.time)) % 20
    breaks = (shops == 7) & (stream.time // DAY * DAY == stream.day(12))
    stream = stream._replace(prediction=np.where(breaks, (stream.truth + 1) % 3, stream.prediction))
    made = zip(stream.predictions(), shops.tolist(), strict=True)
    rig.kafka.write("events", [each | {"shop": shop} for each, shop in made])
    values = model(rig.label(*stream.labels()))["segments"]["shop"]
    onsets = {name: [each["onset"] for each in value["alarms"]] for name, value in values.items()}
    assert {name: found for name, found in onsets.items() if found} == {"7": [stream.day(12)]}


def test_a_new_tag_ends_the_alarms_and_learns_the_new_level(tmp_path):
    stream = simulate("next night", days=30, errors=dict.fromkeys(range(12, 30), 0.3))
    changed_at = stream.day(16) + 3 * HOUR
    with JoinRig(tmp_path, **SETTINGS) as rig:
        assert active(read(rig, stream, end=changed_at), changed_at)
    with JoinRig(tmp_path, **SETTINGS, baseline_tag="new") as rig:
        found = model(read(rig, stream, changed_at))
    assert {alarm["ending"] for alarm in found["alarms"]} == {"relearned"}
    assert found["baseline"]["accuracy"] == pytest.approx(0.7, abs=0.03)


def test_labels_that_begin_to_come_twice_as_fast_raise_nothing():
    stream, rig = simulate("mistakes early", per_day=1000), JoinRig(**SETTINGS)
    sooner = nightly(stream.time + (stream.labelled_at - stream.time) / 2)
    is_sooner = stream.time > stream.day(45)
    stream = stream._replace(labelled_at=np.where(is_sooner, sooner, stream.labelled_at))
    assert not [now for now in live(rig, stream) if active(rig, now)]


def test_days_are_judged_anew_once_misread_labels_are_mended(tmp_path):
    stream = simulate("next night", days=30, errors={25: 0.4})
    mended_at, settings = stream.day(10) + 3 * HOUR, SETTINGS | {"exact_labels": True}
    with JoinRig(tmp_path, **settings) as rig:
        read(rig, stream._replace(prediction=stream.prediction + 3), end=mended_at)
    with JoinRig(tmp_path, **settings, aliases={"c3": "c0", "c4": "c1", "c5": "c2"}) as rig:
        found = model(read(rig, stream, mended_at))
    assert found["baseline"]["accuracy"] == pytest.approx(0.9, abs=0.02)
    assert {(each["signal"], each["onset"]) for each in found["alarms"]} == {
        (signal, stream.day(25)) for signal in ("error", "miss", "false_positive")
    }
