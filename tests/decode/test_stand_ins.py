"""What other systems write where a value is null, unset, unchanged or encoded."""

import base64
import json

import pytest

from tests.decode.test_decoder import GOOD, cells
from tests.decode.test_payloads import change
from tests.decode.test_protobuf import AB, MANY, PAIR, often, proto, with_proto  # noqa: F401
from tests.fake_kafka import NOW, Message
from tests.join.rig import JoinRig
from tests.rig import Rig
from tests.services import connect
from tests.services.protos import message_classes
from tests.services.registry import record

MARK = "__debezium_unavailable_value"


def refusals(rig):
    return {w.code: w.message for w in rig.status().snapshot.caveats if w.withholds}


def column_with_default(default):
    return [{"type": "string", "connect.default": default}, "null"]


def test_the_default_that_a_real_avro_converter_writes_for_null(json_converter, registry):
    columns = {"y_true": connect.with_default("string", "legit"), "y_pred": "string"}
    rows = [{"y_true": truth, "y_pred": "fraud"} for truth in ("fraud", "fraud", None)]
    schema, values = json_converter.write_avro(columns, rows)
    prefix = registry.register(schema)
    rig = Rig(schema_registry=registry.url).send(*(prefix + value for value in values * 300))
    assert cells(rig) == {("fraud", "fraud"): 600, ("legit", "fraud"): 300}
    assert "'legit'" in refusals(rig)["default_as_label"]
    assert "streameval_accuracy{" not in rig.text()


@pytest.mark.parametrize("side", ["y_true", "y_pred"])
@pytest.mark.parametrize("is_change", [False, True])
def test_a_default_in_avro_is_refused_until_a_null_comes(registry, side, is_change):
    row = record(
        "Value", **{"y_true": "string", "y_pred": "string", side: column_with_default("a")}
    )
    envelope = record(before=["null", row], after=["null", "Value"], op="string")
    write = registry.writer(envelope if is_change else row)
    wrap = (lambda row: {"before": None, "after": row, "op": "c"}) if is_change else dict
    rig = often(Rig(schema_registry=registry.url), write(wrap(GOOD)))
    assert "ignore.default.for.nullables=true" in refusals(rig)["default_as_label"]
    assert "default_as_label" not in refusals(rig.send(*[write(wrap(GOOD | {side: None}))] * MANY))


def test_the_default_of_a_column_that_is_never_null_is_a_label(registry):
    write = registry.writer(record(y_true=column_with_default("a")[0], y_pred="string"))
    assert refusals(often(Rig(schema_registry=registry.url), write(GOOD))) == {}


def debeziums_protobuf(registry, kind, optional=""):
    """Simulated: a schema of the form that Confluent's converter makes, and a writer of inserts."""
    text = f"""syntax = "proto3";
        message Envelope {{
            Value before = 1; Value after = 2; string op = 3; {optional} int64 ts_ms = 4;
            message Value {{ {optional} {kind} y_true = 1; {kind} y_pred = 2; }}
        }}"""
    prefix, envelope = registry.register_proto(text), message_classes({"a.proto": text})["Envelope"]
    return lambda **row: prefix + b"\0" + envelope(after=row, op="c").SerializeToString()


@pytest.mark.parametrize(
    ("kind", "optional", "label"), [("string", "", "1"), ("int32", "optional", 1)]
)
def test_a_null_that_protobuf_can_tell_is_no_label(registry, kind, optional, label):
    write = debeziums_protobuf(registry, kind, optional)
    values = *[write(y_true=label, y_pred=label)] * 2, write(y_pred=label)
    rig = often(Rig(schema_registry=registry.url), *values)
    assert (cells(rig), rig.ignored, refusals(rig)) == ({("1", "1"): 2 * MANY}, MANY, {})


def test_a_null_that_protobuf_reads_as_zero_is_refused(registry):
    rig = Rig(schema_registry=registry.url).send(debeziums_protobuf(registry, "int32")(y_pred=1))
    assert "optional.for.nullables=true" in refusals(rig)["default_as_label"]


@pytest.mark.parametrize(("name", "is_refused"), [("ConnectDefault1", True), ("Event", False)])
def test_a_zero_is_suspected_only_if_connect_has_written_it(registry, name, is_refused):
    text = f'syntax = "proto3"; message {name} {{ int32 y_true = 1; int32 y_pred = 2; }}'
    rig = Rig(schema_registry=registry.url).send(registry.register_proto(text) + b"\0")
    assert ("default_as_label" in refusals(rig)) == is_refused


@pytest.mark.parametrize(("kind", "unset"), [("int64", 0), ("google.protobuf.Timestamp", {})])
def test_a_time_that_was_never_set_is_the_records(with_proto, kind, unset):  # noqa: F811
    text = proto(f"{PAIR} {kind} ts = 3;", 'import "google/protobuf/timestamp.proto";')
    empty = message_classes({"a.proto": text})["Event"](ts=unset).SerializeToString()
    rig = often(with_proto(text), AB, AB + empty).send(*[AB + empty] * MANY)
    assert cells(rig) == {("a", "b"): 3 * MANY}
    assert rig.engine.models["events"].times == (NOW, NOW)


def test_the_defaults_of_proto2(with_proto):  # noqa: F811
    text = """syntax = "proto2"; enum Pet { CAT = 0; DOG = 1; }
        message Event {
            optional Pet y_true = 1 [default = DOG];
            optional string y_pred = 2 [default = "CAT"];
            optional float weight = 3 [default = 2.5];
        }"""
    parsed = message_classes({"a.proto": text})["Event"].FromString(b"")
    assert (parsed.y_true, parsed.y_pred, parsed.weight) == (1, "CAT", 2.5)
    rig = often(with_proto(text, weight_field="weight"), b"", b"\x08\0")
    assert cells(rig) == {("DOG", "CAT"): 2.5 * MANY, ("CAT", "CAT"): 2.5 * MANY}


@pytest.mark.parametrize("tags", [False, True])
@pytest.mark.parametrize("side", ["y_true", "y_pred"])
@pytest.mark.parametrize("mark", [MARK, [MARK], list(MARK.encode())])
def test_an_unchanged_large_value_is_ignored(mark, side, tags):
    row = {"y_true": [1], "y_pred": [1]}
    rig = often(
        Rig(multi_label=tags), change("c", None, row), change("u", None, row | {side: mark})
    )
    assert (rig.report().events, rig.report().accuracy) == (MANY, 1)
    assert (rig.ignored, rig.rejected) == (MANY, {})


def test_a_join_takes_the_label_that_comes_beside_an_unchanged_prediction():
    rig, row = JoinRig(labels_topic=("events",)), {"id": 1, "y_true": None, "y_pred": "b"}
    rig.send(change("c", None, row), change("u", None, row | {"y_true": "a", "y_pred": MARK}))
    assert (cells(rig), rig.rejected) == ({("a", "b"): 1}, {})


def test_a_labelled_row_without_a_prediction_is_a_mistake():
    rig = often(Rig(), change("c", None, GOOD), change("c", None, GOOD | {"y_pred": None}))
    assert cells(rig) == {("a", "b"): MANY, ("a", "__missing__"): MANY}


def capture(text, encoding):
    data = base64.b64encode(text.encode()).decode() if encoding == "BASE64" else text
    output = {"mode": "OUTPUT", "data": data, "encoding": encoding}
    return {"captureData": {"endpointOutput": output}, "y_true": "a"}


@pytest.mark.parametrize(
    ("text", "plain", "path"), [('{"label": "b"}', "JSON", ".label"), ("b\n", "CSV", "")]
)
def test_sagemakers_capture_in_base64(evaluate, text, plain, path):
    path, events = f"captureData.endpointOutput.data{path}", [capture(text, "BASE64")] * MANY
    rig = often(Rig(prediction_field=path), capture(text, plain)).send(*events).send(*events)
    assert (cells(rig), rig.rejected) == ({("a", "b"): 3 * MANY}, {})
    file = "\n".join(map(json.dumps, events))
    assert evaluate(file, "--prediction-field", path, name="e.jsonl").all["classes"] == [
        "a",
        "b",
    ]


def rows(op, ids, before=None, truth="a"):
    after = ({"id": number, "y_true": truth, "y_pred": "b"} for number in ids)
    return [Message(change(op, before, row), key=b"%d" % row["id"]) for row in after]


@pytest.mark.parametrize(
    "again",
    [rows("u", range(9)), rows("r", range(9)), rows("u", range(9), GOOD, truth="b")],
    ids=["an update without the row before", "a second snapshot", "a corrected label"],
)
def test_rows_that_count_again_are_refused_with_the_flags_that_mend_it(evaluate, again):
    messages = [*rows("c", range(100)), *again]
    rig = Rig().send(*messages[:100])
    assert refusals(rig) == {}
    assert "--labels-topic" in refusals(rig.send(*again))["repeated_rows"]
    joined = JoinRig(labels_topic=("events",)).send(*messages)
    assert (joined.report().events, refusals(joined)) == (100, {})


def test_so_they_are_in_a_file(evaluate, save):
    changes = [change(op, None, GOOD | {"id": number}) for op in "cu" for number in range(20)]
    file = save("\n".join(map(json.dumps, changes)), "changes.jsonl")
    refused = evaluate(file)
    assert (refused.code, "50% of the events" in refused.stderr) == (2, True)
    assert evaluate(file, "--labels", file).all["events"] == 20


@pytest.mark.parametrize("schema", [{}, {"fields": [{"field": "id"}]}])
def test_without_keys_rows_are_followed_by_their_ids_after_any_schema(schema):
    changes = [change(op, None, GOOD | {"id": number}) for op in "cu" for number in range(20)]
    wrapped = [{"schema": schema, "payload": each} for each in changes[:30]]
    assert "50% of the events" in refusals(Rig().send(*wrapped, *changes[30:]))["repeated_rows"]


def test_a_row_that_gets_its_label_in_an_update_is_no_repeat():
    rig = Rig().send(*rows("c", range(50), truth=None)).send(*rows("u", range(50)))
    assert (rig.report().events, refusals(rig)) == (50, {})


def test_repeats_are_found_in_a_sample_of_a_large_table(monkeypatch):
    monkeypatch.setattr("streameval.decode.diagnostics.MAX_SAMPLE", 100)
    rig = Rig().send(*rows("r", range(450)))
    assert refusals(rig) == {}
    assert "repeated_rows" in refusals(rig.send(*rows("r", range(450))))
