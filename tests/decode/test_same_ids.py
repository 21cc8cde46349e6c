"""Versions with the same ids are told how to be paired, and following that advice pairs them."""

import json
from random import Random

import pytest

from streameval.config.config import Config
from streameval.config.fields import fields_of
from streameval.decode.fields import SAMPLED_ID
from streameval.runtime.advice import Command
from streameval.runtime.check import check_messages
from tests.fake_kafka import NOW, FakeKafka
from tests.rig import Rig
from tests.runtime.replay.topics.conftest import stretch  # noqa: F401
from tests.streams import DAY

FLAGS = "--model", "m", "--champion", "v1"


def shadow(size=120, versions=2, gap=None, in_turn=False, seed=0):
    """Each version predicts each id. With times, it does so `gap` seconds after the one before."""
    random, rows = Random(seed), []
    truths = random.choices("abc", k=size)
    for version in range(versions):
        for n, truth in enumerate(truths):
            guess = truth if random.random() < 0.6 + 0.1 * version else random.choice("abc")
            row = {"id": n, "model_version": f"v{version + 1}", "y_true": truth, "y_pred": guess}
            rows.append(row if gap is None else row | {"ts": NOW - 9 * DAY + n + gap * version})
    return sorted(rows, key=lambda row: row["id"]) if in_turn else rows


def csv(rows):
    lines = [rows[0], *(row.values() for row in rows)]
    return "".join(",".join(map(str, line)) + "\n" for line in lines)


def jsonl(rows):
    return "\n".join(map(json.dumps, rows))


def advice(report):
    return [each["message"] for each in report["warnings"] if each["code"] == "unpaired_ids"]


def told(rig):
    return [each.message for each in rig.status().snapshot.warnings if each.code == "unpaired_ids"]


def assert_paired(before, after, rows):
    assert not after["warnings"]
    right = {(row["model_version"], row["id"]): row["y_true"] == row["y_pred"] for row in rows}
    assert before["models"].keys() == after["models"].keys()
    for name, model in after["models"].items():
        old, new = (report["models"][name]["windows"]["all"] for report in (before, after))
        assert {key: new[key] for key in old} == old
        assert not model["join"]["corrections"]
        if (version := name.partition("@")[2]) != "v1":
            leads = [ok - right["v1", n] for (of, n), ok in right.items() if of == version]
            found = [model["comparison"][key] for key in ("paired", "wins", "losses")]
            assert found == [True, leads.count(1), leads.count(-1)]
            assert before["models"][name]["comparison"]["paired"] is False


@pytest.mark.parametrize("in_turn", [False, True])
@pytest.mark.parametrize("gap", [None, 0, -0.25, 2000, DAY])
def test_a_file_is_told_how_to_be_paired_and_then_is(evaluate, save, gap, in_turn):
    rows = shadow(versions=3, gap=gap, in_turn=in_turn)
    path = save(csv(rows))
    before = evaluate(path, *FLAGS).report
    assert advice(before) == [
        "'m@v2' and its champion 'm@v1' have the same ids, but are compared unpaired, which "
        "takes far more events; to pair them, give each file again with --labels"
    ]
    assert_paired(before, evaluate(path, *FLAGS, "--labels", path).report, rows)


@pytest.mark.parametrize("delay", [0, 60])
def test_an_id_that_is_scored_again_with_a_label_of_its_own_is_not_paired(evaluate, save, delay):
    rows = shadow(gap=DAY)
    if not delay:
        rows[120:] = [row | {"y_true": "bca"["abc".index(row["y_true"])]} for row in rows[120:]]
    labels = save(csv([row | {"ts": row["ts"] + delay} for row in rows]), "labels.csv")
    report = evaluate(csv(rows), *FLAGS, "--labels", labels).report
    assert report["models"]["m@v2"]["comparison"]["paired"] is False


def test_a_file_for_each_version(evaluate, save):
    rows = shadow()
    old, new = save(csv(rows[:120]), "old.csv"), save(jsonl(rows[120:]), "new.jsonl")
    before = evaluate(old, new, *FLAGS).report
    assert advice(before)
    assert_paired(before, evaluate(old, new, *FLAGS, "--labels", old, "--labels", new).report, rows)


@pytest.mark.parametrize("gap", [0, 0.25, DAY])
def test_a_topic_is_told_how_to_be_paired_and_then_is(gap):
    rows = sorted(shadow(versions=3, gap=gap), key=lambda row: row["ts"])
    rigs = Rig(champion="v1"), Rig(champion="v1", labels_topic=("events",))
    for rig in rigs:
        for start in range(0, len(rows), 50):
            rig.send(*rows[start : start + 50])
    assert told(rigs[0])[0].endswith("to pair them, add --labels-topic events")
    assert not told(rigs[1])
    assert_paired(rigs[0].document(), rigs[1].document(), rows)


def test_a_time_range_with_a_topic_for_each_version(stretch):  # noqa: F811
    rows, kafka = shadow(gap=0.25), FakeKafka()
    kafka.write("events", rows[:120])
    kafka.write("shadow", rows[120:])
    flags = *FLAGS, "--topic", "shadow", "--since", "10d"
    before = stretch(kafka, *flags).report
    fix = advice(before)[0].partition("to pair them, add ")[2].split()
    assert_paired(before, stretch(kafka, *flags, *fix).report, rows)


def test_a_topic_with_a_table_is_told_what_to_put_there():
    rows, table = shadow(gap=0), {"example_field": ("id",)}
    before = Rig(champion="v1", topics={"events": table}).send(*rows)
    assert told(before)[0].endswith(
        'put labels-topic = ["events"] in the config file under [topics."events"], '
        "and drop --example-field"
    )
    after = Rig(champion="v1", topics={"events": {"labels_topic": ("events",)}}).send(*rows)
    assert_paired(before.document(), after.document(), rows)


def test_check_tells_too():
    def config(flags):
        return Config.of(topic=("events",), champion="v1", **flags)

    kafka = FakeKafka()
    kafka.write("events", shadow(20, in_turn=True))
    lines = check_messages(config({}), kafka, 40, Command(config, str))
    assert any(line.startswith("WARNING unpaired_ids") for line in lines)


def test_the_warning_fails_no_gate(evaluate):
    outcome = evaluate(csv(shadow()), *FLAGS, "--fail-if-worse", "--fail-under", "accuracy=0.5")
    assert advice(outcome.report)


def test_a_sample_is_enough_and_the_id_may_be_named(evaluate, monkeypatch):
    monkeypatch.setattr("streameval.decode.diagnostics.MAX_SAMPLE", 200)
    text = csv(shadow(2000)).replace("id", "request", 1)
    assert advice(evaluate(text, *FLAGS, "--id-field", "request").report)
    assert not advice(evaluate(text, *FLAGS).report)


def test_messages_with_several_events_and_some_rejects():
    rows = [{"id": "x", "y_pred": "a"}, *shadow()]
    assert told(Rig(champion="v1").send(rows[:121], rows[121:]))
    lists = [
        {key: [row[key] for row in part] for key in part[0]} for part in (rows[1:121], rows[121:])
    ]
    assert told(Rig(champion="v1").send(*lists))


def rare_truths(seed):
    return [row | {"y_true": "ab"[row["id"] % 400 == seed]} for row in shadow(800)]


UNPAIRABLE = {
    "a canary": [row | {"id": n} for n, row in enumerate(shadow())],
    "no ids": [row | {"id": ""} for row in shadow()],
    "some without ids": [row | {"id": ""} if row["id"] < 9 else row for row in shadow()],
    "row numbers": shadow()[:120] + shadow(seed=1)[120:],
    "row numbers and a rare class": rare_truths(0)[:800] + rare_truths(1)[800:],
    "customers who come again": shadow() * 2,
    "a third model with other truths": shadow() + shadow(versions=3, seed=1)[240:],
    "other truths in rows left out": shadow() + shadow(versions=4, seed=1)[360:],
}


@pytest.mark.parametrize("case", UNPAIRABLE)
def test_no_advice_where_a_join_would_not_pair_or_would_change_the_metrics(evaluate, case):
    flags = *FLAGS, "--where", "model_version!=v4"
    assert not advice(evaluate(csv(UNPAIRABLE[case]), *flags).report)


def test_without_a_champion_or_with_workers_no_id_is_read():
    for settings in ({}, {"champion": "v1", "tallies_topic": "tallies"}):
        config = Config.of(topic=("events",), **settings)
        assert SAMPLED_ID not in fields_of(config, config.inputs["events"]).plan(["id"])


@pytest.mark.parametrize("odd", [None, [], [1, 2, 3], [[1]], {"a": 1, "b": 2}, 0.5, "x" * 999])
def test_no_id_changes_how_a_message_is_read(odd):
    labels = [("a", "b"), ([0, 1], [1, 0]), (["a", "b"], ["a", "a"]), (None, "a")]
    events = [{"y_true": truth, "y_pred": guess, "id": odd} for truth, guess in labels]
    with_id, without = (Rig(champion=name).send(*events).send(*events) for name in ("v1", None))
    assert with_id.rejected == without.rejected
    windows = (rig.document()["models"]["events"]["windows"] for rig in (with_id, without))
    assert next(windows) == next(windows)


def test_two_columns_of_ids_are_no_error(evaluate):
    rows = "".join(f"{n},{n},v{n % 2},a,a\n" for n in range(4))
    assert evaluate(f"id,id,model_version,y_true,y_pred\n{rows}", *FLAGS).code == 0
