"""Avro and JSON Schema, with a mock registry."""

import json
import uuid
from datetime import UTC, datetime

import pytest

from streameval.errors import UsageError
from tests.decode.test_decoder import GOOD, cells
from tests.decode.test_protobuf import MANY, often
from tests.fake_kafka import NOW, Message
from tests.rig import Rig, WaitingError
from tests.services.registry import MockRegistry, avro, record
from tests.services.topics import encode

PLAIN = record(y_true="string", y_pred="string")
DEBEZIUM_DATE = {"type": "int", "connect.name": "io.debezium.time.Date"}


@pytest.fixture
def rig(registry):
    return Rig(schema_registry=registry.url)


@pytest.mark.parametrize(
    ("kind", "value", "name"),
    [
        ("string", "cat", "cat"),
        ({"type": "enum", "name": "Pet", "symbols": ["cat"]}, "cat", "cat"),
        ("long", 7, "7"),
        ("boolean", True, "1"),
        (["null", "int"], 7, "7"),
    ],
)
@pytest.mark.parametrize("unit", ["millis", "micros"])
def test_avro_labels_and_times(registry, rig, kind, value, name, unit):
    time = {"type": "long", "logicalType": f"timestamp-{unit}"}
    write = registry.writer(record(y_true=kind, y_pred="string", ts=time))
    event = {"y_true": value, "y_pred": "b", "ts": datetime.fromtimestamp(NOW - 1.5, UTC)}
    assert cells(rig.send(write(event)).send(write(event), GOOD)) == {(name, "b"): 2, ("a", "b"): 1}
    assert (rig.engine.models["events"].times.start, len(registry.requests)) == (NOW - 1.5, 2)


def test_json_schema(registry, rig):
    rig.send(registry.register({"type": "object"}, schemaType="JSON") + encode(GOOD))
    assert cells(rig) == {("a", "b"): 1}


def test_the_id_in_a_header_comes_first(registry, rig):
    schema = record(n="int", y_true="string", y_pred="string")
    number = int.from_bytes(registry.register(schema))
    header = ("__value_schema_id", b"\1" + uuid.UUID(int=number).bytes)
    bare = avro(schema, {"n": 0, **GOOD})
    assert bare[0] == 0
    assert cells(rig.send(Message(bare, headers=(header,)))) == {("a", "b"): 1}


def test_references(registry, rig):
    pet = {"type": "enum", "name": "Pet", "symbols": ["a", "b"]}
    registry.routes["/subjects/a%2Fpet/versions/2"] = {"schema": json.dumps(pet)}
    references = [{"name": "Pet", "subject": "a/pet", "version": 2}]
    prefix = registry.register(record(y_true="Pet", y_pred="Pet"), references=references)
    assert cells(rig.send(prefix + b"\0\2")) == {("a", "b"): 1}


def test_an_avro_key(registry):
    key = registry.writer(record(m="string"))({"m": "pets"})
    rig = Rig(schema_registry=registry.url, model_field="@key.m").send(Message(GOOD, key=key))
    assert list(rig.engine.models) == ["pets"]


@pytest.mark.parametrize(
    ("status", "body"),
    [
        *((status, b'{"error_code": 40403}') for status in (401, 403, 429, 500, 503)),
        (404, b"<html>no such upstream</html>"),
        (404, b""),
        (404, b'{"message": "no Route matched with those values"}'),
        (404, b'{"error_code": 404, "message": "HTTP 404 Not Found"}'),
        (200, b"<html>please sign in</html>"),
        (200, b"<html>" + b" " * (5 << 20)),
        (200, b'{"schema": "cut o'),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_failing_registry_or_proxy_rejects_nothing(registry, rig, status, body):
    value = registry.writer(PLAIN)(GOOD)
    registry.failure = status, body
    with pytest.raises(WaitingError, match="not a schema" if status == 200 else str(status)):
        rig.send(GOOD, value)
    registry.failure = None
    assert (cells(rig.send()), rig.rejected) == ({("a", "b"): 2}, {})


def test_an_answer_that_drips_is_given_up(registry, rig, monkeypatch):
    monkeypatch.setattr("streameval.kafka.registry._DEADLINE", 0.2)
    registry.drip = 0.02
    with pytest.raises(WaitingError, match="too slow"):
        rig.send(registry.writer(PLAIN)(GOOD))


def test_an_id_that_no_registry_can_parse_holds_nothing_up(registry, rig):
    registry.failure = 404, b'{"error_code": 404, "message": "HTTP 404 Not Found"}'
    assert rig.send(b"\0\xff\0\0\1abc", GOOD).rejected == {"malformed": 1}


def test_an_unknown_id_is_rejected_and_remembered(registry, rig):
    rig.send(*[b"\0\0\0\0\x63abc"] * 3, GOOD)
    assert rig.rejected == {"malformed": 3}
    assert registry.requests == ["/schemas/ids/99?subject=events-value", "/schemas/ids/99"]


def test_the_password_is_sent_and_never_shown(registry):
    value = registry.writer(PLAIN)(GOOD)
    registry.authorization = "Basic bWU6cEBzcw=="
    assert cells(Rig(schema_registry=registry.url.replace("//", "//me:p%40ss@")).send(value))
    properties = {"schema.registry.url": registry.url, "basic.auth.user.info": "me:p@ss"}
    assert cells(Rig(kafka=properties).send(value))
    with pytest.raises(WaitingError) as caught:
        Rig(schema_registry=registry.url.replace("//", "//me:hunter2@")).send(value)
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize(
    ("message", "named"),
    [
        (b"\3\0" + bytes(range(16)) + b"\2a", "AWS Glue"),
        (b"\0" + (7).to_bytes(8) + b"\2a", "Apicurio's 8-byte"),
        (Message(b"\2a\2b", headers=(("apicurio.value.globalId", bytes(8)),)), "own headers"),
        (b"\x08\1\x10\1", "--proto FILE"),
        (b"Obj\1\4", "whole Avro file"),
        (b"y_true=1", "is not JSON"),
    ],
)
def test_what_is_not_read_is_named(rig, message, named):
    assert named in rig.send(message).examples[0].detail
    assert named in Rig().send(message).examples[0].detail


def test_an_id_without_a_registry_names_the_flag():
    assert "--schema-registry" in Rig().send(b"\0\0\0\0\7\2a").examples[0].detail


def test_a_union_of_references(registry, rig):
    old = record("Old", label="string", pred="string")
    new = record("New", day={"type": "int", "logicalType": "date"}, y_true="int", y_pred="int")
    new["fields"][0]["default"] = "no day"
    references = [{"name": name, "subject": name, "version": 1} for name in ("Old", "New")]
    for name, schema in {"Old": old, "New": new}.items():
        registry.routes[f"/subjects/{name}/versions/1"] = {"schema": json.dumps(schema)}
    prefix = registry.register(["Old", "New"], references=references)
    far = avro("int", 2**31 - 1)
    often(rig, prefix + b"\0\2a\2b", prefix + b"\2" + far + b"\2\0")
    assert cells(rig) == {("a", "b"): MANY, ("1", "0"): MANY}


def test_a_used_time_that_is_out_of_range_is_a_reject(registry, rig):
    write = registry.writer(record(y_true="string", y_pred="string", date=DEBEZIUM_DATE))
    often(rig, write(GOOD | {"date": 2**31 - 1}), write(GOOD | {"date": 20447}))
    assert rig.rejected == {"invalid_time": MANY}
    assert rig.engine.models["events"].times.end == datetime(2025, 12, 25, tzinfo=UTC).timestamp()


def test_a_schema_that_changes_in_mid_stream(registry, rig):
    first = registry.writer(PLAIN)
    second = registry.writer(record(n="long", y_pred="string", y_true=["null", "string"]))
    third = registry.register_proto(
        'syntax = "proto3"; message E { int32 y_true = 1; int32 y_pred = 2; }'
    )
    often(rig, first(GOOD))
    often(rig, first(GOOD), second({"n": 5, "y_true": "c", "y_pred": "d"}))
    often(rig, second({"n": 5, **GOOD}), third + b"\0\x08\1", GOOD)
    assert cells(rig) == {("a", "b"): 4 * MANY, ("c", "d"): MANY, ("1", "0"): MANY}


def test_more_schemas_than_there_are_lanes(registry, rig):
    often(rig, *(registry.writer(PLAIN)(GOOD) for _ in range(40)))
    assert cells(rig) == {("a", "b"): 40 * MANY}


def test_a_context_in_the_url(registry):
    pet = {"type": "enum", "name": "Pet", "symbols": ["a", "b"]}
    references = [{"name": "Pet", "subject": "pet", "version": 1}]
    schema = {"schema": json.dumps(record(y_true="Pet", y_pred="Pet")), "references": references}
    registry.routes["/schemas/ids/1"] = {"schema": '"null"'}
    registry.routes["/schemas/ids/1?subject=%3A.shop%3A"] = schema
    registry.routes["/subjects/%3A.shop%3Apet/versions/1"] = {"schema": json.dumps(pet)}
    rig = Rig(schema_registry=f"{registry.url}/?subject=:.shop:")
    assert cells(rig.send(b"\0\0\0\0\1\0\2")) == {("a", "b"): 1}


def test_a_context_is_found_by_the_topics_subject(registry, rig):
    registry.routes["/schemas/ids/1?subject=events-value"] = {"schema": json.dumps(PLAIN)}
    assert cells(rig.send(b"\0\0\0\0\1\2a\2b")) == {("a", "b"): 1}


def test_another_query_is_refused(registry):
    with pytest.raises(UsageError, match="no query but a context"):
        Rig(schema_registry=f"{registry.url}?token=hunter2")


def test_the_next_url_of_a_list_takes_over(registry):
    with MockRegistry() as broken:
        broken.failure = 503, b""
        rig = Rig(schema_registry=f"{broken.url}, {registry.url}")
        rig.send(registry.writer(PLAIN)(GOOD)).send(registry.writer(PLAIN)(GOOD))
        assert (cells(rig), len(broken.requests)) == ({("a", "b"): 2}, 1)


@pytest.mark.parametrize(
    ("schema", "body"),
    [
        (PLAIN, b"\2a"),
        (PLAIN, b"\2a\2bmore"),
        (PLAIN, b"\xfe\xff\xff\xff\xff\xff\x01"),
        (record(next=["null", "Event"]), b"\2" * 500_000),
        (record(nothing={"type": "array", "items": "null"}), b"\xfe\xff\xff\xff\xff\x01\0"),
        ({"type": "nonsense"}, b"x"),
    ],
    ids=["short", "long", "huge string", "endless chain", "billions of nulls", "bad schema"],
)
def test_bad_avro_costs_one_message(registry, rig, schema, body):
    rig.send(registry.register(schema) + body, GOOD)
    assert (rig.rejected, rig.report().events) == ({"malformed": 1}, 1)


@pytest.mark.parametrize(
    ("more", "counted"),
    [
        (b"\2" * 20 + b"\0" * 22, True),
        (b"\2" * 100 + b"\0" * 102, True),
        (b"\0" + avro("long", 300_000) + b"\2x" * 300_000 + b"\0", True),
        (b"\2" * 100_000, False),
        (b"\0" + avro("long", 2**62), False),
        (b"\0\2\x20a", False),
    ],
    ids=["deep", "deeper", "huge", "too deep", "too many items", "cut short"],
)
def test_one_odd_value_among_many(registry, rig, more, counted):
    chain = record("Chain", next=["null", "Chain"], notes={"type": "array", "items": "string"})
    good = registry.register(record(y_true="string", y_pred="string", more=chain)) + b"\2a\2b"
    rig.send(good + b"\0\0").send(*[good + b"\0\0"] * MANY, good + more, good + b"\0\0")
    assert rig.report().events == MANY + 2 + counted
    assert rig.rejected == ({} if counted else {"malformed": 1})


def test_a_schema_of_countless_empty_values(registry, rig):
    schema = record("R0")
    for level in range(1, 40):
        schema = record(f"R{level}", a=schema, b=f"R{level - 1}")
    assert rig.send(registry.register(schema)).rejected == {"too_large": 1}


def test_the_topics_context_comes_before_the_default_one(registry, rig):
    prefix = registry.register(record(y_pred="string", y_true="string"))
    registry.routes["/schemas/ids/1?subject=events-value"] = {"schema": json.dumps(PLAIN)}
    assert cells(rig.send(prefix + b"\2a\2b")) == {("a", "b"): 1}


def test_a_reference_that_is_soft_deleted(registry, rig):
    pet = {"type": "enum", "name": "Pet", "symbols": ["a", "b"]}
    references = [{"name": "Pet", "subject": "pet", "version": 1}]
    prefix = registry.register(record(y_true="Pet", y_pred="Pet"), references=references)
    registry.routes["/subjects/pet/versions/1?deleted=true"] = {"schema": json.dumps(pet)}
    assert cells(rig.send(prefix + b"\0\2")) == {("a", "b"): 1}


@pytest.mark.parametrize(
    "message",
    [b"\0" * 8 + b"\1\2a\2b", Message(b"\2a\2b", headers=[("apicurio.value.globalId", b"\1")])],
)
def test_the_advice_for_apicurio_asks_for_the_id_that_its_confluent_api_takes(message):
    assert "apicurio.registry.use-id=contentId" in Rig().send(message).examples[0].detail
