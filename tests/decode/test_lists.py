"""Lists in a message: of events, of labels in a batch, of tags, or of zeros with one 1."""

import json
from random import Random

import pytest

from tests.decode.test_decoder import GOOD, cells, twice
from tests.decode.test_stand_ins import refusals
from tests.fake_kafka import NOW
from tests.rig import Rig
from tests.services.registry import record

ITEMS = [{"target": "a", "prediction": "b"}, {"target": "a", "prediction": "a"}]


def pairs(sides):
    return [{"y_true": truth, "y_pred": prediction} for truth, prediction in sides]


def lines(events):
    return "\n".join(map(json.dumps, events))


@pytest.mark.parametrize(
    "sides",
    [
        [(["a", "b"], ["b", "a"]), (["c"], ["c"]), (["a", "b", "c"], ["a", "b", "c"])],
        [(["a", "b"], ["b", "c"]), (["c"], ["c"])],
        [(["a", "b"], ["a"]), (["c"], ["c"])],
        [(["a", "b"], ["a", "b"]), (["b", "c"], ["b", "c"])] * 40,
        [([1, 0, 0], [1, 0, 0]), ([0, 1, 0], [0, 0, 0])] * 10,
    ],
    ids=["reordered", "shifted", "unequal", "never a repeat", "only the truths are one-hot"],
)
def test_lists_that_may_be_sets_are_refused(evaluate, sides):
    refused = evaluate(lines(pairs(sides)), name="e.jsonl")
    assert (refused.code, "--multi-label" in refused.stderr) == (2, True)
    assert "looks_multi_label" in refusals(Rig().send(*pairs(sides)))


@pytest.mark.parametrize(("classes", "size"), [(2, 2), (2, 5), (3, 3), (10, 2), (300, 2), (900, 4)])
@pytest.mark.parametrize("accuracy", [0, 1])
def test_batches_are_not_whatever_their_model(classes, size, accuracy):
    draw = Random(0).choices
    truths = [draw(range(classes), k=size) for _ in range(400)]
    sides = [(truth, truth if accuracy else draw(range(classes), k=size)) for truth in truths]
    rig = Rig(drift=False).send(*pairs(sides))
    assert (rig.report().events, refusals(rig)) == (400 * size, {})


def test_a_few_odd_lists_refuse_nothing():
    assert refusals(Rig().send(*[GOOD] * 300, *pairs([(["a", "b"], ["b", "a"])] * 2))) == {}


def test_a_binary_batch_that_happens_to_be_one_hot_goes_with_the_others():
    rig = Rig().send(*pairs([([1, 0], [0, 1]), ([1, 1], [1, 0])])).send(*pairs([([0, 1], [0, 1])]))
    assert cells(rig) == {("1", "0"): 2, ("0", "1"): 1, ("1", "1"): 2, ("0", "0"): 1}
    assert refusals(rig) == {}


def test_one_that_came_first_and_alone_is_refused_until_it_hardly_matters():
    rig = Rig().send(*pairs([([1, 0], [1, 0])])).send(*pairs([([1, 1], [1, 0])] * 20))
    assert "only 1 are one-hot" in refusals(rig)["looks_multi_label"]
    assert refusals(rig.send(*pairs([([1, 1], [1, 0])] * 40))) == {}


@pytest.mark.parametrize("more", [{"ts": [NOW] * 3}, {"s": [0.9, 0.2, 0.4]}])
def test_a_time_or_a_score_for_each_position_shows_a_batch(more):
    rig = Rig(score_field="s").send({"y_true": [1, 0, 0], "y_pred": [1, 0, 0]} | more)
    assert cells(rig) == {("1", "1"): 1, ("0", "0"): 2}


def test_label_studios_choices(evaluate):
    choices = {"choices": ["billing", "login"]}
    cell = json.dumps(choices).replace('"', '""')
    events = pairs([("billing", ["billing"]), (choices, ["login", "billing"])] * 20)
    table = "y_true,y_pred\n" + f'billing,billing\n"{cell}",login|billing\n' * 20
    for content, name in ((table, "e.csv"), (lines(events), "e.jsonl")):
        report = evaluate(content, "--multi-label", name=name).all
        assert (report["events"], report["accuracy"]) == (40, 1)
    report = twice(*events, multi_label=True).report()
    assert (report.events, report.accuracy) == (80, 1)


@pytest.mark.parametrize("key", ["outputs", "predictions"])
def test_events_in_a_list_under_one_key(evaluate, key):
    document = {"model": "m", "tags": ["x"], key: ITEMS}
    rig = twice(document | {key: []}).send(*[document] * 20).send(*[document] * 20)
    assert cells(rig, "m") == {("a", "b"): 40, ("a", "a"): 40}
    for text in (json.dumps({key: ITEMS * 90}), json.dumps(document | {key: ITEMS * 90}, indent=1)):
        report = evaluate(text, name="results.json").all
        assert (report["events"], report["accuracy"]) == (180, 0.5)


def test_so_they_may_be_in_avro(registry):
    item = record("Item", target="string", prediction="string")
    write = registry.writer(record(outputs={"type": "array", "items": item}))
    rig = Rig(schema_registry=registry.url).send(write({"outputs": []}))
    assert cells(rig.send(*[write({"outputs": ITEMS})] * 20)) == {("a", "b"): 20, ("a", "a"): 20}


def test_of_two_such_lists_a_flag_must_choose():
    document = {"train": ITEMS[1:], "test": ITEMS[:1]}
    assert Rig().send(document).rejected == {"missing_field": 1}
    assert cells(twice(document, truth_field="test.target")) == {("a", "b"): 2}


def test_the_candidates_of_one_event_are_no_events():
    rig = Rig().send({"y_true": "a", "top": [{"prediction": "a"}, {"prediction": "b"}]})
    assert rig.rejected == {"missing_field": 1}


def test_sets_are_noticed_beside_a_model_that_has_tags():
    events = pairs([(["a", "b"], ["b", "a"]), (["c"], ["c"])])
    rig = Rig(models={"tagger": {"multi_label": True}}).send(*events)
    assert "looks_multi_label" in refusals(rig)


@pytest.mark.parametrize("junk", [None, "x", {}, [], [1, 2], [{"oops": 1}]])
def test_a_message_without_a_list_of_events_does_not_hide_those_in_later_lists(junk):
    rig = Rig().send({"events": junk})
    assert rig.send({"events": [{"y_true": "a", "y_pred": "a"}] * 2}).report().events == 2
    assert rig.rejected == {"missing_field": 1}


def test_a_single_event_does_not_hide_those_in_later_lists():
    event = {"y_true": "a", "y_pred": "a"}
    rig = Rig().send(event | {"events": None})
    assert rig.send({"events": [event] * 2}).report().events == 3


def test_a_null_list_in_avro_does_not_hide_the_events_in_later_lists(registry):
    items = record(y_true="string", y_pred="string") | {"name": "Item"}
    write = registry.writer(record(events=["null", {"type": "array", "items": items}]))
    rig = Rig(schema_registry=registry.url).send(write({"events": None}))
    rig.send(*[write({"events": [{"y_true": "a", "y_pred": "a"}] * 2})] * 20)
    assert (rig.report().events, rig.rejected) == (40, {"missing_field": 1})
