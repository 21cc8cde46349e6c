"""A new version is tested against the baseline of the one before it."""

import json
from random import Random

import pytest

from tests.fake_kafka import NOW
from tests.join.rig import JoinRig
from tests.reports import differences, without_examples
from tests.rig import Rig
from tests.tally.rig import ReaderRig, tallied

SETTINGS = {"version_field": "v", "baseline_events": 5000}
START = NOW - 7200


def releases(*stretches):
    """Each is a version, its events and its share of errors. Ten events come in a second."""
    random, events = Random(0), []
    for version, size, errors in stretches:
        for _ in range(size):
            truth, number = random.randrange(4), len(events)
            guess = (truth + (random.random() < errors) * random.randrange(1, 4)) % 4
            event = {"id": number, "ts": START + number / 10, "model": "m", "v": version}
            events.append(event | {"y_true": truth, "y_pred": guess, "shop": number % 10})
    return events


def model(rig, name):
    return rig.document()["models"][name]


def events_to_alarm(found, first=6000):
    return 10 * (found["alarms"][0]["detected"] - START) - first


BAD = releases((1, 6000, 0.05), (2, 2000, 0.15))


def test_a_bad_release_alarms_within_a_thousand_events():
    rig = Rig(**SETTINGS).send(*BAD)
    found = model(rig, "m@2")
    assert events_to_alarm(found) < 1000
    assert not found["alarms"][0]["provisional"]
    assert found["baseline"]["inherited_from"] == "m@1"
    assert (found["name"], found["version"], found["serving"]) == ("m", "2", True)
    assert model(rig, "m@1")["alarms"] == []
    scrape = rig.scrape()
    assert scrape.value("model_info", model="m@2", version="2") == 1
    assert {info.labels["name"] for info in scrape.find("model_info")} == {"m"}
    assert scrape.value("baseline_inherited_info", model="m@2", inherited_from="m@1") == 1


def test_an_equal_release_is_quiet_and_gets_its_own_baseline():
    found = model(Rig(**SETTINGS).send(*releases((1, 6000, 0.05), (2, 11_000, 0.05))), "m@2")
    assert found["alarms"] == found["shifts"] == []
    assert found["baseline"]["complete"]
    assert "inherited_from" not in found["baseline"]


def test_a_better_release_is_then_held_to_its_own_level():
    events = releases((1, 6000, 0.1), (2, 6000, 0.02), (2, 3000, 0.08))
    found = model(Rig(**SETTINGS).send(*events), "m@2")
    assert 0 < events_to_alarm(found, 12_000) < 1000


@pytest.mark.slow
def test_a_bad_start_is_never_learned_nor_passed_on():
    events = releases((1, 6000, 0.05), (2, 12_000, 0.15), (3, 2000, 0.15))
    rig = Rig(**SETTINGS).send(*events)
    assert [model(rig, name)["baseline"]["inherited_from"] for name in ("m@2", "m@3")] == [
        "m@1"
    ] * 2
    assert events_to_alarm(model(rig, "m@3"), 18_000) < 1000


def test_a_baseline_that_is_still_being_learned_is_passed_on_too():
    found = model(Rig(version_field="v").send(*BAD), "m@2")
    assert events_to_alarm(found) < 1000
    assert found["alarms"][0]["provisional"]


@pytest.mark.slow
def test_a_new_tag_tells_it_to_learn_its_own(tmp_path):
    told = SETTINGS | {"models": {"m@2": {"baseline_tag": "accepted"}}}
    assert model(Rig(**told).send(*BAD), "m@2")["alarms"] == []
    with Rig(tmp_path, **SETTINGS) as rig:
        rig.send(*BAD)
    with Rig(tmp_path, **told) as rig:
        found = model(rig.send(*BAD[-500:]), "m@2")
    assert {alarm["ending"] for alarm in found["alarms"]} == {"relearned"}
    assert "inherited_from" not in found["baseline"]


def test_a_rollback_finds_its_old_state():
    events = releases((1, 6000, 0.05), (2, 7000, 0.15), (1, 7000, 0.05))
    rig = Rig(**SETTINGS).send(*events[:6000])
    baseline = model(rig, "m@1")["baseline"]
    assert not model(rig.send(*events[6000:13_000]), "m@1")["serving"]
    found = model(rig.send(*events[13_000:]), "m@1")
    assert (found["baseline"], found["alarms"], found["serving"]) == (baseline, [], True)
    assert found["windows"]["all"]["events"] == 13_000
    assert rig.scrape().value("version_serving", model="m@2") == 0


def test_events_without_a_version_are_the_first_one():
    rig = Rig(**SETTINGS).send(*releases((None, 6000, 0.05), ("v1.10", 2000, 0.15)))
    assert model(rig, "m@v1.10")["baseline"]["inherited_from"] == "m"


def test_with_versions_off_a_name_with_an_at_is_only_a_name():
    rig = Rig(baseline_events=5000, version_field="")
    rig.send(*(event | {"model": f"m@{event['v']}"} for event in BAD))
    assert model(rig, "m@2")["alarms"] == []
    assert "version" not in model(rig, "m@2")


def test_a_models_table_is_that_of_its_versions():
    rig = Rig(**SETTINGS, models={"m": {"classes": (3, 2, 1, 0)}, "m@2": {"window": ("1m",)}})
    models = rig.send(*BAD).document()["models"]
    assert list(models) == ["m@1", "m@2"]
    assert models["m@2"]["windows"]["all"]["classes"] == ["3", "2", "1", "0"]
    assert list(models["m@2"]["windows"]) == ["1m", "all"]


def test_a_release_that_is_frozen_from_the_start_needs_no_label():
    events = [event | {"y_pred": 0} if event["v"] == 2 else event for event in BAD]
    found = model(JoinRig(**SETTINGS).send(*events), "m@2")
    assert any(shift["frozen"] for shift in found["shifts"])
    assert list(found["windows"]["all"]["predictions"]["per_class"]) == ["0"]


def test_a_release_that_breaks_one_segment(tmp_path):
    events = releases((1, 6000, 0.05), (2, 3001, 0.05))
    events[6001::10] = [event | {"y_pred": (event["y_true"] + 1) % 4} for event in events[6001::10]]
    del events[6000]  # so that the two versions number their shops differently
    for part in (events[:6200], events[6200:]):
        with Rig(tmp_path, **SETTINGS, segment=("shop",)) as rig:
            shops = model(rig.send(*part), "m@2")["segments"]["shop"]
    assert [shop for shop, entry in shops.items() if entry["alarms"]] == ["1"]


STORY = releases((1, 6000, 0.05), (2, 1500, 0.2), (2, 12_000, 0.03), (3, 1500, 0.1))


def judged(document):
    keys = ("alarms", "shifts", "baseline")
    return {name: {key: entry[key] for key in keys} for name, entry in document["models"].items()}


@pytest.mark.slow
def test_restarts_and_a_replay_give_the_same(tmp_path, evaluate):
    whole = judged(Rig(**SETTINGS).send(*STORY).document())
    assert whole["m@3"]["baseline"]["inherited_from"] == "m@2"
    for start in range(0, len(STORY), 2777):
        with Rig(tmp_path, **SETTINGS) as rig:
            rig.send(*STORY[start : start + 2777])
    assert list(differences(judged(rig.document()), whole, 1e-9)) == []
    flags = "--version-field", "v", "--baseline-events", 5000
    replay = evaluate("\n".join(map(json.dumps, STORY)), *flags, name="a.jsonl").report
    assert list(differences(without_examples(replay["models"]["m@2"]), whole["m@2"], 1e-9)) == []


@pytest.mark.slow
@pytest.mark.parametrize("way", ["tallies", "join"])
def test_the_other_ways_in(way):
    if way == "tallies":
        rig = ReaderRig(baseline_events=5000).send(*tallied(BAD, **SETTINGS))
    else:
        rig = JoinRig(**SETTINGS).send(*BAD).label(*BAD)
    found = model(rig, "m@2")
    assert found["baseline"]["inherited_from"] == "m@1"
    assert events_to_alarm(found) < 1000
