"""Envelopes, arrays, keys and headers."""

import json
import sys

import pytest

from tests.decode.test_decoder import GOOD, cells, twice
from tests.fake_kafka import NOW, Message
from tests.rig import Rig


def connect(payload):
    return {"schema": {"type": "struct"}, "payload": payload}


def change(op, before, after):
    source = {"ts_ms": int(NOW - 100) * 1000}
    return {"op": op, "before": before, "after": after, "source": source, "ts_ms": int(NOW) * 1000}


def test_a_tombstone_between_two_events():
    rig = Rig().send(GOOD, None, GOOD)
    assert (rig.report().events, rig.rejected) == (2, {"tombstone": 1})


def test_connects_wrapper_needs_no_flag():
    assert cells(twice(connect({"y_true": 1, "y_pred": 1}))) == {("1", "1"): 2}


@pytest.mark.parametrize("path", ["a.b", "payload.a.b"])
def test_a_path_may_start_at_the_wrapper_or_inside_it(path):
    rig = twice(connect({"a": {"b": "x"}, "y_pred": "y"}), truth_field=path)
    assert cells(rig) == {("x", "y"): 2}


def test_an_event_with_more_keys_than_the_wrapper_is_not_one():
    inner = {"y_true": "x", "y_pred": "x"}
    assert cells(twice({**GOOD, **connect(inner)}, connect(inner))) == {
        ("a", "b"): 2,
        ("x", "x"): 2,
    }


@pytest.mark.parametrize("wrap", [connect, dict])
def test_the_life_of_a_debezium_row_counts_once(wrap):
    new = {"id": 7, "y_true": None, "y_pred": "b", "note": ""}
    labelled = new | {"y_true": "a"}
    edited = labelled | {"note": "seen"}
    changes = [("c", None, new), ("u", new, labelled), ("u", labelled, edited), ("d", edited, None)]
    rig = Rig().send(*(wrap(change(*each)) for each in changes))
    assert (cells(rig), rig.ignored, rig.rejected) == ({("a", "b"): 1}, 3, {})
    assert rig.engine.models["events"].times.end == NOW - 100


def test_a_rows_own_time_beats_the_databases():
    rig = Rig().send(change("r", None, GOOD | {"ts": NOW - 7}))
    assert rig.engine.models["events"].times.end == NOW - 7


def test_an_array_of_events_keeps_its_good_ones():
    rig = twice([GOOD, 5, {"y_pred": "a"}, {"actual": 1, "pred": 1}])
    assert cells(rig) == {("a", "b"): 2, ("1", "1"): 2}
    assert rig.rejected == {"malformed": 2, "missing_field": 2}


def test_parallel_arrays():
    event = {"y_true": [1, 0, None], "y_pred": [1, 1, 1], "model": "m", "ts": [NOW - 3, NOW - 2, 0]}
    rig = twice(GOOD, event)
    assert cells(rig, "m") == {("1", "1"): 2, ("0", "1"): 2}
    assert (rig.rejected, rig.engine.models["m"].times.end) == ({"missing_field": 2}, NOW - 2)


def test_arrays_of_different_lengths_are_one_reject():
    rig = Rig().send({"y_true": [1, 0], "y_pred": [1]})
    (reject,) = rig.examples
    assert "truth has 2, prediction has 1" in reject.detail
    assert (rig.rejected, rig.engine.models) == ({"malformed": 1}, {})


def test_events_keep_the_order_of_their_messages():
    rig = Rig(window=(2,)).send(GOOD).send([{"y_true": 1, "y_pred": 1}] * 3, GOOD)
    assert rig.report(window="last_2").accuracy == 0.5


@pytest.mark.parametrize(
    ("path", "key"),
    [
        ("@key", b"pets"),
        ("@key", b'"pets"'),
        ("@key.m", b'{"m": "pets"}'),
        ("@key.m", b'{"schema": {}, "payload": {"m": "pets"}}'),
        ("@key", b'{"schema": {}, "payload": "pets"}'),
    ],
)
def test_a_field_in_the_key(path, key):
    assert cells(twice(Message(GOOD, key=key), model_field=path), "pets") == {("a", "b"): 2}


def test_fields_in_headers():
    headers = (("truth", b"old"), ("truth", b"a"), ("at", b"%d" % (NOW - 5)))
    messages = Message({"y_pred": "b"}, headers=headers), {"y_pred": "b"}
    rig = twice(*messages, truth_field="@header.truth", time_field="@header.at")
    assert (cells(rig), rig.rejected) == ({("a", "b"): 2}, {"missing_field": 2})
    assert rig.engine.models["events"].times.end == NOW - 5


DEEP = "@deep@"
SCHEMA = {"type": "struct", "fields": [{"field": "y_true", "type": "string", "default": DEEP}]}
WITH_A_DEEP_PART = {
    "unused": GOOD | {"x": DEEP},
    "label": GOOD | {"y_true": DEEP},
    "score": GOOD | {"score": DEEP},
    "update": change("u", GOOD | {"y_true": DEEP}, GOOD | {"y_true": DEEP}),
    "default": {"schema": SCHEMA, "payload": GOOD | {"y_true": None}},
    "kserve": {"specversion": "1.0", "type": "org.kubeflow.serving.inference.response"}
    | {"id": DEEP, "data": {"y_true": ["a"], "predictions": [DEEP]}},
}


@pytest.mark.parametrize("place", WITH_A_DEEP_PART)
def test_nesting_that_can_only_just_be_parsed_costs_no_other_message(place):
    text, limit = json.dumps(WITH_A_DEEP_PART[place]), sys.getrecursionlimit()
    nests = ("[" * depth + "]" * depth for depth in range(limit - 120, limit))
    messages = [text.replace(f'"{DEEP}"', nest).encode() for nest in nests]
    rig = twice(*messages, GOOD | {"model": "next", "score": 0.5}, score_field="score")
    assert cells(rig, "next") == {("a", "b"): 2}
