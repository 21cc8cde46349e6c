"""A challenger against its champion, in each way that events can come."""

import json
import pickle
from random import Random

import numpy as np
import pytest

from streameval import Evaluator
from streameval.releases.unpaired import KEPT_STEPS
from tests.fake_kafka import NOW
from tests.join.rig import JoinRig, label
from tests.releases import oracle
from tests.rig import Rig
from tests.tally.rig import ReaderRig, tallied

CLASSES = ("cat", "dog", "fox")


def shadowed(size=3000, gap=0.1):
    """The champion has 10% errors. The challenger has 4%, and misses 60% of the foxes."""
    random, events = Random(0), []
    for number in range(size):
        truth = random.choices(CLASSES, (5, 3, 2))[0]
        other = CLASSES[CLASSES.index(truth) - 1]
        first, second = (
            other if random.random() < rate else truth
            for rate in (0.1, 0.6 if truth == "fox" else 0.04)
        )
        event = {"id": number, "ts": NOW - (size - number) * gap, "model": "pets"}
        events.append(event | {"y_true": truth, "y_pred": first, "next": second})
    return events


def canary(events, every=4):
    return [
        event | ({"v": 2, "y_pred": event["next"]} if event["id"] % every == 0 else {"v": 1})
        for event in events
    ]


def of_paired(events, level=0.95):
    sides = ([event[key] == event["y_true"] for event in events] for key in ("y_pred", "next"))
    return pytest.approx(oracle.paired(*sides, level))


def of_canary(events, step=lambda event: event["ts"] // 10):
    sides = (
        [
            (step(event), event["y_pred"] == event["y_true"])
            for event in events
            if event["v"] == version
        ]
        for version in (1, 2)
    )
    return pytest.approx(oracle.unpaired(*sides))


def lines(events):
    return "\n".join(map(json.dumps, events))


def comparison(rig, model):
    return rig.document()["models"][model]["comparison"]


CANARY = {"version_field": "v", "champion": "pets@1"}
EVENTS = shadowed()


def test_a_second_prediction_is_a_model_with_a_verdict():
    rig = Rig(challenger_field="next").send(*EVENTS)
    found = comparison(rig, "pets/next")
    assert oracle.numbers(found) == of_paired(EVENTS)
    assert (found["champion"], found["paired"], found["verdict"]) == ("pets", True, "worse")
    assert found["accuracy"] == pytest.approx(rig.report("pets/next").accuracy)
    assert found["champion_accuracy"] == pytest.approx(rig.report("pets").accuracy)
    assert found["classes"][0]["class"] == "fox"
    assert found["classes"][0]["recall"] == pytest.approx(
        rig.report("pets/next").per_class["fox"].recall
    )
    assert "comparison" not in rig.document()["models"]["pets"]


def test_the_gauges_say_the_same():
    scrape = Rig(challenger_field="next", confidence_level=0.99).send(*EVENTS).scrape()
    ends = ("", "_lower_bound", "_upper_bound")
    names = ["wins", "losses", *(f"accuracy_difference{end}" for end in ends)]
    values = [
        scrape.value(f"comparison_{name}", model="pets/next", champion="pets") for name in names
    ]
    assert values == of_paired(EVENTS, 0.99)
    verdicts = {
        sample.labels["verdict"]: sample.value for sample in scrape.find("comparison_verdict")
    }
    assert verdicts == {"better": 0, "worse": 1, "mixed": 0, "undecided": 0}


def test_a_missing_or_bad_second_prediction_costs_nothing_else():
    events = [
        EVENTS[0],
        EVENTS[1] | {"next": None},
        EVENTS[2] | {"next": 0.73},
        EVENTS[3] | {"next": ""},
    ]
    rig = Rig(challenger_field="next").send(*events, {"model": "pets", "y_true": 1, "y_pred": 1})
    assert (rig.report("pets").events, rig.report("pets/next").events) == (5, 1)
    assert rig.rejected == {"invalid_label": 1}
    assert "the challenger 0.73" in rig.examples[0].detail


def test_a_challenger_has_its_models_aliases():
    events = [event | {"next": event["next"].replace("cat", "LABEL_0")} for event in EVENTS]
    rig = Rig(challenger_field="next", models={"pets": {"aliases": {"LABEL_0": "cat"}}})
    assert oracle.numbers(comparison(rig.send(*events), "pets/next")) == of_paired(EVENTS)


def test_equal_weights_change_nothing_and_unequal_ones_count():
    same = Rig(challenger_field="next", weight_field="w").send(
        *(event | {"w": 50} for event in EVENTS)
    )
    assert oracle.numbers(comparison(same, "pets/next")) == of_paired(EVENTS)
    events = [event | {"w": 0.01 if event["y_true"] == "fox" else 1} for event in EVENTS]
    rig = Rig(challenger_field="next", weight_field="w").send(*events)
    found = comparison(rig, "pets/next")
    difference = rig.report("pets/next").accuracy - rig.report("pets").accuracy
    assert (found["accuracy_difference"], found["verdict"]) == (pytest.approx(difference), "mixed")


@pytest.mark.parametrize("champion", ["pets@1", "1"])
def test_a_canary(champion):
    events = canary(EVENTS)
    found = comparison(Rig(version_field="v", champion=champion).send(*events), "pets@2")
    assert oracle.numbers(found) == of_canary(events)
    assert (found["champion"], found["paired"]) == ("pets@1", False)


def test_a_canary_that_grows_while_traffic_gets_harder_is_not_blamed():
    random, events = Random(0), []
    for number in range(20_000):
        share = number / 20_000
        event = {"ts": NOW - 2000 + number / 10, "v": 1 + (random.random() < share), "y_true": 0}
        events.append(event | {"y_pred": int(random.random() < 0.3 * share)})
    rig = Rig(version_field="v", champion="1").send(*events)
    assert rig.report("events@2").accuracy < rig.report("events@1").accuracy - 0.08
    assert comparison(rig, "events@2")["verdict"] == "undecided"


@pytest.mark.slow
def test_old_steps_are_let_go_and_still_count(tmp_path):
    events = canary(shadowed(4 * KEPT_STEPS + 2000, gap=2.5), every=2)
    for start in range(0, len(events), 7000):
        with Rig(tmp_path, drift=False, **CANARY) as rig:
            rig.send(*events[start : start + 7000])
    assert oracle.numbers(comparison(rig, "pets@2")) == of_canary(events)
    kept = len(rig.engine.dump()["contest"]["tracks"]["pets@1"].read().starts)
    assert KEPT_STEPS <= kept <= KEPT_STEPS + 256 < len(events) / 4


def test_in_a_join_one_label_pairs_with_each_version_and_may_be_corrected():
    rig = JoinRig(**CANARY).send(*(event | {"v": 1} for event in EVENTS))
    rig.label(*(label(event["id"], "dog", ts=event["ts"]) for event in EVENTS))
    rig.send(*(event | {"v": 2, "y_pred": event["next"]} for event in EVENTS))
    assert oracle.numbers(comparison(rig, "pets@2")) == of_paired(
        [event | {"y_true": "dog"} for event in EVENTS]
    )
    rig.label(*(label(event["id"], event["y_true"], ts=NOW) for event in EVENTS))
    assert oracle.numbers(comparison(rig, "pets@2")) == of_paired(EVENTS)
    assert rig.report("pets@1").events == rig.report("pets@2").events == len(EVENTS)


def test_a_correction_of_what_was_never_compared_changes_nothing(tmp_path):
    with JoinRig(tmp_path, version_field="v") as rig:
        rig.send(*({"id": 1, "v": v, "y_pred": v, "ts": NOW - 9} for v in (1, 2)))
        rig.label(label(1, 1, ts=NOW - 8))
    with JoinRig(tmp_path, version_field="v", champion="1") as rig:
        found = comparison(rig.label(label(1, 2)), "events@2")
    assert (found["events"], found["accuracy_difference"], found["verdict"]) == (
        0,
        None,
        "undecided",
    )


@pytest.mark.slow
def test_through_tallies():
    events, settings = canary(EVENTS), CANARY | {"challenger_field": "next"}
    direct, reader = Rig(**settings).send(*events), ReaderRig(champion="pets@1")
    for worker in range(3):
        reader.send(*tallied(events[worker::3], **settings))
    for model in ("pets@2", "pets/next@1", "pets/next@2"):
        ours, theirs = comparison(reader, model), comparison(direct, model)
        assert ours.pop("classes") == [pytest.approx(entry) for entry in theirs.pop("classes")]
        assert ours == pytest.approx(theirs)


def test_a_champion_that_never_comes_is_named_until_it_does():
    rig = Rig(version_field="v", champion="v1").send(*canary(EVENTS))
    (warning,) = rig.document()["warnings"]
    assert warning["code"] == "unknown_champion"
    assert "'v1' names no model" in warning["message"]
    assert "'pets@1', 'pets@2'" in warning["message"]
    assert rig.scrape().value("warning_active", code="unknown_champion") == 1
    assert rig.send(EVENTS[-1] | {"v": "v1"}).document()["warnings"] == []


def test_an_unknown_champion_is_told_of_a_version_that_serves():
    rig = Rig(version_field="v", champion="typo")
    for version, now in [("old", NOW), ("new", NOW + 3600)]:
        event = {"model": "m", "v": version, "y_true": "a", "y_pred": "a", "ts": now}
        rig.send(*[event] * 200, now=now)
    assert rig.scrape(now).value("warning_active", code="unknown_champion", model="m@new") == 1


def test_for_a_file_a_champion_that_names_no_model_is_an_error(evaluate):
    done = evaluate(lines(EVENTS[:9]), "--champion", "typo", name="a.jsonl")
    assert (done.code, done.stdout) == (2, "")
    assert "--champion 'typo' names no model" in done.stderr


def test_files_and_their_gates(evaluate):
    flags = lines(EVENTS), "--challenger-field", "next"
    found = evaluate(*flags, name="a.jsonl").report["models"]["pets/next"]["comparison"]
    assert oracle.numbers(found) == of_paired(EVENTS)
    failed = evaluate(*flags, "--fail-if-worse", name="a.jsonl", form="table")
    assert failed.code == 1
    assert "model 'pets/next' is worse than 'pets'" in failed.stderr
    assert f"against pets: worse ({found['wins']} wins, {found['losses']} losses)" in failed.stdout
    for bound, code in ((-0.2, 0), (0, 1)):
        gate = "--fail-under", f"accuracy_difference_lower_bound={bound}"
        assert evaluate(*flags, *gate, name="a.jsonl").code == code


@pytest.mark.parametrize("gate", ["--fail-if-worse", "--fail-under=accuracy_difference=-1"])
def test_a_gate_fails_where_nothing_is_compared(evaluate, gate):
    done = evaluate(lines(EVENTS[:9]), "--champion", "pets", gate, name="a.jsonl")
    assert done.code == 1
    assert "no model is compared" in done.stderr


def test_a_file_with_one_model_after_the_other_is_one_step(evaluate):
    events = sorted(canary(EVENTS), key=lambda event: event["v"])
    text = "v,y_true,y_pred\n" + "".join(
        "{v},{y_true},{y_pred}\n".format(**event) for event in events
    )
    models = evaluate(text, "--version-field", "v", "--champion", "1").report["models"]
    assert oracle.numbers(models["default@2"]["comparison"]) == of_canary(events, lambda _: 0)


def column(events, key):
    return np.array([event[key] for event in events])


def test_in_python():
    halves = [Evaluator(), Evaluator(model="other")]
    for event in EVENTS[:1000]:
        halves[0].update(event["y_true"], event["y_pred"], challenger=event["next"])
    truth, first, second = (column(EVENTS[1000:], key) for key in ("y_true", "y_pred", "next"))
    halves[1].update_many(truth, first, challenger=second)
    total = pickle.loads(pickle.dumps(halves[0] + halves[1]))
    assert oracle.numbers(total.comparison.to_dict()) == of_paired(EVENTS)
    assert total.challenger.report().accuracy == pytest.approx(total.comparison.accuracy)
    assert Evaluator().comparison is None


def test_a_canary_in_python():
    events, parts = canary(EVENTS), [Evaluator(champion=1), Evaluator(champion=1)]
    for evaluator, part in zip(
        parts, (events[::3], [e for e in events if e["id"] % 3]), strict=True
    ):
        truth, guess, time, version = (column(part, key) for key in ("y_true", "y_pred", "ts", "v"))
        evaluator.update_many(truth, guess, time=time, version=version)
    total = parts[0] + parts[1]
    assert oracle.numbers(total.version(2).comparison.to_dict()) == of_canary(events)
    with pytest.raises(ValueError, match="ask version"):
        total.report()
    with pytest.raises(ValueError, match="has had no event"):
        total.version(3)
